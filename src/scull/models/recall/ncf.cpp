#include <algorithm>
#include <cmath>

#include "scull/base/text.h"
#include "scull/data/retrieval.h"
#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/ops/unit_axes.h"
#include "scull/models/recall/retriever.h"
#include "scull/nn/heads.h"

// Neural collaborative filtering (He et al., 2017).
namespace scull::recall::ncf_model {
namespace {

constexpr std::string_view kUsers = "hyper_parameters.num_users";
constexpr std::string_view kItems = "hyper_parameters.num_items";
constexpr std::string_view kFactors = "hyper_parameters.mf_dim";
constexpr std::string_view kFactors18 = "hyper_parameters.latent_dim";
constexpr std::string_view kLayers = "hyper_parameters.fc_layers";
constexpr std::string_view kMode = "hyper_parameters.mode";
constexpr std::string_view kItemFeatures = "hyper_parameters.item_features";
constexpr std::string_view kCount = "hyper_parameters.neg_num";

/// What the two branches read of a user or an item: [n, width], or nothing without that branch.
struct Side {
  Value factors;
  Value vectors;
};

/// May be applied again, with the same weights.
class Network {
 public:
  Network(const Settings& settings, Model& model)
      : graph_(model.graph),
        is_18_(form_of(settings, model) == Form::k18),
        layers_(settings.integers(kLayers)) {
    const std::string mode = is_18_ ? "ncf_neumf" : settings.text(kMode);
    if (mode != "ncf_mlp") factors_ = settings.integer(is_18_ ? kFactors18 : kFactors);
    if (mode == "ncf_gmf") return;
    if (layers_.empty() || layers_[0] % 2 != 0) {
      fail("{} must start with an even width, which the user and the item share",
           settings.where(kLayers));
    }
    vectors_ = layers_[0] / 2;
  }

  /// `read` gives the rows of the tables with that role and width.
  Side side(const std::function<Value(const std::string&, int64_t)>& read) const {
    return {factors_ > 0 ? read("factors", factors_) : Value(),
            vectors_ > 0 ? read("vectors", vectors_) : Value()};
  }

  Value logit(const Side& user, const Side& item) {
    std::vector<Value> parts;
    if (factors_ > 0) {
      const Value of_user = as_factors("user", user.factors);
      parts.push_back(of_user * as_factors("item", item.factors));
    }
    if (vectors_ > 0) {
      Value x = ops::concat({user.vectors, item.vectors}, 1);
      for (size_t layer = 1; layer < layers_.size(); ++layer) {
        x = ops::relu(dense(fmt::format("mlp.{}", layer - 1), x, layers_[layer],
                            Initializer::truncated_normal(1 / std::sqrt(x.size(1))),
                            {.l2 = is_18_ ? 1e-4 : 0}));
      }
      parts.push_back(x);
    }
    const Value joined = ops::concat(parts, 1);
    const double spread = is_18_ || vectors_ == 0 ? 6 : 3;
    return dense("output", joined, 1,
                 Initializer::uniform(std::sqrt(spread / static_cast<double>(joined.size(1)))));
  }

 private:
  /// A side with several features is wider than the factors.
  Value as_factors(const std::string& name, Value x) {
    if (x.size(1) == factors_) return x;
    return dense(name + "_factors", x, factors_, Initializer::normal(1 / std::sqrt(x.size(1))));
  }

  Value dense(const std::string& name, Value x, int64_t outputs, Initializer start,
              Penalty penalty = {}) {
    if (!graph_.has_weight(name + ".weight")) {
      graph_.declare(
          {name + ".weight", Weight::Kind::kDense, {x.size(1), outputs}, start, penalty});
      nn::bias(graph_, name + ".bias", outputs);
    }
    const Value product = ops::matmul(x, ops::declared_parameter(graph_, name + ".weight"));
    return product + ops::declared_parameter(graph_, name + ".bias");
  }

