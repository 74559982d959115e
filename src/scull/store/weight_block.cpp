#include "scull/store/weight_block.h"

#include <algorithm>

#include "scull/base/hash.h"
#include "scull/base/random.h"

namespace scull {
namespace {

double draw(const Initializer& initializer, Random& random) {
  switch (initializer.kind) {
    case Initializer::Kind::kUniform:
      return initializer.scale * (2 * random.uniform() - 1);
    case Initializer::Kind::kNormal:
      return initializer.scale * random.normal();
    case Initializer::Kind::kTruncatedNormal:
      return initializer.scale * random.truncated_normal();
    case Initializer::Kind::kConstant:
      break;
  }
  return initializer.scale;
}

}  // namespace

template <typename T>
WeightBlock<T>::WeightBlock(std::vector<Weight> weights, int states, bool row_by_row)
    : weights_(std::move(weights)), rows_(weights_[0].shape[0].size), row_by_row_(row_by_row) {
  constexpr int64_t kLine = kCacheLine / sizeof(T);
  int64_t width = 0;
  for (const Weight& weight : weights_) {
    columns_.push_back({width, width + product(weight.shape, 1).size});
    width = columns_.back().end;
  }
  whole_ = {.width = width, .row_stride = width, .state_stride = round_up(rows_ * width, kLine)};
  int64_t elements = whole_.state_stride * (1 + states);
  if (row_by_row) {
    // Rows that start on a cache line touch fewer lines, which is worth only so much memory.
    constexpr int64_t kMostPadding = (24 << 20) / sizeof(T);
    const int64_t used = width * (1 + states);
    const int64_t padding = round_up(used, kLine) - used;
    const bool is_cheap = padding * 5 <= used && padding * rows_ <= kMostPadding;
    whole_.row_stride = used + (is_cheap ? padding : 0);
    whole_.state_stride = width;
    elements = rows_ * whole_.row_stride;
  }
  memory_ = Buffer(elements * int64_t{sizeof(T)});
  whole_.data = memory_.as<T>();
}

template <typename T>
RowLayout<T> WeightBlock<T>::layout(size_t weight, int state) const {
  RowLayout<T> part = whole_;
  part.data += state * whole_.state_stride + columns_[weight].begin;
  part.width = width(weight);
  return part;
}

template <typename T>
void WeightBlock<T>::initialize(uint64_t seed, Share share) {
  const Range ours = share.of(rows_);
  for (size_t index = 0; index < weights_.size(); ++index) {
    const Weight& weight = weights_[index];
    const RowLayout<T> part = layout(index);
    const Random of_weight = Random(seed).fork(xxh3(weight.name));
    for (int64_t row = ours.begin; row < ours.end; ++row) {
      if (weight.padding_id == static_cast<uint64_t>(row)) continue;
      Random random = of_weight.fork(row);
      std::generate_n(part.data + row * part.row_stride, part.width,
                      [&] { return static_cast<T>(draw(weight.initializer, random)); });
    }
  }
}

template <typename T>
int64_t WeightBlock<T>::rows_per_chunk() const {
  constexpr int64_t kChunkElements = 8192;
  return ceil_div(kChunkElements, whole_.width);
}

template <typename T>
void WeightBlock<T>::read(std::span<const uint64_t> ids, std::span<void* const> out,
                          Share share) const {
  const Range ours = share.of(std::ssize(ids));
  for (size_t weight = 0; weight < weights_.size(); ++weight) {
    row_kernels<T>().read_rows(layout(weight), ids.subspan(ours.begin, ours.size()),
                               static_cast<T*>(out[weight]) + ours.begin * width(weight));
  }
}

template <typename T>
void WeightBlock<T>::update_dense(const Update& update, const T* gradient, Share share) {
  const Range ours = share.of(rows_ * whole_.width, kCacheLine / sizeof(T));
  row_kernels<T>().update_span(update, whole_.data + ours.begin, whole_.state_stride,
                               gradient + ours.begin, ours.size());
}

template <typename T>
void WeightBlock<T>::join_gradients(std::span<const void* const> gradients, Range positions,
                                    T* out) const {
  for (size_t weight = 0; weight < weights_.size(); ++weight) {
    row_kernels<T>().copy_rows(
        static_cast<const T*>(gradients[weight]) + positions.begin * width(weight), width(weight),
        positions.size(), width(weight), out + columns_[weight].begin, whole_.width);
  }
}

template <typename T>
void WeightBlock<T>::update_tables(const Update& update, std::span<const uint64_t> ids,
                                   std::span<const void* const> gradients, Share share,
                                   UpdateScratch<T>& scratch) {
  const int64_t chunk = rows_per_chunk();
  scratch.gradients.resize(std::max<size_t>(scratch.gradients.size(), chunk * whole_.width));
  if (!row_by_row_) return update_every_row(update, ids, gradients, share, scratch);
  const Range ours = share.of(std::ssize(ids));
  for (int64_t begin = ours.begin; begin < ours.end; begin += chunk) {
    const Range positions{begin, std::min(begin + chunk, ours.end)};
    join_gradients(gradients, positions, scratch.gradients.data());
    row_kernels<T>().update_rows(update, whole_, ids.subspan(begin, positions.size()),
                                 scratch.gradients.data());
  }
}

// The table's full gradient, nearly all zeros, is made a chunk at a time and never exists whole.
template <typename T>
void WeightBlock<T>::update_every_row(const Update& update, std::span<const uint64_t> ids,
                                      std::span<const void* const> gradients, Share share,
                                      UpdateScratch<T>& scratch) {
  const Range ours = share.of(rows_);
  scratch.rows.clear();
  for (int64_t position = 0; position < std::ssize(ids); ++position) {
    const auto row = static_cast<int64_t>(ids[position]);
    if (row >= ours.begin && row < ours.end) scratch.rows.emplace_back(row, position);
  }
  std::ranges::sort(scratch.rows);
  auto next = scratch.rows.begin();
  const int64_t width = whole_.width;
  for (int64_t begin = ours.begin; begin < ours.end; begin += rows_per_chunk()) {
    const int64_t end = std::min(begin + rows_per_chunk(), ours.end);
    T* chunk = scratch.gradients.data();
    std::fill_n(chunk, (end - begin) * width, 0);
    for (; next != scratch.rows.end() && std::cmp_less(next->first, end); ++next) {
      join_gradients(gradients, {next->second, next->second + 1},
                     chunk + (next->first - begin) * width);
    }
    row_kernels<T>().update_span(update, whole_.data + begin * width, whole_.state_stride, chunk,
                                 (end - begin) * width);
  }
}

template class WeightBlock<float>;
template class WeightBlock<double>;

}  // namespace scull
