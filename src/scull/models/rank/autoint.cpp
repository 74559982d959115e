#include <cmath>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/softmax.h"
#include "scull/models/rank/ranker.h"

namespace scull::rank {
namespace {

constexpr std::string_view kIndices = "hyper_parameters.feature_number";
constexpr std::string_view kFields = "hyper_parameters.num_field";
constexpr std::string_view kEmbeddingWidth = "hyper_parameters.embedding_dim";
constexpr std::string_view kLayerSizes = "hyper_parameters.attn_layer_sizes";
constexpr std::string_view kHeads = "hyper_parameters.head_num";
constexpr std::string_view kResidual = "hyper_parameters.use_residual";
constexpr std::string_view kScaling = "hyper_parameters.scaling";
constexpr std::string_view kWide = "hyper_parameters.use_wide";
constexpr std::string_view kRectified = "hyper_parameters.relu_projections";
constexpr std::string_view kLayerNorm = "hyper_parameters.layer_norm";

class AutoInt {
 public:
  AutoInt(const Settings& settings, Model& model)
      : settings_(settings), model_(model), is_stock_(!model.schema.features) {}

  void build() {
    const Fields fields = is_stock_ ? fields_of_slots() : fields_of_features();
    const int64_t count = fields.vectors.size(1);
    Value x = ops::reshape(fields.vectors, {batch_dim(count), fields.vectors.size(2)});
    const std::vector<int64_t>& widths = settings_.integers(kLayerSizes);
    for (size_t layer = 0; layer < widths.size(); ++layer) {
      x = interacting_layer(fmt::format("attention.{}", layer), x, widths[layer]);
    }
    Value result = output_layer("output", ops::flatten_rows(x));
    if (fields.first_order) result = result + fields.first_order;
    if (!settings_.integers(kHiddenSizes).empty()) result = result + deep(fields.vectors);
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

  /// Self-attention among the fields of a row: [fields * batch, any] to [fields * batch, width].
  Value interacting_layer(const std::string& name, Value x, int64_t width) const {
    const int64_t heads = settings_.integer(kHeads);
    if (width % heads != 0) {
      fail("{} has the width {}, which must be a multiple of {}, {}", settings_.where(kLayerSizes),
           width, kHeads, heads);
    }
    const int64_t fields = x.size(0);
    const int64_t head_width = width / heads;
    const bool is_rectified = departure(kRectified);
    const auto project = [&](const char* part) {
      const Value projected =
          nn::project(name + part, x, width,
                      {.draw = is_stock_ ? nn::Draw::kXavierUniform : nn::Draw::kXavierNormal});
      return is_rectified ? ops::relu(projected) : projected;
    };
    const auto by_head = [&](const char* part) {
      const Value cut = ops::reshape(project(part), {batch_dim(), fields, heads, head_width});
      return ops::reshape(ops::swap_axes(cut, 1), {batch_dim(heads), fields, head_width});
    };
    const Value queries = by_head(".query");
    Value scores = ops::batched_matmul(queries, by_head(".key"), {.b = true});
    if (settings_.flag(kScaling)) scores = (1 / std::sqrt(head_width)) * scores;
    const Value attention = ops::softmax(scores);
    const Value mixed = ops::reshape(ops::batched_matmul(attention, by_head(".value")),
                                     {batch_dim(), heads, fields, head_width});
    Value joined = ops::reshape(ops::swap_axes(mixed, 1), {batch_dim(fields), width});
    if (settings_.flag(kResidual)) {
      joined = joined + (is_rectified || x.size(1) != width ? project(".residual") : x);
    }
    joined = ops::relu(joined);
    return departure(kLayerNorm) ? nn::layer_norm(name + ".norm", joined, 1e-8) : joined;
  }

  Value output_layer(const std::string& name, Value x) const {
    nn::DenseStyle style = nn::kXavier;
    if (is_stock_) style.bias = Initializer::normal(1);
    return nn::dense(name, x, model_.schema.score_width(), style);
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
      x = nn::hidden_layer(fmt::format("mlp.{}", layer), x, widths[layer], style);
    }
    return output_layer(fmt::format("mlp.{}", widths.size()), x);
  }

  const Settings& settings_;
  Model& model_;
  bool is_stock_;  // Whether it reads PaddleRec's indices and values instead of features.
};

const Registration<ModelDefinition> kModel{{
    .name = "autoint",
    .summary = "AutoInt (Song et al., 2019): layers of self-attention among a row's fields, with a "
               "linear term and a ReLU network beside them if asked. Without `data.features` it "
               "reads indices and their values.",
    .paddlerec = "Fixed: the first deep layer has its ReLU, `dropout` works, and batch norm learns "
                 "its statistics. Changed: it descends the exact cross-entropy. Kept: ReLU on the "
                 "projections, and layer norm. PaddleRec's weights have not been tried.",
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
            dropout_key(),
            flag_key(kBatchNorm, "",
                     "Normalise each hidden layer before its ReLU. If not given: false with "
                     "`data.features`, and otherwise true, but never for the first layer."),
            {.name = "hyper_parameters.use_sparse",
             .role = Key::Role::kNoEffect,
             .help = "No effect: a table's gradient is always sparse."},
        },
    .build = [](const Settings& settings, Model& model) { AutoInt(settings, model).build(); },
}};

}  // namespace
}  // namespace scull::rank
