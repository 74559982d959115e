#include <algorithm>

#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/in_batch.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sequence.h"
#include "scull/graph/ops/sources.h"
#include "scull/models/catalogue.h"
#include "scull/models/feature_inputs.h"
#include "scull/models/rank/keys.h"
#include "scull/nn/layers.h"

namespace scull::two_tower_model {
namespace {

constexpr std::string_view kActivation = "hyper_parameters.activation";
constexpr std::string_view kLoss = "hyper_parameters.loss";
constexpr std::string_view kTemperature = "hyper_parameters.temperature";
constexpr std::string_view kCorrection = "hyper_parameters.popularity_correction";
constexpr std::string_view kMasking = "hyper_parameters.mask_duplicates";
constexpr std::string_view kIdentity = "hyper_parameters.item_identity";

/// A tower's name and keys.
struct Side {
  std::string_view name;
  std::string_view features;
  std::string_view sizes;
  std::string_view activation;
};

constexpr Side kUser{"user", "hyper_parameters.user_features", "hyper_parameters.user_fc_sizes",
                     "hyper_parameters.user_activation"};
constexpr Side kItem{"item", "hyper_parameters.item_features", "hyper_parameters.item_fc_sizes",
                     "hyper_parameters.item_activation"};

using Features = std::vector<Feature>;

bool has(const Features& features, const std::string& name) {
  return std::ranges::count(features, name, &Feature::name) > 0;
}

/// The features that a key names. `source` is the key that lists `all`.
Features named_by(const Settings& settings, std::string_view key, const Features& all,
                  std::string_view source) {
  if (!settings.has(key) || settings.texts(key).empty()) {
    fail("two_tower needs at least one name from {} in {}", source, key);
  }
  Features named;
  for (const std::string& name : settings.texts(key)) {
    const auto found = std::ranges::find(all, name, &Feature::name);
    if (found == all.end()) {
      fail("{} names {}, which is not in {}", settings.where(key), quote(name), source);
    }
    if (has(named, name)) fail("{} names {} twice", settings.where(key), quote(name));
    named.push_back(*found);
  }
  return named;
}

void check_sides(const Settings& settings, const Features& all, const Features& user,
                 const Features& item) {
  for (const Feature& feature : all) {
    const bool is_users = has(user, feature.name);
    if (is_users && has(item, feature.name)) {
      fail(
          "{} names {}, and so does {}. To give both sides a column, add a feature with another "
          "name and that `column`",
          settings.where(kItem.features), quote(feature.name), kUser.features);
    }
    if (!is_users && !has(item, feature.name)) {
      fail("the feature {} is on neither side. Add it to {} or to {}, or remove it",
           quote(feature.name), kUser.features, kItem.features);
    }
    for (const std::string& part : feature.parts) {
      if (!has(is_users ? item : user, part)) continue;
      fail("the feature {} crosses {}, which is on the other side. A tower sees only its own",
           quote(feature.name), quote(part));
    }
  }
}

Value tower(const Settings& settings, const Side& side, Value x) {
  // Without a bias, a row of empty lists would start as a zero vector, where the cosine's gradient
  // is huge and would stall Adam.
  const nn::DenseStyle style{.draw = nn::Draw::kXavierUniform, .bias = Initializer::uniform(0.01)};
  const std::vector<int64_t>& sizes =
      settings.integers(settings.has(side.sizes) ? side.sizes : rank::kHiddenSizes);
  const std::string& activation =
      settings.text(settings.has(side.activation) ? side.activation : kActivation);
  for (size_t layer = 0; layer < sizes.size(); ++layer) {
    x = nn::dense(fmt::format("{}.{}", side.name, layer), x, sizes[layer], style);
    if (activation == "tanh") x = ops::tanh(x);
    // A last ReLU would leave no cosine below 0.
    if (activation == "relu" && layer + 1 < sizes.size()) x = ops::relu(x);
  }
  return x;
}

/// What scoring makes of a probability that was learnt from a share of the rows with label 0.
Value without_sampling(Value probability, double share) {
  if (share == 1) return probability;
  const Value change = ops::shift_in_scoring(0.0 * probability, share - 1) * probability;
  return (probability + change) * ops::power(change + 1.0, -1);
}

void add_squared_error(const Settings& settings, Model& model, Value score, Value label) {
  for (const std::string_view key : {kTemperature, kCorrection, kMasking, kIdentity}) {
    if (!settings.given(key)) continue;
    log::warn_once(
        fmt::format("{} has no effect unless {} is in_batch_softmax", settings.where(key), kLoss));
  }
  const auto squared_error = [&](Value x) { return (x - label) * (x - label); };
  const Value corrected = without_sampling(score, model.schema.label().negative_sampling);
  model.graph.set_output("score", corrected);
  model.graph.set_output("loss", squared_error(corrected));
  model.graph.set_output("objective", squared_error(score));
}

void add_in_batch_softmax(const Settings& settings, Model& model, const Features& item_features,
                          Value label) {
  Graph& graph = model.graph;
  const Features identity = settings.has(kIdentity)
                                ? named_by(settings, kIdentity, item_features, kItem.features)
                                : item_features;
  for (const Feature& feature : identity) {
    model.item_fields.push_back(feature.field());
    if (feature.weighted) model.item_fields.push_back(feature.factors_field());
  }
  const auto per_row = [&](std::string_view name) {
    return ops::input(graph, std::string(name), {{batch_dim(), 1}});
  };
  const Value groups = per_row(settings.flag(kMasking) ? kItemNumbers : kRowNumbers);
  // The row's own item is in its own group, so it is counted once and apart from the others.
  const auto cross_entropy = [&](Value user, Value item) {
    const Value own = ops::sum(user * item, 1);
    return label * ops::softplus(ops::log_sum_exp_of_others(user, item, groups) - own);
  };
  const Value user = (1 / settings.real(kTemperature)) * graph.output_value(kUserVector);
  const Value item = graph.output_value(kItemVector);
  Value loss = cross_entropy(user, item);
  graph.set_output("loss", loss);
  if (settings.flag(kCorrection)) {
    // One more column takes the logarithm of each item's frequency from its logits.
    const Value longer_user = ops::pad(user, 1, 0, 1, -1);
    loss = cross_entropy(longer_user, ops::concat({item, per_row(kLogItemFrequencies)}, 1));
  }
  graph.set_output("objective", loss);
}

void build(const Settings& settings, Model& model) {
  if (!model.schema.features) {
    fail("two_tower needs data.features, which `scull init --model two_tower` writes for a file");
  }
  const Task task = model.schema.label().task;
  if (task != Task::kBinary) {
    fail("two_tower needs a binary label, and data.task is {}",
         kTaskNames[static_cast<size_t>(task)]);
  }
  const Features& all = model.schema.feature_set().features;
  const Features user_features = named_by(settings, kUser.features, all, "data.features");
  const Features item_features = named_by(settings, kItem.features, all, "data.features");
  check_sides(settings, all, user_features, item_features);

  Graph& graph = model.graph;
  FeatureInputs inputs(model, settings.integer(rank::kWidth));
  const Value user = tower(settings, kUser, inputs.flat("vectors", user_features));
  const Value item = tower(settings, kItem, inputs.flat("vectors", item_features));
  if (user.size(1) != item.size(1)) {
    fail("the user's tower ends {} wide and the item's {}. End {} and {} with the same width",
         user.size(1), item.size(1), kUser.sizes, kItem.sizes);
  }
  graph.set_output(kUserVector, ops::unit_rows(user));
  graph.set_output(kItemVector, ops::unit_rows(item));
  // Rounding can take a cosine just beyond 1.
  const Value raw = 0.5 * ops::cosine(user, item) + 0.5;
  const Value score = ops::relu(raw) - ops::relu(raw + -1.0);
  graph.set_output("score", score);

  const Value label = label_input(model);
  model.has_own_loss = true;
  if (settings.text(kLoss) == "squared_error") {
    add_squared_error(settings, model, score, label);
  } else {
    add_in_batch_softmax(settings, model, item_features, label);
  }
  graph.set_output("objective", with_row_weights(model, graph.output_value("objective")));
  for (Weight& weight : graph.weights()) {
    if (weight.kind != Weight::Kind::kTable) continue;
    weight.initializer = Initializer::normal(settings.real(rank::kTableDeviation));
  }
}

Key names_key(std::string_view name, std::string_view help) {
  return {.name = name, .type = Key::Type::kTexts, .help = help};
}

constexpr std::string_view kActivations = "tanh relu none";

const Registration<ModelDefinition> kModel{{
    .name = "two_tower",
    .summary = "A network for the user's features and one for the item's, compared by their cosine "
               "(Huang et al., 2013). See [Matching](matching.md).",
    .paddlerec = "PaddleRec does not have it, so no weights import. It needs `data.features`.",
    .keys =
        {
            names_key(kUser.features, "The names of the user's features."),
            names_key(kItem.features, "The names of the item's. Each feature is on one side."),
            rank::size_key(rank::kWidth, "16", 1, 4096,
                           "The width of an id's vector, where its feature has no `dim`."),
            rank::real_key(rank::kTableDeviation, "0.1", 0, 100,
                           "Tables start normal with this deviation."),
            rank::layer_sizes_key(rank::kHiddenSizes, "[128, 64]",
                                  "The widths of each tower's layers."),
            rank::layer_sizes_key(kUser.sizes, "", "In place of `fc_sizes`, for the user's tower."),
            rank::layer_sizes_key(kItem.sizes, "", "Likewise. Both towers must end equally wide."),
            rank::choice_key(kActivation, "tanh", kActivations,
                             "What follows each layer. `relu` leaves the last one linear."),
            rank::choice_key(kUser.activation, "", kActivations,
                             "In place of `activation`, for the user's tower."),
            rank::choice_key(kItem.activation, "", kActivations, "Likewise."),
            rank::choice_key(
                kLoss, "squared_error", "squared_error in_batch_softmax",
                "The squared error of the score, or the cross-entropy of each row's item "
                "among all items of its batch."),
            rank::real_key(kTemperature, "0.1", 0.001, 100,
                           "In-batch softmax divides the cosines by this."),
            rank::flag_key(kCorrection, "true",
                           "In-batch softmax trains with the logarithm of each item's frequency "
                           "taken from its logits."),
            rank::flag_key(kMasking, "true",
                           "In-batch softmax leaves out the other rows that have a row's item."),
            names_key(kIdentity,
                      "The features that tell items apart, for those two keys. If not given, all "
                      "of the item's."),
        },
    .build = build,
}};

}  // namespace
}  // namespace scull::two_tower_model
