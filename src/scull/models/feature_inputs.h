#pragma once

#include <set>
#include <string>
#include <vector>

#include "scull/models/model.h"

namespace scull {

/// Whether the config leaves it to the model what becomes of this sequence.
inline bool is_plain_sequence(const Feature& feature) {
  return feature.type == Feature::Type::kSequence && feature.pooling == Feature::Pooling::kMean &&
         !feature.weighted;
}

/// A user's features as a network sees them. Each weight is named `role:name`, after a vocabulary
/// or a feature, with `%`, `/`, `:` and control bytes in that name written as in a URL.
class FeatureInputs {
 public:
  /// The model's schema must have features. `width` is that of a vocabulary without a `dim`.
  FeatureInputs(Model& model, int64_t width);

  /// One per feature; or one per window of a convolution, or position of a list that is not pooled.
  int64_t field_count() const;

  /// Each field's vectors: [batch, fields, per_field * width]. Other widths are projected, and a
  /// number scales a learnt vector.
  Value fields(int64_t per_field = 1);
  /// The same for the features that have ids. Empty if there are none.
  Value id_fields();

  /// The ids' vectors at their own widths and the numbers as they are: [batch, n].
  Value flat();
  /// The same for some features, from the tables and poolings of that role.
  Value flat(const std::string& role, const std::vector<Feature>& features);
  /// The features without ids: [batch, n]. Empty if there are none.
  Value numbers();

  /// The sum of a weight per id and per number, for each output: [batch, outputs]. It learns no
  /// pooling: convolution and attention count as sums.
  Value linear();

  /// Before any pooling: [batch, ids of the feature, width].
  Value rows_of(const std::string& role, const Feature& feature, int64_t width);
  /// Its table's `dim`, or else the common width.
  int64_t own_width(const Feature& feature) const;

 private:
  /// The vectors, each times its factor.
  Value scaled(const Feature& feature, Value vectors);
  /// [batch, fields of the feature, width].
  Value look_up(const std::string& role, const Feature& feature, int64_t width);
  /// The same, for a feature whose pooling has weights.
  Value learn_pooling(const std::string& role, const Feature& feature, int64_t width);
  /// Whichever of those two the feature asks for.
  Value vectors_of(const std::string& role, const Feature& feature, int64_t width);
  Value field_vectors(const Feature& feature, int64_t per_field);
  Value scaled_numbers(const std::string& role, const Feature& feature, int64_t width,
                       Initializer initializer);

  Model& model_;
  const FeatureSet& features_;
  int64_t width_;
  std::set<std::string> declared_;
};

}  // namespace scull
