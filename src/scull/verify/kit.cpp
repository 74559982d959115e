#include "scull/verify/kit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "scull/base/json_text.h"
#include "scull/base/text.h"
#include "scull/engine/score_file.h"
#include "scull/verify/atc.h"
#include "scull/verify/score_table.h"

namespace scull::verify {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kDescription = "kit.json";
constexpr std::string_view kExpected = "expected.csv";
constexpr std::string_view kScript = "run.sh";
constexpr std::string_view kResults = "results";
constexpr int kKitFormat = 1;

// Only numbers are put into it. ais_bench wants a folder per input with a file per batch, which for
// all rows at once could be millions of files.
constexpr std::string_view kScriptForm = R"sh(#!/bin/sh
# Scores this kit's rows on an Ascend device, into the folder `results`.
# Further arguments, such as `--device 1`, go to ais_bench. PYTHON names the interpreter that has it.
set -eu
batch_size={batch_size}
batches={batches}
batch_bytes='{batch_bytes}'
batches_at_once=2000

if [ $# -eq 0 ] || [ ! -f "$1" ]; then
  echo 'Usage: run.sh MODEL.om [ARGUMENT...]' >&2
  exit 2
fi
model=$(realpath -- "$1")
shift
CDPATH= cd -- "$(dirname -- "$0")"
if [ -e results ]; then
  echo 'The kit has results already. Move or remove them first.' >&2
  exit 2
fi
umask 027  # ais_bench refuses files that others can write to.
work=$(mktemp -d work_XXXXXX)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

first=0
while [ "$first" -lt "$batches" ]; do
  folders=
  input=0
  for bytes in $batch_bytes; do
    if [ "$(wc -c <"input_$input.bin")" -ne $((bytes * batches)) ]; then
      echo "input_$input.bin is not complete. Copy the kit again." >&2
      exit 2
    fi
    mkdir -p "$work/inputs/$input"
    dd if="input_$input.bin" bs="$bytes" skip="$first" count="$batches_at_once" status=none |
      split -b "$bytes" -a 10 --numeric-suffixes="$first" --additional-suffix=.bin - \
        "$work/inputs/$input/"
    folders=${{folders:+$folders,}}$work/inputs/$input
    input=$((input + 1))
  done
  "${{PYTHON:-python3}}" -m ais_bench --model "$model" --input "$folders" --batchsize "$batch_size" \
    --output "$work" --output_dirname results --outfmt NPY "$@"
  rm -r "$work/inputs"
  first=$((first + batches_at_once))
done
mv "$work/results" results
echo 'Done. Copy the folder `results` back into the kit, and run: scull eval MODEL DATA --scores KIT'
)sh";

std::string input_file(size_t index) { return fmt::format("input_{}.bin", index); }

bool is_kit_file(const std::string& name) {
  return name == kDescription || name == kExpected || name == kScript ||
         (name.starts_with("input_") && name.ends_with(".bin") &&
          parse_integer(name.substr(6, name.size() - 10)));
}

std::optional<Json> read_description(FileSystem& file_system, const std::string& folder) {
  const std::string path = join_path(folder, kDescription);
  if (!file_system.info(path)) return std::nullopt;
  Json description = Json::parse(file_system.read_all(path), nullptr, false);
  if (!description.is_object() || !description.contains("scull_kit")) {
    fail("{} is damaged, or is not from `scull export --verify-kit`", path);
  }
  return description;
}

std::string header_of(const Label& label) {
  std::vector<std::string> names = label.score_names();
  if (names.empty()) return "score";
  for (std::string& name : names) name = csv_cell(fmt::format("score_{}", name));
  return join(names, ",");
}

}  // namespace

KitWriter::KitWriter(FileSystem& file_system, std::string folder, const std::string& onnx_path)
    : file_system_(file_system),
      folder_(std::move(folder)),
      is_new_folder_(!file_system.info(folder_)) {
  const std::string onnx = canonical_path(onnx_path);
  const std::string root = canonical_path(folder_);
  if (folder_ == kStandardStream || onnx == root ||
      (parent_path(onnx) == root && is_kit_file(base_name(onnx)))) {
    fail("--verify-kit {} needs a folder whose files are apart from {}", folder_, onnx_path);
  }
  if (is_new_folder_) return;
  if (!file_system.is_folder(folder_)) fail("--verify-kit {} is not a folder", folder_);
  if (file_system.info(join_path(folder_, kResults))) {
    fail("--verify-kit {} holds `results`, which a new kit would not match. Choose another folder",
         folder_);
  }
  earlier_files_ = file_system.list(folder_);
  std::erase_if(earlier_files_, std::not_fn(is_kit_file));
  if (!earlier_files_.empty() && !read_description(file_system, folder_)) {
    fail("--verify-kit {} would replace {}, which is not a kit's. Choose another folder", folder_,
         quote(earlier_files_[0]));
  }
}

