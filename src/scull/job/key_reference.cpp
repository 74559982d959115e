#include <algorithm>

#include "scull/base/text.h"
#include "scull/job/feature_config.h"
#include "scull/job/keys.h"

namespace scull {
namespace {

constexpr std::string_view kIntroduction = R"(# Config keys

`scull keys` prints this page from the table that the parser uses. Run `make docs` after changing a key.

A config is a YAML file in PaddleRec's 2.x dialect, to which Scull adds some keys. Keys are named here by
their path: `runner.epochs` is `epochs` in the section `runner`. `-o key=value ...` overrides any of them.
A relative data path in an override is looked for beside the config, then in the working directory.

A wrong type or range is an error before any data is read. So is a key that is one slip away from a real one.
Other unknown keys get one warning.
)";

std::string model_sections() {
  const std::vector<std::string> names = Registry<ModelDefinition>::names();
  std::string page;
  for (const std::string& name : names) {
    const ModelDefinition& model = *Registry<ModelDefinition>::find(name);
    page += fmt::format("\n### {}\n\n{}\n\n{}", name, model.summary, markdown_table(model.keys));
  }
  return page;
}

}  // namespace

std::string key_reference() {
  std::vector<Key> working;
  std::vector<std::string> without_effect;
  std::string unavailable = "| Key | Needs |\n| --- | --- |\n";
  for (const Key& key : common_keys()) {
    if (key.role == Key::Role::kNoEffect) {
      without_effect.push_back(fmt::format("`{}`", key.name));
    } else if (key.role == Key::Role::kUnavailable) {
      unavailable += fmt::format("| `{}` | {} |\n", key.name, key.help);
    } else {
      working.push_back(key);
    }
  }
  return fmt::format(
      "{}\n## Every model\n\n{}\n## Features\n\nThe keys of each item of "
      "`data.features`.\n\n{}\n## Models\n{}\n## Accepted without effect\n\n"
      "These get one warning, as do the keys of other models: {}.\n\n"
      "## Not in this version\n\nEach of these is an error, unless it is false or empty.\n\n{}",
      kIntroduction, markdown_table(working), markdown_table(feature_keys()), model_sections(),
      join(without_effect), unavailable);
}

}  // namespace scull
