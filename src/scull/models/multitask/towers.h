#pragma once

#include <string>
#include <vector>

#include "scull/models/model.h"
#include "scull/models/rank/ranker.h"
#include "scull/nn/layers.h"

namespace scull::multitask {

inline constexpr std::string_view kTaskCount = "hyper_parameters.task_num";
inline constexpr std::string_view kExpertSize = "hyper_parameters.expert_size";

/// The keys that `Towers` reads, with the number of tasks under `count_key`, and then `own`.
std::vector<Key> tower_keys_with(std::string_view count_key, const std::vector<Key>& own);
Key task_count_key(std::string_view name, std::string_view fallback = "2");
Key expert_size_key();
/// The keys that every multi-task model has, and then `own`.
std::vector<Key> keys_with(const std::vector<Key>& own);

using rank::hidden_style;  // Users' models may name it here.

/// The two ends of a model with a tower per task: the row that all tasks share, and the towers. The
/// row is the user's features if the model's schema has them, and otherwise Census's numbers.
class Towers {
 public:
  Towers(const Settings& settings, Model& model, std::string_view count_key = kTaskCount);

  /// [batch, n].
  Value row() const { return row_; }
  /// A single label, of any kind, is one task.
  int64_t count() const { return std::ssize(model_.schema.label().parts()); }

  /// `count` hidden layers of `kExpertSize` on `x`, as one product: [batch, count, size].
  Value experts(const std::string& name, Value x, int64_t count) const;
  /// For each of `gates` gates on `x`, the mean of the experts under its softmax: [batch, size].
  static std::vector<Value> mix(const std::string& name, Value x, Value experts, int64_t gates);

  /// Puts a tower on each task's input, and sets the model's outputs.
  void finish(const std::vector<Value>& inputs) const;

 private:
  const Settings& settings_;
  Model& model_;
  Value row_;
};

}  // namespace scull::multitask