KitWriter::~KitWriter() {
  files_.clear();
  std::error_code unless_it_is_empty;
  if (is_new_folder_) std::filesystem::remove(folder_, unless_it_is_empty);
}

void KitWriter::begin(const ExportContract& contract) {
  const Schema& schema = contract.manifest.model.schema;
  inputs_ = contract.inputs();
  batch_ = device_batch(contract);
  score_width_ = schema.score_width();
  for (size_t index = 0; index < inputs_.size(); ++index) {
    files_.emplace_back(file_system_, join_path(folder_, input_file(index)));
  }
  files_.emplace_back(file_system_, join_path(folder_, kExpected))
      .write(header_of(schema.label()) + "\n");
}

void KitWriter::add(std::span<const Call> calls, std::span<const float> expected) {
  for (const Call& call : calls) {
    for (size_t index = 0; index < call.size(); ++index) files_[index].write(bytes_of(call[index]));
  }
  for (; !expected.empty(); expected = expected.subspan(score_width_)) {
    files_[inputs_.size()].write(fmt::format("{}\n", fmt::join(expected.first(score_width_), ",")));
  }
}

void KitWriter::finish(const Comparison& comparison) {
  Json description{{"scull_kit", kKitFormat}, {"rows", comparison.rows}, {"batch", batch_}};
  std::vector<int64_t> batch_bytes;
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const ExportInput& input = inputs_[index];
    batch_bytes.push_back(batch_ * input.width *
                          size_of(input.holds_ids() ? DType::kInt64 : DType::kFloat32));
    description["inputs"].push_back({{"name", input.name},
                                     {"file", input_file(index)},
                                     {"type", input.holds_ids() ? "int64" : "float32"},
                                     {"shape", {batch_, input.width}}});
  }
  description["table"] = table_json(comparison.outcomes);
  files_.emplace_back(file_system_, join_path(folder_, kScript))
      .write(fmt::format(kScriptForm, fmt::arg("batch_size", batch_),
                         fmt::arg("batches", ceil_div(comparison.rows, batch_)),
                         fmt::arg("batch_bytes", fmt::format("{}", fmt::join(batch_bytes, " ")))));
  files_.emplace_back(file_system_, join_path(folder_, kDescription))
      .write(json_text(description, 1) + "\n");
}

void KitWriter::commit() {
  for (const std::string& name : earlier_files_) {
    if (name != kDescription) file_system_.remove(join_path(folder_, name));
  }
  for (OutputFile& file : files_) file.commit();
  std::error_code sh_runs_it_anyway;
  std::filesystem::permissions(join_path(folder_, kScript), std::filesystem::perms::owner_exec,
                               std::filesystem::perm_options::add, sh_runs_it_anyway);
}

std::optional<Kit> find_kit(FileSystem& file_system, const std::string& folder) {
  std::string root = folder;
  std::optional<Json> description = read_description(file_system, root);
  const std::string results = description ? join_path(folder, kResults) : folder;
  if (!description) {
    root = parent_path(canonical_path(folder));
    description = read_description(file_system, root);
  }
  if (!description) return std::nullopt;
  const std::string path = join_path(root, kDescription);
  if (description->at("scull_kit") != kKitFormat) fail("{} needs a later Scull", path);
  if (!file_system.is_folder(results)) {
    fail("{} has no results yet. Run its run.sh on the device, and copy the folder `results` back",
         folder);
  }
  Kit kit{.expected = join_path(root, kExpected), .results = results};
  try {
    description->at("rows").get_to(kit.rows);
    kit.table = outcomes_of(description->at("table"));
  } catch (const Json::exception& error) {
    fail("{} is damaged: {}", path, error.what());
  }
  if (kit.table.empty()) fail("{} is damaged: its table is empty", path);
  return kit;
}

}  // namespace scull::verify
