#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scull/job/job.h"

/// The names that PaddleRec's configs cut an inference model at.
namespace scull {

inline constexpr std::string_view kFeedNames = "runner.save_inference_feed_varnames";
inline constexpr std::string_view kFetchNames = "runner.save_inference_fetch_varnames";
/// Where `use_inference` saves, within the run's folder.
inline constexpr std::string_view kInferenceFolder = "rec_inference";

/// The model's outputs that the fetch names stand for; `score` if there are none. Throws an
/// `InputError` for an unknown name, or if there are feed names and those outputs need more.
std::vector<std::string> read_inference_outputs(const Settings& settings, const TrainJob& job);

}  // namespace scull
