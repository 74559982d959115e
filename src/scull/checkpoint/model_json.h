#pragma once

#include <nlohmann/json_fwd.hpp>

#include "scull/models/model.h"

namespace scull {

/// The schema and the forward graph, before any pass.
nlohmann::json model_to_json(const Model& model);

/// Rebuilds the graph through the operators' own checks. Throws an `InputError`, or the JSON
/// library's exception, if anything does not fit.
Model model_from_json(const nlohmann::json& saved);

}  // namespace scull
