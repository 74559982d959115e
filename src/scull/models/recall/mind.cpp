#include <cmath>

#include "scull/data/retrieval.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/softmax.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/ops/tokens.h"
#include "scull/graph/ops/unit_axes.h"
#include "scull/models/recall/retriever.h"

// The multi-interest network with dynamic routing (Li et al., 2019).
namespace scull::recall::mind_model {
namespace {

constexpr std::string_view kItems = "hyper_parameters.item_count";
constexpr std::string_view kWidth = "hyper_parameters.embedding_dim";
constexpr std::string_view kCapsuleWidth = "hyper_parameters.hidden_size";
constexpr std::string_view kLength = "hyper_parameters.maxlen";
constexpr std::string_view kAnswers = "hyper_parameters.max_eval_items";
constexpr std::string_view kPower = "hyper_parameters.pow_p";
constexpr std::string_view kRounds = "hyper_parameters.capsual.iters";
constexpr std::string_view kInterests = "hyper_parameters.capsual.max_k";
constexpr std::string_view kDeviation = "hyper_parameters.capsual.init_std";

Value squash(Value z) {
  const Value square = ops::sum(z * z, 2);
  // Not as a division by the root, which float16 would turn into 0 / 0.
  return z * (ops::power(square + 1.0, -1) * ops::power(square + 1e-8, 0.5));
}

/// From behaviours of [batch, length, width], which are zeros at padding, to capsules of
/// [batch, interests, width]. Only the last round has a gradient.
Value route(const Settings& settings, Value behaviours) {
  const Shape shape{behaviours.size(1), settings.integer(kInterests)};
  const Value first = ops::parameter(
      behaviours.graph(), {.name = "routing.logits",
                           .kind = Weight::Kind::kState,
                           .shape = shape,
                           .initializer = Initializer::normal(settings.real(kDeviation))});
  const auto capsules = [](Value logits, Value of) {
    return squash(ops::batched_matmul(ops::softmax(logits), of, {.a = true}));
  };
  const Value fixed = ops::scale_gradient(behaviours, 0);
  Value logits = ops::broadcast(first, {batch_dim(), shape[0], shape[1]});
  for (int64_t round = 1; round < settings.integer(kRounds); ++round) {
    logits = logits + ops::batched_matmul(fixed, capsules(logits, fixed), {.b = true});
  }
  return capsules(logits, behaviours);
}

/// The mix of the interests that suits the item: [batch, width].
Value attend(const Settings& settings, Value interests, Value item) {
  const double power = settings.real(kPower);
  if (power != std::floor(power)) {
    fail("{} must be a whole number, since it raises numbers below 0", settings.where(kPower));
  }
  Value affinities = ops::flatten_rows(ops::sum(interests * item, 2));
  if (power != 1) affinities = ops::power(affinities, power);
  return ops::flatten_rows(
      ops::batched_matmul(ops::unsqueeze(ops::softmax(affinities), 1), interests));
}

void build(const Settings& settings, Model& model) {
  Retriever retriever(settings, model,
                      history_schema(settings.integer(kItems), settings.integer(kLength),
                                     settings.integer(kAnswers) - 1),
                      settings.integer(kWidth));
  Catalogue& items = retriever.catalogue();
  items.cutoffs = {20, 50};
  if (!retriever.has_features()) {
    items.first = 1;  // Item 0 stands for none.
    --items.size;
  }
  const int64_t width = retriever.width();
  const Initializer start = nn::kXavierUniform.initializer(items.first + items.size, width);
  const Value history = retriever.history(start);
  const Value map =
      ops::parameter(model.graph, {.name = "routing.weight",
                                   .shape = {width, settings.integer(kCapsuleWidth)},
                                   .initializer = Initializer::normal(settings.real(kDeviation))});
  const Value capsules =
      route(settings, ops::as_sequences(ops::matmul(history, map), retriever.mask()));

  const int64_t count = capsules.size(1);
  const Value lines =
      nn::dense("interests", ops::reshape(capsules, {batch_dim(count), capsules.size(2)}), width,
                nn::kXavierUniform);
  Value interests = ops::reshape(lines, {batch_dim(), count, width});
  if (const Value profile = retriever.context()) interests = interests + ops::unsqueeze(profile, 1);
  interests = ops::relu(interests);
  const Value item = retriever.declare_items({}, width);
  retriever.finish_with_softmax(interests, attend(settings, interests, item));
}

const Registration<ModelDefinition> kModel{{
    .name = "mind",
    .summary = "Routes the history into several interests, and scores an item by the best of them "
               "(Li et al., 2019). See [Recall](recall.md).",
    .paddlerec =
        "Fixed: every round of routing shares an item out among the capsules, the correction fits "
        "the negatives that are drawn, each epoch draws fresh users and positions, and the metrics "
        "are means over the users. Changed: negatives may repeat, NDCG's ideal list has all of a "
        "user's items, and `runner.top_k` takes the place of `-top_n`. Kept: a fixed number of "
        "interests, and fixed first routing logits. PaddleRec's weights do not import.",
    .keys = softmax_keys_with(
        "100", "log_uniform",
        {rank::size_key(kItems, "367983", 3, 1e9, "Without features: the items, 0 included."),
         rank::size_key(kLength, "30", 1, kWidestFeature,
                        "Without features: a history keeps this many of its last items."),
         rank::size_key("runner.batches_per_epoch", "1000", 1, 1e9,
                        "The batches that an epoch draws from a log in the format `mind`."),
         rank::size_key(kWidth, "64", 1, 4096, "The width of an item's vector."),
         rank::size_key(kCapsuleWidth, "64", 1, 4096, "The width of a capsule."),
         rank::size_key(kInterests, "4", 1, 64, "The number of interests."),
         rank::size_key(kAnswers, "256", 2, 4096, "The most `eval_item`s that a line may have."),
         rank::size_key(kRounds, "3", 1, 16, "The rounds of routing."),
         rank::real_key(kDeviation, "1", 0, 100,
                        "The routing's weight and logits start normal with this."),
         rank::real_key(kPower, "1", 1, 16,
                        "Attention raises an interest's product with the item to this.")}),
    .build = build,
}};

}  // namespace
}  // namespace scull::recall::mind_model
