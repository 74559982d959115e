#include <cmath>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/softmax.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank::autoint_model {
namespace {

constexpr std::string_view kIndices = "hyper_parameters.feature_number";
constexpr std::string_view kEmbeddingWidth = "hyper_parameters.embedding_dim";
constexpr std::string_view kLayerSizes = "hyper_parameters.attn_layer_sizes";
constexpr std::string_view kHeads = "hyper_parameters.head_num";
constexpr std::string_view kResidual = "hyper_parameters.use_residual";
constexpr std::string_view kScaling = "hyper_parameters.scaling";
constexpr std::string_view kWide = "hyper_parameters.use_wide";
constexpr std::string_view kRectified = "hyper_parameters.relu_projections";
constexpr std::string_view kLayerNorm = "hyper_parameters.layer_norm";
constexpr std::string_view kFirstRelu = "hyper_parameters.relu_first_layer";

// The 1.8 form's.
constexpr std::string_view kLayerCount = "hyper_parameters.n_interacting_layers";
constexpr std::string_view kLayerWidth = "hyper_parameters.d_model";
constexpr std::string_view kKeyWidth = "hyper_parameters.d_key";
constexpr std::string_view kValueWidth = "hyper_parameters.d_value";
constexpr std::string_view kHeadCount = "hyper_parameters.n_head";
constexpr std::string_view kAttentionDropout = "hyper_parameters.dropout_rate";

struct Attention {
  enum class Residual : uint8_t { kNone, kProjectedIfNeeded, kProjected };

  int64_t width = 1;
  int64_t heads = 1;
  /// Of a head's queries and keys.
  int64_t key_width = 1;
  /// The scores are divided by its root.
  std::optional<int64_t> scale;
  Residual residual = Residual::kProjected;
  nn::Draw draw = nn::Draw::kXavierUniform;
  double dropout = 0;
  bool is_rectified = false;
  bool is_normalized = false;
};

/// Self-attention among the fields of a row: [fields * batch, any] to [fields * batch, width].
Value interacting_layer(const std::string& name, Value x, const Attention& layer) {
  const int64_t fields = x.size(0);
  const int64_t heads = layer.heads;
  const auto project = [&](const char* part, int64_t width) {
    const Value projected = nn::project(name + part, x, width, {.draw = layer.draw});
    return layer.is_rectified ? ops::relu(projected) : projected;
  };
  const auto by_head = [&](const char* part, int64_t width) {
    const Value cut =
        ops::reshape(project(part, heads * width), {batch_dim(), fields, heads, width});
    return ops::reshape(ops::swap_axes(cut, 1), {batch_dim(heads), fields, width});
  };
  const Value queries = by_head(".query", layer.key_width);
  Value scores = ops::batched_matmul(queries, by_head(".key", layer.key_width), {.b = true});
  if (layer.scale) scores = (1 / std::sqrt(*layer.scale)) * scores;
  const Value attention = nn::dropout(name, ops::softmax(scores), layer.dropout);
  const int64_t value_width = layer.width / heads;
  const Value mixed = ops::reshape(ops::batched_matmul(attention, by_head(".value", value_width)),
                                   {batch_dim(), heads, fields, value_width});
  Value joined = ops::reshape(ops::swap_axes(mixed, 1), {batch_dim(fields), layer.width});
  if (layer.residual != Attention::Residual::kNone) {
    const bool is_projected =
        layer.residual == Attention::Residual::kProjected || x.size(1) != layer.width;
    joined = joined + (is_projected ? project(".residual", layer.width) : x);
  }
  joined = ops::relu(joined);
  return layer.is_normalized ? nn::layer_norm(name + ".norm", joined, 1e-8) : joined;
}

class AutoInt {
 public:
  AutoInt(const Settings& settings, Model& model)
      : settings_(settings),
        model_(model),
        is_stock_(!model.schema.features),
        is_18_(form_of(settings, model) == Form::k18) {}

  void build() {
    const Fields fields = is_18_      ? fields_18()
                          : is_stock_ ? fields_of_slots()
                                      : fields_of_features();
    const int64_t count = fields.vectors.size(1);
    Value x = ops::reshape(fields.vectors, {batch_dim(count), fields.vectors.size(2)});
    const std::vector<Attention> layers = is_18_ ? layers_18() : layers_2x();
    for (size_t layer = 0; layer < layers.size(); ++layer) {
      x = interacting_layer(fmt::format("attention.{}", layer), x, layers[layer]);
    }
    Value result = output_layer("output", ops::flatten_rows(x));
    if (fields.first_order) result = result + fields.first_order;
    if (!is_18_ && !settings_.integers(kHiddenSizes).empty())
      result = result + deep(fields.vectors);
    finish(settings_, model_, result);
  }

