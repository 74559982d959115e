#include "scull/dist/routes.h"

#include <algorithm>

#include "scull/dist/caller.h"
#include "scull/store/row_kernels.h"
#include "scull/store/sharding.h"

namespace scull::dist {

void Routes::divide(std::span<const BatchIds> groups) {
  const int shards = layout_->shard_count();
  groups_.assign(groups.begin(), groups.end());
  positions_.resize(groups.size() * shards);
  is_unseen_.resize(groups.size());
  for (std::vector<int32_t>& positions : positions_) positions.clear();
  for (size_t group = 0; group < groups.size(); ++group) {
    const std::span<const uint64_t> ids = groups[group].ids;
    const bool is_hashed = layout_->groups[group].is_hashed;
    is_unseen_[group].assign(ids.size(), 0);
    for (int32_t i = 0; i < std::ssize(ids); ++i) {
      positions_[group * shards + shard_of(ids[i], is_hashed, shards)].push_back(i);
    }
  }
}

std::vector<wire::Request> Routes::pulls(const wire::Pull& pattern) const {
  std::vector<wire::Request> requests(layout_->shard_count());
  for (int shard = 0; shard < layout_->shard_count(); ++shard) {
    wire::Pull& pull = *requests[shard].mutable_pull() = pattern;
    for (size_t group = 0; group < groups_.size(); ++group) {
      wire::Pull::Group& asked = *pull.add_groups();
      const bool is_counted = pattern.step() > 0 && layout_->groups[group].is_hashed;
      asked.mutable_ids()->Reserve(static_cast<int>(positions(group, shard).size()));
      for (const int32_t position : positions(group, shard)) {
        asked.add_ids(groups_[group].ids[position]);
        if (is_counted) asked.add_occurrences(groups_[group].occurrences[position]);
      }
    }
  }
  return requests;
}

int64_t Routes::rows_in_reply(size_t group, int shard) const {
  const bool has_unseen_row = shard == 0 && layout_->groups[group].is_hashed;
  return std::ssize(positions(group, shard)) + (has_unseen_row ? 1 : 0);
}

void Routes::receive(std::vector<wire::Reply> replies) {
  replies_ = std::move(replies);
  for (int shard = 0; shard < layout_->shard_count(); ++shard) {
    const auto require = [&](bool holds) {
      if (!holds) fail<Error>("the rows from shard {} do not fit the model", shard);
    };
    const wire::Pulled& given = pulled(shard);
    require(given.groups_size() == std::ssize(groups_) &&
            (!given.has_dense() || given.dense_size() == layout_->dense[shard].size));
    for (int group = 0; group < given.groups_size(); ++group) {
      require(given.groups(group).values_size() ==
              rows_in_reply(group, shard) * layout_->groups[group].width);
      for (const int32_t unseen : given.groups(group).unseen()) {
        require(unseen >= 0 && unseen < std::ssize(positions(group, shard)));
        mark_unseen(group, positions(group, shard)[unseen]);
      }
    }
  }
}

void Routes::fetch(Caller& caller, const wire::Pull& pattern) {
  std::vector<wire::Request> requests = pulls(pattern);
  receive(caller.call_each(requests));
}

const float* Routes::unseen_row(size_t group, size_t table) const {
  const std::vector<int64_t>& widths = layout_->groups[group].widths;
  const float* end = pulled(0).groups(static_cast<int>(group)).values().data();
  for (size_t earlier = 0; earlier <= table; ++earlier) {
    end += rows_in_reply(group, 0) * widths[earlier];
  }
  return end - widths[table];
}

void Routes::copy_rows(size_t group, const std::vector<void*>& tables) const {
  const Layout::Group& shape = layout_->groups[group];
  for (int shard = 0; shard < layout_->shard_count(); ++shard) {
    const float* values = pulled(shard).groups(static_cast<int>(group)).values().data();
    for (size_t table = 0; table < tables.size(); ++table) {
      const int64_t width = shape.widths[table];
      const float* unseen = shape.is_hashed ? unseen_row(group, table) : nullptr;
      const float* row = values;
      for (const int32_t position : positions(group, shard)) {
        std::copy_n(is_unseen(group, position) ? unseen : row, width,
                    static_cast<float*>(tables[table]) + position * width);
        row += width;
      }
      values += rows_in_reply(group, shard) * width;
    }
  }
}

void Routes::pack_rows(const Gradients& gradients, size_t group, int shard,
                       wire::Update::Group& out) const {
  const Layout::Group& shape = layout_->groups[group];
  const Gradients::Rows& given = gradients.groups[group];
  std::vector<uint64_t> sent;
  sent.reserve(positions(group, shard).size());
  out.mutable_ids()->Reserve(static_cast<int>(sent.capacity()));
  for (const int32_t position : positions(group, shard)) {
    if (is_unseen(group, position)) continue;
    sent.push_back(position);
    out.add_ids(given.ids[position]);
    if (!shape.has_accessor) continue;
    out.mutable_counts()->Add(given.counts + 2 * position, given.counts + 2 * position + 2);
  }
  out.set_has_unseen(shard == 0 && !shape.has_accessor &&
                     std::ranges::count(is_unseen_[group], 1) > 0);
  float* values = make_room(*out.mutable_values(),
                            (std::ssize(sent) + (out.has_unseen() ? 1 : 0)) * shape.width);
  for (size_t table = 0; table < shape.widths.size(); ++table) {
    const int64_t width = shape.widths[table];
    const auto* rows = static_cast<const float*>(given.tables[table]);
    row_kernels<float>().read_rows({const_cast<float*>(rows), width, width}, sent, values);
    values += std::ssize(sent) * width;
    if (!out.has_unseen()) continue;
    std::fill_n(values, width, 0.0F);
    for (size_t position = 0; position < given.ids.size(); ++position, rows += width) {
      if (is_unseen(group, position))
        std::transform(rows, rows + width, values, values, std::plus());
    }
    values += width;
  }
  if (!shape.has_accessor) return;
  for (float& value : *out.mutable_values()) value *= static_cast<float>(gradients.to_sum);
}

std::vector<wire::Update> Routes::updates(const Gradients& gradients) const {
  std::vector<wire::Update> updates(layout_->shard_count());
  for (int shard = 0; shard < layout_->shard_count(); ++shard) {
    const Layout::Dense& dense = layout_->dense[shard];
    float* values = make_room(*updates[shard].mutable_dense(), dense.updated);
    for (const Layout::Piece& piece : dense.pieces) {
      if (piece.offset >= dense.updated) break;
      std::copy_n(static_cast<const float*>(gradients.dense[piece.weight]) + piece.elements.begin,
                  piece.elements.size(), values + piece.offset);
    }
    for (size_t group = 0; group < groups_.size(); ++group) {
      wire::Update::Group& out = *updates[shard].add_groups();
      if (!layout_->groups[group].is_frozen) pack_rows(gradients, group, shard, out);
    }
  }
  return updates;
}

}  // namespace scull::dist
