#include <cmath>

#include "scull/data/matching.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/recurrent.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sequence.h"
#include "scull/graph/ops/sources.h"
#include "scull/models/match/text_pair.h"
#include "scull/models/rank/keys.h"
#include "scull/nn/layers.h"
#include "scull/nn/matching_head.h"

// Multi-view SimNet (after Elkahky et al., 2015), with the one view that PaddleRec has.
namespace scull::match::multiview_simnet_model {
namespace {

constexpr std::string_view kVocabulary = "hyper_parameters.sparse_feature_dim";
constexpr std::string_view kTokenWidth = "hyper_parameters.embedding_dim";
constexpr std::string_view kHiddenWidth = "hyper_parameters.hidden_size";
constexpr std::string_view kMargin = "hyper_parameters.margin";
constexpr std::array<std::string_view, 3> kLengths{
    "hyper_parameters.query_len", "hyper_parameters.pos_len", "hyper_parameters.neg_len"};

struct Side {
  std::string_view name;
  std::string_view encoder_key;
  std::string_view width_key;
};
constexpr Side kQuery{"query", "hyper_parameters.query_encoder",
                      "hyper_parameters.query_encode_dim"};
constexpr Side kTitle{"title", "hyper_parameters.title_encoder",
                      "hyper_parameters.title_encode_dim"};

constexpr int64_t kWindow = 3;
const std::string kTable = "tokens.vectors";

/// Turns texts into vectors. Each weight is declared when it is first used, and shared after that.
class Encoders {
 public:
  Encoders(const Settings& settings, Model& model)
      : settings_(settings), model_(model), is_18_(form_of(settings, model) == Form::k18) {
    const int64_t rows = settings.integer(kVocabulary);
    const int64_t width = settings.integer(kTokenWidth);
    model.graph.declare({.name = kTable,
                         .kind = Weight::Kind::kTable,
                         .shape = {rows, width},
                         .initializer = nn::kXavierUniform.initializer(rows, width),
                         .padding_id = is_18_ ? kNoId : 0});
  }

  Value encode(const Side& side, size_t field) {
    const Value tokens = ops::lookup(kTable, input_at(model_, field));
    const Value mask = mask_of(tokens, field);
    const std::string& kind = settings_.text(side.encoder_key);
    const int64_t width = settings_.integer(side.width_key);
    const Value pooled = kind == "bow"   ? ops::sum_over_time(tokens, mask)
                         : kind == "cnn" ? convolve(tokens, mask, width)
                                         : ops::max_over_time(recur(tokens, mask, width), mask);
    const std::string name(side.name);
    const int64_t outputs = settings_.integer(kHiddenWidth);
    const Value product = ops::matmul(pooled, matrix(name + ".weight", pooled.size(1), outputs));
    return product + shared(name + ".bias", {outputs}, {});
  }

 private:
  /// In the 2.x form the files' padding counts like any token, and only an absent negative has
  /// none.
  Value mask_of(Value tokens, size_t field) {
    if (is_18_) return field_input(model_, mask_field(model_.schema.fields[field].name));
    if (field == kNegativesField) {
      return ops::broadcast(input_at(model_, kPresenceField), {batch_dim(), tokens.size(1)});
    }
    return ops::ones_like(ops::flatten_rows(ops::slice(tokens, 2, 0, 1)));
  }

  Value shared(const std::string& name, const Shape& shape, Initializer initializer) {
    Graph& graph = model_.graph;
    if (graph.has_weight(name)) return ops::declared_parameter(graph, name);
    const Weight::Kind kind = shape.size() == 1 ? Weight::Kind::kBias : Weight::Kind::kDense;
    return ops::parameter(graph, {name, kind, shape, initializer});
  }

  Value matrix(const std::string& name, int64_t inputs, int64_t outputs) {
    return shared(name, {inputs, outputs}, nn::kXavierUniform.initializer(inputs, outputs));
  }

  Value convolve(Value tokens, Value mask, int64_t width) {
    const Value weight = matrix("cnn.weight", kWindow * tokens.size(2), width);
    return ops::convolve_and_pool(tokens, mask, {weight}, shared("cnn.bias", {width}, {}));
  }

