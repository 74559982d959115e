#pragma once

#include "scull/backend/cpu/image_primitives.h"

/// The convolutions of image_primitives.h, for one group, as matrix products that skip zeros. Each
/// place of the window gives a line, its patch, whose values lie in the order of the filters'.
namespace scull::cpu {

/// Than the primitives, in training.
bool are_patches_quicker(const ops::ImageWindows& sizes);

void convolve_patches(const ImageWork& work);
void convolved_patches_gradient(const ImageWork& work);
void patch_filters_gradient(const ImageWork& work);

}  // namespace scull::cpu
