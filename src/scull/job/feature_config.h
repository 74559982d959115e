#pragma once

#include <string>
#include <vector>

#include "scull/config/settings.h"
#include "scull/data/features.h"
#include "scull/job/config_folder.h"

/// The items of `data.features`.
namespace scull {

inline constexpr size_t kMostFeatures = 1000;

/// The keys of one item.
const std::vector<Key>& feature_keys();

/// Adds the features and vocabularies of the list, unfitted. Reads the vocabularies' files.
void read_features(const ConfigNode& list, const ConfigFolder& folder, FeatureSet& set);

/// A feature's definition, with its vocabulary's, in one spelling.
std::string describe(const Feature& feature, const FeatureSet& set);

/// A separator as a config may spell it: `tab`, `\t`, `space`, or with blanks around it.
std::string plain_separator(const std::string& text);

}  // namespace scull
