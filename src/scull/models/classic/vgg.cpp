#include <array>
#include <map>
#include <numbers>

#include "scull/graph/ops/elementwise.h"
#include "scull/models/classic/images.h"
#include "scull/models/rank/keys.h"
#include "scull/nn/convolution.h"
#include "scull/nn/layers.h"

namespace scull::classic::vgg_model {
namespace {

constexpr std::string_view kDepth = "hyper_parameters.depth";
constexpr std::string_view kWidth = "hyper_parameters.width";

/// The convolutions of each block, by the network's depth.
const std::map<std::string, std::array<int, 5>> kBlocks{{"11", {1, 1, 2, 2, 2}},
                                                        {"13", {2, 2, 2, 2, 2}},
                                                        {"16", {2, 2, 3, 3, 3}},
                                                        {"19", {2, 2, 4, 4, 4}}};

void build(const Settings& settings, Model& model) {
  Value x = image_input(settings, model);
  if (std::min(x.size(1), x.size(2)) < 32) fail("vgg needs an image_size of at least [32, 32]");
  const bool normalizes = settings.flag(rank::kBatchNorm);
  for (int block = 0; block < 5; ++block) {
    const nn::Filters filters{settings.integer(kWidth) << std::min(block, 3), 3, {.padding = 1}};
    const int layers = kBlocks.at(settings.text(kDepth))[block];
    for (int layer = 0; layer < layers; ++layer) {
      const std::string name = fmt::format("block.{}.{}", block, layer);
      x = (normalizes ? nn::normalized_convolution : nn::convolution)(name, x, filters);
      if (layer + 1 == layers) x = ops::max_pool(x, 2, {.stride = 2});
      x = ops::relu(normalizes ? x : x + nn::bias(model.graph, name + ".bias", filters.outputs));
    }
  }
  const nn::HiddenStyle style{.dense = {.gain = std::numbers::sqrt2},
                              .dropout = settings.real(rank::kDropout)};
  classify(settings, model,
           nn::hidden_layers("hidden", x, settings.integers(rank::kHiddenSizes), style));
}

const Registration<ModelDefinition> kModel{{
    .name = "vgg",
    .summary = "Classifies [images](classic.md) by five blocks of 3 by 3 convolutions and dense "
               "layers (Simonyan and Zisserman, 2015).",
    .paddlerec = kNotInPaddleRec,
    .keys = image_keys(
        "[224, 224]", "3", "1000",
        {rank::choice_key(kDepth, "19", "11 13 16 19",
                          "The number of layers, with three dense ones."),
         rank::size_key(kWidth, "64", 1, 1024, "The first block's channels."),
         rank::flag_key(rank::kBatchNorm, "false", "Batch norm after each convolution."),
         rank::hidden_sizes_key("[4096, 4096]"),
         rank::share_key(rank::kDropout, "0.5",
                         "The share of each hidden layer's results that a training row drops.")}),
    .build = build,
    .takes_features = false,
}};

}  // namespace
}  // namespace scull::classic::vgg_model
