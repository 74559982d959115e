#pragma once

#include <string>
#include <vector>

#include "scull/graph/ops/tokens.h"
#include "scull/models/feature_inputs.h"
#include "scull/models/rank/ranker.h"

/// What the models of behaviour sequences share: a user's history, and the candidate to score.
namespace scull::rank {

inline constexpr std::string_view kItemWidth = "hyper_parameters.item_emb_size";
inline constexpr std::string_view kCategoryWidth = "hyper_parameters.cat_emb_size";
inline constexpr std::string_view kItems = "hyper_parameters.item_count";
inline constexpr std::string_view kCategories = "hyper_parameters.cat_count";

inline constexpr nn::DenseStyle kPaddleDefault = nn::kXavierUniform;

/// A lookup, [batch, length, width], and its mask.
struct List {
  Value vectors;
  Value mask;
};

/// The tokens of the first list, with what the others have at the same positions beside them.
Value tokens_of(const std::vector<List>& lists);

struct History {
  /// What its layers' names end with: nothing for the first history, then `2`, `3` and so on.
  std::string suffix;
  /// Such as the items and their categories.
  std::vector<List> lists;
  /// From the same tables: [batch, width].
  Value candidate;

  Value mask() const { return lists[0].mask; }
};

struct Behaviours {
  std::vector<History> histories;
  /// The remaining features, side by side. Empty if there are none.
  Value others;
};

using scull::is_plain_sequence;  // Users' models may name it here.

/// A history is made of plain sequences that each share a table with an id.
Behaviours behaviours_of_features(const Settings& settings, Model& model);

/// A table of PaddleRec's slots, which starts Xavier-uniform.
Weight slot_table(const std::string& name, int64_t rows, int64_t width);
/// These read a declared table with the slot of that name.
List list_of(Model& model, const std::string& table, const std::string& slot);
Value vector_of(Model& model, const std::string& table, const std::string& slot);

/// The two ends of DIN and DIEN, and their attention.
class InterestNetwork {
 public:
  /// For a model that has `interest_keys_with`.
  InterestNetwork(const Settings& settings, Model& model);

  const std::vector<History>& histories() const { return behaviours_.histories; }

  /// How much each token bears on the history's candidate: a softmax over a network's scores.
  Value attend(const History& history, Value tokens) const;

  /// Sets the model's outputs from a vector for each history.
  void finish(const std::vector<Value>& interests) const;

 private:
  const Settings& settings_;
  Model& model_;
  Behaviours behaviours_;
  nn::HiddenStyle style_;
};

/// The keys of the item and category tables, those for features, and then `own`.
std::vector<Key> behaviour_keys_with(std::string_view slot_width, const std::vector<Key>& own);
std::vector<Key> interest_keys_with(const std::vector<Key>& own);

}  // namespace scull::rank
