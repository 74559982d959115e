#include <algorithm>
#include <array>
#include <cmath>

#include "scull/data/sequence_schemas.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sequence.h"
#include "scull/graph/ops/sources.h"
#include "scull/models/rank/behaviours.h"
#include "scull/nn/transformer.h"

namespace scull::text::textcnn_model {
namespace {

constexpr std::string_view kWords = "hyper_parameters.dict_dim";
constexpr std::string_view kWordWidth = "hyper_parameters.emb_dim";
constexpr std::string_view kChannels = "hyper_parameters.cnn_dim";
constexpr std::string_view kHiddenWidth = "hyper_parameters.hid_dim";
constexpr std::string_view kClasses = "hyper_parameters.class_dim";
constexpr std::string_view kLength = "hyper_parameters.max_len";
constexpr std::array<std::string_view, 3> kWindows{"hyper_parameters.cnn_filter_size1",
                                                   "hyper_parameters.cnn_filter_size2",
                                                   "hyper_parameters.cnn_filter_size3"};

/// Only the windows that lie within the text's fixed length, padding included. Those that hold
/// nothing but padding are all alike, so the first stands for them.
Value pool_whole_windows(Value words, int64_t window, Value weight, Value bias) {
  const int64_t count = words.size(1) - window + 1;
  std::vector<Value> taps(window);
  for (int64_t tap = 0; tap < window; ++tap) taps[tap] = ops::slice(words, 1, tap, tap + count);
  const Value is_word = ops::token_presence(ops::flatten_rows(ops::sum(words * words, 2)));
  const Value mask = ops::slice(ops::pad(is_word, 1, 1, 0, 1), 1, 0, count);
  return ops::convolve_and_pool(ops::concat(taps, 2), mask, {weight}, bias);
}

/// Each filter's peaks, side by side. Without a mask, the words have a fixed length.
Value convolve(const Settings& settings, const std::string& name, Value words, Value mask,
               const nn::DenseStyle& style) {
  Graph& graph = words.graph();
  const int64_t channels = settings.integer(kChannels);
  std::vector<Value> peaks;
  for (const std::string_view key : kWindows) {
    const int64_t window = settings.integer(key);
    const std::string layer = fmt::format("{}.{}", name, peaks.size());
    const Value weight =
        nn::dense_weight(graph, layer + ".weight", window * words.size(2), channels, style);
    const Value bias = nn::bias(graph, layer + ".bias", channels);
    if (!mask && window > words.size(1)) fail("{} is above {}", settings.where(key), kLength);
    peaks.push_back(mask ? ops::convolve_and_pool(words, mask, {weight}, bias)
                         : pool_whole_windows(words, window, weight, bias));
  }
  return ops::concat(peaks, 1);
}

Value of_features(const Settings& settings, Model& model) {
  FeatureInputs inputs(model, settings.integer(kWordWidth));
  std::vector<Value> parts;
  std::vector<Feature> others;
  for (const Feature& feature : model.schema.feature_set().features) {
    if (!is_plain_sequence(feature)) {
      others.push_back(feature);
      continue;
    }
    const std::string name = parts.empty() ? "filters" : fmt::format("filters{}", parts.size() + 1);
    const Value words = inputs.rows_of("vectors", feature, inputs.own_width(feature));
    parts.push_back(
        convolve(settings, name, words, field_input(model, feature.factors_field()), nn::kXavier));
  }
  if (parts.empty()) {
    fail(
        "textcnn needs a text in data.features: a sequence without `pooling` or weights, such as "
        "{{name: text, type: sequence, separator: \" \"}}");
  }
  if (!others.empty()) parts.push_back(inputs.flat("vectors", others));
  return ops::concat(parts, 1);
}

Value of_slots(const Settings& settings, Model& model) {
  const bool is_18 = form_of(settings, model) == Form::k18;
  model.schema = text_schema(settings.integer(kWords), settings.integer(kClasses),
                             is_18 ? 0 : settings.integer(kLength));
  Weight table = rank::slot_table("words", settings.integer(kWords), settings.integer(kWordWidth));
  if (!is_18) table.padding_id = 0;
  const Value words = nn::embedding(table, field_input(model, "text"));
  if (!is_18) return convolve(settings, "filters", words, {}, {.gain = std::sqrt(2.0)});
  return convolve(settings, "filters", words, field_input(model, mask_field("text")),
                  rank::kPaddleDefault);
}

void build(const Settings& settings, Model& model) {
  const bool has_features = model.schema.features.has_value();
  const nn::DenseStyle style = has_features ? nn::kXavier : rank::kPaddleDefault;
  Value x = has_features ? of_features(settings, model) : of_slots(settings, model);
  x = nn::dropout("peaks", x, settings.real(rank::kDropout));
  if (const int64_t width = settings.integer(kHiddenWidth); width > 0) {
    x = ops::tanh(nn::dense("hidden", x, width, style));
  }
  const int64_t scores = model.schema.score_width();
  x = nn::dense("output", x, has_features ? scores : settings.integer(kClasses), style);
  // Of two classes, the second one's probability is the score.
  if (x.size(1) > scores) x = ops::slice(x, 1, 1, 2) - ops::slice(x, 1, 0, 1);
  rank::finish(settings, model, x);
}

using rank::size_key;

const Registration<ModelDefinition> kModel{{
    .name = "textcnn",
    .summary = "Classifies a [text](models.md#sequences) by the peaks of three convolutions over "
               "its words' vectors (Kim, 2014).",
    .paddlerec = "Fixed: the filters are trained and saved. Changed: `max_len` may be other than "
                 "100. Kept: tanh, the hidden layer, windows over the padding, and Adam although "
                 "the stock config says Adagrad; with `model: textcnn` the config is taken at its "
                 "word. No weights import.",
    .keys = {size_key(kWords, "33257", 1, 1e11,
                      "The rows of the table. Every id must be below it. Unused with "
                      "`data.features`."),
             size_key(kClasses, "2", 2, 1000, "The number of classes. Likewise."),
             size_key(kLength, "100", 1, kWidestFeature, "The ids in each line. Likewise."),
             size_key(kWordWidth, "128", 1, 4096, "The width of a word's or another id's vector."),
             rank::table_deviation_key(),
             size_key(kWindows[0], "1", 1, 64,
                      "How many words the first convolution reads at once."),
             size_key(kWindows[1], "2", 1, 64, "The same for the second."),
             size_key(kWindows[2], "3", 1, 64, "The same for the third."),
             size_key(kChannels, "128", 1, 4096, "The filters of each convolution."),
             rank::share_key(rank::kDropout, "0",
                             "The share of the peaks that a training row drops."),
             size_key(kHiddenWidth, "96", 0, 1e5, "The width of the hidden layer; 0 for none.")},
    .build = build,
    .form_18 = {.paddlerec = "Kept: a window for each word of the text's true length, no padding "
                             "id, tanh and the hidden layer. No weights import.",
                .keys = rank::keys_without({kLength})},
}};

}  // namespace
}  // namespace scull::text::textcnn_model
