"""Trains the configs of examples/amazon-beauty, and holds their test metrics to their goals."""

import argparse
import statistics
import sys
import tempfile

from bench.program import ROOT, scull_json

METRICS = ("sampled_hr@10", "sampled_ndcg@10", "hr@10", "ndcg@10")
GOALS = {
    "sasrec": {"sampled_hr@10": 0.46, "sampled_ndcg@10": 0.31},
    "gru4rec": {"sampled_hr@10": 0.40},
}


def measure(model: str, seed: int, overrides: list[str]) -> dict[str, float]:
    config = ROOT / "examples" / "amazon-beauty" / f"{model}.yaml"
    with tempfile.TemporaryDirectory() as output:
        keys = [f"runner.model_save_path={output}", *overrides]
        result = scull_json("run", "-m", config, "--threads", 1, "--seed", seed, "-o", *keys)
    metrics = {name: float(result["metrics"][name]) for name in METRICS}
    print(f"{model}, seed {seed}: {metrics} after {result['rows']:,} rows", file=sys.stderr)
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(GOALS)}; by default both")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("-o", dest="overrides", nargs="+", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    if unknown := set(options.models) - set(GOALS):
        parser.error(f"no such model: {', '.join(unknown)}")

    print(f"| Model | {' | '.join(METRICS)} |\n|{' --- |' * (1 + len(METRICS))}")
    missed = []
    for model in options.models or GOALS:
        runs = [measure(model, seed + 1, options.overrides) for seed in range(options.seeds)]
        means = {name: statistics.mean(run[name] for run in runs) for name in METRICS}
        print(f"| {model} | {' | '.join(f'{mean:.4f}' for mean in means.values())} |", flush=True)
        missed += [f"{model}'s {name}" for name, goal in GOALS[model].items() if means[name] < goal]
    if missed:
        sys.exit(f"below its goal: {', '.join(missed)}")


if __name__ == "__main__":
    main()
