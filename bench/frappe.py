"""Trains the recipes in examples/frappe, and compares mean test AUC with the BARS leaderboard."""

import argparse
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from bench.program import ROOT, scull_json

# The mean of five runs where BARS gives one, and otherwise its listed figure.
PUBLISHED = {
    "lr": 0.9356,
    "fm": 0.9671,
    "deepfm": 0.9840,
    "xdeepfm": 0.9841,
    "dcn": 0.9834,
    "dcn_v2": 0.9838,
    "finalmlp": 0.9861,
    "autoint": 0.9831,
}
# An AutoInt run has several times the arithmetic of any other, so it runs only when named.
DEFAULT_MODELS = [model for model in PUBLISHED if model != "autoint"]
ALLOWED_SHORTFALL = 0.001


def auc_of(model: str, seed: int, overrides: list[str]) -> float:
    config = ROOT / "examples" / "frappe" / f"{model}.yaml"
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as output:
        keys = [f"runner.model_save_path={output}", *overrides]
        result = scull_json("run", "-m", config, "--threads", 1, "--seed", seed, "-o", *keys)
    auc = float(result["metrics"]["auc"])
    seconds = time.monotonic() - start
    rows = result["rows"]
    print(f"{model}, seed {seed}: AUC {auc:.5f} after {rows:,} rows, {seconds:.0f} s", flush=True)
    return auc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(PUBLISHED))
    parser.add_argument("--seeds", type=int, default=3, help="runs per model")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, of one thread each")
    parser.add_argument("-o", dest="overrides", nargs="+", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    models = options.models or DEFAULT_MODELS
    if unknown := [model for model in models if model not in PUBLISHED]:
        parser.error(f"there is no recipe for {', '.join(unknown)}")
    if options.seeds < 1 or options.jobs < 1:
        parser.error("--seeds and --jobs must be at least 1")

    seeds = range(1, options.seeds + 1)
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = {m: [pool.submit(auc_of, m, s, options.overrides) for s in seeds] for m in models}

    missed = []
    print("\n| Model | Published | Scull, mean | Runs |\n| --- | --- | --- | --- |")
    for model, futures in runs.items():
        aucs = [future.result() for future in futures]
        mean = statistics.mean(aucs)
        each = ", ".join(f"{auc:.4f}" for auc in aucs)
        print(f"| {model} | {PUBLISHED[model]:.4f} | {mean:.4f} | {each} |")
        if mean < PUBLISHED[model] - ALLOWED_SHORTFALL:
            missed.append(model)
    if missed:
        sys.exit(f"more than {ALLOWED_SHORTFALL} below the published AUC: {', '.join(missed)}")


if __name__ == "__main__":
    main()