 private:
  /// A key that PaddleRec's model has on, and the paper's off.
  bool departure(std::string_view key) const {
    return settings_.has(key) ? settings_.flag(key) : is_stock_;
  }

  int64_t width() const {
    return settings_.integer(settings_.has(kWidth) ? kWidth : kEmbeddingWidth);
  }

  Fields fields_of_features() {
    FeatureInputs features(model_, width());
    return {features.fields(), settings_.flag(kWide) ? features.linear() : Value()};
  }

  Fields fields_of_slots() {
    const int64_t rows = settings_.integer(kIndices);
    const RowInputs inputs =
        declare_inputs(model_, feat_slot_schema(settings_.integer(kFields), rows));
    const Value values = ops::reshape(inputs.numbers, {batch_dim(), inputs.numbers.size(1), 1});
    const auto scaled_rows = [&](const char* name, int64_t columns, double deviation) {
      return values * nn::embedding({.name = name,
                                     .shape = {rows, columns},
                                     .initializer = Initializer::normal(deviation)},
                                    inputs.ids);
    };
    return {
        scaled_rows("ids.vectors", width(), 0.01),
        settings_.flag(kWide) ? ops::sum_per_row(scaled_rows("ids.linear", 1, 0.001)) : Value()};
  }

  Fields fields_18() {
    model_.sums_loss = true;
    return {IndexInputs(settings_, model_).vectors(width())};
  }

  std::vector<Attention> layers_2x() const {
    const int64_t heads = settings_.integer(kHeads);
    std::vector<Attention> layers;
    for (const int64_t width : settings_.integers(kLayerSizes)) {
      if (width % heads != 0) {
        fail("{} has the width {}, which must be a multiple of {}, {}",
             settings_.where(kLayerSizes), width, kHeads, heads);
      }
      Attention layer{.width = width,
                      .heads = heads,
                      .key_width = width / heads,
                      .is_rectified = departure(kRectified),
                      .is_normalized = departure(kLayerNorm)};
      if (settings_.flag(kScaling)) layer.scale = layer.key_width;
      if (!layer.is_rectified) layer.residual = Attention::Residual::kProjectedIfNeeded;
      if (!settings_.flag(kResidual)) layer.residual = Attention::Residual::kNone;
      if (!is_stock_) layer.draw = nn::Draw::kXavierNormal;
      layers.push_back(layer);
    }
    return layers;
  }

  std::vector<Attention> layers_18() const {
    const int64_t width = settings_.integer(kLayerWidth);
    const int64_t heads = settings_.integer(kHeadCount);
    if (const int64_t joined = heads * settings_.integer(kValueWidth); joined != width) {
      fail("{} is {}, and must be n_head times d_value, which is {}", settings_.where(kLayerWidth),
           width, joined);
    }
    const Attention layer{.width = width,
                          .heads = heads,
                          .key_width = settings_.integer(kKeyWidth),
                          .scale = width,
                          .dropout = settings_.real(kAttentionDropout)};
    std::vector<Attention> layers(settings_.integer(kLayerCount), layer);
    return layers;
  }

  Value output_layer(const std::string& name, Value x) const {
    nn::DenseStyle style = nn::kXavier;
    if (is_stock_) style.bias = Initializer::normal(1);
    return nn::dense(name, x, model_.schema.score_width(), is_18_ ? kDense18 : style);
  }

  Value deep(Value fields) const {
    const std::vector<int64_t>& widths = settings_.integers(kHiddenSizes);
    Value x = ops::flatten_rows(fields);
    for (size_t layer = 0; layer < widths.size(); ++layer) {
      nn::HiddenStyle style{.dense = nn::kXavier, .dropout = settings_.real(kDropout)};
      if (is_stock_) {
        style.dense.bias =
            Initializer::normal(std::sqrt(2 / static_cast<double>(x.size(1) + widths[layer])));
      }
      if (departure(kBatchNorm) && !(is_stock_ && layer == 0)) {
        style.batch_norm = is_stock_ ? ops::BatchNorm{0.01, 1e-3} : ops::BatchNorm{};
      }
      if (layer == 0 && !settings_.flag(kFirstRelu)) style.activation = nn::Activation::kNone;
      x = nn::hidden_layer(fmt::format("mlp.{}", layer), x, widths[layer], style);
    }
    return output_layer(fmt::format("mlp.{}", widths.size()), x);
  }

