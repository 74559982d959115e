#include "scull/store/table_budget.h"

#include <algorithm>

#include "scull/base/text.h"
#include "scull/store/key_set.h"

namespace scull {

TableBudget table_budget(const std::vector<TableGroup>& groups, const TableGroup& group,
                         DType dtype, const std::optional<Optimizer>& optimizer) {
  const Growth growth = group.growth();
  const int64_t copies = 1 + (optimizer ? std::ssize(optimizer->state_names()) : 0);
  int64_t key_bytes = 0;
  int64_t value_bytes = 0;
  for (const TableGroup& other : groups) {
    if (other.id_inputs != group.id_inputs || other.tables[0].growth != growth) continue;
    key_bytes += KeySet::kBytesPerKey;
    for (const Weight& table : other.tables) {
      value_bytes += table.shape[1].size * copies * size_of(dtype);
    }
  }
  SCULL_ASSERT(key_bytes > 0);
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
