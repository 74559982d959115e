#include "scull/models/classic/words.h"

#include "scull/graph/ops/exponential.h"
#include "scull/models/feature_inputs.h"
#include "scull/models/rank/keys.h"
#include "scull/nn/lstm.h"

namespace scull::classic {

std::vector<Key> word_keys(std::string_view usual_width, const std::vector<Key>& own) {
  std::vector<Key> keys{
      rank::size_key(kWordWidth, usual_width, 1, 4096, "The width of a word's vector."),
      rank::share_key(
          rank::kDropout, "0",
          "The share of the words' vectors and of each layer's results that training drops.")};
  return rank::merged(std::move(keys), own);
}

std::vector<Key> lstm_keys(std::string_view usual_sizes, std::string_view reads_both_ways) {
  return word_keys("128",
                   {rank::layer_sizes_key(kLstmSizes, usual_sizes, "Each layer's width."),
                    rank::flag_key(kBothWays, reads_both_ways,
                                   "Each layer also reads from the last word to the first.")});
}

nn::Tokens read_words(const Settings& settings, Model& model, double deviation) {
  const Schema& schema = model.schema;
  const size_t count = predicts_sequence(schema.label().task) ? 2 : 1;
  if (!schema.features || schema.features->features.size() != count ||
      !is_plain_sequence(schema.features->features[0])) {
    fail(
        "{} needs just one text in data.features: a sequence without `pooling` or weights, such as "
        "{{name: text, type: sequence, separator: \" \"}}",
        model.name);
  }
  const Feature& text = schema.features->features[0];
  const int64_t width = settings.integer(kWordWidth);
  const Value vectors = FeatureInputs(model, width).rows_of("vectors", text, width);
  model.graph.weights().back().initializer = Initializer::normal(deviation);
  const Value mask = field_input(model, text.factors_field());
  return {ops::as_tokens(vectors, mask), mask};
}

nn::Tokens read_with_lstm(const Settings& settings, Model& model) {
  constexpr double kDeviation = 0.3;
  const auto [words, mask] = read_words(settings, model, kDeviation);
  const double rate = settings.real(rank::kDropout);
  return {nn::stacked_lstm("lstm", nn::dropout("words", words, rate), mask,
                           settings.integers(kLstmSizes), settings.flag(kBothWays), rate),
          mask};
}

const Feature& target_of(const Model& model, Task task) {
  if (model.schema.label().task != task) {
    fail("{} needs data.features, data.label and data.task: {}", model.name,
         kTaskNames[static_cast<size_t>(task)]);
  }
  return model.schema.feature_set().features.back();
}

void sequence_head(Model& model, Value loss, Value objective, Value items) {
  model.graph.set_output("loss", loss);
  model.graph.set_output("objective", with_row_weights(model, objective));
  model.graph.set_output("score", ops::exp(loss * (-1.0 * ops::power(items, -1))));
}

}  // namespace scull::classic
