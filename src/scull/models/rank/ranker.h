#pragma once

#include <optional>

#include "scull/models/feature_inputs.h"
#include "scull/models/model.h"
#include "scull/models/rank/keys.h"
#include "scull/models/rank/slot_inputs.h"
#include "scull/nn/layers.h"

namespace scull::rank {

/// How a model of PaddleRec starts the weights of Criteo's slots. A user's features ignore it.
struct CriteoStyle {
  /// Of the ids' vectors; TN(0.1 / sqrt(width)) if not given.
  std::optional<Initializer> table;
  /// Whether the numbers' weights start at 1 instead of like the tables.
  bool numbers_start_at_one = false;
  std::optional<uint64_t> padding_id;
};

/// The same for a model's 1.8 form, which reads indices with values unless it has `read_lists`.
struct Style18 {
  /// Declares the model's slots, and returns what `Ranker::flat` is to give.
  Value (*read_lists)(const Settings&, Model&) = nullptr;
  /// Of the indices' vectors; as `IndexInputs` has it if not given.
  std::optional<Initializer> table;
  /// Whether the linear term has the penalty `kLinearL1`, and a step descends the sum of its rows'
  /// losses. Only for indices.
  bool is_penalised_sum = true;
  /// Whether `kActivation` takes the place of ReLU.
  bool has_activation_key = false;
  nn::DenseStyle hidden;
  /// Of the other dense layers.
  nn::DenseStyle dense;
};

/// How most dense layers of the 1.8 forms start.
inline const nn::DenseStyle kDense18{
    .gain = 0.1, .draw = nn::Draw::kTruncatedUnit, .bias = Initializer::truncated_normal(0.1)};

/// That of DeepFM and NFM, whose hidden layers start smaller than the others.
Style18 deep_style_18();

/// Each id and each number as a field with a vector. A number scales a learnt vector.
struct Fields {
  /// [batch, fields, vectors per field * width].
  Value vectors;
  /// The linear term, with a weight per id and per number: [batch, outputs].
  Value first_order;
};

/// The two ends of a ranking model: its inputs and its head. The inputs are the user's features if
/// the model's schema has them, and otherwise Criteo's slots or those of the 1.8 form, so that a
/// model's file is written once.
class Ranker {
 public:
  /// For a model that has `keys_with`.
  Ranker(const Settings& settings, Model& model, const CriteoStyle& style = {},
         const Style18& style_18 = {});

  bool is_18() const { return indices_ || lists_; }
  /// Null for slots.
  FeatureInputs* features() { return features_ ? &*features_ : nullptr; }
  /// Criteo's slots; otherwise empty.
  const RowInputs& slots() const { return slots_; }

  int64_t width() const { return width_; }
  int64_t field_count() const;
  /// The width of the result that `finish` takes.
  int64_t outputs() const { return model_.schema.score_width(); }

  Fields fields(int64_t vectors_per_field = 1);
  /// The linear term alone. Not for Criteo's slots.
  Value linear();
  /// [batch, fields with ids, width], and [batch, numbers]. One of them may be empty.
  Value id_fields();
  Value numbers();
  /// The ids' vectors and the numbers, side by side.
  Value flat();

  /// Xavier's, without a penalty, for a user's features; and the 1.8 form's own.
  nn::DenseStyle dense_style(const nn::DenseStyle& for_criteo = {}) const;
  /// The same, with the dropout and batch norm that `network_keys_with` ask for.
  nn::HiddenStyle hidden_style(const nn::DenseStyle& for_criteo = {}) const;
  /// Criteo's `table` initialiser.
  Initializer small() const;

  /// `bias`, which is [outputs].
  Value bias() { return nn::bias(model_.graph, "bias", outputs()); }
  /// As the function below.
  void finish(Value result, double criteo_epsilon = 0);

 private:
  Value slot_table(const std::string& name, int64_t width);

  const Settings& settings_;
  Model& model_;
  CriteoStyle style_;
  Style18 style_18_;
  int64_t width_ = 0;  // Lists have their own.
  // One of these four is set.
  std::optional<FeatureInputs> features_;
  std::optional<IndexInputs> indices_;
  Value lists_;
  RowInputs slots_;
};

/// `dense`, with the dropout and batch norm that `kDropout` and `kBatchNorm` ask for.
nn::HiddenStyle hidden_style(const Settings& settings, const nn::DenseStyle& dense = nn::kXavier);

/// Sets the model's outputs from `result`, which is [batch, `Schema::score_width`], and applies
/// `kTableDeviation`. Without features, the loss is damped by `criteo_epsilon`.
void finish(const Settings& settings, Model& model, Value result, double criteo_epsilon = 0);

}  // namespace scull::rank
