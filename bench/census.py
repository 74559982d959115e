"""Trains the configs in examples/census, and compares each task's test AUC with its goal."""

import argparse
import gzip
import sys
import tempfile
from pathlib import Path

from bench.program import ROOT, SHARED_DATA, scull_json

DATA = SHARED_DATA / "census-income" / "census-income.test.gz"
TRAIN_ROWS = 80_000
MODELS = ("share_bottom", "mmoe", "ple")
GOALS = {"income": 0.94, "marital": 0.99}


def split(data: Path, folder: Path) -> None:
    lines = gzip.decompress(data.read_bytes()).splitlines(keepends=True)
    (folder / "train.csv").write_bytes(b"".join(lines[:TRAIN_ROWS]))
    (folder / "test.csv").write_bytes(b"".join(lines[TRAIN_ROWS:]))


def aucs_of(model: str, folder: Path, seed: int) -> dict[str, float]:
    config = ROOT / "examples" / "census" / f"{model}.yaml"
    keys = [f"runner.{part}_data_dir={folder / part}.csv" for part in ("train", "test")]
    keys.append(f"runner.model_save_path={folder / model / str(seed)}")
    result = scull_json("run", "-m", config, "--threads", 1, "--seed", seed, "-o", *keys)
    return {task: result["metrics"][f"auc_{task}"] for task in GOALS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=DATA, help=DATA.name)
    parser.add_argument("--seeds", type=int, default=3, help="runs per model")
    options = parser.parse_args()
    missed = set()
    print("| Model | Income | Marital |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        split(options.data, Path(name))
        for model in MODELS:
            runs = [aucs_of(model, Path(name), seed + 1) for seed in range(options.seeds)]
            cells = [", ".join(f"{run[task]:.4f}" for run in runs) for task in GOALS]
            print(f"| {model} | {' | '.join(cells)} |", flush=True)
            missed |= {model for run in runs for task in GOALS if run[task] < GOALS[task]}
    if missed:
        sys.exit(f"below a goal: {', '.join(sorted(missed))}")


if __name__ == "__main__":
    main()
