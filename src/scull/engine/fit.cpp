#include "scull/engine/fit.h"

namespace scull {

Model fit_model(Context& /*context*/, const TrainJob& job, const Model* /*earlier*/) {
  return job.model;
}

LoaderOptions training_rows(FileSystem& file_system, const TrainJob& job, const Model& model,
                            int64_t /*epoch*/) {
  return {.files = find_data_files(file_system, job.data.path),
          .schema = model.schema,
          .reader = job.data.reader.applied_to({}),
          .batch_size = job.data.batch_size,
          .max_bad_rows = job.data.max_bad_rows};
}

LoaderOptions validation_rows(FileSystem& file_system, const TrainJob& job, const Model& model) {
  LoaderOptions options = training_rows(file_system, job, model, 0);
  options.files = find_data_files(file_system, job.validation_data.path);
  return options;
}

}  // namespace scull
