#include "scull/models/rank/ranker.h"

#include <cmath>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sources.h"
#include "scull/nn/heads.h"

namespace scull::rank {

Style18 deep_style_18() {
  Style18 style{.has_activation_key = true, .hidden = kDense18, .dense = kDense18};
  style.hidden.gain /= std::sqrt(10);
  return style;
}

Ranker::Ranker(const Settings& settings, Model& model, const CriteoStyle& style,
               const Style18& style_18)
    : settings_(settings), model_(model), style_(style), style_18_(style_18) {
  const bool is_18 = form_of(settings, model) == Form::k18;
  if (is_18 && style_18.read_lists != nullptr) {
    lists_ = style_18.read_lists(settings, model);
    return;
  }
  width_ = settings.integer(kWidth);
  if (model.schema.features) {
    features_.emplace(model, width_);
  } else if (is_18) {
    indices_.emplace(settings, model);
    model.sums_loss = style_18.is_penalised_sum;
  } else {
    slots_ = declare_inputs(
        model, criteo_slot_schema(settings.integer(kSlots) - 1, settings.integer(kRows),
                                  settings.integer(kNumbers)));
  }
}

int64_t Ranker::field_count() const {
  if (features_) return features_->field_count();
  if (lists_) return std::ssize(model_.schema.slots) - 1;
  return indices_ ? indices_->field_count() : slots_.ids.size(1) + slots_.numbers.size(1);
}

Initializer Ranker::small() const { return Initializer::truncated_normal(0.1 / std::sqrt(width_)); }

Value Ranker::slot_table(const std::string& name, int64_t width) {
  return nn::embedding({.name = "ids." + name,
                        .shape = {settings_.integer(kRows), width},
                        .initializer = style_.table.value_or(small()),
                        .padding_id = style_.padding_id},
                       slots_.ids);
}

Fields Ranker::fields(int64_t vectors_per_field) {
  if (features_) return {features_->fields(vectors_per_field), features_->linear()};
  if (indices_) return {indices_->vectors(width_ * vectors_per_field, style_18_.table), linear()};
  const int64_t count = slots_.numbers.size(1);
  const auto embed = [&](const std::string& name, int64_t width) {
    const Value of_ids = slot_table(name, width);
    const Value weights = ops::parameter(
        model_.graph,
        {.name = "numbers." + name,
         .shape = {count, width},
         .initializer = style_.numbers_start_at_one ? Initializer::constant(1) : small()});
    return ops::concat({of_ids, ops::reshape(slots_.numbers, {batch_dim(), count, 1}) * weights},
                       1);
  };
  return {embed("vectors", width_ * vectors_per_field), ops::sum_per_row(embed("linear", 1))};
}

Value Ranker::linear() {
  if (features_) return features_->linear();
  SCULL_ASSERT(indices_.has_value());
  return indices_->linear(style_18_.is_penalised_sum ? settings_.real(kLinearL1) : 0);
}

Value Ranker::id_fields() {
  return features_ ? features_->id_fields() : slot_table("vectors", width_);
}

Value Ranker::numbers() { return features_ ? features_->numbers() : slots_.numbers; }

Value Ranker::flat() {
  if (features_) return features_->flat();
  if (lists_) return lists_;
  return ops::concat({ops::flatten_rows(id_fields()), slots_.numbers}, 1);
}

nn::DenseStyle Ranker::dense_style(const nn::DenseStyle& for_criteo) const {
  if (is_18()) return style_18_.dense;
  return features_ ? nn::kXavier : for_criteo;
}

nn::HiddenStyle Ranker::hidden_style(const nn::DenseStyle& for_criteo) const {
  nn::HiddenStyle style =
      rank::hidden_style(settings_, is_18() ? style_18_.hidden : dense_style(for_criteo));
  if (is_18() && style_18_.has_activation_key) {
    style.activation = nn::activation_named(settings_.text(kActivation));
  }
  return style;
}

void Ranker::finish(Value result, double criteo_epsilon) {
  rank::finish(settings_, model_, result, criteo_epsilon);
}

nn::HiddenStyle hidden_style(const Settings& settings, const nn::DenseStyle& dense) {
  nn::HiddenStyle style{.dense = dense};
  if (settings.has(kDropout)) style.dropout = settings.real(kDropout);
  if (settings.has(kBatchNorm) && settings.flag(kBatchNorm)) style.batch_norm.emplace();
  return style;
}

void finish(const Settings& settings, Model& model, Value result, double criteo_epsilon) {
  const Schema& schema = model.schema;
  const Value label = label_input(model);
  if (schema.features || schema.slot_label) {
    nn::head(schema.label(), result, label, weight_input(model));
  } else {
    nn::binary_head(result, label, criteo_epsilon);
  }
  if (!settings.has(kTableDeviation)) return;
  for (Weight& weight : model.graph.weights()) {
    if (weight.kind != Weight::Kind::kTable) continue;
    weight.initializer = Initializer::normal(settings.real(kTableDeviation));
  }
}

}  // namespace scull::rank
