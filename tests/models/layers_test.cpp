#include <gmock/gmock.h>

#include "scull/graph/ops/sources.h"
#include "scull/job/keys.h"
#include "scull/nn/convolution.h"
#include "support/expect.h"

namespace scull::test {
namespace {

TEST(ImageLayers, RefuseGroupsThatDoNotDivideTheChannels) {
  Graph graph;
  const Value x = ops::input(graph, "x", {{batch_dim(), 5, 5, 6}});
  const auto convolve = [&](int64_t groups) {
    return nn::convolution("layer", x, {.outputs = 12, .groups = groups});
  };
  EXPECT_THAT([&] { convolve(4); }, refuses("6 channels", "4 equal groups"));
  EXPECT_EQ(convolve(3).shape(), (Shape{batch_dim(), 3, 3, 12}));
}

TEST(SlotDnn, HasDropoutAndBatchNormOnSlots) {
  const ModelDefinition& definition = *Registry<ModelDefinition>::find("slot_dnn");
  const Settings settings(
      parse_yaml("hyper_parameters: {slot_num: 2, dropout: 0.5, batch_norm: true}", "config"),
      keys_for(definition));
  Model model{.name = "slot_dnn"};
  definition.build(settings, model);
  EXPECT_THAT(to_string(model.graph), testing::HasSubstr("dropout("));
  EXPECT_TRUE(model.graph.has_weight("mlp.0.norm.scale"));
}

}  // namespace
}  // namespace scull::test
