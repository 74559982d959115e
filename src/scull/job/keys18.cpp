// The keys that only the 1.8 dialect has. `runner`, `phase` and `dataset` stand for one item each.

#include "scull/job/key_builders.h"
#include "scull/job/keys.h"

namespace scull {
namespace {

using namespace keys;  // NOLINT(google-build-using-namespace): this file is all keys

std::vector<Key> working_keys18() {
  constexpr Bounds kInterval{-1, 1e9};
  return {
      text("workspace", kOperational, "",
           "Replaces `{workspace}` in every value. It is relative to the working directory, and "
           "`paddlerec.a.b` means PaddleRec's folder `a/b`."),
      texts("mode", kOperational, "The runners to run, in order."),
      flag("debug", kOperational, "false",
           "After each runner's work, log the time that each operator took."),
      real("hyper_parameters.reg", kOperational, "", {},
           "Under SGD, an L2 penalty on every weight that is no bias. Under other optimisers it is "
           "a model's own key, or has no effect."),

      text("runner.name", kOperational, "", "What `mode` and `-o` call the runner."),
      choice("runner.class", kOperational, "train", "train infer local_cluster_train cluster_train",
             "The third starts a [local cluster](clusters.md). The last trains only under `mpirun` "
             "or with role variables."),
      choice("runner.distribute_strategy", kOperational, "async", "sync async half_async geo",
             "This dialect's name for `sync_mode`."),
      integer("train.strategy.mode.push_num", kOperational, "", {1}, "Its name for `geo_step`."),
      texts("runner.phases", kOperational, "The phases to run, in this order; all if not given."),
      text("runner.init_model_path", kShapesWeights, "",
           "In training, a saved model to take the weights, the optimiser's state and the step "
           "count from. In scoring, the saved model, or a folder of them. "
           "[PaddleRec's weights](importing.md) serve too."),
      text("runner.save_checkpoint_path", kOperational, "",
           "The run's folder. Without it no checkpoint is saved."),
      integer("runner.save_checkpoint_interval", kOperational, "-1", kInterval,
              "Save after every so many epochs, and after the last. -1 is every epoch."),
      text("runner.save_inference_path", kOperational, "",
           "A folder for [inference models](embedding.md#inference-models)."),
      integer("runner.save_inference_interval", kOperational, "-1", kInterval,
              "The same, for those."),
      texts("runner.save_inference_feed_varnames", kOperational,
            "Their inputs. They are saved only if this list and the next are not empty."),
      texts("runner.save_inference_fetch_varnames", kOperational, "Their outputs."),
      text("runner.save_step_path", kOperational, "",
           "A folder for models named `epoch_E_batch_B`."),
      integer("runner.save_step_interval", kOperational, "-1", kInterval,
              "Save there after each batch whose number in the epoch, from 0, is a multiple of "
              "this. Below 1 is never."),
      integer("runner.print_interval", kOperational, "20", {1},
              "Away from a terminal, log a line every this many batches."),
      text("runner.runner_result_dump_path", kOperational, "",
           "A JSON file for each batch's results. Training appends `_epoch_E` to the name."),

      text("phase.name", kOperational, "", "What `runner.phases` and `-o` call the phase."),
      text("phase.model", kOperational, "",
           "A `model.py` that is [written for Scull](own-models.md), absent or PaddleRec's own; or "
           "the name of a built-in model."),
      text("phase.dataset_name", kOperational, "", "The dataset to read."),
      integer("phase.thread_num", kOperational, "", kThreads,
              "With a `DataLoader`, it multiplies the training batch. With a `QueueDataset`, it is "
              "the default of `threads`."),
      integer("phase.gradient_scale_strategy", kShapesWeights, "0", {0, 2},
              "The gradients of those `thread_num` batches are averaged (0) or summed (1). 2 is an "
              "error."),
      flag("phase.shuffle_filelist", kShapesWeights, "false",
           "Train on the files in a new order in each epoch, which the seed decides."),

      text("dataset.name", kOperational, "",
           "What `phase.dataset_name` and `-o` call the dataset."),
      choice("dataset.type", kOperational, "DataLoader", "dataloader queuedataset",
             "Both stream. It only decides what `thread_num` means."),
      integer("dataset.batch_size", kShapesWeights, "512", kBatchSize,
              "Rows per step, or scored at once."),
      text("dataset.data_path", kOperational, "",
           "A file, a glob, or a folder, which is searched in depth. After `paddlerec::` it is "
           "within PaddleRec's tree."),
      text("dataset.data_converter", kOperational, "",
           "A Python reader, for a dataset without slots. If it is absent or one of PaddleRec's "
           "own, Scull's parser reads the data. [Any other](readers.md) is run."),
      text("dataset.reader_class_name", kOperational, "Reader", "The class in that file."),
  };
}

}  // namespace

const std::vector<Key>& dialect18_keys() {
  static const std::vector<Key> kAll = joined(
      {working_keys18(), without_effect({"runner.load_vars", "dataset.word_count_dict_path",
                                         "dataset.word_id_dict_path", "dataset.word_ngrams_path",
                                         "hyper_parameters.optimizer.strategy",
                                         "hyper_parameters.distributed_embedding"})});
  return kAll;
}

}  // namespace scull
