#include "scull/models/recall/retriever.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "scull/base/text.h"
#include "scull/data/retrieval.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/rivals.h"
#include "scull/graph/ops/sequence.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/ops/unit_axes.h"
#include "scull/nn/transformer.h"

namespace scull::recall {
namespace {

using Draw = Catalogue::Draw;

const Feature& find_item(const Settings& settings, const Model& model) {
  const FeatureSet& set = model.schema.feature_set();
  if (!set.label.column.empty() || !set.label.tasks.empty() || settings.given("data.task")) {
    fail(
        "{} learns from matches alone. Remove data.label, data.labels and data.task, and any "
        "rows that are no match",
        model.name);
  }
  const std::string& name = settings.text(kItemFeature);
  const auto item = std::ranges::find(set.features, name, &Feature::name);
  if (item == set.features.end() || item->type != Feature::Type::kId) {
    fail("{} is {}, and must name a feature of the type id: the item that {} is to find",
         settings.where(kItemFeature), quote(name), model.name);
  }
  if (set.features.size() == 1) fail("{} needs a feature besides {}", model.name, quote(name));
  return *item;
}

int64_t last_axis(Value x) { return std::ssize(x.shape()) - 1; }

std::string table_of(Value lookup) { return lookup.attributes().text("table"); }

}  // namespace

Key item_feature_key(std::string_view fallback) {
  return {
      .name = kItemFeature,
      .type = Key::Type::kText,
      .fallback = fallback,
      .help = "With `data.features`: the id that is [to be found](recall.md#your-own-features)."};
}

Key distribution_key(std::string_view fallback) {
  return rank::choice_key(kDistribution, fallback, "uniform popularity log_uniform",
                          "How [negatives](recall.md#negative-sampling) are drawn.");
}

std::vector<Key> softmax_keys_with(std::string_view negatives, std::string_view distribution,
                                   const std::vector<Key>& own) {
  std::vector<Key> keys = own;
  keys.push_back(item_feature_key());
  keys.push_back(rank::size_key(
      kNegatives, negatives, 0, 1e6,
      "The negatives that the rows of a batch share. 0 is a softmax over all items."));
  keys.push_back(distribution_key(distribution));
  return keys;
}

Catalogue::Draw read_distribution(const Settings& settings) {
  return static_cast<Draw>(std::ranges::find(kDrawNames, settings.text(kDistribution)) -
                           kDrawNames.begin());
}

void set_items(const FeatureSet& features, const Feature& item, Catalogue& catalogue) {
  catalogue.item_field = item.field();
  catalogue.first = Vocabulary::kFirstRow;
  catalogue.size = features.vocabulary_of(item).size;
}

Retriever::Retriever(const Settings& settings, Model& model, Schema slots, int64_t width)
    : settings_(settings), model_(model), width_(width) {
  catalogue_.cutoffs = {10};
  if (!model.schema.features) {
    const Schema& schema = model.schema = std::move(slots);
    catalogue_.item_field = schema.find_field(kItemField) ? kItemField : kContextField;
    catalogue_.size =
        static_cast<int64_t>(schema.fields[schema.field_index(catalogue_.item_field)].id_count);
    if (schema.find_field(kHistoryField)) catalogue_.history_field = kHistoryField;
    if (schema.find_field(kLaterItemsField)) catalogue_.later_items_field = kLaterItemsField;
    return;
  }
  const Feature& item = find_item(settings, model);
  model.schema.features->label.task = Task::kRetrieval;
  width_ = features_.emplace(model, width).own_width(item);
  set_items(*model.schema.features, item, catalogue_);
  for (const Feature& feature : model.schema.features->features) {
    if (&feature != &item) unread_.push_back(feature);
    if (feature.type == Feature::Type::kSequence && feature.vocabulary == item.vocabulary &&
        catalogue_.history_field.empty()) {
      catalogue_.history_field = feature.field();
    }
    if (std::ranges::count(feature.parts, item.name) > 0) {
      fail("the feature {} crosses {}, which {} is to find", quote(feature.name), quote(item.name),
           model.name);
    }
  }
}

const Feature* Retriever::feature_of(const std::string& field) const {
  const std::vector<Feature>& all = model_.schema.feature_set().features;
  const auto found = std::ranges::find(all, field, &Feature::field);
  return found == all.end() ? nullptr : &*found;
}

Value Retriever::look_up(const std::string& role, const std::string& field, int64_t width,
                         Initializer initializer) {
  std::vector<Weight>& weights = model_.graph.weights();
  if (features_) {
    const size_t declared = weights.size();
    const Value rows = features_->rows_of(role, *feature_of(field), width);
    if (weights.size() > declared) weights.back().initializer = initializer;
    return rows;
  }
  const std::string name = "items." + role;
  if (!model_.graph.has_weight(name)) {
    Weight table{.name = name, .kind = Weight::Kind::kTable, .initializer = initializer};
    table.shape = {catalogue_.first + catalogue_.size, width};
    if (!catalogue_.history_field.empty()) table.padding_id = kNoId;
    model_.graph.declare(table);
  }
  return ops::lookup(name, field_input(model_, field));
}

Value Retriever::history(Initializer initializer) {
  const std::string& field = catalogue_.history_field;
  if (field.empty()) {
    fail("{} needs a history: a feature such as {{name: history, type: sequence, table: {}}}",
         model_.name, settings_.text(kItemFeature));
  }
  Value vectors = ops::as_tokens(look_up(kInput, field, width_, initializer), mask());
  const auto is_sequence = [](const Feature& one) { return one.type == Feature::Type::kSequence; };
  for (const Feature& feature : unread_) {
    if (!is_sequence(feature)) continue;
    if (feature.weighted) fail("{} takes no weights in {}", model_.name, quote(feature.name));
    if (feature.field() == field || !features_) continue;
    // Pooled, it would tell each position of the later ones.
    if (feature.width != feature_of(field)->width) {
      fail("the sequence {} goes with {} position by position, so both need the same max_len",
           quote(feature.name), quote(feature_of(field)->name));
    }
    const int64_t own = features_->own_width(feature);
    Value beside = ops::as_tokens(look_up(kInput, feature.field(), own, initializer), mask());
    if (own != width_) {
      const std::string name = fmt::format("sequence.{}", &feature - unread_.data());
      beside = nn::project(name, beside, width_, nn::kXavier);
    }
    vectors = vectors + beside;
  }
  std::erase_if(unread_, is_sequence);
  return vectors;
}

Value Retriever::mask() {
  if (!features_) return field_input(model_, mask_field(catalogue_.history_field));
  const Value factors = field_input(model_, feature_of(catalogue_.history_field)->factors_field());
  return ops::is_positive(factors);
}

Value Retriever::other_features() {
  return features_ && !unread_.empty() ? features_->flat(kInput, std::exchange(unread_, {}))
                                       : Value();
}

Value Retriever::context() {
  const Value others = other_features();
  return others ? nn::project("features", others, width_, nn::kXavier) : Value();
}

Value Retriever::declare_items(const Items& items, int64_t width) {
  items_ = items;
  const Value rows = look_up(items.role, catalogue_.item_field, width, items.initializer);
  catalogue_.table = table_of(rows);
  if (items.bias) {
    catalogue_.bias_table =
        table_of(look_up(items.role + "_bias", catalogue_.item_field, 1, *items.bias));
  }
  return rows;
}

Value Retriever::drawn_input(const std::string& name, const Shape& shape, Element element) {
  return ops::input(model_.graph, name, {shape, element});
}

Value Retriever::by_target(Value x) {
  return catalogue_.trains_every_position ? ops::as_tokens(x, mask()) : ops::flatten_rows(x);
}

Value Retriever::target_reals(const std::string& name) {
  const int64_t positions = catalogue_.trains_every_position ? mask().size(1) : 1;
  return by_target(ops::unsqueeze(drawn_input(name, {batch_dim(), positions}), 2));
}

Value Retriever::with_gradient_factor(Value rows) const {
  return items_.gradient_factor == 1 ? rows : ops::scale_gradient(rows, items_.gradient_factor);
}

Value Retriever::item_vectors(Value ids) {
  const Value rows = with_gradient_factor(ops::lookup(catalogue_.table, ids));
  if (!items_.bias) return rows;
  return ops::concat({rows, ops::lookup(catalogue_.bias_table, ids)}, last_axis(rows));
}

Value Retriever::with_bias_column(Value queries) const {
  return items_.bias ? ops::pad(queries, last_axis(queries), 0, 1, 1) : queries;
}

Value Retriever::softmax_losses(Value queries) {
  const int64_t items = std::max<int64_t>(catalogue_.size, 1);
  const int64_t asked = settings_.integer(kNegatives);
  const int64_t count = asked == 0 ? items : std::min(asked, items);
  catalogue_.draw = count == items ? Draw::kAll : read_distribution(settings_);

  const int64_t positions = queries.size(0);
  const Value targets = drawn_input(drawn::kTargets, {batch_dim(), positions}, Element::kId);
  Value own = ops::sum(
      queries * with_gradient_factor(by_target(ops::lookup(catalogue_.table, targets))), 1);
  if (items_.bias) own = own + by_target(ops::lookup(catalogue_.bias_table, targets));

  Value rivals = item_vectors(drawn_input(drawn::kRivals, {count}, Element::kId));
  queries = with_bias_column(queries);
  // Dividing each term by how often it is expected makes their sum an estimate of that of all items
  // (Bengio and Senecal, 2003).
  double shift = std::log(static_cast<double>(items) / static_cast<double>(count));
  if (catalogue_.draw != Draw::kAll && catalogue_.draw != Draw::kUniform) {
    rivals = ops::concat({rivals, drawn_input(drawn::kRivalLogChances, {count, 1})}, 1);
    queries = ops::pad(queries, 1, 0, 1, -1);
    shift = 0;
  }
  const Value numbers = target_reals(drawn::kTargetNumbers);
  const Value others = ops::log_sum_exp_of_rivals(queries, numbers, rivals,
                                                  drawn_input(drawn::kRivalNumbers, {count, 1}));
  return ops::softplus(others + shift - own);
}

void Retriever::finish_with_softmax(Value users, Value queries) {
  set_outputs(users, softmax_losses(queries));
}

void Retriever::finish_sequence(Value states) {
  if (const Value extra = context()) states = states + ops::repeat_for_tokens(extra, mask());
  catalogue_.trains_every_position = true;
  // PaddleRec measures a session at each of its items.
  catalogue_.ranks_every_position =
      !features_ && (!settings_.has("data.format") || settings_.text("data.format") == "item-seq");
  if (catalogue_.ranks_every_position) {
    model_.graph.set_output(kPositionVectors, ops::as_sequences(with_bias_column(states), mask()));
  }
  finish_with_softmax(nn::last_token(states, mask()), states);
}

void Retriever::finish_with_negatives(Value users, int64_t count, double factor) {
  const auto logits = [&](Value ids) {
    const Value products =
        ops::sum(ops::unsqueeze(users, 1) * ops::lookup(catalogue_.table, ids), 2);
    return items_.bias ? products + ops::lookup(catalogue_.bias_table, ids) : products;
  };
  const Value own = ops::flatten_rows(logits(field_input(model_, catalogue_.item_field)));
  const Value rivals = logits(drawn_input(drawn::kRivals, {batch_dim(), count}, Element::kId));
  set_outputs(users, ops::softplus(-1.0 * own) + factor * ops::sum_per_row(ops::softplus(rivals)));
}

void Retriever::set_outputs(Value users, Value losses) {
  Graph& graph = model_.graph;
  const Value user = with_bias_column(users);
  graph.set_output(kUserVector, user);
  const Value item = item_vectors(field_input(model_, catalogue_.item_field));
  graph.set_output(kItemVector, ops::flatten_rows(item));
  if (user.shape().size() == 2) {
    graph.set_output("score", ops::sum(user * ops::flatten_rows(item), 1));
  } else {
    const Value of_interests = ops::sum(user * item, 2);
    graph.set_output(
        "score", ops::max_over_time(of_interests, ops::ones_like(ops::flatten_rows(of_interests))));
  }

  Value loss = losses * target_reals(drawn::kTargetShares);
  if (catalogue_.trains_every_position) loss = ops::sum_of_tokens(loss, mask());
  const Value objective = loss * drawn_input(drawn::kRowWeights, loss.shape());
  graph.set_output("loss", loss);
  graph.set_output("objective", with_row_weights(model_, objective));
  model_.catalogue = std::make_shared<const Catalogue>(catalogue_);
}

}  // namespace scull::recall
