#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "scull/base/machine.h"
#include "scull/base/text.h"
#include "scull/store/store.h"
#include "scull/store/weight_block.h"

namespace scull {
namespace {

bool is_trained(const Weight& weight) { return weight.kind != Weight::Kind::kState; }

template <typename T>
class LocalStore final : public Store {
 public:
  LocalStore(const Graph& graph, const std::optional<Optimizer>& optimizer, ThreadTeam& team)
      : team_(team),
        optimizer_(optimizer),
        groups_(group_tables(graph)),
        scratch_(team.size()),
        squares_(team.size()) {
    const auto states = optimizer ? optimizer->state_names() : std::vector<std::string_view>();
    const auto state_count = static_cast<int>(states.size());
    for (const TableGroup& group : groups_) {
      const bool row_by_row = !optimizer || optimizer->is_lazy_for(group.tables[0]);
      blocks_.emplace_back(group.tables, state_count, row_by_row);
    }
    for (const Weight& weight : graph.weights()) {
      if (weight.kind == Weight::Kind::kTable) continue;
      dense_.push_back(weight);
      blocks_.emplace_back(std::vector{weight}, is_trained(weight) ? state_count : 0, false);
    }
    for (const WeightBlock<T>& block : blocks_) {
      for (size_t index = 0; index < block.weights().size(); ++index) {
        const Weight& weight = block.weights()[index];
        views_[weight.name] = {&weight, block.layout(index), false};
        for (int state = 0; is_trained(weight) && state < state_count; ++state) {
          views_[fmt::format("{}/{}", weight.name, states[state])] = {
              &weight, block.layout(index, state + 1), true};
        }
      }
    }
  }

  DType dtype() const override { return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64; }
  const std::vector<Weight>& dense_weights() const override { return dense_; }
  const std::vector<TableGroup>& table_groups() const override { return groups_; }

  void initialize(uint64_t seed) override {
    team_.run([&](Share share) {
      for (WeightBlock<T>& block : blocks_) block.initialize(seed, share);
    });
  }

  const void* dense(size_t index) const override {
    return blocks_[groups_.size() + index].layout(0).data;
  }

  void pull(size_t group, std::span<const uint64_t> ids,
            std::span<void* const> rows) const override {
    team_.run([&](Share share) { blocks_[group].read(ids, rows, share); });
  }

  bool push(const Gradients& gradients, int64_t step) override {
    SCULL_ASSERT(optimizer_.has_value());
    Optimizer optimizer = *optimizer_;
    optimizer.learning_rate *= rate_factor_;
    const double norm = gradient_norm(gradients);
    if (!std::isfinite(norm) || !next_state_is_finite(gradients)) return false;
    const bool is_clipped = optimizer.clip_norm > 0 && norm > optimizer.clip_norm;
    const double scale = is_clipped ? optimizer.clip_norm / norm : 1;
    team_.run([&](Share share) {
      for (size_t index = 0; index < blocks_.size(); ++index) {
        WeightBlock<T>& block = blocks_[index];
        const Weight& weight = block.weights()[0];
        const Update update{optimizer, step, scale, weight.penalty,
                            weight.kind != Weight::Kind::kBias};
        if (index < groups_.size()) {
          const Gradients::Rows& rows = gradients.groups[index];
          block.update_tables(update, rows.ids, rows.tables, share, scratch_[share.index]);
          continue;
        }
        const auto* given = static_cast<const T*>(gradients.dense[index - groups_.size()]);
        if (is_trained(weight)) {
          block.update_dense(update, given, share);
        } else if (share.index == 0) {
          std::memmove(block.layout(0).data, given, product(weight.shape).size * sizeof(T));
        }
      }
    });
    return true;
  }

  void set_rate_factor(double factor) override { rate_factor_ = factor; }
  void end_epoch() override {}

