#include "scull/models/multitask/towers.h"
#include "scull/models/rank/ranker.h"

namespace scull::multitask::share_bottom_model {
namespace {

constexpr std::string_view kBottomSize = "hyper_parameters.bottom_size";
constexpr std::string_view kTowerCount = "hyper_parameters.tower_nums";

void build(const Settings& settings, Model& model) {
  const Towers towers(settings, model, settings.has(kTowerCount) ? kTowerCount : kTaskCount);
  const Value bottom = nn::hidden_layer("bottom", towers.row(), settings.integer(kBottomSize),
                                        rank::hidden_style(settings, nn::kXavier));
  towers.finish(std::vector(towers.count(), bottom));
}

const Registration<ModelDefinition> kModel{{
    .name = "share_bottom",
    .summary =
        "A shared bottom (Caruana, 1997): one hidden layer for all tasks, under a tower for each.",
    .paddlerec = "Fixed: the towers start at random, where equal weights made each one a single "
                 "unit. Changed: any number of tasks, one logit for each, and the exact "
                 "cross-entropy. Kept: unscaled numbers. PaddleRec's 2.x weights import.",
    .keys = tower_keys_with(
        kTaskCount,
        {
            rank::size_key(kBottomSize, "117", 1, 100000, "The width of the shared layer."),
            rank::size_key(kTowerCount, "", 1, 1000, "PaddleRec 1.8's name for `task_num`."),
        }),
    .build = build,
    .form_18 = {.auc_batches = 1},
}};

}  // namespace
}  // namespace scull::multitask::share_bottom_model