  Graph& graph_;
  bool is_18_;
  std::vector<int64_t> layers_;
  // The widths of the tables; 0 without that branch.
  int64_t factors_ = 0;
  int64_t vectors_ = 0;
};

struct Pair {
  Side user;
  Side item;
};

Pair read_slots(const Settings& settings, Model& model, const Network& network, Catalogue& items) {
  model.schema = pair_schema(settings.integer(kUsers), settings.integer(kItems));
  items.item_field = kItemField;
  items.size = settings.integer(kItems);
  items.group_column = kUserField;
  const auto side = [&](const std::string& field, int64_t rows) {
    return network.side([&](const std::string& role, int64_t width) {
      Weight table{.name = fmt::format("{}s.{}", field, role)};
      table.shape = {rows, width};
      table.initializer = Initializer::normal(0.01);
      return ops::flatten_rows(nn::embedding(table, field_input(model, field)));
    });
  };
  return {side(kUserField, settings.integer(kUsers)), side(kItemField, items.size)};
}

Pair read_features(const Settings& settings, Model& model, const Network& network,
                   Catalogue& items) {
  const FeatureSet& set = model.schema.feature_set();
  if (set.label.task != Task::kBinary) fail("ncf needs one binary label, in data.label");
  const std::vector<std::string>& names = settings.texts(kItemFeatures);
  std::vector<Feature> of_user;
  std::vector<Feature> of_item;
  for (const Feature& feature : set.features) {
    (std::ranges::count(names, feature.name) > 0 ? of_item : of_user).push_back(feature);
  }
  if (of_item.size() != names.size() || of_item.empty() || of_user.empty()) {
    fail("{} is [{}], and must name some of data.features, each once. The rest are the user's",
         settings.where(kItemFeatures), join(names));
  }
  if (settings.integer(kCount) > 0) {
    if (of_item.size() > 1 || of_item[0].type != Feature::Type::kId) {
      fail("{} draws ids, so {} must name one feature, of the type id", settings.where(kCount),
           kItemFeatures);
    }
    set_items(set, of_item[0], items);
  }
  std::map<std::string, FeatureInputs> by_role;
  const auto side = [&](const std::vector<Feature>& features) {
    return network.side([&](const std::string& role, int64_t width) {
      // A list's field already has a name that begins with `factors`.
      const std::string name = role == "factors" ? "product_vectors" : role;
      return by_role.try_emplace(role, model, width).first->second.flat(name, features);
    });
  };
  return {side(of_user), side(of_item)};
}

/// The sum of the losses of `count` random items with the label 0: [batch, 1].
Value loss_of_negatives(Network& network, const Pair& pair, int64_t count, Catalogue& items) {
  Graph& graph = (pair.user.factors ? pair.user.factors : pair.user.vectors).graph();
  const Value ids = ops::input(graph, drawn::kRivals, {{batch_dim(), count}, Element::kId});
  Pair drawn;
  for (const auto part : {&Side::factors, &Side::vectors}) {
    const Value user = pair.user.*part;
    if (!user) continue;
    Value lookup = pair.item.*part;
    while (!lookup.node().is("lookup")) lookup = lookup.input(0);
    items.table = lookup.attributes().text("table");
    const auto in_lines = [&](Value x) { return ops::reshape(x, {batch_dim(count), x.size(2)}); };
    drawn.user.*part =
        in_lines(ops::broadcast(ops::unsqueeze(user, 1), {batch_dim(), count, user.size(1)}));
    drawn.item.*part = in_lines(ops::lookup(items.table, ids));
  }
  return ops::sum_per_row(ops::softplus(network.logit(drawn.user, drawn.item)));
}

void build(const Settings& settings, Model& model) {
  Network network(settings, model);
  Catalogue items;
  items.cutoffs = {10};
  const Pair pair =
      (model.schema.features ? read_features : read_slots)(settings, model, network, items);
  const Value label = label_input(model);
  const Value weight = weight_input(model);
  nn::head(model.schema.label(), network.logit(pair.user, pair.item), label, weight);
  if (const int64_t count = settings.integer(kCount); count > 0) {
    items.draw = read_distribution(settings);
    const Value extra = loss_of_negatives(network, pair, count, items) * label;
    const Value own = model.graph.output_value("objective");
    model.graph.set_output("objective", own + with_row_weights(model, extra));
  }
  model.catalogue = std::make_shared<const Catalogue>(std::move(items));
}

const Registration<ModelDefinition> kModel{{
    .name = "ncf",
    .summary = "A product of the user's and the item's factors, beside a ReLU network over their "
               "vectors (He et al., 2017). See [Recall](recall.md).",
    .paddlerec =
        "Fixed: any sizes work. Changed: it descends the exact cross-entropy, and scoring "
        "ranks each user's rows itself, at any batch size, where a tie is no hit. Kept: no "
        "pre-training. PaddleRec's weights import.",
    .keys = {rank::size_key(kUsers, "6040", 1, 1e10, "Without features: the number of users."),
             rank::size_key(kItems, "3706", 1, 1e10, "Without features: the number of items."),
             rank::size_key(kFactors, "8", 1, 4096, "The number of factors."),
             rank::layer_sizes_key(kLayers, "[64, 32, 16, 8]",
                                   "The width of the two vectors together, and then the layers'."),
             rank::choice_key(kMode, "NCF_NeuMF", "ncf_neumf ncf_gmf ncf_mlp",
                              "Both branches, the factors alone, or the network alone."),
             {.name = kItemFeatures,
              .type = Key::Type::kTexts,
              .fallback = "[item]",
              .help = "With `data.features`: those of the item. The rest are the user's."},
             rank::size_key(kCount, "0", 0, 1000,
                            "Each row with the label 1 also trains on this many random items."),
             distribution_key("uniform")},
    .build = build,
    .form_18 = {.paddlerec = "Changed: it descends the exact cross-entropy, and scoring ranks each "
                             "user's rows. Kept: both branches, and an L2 penalty on the network. "
                             "PaddleRec's weights do not import.",
                .keys = rank::keys_without(
                    {kFactors, kMode},
                    {rank::size_key(kFactors18, "8", 1, 4096, "The number of factors.")})},
}};

}  // namespace
}  // namespace scull::recall::ncf_model
