#include "scull/engine/training_rows.h"

#include <nlohmann/json.hpp>

#include "scull/base/hash.h"
#include "scull/base/log.h"
#include "scull/base/shuffle.h"
#include "scull/checkpoint/features_json.h"
#include "scull/data/readers/user_reader.h"

namespace scull {
namespace {

LoaderOptions rows_of(const DataPass& data, const Schema& schema, std::vector<DataFile> files) {
  return {.files = std::move(files),
          .schema = schema,
          .reader = data.reader.applied_to({}),
          .batch_size = data.batch_size,
          .max_bad_rows = data.max_bad_rows};
}

void use_cache(const TrainJob& job, LoaderOptions& options) {
  if (job.cache_folder.empty()) return;
  nlohmann::json encoding{{"reader", options.reader}};
  if (const auto& user = options.reader.user) {
    encoding["reader"]["trained_through"] = user->samples_key;
    log::warn_once(fmt::format(
        "runner.cache_dir keeps one pass of {}, so whatever that draws at random stays as it is",
        user->name));
  }
  if (options.schema.features) encoding["features"] = *options.schema.features;
  for (const Field& field : options.schema.fields) {
    encoding["fields"].push_back({field.name, field.width, field.id_count});
  }
  for (const Slot& slot : options.schema.slots) encoding["slots"].push_back(slot.name);
  const std::vector<uint8_t> bytes = nlohmann::json::to_cbor(encoding);
  options.cache = {job.cache_folder,
                   Checksum::of({reinterpret_cast<const char*>(bytes.data()), bytes.size()})};
}

}  // namespace

LoaderOptions plain_training_rows(FileSystem& file_system, const TrainJob& job,
                                  const Schema& schema, int64_t phase,
                                  std::optional<int64_t> epoch) {
  DataPass data = job.phase(phase);
  data.pass = epoch.value_or(data.pass);
  LoaderOptions options = rows_of(data, schema, data.files(file_system));
  options.is_training_data = true;
  options.hold_out = {job.validation_data.fraction, schema.label().held_out_from};
  return options;
}

LoaderOptions training_rows(FileSystem& file_system, const TrainJob& job, const Model& model,
                            int64_t epoch, int64_t phase) {
  LoaderOptions options = plain_training_rows(file_system, job, model.schema, phase, epoch);
  Random random = Random(job.seed).fork(epoch);
  if (phase > 0) random = random.fork(phase);
  options.sampling = {random.next(), model.schema.label().negative_sampling};
  if (job.shuffles) {
    options.sampling.shuffle_window =
        job.shuffle_window.value_or(default_shuffle_window(model.schema));
  }
  // A cache holds the files in one order, and so would be written anew in each epoch.
  if (job.phase(phase).shuffles_files) {
    shuffle_in_place(options.files, random);
  } else {
    use_cache(job, options);
  }
  return options;
}

LoaderOptions validation_rows(FileSystem& file_system, const TrainJob& job, const Model& model) {
  const std::string& path = job.validation_data.path;
  LoaderOptions options =
      path.empty() ? plain_training_rows(file_system, job, model.schema)
                   : rows_of(job.data, model.schema, job.data.reader.files_at(file_system, path));
  if (job.validation_data.slots) options.reader.slots = job.validation_data.slots;
  options.hold_out.gives_held_out = path.empty();
  use_cache(job, options);
  return options;
}

}  // namespace scull
