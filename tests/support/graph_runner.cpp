#include "support/graph_runner.h"

#include <gtest/gtest.h>

#include <cmath>
#include <list>

#include "scull/base/random.h"
#include "scull/graph/ops/sources.h"

namespace scull::test {
namespace {

int64_t count_of(const Node& node, const Extents& extents) {
  const Dim count = product(node.type.shape);
  return count.size * (count.is_fixed() ? 1 : extents.at(count.symbol));
}

}  // namespace

Arrays random_inputs(const Graph& graph, const Extents& extents, uint64_t seed) {
  Random random(seed);
  Arrays arrays;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (!ops::is_bound(node)) continue;
    std::vector<double>& values = arrays[node.attributes.text("name")];
    values.resize(count_of(node, extents));
    for (double& value : values) {
      if (node.type.element == Element::kIndex) {
        value = static_cast<double>(random.below(extents.at("unique") + 1)) - 1;
      } else {
        const double size = 0.1 + 0.9 * random.uniform();
        value = static_cast<float>(random.below(2) == 0 ? size : -size);
      }
    }
  }
  return arrays;
}

Arrays run_plan(Plan& plan, const Graph& graph, DType dtype, const Extents& extents,
                const Arrays& inputs) {
  // Arrays of the exact size, so that a sanitizer sees any read beyond them.
  std::list<std::vector<float>> floats;
  std::list<std::vector<int32_t>> indices;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (!ops::is_bound(node)) continue;
    const std::string& name = node.attributes.text("name");
    const std::vector<double>& values = inputs.at(name);
    if (node.type.element == Element::kIndex) {
      plan.bind(name, indices.emplace_back(values.begin(), values.end()).data());
    } else if (dtype == DType::kFloat32) {
      plan.bind(name, floats.emplace_back(values.begin(), values.end()).data());
    } else {
      plan.bind(name, values.data());
    }
  }
  for (const auto& [symbol, extent] : extents) plan.set_extent(symbol, extent);
  plan.run();
  Arrays outputs;
  for (const auto& [name, id] : graph.outputs()) {
    std::vector<double>& values = outputs[name];
    values.resize(count_of(graph.node(id), extents));
    convert_reals(plan.output(name), dtype, values.data(), DType::kFloat64, std::ssize(values));
  }
  return outputs;
}

Arrays run_on_cpu(const Graph& graph, const Extents& extents, const Arrays& inputs, int threads) {
  ThreadTeam team(threads);
  const auto plan = make_cpu_backend(team)->compile(graph, {.capacity = extents});
  return run_plan(*plan, graph, DType::kFloat32, extents, inputs);
}

Arrays run_exactly(const Graph& graph, const Extents& extents, const Arrays& inputs) {
  const auto plan = make_reference_backend()->compile(graph, {Precision::kFloat64, extents});
  return run_plan(*plan, graph, DType::kFloat64, extents, inputs);
}

std::vector<std::string> real_sources(const Graph& graph) {
  std::vector<std::string> names;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (ops::is_bound(node) && node.type.element == Element::kReal) {
      names.push_back(node.attributes.text("name"));
    }
  }
  return names;
}

void expect_close(const Arrays& actual, const Arrays& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, wanted] : expected) {
    const std::vector<double>& got = actual.at(name);
    ASSERT_EQ(got.size(), wanted.size()) << name;
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < got.size(); ++i) {
      error += (got[i] - wanted[i]) * (got[i] - wanted[i]);
      norm += wanted[i] * wanted[i];
    }
    EXPECT_LE(std::sqrt(error), tolerance * std::sqrt(norm)) << name;
  }
}

}  // namespace scull::test
