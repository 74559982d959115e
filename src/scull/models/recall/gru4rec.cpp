#include "scull/data/retrieval.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/recurrent.h"
#include "scull/graph/ops/sources.h"
#include "scull/models/recall/retriever.h"
#include "scull/nn/rate_factor.h"
#include "scull/nn/transformer.h"

// GRU4Rec (Hidasi et al., 2016).
namespace scull::recall::gru4rec_model {
namespace {

constexpr std::string_view kItems = "hyper_parameters.vocab_size";
constexpr std::string_view kWidth = "hyper_parameters.hid_size";
constexpr std::string_view kLength = "hyper_parameters.max_len";
constexpr std::string_view kCutoff = "hyper_parameters.recall_k";
constexpr std::string_view kLeast = "hyper_parameters.init_low_bound";
constexpr std::string_view kMost = "hyper_parameters.init_high_bound";
constexpr std::string_view kTableRate = "hyper_parameters.emb_lr_x";
constexpr std::string_view kGruRate = "hyper_parameters.gru_lr_x";
constexpr std::string_view kOutputRate = "hyper_parameters.fc_lr_x";
constexpr std::string_view kTied = "hyper_parameters.tie_embeddings";

Value at_rate(Value stored, double rate) {
  return rate == 1 ? stored : nn::with_rate_factor(stored, rate);
}

void build(const Settings& settings, Model& model) {
  const double bound = settings.real(kMost);
  if (settings.real(kLeast) != -bound) {
    fail("{} must be the negative of {}", settings.where(kLeast), kMost);
  }
  const auto start = [&](double rate) { return Initializer::uniform(bound / rate); };
  Retriever retriever(settings, model,
                      history_schema(settings.integer(kItems), settings.integer(kLength)),
                      settings.integer(kWidth));
  const int64_t width = retriever.width();
  const auto gates = [&](const std::string& name) {
    const double rate = settings.real(kGruRate);
    const Weight weight{
        .name = name + ".weight", .shape = {width, 3 * width}, .initializer = start(rate)};
    const Value scaled = at_rate(ops::parameter(model.graph, weight), rate);
    return std::pair(scaled, nn::bias(model.graph, name + ".bias", 3 * width));
  };
  const double dropout = settings.real(rank::kDropout);
  const double table_rate = settings.real(kTableRate);
  const Value items =
      nn::dropout("items", at_rate(retriever.history(start(table_rate)), table_rate), dropout);
  const auto [projection, shift] = gates("gru.input");
  const Value inputs = ops::linear(items, projection, shift, /*with_relu=*/false);
  const auto [recurrence, state_shift] = gates("gru.state");
  const Value states = nn::dropout("states",
                                   ops::token_gru(inputs, retriever.mask(), recurrence, state_shift,
                                                  ops::GruVariant::kResetBefore),
                                   dropout);

  const bool is_tied = settings.flag(kTied);
  const double rate = is_tied ? table_rate : settings.real(kOutputRate);
  retriever.declare_items(
      {is_tied ? Retriever::kInput : Retriever::kOutput, start(rate), Initializer(), 1 / rate},
      width);
  retriever.catalogue().cutoffs = {settings.integer(kCutoff)};
  retriever.finish_sequence(rate == 1 ? states : rate * states);
}

Key rate_key(std::string_view name, std::string_view help) {
  return rank::real_key(name, "1", 0.001, 1000, help);
}

const Registration<ModelDefinition> kModel{{
    .name = "gru4rec",
    .summary = "A GRU reads the history, and each state predicts the next item (Hidasi et al., "
               "2016). See [Recall](recall.md).",
    .paddlerec =
        "Changed: a session keeps its last `max_len` steps, the log has the loss, and only scoring "
        "gives the recall. A weight with a factor on its learning rate is saved divided by it. "
        "Kept: 1.8's GRU, a softmax over all items, and every step of a session is measured. "
        "PaddleRec's weights do not import.",
    .keys = softmax_keys_with(
        "0", "uniform",
        {rank::size_key(kItems, "37483", 2, 1e9, "Without features: the number of items."),
         rank::size_key(kLength, "50", 1, kWidestFeature,
                        "Without features: a history keeps this many of its last items."),
         rank::size_key(kWidth, "100", 1, 4096, "The width of an item's vector and of the state."),
         rank::size_key(kCutoff, "20", 1, 1e9, "The default of `runner.top_k`."),
         rank::real_key(kLeast, "-0.04", -100, 0,
                        "Weights start uniform between this and the next."),
         rank::real_key(kMost, "0.04", 0, 100, "The negative of `init_low_bound`."),
         rate_key(kTableRate, "Multiplies the learning rate of the history's vectors."),
         rate_key(kGruRate, "The same, for the GRU's weights."),
         rate_key(kOutputRate, "The same, for the vectors that items are scored with."),
         rank::flag_key(kTied, "false", "Score items with the history's vectors instead."),
         rank::share_key(rank::kDropout, "0",
                         "The share of the GRU's inputs and outputs that training drops.")}),
    .build = build,
}};

}  // namespace
}  // namespace scull::recall::gru4rec_model
