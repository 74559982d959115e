#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "scull/models/model.h"

namespace scull::test {
namespace {

TEST(PaddleRecPage, HasEachModelsOwnRow) {
  const auto root = std::filesystem::path(__FILE__).parent_path() / ".." / "..";
  std::ostringstream page;
  page << std::ifstream(root / "docs" / "paddlerec.md").rdbuf();
  for (const std::string& name : Registry<ModelDefinition>::names()) {
    const std::string_view row = Registry<ModelDefinition>::find(name)->paddlerec;
    EXPECT_FALSE(row.empty()) << name;
    EXPECT_THAT(page.str(), testing::HasSubstr(fmt::format("\n| `{}` | {} |\n", name, row)));
  }
}

}  // namespace
}  // namespace scull::test
