#include <fmt/ranges.h>

#include <algorithm>

#include "scull/base/text.h"
#include "scull/data/matching.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sequence.h"
#include "scull/models/match/text_pair.h"
#include "scull/models/rank/keys.h"
#include "scull/nn/layers.h"
#include "scull/nn/matching_head.h"

// DSSM (Huang et al., 2013).
namespace scull::match::dssm_model {
namespace {

constexpr std::string_view kInputWidth = "hyper_parameters.trigram_d";
constexpr std::string_view kNegatives = "hyper_parameters.neg_num";
constexpr std::string_view kActivations = "hyper_parameters.fc_acts";

struct Layer {
  Value weight;
  Value bias;
  nn::Activation activation;
};

nn::Activation activation_of(const Settings& settings, size_t layer) {
  const std::vector<std::string>& words = settings.texts(kActivations);
  if (words.size() != 1 && layer >= words.size()) {
    fail("{} needs a word for each of {}, or one for them all", settings.where(kActivations),
         rank::kHiddenSizes);
  }
  const std::string word = to_lower(words[std::min(layer, words.size() - 1)]);
  const std::vector<std::string_view> known = split(nn::kActivationNames, ' ');
  if (std::ranges::count(known, word) == 0) {
    fail("{} has {}. Use one of {}", settings.where(kActivations), quote(word),
         fmt::join(known, ", "));
  }
  return nn::activation_named(word);
}

std::vector<Layer> declare_tower(const Settings& settings, Model& model, std::string_view name) {
  Graph& graph = model.graph;
  const bool is_uniform = form_of(settings, model) == Form::k18;
  const nn::DenseStyle style = is_uniform ? nn::kXavierUniform : nn::kXavier;
  std::vector<Layer> tower;
  int64_t inputs = settings.integer(kInputWidth);
  for (const int64_t width : settings.integers(rank::kHiddenSizes)) {
    const std::string layer = fmt::format("{}.{}", name, tower.size());
    const Value weight = nn::dense_weight(graph, layer + ".weight", inputs, width, style);
    const Initializer like_weight = style.initializer(inputs, width);
    tower.push_back({weight, nn::bias(graph, layer + ".bias", width, like_weight),
                     activation_of(settings, tower.size())});
    inputs = width;
  }
  if (tower.empty()) fail("{} needs at least one layer", settings.where(rank::kHiddenSizes));
  return tower;
}

Value encode(const std::vector<Layer>& tower, Value x) {
  for (const Layer& layer : tower) {
    x = nn::activate(ops::matmul(x, layer.weight) + layer.bias, layer.activation);
  }
  return x;
}

void build(const Settings& settings, Model& model) {
  const int64_t width = settings.integer(kInputWidth);
  const int64_t count = settings.integer(kNegatives);
  set_fixed_schema(model, vector_matching_schema(width, count));
  const std::vector<Layer> for_queries = declare_tower(settings, model, "query");
  const std::vector<Layer> for_documents = declare_tower(settings, model, "document");

  const Value query = encode(for_queries, input_at(model, kQueryField));
  const Value match = ops::cosine(query, encode(for_documents, input_at(model, kMatchField)));
  const Value others = encode(
      for_documents, ops::reshape(input_at(model, kNegativesField), {batch_dim(count), width}));
  const Value repeated = ops::broadcast(ops::reshape(query, {batch_dim(), 1, query.size(1)}),
                                        {batch_dim(), count, query.size(1)});
  const Value negatives = ops::cosine(ops::reshape(repeated, others.shape()), others);
  nn::softmax_matching_head(match, ops::flatten_rows(negatives), input_at(model, kPresenceField));
  model.sums_loss = form_of(settings, model) == Form::k18;
}

Key activations_key(std::string_view fallback) {
  return {.name = kActivations,
          .type = Key::Type::kTexts,
          .fallback = fallback,
          .help =
              "A word for each layer, or one for them all: `relu`, `tanh`, `sigmoid`, `softplus`, "
              "`swish`, `leaky_relu` or `none`."};
}

const Registration<ModelDefinition> kModel{{
    .name = "dssm",
    .summary = "A network for queries and one for documents, over bags of words in the format "
               "`dssm`. The score is their cosine, and the loss a softmax over a row's documents.",
    .paddlerec = "Fixed: `fc_acts` is honoured, and every row is trained on, so `slice_end` has no "
                 "effect. Kept: no smoothing factor in the softmax. PaddleRec's weights import, if "
                 "`fc_acts` says `none` where it applied nothing.",
    .keys = {rank::size_key(kInputWidth, "2900", 1, 250'000, "The numbers in a text's vector."),
             rank::size_key(kNegatives, "1", 1, 1000,
                            "The most negatives that a line has. It may have fewer."),
             rank::layer_sizes_key(rank::kHiddenSizes, "[300, 300, 128]",
                                   "The widths of each network's layers."),
             activations_key("[relu]"),
             {.name = "hyper_parameters.slice_end",
              .role = Key::Role::kNoEffect,
              .help = "No effect: every row of a batch is trained on."}},
    .build = build,
    .form_18 = {.paddlerec = "Fixed: one network encodes all documents, and every row is trained "
                             "on, so `slice_end` has no effect. Changed: any number of layers. "
                             "Kept: uniform first weights, and the loss is summed over the batch. "
                             "PaddleRec's weights import, without the negatives' networks.",
                .keys = {activations_key("[tanh]")}},
    .printed_score = "query_doc_sim",
    .takes_features = false,
}};

}  // namespace
}  // namespace scull::match::dssm_model
