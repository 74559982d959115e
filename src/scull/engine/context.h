#pragma once

#include <memory>

#include "scull/backend/plan.h"
#include "scull/base/file_system.h"
#include "scull/job/job.h"

namespace scull {

/// The threads, back end and files that one command works with. It outlives everything made from
/// it.
struct Context {
  Context(FileSystem& files, const Runtime& options)
      : file_system(files),
        runtime(options),
        team(options.threads),
        backend(options.precision == Precision::kFloat64 ? make_reference_backend()
                                                         : make_cpu_backend(team)) {}

  DType dtype() const { return dtype_of(runtime.precision); }

  FileSystem& file_system;
  Runtime runtime;
  ThreadTeam team;
  std::unique_ptr<Backend> backend;
};

}  // namespace scull
