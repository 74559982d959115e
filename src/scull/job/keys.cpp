#include "scull/job/keys.h"

#include <algorithm>
#include <set>

#include "scull/base/text.h"
#include "scull/data/column_format.h"
#include "scull/data/example_source.h"
#include "scull/job/cluster_config.h"
#include "scull/job/data_config.h"
#include "scull/job/fine_tuning_config.h"
#include "scull/job/key_builders.h"
#include "scull/job/online_config.h"
#include "scull/job/optimizer_config.h"
#include "scull/job/own_code.h"
#include "scull/job/reader_config.h"
#include "scull/job/recall_config.h"
#include "scull/job/remote_config.h"
#include "scull/job/supervision_config.h"
#include "scull/job/table_parameters.h"

namespace scull {
namespace {

using namespace keys;  // NOLINT(google-build-using-namespace): this file is all keys

/// Those that have registered themselves, and those that are read in other ways.
std::string_view format_names() {
  static const std::string kNames = [] {
    std::set<std::string> names{"criteo-slot", "feat-slot", std::string(kImageFormat),
                                std::string(kTableFormat)};
    for (const auto& registered : {Registry<Format>::names(), Registry<ColumnFormat>::names(),
                                   Registry<ExampleFormat>::names()}) {
      names.insert(registered.begin(), registered.end());
    }
    return join({names.begin(), names.end()}, " ");
  }();
  return kNames;
}

// `model` and the `data` keys shape the weights too. They join a run's identity once resolved,
// since a folder's or a reader's name may imply them.
std::vector<Key> working_keys() {
  return {
      text("model", kOperational, "",
           "A built-in model, or a [Python file](own-models.md). Without it, the name of the "
           "config's folder, or in the 1.8 dialect that of `phase.model`."),
      choice("data.format", kOperational, "", format_names(),
             "The format of the data files; `criteo-slot` and `feat-slot` mean `slot`. Without it "
             "the reader's name decides. With it no reader is looked at. Parquet is known by its "
             "content."),
      choice("data.hash", kOperational, "", "xxh32 python2",
             "How `criteo-raw` turns tokens into ids; `xxh32` unless the reader's name implies the "
             "other. PaddleRec's sample slot files were made with `python2`."),
      integer("data.hash_buckets", kOperational, "", {1, 1e11},
              "The number of ids that `criteo-raw` hashes into; 1000001 if not given."),

      integer("runner.epochs", kOperational, "1", {1, 1e6},
              "Passes over the training data. Raising it continues a finished run."),
      integer("runner.seed", kShapesWeights, "12345", {},
              "Decides the first weights, shuffling, sampling and dropout. `--seed` sets it."),
      integer("runner.max_bad_rows", kOperational, "0", {},
              "How many bad rows one pass may skip. They are counted in `rows_rejected`."),

      integer("runner.checkpoint_every_steps", kOperational, "0", {},
              "Also save within an epoch, every this many steps. 0 is never."),
      real("runner.checkpoint_every_seconds", kOperational, "600", {},
           "Also save within an epoch, this long after the last save. 0 is never."),
      integer("runner.keep_checkpoints", kOperational, "0", {},
              "Keep only this many of the newest epochs, and the best. 0 keeps all."),
      choice("runner.device", kOperational, "cpu", "cpu gpu",
             "`gpu` insists on [a GPU](gpu.md), and is an error without one."),
      {.name = "runner.selected_gpus",
       .role = kOperational,
       .help = "The numbers of the GPUs, such as `\"0,1\"`. Each takes a batch of its own in "
               "every step. If not given, those of `FLAGS_selected_gpus`, or else 0."},
      real("runner.gpu_table_mb", kOperational, "", {0, 1e9},
           "What tables may take on each GPU, with the optimiser's state; half of its memory if "
           "not given. Those that do not fit stay on the host."),
      choice(
          "runner.precision", kShapesWeights, "float32", "float32 tf32 bfloat16 float64",
          "`bfloat16` rounds the operands of large products, where the processor has that type, "
          "and so does `tf32` on a GPU. `float64` runs the slow reference back end, for checking."),
      {.name = kTableParametersKey,
       .role = kOperational,
       .help = "[PaddleRec's rules for hashed tables](tables.md#table-parameters), by table."},
      integer("runner.threads", kOperational, "", kThreads,
              "Compute threads; all cores if not given. `--threads` sets it."),
  };
}

std::vector<Key> dialect2_working_keys() {
  return {
      text("runner.train_data_dir", kOperational, "",
           "A file, folder or glob, relative to the config's folder."),
      text("runner.test_data_dir", kOperational, "",
           "The same, for scoring. Without it, `run` only trains."),
      text("runner.train_reader_path", kOperational, "",
           "The reader module beside the config. If it is absent or one of PaddleRec's own, "
           "Scull's parser reads the data. [Any other](readers.md) is run."),
      text("runner.infer_reader_path", kOperational, "", "The same, for scoring."),
      integer("runner.train_batch_size", kShapesWeights, "512", kBatchSize, "Rows per step."),
      integer("runner.infer_batch_size", kOperational, "512", kBatchSize, "Rows scored at once."),
      text("runner.model_save_path", kOperational, "model_output",
           "The run's folder, relative to the working directory. Epoch `e` is saved in its "
           "subfolder `e`."),
      text(
          "runner.model_init_path", kShapesWeights, "",
          "A saved model, [PaddleRec's weights](importing.md), or a safetensors file with the same "
          "names and shapes, to take the first weights from."),
      text("runner.warmup_model_path", kShapesWeights, "",
           "The same, with a saved model's optimiser state and step count."),
      flag("runner.use_fleet", kOperational, "false",
           "The mode `collective`, on a [cluster](clusters.md)."),
      text("runner.infer_load_path", kOperational, "",
           "The folder whose models are scored, which PaddleRec may have saved; `model_save_path` "
           "if not given."),
      integer("runner.infer_start_epoch", kOperational, "", {0, 1e6},
              "The first epoch to score. Without this key and the next, the best model is scored."),
      integer("runner.infer_end_epoch", kOperational, "", {0, 1e6},
              "One past the last epoch to score."),
      flag("runner.use_inference", kOperational, "false",
           "Also save each epoch as an [inference model](embedding.md#inference-models), in "
           "`rec_inference` under `model_save_path`."),
      texts("runner.save_inference_feed_varnames", kOperational,
            "The inputs of that model; all that it needs if not given."),
      texts("runner.save_inference_fetch_varnames", kOperational,
            "Its outputs; `score` if not given."),
      flag("runner.use_save_data", kOperational, "false",
           "Write the last scored batch's scores to `result.npy` in the working directory."),

      flag("runner.use_gpu", kOperational, "false",
           "Use a GPU, or with a warning the CPU if there is none. `device` overrides it."),
      flag("runner.use_xpu", kOperational, "false", "If true, a warning."),
      flag("runner.use_npu", kOperational, "false", "Likewise."),
      choice("runner.reader_type", kOperational, "DataLoader",
             "dataloader recdataset queuedataset inmemorydataset",
             "All of them stream. It decides whether `pipe_command` and `thread_num` count."),
      integer("runner.thread_num", kOperational, "", kThreads,
              "With `QueueDataset` or `InmemoryDataset`, the default of `threads`."),
      integer("runner.print_interval", kOperational, "", {1},
              "Away from a terminal, log a line every this many batches; every ten seconds if not "
              "given."),
      flag("runner.dataset_debug", kOperational, "false",
           "After training, log the time that each operator took."),
  };
}

Key form_key(Form fallback, Key::Role role = kShapesWeights) {
  return choice(kFormKey, role, fallback == Form::k18 ? "1.8" : "2.x", "2.x 1.8",
                "Which of PaddleRec's two versions of the model is built; in the 1.8 dialect, "
                "`1.8` if not given. No effect with `data.features`.");
}

std::vector<Key> unavailable_keys() {
  return {
      {.name = "runner.init_model_path",
       .role = kUnavailable,
       .help = "offline inference (training starts from model_init_path)"},
      flag("runner.need_dump", kUnavailable, "", "dumps of activations"),
  };
}

std::vector<Key> keys_without_effect() {
  return without_effect(
      {"runner.use_auc", "runner.auc_num", "runner.inference", "runner.split_file_list",
       "runner.example_count_method", "runner.dump_fields_path", "runner.dump_fields",
       "runner.dump_param", "runner.model_path", "runner.days", "runner.pass_per_day",
       "runner.test_thread_num", "runner.test_batch_size", "runner.word_count_dict_path",
       "runner.word_id_dict_path", "runner.batches_per_epoch",
       "hyper_parameters.optimizer.strategy", "hyper_parameters.distributed_embedding"});
}

}  // namespace

const std::vector<Key>& shared_keys() {
  static const std::vector<Key> kAll = joined({working_keys(),
                                               data_keys(),
                                               loader_keys(),
                                               remote_keys(),
                                               dataset_slot_keys(),
                                               {form_key(Form::k2x)},
                                               optimizer_keys(),
                                               supervision_keys(),
                                               ranking_keys(),
                                               fine_tuning_keys(),
                                               cluster_keys(),
                                               own_code_keys()});
  return kAll;
}

const std::vector<Key>& dialect2_keys() {
  static const std::vector<Key> kAll = joined({dialect2_working_keys(), pipe_keys(), online_keys(),
                                               unavailable_keys(), keys_without_effect()});
  return kAll;
}

const std::vector<Key>& common_keys() {
  static const std::vector<Key> kAll = joined({shared_keys(), dialect2_keys()});
  return kAll;
}

std::vector<Key> keys_for(const ModelDefinition& model, Form form,
                          const std::vector<Key>& of_dialect) {
  const bool has_forms = model.form_18.exists();
  std::vector<Key> keys{has_forms ? form_key(form) : form_key(Form::k2x, kNoEffect)};
  if (form == Form::k18) std::ranges::copy(model.form_18.keys, std::back_inserter(keys));
  keys = joined({keys, model.keys, of_dialect, shared_keys()});
  for (const std::string& other : Registry<ModelDefinition>::names()) {
    const ModelDefinition& definition = *Registry<ModelDefinition>::find(other);
    for (const std::vector<Key>* of_form : {&definition.keys, &definition.form_18.keys}) {
      for (const Key& key : *of_form) keys.push_back({.name = key.name, .role = kNoEffect});
    }
  }
  return keys;
}

Form read_form(const ConfigNode& root, Form fallback) {
  ConfigNode deciding{.kind = ConfigNode::Kind::kMap};
  std::vector<Key> keys = common_keys();
  keys.insert(keys.begin(), form_key(fallback));
  for (ConfigNode& node : flatten(root)) {
    if (node.key == kFormKey || node.key == "data.features" || node.key == "data.format") {
      deciding.children.push_back(std::move(node));
    }
  }
  const Settings settings(deciding, keys);
  return settings.text(kFormKey) == "1.8" && !has_features(settings) ? Form::k18 : Form::k2x;
}

}  // namespace scull
