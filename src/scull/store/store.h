#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "scull/base/dtype.h"
#include "scull/base/thread_team.h"
#include "scull/graph/passes/lower_lookups.h"
#include "scull/store/optimizer.h"

namespace scull {

/// The gradients of one step, in the store's type.
struct Gradients {
  struct Rows {
    std::span<const uint64_t> ids;
    /// For each table of the group: [ids, width].
    std::vector<const void*> tables;
  };

  /// In the order of `Store::dense_weights`. For a weight that is state, its next value.
  std::vector<const void*> dense;
  /// In the order of `Store::table_groups`.
  std::vector<Rows> groups;
};

/// An array that a checkpoint must hold.
struct StoredTensor {
  std::string name;
  std::vector<int64_t> shape;
  bool is_optimizer_state = false;
};

/// Holds a model's weights and applies its optimiser. The training loop knows no other way to them.
/// One thread at a time may use it.
class Store {
 public:
  virtual ~Store() = default;

  virtual DType dtype() const = 0;
  virtual const std::vector<Weight>& dense_weights() const = 0;
  virtual const std::vector<TableGroup>& table_groups() const = 0;

  /// Draws every weight from its initialiser.
  virtual void initialize(uint64_t seed) = 0;

  /// The current values of a dense weight. The address never changes.
  virtual const void* dense(size_t index) const = 0;

  /// Copies the rows `ids` of each table of a group to its array in `rows`. Every id must be below
  /// the tables' size.
  virtual void pull(size_t group, std::span<const uint64_t> ids,
                    std::span<void* const> rows) const = 0;

  /// Takes optimiser step number `step`, counted from 1. If any gradient is not finite, it changes
  /// nothing and returns false.
  [[nodiscard]] virtual bool push(const Gradients& gradients, int64_t step) = 0;
  /// Later steps use this multiple of the optimiser's learning rate.
  virtual void set_rate_factor(double factor) = 0;
  /// Call it after an epoch's last step, before saving.
  virtual void end_epoch() = 0;

  /// Sorted by name.
  virtual std::vector<StoredTensor> tensors() const = 0;
  /// These copy a range of a tensor's first dimension, out of and into the store.
  virtual void read(const std::string& tensor, Range rows, void* out) const = 0;
  virtual void write(const std::string& tensor, Range rows, const void* in) = 0;
};

/// A store in this process's memory, with all weights zero. Without an optimiser it keeps no state
/// and cannot be pushed to. Throws an `InputError` if the machine is too small for it.
std::unique_ptr<Store> make_local_store(const Graph& graph, DType dtype,
                                        const std::optional<Optimizer>& optimizer,
                                        ThreadTeam& team);

}  // namespace scull
