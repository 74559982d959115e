#pragma once

#include <string>
#include <vector>

#include "scull/checkpoint/saved_model.h"
#include "scull/engine/context.h"
#include "scull/engine/report.h"

namespace scull {

/// The metrics of a saved model on labelled data. If `last_scores` is given, it receives the scores
/// of the last batch.
Report evaluate(Context& context, const SavedModel& saved, const DataPass& data,
                std::vector<float>* last_scores = nullptr);

/// The metrics of scores made elsewhere, one per row of the data. The model only says how to read
/// the labels. The file holds a number per line, or is a CSV file with a header and a column
/// `score`, or else with the scores last.
Report evaluate_scores(Context& context, const SavedModel& saved, const DataPass& data,
                       const std::string& scores_path);

}  // namespace scull
