#pragma once

#include <optional>
#include <vector>

#include "scull/data/reader_spec.h"
#include "scull/models/model.h"

/// What the networks that classify images share.
namespace scull::classic {

inline constexpr std::string_view kClasses = "hyper_parameters.class_dim";
using scull::kNotInPaddleRec;  // Users' models may name it here.

/// The keys of the images and their classes, and then `own`.
std::vector<Key> image_keys(std::string_view usual_size, std::string_view usual_channels,
                            std::string_view usual_classes, const std::vector<Key>& own);

bool reads_images(const ModelDefinition& model);

/// Nothing for another kind of model.
std::optional<ImageOptions> image_options(const Settings& settings);

/// Sets the model's schema. Returns the images, normalised.
Value image_input(const Settings& settings, Model& model);

/// Adds the dense layer `output` to features of [batch, ...], and the head.
void classify(const Settings& settings, Model& model, Value features);

}  // namespace scull::classic
