#include "scull/models/rank/behaviours.h"

#include <algorithm>
#include <cmath>

#include "scull/base/text.h"
#include "scull/data/sequence_schemas.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/sources.h"

namespace scull::rank {
namespace {

constexpr std::string_view kAttentionSizes = "hyper_parameters.attention_sizes";

/// The id whose table a sequence shares; the table's namesake if there are several. Null if the
/// feature is no part of a history.
const Feature* candidate_of(const Feature& sequence, const std::vector<Feature>& all) {
  if (!is_plain_sequence(sequence)) return nullptr;
  const Feature* found = nullptr;
  for (const Feature& other : all) {
    if (other.type != Feature::Type::kId || other.vocabulary != sequence.vocabulary) continue;
    if (found == nullptr || other.name == other.vocabulary) found = &other;
  }
  return found;
}

using Sequences = std::vector<const Feature*>;

/// Each joins the first history that does not read its table yet.
std::vector<Sequences> group_sequences(const std::vector<Feature>& all) {
  std::vector<Sequences> groups;
  for (const Feature& feature : all) {
    if (candidate_of(feature, all) == nullptr) continue;
    auto group = std::ranges::find_if(groups, [&](const Sequences& members) {
      return std::ranges::count(members, feature.vocabulary, &Feature::vocabulary) == 0;
    });
    if (group == groups.end()) group = groups.emplace(groups.end());
    group->push_back(&feature);
    const Feature& first = *group->front();
    if (first.has_max_len != feature.has_max_len ||
        (first.has_max_len && first.width != feature.width)) {
      fail(
          "the sequences {} and {} describe one history, position by position, and so need the "
          "same max_len. To keep one apart, give it a `pooling` such as sum",
          quote(first.name), quote(feature.name));
    }
  }
  return groups;
}

Behaviours behaviours_of_slots(const Settings& settings, Model& model) {
  const int64_t items = settings.integer(kItems);
  const int64_t categories = settings.integer(kCategories);
  model.schema = din_schema(items, categories);
  model.graph.declare(slot_table("items", items, settings.integer(kItemWidth)));
  model.graph.declare(slot_table("categories", categories, settings.integer(kCategoryWidth)));
  Behaviours behaviours;
  History& history = behaviours.histories.emplace_back();
  history.lists = {list_of(model, "items", "history"), list_of(model, "categories", "cate")};
  history.candidate = ops::concat(
      {vector_of(model, "items", "target"), vector_of(model, "categories", "target_cate")}, 1);
  return behaviours;
}

}  // namespace

Value tokens_of(const std::vector<List>& lists) {
  std::vector<Value> parts;
  for (const List& list : lists) {
    const Value tokens = ops::as_tokens(list.vectors, list.mask);
    parts.push_back(parts.empty() ? tokens : ops::move_tokens(tokens, list.mask, lists[0].mask, 0));
  }
  return ops::concat(parts, 1);
}

Behaviours behaviours_of_features(const Settings& settings, Model& model) {
  FeatureInputs inputs(model, settings.integer(kWidth));
  const std::vector<Feature>& all = model.schema.feature_set().features;
  std::vector<Feature> others = all;
  Behaviours behaviours;
  for (const Sequences& group : group_sequences(all)) {
    History& history = behaviours.histories.emplace_back();
    if (behaviours.histories.size() > 1)
      history.suffix = std::to_string(behaviours.histories.size());
    std::vector<Feature> candidates;
    for (const Feature* sequence : group) {
      const Value vectors = inputs.rows_of("vectors", *sequence, inputs.own_width(*sequence));
      history.lists.push_back({vectors, field_input(model, sequence->factors_field())});
      candidates.push_back(*candidate_of(*sequence, all));
      std::erase(others, *sequence);
      std::erase(others, candidates.back());
    }
    history.candidate = inputs.flat("vectors", candidates);
  }
  if (behaviours.histories.empty()) {
    fail(
        "{} needs a history in data.features: a sequence without `pooling` or weights that shares "
        "the table of an id, as in {{name: item, type: id}} and {{name: history, type: sequence, "
        "table: item}}",
        model.name);
  }
  if (!others.empty()) behaviours.others = inputs.flat("vectors", others);
  return behaviours;
}

Weight slot_table(const std::string& name, int64_t rows, int64_t width) {
  Weight table{.name = name, .kind = Weight::Kind::kTable, .padding_id = kNoId};
  table.shape = {rows, width};
  table.initializer = nn::kXavierUniform.initializer(rows, width);
  return table;
}

List list_of(Model& model, const std::string& table, const std::string& slot) {
  return {ops::lookup(table, field_input(model, slot)), field_input(model, mask_field(slot))};
}

Value vector_of(Model& model, const std::string& table, const std::string& slot) {
  return ops::flatten_rows(ops::lookup(table, field_input(model, slot)));
}

InterestNetwork::InterestNetwork(const Settings& settings, Model& model)
    : settings_(settings), model_(model) {
  const bool has_features = model.schema.features.has_value();
  behaviours_ = (has_features ? behaviours_of_features : behaviours_of_slots)(settings, model);
  style_.dense = has_features ? nn::kXavier : kPaddleDefault;
  if (!has_features) style_.activation = nn::Activation::kSigmoid;
  if (settings.has(kActivation))
    style_.activation = nn::activation_named(settings.text(kActivation));
}

Value InterestNetwork::attend(const History& history, Value tokens) const {
  const std::string name = "attention" + history.suffix;
  const std::vector<int64_t>& sizes = settings_.integers(kAttentionSizes);
  if (sizes.empty()) fail("{} needs at least one layer", settings_.where(kAttentionSizes));
  const Value mask = history.mask();
  const Value query = history.candidate;
  const int64_t width = tokens.size(1);

  // The first layer reads [h; q; h - q; h * q]. All that is linear in q is the same for a row's
  // tokens, and the difference folds into the weights, which leaves half the work for each token.
  const Value weight =
      nn::dense_weight(model_.graph, name + ".0.weight", 4 * width, sizes[0], style_.dense);
  const auto part = [&](int64_t i) { return ops::slice(weight, 0, i * width, (i + 1) * width); };
  const Value of_query =
      ops::matmul(query, part(1) - part(2)) + nn::bias(model_.graph, name + ".0.bias", sizes[0]);
  const Value of_tokens = ops::matmul(tokens, part(0) + part(2));
  const Value of_products = ops::matmul(tokens * ops::repeat_for_tokens(query, mask), part(3));
  Value x = nn::activate(of_tokens + of_products + ops::repeat_for_tokens(of_query, mask),
                         style_.activation);
  for (size_t layer = 1; layer < sizes.size(); ++layer) {
    x = nn::hidden_layer(fmt::format("{}.{}", name, layer), x, sizes[layer], style_);
  }
  // The softmax would cancel a bias.
  const Value scores = nn::project(fmt::format("{}.{}", name, sizes.size()), x, 1, style_.dense);
  return ops::softmax_of_tokens((1 / std::sqrt(width)) * scores, mask);
}

void InterestNetwork::finish(const std::vector<Value>& interests) const {
  const bool has_features = model_.schema.features.has_value();
  std::vector<Value> parts;
  for (size_t index = 0; index < interests.size(); ++index) {
    const Value candidate = histories()[index].candidate;
    parts.insert(parts.end(), {interests[index], candidate});
    if (has_features) parts.push_back(interests[index] * candidate);
  }
  if (behaviours_.others) parts.push_back(behaviours_.others);
  nn::HiddenStyle style = style_;
  style.dropout = settings_.real(kDropout);
  if (settings_.flag(kBatchNorm)) style.batch_norm.emplace();
  Value result = nn::mlp("top", ops::concat(parts, 1), settings_.integers(kHiddenSizes),
                         model_.schema.score_width(), style);
  if (!has_features) {
    Weight biases = slot_table("item_biases", settings_.integer(kItems), 1);
    biases.initializer = {};
    model_.graph.declare(biases);
    result = result + vector_of(model_, biases.name, "target");
  }
  rank::finish(settings_, model_, result);
}

std::vector<Key> behaviour_keys_with(std::string_view slot_width, const std::vector<Key>& own) {
  std::vector<Key> keys{
      size_key(kItems, "63001", 1, 1e11,
               "The rows of the items' table. Every id must be below it. Unused with "
               "`data.features`."),
      size_key(kCategories, "801", 1, 1e11, "The rows of the categories' table. Likewise."),
      size_key(kItemWidth, slot_width, 1, 4096, "The width of an item's vector. Likewise."),
      size_key(kCategoryWidth, slot_width, 1, 4096, "The width of a category's vector. Likewise."),
      size_key(kWidth, "16", 1, 4096, "With `data.features`: the width of an id's vector."),
      table_deviation_key(),
      dropout_key()};
  keys = keys_without({"hyper_parameters.is_sparse", "hyper_parameters.use_DataLoader"}, keys);
  return merged(std::move(keys), own);
}

std::vector<Key> interest_keys_with(const std::vector<Key>& own) {
  std::vector<Key> keys{
      layer_sizes_key(kAttentionSizes, "[80, 40]", "The widths of the attention's hidden layers."),
      hidden_sizes_key("[80, 40]"),
      choice_key(kActivation, "", nn::kActivationNames,
                 "The hidden layers' activation. If not given: `relu` with `data.features`, and "
                 "otherwise `sigmoid`."),
      flag_key(kBatchNorm, "false", "Normalise each layer of `fc_sizes` before its activation."),
      {.name = "hyper_parameters.optimizer.learning_rate_base_lr",
       .type = Key::Type::kReal,
       .help = "The learning rate, unless `learning_rate` is given. Without a `schedule`, a rate "
               "above 0.2 drops to that after 410,000 steps."}};
  return behaviour_keys_with("64", merged(std::move(keys), own));
}

}  // namespace scull::rank
