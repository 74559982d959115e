"""Trains one epoch on a sample of Criteo's logs, and compares test AUC with PaddleRec's."""

import argparse
import gzip
import sys
import tempfile
from pathlib import Path

from bench.cases import BATCH_SIZE, CASES, Case
from bench.program import scull_json, write_config

TRAIN_ROWS = 70_000
ALLOWED_SHORTFALL = 0.005


def split(data: Path, folder: Path) -> None:
    lines = gzip.decompress(data.read_bytes()).splitlines(keepends=True)
    (folder / "train.tsv").write_bytes(b"".join(lines[:TRAIN_ROWS]))
    (folder / "test.tsv").write_bytes(b"".join(lines[TRAIN_ROWS:]))


def auc_of(case: Case, folder: Path, *arguments: object) -> float:
    with tempfile.TemporaryDirectory() as output:
        runner = {
            "train_data_dir": "train.tsv",
            "test_data_dir": "test.tsv",
            "train_batch_size": BATCH_SIZE,
            "model_save_path": output,
        }
        config = write_config(folder / "config.yaml", case.model, runner, case.hyper_parameters)
        result = scull_json("run", "-m", config, "-o", "data.format=criteo-raw", *arguments)
    return float(result["metrics"]["auc"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="criteo-mod10k.tsv.gz")
    parser.add_argument("--seeds", type=int, default=5, help="how many besides the default one")
    options = parser.parse_args()
    missed = []
    print("| Model | PaddleRec | Scull | Other seeds |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        split(options.data, folder)
        for title, case in CASES.items():
            if case.paddlerec_auc is None:
                continue
            auc = auc_of(case, folder)
            others = [auc_of(case, folder, "--seed", seed + 1) for seed in range(options.seeds)]
            spread = f"{min(others):.4f} to {max(others):.4f}" if others else ""
            print(f"| {title} | {case.paddlerec_auc} | {auc:.4f} | {spread} |", flush=True)
            if auc < case.paddlerec_auc - ALLOWED_SHORTFALL:
                missed.append(title)
    if missed:
        sys.exit(f"more than {ALLOWED_SHORTFALL} below PaddleRec: {', '.join(missed)}")


if __name__ == "__main__":
    main()
