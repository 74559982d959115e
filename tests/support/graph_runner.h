#pragma once

#include <map>
#include <string>
#include <vector>

#include "scull/backend/plan.h"

namespace scull::test {

using Arrays = std::map<std::string, std::vector<double>>;

/// Random values for every input and parameter. They are exact in float32 and at least 0.1 from 0,
/// where ReLU has its kink. Indices run from -1 to the extent of the symbol "unique".
Arrays random_inputs(const Graph& graph, const Extents& extents, uint64_t seed);

/// Runs a plan of `graph` and returns all its outputs.
Arrays run_plan(Plan& plan, const Graph& graph, DType dtype, const Extents& extents,
                const Arrays& inputs);

/// On the CPU back end, in float32.
Arrays run_on_cpu(const Graph& graph, const Extents& extents, const Arrays& inputs,
                  int threads = 1);

/// On the reference back end, in double.
Arrays run_exactly(const Graph& graph, const Extents& extents, const Arrays& inputs);

/// The names of the real inputs and the parameters.
std::vector<std::string> real_sources(const Graph& graph);

/// Expects the same outputs, each within `tolerance` by relative norm.
void expect_close(const Arrays& actual, const Arrays& expected, double tolerance);

}  // namespace scull::test
