#pragma once

#include <nlohmann/json_fwd.hpp>

#include "scull/data/features.h"
#include "scull/data/files.h"
#include "scull/data/loader_options.h"

/// The saved form of how rows are read and encoded. The JSON library finds these by their types.
namespace scull {

void to_json(nlohmann::json& saved, const Label& label);
void from_json(const nlohmann::json& saved, Label& label);

void to_json(nlohmann::json& saved, const FeatureSet& features);
/// Throws an `InputError` unless an encoder can use them.
void from_json(const nlohmann::json& saved, FeatureSet& features);

void to_json(nlohmann::json& saved, const ReaderSpec& reader);
void from_json(const nlohmann::json& saved, ReaderSpec& reader);

void to_json(nlohmann::json& saved, const FileFingerprint& file);
void from_json(const nlohmann::json& saved, FileFingerprint& file);

void to_json(nlohmann::json& saved, const DataPosition& position);
void from_json(const nlohmann::json& saved, DataPosition& position);

}  // namespace scull
