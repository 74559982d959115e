#include "scull/engine/run_report/run_report.h"

#include "scull/base/hash.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/checkpoint/run_outputs.h"
#include "scull/engine/run_report/page.h"

namespace scull {
namespace {

/// A comment that changes whenever the report should.
std::string stamp_of(const TrainJob& job, const Manifest& last, const SavedModel& best) {
  const Breakdown& breakdown = job.data.breakdown;
  return fmt::format("<!-- State {} -->\n",
                     Checksum::of(fmt::format("{} {} {} {} {}", last.progress.steps, best.digest(),
                                              job.validation_data.exists(), breakdown.group,
                                              join(breakdown.segments))));
}

}  // namespace

std::string write_run_report(Context& context, const TrainJob& job, RunFolder& folder,
                             const Manifest& last, const SavedModel& best) {
  std::string path = join_path(folder.path(), kReportFile);
  const std::string stamp = stamp_of(job, last, best);
  if (context.file_system.info(path)) {
    const std::optional<std::string> old = folder.own_report();
    if (!old) {
      log::warn("{} is not as Scull wrote it and stays, so this run gets no report", path);
      return "";
    }
    if (old->find(stamp) != std::string::npos) return path;
  }
  Diagnosis diagnosis;
  try {
    diagnosis = diagnose(context, job, best, last.progress.rows);
  } catch (const InputError& error) {
    log::warn("this run gets no report: {}", error.what());
    return "";
  }
  folder.publish_report(report_page(last, best, diagnosis) + stamp);
  log::info("wrote {}", path);
  return path;
}

}  // namespace scull
