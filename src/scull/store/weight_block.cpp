#include "scull/store/weight_block.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/hash.h"
#include "scull/base/random.h"
#include "scull/store/relocate.h"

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
    : weights_(std::move(weights)),
      rows_(weights_[0].shape[0].size),
      states_(states),
      row_by_row_(row_by_row) {
  for (const Weight& weight : weights_) {
    columns_.push_back({whole_.width, whole_.width + product(weight.shape, 1).size});
    whole_.width = columns_.back().end;
  }
  allocate(rows_);
}

template <typename T>
Buffer WeightBlock<T>::allocate(int64_t capacity) {
  constexpr int64_t kLine = kCacheLine / sizeof(T);
  const int64_t width = whole_.width;
  RowLayout<T> whole{
      .width = width, .row_stride = width, .state_stride = round_up(capacity * width, kLine)};
  int64_t elements = whole.state_stride * (1 + states_);
  if (row_by_row_) {
    // Rows that start on a cache line touch fewer lines, which is worth only so much memory.
    constexpr int64_t kMostPadding = (24 << 20) / sizeof(T);
    const int64_t used = width * (1 + states_);
    const int64_t padding = round_up(used, kLine) - used;
    const bool is_cheap =
        !weights_[0].growth && padding * 5 <= used && padding * capacity <= kMostPadding;
    whole.row_stride = used + (is_cheap ? padding : 0);
    whole.state_stride = width;
    elements = capacity * whole.row_stride;
  }
  Buffer old = std::exchange(memory_, Buffer(elements * int64_t{sizeof(T)}));
  whole_ = whole;
  whole_.data = memory_.as<T>();
  capacity_ = capacity;
  return old;
}

template <typename T>
int64_t WeightBlock<T>::bytes() const {
  return rows_ * whole_.row_stride * (row_by_row_ ? 1 : 1 + states_) * int64_t{sizeof(T)};
}

template <typename T>
void WeightBlock<T>::resize(int64_t rows, int64_t capacity) {
  if (capacity > capacity_) {
    const RowLayout<T> from = whole_;
    const Buffer old = allocate(capacity);
    for (int plane = 0; plane <= (row_by_row_ ? 0 : states_); ++plane) {
      relocate(from.data + plane * from.state_stride, whole_.data + plane * whole_.state_stride,
               rows_ * from.row_stride * int64_t{sizeof(T)});
    }
  }
  SCULL_ASSERT(rows <= capacity_);
  rows_ = rows;
}

template <typename T>
void WeightBlock<T>::clear() {
  allocate(1);
  rows_ = 1;
}

template <typename T>
void WeightBlock<T>::copy_row(int64_t from, int64_t to) {
  for (int state = 0; state <= states_; ++state) {
    T* plane = whole_.data + state * whole_.state_stride;
    std::copy_n(plane + from * whole_.row_stride, whole_.width, plane + to * whole_.row_stride);
  }
}

template <typename T>
RowLayout<T> WeightBlock<T>::layout(size_t weight, int state) const {
  RowLayout<T> part = whole_;
  part.data += state * whole_.state_stride + columns_[weight].begin;
  part.width = width(weight);
  return part;
}

template <typename T>
template <typename IdOfRow>
void WeightBlock<T>::draw_rows(uint64_t seed, Range rows, const IdOfRow& id_of_row) {
  for (size_t index = 0; index < weights_.size(); ++index) {
    const Weight& weight = weights_[index];
    const RowLayout<T> part = layout(index);
    const Random of_weight = Random(seed).fork(xxh3(weight.name));
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const uint64_t id = id_of_row(row);
      if (weight.padding_id == id) continue;
      Random random = of_weight.fork(id);
      std::generate_n(part.data + row * part.row_stride, part.width,
                      [&] { return static_cast<T>(draw(weight.initializer, random)); });
    }
  }
}

template <typename T>
void WeightBlock<T>::initialize(uint64_t seed, Share share) {
  if (weights_[0].growth) return;
  draw_rows(seed, share.of(rows_), [](int64_t row) { return row; });
}

template <typename T>
void WeightBlock<T>::restart_rows(uint64_t seed, Range rows,
                                  const std::function<uint64_t(int64_t)>& id_of_row) {
  for (int plane = 0; plane <= (row_by_row_ ? 0 : states_); ++plane) {
    std::fill_n(whole_.data + plane * whole_.state_stride + rows.begin * whole_.row_stride,
                rows.size() * whole_.row_stride, 0);
  }
  draw_rows(seed, rows, id_of_row);
}

template <typename T>
int64_t WeightBlock<T>::rows_per_chunk() const {
  constexpr int64_t kChunkElements = 8192;
  return ceil_div(kChunkElements, whole_.width);
}

template <typename T>
void WeightBlock<T>::read(std::span<const uint64_t> rows, std::span<void* const> out,
                          int64_t first) const {
  for (size_t weight = 0; weight < weights_.size(); ++weight) {
    row_kernels<T>().read_rows(layout(weight), rows,
                               static_cast<T*>(out[weight]) + first * width(weight));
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
