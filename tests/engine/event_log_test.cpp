#include "scull/engine/event_log.h"

#include <gmock/gmock.h>

#include "scull/checkpoint/run_outputs.h"
#include "support/memory_file_system.h"

namespace scull::test {
namespace {

TEST(EventLog, TakesAMetricWithALongName) {
  MemoryFileSystem files;
  files.make_folder("out");
  const std::string name(188, 'x');
  History history;
  history.epochs.push_back({.steps = 300, .training = {{name, 2}}});
  EventLog(files, "out", history).close();

  // The step, and the lengths 211, 208 and 200, take two bytes each.
  EXPECT_THAT(files.read_all(join_path("out", kEventsFile)),
              testing::HasSubstr("\x10\xac\x02\x2a\xd3\x01\x0a\xd0\x01\x0a\xc8\x01train_epoch/" +
                                 name + "\x15"));
}

}  // namespace
}  // namespace scull::test
