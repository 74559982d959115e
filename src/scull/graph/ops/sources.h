#pragma once

#include <string>

#include "scull/graph/graph.h"

/// Where values enter a graph.
namespace scull::ops {

/// An array that the caller binds by name before each run.
Value input(Graph& graph, const std::string& name, const Type& type);

/// Declares a dense weight and reads it.
Value parameter(Graph& graph, const Weight& weight);
/// Reads one that is declared already.
Value declared_parameter(Graph& graph, const std::string& name);

/// The rows of a declared table: [..., width] for ids of shape [...]. The ids must be an input.
Value lookup(const std::string& table, Value ids);

/// The name of the weight that the node reads; empty unless it is a parameter or a lookup.
std::string_view weight_read(const Node& node);

/// Whether the node's memory is the caller's, under the name in its attribute "name".
inline bool is_bound(const Node& node) { return node.is("input") || node.is("parameter"); }

}  // namespace scull::ops
