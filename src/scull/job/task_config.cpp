#include "scull/job/task_config.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/text.h"
#include "scull/data/cell_values.h"
#include "scull/job/key_builders.h"
#include "scull/job/key_values.h"

namespace scull {
namespace {

void read_task_classes(const Settings& item, Label& task) {
  if (item.has("negative") && !item.has("positive")) {
    fail("{} needs positive", item.where("negative"));
  }
  if (!item.has("positive")) return;
  if (task.task != Task::kBinary) fail("{} needs task: binary", item.where("positive"));
  task.positive = item.text("positive");
  if (!item.has("negative")) return;
  task.negative = item.text("negative");
  if (plain_class(task.negative) == plain_class(task.positive)) {
    fail("{} is the same as positive", item.where("negative"));
  }
}

Label read_item(const ConfigNode& node) {
  Label task;
  if (node.kind == ConfigNode::Kind::kScalar && !node.text.empty()) {
    task.name = task.column = node.text;
    return task;
  }
  if (node.kind != ConfigNode::Kind::kMap) {
    fail(
        "{}: each label must be a column, or like {{name: seconds, task: regression}}, but this is "
        "{}",
        node.origin, node.describe());
  }
  const Settings item = item_settings(node, task_keys(), "label");
  if (!item.has("name")) fail("{}: the label needs a name", node.origin);
  task.name = item.text("name");
  task.column = item.has("column") ? item.text("column") : task.name;
  task.task = item.text("task") == "binary" ? Task::kBinary : Task::kRegression;
  task.loss_weight = item.real("loss_weight");
  read_task_classes(item, task);
  return task;
}

}  // namespace

const std::vector<Key>& task_keys() {
  using namespace keys;  // NOLINT(google-build-using-namespace)
  static const std::vector<Key> kKeys{
      text("name", kShapesWeights, "", "The column. The task's score and metrics go by it."),
      text("column", kShapesWeights, "", "The column to read, if it is not `name`."),
      choice("task", kShapesWeights, "binary", "binary regression",
             "What kind of thing the label is."),
      text("positive", kShapesWeights, "", "As `data.positive`."),
      text("negative", kShapesWeights, "", "As `data.negative`."),
      real("loss_weight", kShapesWeights, "1", {0, 1e6},
           "The task's factor in what training descends."),
  };
  return kKeys;
}

std::vector<Label> read_tasks(const ConfigNode& list) {
  if (list.kind != ConfigNode::Kind::kList || list.children.empty()) {
    fail("{}: {} must be a list of columns, such as [click, buy]", list.origin, kTasksKey);
  }
  std::vector<Label> tasks;
  for (const ConfigNode& node : list.children) {
    Label task = read_item(node);
    if (std::ranges::count(tasks, task.name, &Label::name) > 0) {
      fail("{}: two labels are named {}. To use a column twice, give one another name and a column",
           node.origin, quote(task.name));
    }
    tasks.push_back(std::move(task));
  }
  return tasks;
}

// Saved runs compare this text, so a new part may only appear where it is not at its default.
std::string describe_tasks(const std::vector<Label>& tasks) {
  std::vector<std::string> items;
  for (const Label& task : tasks) {
    std::string text = "{name: " + task.name;
    const auto add = [&](bool is_set, std::string_view key, const auto& value) {
      if (is_set) text += fmt::format(", {}: {}", key, value);
    };
    add(task.column != task.name, "column", task.column);
    add(task.task != Task::kBinary, "task", kTaskNames[static_cast<size_t>(task.task)]);
    add(!task.positive.empty(), "positive", task.positive);
    add(!task.negative.empty(), "negative", task.negative);
    add(task.loss_weight != 1, "loss_weight", task.loss_weight);
    items.push_back(text + "}");
  }
  return "[" + join(items) + "]";
}

}  // namespace scull
