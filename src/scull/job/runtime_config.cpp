#include "scull/job/runtime_config.h"

#include <algorithm>

#include "scull/base/environment.h"
#include "scull/base/log.h"
#include "scull/base/machine.h"
#include "scull/base/text.h"

namespace scull {
namespace {

constexpr std::string_view kCardsKey = "runner.selected_gpus";

std::vector<int> parse_cards(const std::vector<std::string_view>& words, const std::string& where) {
  constexpr int64_t kMostCards = 1024;
  std::vector<int> cards;
  for (const std::string_view word : words) {
    const int64_t number = parse_integer(trim(word)).value_or(-1);
    if (number < 0 || number >= kMostCards || std::ranges::count(cards, number) > 0) {
      fail("{} must list distinct numbers of GPUs, such as \"0,1\", but has {}", where,
           quote(word));
    }
    cards.push_back(static_cast<int>(number));
  }
  return cards;
}

std::vector<int> read_cards(const Settings& settings) {
  if (const ConfigNode* node = settings.node(kCardsKey)) {
    if (node->kind == ConfigNode::Kind::kScalar) {
      return parse_cards(split(node->text, ','), settings.where(kCardsKey));
    }
    std::vector<std::string_view> words;
    words.reserve(node->children.size());
    for (const ConfigNode& child : node->children) words.emplace_back(child.text);
    if (words.empty()) words.emplace_back();
    return parse_cards(words, settings.where(kCardsKey));
  }
  constexpr const char* kVariable = "FLAGS_selected_gpus";
  if (settings.given(kCardsKey)) return {0};
  const std::string listed = environment_value(kVariable, "0");
  return parse_cards(split(listed, ','), kVariable);
}

GpuRequest read_gpu_request(const Settings& settings, std::string_view gpu_flag) {
  GpuRequest request;
  if (settings.text("runner.device") == "gpu") {
    request = {GpuRequest::Wish::kRequired, settings.where("runner.device")};
  } else if (!gpu_flag.empty() && settings.flag(gpu_flag) && !settings.given("runner.device")) {
    request = {GpuRequest::Wish::kIfUsable, settings.where(gpu_flag)};
  } else {
    if (settings.node(kCardsKey) != nullptr) {
      log::warn_once(settings.where(kCardsKey) + " has no effect without device: gpu");
    }
    return request;
  }
  try {
    request.cards = read_cards(settings);
  } catch (const InputError& error) {
    if (request.wish == GpuRequest::Wish::kRequired) throw;
    log::warn("{}. GPU 0 stands for them", error.what());
  }
  if (constexpr std::string_view kTables = "runner.gpu_table_mb"; settings.has(kTables)) {
    request.table_bytes = static_cast<int64_t>(settings.real(kTables) * 1e6);
  }
  return request;
}

}  // namespace

Runtime read_runtime(const Settings& settings, int64_t default_threads, std::string_view gpu_flag) {
  const int64_t threads =
      settings.has("runner.threads") ? settings.integer("runner.threads") : default_threads;
  Runtime runtime{.threads = threads > 0 ? static_cast<int>(threads) : available_cores(),
                  .takes_all_cores = threads == 0,
                  .precision_where = settings.where("runner.precision"),
                  .gpu = read_gpu_request(settings, gpu_flag)};
  const std::string& precision = settings.text("runner.precision");
  if (precision == "float64") runtime.precision = Precision::kFloat64;
  if (precision == "bfloat16") runtime.precision = Precision::kBfloat16;
  if (precision == "tf32") runtime.precision = Precision::kTf32;
  return runtime;
}

}  // namespace scull
