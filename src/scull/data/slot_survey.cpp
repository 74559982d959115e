#include "scull/data/slot_survey.h"

#include <algorithm>
#include <charconv>
#include <deque>
#include <utility>

#include "scull/base/text.h"
#include "scull/data/block_reader.h"
#include "scull/data/formats/values.h"

namespace scull {
namespace {

constexpr int kMostSurveyors = 16;

void note_value(std::string_view value, SlotUse& use) {
  value = value.substr(0, value.find(':'));
  if (use.are_ids) {
    uint64_t id = 0;
    const auto [end, error] = std::from_chars(value.begin(), value.end(), id);
    use.are_ids = error == std::errc() && end == value.end();
    use.largest_id = std::max(use.largest_id, id);
  }
  if (!use.are_ids && use.are_numbers) use.are_numbers = parse_real(value).has_value();
}

void merge(const SlotUse& from, SlotUse& into) {
  into = {std::min(from.fewest, into.fewest),
          std::max(from.most, into.most),
          std::max(from.longest_list, into.longest_list),
          from.are_numbers && into.are_numbers,
          from.are_ids && into.are_ids,
          std::max(from.largest_id, into.largest_id)};
}

/// One thread's share of a survey.
class alignas(kCacheLine) Surveyor {
 public:
  explicit Surveyor(const SurveyRequest& request) : has_names_last_(request.has_names_last) {
    for (const std::string& name : request.expected) add(name).is_expected = true;
    most_names_ = tallies_.size() + SlotSurvey::kMostNames + 1;
  }

  TextBlock block;

  void read_block() {
    for (std::string_view rest = block.text; !rest.empty();) {
      read_line(trim(without_bom(next_part(rest, '\n'))));
    }
  }

  bool has_seen(std::string_view name) const {
    const auto found = tallies_.find(name);
    return found != tallies_.end() && found->second.use.most > 0;
  }

  void add_to(SlotSurvey& survey) const {
    for (const auto& [name, tally] : tallies_) {
      if (tally.use.most > 0) merge(tally.use, survey.slots[name]);
    }
  }

 private:
  struct Tally {
    std::string_view name;
    bool is_expected = false;
    int64_t in_line = 0;
    SlotUse use;
  };

  Tally& add(std::string_view name) {
    auto& [kept_name, tally] = *tallies_.try_emplace(std::string(name)).first;
    tally.name = kept_name;
    return tally;
  }

  /// Null for a name too many.
  Tally* find(std::string_view name, size_t position) {
    // Most lines have the names of the line before, in the same places.
    if (position == order_.size()) order_.push_back(nullptr);
    Tally*& guess = order_[position];
    if (guess != nullptr && guess->name == name) return guess;
    if (const auto found = tallies_.find(name); found != tallies_.end()) {
      return guess = &found->second;
    }
    return guess = tallies_.size() < most_names_ ? &add(name) : nullptr;
  }

  void read_line(std::string_view line) {
    size_t tokens = 0;
    while (!line.empty()) {
      const std::string_view token = formats::next_token(line);
      const size_t colon = std::ranges::find(token, ':') - token.begin();
      if (colon == 0 || colon + 1 >= token.size()) continue;
      std::string_view name = token.substr(0, colon);
      std::string_view value = token.substr(colon + 1);
      if (has_names_last_) std::swap(name, value);
      Tally* tally = find(name, tokens++);
      if (tally == nullptr) continue;
      ++tally->in_line;
      if (!tally->is_expected) note_value(value, tally->use);
    }
    for (Tally* tally : std::span(order_).first(tokens)) {
      if (tally == nullptr || tally->in_line == 0) continue;
      const int64_t count = std::exchange(tally->in_line, 0);
      SlotUse& use = tally->use;
      use.fewest = std::min(use.fewest, count);
      use.most = std::max(use.most, count);
      if (count <= kWidestFeature) use.longest_list = std::max(use.longest_list, count);
    }
  }

  bool has_names_last_;
  std::map<std::string, Tally, std::less<>> tallies_;
  std::vector<Tally*> order_;
  size_t most_names_ = 0;
};

}  // namespace

SlotSurvey survey_slots(FileSystem& file_system, ThreadTeam& team, std::vector<DataFile> files,
                        const SurveyRequest& request) {
  std::deque<Surveyor> surveyors;
  for (int i = 0; i < std::min(team.size(), kMostSurveyors); ++i) {
    surveyors.emplace_back(request);
  }
  const auto is_seen = [&](const std::string& name) {
    return std::ranges::any_of(surveyors, [&](const Surveyor& one) { return one.has_seen(name); });
  };
  BlockReader reader(file_system, std::move(files), {});
  while (request.reads_everything || !std::ranges::all_of(request.sought, is_seen)) {
    size_t ready = 0;
    while (ready < surveyors.size() && reader.next(surveyors[ready].block)) ++ready;
    if (ready == 0) break;
    team.run([&](Share share) {
      if (std::cmp_less(share.index, ready)) surveyors[share.index].read_block();
    });
  }
  SlotSurvey survey;
  for (const Surveyor& surveyor : surveyors) surveyor.add_to(survey);
  const size_t expected = std::ranges::count_if(request.expected, is_seen);
  survey.has_too_many_names = survey.slots.size() > expected + SlotSurvey::kMostNames;
  return survey;
}

}  // namespace scull
