#include "scull/paddle/mapping.h"

#include <algorithm>

#include "scull/base/error.h"

namespace scull::paddle {

Name Layer::part(std::string_view eager, std::string_view variable) const {
  Name whole = name;
  if (!name.eager.empty()) whole.eager = fmt::format("{}.{}", name.eager, eager);
  whole.variable = name.kind.empty() ? fmt::format("{}.{}", name.variable, variable) : variable;
  return whole;
}

Values transposed(const Values& values, int64_t rows, int64_t columns) {
  Values result(values.size());
  for (int64_t start = 0; start < std::ssize(values); start += rows * columns) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        result[start + column * rows + row] = values[start + row * columns + column];
      }
    }
  }
  return result;
}

Conversion side_by_side(int64_t rows, int64_t columns) {
  return [=](std::span<const Values> sources) {
    Values all;
    for (const Values& source : sources) all.insert(all.end(), source.begin(), source.end());
    const Values stacked = transposed(all, rows, columns);
    return transposed(stacked, std::ssize(all) / rows, rows);
  };
}

std::string Mapping::setting(std::string_view key) const {
  const auto found = settings_.find(fmt::format("hyper_parameters.{}", key));
  return found == settings_.end() ? "" : found->second;
}

bool Mapping::has(const std::string& weight) const { return model_.graph.has_weight(weight); }

int64_t Mapping::size(const std::string& weight, size_t axis) const {
  return model_.graph.weight(weight).shape.at(axis).size;
}

std::vector<std::string> Mapping::numbered(std::string_view prefix, std::string_view suffix) const {
  std::vector<std::string> names;
  while (has(fmt::format("{}.{}{}", prefix, names.size(), suffix))) {
    names.push_back(fmt::format("{}.{}", prefix, names.size()));
  }
  return names;
}

Layer Mapping::layer(const std::string& kind, std::string eager) {
  if (is_18()) eager.clear();
  return {{std::move(eager), "", kind, counts_[kind]++, counts_dropped_}};
}

Name Mapping::parameter(std::string eager) {
  Name name = layer("create_parameter", std::move(eager)).name;
  name.variable = "w_0";
  return name;
}

void Mapping::copy(const std::string& weight, Name name,
                   std::initializer_list<std::string_view> keys) {
  const Shape& shape = model_.graph.weight(weight).shape;
  Source source{std::move(name)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    source.shape.push_back({shape[axis].size, axis < keys.size() ? keys.begin()[axis] : ""});
  }
  derive(weight, {source}, nullptr);
}

void Mapping::copy_transposed(const std::string& weight, Name name, std::string_view input_keys,
                              std::string_view output_keys) {
  const int64_t inputs = size(weight, 0);
  const int64_t outputs = size(weight, 1);
  derive(weight, {{std::move(name), {{outputs, output_keys}, {inputs, input_keys}}}},
         [=](std::span<const Values> from) { return transposed(from[0], outputs, inputs); });
}

void Mapping::derive(const std::string& weight, std::vector<Source> sources, Conversion convert) {
  SCULL_ASSERT(has(weight));
  recipes_.push_back({weight, std::move(sources), std::move(convert)});
}

void Mapping::set(const std::string& weight, Values values) {
  derive(weight, {}, [values = std::move(values)](std::span<const Values>) { return values; });
}

void Mapping::dense(const std::string& name, const Layer& from, std::string_view input_keys,
                    std::string_view output_keys, std::string eager_norm,
                    const std::string& norm_kind) {
  copy(name + ".weight", from.weight(), {input_keys, output_keys});
  if (has(name + ".bias")) copy(name + ".bias", from.bias(), {output_keys});
  if (!has(name + ".norm.mean")) return;
  constexpr std::string_view kKeys = "batch_norm";
  const Layer norm = layer(norm_kind, std::move(eager_norm));
  copy(name + ".norm.scale", norm.weight(), {kKeys});
  copy(name + ".norm.shift", norm.bias(), {kKeys});
  copy(name + ".norm.variance", norm.part("_variance", "w_2"), {kKeys});
  if (has(name + ".bias")) return copy(name + ".norm.mean", norm.part("_mean", "w_1"), {kKeys});
  // Scull's layer has no bias, since taking it off the mean comes to the same.
  const std::vector<Axis> shape{{size(name + ".weight", 1), kKeys}};
  derive(name + ".norm.mean", {{norm.part("_mean", "w_1"), shape}, {from.bias(), shape}},
         [](std::span<const Values> sources) {
           Values mean = sources[0];
           std::ranges::transform(mean, sources[1], mean.begin(), std::minus());
           return mean;
         });
}

void Mapping::dense_layers(std::string_view prefix, std::string_view eager_prefix,
                           std::string_view input_keys, std::string_view size_keys) {
  const std::vector<std::string> names = numbered(prefix);
  for (size_t index = 0; index < names.size(); ++index) {
    dense(names[index], linear(fmt::format("{}{}", eager_prefix, index)),
          index == 0 ? input_keys : size_keys, size_keys);
  }
}

void Mapping::gru(const std::string& name, const Layer& from, std::string_view input_keys,
                  std::string_view state_keys) {
  copy_transposed(name + ".input.weight", from.part("weight_ih_l0", "w_0"), input_keys, state_keys);
  copy_transposed(name + ".state.weight", from.part("weight_hh_l0", "w_1"), state_keys, state_keys);
  copy(name + ".input.bias", from.part("bias_ih_l0", "b_0"), {state_keys});
  copy(name + ".state.bias", from.part("bias_hh_l0", "b_1"), {state_keys});
  pass_over(variable_named("gru_[0-9]*", from.name.eager + ".0.cell.*"), "a second copy");
}

void Mapping::refuse(std::string_view reason) const {
  fail("PaddleRec's weights do not fit this {}: {}", model_.name, reason);
}

}  // namespace scull::paddle
