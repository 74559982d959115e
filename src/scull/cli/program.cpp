// All that the program has beyond the library.

#include <cstdlib>

#include "scull/cli/main.h"

#ifdef __SANITIZE_ADDRESS__
// Open MPI leaks in plug-ins that it has unloaded by the end, so no suppression can name them.
extern "C" __attribute__((visibility("default"))) int __lsan_is_turned_off() {
  return std::getenv("OMPI_COMM_WORLD_RANK") != nullptr ? 1 : 0;
}
#endif

int main(int argc, char** argv) { return scull::cli::main(argc, argv); }
