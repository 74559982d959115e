// Parses the command line, calls one command, and turns its outcome into an exit status.

#include "scull/cli/main.h"

#include <openssl/crypto.h>
#include <CLI/CLI.hpp>
#include <array>
#include <csignal>
#include <functional>
#include <new>

#include "scull/backend/cpu/instruction_set.h"
#include "scull/base/log.h"
#include "scull/base/text.h"
#include "scull/cli/commands.h"
#include "scull/cli/output.h"
#include "scull/data/synthetic.h"
#include "scull/job/keys.h"

namespace scull::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "scull " SCULL_VERSION);
    app_.require_subcommand(1);
    add_init();
    add_config(add_command("check", "Show how a config reads its data, without training", check))
        ->required();
    add_job_command("run", "Train, then score the test data", true, true);
    add_job_command("train", "Train, or resume training", true, false);
    add_job_command("infer", "Score the config's test data with saved models", false, true);
    add_submission();
    add_scoring_commands();
    add_export();
    add_serve();
    add_index();
    add_retrieve();
    add_decode();
    add_import_paddle();
    add_generate();
    add_bench();
    CLI::App& inspecting = add_command("inspect", "Verify a saved model and describe it", inspect);
    add_model(inspecting)->required();
    app_.add_subcommand("keys", "Print the reference of config keys")->callback([] {
      print_text(key_reference());
    });
  }

  int execute(int argc, char** argv) {
    if (argc > 1 && argv[1][0] != '-') {
      const auto is_named = [&](const CLI::App* command) { return command->get_name() == argv[1]; };
      if (app_.get_subcommands(is_named).empty()) {
        fail("this version of Scull has no command {}. `scull --help` lists those that it has",
             quote(argv[1]));
      }
    }
    // An unset shell variable must not pass for an option that was left out.
    if (std::any_of(argv + 1, argv + argc,
                    [](const char* argument) { return *argument == '\0'; })) {
      fail("one of the arguments is empty");
    }
    arguments_.words.assign(argv + 1, argv + argc);
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ExtrasError& error) {
      fail("{}. See --help; a glob for DATA needs quotes", error.what());
    } catch (const CLI::ParseError& error) {
      if (std::string_view(error.what()) == "--config_yaml is required") {
        fail("a config is required. Put -m before it, as in `scull {} -m {}`", argv[1],
             argc > 2 && argv[2][0] != '-' ? argv[2] : "CONFIG");
      }
      return app_.exit(error) == 0 ? 0 : kWrongInput;
    }
    return status_;
  }

 private:
  CLI::App& add_command(const std::string& name, const std::string& help,
                        const std::function<void(const Arguments&)>& command) {
    CLI::App& app = *app_.add_subcommand(name, help);
    app.add_flag("--json", arguments_.json, "Print the result as one JSON object");
    app.callback([this, command] {
      if (!threads_.empty()) arguments_.overrides.push_back("runner.threads=" + threads_);
      if (!seed_.empty()) arguments_.overrides.push_back("runner.seed=" + seed_);
      command(arguments_);
    });
    app.add_option("--threads", threads_, "Compute threads; all cores by default")->type_name("N");
    return app;
  }

  void add_overrides(CLI::App& app) {
    app.add_option("-o,--opt", arguments_.overrides, "Override config keys, as in runner.epochs=2")
        ->type_name("KEY=VALUE");
    app.add_option("--seed", seed_, "Short for -o runner.seed=N")->type_name("N");
  }

  CLI::Option* add_config(CLI::App& app) {
    add_overrides(app);
    return app.add_option("-m,--config_yaml", arguments_.config, "The config file")
        ->type_name("CONFIG");
  }

  CLI::Option* add_model(CLI::App& app) {
    return app.add_option("MODEL", arguments_.model,
                          "A saved model, or a run's folder for its best");
  }

  CLI::Option* add_model_or_onnx(CLI::App& app) {
    CLI::Option* model =
        add_model(app)->description("A saved model, a run's folder for its best, or an .onnx file");
    app.add_option("--provider", arguments_.provider, "ONNX Runtime's, for an .onnx file")
        ->needs(model)
        ->type_name("NAME");
    return model;
  }

  void add_job_command(const std::string& name, const std::string& help, bool trains, bool infers) {
    CLI::App& app = add_command(
        name, help, [=](const Arguments& arguments) { run(arguments, trains, infers); });
    add_config(app)->required();
    if (!trains) return;
    app.add_flag("--fresh", arguments_.fresh, "Move the output folder's run aside and start again");
    app.add_option_function<std::string>(
           "--warm-start", [this](const std::string& model) { arguments_.warm_start = model; },
           "Start a new run from what matches in MODEL, or in the output folder's best model")
        ->expected(0, 1)
        ->type_name("[MODEL]");
    add_backend(app,
                "A backend.yaml, with a cluster's FLAGS_ keys or to submit a cluster_train by");
  }

  CLI::Option* add_backend(CLI::App& app, const std::string& help) {
    return app.add_option("-b,--backend", arguments_.backend, help)->type_name("BACKEND");
  }

  void add_submission() {
    CLI::App& app = add_command("submit", "Start a job on MPI or Kubernetes", submit_job);
    add_config(app)->required();
    add_backend(app, "The backend.yaml that describes the cluster")->required();
    CLI::Option* dry =
        app.add_flag("--dry-run", arguments_.is_dry_run, "Only print what would be applied or run");
    app.add_flag("--wait", arguments_.waits, "Stay until the job ends, and exit as it does")
        ->excludes(dry);

    CLI::App& job =
        *app_.add_subcommand("job", "Follow or stop a submitted job")->require_subcommand(1);
    for (const auto& [verb, help] :
         {std::pair("status", "Show how far it is"), std::pair("logs", "Print its logs"),
          std::pair("stop", "Have it save and stop")}) {
      CLI::App& command = *job.add_subcommand(verb, help);
      command.add_flag("--json", arguments_.json, "Print the result as one JSON object");
      add_backend(command, "The backend.yaml that it was submitted with")->required();
      command.callback([this, name = std::string(verb)] { control_job(arguments_, name); });
    }
    // What a submitted job's machines run. The empty group hides it from the help.
    CLI::App& node = *job.add_subcommand("node")->group("");
    node.add_option("STEP", node_step_)
        ->required()
        ->check(CLI::IsMember({"stage", "run", "collect", "pod"}));
    node.add_option("--rank", node_rank_);
    node.callback([this] { status_ = job_node(node_step_, node_rank_); });
  }

  void add_scoring_commands() {
    CLI::App& evaluating = add_command("eval", "Measure a saved model on labelled data", eval);
    CLI::App& predicting = add_command("predict", "Write a score per row, as CSV", predict);
    for (CLI::App* app : {&evaluating, &predicting}) {
      add_model_or_onnx(*app)->required();
      add_data_to_score(*app);
    }
    evaluating
        .add_option("--scores", arguments_.scores,
                    "Measure these scores, or ais_bench's in a folder, instead of the model's")
        ->type_name("PATH");
    evaluating
        .add_option("--labels", arguments_.labels, "A label for each row, where rows hold none")
        ->type_name("FILE");
    evaluating.add_option("--group", arguments_.group, "Measure the AUC within each value's rows")
        ->type_name("COLUMN");
    evaluating.add_option("--by", arguments_.segments, "Also measure the rows of each value")
        ->type_name("COLUMN");
    predicting.add_option("--score-name", arguments_.predict.score_name, "The score's header")
        ->type_name("NAME");
    add_csv_output(predicting);
  }

  void add_data_to_score(CLI::App& app) {
    app.add_option("DATA", arguments_.data, "A file, folder or glob, or - for standard input")
        ->required();
    add_overrides(app);
    app.add_option("--reader", arguments_.reader, "Read the data through this reader of yours")
        ->type_name("FILE");
  }

  void add_csv_output(CLI::App& app) {
    PredictOptions& options = arguments_.predict;
    app.add_flag("--verbatim", options.verbatim, "Do not defuse cells that look like formulas");
    app.add_option("--keep", options.keep, "Copy these columns to the start of each line")
        ->type_name("COLUMN");
    app.add_option("--out", options.out, "Write here instead of to standard output")
        ->type_name("FILE");
  }

  /// With its default in the help.
  template <typename Number>
  static CLI::Option* add_number(CLI::App& app, const std::string& name, Number& value,
                                 double least, double most, const std::string& help) {
    return app.add_option(name, value, help)
        ->check(CLI::Range(static_cast<Number>(least), static_cast<Number>(most)).description(""))
        ->capture_default_str()
        ->type_name("N");
  }

  void add_serve() {
    CLI::App& app = add_command("serve", "Answer Open Inference requests", serve_models);
    ServeArguments& given = arguments_.serving;
    app.add_option("MODEL", given.paths, "A saved model, or a folder to watch for versions")
        ->required();
    app.add_option("--name", given.names, "For each MODEL; by default its folder's")
        ->allow_extra_args(false)
        ->type_name("NAME");
    app.add_option("--index", given.indexes, "Also retrieve from it, under the name NAME-retrieve")
        ->allow_extra_args(false)
        ->type_name("[NAME=]FILE");
    serve::ServeOptions& options = given.options;
    app.add_option("--host", options.host, "The address to listen on; the loopback by default")
        ->type_name("ADDRESS");
    add_number(app, "--http-port", options.http_port, 0, 65535, "0 takes any that is free");
    add_number(app, "--grpc-port", options.grpc_port, 0, 65535, "Likewise");
    app.add_option("--token-file", given.token_file, "Answer only those who have the token in it")
        ->type_name("FILE");
    add_number(app, "--poll-seconds", options.poll_seconds, 0.01, 1e6,
               "Between looks for versions");
    add_number(app, "--keep-versions", options.kept_versions, 1, 1000, "Of each model, in memory");
    serve::Limits& limits = options.limits;
    add_number(app, "--max-body-bytes", limits.body_bytes, 1000, 500e6, "Of a request");
    add_number(app, "--max-rows", limits.rows, 1, 1e7, "Candidates or items in a request");
    add_number(app, "--max-connections", limits.connections, 1, 1e6, "On each port");
    add_number(app, "--max-queue", limits.queue, 1, 1e6, "Requests that wait for a thread");
    add_number(app, "--timeout", limits.seconds, 0.1, 3600,
               "Seconds to send a request or take an answer");
    add_overrides(app);
  }

  void add_index() {
    CLI::App& app = add_command("index", "Embed a catalogue's items, for retrieval", index_items);
    IndexArguments& given = arguments_.indexing;
    add_model(app)->required();
    CLI::Option* catalogue = app.add_option("CATALOGUE", arguments_.data,
                                            "A row for each item, with the item's columns");
    app.add_option("--out", arguments_.out, "The file to write")->required()->type_name("INDEX");
    app.add_option("--id", given.id_column, "Names the items; by default that of their first id")
        ->needs(catalogue)
        ->type_name("COLUMN");
    CLI::Option* graph =
        app.add_flag("--hnsw", given.is_graph, "A graph, for a quick, inexact search");
    add_number(app, "--links", given.links, 4, 512, "Of each item in the graph")->needs(graph);
    add_number(app, "--breadth", given.breadth, 1, 1e5, "Candidates that a search keeps")
        ->needs(graph);
    app.add_option("--users", given.users, "Measure the graph's recall with these rows")
        ->needs(graph)
        ->type_name("DATA");
    add_overrides(app);
  }

  void add_retrieve() {
    CLI::App& app = add_command("retrieve", "Write each user's best items, as CSV", retrieve_items);
    retrieval::RetrieveRequest& request = arguments_.retrieving;
    add_model(app)->required();
    add_data_to_score(app);
    app.add_option("--index", request.index, "From `scull index`")->required()->type_name("INDEX");
    add_number(app, "-k,--top", request.count, 1, 1e7, "Items for each user");
    app.add_option("--exclude", request.exclude, "Leave out the items that this column lists")
        ->type_name("COLUMN");
    add_csv_output(app);
  }

  void add_decode() {
    CLI::App& app = add_command("decode", "Write each row's translation or tags", decode_rows);
    add_model(app)->required();
    add_data_to_score(app);
    add_number(app, "--beam", arguments_.beam.width, 1, 512, "Translations to follow at once");
    add_number(app, "--length-penalty", arguments_.beam.length_penalty, 0, 10,
               "The power of its length that a translation's log-probability is divided by");
    add_csv_output(app);
  }

  void add_init() {
    CLI::App& app = add_command("init", "Write a config for a data file", init);
    StarterRequest& request = arguments_.starter;
    app.add_option("DATA", request.data, "A file, folder or glob")->required();
    app.add_option("--label", request.label, "The column to predict: a name, or a number from 1")
        ->required()
        ->type_name("COLUMN");
    app.add_option("--model", request.model, "A built-in model; deepfm by default")
        ->type_name("NAME");
    app.add_option("--out", request.out, "The config to write, or - for standard output")
        ->required()
        ->type_name("CONFIG");
    app.add_flag("--force", arguments_.force, "Replace a config that exists");
    add_overrides(app);
  }

  void add_export() {
    CLI::App& app = add_command("export", "Write a saved model as an ONNX file", export_model);
    add_model(app)->required();
    onnx::ExportOptions& options = arguments_.exporting;
    app.add_option("--onnx", arguments_.onnx_path, "The file to write")
        ->required()
        ->type_name("FILE");
    app.add_option("--opset", options.opset, "ONNX's operator set; 11 by default")
        ->check(CLI::Range(onnx::kOldestOpset, onnx::kNewestOpset))
        ->type_name("N");
    app.add_option("--batch", options.batch, "Take exactly this many rows; any number by default")
        ->check(CLI::Range(int64_t{1}, int64_t{1} << 24))
        ->type_name("N");
    app.add_option("--max-len", options.list_width, "Fix the length of the slots that are lists")
        ->check(CLI::Range(int64_t{1}, kWidestFeature))
        ->type_name("N");
    const auto quantize = [&options](const std::string& type) {
      options.tables = type == "int8" ? onnx::TableType::kInt8 : onnx::TableType::kFloat16;
    };
    app.add_option_function<std::string>("--quantize", quantize, "Store the tables in this type")
        ->check(CLI::IsMember({"int8", "float16"}));
    app.add_option("--data", arguments_.data, "Labelled rows to measure the cost of --quantize on")
        ->type_name("DATA");
    app.add_option("--reader", arguments_.reader, "Read the data through this reader of yours")
        ->type_name("FILE");
    add_overrides(app);
    add_export_checks(app);
  }

  void add_export_checks(CLI::App& app) {
    verify::VerifyOptions& options = arguments_.verifying;
    CLI::Option* verifying =
        app.add_option("--verify", options.data, "Compare the file's scores on these rows")
            ->type_name("DATA");
    app.add_option("--tolerance", options.tolerance, "How far they may be off; 1e-5 by default")
        ->needs(verifying)
        ->type_name("X");
    app.add_option("--provider", options.providers, "ONNX Runtime's; all installed by default")
        ->needs(verifying)
        ->allow_extra_args(false)
        ->type_name("NAME");
    CLI::Option* target =
        app.add_option("--target", options.target,
                       "Write the file for ATC, and run that if it is installed")
            ->check(CLI::IsMember({"ascend"}))
            ->each([this](const std::string&) { arguments_.exporting.is_plain = true; });
    app.add_option("--soc-version", options.soc_version, "The chip; Ascend310P3 by default")
        ->needs(target)
        ->type_name("NAME");
    app.add_option("--verify-kit", options.kit, "Write what the device needs to score those rows")
        ->needs(verifying, target)
        ->type_name("DIR");
  }

  void add_import_paddle() {
    CLI::App& app =
        add_command("import-paddle", "Make a saved model of PaddleRec's weights", import_paddle);
    add_config(app)->required();
    app.add_option("PARAMS", arguments_.model,
                   "A .pdparams or .pdiparams file, an epoch's folder, or a run's for its newest")
        ->required();
    app.add_option("--out", arguments_.out, "The folder to make")->required()->type_name("MODEL");
  }

  void add_generate() {
    CLI::App& app = add_command("generate", "Write made-up data with a known best score", generate);
    app.add_option("KIND", arguments_.kind, "The format")
        ->required()
        ->check(CLI::IsMember(
            std::vector<std::string>(kSyntheticKinds.begin(), kSyntheticKinds.end())));
    app.add_option("--rows", arguments_.rows, "How many")
        ->required()
        ->check(CLI::Range(int64_t{1}, int64_t{1} << 40));
    app.add_option("--out", arguments_.out, "The folder to write into")
        ->required()
        ->type_name("DIR");
    app.add_option("--seed", arguments_.seed, "Another seed gives other rows with the same pattern")
        ->check(CLI::NonNegativeNumber);
  }

  void add_bench() {
    CLI::App& app =
        add_command("bench", "Time scoring with a saved model, or training with -m", bench);
    add_model_or_onnx(app);
    add_config(app);
    CLI::Option* seconds = app.add_option("--seconds", arguments_.seconds, "How long to measure")
                               ->check(CLI::Range(0.001, 86400.0));
    app.add_option("--loop", arguments_.loops, "Time so many calls of each batch size instead")
        ->check(CLI::Range(int64_t{1}, int64_t{100'000'000}))
        ->excludes(seconds)
        ->type_name("N");
    app.add_option("--batch", arguments_.bench_batches, "Rows per call; may be repeated")
        ->check(CLI::Range(int64_t{1}, int64_t{1} << 20))
        ->allow_extra_args(false)
        ->type_name("N");
  }

  CLI::App app_{"Scull trains and scores recommendation models.", "scull"};
  Arguments arguments_;
  std::string threads_;
  std::string seed_;
  std::string node_step_;
  std::optional<int> node_rank_;
  int status_ = 0;
};

