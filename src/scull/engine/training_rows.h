#pragma once

#include <optional>

#include "scull/data/loader.h"
#include "scull/job/job.h"

namespace scull {

/// How to read the job's training rows for `model` in a phase of an epoch: without those held out,
/// sampled and shuffled. In online training, an epoch is the pass of that number.
LoaderOptions training_rows(FileSystem& file_system, const TrainJob& job, const Model& model,
                            int64_t epoch, int64_t phase = 0);

/// The same rows for any schema, but neither sampled, shuffled nor cached. Without an epoch, online
/// training reads the pass that the job is bound to.
LoaderOptions plain_training_rows(FileSystem& file_system, const TrainJob& job,
                                  const Schema& schema, int64_t phase = 0,
                                  std::optional<int64_t> epoch = std::nullopt);

/// How to read the validation rows, in order. The job must have some.
LoaderOptions validation_rows(FileSystem& file_system, const TrainJob& job, const Model& model);

}  // namespace scull
