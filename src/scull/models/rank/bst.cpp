#include <algorithm>
#include <cmath>

#include "scull/base/text.h"
#include "scull/base/thread_team.h"
#include "scull/data/sequence_schemas.h"
#include "scull/graph/ops/layout.h"
#include "scull/models/rank/behaviours.h"
#include "scull/nn/transformer.h"

namespace scull::rank::bst_model {
namespace {

constexpr std::string_view kPositions = "hyper_parameters.position_count";
constexpr std::string_view kPositionWidth = "hyper_parameters.position_emb_size";
constexpr std::string_view kUsers = "hyper_parameters.user_count";
constexpr std::string_view kModelWidth = "hyper_parameters.d_model";
constexpr std::string_view kLayers = "hyper_parameters.n_encoder_layers";
constexpr std::string_view kHeads = "hyper_parameters.n_head";
constexpr std::string_view kKeyWidth = "hyper_parameters.d_key";
constexpr std::string_view kValueWidth = "hyper_parameters.d_value";
constexpr std::string_view kInnerWidth = "hyper_parameters.d_inner_hid";
constexpr std::string_view kAttentionDropout = "hyper_parameters.dropout_rate";
constexpr std::string_view kInnerDropout = "hyper_parameters.relu_dropout";
constexpr std::string_view kResidualDropout = "hyper_parameters.prepostprocess_dropout";
constexpr std::string_view kBefore = "hyper_parameters.preprocess_cmd";
constexpr std::string_view kAfter = "hyper_parameters.postprocess_cmd";

Value leaky_relu(Value x) { return nn::leaky_relu(x, 0.01); }

bool has_letter(const Settings& settings, std::string_view key, char letter) {
  const std::string& letters = settings.text(key);
  if (letters.find_first_not_of("adn") != std::string::npos) {
    fail("{} is {}, and may have only the letters a, d and n", settings.where(key), quote(letters));
  }
  return letters.find(letter) != std::string::npos;
}

nn::TransformerStyle style_of(const Settings& settings, int64_t width) {
  const auto size_or = [&](std::string_view key, int64_t usual) {
    return settings.has(key) ? settings.integer(key) : usual;
  };
  nn::TransformerStyle style;
  style.heads = settings.integer(kHeads);
  style.key_width = size_or(kKeyWidth, ceil_div(width, style.heads));
  style.value_width = size_or(kValueWidth, ceil_div(width, style.heads));
  style.inner_width = size_or(kInnerWidth, 2 * width);
  style.activation = leaky_relu;
  style.normalizes_before = has_letter(settings, kBefore, 'n');
  style.normalizes_after = has_letter(settings, kAfter, 'n');
  style.attention_dropout = settings.real(kAttentionDropout);
  style.inner_dropout = settings.real(kInnerDropout);
  if (has_letter(settings, kAfter, 'd')) style.residual_dropout = settings.real(kResidualDropout);
  return style;
}

nn::Tokens encode(const Settings& settings, const History& history, Value tokens,
                  const nn::TransformerStyle& style) {
  const auto [all, mask] = nn::with_first_token(history.candidate, {tokens, history.mask()});
  return {nn::transformer("encoder" + history.suffix, all, mask, settings.integer(kLayers), style),
          mask};
}

/// On each line of `x`.
Value leaky_network(const Settings& settings, Value x, int64_t outputs,
                    const nn::DenseStyle& style) {
  const std::vector<int64_t>& sizes = settings.integers(kHiddenSizes);
  for (size_t layer = 0; layer < sizes.size(); ++layer) {
    const std::string name = fmt::format("top.{}", layer);
    x = nn::dropout(name, leaky_relu(nn::dense(name, x, sizes[layer], style)),
                    settings.real(kDropout));
  }
  return nn::dense(fmt::format("top.{}", sizes.size()), x, outputs, style);
}

Value of_features(const Settings& settings, Model& model) {
  constexpr int64_t kMostPositions = 256;
  const Behaviours behaviours = behaviours_of_features(settings, model);
  std::vector<Value> parts;
  for (const History& history : behaviours.histories) {
    const Value items = tokens_of(history.lists);
    const int64_t width = items.size(1);
    const Value positions =
        nn::position_vectors("positions" + history.suffix, history.mask(),
                             std::min(history.mask().size(1), kMostPositions), width);
    const auto [states, mask] =
        encode(settings, history, items + positions, style_of(settings, width));
    const Value evenly = ops::softmax_of_tokens(0.0 * ops::tokens_after(mask), mask);
    const Value own = nn::first_token(states, mask);
    const Value mean = ops::sum_of_tokens(states * evenly, mask);
    parts.insert(parts.end(), {own, mean, own * mean});
  }
  if (behaviours.others) parts.push_back(behaviours.others);
  return leaky_network(settings, ops::concat(parts, 1), model.schema.score_width(), nn::kXavier);
}

/// Adds the three lists and the candidate's ids to the schema. In the 2.x form the candidate has
/// tables of its own.
History read_slots(const Settings& settings, Model& model, bool shares_tables) {
  struct Kind {
    std::string table;
    std::string list;
    std::string id;
    std::string_view rows;
    std::string_view width;
  };
  const std::array<Kind, 3> kinds{
      {{"items", "history", "target", kItems, kItemWidth},
       {"categories", "cate", "target_cate", kCategories, kCategoryWidth},
       {"positions", "position", "target_position", kPositions, kPositionWidth}}};
  for (const Kind& kind : kinds) add_list(model.schema, kind.list, settings.integer(kind.rows));
  History history;
  std::vector<Value> candidate;
  for (const Kind& kind : kinds) {
    add_ids(model.schema, kind.id, settings.integer(kind.rows));
    Weight table = slot_table(kind.table + ".vectors", settings.integer(kind.rows),
                              settings.integer(kind.width));
    model.graph.declare(table);
    history.lists.push_back(list_of(model, table.name, kind.list));
    if (!shares_tables) {
      table.name = kind.table + ".target_vectors";
      model.graph.declare(table);
    }
    candidate.push_back(vector_of(model, table.name, kind.id));
  }
  history.candidate = ops::concat(candidate, 1);
  if (settings.has(kModelWidth) && settings.integer(kModelWidth) != history.candidate.size(1)) {
    fail("{} must be {}, the sum of the widths of an item, a category and a position",
         settings.where(kModelWidth), history.candidate.size(1));
  }
  return history;
}

/// PaddleRec sizes three of the encoder's layers by their outputs.
void initialize_as_2x(const nn::TransformerStyle& style, Graph& graph) {
  const auto small = [](int64_t size) { return 0.1 / std::sqrt(size); };
  for (Weight& weight : graph.weights()) {
    const std::string& name = weight.name;
    if (weight.kind == Weight::Kind::kTable) {
      weight.initializer = Initializer::truncated_normal(small(weight.shape[1].size));
    }
    if (name.ends_with(".key.weight")) weight.initializer.scale = small(style.key_width);
    if (name.ends_with(".value.weight")) weight.initializer.scale = small(style.value_width);
    if (name.ends_with(".inner.weight")) weight.initializer.scale = small(style.inner_width);
    if (name.ends_with(".outer.weight")) weight.initializer.scale = small(weight.shape[1].size);
  }
}

Value of_2x_slots(const Settings& settings, Model& model) {
  model.schema = labelled_schema();
  add_ids(model.schema, "userid", settings.integer(kUsers));
  const History history = read_slots(settings, model, /*shares_tables=*/false);
  const int64_t width = history.candidate.size(1);
  model.graph.declare(slot_table("users.vectors", settings.integer(kUsers), width));

  nn::TransformerStyle style = style_of(settings, width);
  style.dense = {.gain = 0.1};
  const nn::Tokens states = encode(settings, history, tokens_of(history.lists), style);
  const auto [lines, mask] =
      nn::with_first_token(vector_of(model, "users.vectors", "userid"), states);
  const Value terms = leaky_network(settings, lines, 1, style.dense);
  initialize_as_2x(style, model.graph);
  return ops::sum_of_tokens(terms, mask) + nn::bias(model.graph, "bias");
}

Value of_18_slots(const Settings& settings, Model& model) {
  model.schema = labelled_schema();
  model.sums_loss = true;
  const History history = read_slots(settings, model, /*shares_tables=*/true);
  nn::TransformerStyle style = style_of(settings, history.candidate.size(1));
  style.scale_width = history.candidate.size(1);
  style.has_attention_biases = false;
  style.activation = ops::relu;
  style.dense = kPaddleDefault;
  const auto [states, mask] = encode(settings, history, tokens_of(history.lists), style);

  nn::HiddenStyle hidden{.dense = kDense18,
                         .dropout = settings.real(kDropout),
                         .activation = nn::activation_named(settings.text(kActivation))};
  hidden.dense.gain /= std::sqrt(10);
  const std::vector<int64_t>& sizes = settings.integers(kHiddenSizes);
  return nn::dense(fmt::format("top.{}", sizes.size()),
                   nn::hidden_layers("top", ops::sum_of_tokens(states, mask), sizes, hidden), 1,
                   kPaddleDefault);
}

void build(const Settings& settings, Model& model) {
  const auto of_slots = form_of(settings, model) == Form::k18 ? of_18_slots : of_2x_slots;
  finish(settings, model, (model.schema.features ? of_features : of_slots)(settings, model));
}

Key letters_key(std::string_view name, std::string_view fallback, std::string_view help) {
  return {.name = name, .type = Key::Type::kText, .fallback = fallback, .help = help};
}

const Registration<ModelDefinition> kModel{{
    .name = "bst",
    .summary = "The Behaviour Sequence Transformer (Chen et al., 2019): a Transformer's encoder "
               "over a [history](models.md#sequences) and the candidate, below a network.",
    .paddlerec = "Fixed: `preprocess_cmd` is read, so there is layer norm; scores are divided by "
                 "the root of `d_key`; and padding does not count. Changed: it descends the exact "
                 "cross-entropy, `n_encoder_layers` and `relu_dropout` are honoured, and dropout "
                 "comes before a residual is added. Kept: the user only adds a term, the "
                 "candidate has its own tables, and Adagrad at 0.001 although the stock config "
                 "says SGD; with `model: bst` the config is taken at its word. No weights import.",
    .keys = behaviour_keys_with(
        "96",
        {size_key(kPositions, "5001", 1, 1e11,
                  "The rows of the positions' table. Unused with `data.features`."),
         size_key(kPositionWidth, "96", 1, 4096, "The width of a position's vector. Likewise."),
         size_key(kUsers, "192403", 1, 1e11, "The rows of the users' table. Likewise."),
         size_key(kModelWidth, "", 1, 1e5, "If given, the sum of the three widths. Likewise."),
         size_key(kLayers, "1", 1, 32, "The layers of the encoder."),
         size_key(kHeads, "2", 1, 256, "The heads of each layer's attention."),
         size_key(kKeyWidth, "", 1, 4096,
                  "The width of a head's keys. If not given, the heads share a token's width."),
         size_key(kValueWidth, "", 1, 4096, "The same for its values."),
         size_key(kInnerWidth, "", 1, 1e5,
                  "The width of each layer's hidden layer. If not given, twice a token's."),
         letters_key(kBefore, "n",
                     "With `n`, layer norm comes before each part of a layer, and after the last."),
         letters_key(kAfter, "da",
                     "With `d`, what each part adds has dropout, and with `n`, layer norm follows "
                     "the sum. `a` stands for that sum, which is always made."),
         share_key(kResidualDropout, "0", "The share that this `d` drops."),
         share_key(kAttentionDropout, "0", "The share of the attention's weights that is dropped."),
         share_key(kInnerDropout, "0", "The same for the units of `d_inner_hid`."),
         hidden_sizes_key("[128, 64]")}),
    .build = build,
    .form_18 = {.paddlerec = "It has no user, and sums the encoder's states before the network. "
                             "Fixed: positions are looked up by their own ids, the layers are "
                             "chained, there is layer norm, dropout works, and padding does not "
                             "count. Changed: it descends the exact cross-entropy. Kept: shared "
                             "tables, no bias in the attention, scores divided by the root of "
                             "`d_model`, and the loss is summed over the batch. No weights import.",
                .keys = keys_without({kUsers}, {activation_key()})},
}};

}  // namespace
}  // namespace scull::rank::bst_model
