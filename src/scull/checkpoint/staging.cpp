#include "scull/checkpoint/staging.h"

#include "scull/base/error.h"
#include "scull/base/log.h"

namespace scull {

void Staging::fill(const std::function<void(const std::string&)>& write) {
  try {
    clear();
    file_system_.make_folder(path_);
    write(path_);
  } catch (const Error&) {
    // On a full disk, the half-written parts are what fills it.
    try {
      clear();
    } catch (const Error& second) {
      log::warn("{}", second.what());
    }
    throw;
  }
}

void Staging::clear() {
  if (!file_system_.info(path_)) return;
  for (const std::string& name : file_system_.list(path_)) {
    if (is_own_(name)) file_system_.remove(join_path(path_, name));
  }
  file_system_.remove(path_);
}

}  // namespace scull
