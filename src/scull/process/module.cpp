#include "scull/process/module.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>

#include "scull/base/file_system.h"

namespace scull {
namespace {

/// In `lib/`, beside the program's folder or else beside the Python extension.
std::string usual_path(const Module& module) {
  const std::string name = fmt::format("lib/libscull_{}.so", module.name);
  if (Dl_info self; dladdr(reinterpret_cast<void*>(&load_module), &self) != 0 &&
                    std::string_view(self.dli_fname).ends_with(".so")) {
    return join_path(parent_path(self.dli_fname), name);
  }
  return join_path(parent_path(parent_path(canonical_path("/proc/self/exe"))), name);
}

}  // namespace

void* load_module(const Module& module, std::string& error) {
  const char* named = std::getenv(module.variable);
  const std::string path = named != nullptr ? named : usual_path(module);
  void* library = dlopen(path.c_str(), RTLD_NOW | (module.is_global ? RTLD_GLOBAL : RTLD_LOCAL));
  void* entry = library != nullptr ? dlsym(library, module.entry) : nullptr;
  if (entry == nullptr) error = dlerror();
  return entry;
}

}  // namespace scull
