#include "scull/process/user_code.h"

#include <algorithm>

#include "scull/base/error.h"
#include "scull/base/log.h"
#include "scull/base/stopwatch.h"
#include "scull/base/text.h"

namespace scull {
namespace {

/// Python interrupts code whose time is up, and then has this long to say where. Also for ending.
constexpr double kGraceSeconds = 10;

/// So that a set of strings has the same order in every run.
Subprocess::Options with_fixed_hashes() {
  Subprocess::Options options;
  options.environment["PYTHONHASHSEED"] = "0";
  return options;
}

std::string_view first_word(std::string_view text) {
  text = trim(text);
  return text.substr(0, text.find_first_of(" \t;#"));
}

/// `from a import b, c` gives `a.b` and `a.c`.
std::vector<std::string> imports_of(std::string_view line) {
  constexpr std::string_view kImport = "import ";
  line = trim(line);
  const size_t list = line.starts_with("from ") ? line.find(" import ") + 1 : 0;
  if (!line.substr(list).starts_with(kImport)) return {};
  const std::string prefix = list == 0 ? "" : std::string(first_word(line.substr(5))) + ".";
  std::vector<std::string> names;
  for (const std::string_view item : split(line.substr(list + kImport.size()), ',')) {
    names.push_back(prefix + std::string(first_word(item)));
  }
  return names;
}

}  // namespace

UserCode::UserCode(const std::string& module, std::string name, double seconds)
    : name_(std::move(name)), seconds_(seconds), worker_(module, name_, with_fixed_hashes()) {}

UserCode::~UserCode() {
  if (is_at_work_) return;
  try {
    if (!worker_.has_news(0)) worker_.send({{"end", true}}, {}, kGraceSeconds);
    if (worker_.process().wait(kGraceSeconds)) return;
    log::warn("{} was killed, since it still ran {} s after its work", name_, kGraceSeconds);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is killed either way.
  }
}

Message UserCode::receive(double seconds) {
  const Stopwatch silence;
  try {
    return worker_.receive(seconds);
  } catch (const InputError&) {
    is_at_work_ = silence.seconds() >= seconds;
    throw;
  }
}

nlohmann::json UserCode::ask(nlohmann::json request, std::string_view bytes,
                             const std::function<Message(const Message&)>& answer) {
  const double limit = seconds_ + kGraceSeconds;
  request["seconds"] = seconds_;
  is_at_work_ = true;
  worker_.send(request, bytes, limit);
  for (const Stopwatch stopwatch; stopwatch.seconds() < limit;) {
    Message message = receive(limit);
    if (message.body.contains("done")) {
      is_at_work_ = false;
      return std::move(message.body);
    }
    if (!answer) fail("{} wrote into Scull's channel", name_);
    const Message reply = answer(message);
    worker_.send(reply.body, reply.bytes, limit);
  }
  fail("{} has not finished within {} s", name_, seconds_);
}

bool imports_module(std::string_view source, std::string_view module) {
  const auto is_within = [&](const std::string& name) {
    return (name + ".").starts_with(std::string(module) + ".");
  };
  return std::ranges::any_of(split(without_bom(source), '\n'), [&](std::string_view line) {
    return std::ranges::any_of(imports_of(line), is_within);
  });
}

}  // namespace scull
