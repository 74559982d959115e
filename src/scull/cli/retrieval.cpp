#include "scull/base/log.h"
#include "scull/base/stopwatch.h"
#include "scull/checkpoint/find_model.h"
#include "scull/cli/commands.h"
#include "scull/cli/named_model.h"
#include "scull/cli/output.h"
#include "scull/job/remote_config.h"
#include "scull/job/scoring_options.h"
#include "scull/retrieval/indexing.h"

namespace scull::cli {
namespace {

/// What `index` and `retrieve` start from.
struct RetrievalSetting {
  explicit RetrievalSetting(const Arguments& given)
      : arguments(given),
        saved(open_saved_model(any_file_system(), arguments.model)),
        context(any_file_system(), scoring_options("", arguments.overrides).runtime) {
    if (context.runtime.precision == Precision::kFloat64) {
      fail("retrieval works in float32, and runner.precision is float64");
    }
  }

  DataPass pass(const std::string& path) const {
    return options_for(arguments, saved.manifest(), path).data;
  }

  const Arguments& arguments;
  SavedModel saved;
  Context context;
};

}  // namespace

void index_items(const Arguments& arguments) {
  const Stopwatch stopwatch;
  use_remote_overrides(arguments.overrides, arguments.model);
  RetrievalSetting setting(arguments);
  const IndexArguments& given = arguments.indexing;
  retrieval::IndexRequest request{.id_column = given.id_column, .out = arguments.out};
  if (!arguments.data.empty()) request.catalogue = setting.pass(arguments.data);
  if (!given.users.empty()) request.users = setting.pass(given.users);
  if (given.is_graph) request.kind = {given.links, given.breadth};
  const retrieval::IndexReport report = make_index(setting.context, setting.saved, request);

  Json result{{"index", request.out},
              {"model", setting.saved.folder()},
              {"digest", setting.saved.digest()},
              {"kind", given.is_graph ? "hnsw" : "exact"},
              {"items", report.items},
              {"width", report.width},
              {"seconds", stopwatch.seconds()}};
  std::string text = fmt::format("{}: {} items of {}, with {} numbers each", request.out,
                                 report.items, setting.saved.folder(), report.width);
  if (report.recall) {
    result["recall"] = *report.recall;
    result["queries"] = report.queries;
    text += fmt::format("; recall@{} against an exact search is {:.4f}, for {} {}",
                        retrieval::kRecallDepth, *report.recall, report.queries,
                        request.users ? "users" : "items as queries. --users measures real ones");
  }
  arguments.json ? print_json(result) : print_text(text + "\n");
}

void retrieve_items(const Arguments& arguments) {
  const bool to_file = arguments.predict.out != kStandardStream;
  if (arguments.json && !to_file)
    fail("--json needs --out, since the items take up standard output");
  use_remote_overrides(arguments.overrides, arguments.model);
  RetrievalSetting setting(arguments);
  const Report report =
      retrieval::retrieve(setting.context, setting.saved, setting.pass(arguments.data),
                          arguments.retrieving, arguments.predict);
  if (to_file) log::info("wrote the items of {} users to {}", report.rows, arguments.predict.out);
  if (arguments.json) print_json(to_json(report));
}

}  // namespace scull::cli
