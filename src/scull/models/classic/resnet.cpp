// ResNet and SE-ResNeXt, which differ only within a block.

#include <array>
#include <functional>
#include <map>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/models/classic/images.h"
#include "scull/models/rank/keys.h"
#include "scull/nn/convolution.h"
#include "scull/nn/layers.h"

namespace scull::classic::resnet_model {
namespace {

using nn::normalized_convolution;

constexpr std::string_view kDepth = "hyper_parameters.depth";
constexpr std::string_view kWidth = "hyper_parameters.width";
constexpr std::string_view kSmallStem = "hyper_parameters.small_stem";
constexpr std::string_view kCardinality = "hyper_parameters.cardinality";
constexpr std::string_view kReduction = "hyper_parameters.reduction";

/// The blocks of each stage, by the network's depth.
const std::map<std::string, std::array<int, 4>> kStages{
    {"10", {1, 1, 1, 1}}, {"18", {2, 2, 2, 2}},   {"34", {3, 4, 6, 3}},
    {"50", {3, 4, 6, 3}}, {"101", {3, 4, 23, 3}}, {"152", {3, 8, 36, 3}}};

/// What a block adds to its input.
using Branch =
    std::function<Value(const std::string& name, Value x, int64_t width, int64_t stride)>;

Value basic(const std::string& name, Value x, int64_t width, int64_t stride) {
  x = ops::relu(normalized_convolution(name + ".0", x, {width, 3, {stride, 1}}));
  return normalized_convolution(name + ".1", x, {width, 3, {1, 1}});
}

Value bottleneck(const std::string& name, Value x, const nn::Filters& middle, int64_t outputs) {
  x = ops::relu(normalized_convolution(name + ".0", x, {middle.outputs, 1}));
  x = ops::relu(normalized_convolution(name + ".1", x, middle));
  return normalized_convolution(name + ".2", x, {outputs, 1});
}

Value squeeze_and_excite(const std::string& name, Value x, int64_t reduction) {
  const int64_t channels = x.size(3);
  const Value squeezed = ops::relu(nn::dense(name + ".squeeze", ops::mean_of_pixels(x),
                                             std::max<int64_t>(channels / reduction, 1)));
  const Value gates = ops::sigmoid(nn::dense(name + ".excite", squeezed, channels));
  return x * ops::reshape(gates, {batch_dim(), 1, 1, channels});
}

void build(const Settings& settings, Model& model, const Branch& branch) {
  const int64_t width = settings.integer(kWidth);
  const bool is_small = settings.flag(kSmallStem);
  const nn::Filters stem = is_small ? nn::Filters{width, 3, {1, 1}} : nn::Filters{width, 7, {2, 3}};
  Value x = normalized_convolution("stem", image_input(settings, model), stem);
  x = ops::relu(is_small ? x : ops::max_pool(x, 3, {2, 1}));
  for (int stage = 0; stage < 4; ++stage) {
    for (int block = 0; block < kStages.at(settings.text(kDepth))[stage]; ++block) {
      const std::string name = fmt::format("stage.{}.{}", stage, block);
      const int64_t stride = stage > 0 && block == 0 ? 2 : 1;
      const Value change = branch(name, x, width << stage, stride);
      if (stride > 1 || change.shape() != x.shape()) {
        x = normalized_convolution(name + ".shortcut", x, {change.size(3), 1, {stride}});
      }
      x = ops::relu(x + change);
    }
  }
  classify(settings, model, ops::mean_of_pixels(x));
}

void build_resnet(const Settings& settings, Model& model) {
  if (std::stoi(settings.text(kDepth)) < 50) return build(settings, model, basic);
  build(settings, model, [](const std::string& name, Value x, int64_t width, int64_t stride) {
    return bottleneck(name, x, {width, 3, {stride, 1}}, 4 * width);
  });
}

void build_se_resnext(const Settings& settings, Model& model) {
  const int64_t groups = settings.integer(kCardinality);
  if (2 * settings.integer(kWidth) % groups != 0) {
    fail("{} must divide twice the width", settings.where(kCardinality));
  }
  build(settings, model, [&](const std::string& name, Value x, int64_t width, int64_t stride) {
    x = bottleneck(name, x, {2 * width, 3, {stride, 1}, groups}, 4 * width);
    return squeeze_and_excite(name, x, settings.integer(kReduction));
  });
}

std::vector<Key> keys_with(std::string_view depths, std::vector<Key> own) {
  own.insert(own.begin(),
             {rank::choice_key(kDepth, "50", depths, "The number of layers."),
              rank::size_key(kWidth, "64", 1, 1024, "The first convolution's channels."),
              rank::flag_key(kSmallStem, "false",
                             "For small images: start with 3 by 3, and neither stride nor pool.")});
  return image_keys("[224, 224]", "3", "1000", own);
}

const Registration<ModelDefinition> kModels{
    {.name = "resnet",
     .summary =
         "Classifies [images](classic.md) by residual blocks (He et al., 2016), which stride "
         "in their 3 by 3 convolution.",
     .paddlerec = kNotInPaddleRec,
     .keys = keys_with("10 18 34 50 101 152", {}),
     .build = build_resnet,
     .takes_features = false},
    {.name = "se_resnext",
     .summary = "The same with grouped convolutions (Xie et al., 2017) and a gate for each channel "
                "(Hu et al., 2018).",
     .paddlerec = kNotInPaddleRec,
     .keys = keys_with(
         "50 101 152",
         {rank::size_key(kCardinality, "32", 1, 1024, "The groups of each 3 by 3 convolution."),
          rank::size_key(kReduction, "16", 1, 1024,
                         "How many times fewer numbers the gates are worked out from.")}),
     .build = build_se_resnext,
     .takes_features = false},
};

}  // namespace
}  // namespace scull::classic::resnet_model
