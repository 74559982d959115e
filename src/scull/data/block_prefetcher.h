#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "scull/data/block_reader.h"

namespace scull {

/// Reads and decompresses on a thread of its own, a few megabytes ahead of one consumer.
class BlockPrefetcher {
 public:
  explicit BlockPrefetcher(BlockReader& reader);
  ~BlockPrefetcher();
  BlockPrefetcher(const BlockPrefetcher&) = delete;
  BlockPrefetcher& operator=(const BlockPrefetcher&) = delete;

  /// As `BlockReader::next`. What the reader threw is rethrown after the blocks before it.
  bool next(TextBlock& block);

 private:
  static constexpr size_t kBlocks = 32;

  void read_ahead(BlockReader& reader);

  // The blocks from `taken_` up to `filled_`, modulo their number, belong to the consumer.
  std::vector<TextBlock> ring_{kBlocks};
  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  size_t filled_ = 0;
  size_t taken_ = 0;
  bool ended_ = false;
  bool stopping_ = false;
  std::exception_ptr error_;
  std::thread thread_;
};

}  // namespace scull