  std::vector<StoredTensor> tensors() const override {
    std::vector<StoredTensor> all;
    for (const auto& [name, view] : views_) {
      all.push_back({.name = name, .is_optimizer_state = view.is_state});
      for (const Dim& dim : view.weight->shape) all.back().shape.push_back(dim.size);
    }
    return all;
  }

  void read(const std::string& tensor, Range rows, void* out) const override {
    const RowLayout<T>& at = views_.at(tensor).layout;
    row_kernels<T>().copy_rows(at.data + rows.begin * at.row_stride, at.row_stride, rows.size(),
                               at.width, static_cast<T*>(out), at.width);
  }

  void write(const std::string& tensor, Range rows, const void* in) override {
    const RowLayout<T>& at = views_.at(tensor).layout;
    row_kernels<T>().copy_rows(static_cast<const T*>(in), at.width, rows.size(), at.width,
                               at.data + rows.begin * at.row_stride, at.row_stride);
  }

 private:
  struct View {
    const Weight* weight = nullptr;
    RowLayout<T> layout;
    bool is_state = false;
  };

  bool next_state_is_finite(const Gradients& gradients) const {
    for (size_t index = 0; index < dense_.size(); ++index) {
      if (is_trained(dense_[index])) continue;
      const std::span next(static_cast<const T*>(gradients.dense[index]),
                           product(dense_[index].shape).size);
      if (!std::ranges::all_of(next, [](T value) { return std::isfinite(value); })) return false;
    }
    return true;
  }

  double gradient_norm(const Gradients& gradients) {
    team_.run([&](Share share) {
      double total = 0;
      const auto add = [&](const void* gradient, int64_t count) {
        SCULL_ASSERT(gradient != nullptr);
        const Range ours = share.of(count, kCacheLine / sizeof(T));
        total +=
            row_kernels<T>().sum_squares(static_cast<const T*>(gradient) + ours.begin, ours.size());
      };
      for (size_t group = 0; group < groups_.size(); ++group) {
        const Gradients::Rows& rows = gradients.groups[group];
        for (size_t table = 0; table < rows.tables.size(); ++table) {
          add(rows.tables[table], std::ssize(rows.ids) * blocks_[group].width(table));
        }
      }
      for (size_t index = 0; index < dense_.size(); ++index) {
        if (!is_trained(dense_[index])) continue;
        add(gradients.dense[index], product(dense_[index].shape).size);
      }
      squares_[share.index] = total;
    });
    double total = 0;
    for (const double part : squares_) total += part;
    return std::sqrt(total);
  }

  ThreadTeam& team_;
  std::optional<Optimizer> optimizer_;
  double rate_factor_ = 1;
  std::vector<TableGroup> groups_;
  std::vector<Weight> dense_;
  std::vector<WeightBlock<T>> blocks_;  // One per table group, then one per dense weight.
  std::map<std::string, View> views_;
  std::vector<UpdateScratch<T>> scratch_;
  std::vector<double> squares_;
};

}  // namespace

std::unique_ptr<Store> make_local_store(const Graph& graph, DType dtype,
                                        const std::optional<Optimizer>& optimizer,
                                        ThreadTeam& team) {
  const int64_t copies = 1 + (optimizer ? std::ssize(optimizer->state_names()) : 0);
  double bytes = 0;
  for (const Weight& weight : graph.weights()) {
    bytes += static_cast<double>(product(weight.shape).size) *
             static_cast<double>(copies * size_of(dtype));
  }
  if (const auto limit = static_cast<double>(memory_limit_bytes()); bytes > limit) {
    fail("the weights{} need {}, and this machine has {}. Make the tables smaller",
         copies > 1 ? " and their optimiser state" : "", format_bytes(bytes), format_bytes(limit));
  }
  return with_real_type(dtype, [&]<typename T>(T) -> std::unique_ptr<Store> {
    return std::make_unique<LocalStore<T>>(graph, optimizer, team);
  });
}

}  // namespace scull
