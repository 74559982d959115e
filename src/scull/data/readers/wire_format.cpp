#include "scull/data/readers/wire_format.h"

#include <charconv>

#include "scull/base/text.h"
#include "scull/data/formats/values.h"

namespace scull {

void WireParser::parse(std::string_view lines, SampleSink& sink) {
  while (!lines.empty()) {
    const std::string_view line = trim(next_part(lines, '\n'));
    if (!line.empty()) parse_line(line, sink);
  }
}

void WireParser::parse_line(std::string_view line, SampleSink& sink) {
  words_.clear();
  while (!line.empty()) words_.push_back(formats::next_token(line));
  items_.clear();
  for (size_t at = 0; at < words_.size();) {
    const std::string_view word = words_[at++];
    size_t count = 0;
    if (std::from_chars(word.begin(), word.end(), count).ptr != word.end() || count == 0) {
      return sink.reject(fmt::format(
          "item {} starts with {}, and in the wire format each starts with a count of 1 or more",
          items_.size() + 1, quote(word)));
    }
    if (count > words_.size() - at) {
      return sink.reject(fmt::format("item {} has the count {}, and the line ends after {} values",
                                     items_.size() + 1, count, words_.size() - at));
    }
    items_.push_back({Item::Type::kText, &words_[at], count});
    at += count;
  }
  sink.add(items_);
}

}  // namespace scull
