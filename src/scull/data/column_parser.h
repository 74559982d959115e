#pragma once

#include <memory>

#include "scull/data/encoder.h"
#include "scull/data/loader_options.h"

namespace scull {

Encoder::Purpose purpose_of(const LoaderOptions& options);

/// What the threads of one pass share to turn a user's columns into rows.
class ColumnParsing {
 public:
  /// The schema has features.
  explicit ColumnParsing(const LoaderOptions& options);
  ColumnParsing(const ColumnParsing&) = delete;
  ColumnParsing& operator=(const ColumnParsing&) = delete;

  /// As `ColumnFormat::survey`.
  void survey(const std::string& path, std::string_view head, FileLayout& layout) const;
  /// It must not outlive this object.
  std::unique_ptr<RowParser> make_parser() const;

  const Encoder& encoder() const { return encoder_; }
  const ColumnRequest& request() const { return request_; }
  Encoder::Source source_of(const FileLayout& layout) const;
  void warn_without_weights(const std::string& path, const FileLayout& layout) const;

 private:
  class Parser;

  std::string format_;
  Encoder encoder_;
  ColumnRequest request_;  // The encoder's columns, and then those that are only kept.
  bool needs_label_;
};

}  // namespace scull
