#include "scull/serve/serve.h"

#include <algorithm>
#include <cstdlib>

#include "scull/base/text.h"
#include "scull/cli/commands.h"
#include "scull/cli/output.h"
#include "scull/job/remote_config.h"
#include "scull/job/scoring_options.h"

namespace scull::cli {
namespace {

std::string serving_token(const std::string& file) {
  const char* variable = std::getenv("SCULL_SERVE_TOKEN");
  if (file.empty() && variable == nullptr) return "";
  std::string token(trim(file.empty() ? variable : local_file_system().read_all(file)));
  if (token.empty() || !std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    fail("{} must hold one word of ASCII, such as from `openssl rand -hex 24`",
         file.empty() ? "SCULL_SERVE_TOKEN" : file);
  }
  return token;
}

void add_index(const std::string& argument, std::vector<serve::ModelSource>& models) {
  const size_t equals = argument.find('=');
  auto model = std::ranges::find(models, argument.substr(0, equals), &serve::ModelSource::name);
  const bool is_named = equals != std::string::npos && model != models.end();
  if (!is_named && models.size() > 1) {
    fail("--index {}: with several models, say whose it is, as NAME=FILE", quote(argument));
  }
  if (!is_named) model = models.begin();
  if (!model->index.empty()) fail("--index is given twice for {}", model->name);
  model->index = is_named ? argument.substr(equals + 1) : argument;
  if (model->index.empty()) fail("--index {} names no file", quote(argument));
}

std::vector<serve::ModelSource> model_sources(const ServeArguments& given) {
  if (!given.names.empty() && given.names.size() != given.paths.size()) {
    fail("there are {} models and {} names. Give each a --name, in the same order, or none",
         given.paths.size(), given.names.size());
  }
  std::vector<serve::ModelSource> models;
  for (const std::string& path : given.paths) {
    std::string_view plain = path;
    while (plain.size() > 1 && plain.ends_with('/')) plain.remove_suffix(1);
    models.push_back({given.names.empty() ? base_name(plain) : given.names[models.size()], path});
  }
  for (const std::string& index : given.indexes) add_index(index, models);
  return models;
}

}  // namespace

void serve_models(const Arguments& arguments) {
  const ServeArguments& given = arguments.serving;
  use_remote_overrides(arguments.overrides, given.paths[0]);
  const Runtime runtime = scoring_options("", arguments.overrides).runtime;
  if (runtime.precision != Precision::kFloat32) fail("the server scores only in float32");
  if (runtime.gpu.wish != GpuRequest::Wish::kNone) fail("the server scores only on the CPU");
  serve::ServeOptions options = given.options;
  options.models = model_sources(given);
  options.token = serving_token(given.token_file);
  options.threads = runtime.threads;
  serve::serve(options, [&](const serve::Listening& at) {
    if (arguments.json)
      return print_json({{"http", at.http}, {"grpc", at.grpc}, {"models", at.models}});
    for (const std::string& name : at.models) {
      print_text(
          fmt::format("{0}: http://{1}/v2/models/{0}, and gRPC on {2}\n", name, at.http, at.grpc));
    }
  });
}

}  // namespace scull::cli
