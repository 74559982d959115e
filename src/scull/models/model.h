#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "scull/base/registry.h"
#include "scull/config/settings.h"
#include "scull/data/schema.h"
#include "scull/graph/graph.h"

namespace scull {

struct Catalogue;

/// Everything about a model but its weights' values.
struct Model {
  std::string name;
  /// Each field is an input of the graph, under the field's name.
  Schema schema;
  /// The scoring form. Its outputs are `score`, of [batch, `Schema::score_width`], and two of
  /// [batch, 1]: the `loss` that is reported, and the `objective` that training descends.
  /// With several tasks, `loss` has a column for each.
  Graph graph;
  /// Whether a step descends the sum of its rows' losses instead of their mean.
  bool sums_loss = false;
  /// Whether `loss` is another than the usual one for the label, such as the log loss.
  bool has_own_loss = false;
  /// For a loss that compares the rows of a batch: the fields that tell their items apart. The
  /// graph may then read the three inputs below.
  std::vector<std::string> item_fields;
  /// For a model that draws negatives from a set of items, or ranks them; else null.
  std::shared_ptr<const Catalogue> catalogue;
};

/// Reals of [batch, 1]: a number that no other row has; one that the rows with the same item share;
/// and, in training, the logarithm of that item's share of the training rows.
inline constexpr std::string_view kRowNumbers = "row_numbers";
inline constexpr std::string_view kItemNumbers = "item_numbers";
inline constexpr std::string_view kLogItemFrequencies = "log_item_frequencies";

/// Throws an `InputError` unless schema and graph fit together, so that no row which the schema
/// admits can make a plan read out of bounds.
void check_consistent(const Model& model);

/// Which of PaddleRec's two versions of a model is built.
enum class Form : uint8_t { k2x, k18 };
inline constexpr std::string_view kFormKey = "hyper_parameters.form";

/// The form to build. A user's features have only one.
Form form_of(const Settings& settings, const Model& model);

/// What differs in a model's 1.8 form.
struct Form18 {
  /// Its row in docs/paddlerec.md. Empty if the model has no such form.
  std::string_view paddlerec;
  /// They come before the model's other keys, and so replace their namesakes.
  std::vector<Key> keys;
  /// The batches that PaddleRec's `BATCH_AUC` covers; 0 for all so far.
  int64_t auc_batches = 0;
  /// A key whose file is attached to the settings before the model is built; empty for none.
  std::string_view file_key;

  bool exists() const { return !paddlerec.empty(); }
};

/// The `paddlerec` of a model that is Scull's alone.
inline constexpr std::string_view kNotInPaddleRec =
    "PaddleRec does not have it, so no weights import.";

/// A model that configs can name. A built-in one's file registers it.
struct ModelDefinition {
  std::string_view name;
  /// One or two sentences for the reference page.
  std::string_view summary;
  /// Its row in docs/paddlerec.md: what is fixed, what is kept, and whether PaddleRec's weights
  /// fit.
  std::string_view paddlerec;
  std::vector<Key> keys;
  /// Fills in the graph, which must be empty; and the schema, unless that has features already.
  std::function<void(const Settings& settings, Model& model)> build;
  Form18 form_18;
  /// What PaddleRec calls the scores that it prints in inference; empty if it prints none.
  std::string_view printed_score;
  /// Whether `build` can work from a user's features.
  bool takes_features = true;
  /// Whether its label is one of those for which `predicts_sequence` holds.
  bool predicts_sequences = false;
  /// Whether a user wrote it. Its graph is then checked, and is part of a run's identity.
  bool is_own = false;
  /// Further entries of that identity.
  std::map<std::string, std::string> identity;
};

/// The built-in model that a config or a folder names, in any letter case and with `-` for `_`.
/// Null if there is none.
const ModelDefinition* find_model_named(std::string_view name);

/// The graph's input for the schema's field of that name.
Value field_input(Model& model, std::string_view name);
Value label_input(Model& model);
/// Each row's weight: [batch, 1]. Empty if the rows have none.
Value weight_input(Model& model);
/// `objective` times those weights, if there are any.
Value with_row_weights(Model& model, Value objective);

/// The inputs of a model whose rows are a label, some ids and some numbers.
struct RowInputs {
  Value label;
  Value ids;
  Value numbers;
};

/// Sets the model's schema, which must have those three fields, and adds an input for each.
RowInputs declare_inputs(Model& model, Schema schema);

}  // namespace scull
