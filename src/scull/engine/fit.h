#pragma once

#include "scull/engine/context.h"

namespace scull {

/// The job's model, with its features' statistics fitted to the training rows. Features that
/// `earlier` defines in the same way keep its statistics, so that its weights keep their meaning.
Model fit_model(Context& context, const TrainJob& job, const Model* earlier = nullptr);

}  // namespace scull