  Value recur(Value tokens, Value mask, int64_t width) {
    const Initializer small = Initializer::uniform(1 / std::sqrt(static_cast<double>(width)));
    const auto gates_from = [&](const std::string& name, int64_t inputs) {
      return is_18_ ? matrix(name, inputs, 3 * width) : shared(name, {inputs, 3 * width}, small);
    };
    const Value projection = gates_from("gru.input.weight", tokens.size(2));
    const Value inputs = ops::project_positions(
        tokens, projection, is_18_ ? Value() : shared("gru.input.bias", {3 * width}, small));
    const Value weight = gates_from("gru.state.weight", width);
    const Value bias = shared("gru.state.bias", {3 * width}, is_18_ ? Initializer() : small);
    return ops::gru(inputs, mask, weight, bias,
                    is_18_ ? ops::GruVariant::kResetBefore : ops::GruVariant::kResetAfter);
  }

  const Settings& settings_;
  Model& model_;
  bool is_18_;
};

void check_shared_widths(const Settings& settings) {
  const std::string& kind = settings.text(kQuery.encoder_key);
  if (kind == "bow" || kind != settings.text(kTitle.encoder_key) ||
      settings.integer(kQuery.width_key) == settings.integer(kTitle.width_key)) {
    return;
  }
  fail("{} must equal {}, since queries and titles share one {}", settings.where(kTitle.width_key),
       kQuery.width_key, kind);
}

void build(const Settings& settings, Model& model) {
  check_shared_widths(settings);
  const bool has_lists = form_of(settings, model) == Form::k18;
  std::array<int64_t, 3> lengths{1, 1, 1};
  for (size_t text = 0; !has_lists && text < lengths.size(); ++text) {
    lengths[text] = settings.integer(kLengths[text]);
  }
  set_fixed_schema(model, token_matching_schema(settings.integer(kVocabulary), lengths, has_lists));

  Encoders encoders(settings, model);
  const Value query = encoders.encode(kQuery, kQueryField);
  const Value match = ops::cosine(query, encoders.encode(kTitle, kMatchField));
  const Value negative = ops::cosine(query, encoders.encode(kTitle, kNegativesField));
  nn::hinge_matching_head(match, negative, input_at(model, kPresenceField), settings.real(kMargin));
}

Key encoder_key(const Side& side, std::string_view help) {
  return rank::choice_key(side.encoder_key, "gru", "bow cnn gru", help);
}

std::vector<Key> lengths_without_effect() {
  std::vector<Key> keys;
  keys.reserve(kLengths.size());
  for (const std::string_view name : kLengths) {
    keys.push_back({.name = name,
                    .role = Key::Role::kNoEffect,
                    .help = "No effect: a text may have any length."});
  }
  return keys;
}

using rank::size_key;

const Registration<ModelDefinition> kModel{{
    .name = "multiview-simnet",
    .summary = "Encodes the token ids of a query, in the slot `0`, and of titles, in `1` and `2`. "
               "The score is the cosine with the first, and the loss a hinge against the second.",
    .paddlerec = "Fixed: `title_encoder` is honoured, and `bow` and `cnn` work. Kept: one view, "
                 "and the maximum takes in the padding. PaddleRec's weights import.",
    .keys = {size_key(kVocabulary, "6327", 1, 1e11,
                      "The rows of the table, despite its name. Every id must be below it."),
             size_key(kTokenWidth, "128", 1, 4096, "The width of a token's vector."),
             encoder_key(kQuery,
                         "The sum of the tokens' vectors; or the maximum over a convolution with a "
                         "window of 3, or over a GRU's states."),
             encoder_key(kTitle, "The same for titles. Encoders of one kind share their weights."),
             size_key(kQuery.width_key, "128", 1, 4096, "The width of the query's `cnn` or `gru`."),
             size_key(kTitle.width_key, "128", 1, 4096, "The same for titles."),
             size_key(kHiddenWidth, "128", 1, 4096, "The width of the vectors that are compared."),
             rank::real_key(kMargin, "0.1", 0, 2,
                            "A row has no loss once its positive's cosine leads by this much."),
             size_key(kLengths[0], "79", 1, kWidestFeature,
                      "The ids of each query, which the files fill up with 0."),
             size_key(kLengths[1], "99", 1, kWidestFeature, "Those of each positive title."),
             size_key(kLengths[2], "90", 1, kWidestFeature, "Those of each negative title.")},
    .build = build,
    .form_18 = {.paddlerec = "Kept: texts of any length, no padding id, 1.8's GRU, and encoders of "
                             "one kind share their weights. PaddleRec's weights import.",
                .keys = lengths_without_effect()},
    .printed_score = "query_pt_sim",
    .takes_features = false,
}};

}  // namespace
}  // namespace scull::match::multiview_simnet_model