int report(const char* message, int status) {
  log::set_status_line("");
  log::write("ERROR", message);
  return status;
}

void add_own_model(ModelDefinition model) {
  if (model.name.empty() || model.name != to_lower(model.name) || !model.build ||
      Registry<ModelDefinition>::find(model.name) != nullptr) {
    fail("the model {} needs a `build`, and a name in lower case that no other model has",
         quote(model.name));
  }
  model.is_own = true;
  Registry<ModelDefinition>::add(model);
}

}  // namespace

int main(int argc, char** argv, const std::vector<ModelDefinition>& own_models) {
  // A file size limit then fails the write like a full disk, instead of killing the process.
  (void)std::signal(SIGXFSZ, SIG_IGN);
  // gRPC's threads may still use OpenSSL while the process exits. Only its first call can say so.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  try {
    cpu::limit_instruction_set();
    for (const ModelDefinition& model : own_models) add_own_model(model);
    return CommandLine().execute(argc, argv);
  } catch (const InputError& error) {
    return report(error.what(), kWrongInput);
  } catch (const TransientError& error) {
    return report(error.what(), kWorthRetrying);
  } catch (const std::bad_alloc&) {
    return report("out of memory. Try a smaller batch or model", kFailed);
  } catch (const std::exception& error) {
    return report(error.what(), kFailed);
  }
}

}  // namespace scull::cli
