#include "scull/serve/service.h"

#include <unistd.h>

#include <fstream>

#include "scull/base/text.h"
#include "scull/dist/token.h"

namespace scull::serve {
namespace {

constexpr MetricsPage::Family kQueueLength{"scull_queue_length", "gauge",
                                           "Requests that wait for a compute thread."};
constexpr MetricsPage::Family kMemory{"process_resident_memory_bytes", "gauge",
                                      "The server's resident memory."};

/// A thread takes further requests that are waiting until it has this much. Beyond that, a larger
/// batch is hardly quicker for each row, and would only keep the first request waiting.
constexpr int64_t kEnoughRows = 64;
constexpr int64_t kEnoughBytes = 1 << 20;

double resident_bytes() {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return static_cast<double>(resident * getpagesize());
}

}  // namespace

void Claim::grow_to(int64_t bytes) {
  constexpr int64_t kSmallBody = 1 << 16;
  const int64_t more = bytes - kSmallBody - bytes_;
  if (more <= 0) return;
  bytes_ += more;
  const int64_t held = service_.held_bytes_ += more;
  if (held <= service_.limits().held_bytes()) return;
  release();
  refuse(Status::kUnavailable, "the server holds its limit of {} bytes of requests. Try again",
         service_.limits().held_bytes());
}

void Claim::release() { service_.held_bytes_ -= std::exchange(bytes_, 0); }

struct Service::Task {
  Waiting waiting;  // Without a call once that is answered.
  RequestMetrics* metrics = nullptr;
  InferRequest request;
  std::shared_ptr<const Version> version;
  Endpoint* endpoint = nullptr;
  std::unique_ptr<RequestRows> rows;
  RowScorer::Errand errand;
  RowScorer* scorer = nullptr;  // Null once it is scored.
};

Service::Service(const Repository& repository, const ServeOptions& options)
    : repository_(repository), options_(options) {
  try {
    for (int thread = 0; thread < options.threads; ++thread) {
      threads_.emplace_back([this, thread] { work(thread); });
    }
  } catch (const std::system_error&) {
    stop();
    throw;
  }
}

void Service::check_token(std::string_view authorization) const {
  constexpr std::string_view kScheme = "bearer ";
  const std::string& token = options_.token;
  if (token.empty()) return;
  if (to_lower(authorization.substr(0, kScheme.size())) == kScheme &&
      dist::is_same_token(trim(authorization.substr(kScheme.size())), token)) {
    return;
  }
  refuse(Status::kUnauthorized, "this server needs its token, as `Authorization: Bearer TOKEN`");
}

void Service::submit(std::shared_ptr<Call> call) {
  {
    const std::scoped_lock lock(mutex_);
    if (is_stopped_) refuse(Status::kUnavailable, "the server is stopping");
    if (std::ssize(queue_) >= limits().queue) {
      refuse(Status::kUnavailable, "the queue has its limit of {} requests. Try again",
             limits().queue);
    }
    queue_.push_back({std::move(call)});
  }
  changed_.notify_one();
}

std::string Service::metrics() const {
  MetricsPage page;
  repository_.report(page);
  unnamed_.report("", page);
  page.add(kMemory, {}, resident_bytes());
  const std::scoped_lock lock(mutex_);
  page.add(kQueueLength, {}, static_cast<double>(queue_.size()));
  return page.text();
}

void Service::stop() {
  std::deque<Waiting> left;
  {
    const std::scoped_lock lock(mutex_);
    is_stopped_ = true;
    left.swap(queue_);
  }
  changed_.notify_all();
  for (const Waiting& waiting : left) {
    waiting.call->refuse({Status::kUnavailable, "the server is stopping"});
  }
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
}

Service::Waiting Service::take(bool waits) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !waits || is_stopped_ || !queue_.empty(); });
  if (queue_.empty()) return {};
  Waiting first = std::move(queue_.front());
  queue_.pop_front();
  return first;
}

void Service::work(int thread) {
  while (true) {
    std::deque<Task> tasks;
    for (int64_t rows = 0, bytes = 0; rows < kEnoughRows && bytes < kEnoughBytes;) {
      Waiting waiting = take(tasks.empty());
      if (!waiting.call) break;
      Task& task = tasks.emplace_back(Task{std::move(waiting)});
      prepare(task, thread);
      rows += std::max<int64_t>(task.rows ? task.rows->count() : 0, 1);
      for (const Tensor& input : task.request.inputs) bytes += input.bytes() + kCacheLine;
    }
    if (tasks.empty()) return;
    for (const Task& task : tasks) {
      if (task.scorer != nullptr) score_together(*task.scorer, tasks);
    }
  }
}

void Service::score_together(RowScorer& scorer, std::deque<Task>& tasks) {
  std::vector<Task*> together;
  std::vector<RowScorer::Errand*> errands;
  for (Task& task : tasks) {
    if (task.scorer != &scorer) continue;
    task.scorer = nullptr;
    together.push_back(&task);
    errands.push_back(&task.errand);
  }
  try {
    scorer.score(errands);
    for (Task* task : together) conclude(*task);
  } catch (const std::exception&) {
    for (Task* task : together) give_up(*task);
  }
}

void Service::prepare(Task& task, int thread) {
  task.metrics = &unnamed_;
  try {
    task.request = task.waiting.call->decode();
    const Repository::Entry& entry = repository_.find(task.request.model.name);
    task.metrics = &entry.metrics();
    task.version = entry.version(task.request.model);
    task.endpoint = &task.version->endpoint(entry.role);
    task.rows = task.endpoint->rows_of(task.request);
    task.errand.rows = task.rows.get();
    task.scorer = &task.endpoint->scorer(thread);
  } catch (const std::exception&) {
    give_up(task);
  }
}

void Service::conclude(Task& task) {
  try {
    if (!task.errand.fault.empty()) throw InputError(task.errand.fault);
    const int64_t rows = task.rows->count();
    InferResponse response{{task.request.model.name, task.version->source.name},
                           task.version->digest};
    response.outputs =
        task.endpoint->outputs_of(task.request, rows, std::move(task.errand.results));
    task.metrics->count_answer(rows, task.waiting.age.seconds());
    task.waiting.call->answer(task.request, response);
    task.waiting.call.reset();
  } catch (const std::exception&) {
    give_up(task);
  }
}

/// Only while an exception is being handled.
void Service::give_up(Task& task) {
  if (!task.waiting.call) return;
  const Refusal refusal = current_refusal();
  task.metrics->count_refusal(refusal.status);
  std::exchange(task.waiting.call, nullptr)->refuse(refusal);
}

}  // namespace scull::serve
