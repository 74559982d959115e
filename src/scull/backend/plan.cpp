#include "scull/backend/plan.h"

#include "scull/graph/ops/sources.h"

namespace scull {

Plan::Plan(const Graph& graph, const Extents& capacity) : capacity_(capacity), extents_(capacity) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (ops::is_bound(node)) bindings_[node.attributes.text("name")] = nullptr;
    const std::string_view symbol = symbol_of(node.type.shape);
    if (!symbol.empty() && !capacity.contains(symbol)) {
      fail("the graph has a dimension '{}' whose size is not known", symbol);
    }
  }
}

void Plan::bind(std::string_view name, const void* data) {
  if (const auto found = bindings_.find(name); found != bindings_.end()) found->second = data;
}

void Plan::set_extent(std::string_view symbol, int64_t extent) {
  const auto limit = capacity_.find(symbol);
  SCULL_ASSERT(limit != capacity_.end() && extent <= limit->second);
  SCULL_ASSERT(extent >= (symbol == kBatch ? 1 : 0));
  extents_.find(symbol)->second = extent;
}

const void* const& Plan::binding(const Node& node) const {
  return bindings_.at(node.attributes.text("name"));
}

const int64_t& Plan::extent(const std::string& symbol) const { return extents_.at(symbol); }

}  // namespace scull