  const Settings& settings_;
  Model& model_;
  bool is_stock_;  // Whether it reads PaddleRec's indices and values instead of features.
  bool is_18_;
};

const Registration<ModelDefinition> kModel{{
    .name = "autoint",
    .summary = "AutoInt (Song et al., 2019): layers of self-attention among a row's fields, with a "
               "linear term and a ReLU network beside them if asked. Without `data.features` it "
               "reads indices and their values.",
    .paddlerec = "Fixed: the first deep layer has its ReLU, `dropout` works, and batch norm learns "
                 "its statistics. Changed: it descends the exact cross-entropy. Kept: ReLU on the "
                 "projections, and layer norm. PaddleRec's weights import; with `fc_sizes`, they "
                 "need `relu_first_layer: false`.",
    .keys =
        {
            size_key(kIndices, "1000001", 1, 1e11,
                     "The rows of the table. Every index must be below it. Unused with "
                     "`data.features`."),
            size_key(kFields, "39", 1, 2000,
                     "The number of indices, and of values, in a row. Likewise."),
            size_key(kEmbeddingWidth, "16", 1, 4096, "The width of a field's vector."),
            size_key(kWidth, "", 1, 4096, "Takes the place of `embedding_dim`."),
            table_deviation_key(),
            layer_sizes_key(kLayerSizes, "[64, 64, 64]", "The widths of the attention layers."),
            size_key(kHeads, "2", 1, 1000, "The heads of a layer. They must divide its width."),
            flag_key(kResidual, "true",
                     "Add a layer's input to its result; projected, if the widths differ or with "
                     "`relu_projections`."),
            flag_key(kScaling, "true",
                     "Divide the attention scores by the root of a head's width."),
            flag_key(kRectified, "",
                     "Apply ReLU to each projection. If not given: false with `data.features`, and "
                     "otherwise true."),
            flag_key(kLayerNorm, "",
                     "Normalise each attention layer's result. The default is the same."),
            flag_key(kWide, "true", "Add a linear term."),
            layer_sizes_key(
                kHiddenSizes, "[]",
                "The widths of the hidden layers of a ReLU network. Without any there is none."),
            flag_key(kFirstRelu, "true",
                     "Whether the first of those layers has its ReLU. PaddleRec's weights were "
                     "trained without it."),
            dropout_key(),
            flag_key(kBatchNorm, "",
                     "Normalise each hidden layer before its ReLU. If not given: false with "
                     "`data.features`, and otherwise true, but never for the first layer."),
            {.name = "hyper_parameters.use_sparse",
             .role = Key::Role::kNoEffect,
             .help = "No effect: a table's gradient is always sparse."},
        },
    .build = [](const Settings& settings, Model& model) { AutoInt(settings, model).build(); },
    .form_18 =
        {.paddlerec =
             "It reads indices with values, and has attention layers alone. Fixed: `dropout_rate` "
             "applies only in training, where it scales up what it keeps. Changed: it descends the "
             "exact cross-entropy. Kept: scores are divided by the root of `d_model`, the loss is "
             "summed over the batch, and index 0 reads as zeros. PaddleRec's weights import.",
         .keys = keys_without(
             {kIndices, kEmbeddingWidth, kLayerSizes, kHeads, kResidual, kScaling, kRectified,
              kLayerNorm, kWide, kHiddenSizes, kFirstRelu, kDropout, kBatchNorm},
             index_keys_with({
                 size_key(kWidth, "96", 1, 4096, "The width of a field's vector."),
                 size_key(kLayerCount, "1", 0, 100, "The number of attention layers."),
                 size_key(kLayerWidth, "96", 1, 100000,
                          "The width of each. It must be `n_head` times `d_value`."),
                 size_key(kHeadCount, "6", 1, 1000, "The heads of a layer."),
                 size_key(kKeyWidth, "16", 1, 4096, "The width of a head's queries and keys."),
                 size_key(kValueWidth, "16", 1, 4096, "The width of a head's values."),
                 share_key(kAttentionDropout, "0",
                           "The share of the attention weights that a training row drops."),
             }))},
}};

}  // namespace
}  // namespace scull::rank::autoint_model
