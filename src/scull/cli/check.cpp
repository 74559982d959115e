#include <fmt/ranges.h>

#include <algorithm>

#include "scull/base/log.h"
#include "scull/base/machine.h"
#include "scull/base/text.h"
#include "scull/cli/commands.h"
#include "scull/cli/output.h"
#include "scull/engine/dry_run.h"
#include "scull/graph/passes/freezing.h"
#include "scull/job/load.h"
#include "scull/remote/any_file_system.h"

namespace scull::cli {
namespace {

/// The values of one slot in one row, without padding.
Json encoded(const Schema& schema, const Slot& slot, const Batch& batch, int64_t row) {
  const Column& column = batch.columns[slot.field];
  const bool is_hashed = schema.fields[slot.field].id_count == 0;
  const bool is_list =
      slot.is_list || (schema.features && slot.field + 1 < schema.fields.size() &&
                       schema.fields[slot.field + 1].name == "factors:" + slot.name);
  const uint64_t padding = slot.is_list ? kNoId
                           : is_hashed  ? Vocabulary::kPaddingKey
                                        : Vocabulary::kPaddingRow;
  const uint64_t missing = is_hashed ? Vocabulary::kMissingKey : Vocabulary::kMissingRow;
  Json values = Json::array();
  for (int64_t i = 0; i < slot.width; ++i) {
    const int64_t at = row * column.width + slot.offset + i;
    if (slot.field == kLabelField && column.numbers[at] == kUnknownLabel) {
      values.push_back(Json());
    } else if (!column.holds_ids) {
      // The shortest decimal that gives this float.
      values.push_back(parse_real(fmt::format("{}", column.numbers[at])).value_or(0));
    } else if (!is_list || column.ids[at] != padding) {
      values.push_back(schema.features && column.ids[at] == missing ? Json()
                                                                    : Json(column.ids[at]));
    }
  }
  return slot.width == 1 && !is_list ? values[0] : values;
}

Json first_rows(const DryRun& run) {
  const Schema& schema = run.model.schema;
  Json rows = Json::array();
  for (int64_t row = 0; row < run.first_rows.rows; ++row) {
    Json& cells = rows.emplace_back(Json::object());
    for (const Slot& slot : schema.slots) {
      if (slot.name.empty() || cells.contains(slot.name) ||
          schema.fields[slot.field].name == kTimeField)
        continue;
      cells[slot.name] = encoded(schema, slot, run.first_rows, row);
    }
  }
  return rows;
}

Json describe(const SlotSummary& slot) {
  Json described{{"name", slot.name}, {"type", slot.type}};
  if (slot.missing) described["missing"] = *slot.missing;
  if (slot.distinct) described["distinct"] = *slot.distinct;
  if (slot.values) {
    described.update(
        {{"least", slot.values->least}, {"mean", slot.values->mean}, {"most", slot.values->most}});
  }
  return described;
}

/// A bag of words would fill the screen.
Json abridged(Json row) {
  constexpr size_t kMostValues = 100;
  for (Json& values : row) {
    if (!values.is_array() || values.size() <= kMostValues) continue;
    const std::string rest = fmt::format("and {} more", values.size() - kMostValues);
    values.erase(values.begin() + kMostValues, values.end());
    values.push_back(rest);
  }
  return row;
}

std::string slot_table(const std::vector<SlotSummary>& slots) {
  size_t width = 4;
  for (const SlotSummary& slot : slots) width = std::clamp<size_t>(slot.name.size(), width, 40);
  const auto line = [&](const std::array<std::string, 7>& cells) {
    const std::string text =
        fmt::format("{:<{}}  {:<8}{:>9}{:>12}{:>13}{:>13}{:>13}", cells[0], width, cells[1],
                    cells[2], cells[3], cells[4], cells[5], cells[6]);
    return fmt::format("  {}\n", trim(text));
  };
  std::string table = line({"name", "type", "missing", "distinct", "least", "mean", "most"});
  for (const SlotSummary& slot : slots) {
    std::array<std::string, 7> cells{shown(slot.name), slot.type};
    if (slot.missing) cells[2] = fmt::format("{:.1f}%", 100 * *slot.missing);
    if (slot.distinct) cells[3] = std::to_string(*slot.distinct);
    if (slot.values) {
      cells[4] = fmt::format("{:.6g}", slot.values->least);
      cells[5] = fmt::format("{:.6g}", slot.values->mean);
      cells[6] = fmt::format("{:.6g}", slot.values->most);
    }
    table += line(cells);
  }
  return table;
}

std::string dry_run_text(const Json& result, const DryRun& run) {
  std::string text = fmt::format("Model: {}\n  Beside PaddleRec: {}\n\nConfig:\n", run.model.name,
                                 result["paddlerec"].get<std::string>());
  for (const auto& [key, value] : result["config"].items()) {
    text += fmt::format("  {}: {}\n", shown(key), shown(value));
  }
  if (!result["frozen"].empty()) text += "\nFrozen:\n";
  for (const Json& name : result["frozen"]) text += fmt::format("  {}\n", shown(name));
  text += "\nRows:\n";
  for (const RowCount& count : run.counts) {
    text += fmt::format("  {}: {}{}\n", count.part, count.rows,
                        count.rejected > 0 ? fmt::format(", and {} bad ones", count.rejected) : "");
  }
  text += "\nFirst rows, as encoded:\n";
  for (const Json& row : result["first_rows"]) text += fmt::format("  {}\n", shown(abridged(row)));
  const auto size = [](int64_t bytes) { return format_bytes(static_cast<double>(bytes)); };
  return text +
         fmt::format(
             "\nSlots, over the training rows (of a list, its length):\n{}\nMemory:\n  weights and "
             "optimiser state: {}\n  shuffling: {}\n  this machine: {}\n",
             slot_table(run.slots), size(run.weight_bytes), size(run.shuffle_bytes),
             size(memory_limit_bytes()));
}

/// The scoring that `jobs` ask of that model.
std::vector<DataPass> tests_of(const std::vector<Job>& jobs, const std::string& model) {
  std::vector<DataPass> tests;
  for (const Job& job : jobs) {
    if (job.infer && job.infer->model_settings.at("model") == model)
      tests.push_back(job.infer->data);
  }
  return tests;
}

std::string_view paddlerec_row(const Job& job, const Model& model) {
  const ModelDefinition* known = Registry<ModelDefinition>::find(model.name);
  if (known == nullptr || known->is_own) return "This model is your own.";
  const auto form = job.resolved.find(std::string(kFormKey));
  const bool is_18 = form != job.resolved.end() && form->second == "1.8" && !model.schema.features;
  return is_18 && !known->form_18.paddlerec.empty() ? known->form_18.paddlerec : known->paddlerec;
}

Json dry_run_json(const Job& job, const DryRun& run) {
  const int64_t bytes = run.weight_bytes + run.shuffle_bytes;
  if (bytes > memory_limit_bytes()) {
    log::warn("training would need more memory than this machine has. Make the tables smaller");
  }

  Json result{
      {"model", run.model.name},
      {"paddlerec", paddlerec_row(job, run.model)},
      {"config", job.resolved},
      {"rows", run.counts[0].rows},
      {"rows_rejected", run.counts[0].rejected},
      {"first_rows", first_rows(run)},
      {"frozen", frozen_weights(run.model.graph)},
      {"memory_bytes",
       {{"weights", run.weight_bytes}, {"shuffling", run.shuffle_bytes}, {"total", bytes}}}};
  for (const RowCount& count : run.counts) result["row_counts"][count.part] = count.rows;
  for (const SlotSummary& slot : run.slots) result["slots"].push_back(describe(slot));
  return result;
}

}  // namespace

void check(const Arguments& arguments) {
  FileSystem& file_system = any_file_system();
  const std::vector<Job> jobs = load_jobs(
      file_system,
      {.config_path = arguments.config, .overrides = arguments.overrides, .is_trial = true});
  Json all;
  for (const Job& job : jobs) {
    if (!job.train) continue;
    Context context(file_system, job.runtime);
    const DryRun run = dry_run(context, *job.train, tests_of(jobs, job.train->model.name));
    const Json result = dry_run_json(job, run);
    if (!arguments.json) print_text((all.is_null() ? "" : "\n") + dry_run_text(result, run));
    if (all.is_null()) {
      all = result;
    } else {
      all["others"].push_back(result);
    }
  }
  if (arguments.json) print_json(all);
}

}  // namespace scull::cli
