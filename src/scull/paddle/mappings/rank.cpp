// PaddleRec's ranking models.

#include <fmt/format.h>

#include <array>

#include "scull/paddle/mapping.h"

namespace scull::paddle::rank_mappings {
namespace {

constexpr std::string_view kRows = "sparse_feature_number";
constexpr std::string_view kWidth = "sparse_feature_dim";
constexpr std::string_view kNumbers = "dense_input_dim";
constexpr std::string_view kHidden = "fc_sizes";

/// What decides the number of inputs, once the tables fit.
std::string_view field_keys(const Mapping& map) {
  return map.is_18() ? "num_field" : "sparse_inputs_slots dense_input_dim";
}

void logistic_regression(Mapping& map) {
  map.copy("ids.linear", map.table("embedding"), {kRows});
  map.copy("bias", map.parameter("b_linear"), {});
}

/// The tables, and in the 2.x form the numbers' weights, which an eager run has under `owner`.
void fields(Mapping& map, const std::string& owner, std::string_view width_keys = kWidth) {
  map.copy("ids.linear", map.table(owner + ".embedding_one"), {kRows});
  map.copy("ids.vectors", map.table(owner + ".embedding"), {kRows, width_keys});
  if (map.is_18()) return;
  map.copy("numbers.linear", map.parameter(owner + ".dense_w_one"), {kNumbers});
  map.copy("numbers.vectors", map.parameter(owner + ".dense_w"), {kNumbers, width_keys});
}

void fm(Mapping& map) {
  fields(map, "fm");
  map.copy("bias", map.parameter("bias"), {});
}

void ffm(Mapping& map) {
  if (!map.has("ids.vectors")) map.refuse("it has one field, and so no pairs");
  fields(map, "ffm",
         map.is_18() ? "sparse_feature_dim num_field"
                     : "sparse_feature_dim sparse_inputs_slots dense_input_dim");
  map.copy("bias", map.parameter("bias"), {});
}

void deepfm(Mapping& map) {
  fields(map, "fm");
  map.dense_layers("mlp", "dnn.linear_", field_keys(map), kHidden);
  if (!map.is_18()) map.pass_over(map.parameter("bias"), "PaddleRec never adds it");
}

void xdeepfm(Mapping& map) {
  constexpr std::string_view kMaps = "layer_sizes_cin";
  if (map.setting("cin_activation") == "relu") {
    map.refuse("PaddleRec's CIN has no activation. Remove hyper_parameters.cin_activation");
  }
  if (map.is_18()) {
    map.copy("ids.vectors", map.table(), {kRows, kWidth});
    map.copy("ids.linear", map.table(), {kRows});
  } else {
    fields(map, "fm");
  }
  map.copy("bias", map.parameter("bias"), {});
  const std::vector<std::string> layers = map.numbered("cin");
  for (size_t index = 0; index < layers.size(); ++index) {
    const Layer convolution = map.layer("conv2d", fmt::format("cin.cnn_{}", index));
    map.copy_transposed(layers[index] + ".weight", convolution.weight(), field_keys(map), kMaps);
  }
  map.dense("cin.readout", map.linear("cin.cin_linear"), kMaps, "");
  map.pass_over({.eager = "cin.cnn_fc.*"}, "a second name");
  map.dense_layers("mlp", "dnn.linear_", field_keys(map), "layer_sizes_dnn");
}

void dnn(Mapping& map) {
  if (map.has("ids.vectors")) {
    map.copy("ids.vectors", variable_named("SparseFeatFactors", "embedding.weight"),
             {kRows, kWidth});
  }
  map.dense_layers("mlp", "linear_", map.is_18() ? "" : field_keys(map), kHidden);
}

void wide_deep(Mapping& map) {
  if (!map.is_18()) {
    map.dense("wide", map.linear("wide_part"), kNumbers, "");
    return dnn(map);
  }
  map.dense("wide", layer_named("wide"), "", "");
  map.dense("wide.output", layer_named("w_wide"), "", "");
  map.dense("mlp.0", layer_named("l1"), "", "hidden1_units");
  map.dense("mlp.1", layer_named("l2"), "hidden1_units", "hidden2_units");
  map.dense("mlp.2", layer_named("l3"), "hidden2_units", "hidden3_units");
  map.dense("mlp.3", layer_named("w_deep"), "hidden3_units", "");
}

void dcn_18(Mapping& map) {
  for (int slot = 1; map.has(fmt::format("ids.vectors.{}", slot)); ++slot) {
    map.copy(fmt::format("ids.vectors.{}", slot), map.table(), {"cat_feat_num", "cat_feat_num"});
  }
  map.dense_layers("mlp", "", "", "dnn_hidden_units");
  const std::vector<std::string> layers = map.numbered("cross");
  for (size_t index = 0; index < layers.size(); ++index) {
    const std::string theirs = fmt::format("cross_layer_{}", index);
    map.copy(layers[index] + ".weight", variable_named(theirs + "_w"), {"cross_num"});
    map.copy(layers[index] + ".bias", variable_named(theirs + "_b"), {"cross_num"});
  }
  map.dense("output", map.linear(), "dnn_hidden_units", "");
}

void dcn(Mapping& map) {
  if (map.is_18()) return dcn_18(map);
  map.copy("ids.vectors", map.table("embedding"), {kRows, kWidth});
  const Name weight = map.parameter("layer_w");
  const Name bias = map.parameter("layer_b");
  for (const std::string& layer : map.numbered("cross")) {
    map.copy(layer + ".weight", weight, {field_keys(map)});
    map.copy(layer + ".bias", bias, {field_keys(map)});
  }
  for (const Name& name : {weight, bias}) map.pass_over(name, "there is no cross layer");
  map.dense_layers("mlp", "linear_", field_keys(map), kHidden);
  map.dense("output", map.linear("fc"), kHidden, "");
}

/// PaddleRec stacks the experts' matrices and multiplies from the left.
void mixed_experts(Mapping& map, const std::string& owner) {
  const std::vector<std::string> layers = map.numbered("cross", ".down");
  const Axis width{map.size("cross.gate.weight", 0), field_keys(map)};
  const Axis experts{map.size("cross.gate.weight", 1), "num_experts"};
  const Axis rank{map.size("cross.0.middle.0", 0), "low_rank"};
  const auto each_layer = [&](std::string_view list, const auto& use) {
    for (size_t index = 0; index < layers.size(); ++index) {
      use(layers[index], map.parameter(fmt::format("{}.{}.{}", owner, list, index)));
    }
  };
  each_layer("U_list", [&](const std::string& layer, const Name& name) {
    map.derive(layer + ".up", {{name, {experts, width, rank}}}, [=](std::span<const Values> from) {
      return transposed(from[0], width.size, rank.size);
    });
  });
  each_layer("V_list", [&](const std::string& layer, const Name& name) {
    map.derive(layer + ".down", {{name, {experts, width, rank}}},
               side_by_side(width.size, rank.size));
  });
  each_layer("C_list", [&](const std::string& layer, const Name& name) {
    for (int64_t expert = 0; expert < experts.size; ++expert) {
      map.derive(fmt::format("{}.middle.{}", layer, expert), {{name, {experts, rank, rank}}},
                 [expert, side = rank.size](std::span<const Values> from) {
                   const auto own = from[0].begin() + expert * side * side;
                   return transposed({own, own + side * side}, side, side);
                 });
    }
  });
  each_layer("bias", [&](const std::string& layer, const Name& name) {
    map.copy(layer + ".bias", name, {width.keys});
  });
  std::vector<Source> weights;
  std::vector<Source> biases;
  for (int64_t expert = 0; expert < experts.size; ++expert) {
    const Layer gate = map.linear(fmt::format("{}.gating.{}", owner, expert));
    weights.push_back({gate.weight(), {width, {1, experts.keys}}});
    biases.push_back({gate.bias(), {{1, experts.keys}}});
  }
  map.derive("cross.gate.weight", weights, side_by_side(width.size, 1));
  map.derive("cross.gate.bias", biases, side_by_side(1, 1));
}

void dcn_v2(Mapping& map) {
  const std::string owner = "DeepCrossLayer_.crossNet";
  map.copy("ids.vectors", map.table("embedding"), {kRows, kWidth});
  map.dense("numbers", map.linear("dense_emb"), kNumbers, kNumbers);
  if (map.has("cross.gate.weight")) {
    mixed_experts(map, owner);
  } else {
    map.dense_layers("cross", owner + ".cross_layers.", field_keys(map),
                     "cross_num use_low_rank_mixture");
  }
  map.dense_layers("mlp", "DNN_.linear_", field_keys(map), kHidden);
  map.dense("output", map.linear("fc"), "fc_sizes is_Stacked", "");
}

constexpr std::array<std::pair<const char*, const char*>, 4> kProjections{
    {{".query", "W_Query"}, {".key", "W_Key"}, {".value", "W_Value"}, {".residual", "W_Res"}}};

void autoint_18(Mapping& map) {
  map.copy("ids.vectors", map.table(), {kRows, kWidth});
  for (const std::string& layer : map.numbered("attention", ".query.weight")) {
    for (const auto& projection : kProjections) {
      map.dense(layer + projection.first, map.linear(), "n_interacting_layers",
                "n_head d_key d_value");
    }
  }
  map.dense("output", map.linear(), "num_field n_interacting_layers", "n_interacting_layers");
}

void autoint_deep_part(Mapping& map) {
  const std::vector<std::string> layers = map.numbered("mlp");
  if (!layers.empty() && map.setting("relu_first_layer") != "false") {
    map.refuse(
        "PaddleRec leaves out the ReLU of the first of the fc_sizes. To do the same, set "
        "hyper_parameters.relu_first_layer: false");
  }
  for (size_t index = 0; index < layers.size(); ++index) {
    const std::string own =
        index + 1 == layers.size() ? "pred_dense" : fmt::format("linear_{}", index);
    map.dense(layers[index], map.linear("emb_layer." + own), index == 0 ? "num_field" : kHidden,
              kHidden, fmt::format("emb_layer.norm_{}", index));
  }
}

void autoint(Mapping& map) {
  if (map.is_18()) return autoint_18(map);
  constexpr std::string_view kSizes = "attn_layer_sizes";
  if (map.setting("relu_projections") == "false") {
    map.refuse("PaddleRec has a ReLU on each projection. Remove hyper_parameters.relu_projections");
  }
  map.copy("ids.vectors", map.table("emb_layer.feature_embeddings"),
           {"feature_number", "embedding_dim"});
  if (map.has("ids.linear")) {
    map.copy("ids.linear", map.table("emb_layer.feature_bias"), {"use_wide"});
  }
  autoint_deep_part(map);
  const std::vector<std::string> layers = map.numbered("attention", ".query.weight");
  for (size_t index = 0; index < layers.size(); ++index) {
    const std::string owner = fmt::format("iteraction_layers.{}.", index);  // Spelt so.
    for (const auto& [ours, theirs] : kProjections) {
      const std::string weight = layers[index] + ours + ".weight";
      if (!map.has(weight)) continue;
      map.copy(weight, map.parameter(owner + theirs), {"attn_layer_sizes use_residual", kSizes});
    }
    if (!map.has(layers[index] + ".norm.scale")) continue;
    const Layer norm = map.layer("layer_norm", owner + "layer_norm");
    map.copy(layers[index] + ".norm.scale", norm.weight(), {kSizes});
    map.copy(layers[index] + ".norm.shift", norm.bias(), {kSizes});
  }
  map.dense("output", map.linear("linear"), "num_field attn_layer_sizes fc_sizes", "");
}

/// PaddleRec's two logits have a ReLU and batch norm, as a hidden layer does here. Its softmax is
/// the sigmoid of their difference, which the output layer then takes.
void dlrm(Mapping& map) {
  std::vector<std::string> top = map.numbered("top");
  const std::string output = top.back();
  top.pop_back();
  if (top.empty() || map.size(output + ".weight", 0) != 2) {
    map.refuse(
        "PaddleRec's two logits pass through a ReLU and batch norm. To do the same, add a 1 after "
        "the last 2 of hyper_parameters.top_layer_sizes, as in [512, 256, 2, 1]");
  }
  const auto blocks = [&](const std::vector<std::string>& layers, std::string_view owner,
                          std::string_view input_keys, std::string_view size_keys) {
    for (size_t index = 0; index < layers.size(); ++index) {
      map.dense(layers[index], map.linear(fmt::format("{}.dense_{}", owner, index)),
                index == 0 ? input_keys : size_keys, size_keys,
                fmt::format("{}.norm_{}", owner, index), "batch_norm1d");
    }
  };
  map.copy("ids.vectors", variable_named("SparseFeatFactors", "embedding.weight"), {kRows, kWidth});
  blocks(map.numbered("bottom"), "bot_mlp", kNumbers, "bot_layer_sizes");
  blocks(top, "top_mlp", "sparse_inputs_slots", "top_layer_sizes");
  map.set(output + ".weight", {-1, 1});
  map.set(output + ".bias", {0});
}

const Registration<ModelMapping> kMappings{
    {"logistic_regression", logistic_regression},
    {"fm", fm},
    {"ffm", ffm},
    {"deepfm", deepfm},
    {"xdeepfm", xdeepfm},
    {"dnn", dnn},
    {"wide_deep", wide_deep},
    {"dcn", dcn},
    {"dcn_v2", dcn_v2},
    {"autoint", autoint},
    {"dlrm", dlrm},
};

}  // namespace
}  // namespace scull::paddle::rank_mappings
