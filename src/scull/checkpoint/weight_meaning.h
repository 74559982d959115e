#pragma once

#include <map>
#include <string>

#include "scull/models/model.h"

namespace scull {

/// The weights of `saved` whose rows or columns stand for something else in `wanted`, whatever
/// their shapes, each with the reason: tables whose ids are encoded differently, and the output
/// layer of another label.
std::map<std::string, std::string> changed_meanings(const Model& saved, const Model& wanted);

}  // namespace scull
