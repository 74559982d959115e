// The same code is linked once per parser, as fuzz-NAME, and learns its parser from that name.

#include <cstdint>
#include <string>

#include "fuzz/parsers.h"
#include "scull/base/file_system.h"

namespace {
std::string parser;
}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chose these names

/// Puts the parser's seed into the corpus, which is the last argument if that is a folder.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::string program = scull::base_name((*arguments)[0]);
  parser = program.substr(program.find('-') + 1);
  const std::string corpus = (*arguments)[*count - 1];
  scull::FileSystem& files = scull::local_file_system();
  for (const scull::test::FuzzedParser& fuzzed : scull::test::fuzzed_parsers()) {
    if (fuzzed.name != parser || !files.is_folder(corpus)) continue;
    files.write_all(scull::join_path(corpus, "seed"), fuzzed.seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  scull::test::fuzz_parser(parser, {reinterpret_cast<const char*>(data), size});
  return 0;
}

// NOLINTEND(readability-identifier-naming)
