#include "scull/dist/sharded_store.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <queue>

#include "scull/store/sharding.h"

namespace scull::dist {
namespace {

constexpr int64_t kPieceBytes = 2 << 20;
constexpr int64_t kKeysPerMark = 1 << 14;

wire::Request rows_request(bool writes, const std::string& tensor, Range rows) {
  wire::Request request;
  wire::TensorRows& body = writes ? *request.mutable_write() : *request.mutable_read();
  body.set_name(tensor);
  body.set_begin(rows.begin);
  body.set_end(rows.end);
  return request;
}

const std::string& values_of(const wire::Reply& reply, int64_t bytes) {
  if (std::ssize(reply.values()) != bytes)
    fail<Error>("a shard has sent too few or too many bytes");
  return reply.values();
}

}  // namespace

ShardedStore::ShardedStore(const Layout& layout, const Optimizer& optimizer, Caller caller)
    : layout_(layout), optimizer_(optimizer), caller_(std::move(caller)), live_(layout) {}

void ShardedStore::forget() const {
  has_dense_ = false;
  listing_.clear();
  orders_.clear();
}

const void* ShardedStore::dense(size_t index) const {
  if (!has_dense_) {
    wire::Pull pull;
    pull.set_wants_dense(true);
    Routes routes(layout_);
    routes.fetch(caller_, pull);
    live_.take_dense(routes);
    has_dense_ = true;
  }
  return live_.dense(index);
}

void ShardedStore::read_dense_mean(size_t index, void* out) const {
  const Weight& weight = layout_.dense_weights[index];
  read(weight.name, {0, weight.shape[0].size}, out);
}

void ShardedStore::pull(std::span<const PulledRows> groups, Purpose purpose) const {
  SCULL_ASSERT(purpose == Purpose::kScoring);
  std::vector<BatchIds> ids;
  for (const PulledRows& group : groups) ids.push_back({group.ids});
  Routes routes(layout_);
  routes.divide(ids);
  routes.fetch(caller_, {});
  for (size_t group = 0; group < groups.size(); ++group)
    routes.copy_rows(group, groups[group].tables);
}

TableBudget ShardedStore::budget(size_t group) const {
  return table_budget(layout_.table_groups, layout_.table_groups[group], dtype(), optimizer_);
}

void ShardedStore::initialize(uint64_t /*seed*/) {
  wire::Request request;
  request.mutable_initialize();
  caller_.call_all(request);
  forget();
}

void ShardedStore::end_epoch() {
  wire::Request request;
  request.mutable_end_epoch();
  caller_.call_all(request);
  forget();
}

void ShardedStore::end_day() {
  wire::Request request;
  request.mutable_end_day();
  caller_.call_all(request);
  forget();
}

const std::map<std::string, ShardedStore::Listed>& ShardedStore::listing() const {
  if (!listing_.empty()) return listing_;
  wire::Request request;
  request.mutable_list_tensors();
  for (const wire::Reply& reply : caller_.call_all(request)) {
    for (const wire::Tensor& part : reply.tensors()) {
      const auto [entry, is_first] = listing_.try_emplace(part.name());
      StoredTensor& whole = entry->second.whole;
      entry->second.rows_by_shard.push_back(part.shape(0));
      if (is_first) {
        whole.name = part.name();
        whole.shape.assign(part.shape().begin(), part.shape().end());
        whole.is_optimizer_state = part.is_optimizer_state();
        whole.dtype = static_cast<DType>(part.dtype());
        whole.weight = part.weight();
        whole.keys = part.keys();
      } else if (!whole.weight.empty() || !whole.keys.empty()) {
        const bool has_unseen_row = !whole.weight.empty() && !whole.keys.empty();
        whole.shape[0] += part.shape(0) - (has_unseen_row ? 1 : 0);
      }
    }
  }
  return listing_;
}

std::vector<StoredTensor> ShardedStore::tensors() const {
  std::vector<StoredTensor> all;
  for (const auto& entry : listing()) all.push_back(entry.second.whole);
  return all;
}

const ShardedStore::KeyOrder& ShardedStore::order_of(const std::string& keys) const {
  if (const auto known = orders_.find(keys); known != orders_.end()) return known->second;
  const int shards = layout_.shard_count();
  const Listed& listed = listing().at(keys);
  const int64_t piece = std::max<int64_t>(kPieceBytes / 8 / shards, 1024);
  std::vector<std::string> buffers(shards);
  std::vector<int64_t> taken(shards);
  using Head = std::pair<uint64_t, int>;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  const auto advance = [&](int shard) {
    const Range rest{taken[shard], std::min(taken[shard] + piece, listed.rows_by_shard[shard])};
    if (rest.size() == 0) return;
    if (rest.begin % piece == 0) {
      std::vector<wire::Request> requests(shards);
      requests[shard] = rows_request(false, keys, rest);
      buffers[shard] = values_of(caller_.call_each(requests)[shard], 8 * rest.size());
    }
    uint64_t key = 0;
    std::memcpy(&key, &buffers[shard][8 * (rest.begin % piece)], sizeof key);
    heads.emplace(key, shard);
  };
  for (int shard = 0; shard < shards; ++shard) advance(shard);
  KeyOrder order;
  order.owners.reserve(listed.whole.shape[0]);
  for (order.earlier.push_back(taken); !heads.empty();) {
    const int shard = heads.top().second;
    heads.pop();
    order.owners.push_back(static_cast<uint16_t>(shard));
    ++taken[shard];
    if (order.owners.size() % kKeysPerMark == 0) order.earlier.push_back(taken);
    advance(shard);
  }
  return orders_[keys] = std::move(order);
}

ShardedStore::Spread ShardedStore::spread_of(const StoredTensor& tensor, Range rows) const {
  const int shards = layout_.shard_count();
  std::vector<int64_t> earlier(shards);
  Spread spread{.owners = std::vector<uint16_t>(rows.size())};
  if (!tensor.keys.empty()) {
    const KeyOrder& order = order_of(tensor.keys);
    earlier = order.earlier[rows.begin / kKeysPerMark];
    for (int64_t row = rows.begin - rows.begin % kKeysPerMark; row < rows.begin; ++row) {
      ++earlier[order.owners[row]];
    }
    // What remains is the row for unseen ids, which follows the keys of shard 0.
    std::copy(order.owners.begin() + rows.begin,
              order.owners.begin() + std::min(rows.end, std::ssize(order.owners)),
              spread.owners.begin());
  } else if (!tensor.weight.empty()) {
    const bool is_dense =
        std::ranges::count(layout_.dense_weights, tensor.weight, &Weight::name) > 0;
    const Weight weight{.kind = is_dense ? Weight::Kind::kDense : Weight::Kind::kTable,
                        .shape = {tensor.shape[0]}};
    for (int shard = 0; shard < shards; ++shard) {
      const HeldRows held = held_rows(weight, {shard, shards});
      const auto held_before = [&](int64_t row) {
        return std::min(ceil_div(std::max<int64_t>(row - held.first, 0), held.stride), held.count);
      };
      earlier[shard] = held_before(rows.begin);
      for (int64_t i = earlier[shard], end = held_before(rows.end); i < end; ++i) {
        spread.owners[held.first + i * held.stride - rows.begin] = static_cast<uint16_t>(shard);
      }
    }
  } else {
    earlier[0] = rows.begin;
  }
  for (const int64_t first : earlier) spread.by_shard.push_back({first, first});
  for (const uint16_t owner : spread.owners) ++spread.by_shard[owner].end;
  return spread;
}

template <typename Move>
void ShardedStore::in_pieces(const std::string& tensor, Range rows, const Move& move) const {
  const StoredTensor& whole = listing().at(tensor).whole;
  const int64_t row_bytes = std::accumulate(whole.shape.begin() + 1, whole.shape.end(),
                                            size_of(whole.dtype), std::multiplies());
  const int64_t piece = ceil_div(kPieceBytes, row_bytes);
  for (int64_t begin = rows.begin; begin < rows.end; begin += piece) {
    move(spread_of(whole, {begin, std::min(begin + piece, rows.end)}),
         (begin - rows.begin) * row_bytes, row_bytes);
  }
}

void ShardedStore::read(const std::string& tensor, Range rows, void* out) const {
  in_pieces(tensor, rows, [&](const Spread& spread, int64_t offset, int64_t row_bytes) {
    std::vector<wire::Request> requests(spread.by_shard.size());
    for (size_t shard = 0; shard < requests.size(); ++shard) {
      const Range theirs = spread.by_shard[shard];
      if (theirs.size() > 0) requests[shard] = rows_request(false, tensor, theirs);
    }
    const std::vector<wire::Reply> replies = caller_.call_each(requests);
    std::vector<const char*> next;
    next.reserve(replies.size());
    for (size_t shard = 0; shard < replies.size(); ++shard) {
      next.push_back(values_of(replies[shard], spread.by_shard[shard].size() * row_bytes).data());
    }
    char* to = static_cast<char*>(out) + offset;
    for (const uint16_t owner : spread.owners) {
      to = std::copy_n(std::exchange(next[owner], next[owner] + row_bytes), row_bytes, to);
    }
  });
}

void ShardedStore::write(const std::string& tensor, Range rows, const void* in) {
  has_dense_ = false;
  const StoredTensor& whole = listing().at(tensor).whole;
  const bool is_on_all = whole.weight.empty() && whole.keys.empty();
  in_pieces(tensor, rows, [&](const Spread& spread, int64_t offset, int64_t row_bytes) {
    std::vector<wire::Request> requests(spread.by_shard.size());
    for (size_t shard = 0; shard < requests.size(); ++shard) {
      const Range theirs = spread.by_shard[shard];
      if (theirs.size() > 0) requests[shard] = rows_request(true, tensor, theirs);
    }
    const char* from = static_cast<const char*>(in) + offset;
    for (const uint16_t owner : spread.owners) {
      requests[owner].mutable_write()->mutable_values()->append(from, row_bytes);
      from += row_bytes;
    }
    if (is_on_all) std::fill(requests.begin() + 1, requests.end(), requests[0]);
    caller_.call_each(requests);
  });
}

void ShardedStore::send_keys(std::span<const uint64_t> keys, const wire::Keys& pattern) {
  forget();
  const int shards = layout_.shard_count();
  do {
    const size_t count = std::min<size_t>(keys.size(), kPieceBytes / 8);
    std::vector<wire::Request> requests(shards);
    for (wire::Request& request : requests) {
      (*request.mutable_set_keys() = pattern).set_is_last(count == keys.size());
    }
    for (const uint64_t key : keys.first(count)) {
      requests[shard_of(key, /*is_hashed=*/true, shards)].mutable_set_keys()->add_keys(key);
    }
    caller_.call_each(requests);
    keys = keys.subspan(count);
  } while (!keys.empty());
}

void ShardedStore::set_keys(size_t group, std::span<const uint64_t> keys, Fill fill) {
  wire::Keys pattern;
  pattern.set_group(group);
  pattern.set_get_first_values(fill == Fill::kFirstValues);
  send_keys(keys, pattern);
}

void ShardedStore::set_candidates(size_t group, std::span<const uint64_t> keys) {
  wire::Keys pattern;
  pattern.set_group(group);
  pattern.set_are_candidates(true);
  send_keys(keys, pattern);
}

}  // namespace scull::dist
