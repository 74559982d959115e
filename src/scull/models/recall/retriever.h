#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/models/catalogue.h"
#include "scull/models/feature_inputs.h"
#include "scull/models/rank/keys.h"
#include "scull/nn/layers.h"

namespace scull::recall {

inline constexpr std::string_view kItemFeature = "hyper_parameters.item_feature";
inline constexpr std::string_view kNegatives = "hyper_parameters.neg_samples";
inline constexpr std::string_view kDistribution = "hyper_parameters.negative_distribution";

Key item_feature_key(std::string_view fallback = "item");
Key distribution_key(std::string_view fallback);
/// The keys of `Retriever::finish_with_softmax`, with these defaults, and then `own`.
std::vector<Key> softmax_keys_with(std::string_view negatives, std::string_view distribution,
                                   const std::vector<Key>& own);
using rank::real_key;  // Users' models may name it here.

/// What the key `kDistribution` says.
Catalogue::Draw read_distribution(const Settings& settings);
/// The items that a user's feature may hold.
void set_items(const FeatureSet& features, const Feature& item, Catalogue& catalogue);

/// The two ends of a model that finds an item for a query: its inputs, and a head that scores an
/// item by an inner product. The inputs are the user's features if the model's schema has them, so
/// that a model's file is written once.
class Retriever {
 public:
  /// The table that the query's own items are read from.
  static inline const std::string kInput = "vectors";
  static inline const std::string kOutput = "output";

  /// `slots` is the schema for a config without features. `width` is that of a table without `dim`.
  Retriever(const Settings& settings, Model& model, Schema slots, int64_t width);

  bool has_features() const { return features_.has_value(); }
  /// Of the table `kInput`.
  int64_t width() const { return width_; }
  /// To adjust before finishing.
  Catalogue& catalogue() { return catalogue_; }

  /// The rows of the items' table for that role, which is declared on first use.
  Value look_up(const std::string& role, const std::string& field, int64_t width,
                Initializer initializer);

  /// As tokens (graph/ops/tokens.h). A user's further sequences go with the history position by
  /// position, and are added to it.
  Value history(Initializer initializer);
  /// [batch, length]: 1 for each item of the history.
  Value mask();
  /// A user's features that nothing has read yet, but for the item: [batch, n]. Empty if none.
  Value other_features();
  /// Those, projected to `width`.
  Value context();

  /// How an item is scored.
  struct Items {
    std::string role = kInput;
    Initializer initializer;
    std::optional<Initializer> bias;
    /// Multiplies the vectors' gradient.
    double gradient_factor = 1;
  };
  /// Comes before the rest. Gives the vector of each row's item: [batch, 1, width].
  Value declare_items(const Items& items, int64_t width);

  /// Each of these sets the model's outputs. `users` is [batch, width] or [batch, interests,
  /// width], and `queries`, which is what the loss sees, is [batch, width].
  ///
  /// The loss is the cross-entropy over all items, or an estimate of it from `kNegatives` of them.
  void finish_with_softmax(Value users, Value queries);
  /// The same for the state at each token of the history, which is to predict the next item.
  void finish_sequence(Value states);
  /// Logistic losses: the item's, and `factor` times those of `count` negatives for each row.
  void finish_with_negatives(Value users, int64_t count, double factor);

 private:
  const Feature* feature_of(const std::string& field) const;
  Value drawn_input(const std::string& name, const Shape& shape, Element element = Element::kReal);
  /// Of [batch, `target_positions`, n], with a line per target.
  Value by_target(Value x);
  Value target_reals(const std::string& name);
  /// For ids, with a last column for the bias if there is one.
  Value item_vectors(Value ids);
  Value with_bias_column(Value queries) const;
  Value with_gradient_factor(Value rows) const;
  /// Each of these has a line per target.
  Value softmax_losses(Value queries);
  void set_outputs(Value users, Value losses);

  const Settings& settings_;
  Model& model_;
  int64_t width_;
  std::optional<FeatureInputs> features_;
  std::vector<Feature> unread_;
  Catalogue catalogue_;
  Items items_;
};

}  // namespace scull::recall
