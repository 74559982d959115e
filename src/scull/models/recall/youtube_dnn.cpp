#include <cmath>

#include "scull/data/retrieval.h"
#include "scull/graph/ops/layout.h"
#include "scull/models/recall/retriever.h"

// The candidate generator of Covington et al. (2016).
namespace scull::recall::youtube_dnn_model {
namespace {

constexpr std::string_view kWatches = "hyper_parameters.watch_vec_size";
constexpr std::string_view kSearches = "hyper_parameters.search_vec_size";
constexpr std::string_view kOthers = "hyper_parameters.other_feat_size";
constexpr std::string_view kItems = "hyper_parameters.output_size";
constexpr std::string_view kLayers = "hyper_parameters.layers";

void build(const Settings& settings, Model& model) {
  const std::array widths{settings.integer(kWatches), settings.integer(kSearches),
                          settings.integer(kOthers)};
  Retriever retriever(settings, model, vector_schema(widths, settings.integer(kItems)),
                      settings.integer(rank::kWidth));
  const Value x =
      retriever.has_features()
          ? retriever.other_features()
          : ops::concat({field_input(model, "watch_vec"), field_input(model, "search_vec"),
                         field_input(model, "other_feat")},
                        1);
  const Initializer bias = Initializer::constant(0.1);
  const Value user = nn::hidden_layers("mlp", x, settings.integers(kLayers),
                                       {.dense = {.draw = nn::Draw::kXavierUniform, .bias = bias},
                                        .dropout = settings.real(rank::kDropout)});
  const int64_t width = user.size(1);
  retriever.declare_items({Retriever::kOutput, Initializer::normal(1 / std::sqrt(width)), bias},
                          width);
  retriever.catalogue().cutoffs = {10, 1};
  retriever.finish_with_softmax(user, user);
}

const Registration<ModelDefinition> kModel{{
    .name = "youtube_dnn",
    .summary = "A ReLU network makes a vector of the user, and a softmax chooses the item "
               "(Covington et al., 2016). See [Recall](recall.md).",
    .paddlerec =
        "Changed: any number of `layers`, the log has the loss, and scoring gives `acc` as "
        "`hr@1`. Kept: a softmax over all items. PaddleRec's weights do not import.",
    .keys = softmax_keys_with(
        "0", "uniform",
        {rank::size_key(kWatches, "64", 1, 1e5, "The numbers in `watch_vec`."),
         rank::size_key(kSearches, "64", 1, 1e5, "The numbers in `search_vec`."),
         rank::size_key(kOthers, "64", 1, 1e5, "The numbers in `other_feat`."),
         rank::size_key(kItems, "100", 2, 1e9, "Without features: the number of items."),
         rank::size_key(rank::kWidth, "32", 1, 4096,
                        "With features: the width of an id's vector, where it has no `dim`."),
         rank::layer_sizes_key(kLayers, "[128, 64, 32]", "The widths of the layers."),
         rank::share_key(rank::kDropout, "0", "The share of each layer that training drops.")}),
    .build = build,
}};

}  // namespace
}  // namespace scull::recall::youtube_dnn_model
