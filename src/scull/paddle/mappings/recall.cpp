// PaddleRec's recall models.

#include <fmt/format.h>

#include "scull/paddle/mapping.h"

namespace scull::paddle::recall_mappings {
namespace {

void ncf(Mapping& map) {
  if (map.is_18()) map.refuse("only the weights of its 2.x form import");
  const auto tables = [&](const std::string& role, std::string_view branch, std::string_view key) {
    if (!map.has("users." + role)) return;
    map.copy("users." + role, map.table(fmt::format("{}_Embedding_User", branch)),
             {"num_users", key});
    map.copy("items." + role, map.table(fmt::format("{}_Embedding_Item", branch)),
             {"num_items", key});
  };
  tables("factors", "MF", "mf_dim");
  tables("vectors", "MLP", "fc_layers");
  int number = 0;
  for (const std::string& layer : map.numbered("mlp")) {
    map.dense(layer, map.linear(fmt::format("layer_{}", ++number)), "fc_layers", "fc_layers");
  }
  map.dense("output", map.linear("prediction"), "mode mf_dim fc_layers", "");
}

const Registration<ModelMapping> kMappings{{"ncf", ncf}};

}  // namespace
}  // namespace scull::paddle::recall_mappings
