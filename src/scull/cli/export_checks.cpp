#include "scull/cli/export_checks.h"

#include <algorithm>
#include <cctype>

#include "scull/base/half.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/cli/named_model.h"
#include "scull/verify/ascend_forms.h"
#include "scull/verify/score_table.h"

namespace scull::cli {
namespace {

void check_chip_name(const std::string& chip) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-';
  };
  if (!std::ranges::all_of(chip, is_plain)) {
    fail("--soc-version {} is not the name of a chip, such as Ascend310P3", quote(chip));
  }
}

Json warn_of(const std::vector<verify::Overflow>& overflows) {
  Json list = Json::array();
  for (const verify::Overflow& overflow : overflows) {
    log::warn("{} reaches {:.6g}, and so overflows float16, which ends at {}", overflow.tensor,
              overflow.peak, kLargestHalf);
    list.push_back({{"tensor", overflow.tensor}, {"peak", overflow.peak}});
  }
  if (!list.empty()) {
    log::info("scale large numbers down and train again, as with `transform: log1p`");
  }
  return list;
}

}  // namespace

ExportChecks::ExportChecks(Context& context, const Arguments& arguments)
    : context_(context), arguments_(arguments) {
  const verify::VerifyOptions& options = arguments.verifying;
  if (!options.target.empty()) check_chip_name(options.soc_version);
  if (!options.data.empty()) verifier_.emplace(context, options, arguments.onnx_path);
}

void ExportChecks::check_forms(const onnx::Export& exported) {
  if (arguments_.verifying.target.empty()) return;
  verify::check_ascend_forms(exported.network);
  atc_.emplace(arguments_.onnx_path, exported.contract, arguments_.verifying.soc_version);
}

void ExportChecks::verify(const SavedModel& saved, onnx::Export& exported, const onnx::Draft& draft,
                          Json& result, std::string& text) {
  if (!verifier_) {
    if (atc_) log::info("without --verify DATA, no tensor is checked against the range of float16");
    return;
  }
  const ScoringOptions scoring =
      options_for(arguments_, saved.manifest(), arguments_.verifying.data);
  const verify::Verdict verdict =
      verifier_->verify(saved, exported, arguments_.exporting.tables, draft.path(), scoring.data);
  const verify::Comparison& comparison = verdict.comparison;
  Json verified{{"rows", comparison.rows},
                {"rows_rejected", comparison.rows_rejected},
                {"tolerance", verdict.tolerance},
                {"passed", verdict.fault.empty()},
                {"table", verify::table_json(comparison.outcomes)}};
  if (atc_) verified["float16_overflows"] = warn_of(verdict.overflows);
  const std::string table = verify::table_text(comparison.task, comparison.outcomes);
  if (!verdict.fault.empty()) {
    arguments_.json ? print_json(verified) : print_text(table);
    fail<Error>("nothing is written: {}", verdict.fault);
  }
  result.update(verified);
  text += fmt::format("\n{}\nVerified on {} rows, with a tolerance of {:.3g}.\n", table,
                      comparison.rows, verdict.tolerance);
}

void ExportChecks::finish(Json& result, std::string& text) {
  if (verifier_) verifier_->commit();
  if (const std::string& kit = arguments_.verifying.kit; !kit.empty()) {
    result["kit"] = kit;
    text += fmt::format("The kit for the device is in {}.\n", kit);
  }
  if (!atc_) return;
  result["atc"] = atc_->text();
  text += fmt::format("\n{}\n", atc_->text());
  if (!arguments_.json) print_text(std::exchange(text, ""));
  if (!verify::AtcCommand::is_installed()) {
    return log::info("atc is not on the PATH. Run its command where CANN is installed");
  }
  log::info("running atc");
  atc_->run(context_.file_system);
  result["om"] = atc_->om_path();
  text = fmt::format("\natc wrote {}.\n", atc_->om_path());
}

}  // namespace scull::cli
