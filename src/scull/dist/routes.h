#pragma once

#include <span>
#include <vector>

#include "scull/dist/layout.h"

namespace scull::dist {

class Caller;

/// Which shard each id of one batch belongs to, and what the shards have said of it. It turns the
/// batch into pulls, their replies into rows, and the rows' gradients into updates.
class Routes {
 public:
  /// The layout must outlive it.
  explicit Routes(const Layout& layout) : layout_(&layout) {}

  /// One for each table group, or none at all. The ids must last as long as the routes are used.
  void divide(std::span<const BatchIds> groups);

  /// For each shard, `pattern` with its ids.
  std::vector<wire::Request> pulls(const wire::Pull& pattern) const;
  /// Throws unless they fit those pulls.
  void receive(std::vector<wire::Reply> replies);
  /// Both of those, with the calls between them.
  void fetch(Caller& caller, const wire::Pull& pattern);
  const wire::Pulled& pulled(int shard) const { return replies_[shard].pulled(); }

  /// To [ids, width] for each table. Unseen ids read the row for them.
  void copy_rows(size_t group, const std::vector<void*>& tables) const;
  /// Of one table of a hashed group.
  const float* unseen_row(size_t group, size_t table) const;
  bool is_unseen(size_t group, size_t position) const { return is_unseen_[group][position] != 0; }
  void mark_unseen(size_t group, size_t position) { is_unseen_[group][position] = 1; }

  /// For each shard, from gradients for the same ids.
  std::vector<wire::Update> updates(const Gradients& gradients) const;

 private:
  const std::vector<int32_t>& positions(size_t group, int shard) const {
    return positions_[group * layout_->shard_count() + shard];
  }
  int64_t rows_in_reply(size_t group, int shard) const;
  void pack_rows(const Gradients& gradients, size_t group, int shard,
                 wire::Update::Group& out) const;

  const Layout* layout_;
  std::vector<BatchIds> groups_;
  std::vector<std::vector<int32_t>> positions_;  // By group, then shard.
  std::vector<std::vector<uint8_t>> is_unseen_;  // By group.
  std::vector<wire::Reply> replies_;
};

}  // namespace scull::dist
