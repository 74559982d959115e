#include "scull/process/scratch_folder.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "scull/base/environment.h"
#include "scull/base/error.h"
#include "scull/base/file_system.h"

namespace scull {

std::string temporary_folder() {
  return environment_value("TMPDIR", access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp");
}

ScratchFolder::ScratchFolder()
    : ScratchFolder(canonical_path(temporary_folder()), "scull",
                    "Point TMPDIR at a disk with room") {}

// The sweeper waits for the end of a pipe that only this process holds open. It has a session of
// its own, so that it is not killed with Scull's other programs.
ScratchFolder::ScratchFolder(const std::string& parent, const std::string& stem,
                             std::string_view advice)
    : path_(join_path(parent, stem + "-XXXXXX")) {
  constexpr double kStartSeconds = 60;
  if (mkdtemp(path_.data()) == nullptr) {
    fail("cannot make a folder in {}: {}. {}", parent, std::generic_category().message(errno),
         advice);
  }
  try {
    auto [watched, lifeline] = make_pipe();
    auto [news, their_output] = make_pipe();
    lifeline_ = std::move(lifeline);
    sweeper_.emplace(Subprocess::Options{
        .arguments = {"/bin/sh", "-c",
                      R"(PATH=$PATH:/usr/bin:/bin exec setsid /bin/sh -c "$0" "$1")",
                      R"(trap '' HUP INT TERM; echo; read line; rm -rf -- "$0")", path_},
        .descriptors = {{STDIN_FILENO, watched.number()}, {STDOUT_FILENO, their_output.number()}}});
    their_output.close();
    std::array<char, 1> line{};
    if (news.read_some(line, kStartSeconds) != 1) fail<Error>("cannot start a shell with setsid");
  } catch (...) {
    remove();
    throw;
  }
}

ScratchFolder::~ScratchFolder() { remove(); }

void ScratchFolder::remove() const {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace scull
