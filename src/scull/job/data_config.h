#pragma once

#include <optional>
#include <vector>

#include "scull/config/settings.h"
#include "scull/job/config_folder.h"
#include "scull/job/job.h"

/// The keys for a user's own columns, and for which rows training sees in which order.
namespace scull {

std::vector<Key> data_keys();

/// Whether the key says how files are read, and so also counts without a config.
bool is_reading_key(std::string_view name);

ColumnOptions read_column_options(const Settings& settings);

/// What the `data` keys alone say.
ReaderChoice reader_from_data_keys(const Settings& settings);

Task read_task(const Settings& settings);

/// Whether the config has features of its own, instead of a model's fixed slots.
bool has_features(const Settings& settings);

/// Unfitted. Nothing unless the config `has_features`.
std::optional<FeatureSet> read_feature_set(const Settings& settings, const ConfigFolder& folder);

/// Sets the job's validation data, shuffling and cache, and adds what they and the features mean
/// for the weights to its identity.
void read_row_choices(const Settings& settings, const ConfigFolder& folder, TrainJob& job);

}  // namespace scull
