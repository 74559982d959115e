#include "scull/store/table_budget.h"

#include <algorithm>

#include "scull/base/text.h"
#include "scull/store/key_set.h"

namespace scull {
namespace {

/// `group`, and the hashed groups that a chain of common id inputs links to it.
std::vector<const TableGroup*> linked_groups(const std::vector<TableGroup>& groups,
                                             const TableGroup& group) {
  std::vector<const TableGroup*> linked{&group};
  for (size_t next = 0; next < linked.size(); ++next) {
    for (const TableGroup& other : groups) {
      const bool has_common_input =
          std::ranges::find_first_of(other.id_inputs, linked[next]->id_inputs) !=
          other.id_inputs.end();
      const auto is_other = [&](const TableGroup* known) {
        return known->tables[0].name == other.tables[0].name;
      };
      if (other.is_hashed() && has_common_input && std::ranges::none_of(linked, is_other)) {
        linked.push_back(&other);
      }
    }
  }
  return linked;
}

}  // namespace

TableBudget table_budget(const std::vector<TableGroup>& groups, const TableGroup& group,
                         DType dtype, const std::optional<Optimizer>& optimizer) {
  const Growth growth = group.growth();
  const int64_t copies = 1 + (optimizer ? std::ssize(optimizer->state_names()) : 0);
  int64_t key_bytes = 0;
  int64_t value_bytes = 0;
  for (const TableGroup* linked : linked_groups(groups, group)) {
    key_bytes += KeySet::kBytesPerKey;
    for (const Weight& table : linked->tables) {
      value_bytes += table.shape[1].size * copies * size_of(dtype);
    }
  }
  TableBudget budget{key_bytes + value_bytes, KeySet::kMostKeys, KeySet::kMostKeys};
  if (!optimizer || growth.max_bytes == 0) return budget;

  const int64_t for_candidates = growth.min_count > 1 ? growth.max_bytes / 4 : 0;
  budget.most_candidates = std::min(for_candidates / key_bytes, KeySet::kMostKeys);
  // One row is that for unseen ids.
  budget.most_rows =
      std::min((growth.max_bytes - for_candidates) / budget.row_bytes - 1, KeySet::kMostKeys);
  if (budget.most_rows < 1 || (growth.min_count > 1 && budget.most_candidates < 1)) {
    fail(
        "the memory_budget of {} is {} bytes, and leaves no room for ids of {} bytes each. Raise "
        "it",
        describe_owner(group), growth.max_bytes, budget.row_bytes);
  }
  return budget;
}

std::string describe_owner(const TableGroup& group) {
  constexpr std::string_view kFeaturePrefix = "ids:";
  const std::string& input = group.id_inputs[0];
  if (!input.starts_with(kFeaturePrefix)) return "the table " + quote(group.tables[0].name);
  const std::string feature = "the feature " + quote(input.substr(kFeaturePrefix.size()));
  return input == group.id_inputs.back() ? feature : feature + " and those that share its table";
}

}  // namespace scull
