#include <algorithm>
#include <cmath>

#include "scull/base/output_file.h"
#include "scull/cli/commands.h"
#include "scull/cli/output.h"
#include "scull/data/synthetic.h"
#include "scull/engine/metrics/measurement.h"
#include "scull/engine/progress.h"
#include "scull/job/scoring_options.h"
#include "scull/remote/any_file_system.h"

namespace scull::cli {

void generate(const Arguments& arguments) {
  constexpr int64_t kRowsPerThread = 2048;
  struct Piece {
    std::string text;
    std::vector<float> probabilities;
    std::vector<float> labels;
    double loss_sum = 0;
  };

  const std::string path =
      join_path(arguments.out, fmt::format("generated-{}.txt", arguments.kind));
  OutputFile file(any_file_system(), path);
  file.write(synthetic_header(arguments.kind));
  ThreadTeam team(scoring_options(path, arguments.overrides).runtime.threads);
  std::vector<Piece> pieces(team.size());
  Measurement best(Task::kBinary, {});
  {
    Progress progress({.label = "generate"});
    for (int64_t round = 0; best.running().rows() < arguments.rows; ++round) {
      const int64_t first = best.running().rows();
      const int64_t count = std::min(kRowsPerThread * team.size(), arguments.rows - first);
      team.run([&](Share share) {
        Piece piece;
        const Range rows = share.of(count);
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          const SyntheticClick click =
              synthesize_row(arguments.kind, arguments.seed, first + row, piece.text);
          piece.probabilities.push_back(static_cast<float>(click.probability));
          piece.labels.push_back(click.label ? 1 : 0);
          piece.loss_sum -= std::log(click.label ? click.probability : 1 - click.probability);
        }
        pieces[share.index] = std::move(piece);
      });
      for (const Piece& piece : pieces) {
        file.write(piece.text);
        best.add(
            {.scores = piece.probabilities, .labels = piece.labels, .loss_sum = piece.loss_sum});
      }
      progress.batch_done(
          {round, count, 0,
           static_cast<double>(best.running().rows()) / static_cast<double>(arguments.rows)});
    }
  }
  file.commit();

  const MetricValues values = best.finish().metrics;
  if (arguments.json) {
    return print_json({{"file", path},
                       {"rows", best.running().rows()},
                       {"best_auc", values.at("auc")},
                       {"best_logloss", values.at("logloss")}});
  }
  print_text(fmt::format("{}: {} rows; the best possible model has auc {:.6f} and logloss {:.6f}\n",
                         path, best.running().rows(), values.at("auc"), values.at("logloss")));
}

}  // namespace scull::cli
