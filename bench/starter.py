"""Trains what `scull init` writes for public data, with no edit, and scores the test rows."""

import argparse
import gzip
import random
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.program import scull_json


@dataclass(frozen=True)
class DataSet:
    train: str
    label: str
    goal: float | None
    test: str = ""
    """Without a test file, the first `train_rows` train and the rest test."""
    train_rows: int = 0
    has_header: bool = True
    is_sorted: bool = False
    metric: str = "auc"


DATA_SETS = {
    "adult": DataSet("adult/adult.data.gz", "15", 0.915, "adult/adult.test.gz"),
    "frappe": DataSet("frappe/train.rebuilt.csv.gz", "label", 0.97, "frappe/test.csv.gz"),
    "criteo-mod10k": DataSet(
        "criteo-mod10k/*.tsv.gz", "1", 0.755, train_rows=70_000, has_header=False
    ),
    "avazu": DataSet("avazu/train.head.csv.gz", "click", 0.705, train_rows=8000),
    "housing-california": DataSet(
        "housing-california/housing.csv.gz",
        "median_house_value",
        None,
        train_rows=16_512,
        is_sorted=True,
        metric="rmse",
    ),
}


def files_of(data_set: DataSet, root: Path, folder: Path) -> tuple[Path, Path]:
    source = next(root.glob(data_set.train))
    if data_set.test:
        return source, root / data_set.test
    rows = [row + b"\n" for row in gzip.decompress(source.read_bytes()).splitlines()]
    header = rows.pop(0) if data_set.has_header else b""
    if data_set.is_sorted:
        random.Random(0).shuffle(rows)
    (folder / "train.txt").write_bytes(header + b"".join(rows[: data_set.train_rows]))
    (folder / "test.txt").write_bytes(header + b"".join(rows[data_set.train_rows :]))
    return folder / "train.txt", folder / "test.txt"


def result_of(data_set: DataSet, root: Path, *arguments: object) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train, test = files_of(data_set, root.resolve(), folder)
        config, output = folder / "config.yaml", folder / "output"
        scull_json("init", train, "--label", data_set.label, "--out", config)
        scull_json("train", "-m", config, "-o", f"runner.model_save_path={output}", *arguments)
        return float(scull_json("eval", output, test)["metrics"][data_set.metric])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a subfolder for each data set")
    parser.add_argument("--seeds", type=int, default=2, help="how many besides the default one")
    options = parser.parse_args()
    missed = []
    print("| Data | Metric | Goal | Scull | Other seeds |\n| --- | --- | --- | --- | --- |")
    for name, data_set in DATA_SETS.items():
        result = result_of(data_set, options.data)
        others = [result_of(data_set, options.data, "--seed", n + 1) for n in range(options.seeds)]
        shown = "{:.4f}" if data_set.goal else "{:,.0f}"
        cells = [name, data_set.metric, str(data_set.goal or ""), shown.format(result)]
        print(f"| {' | '.join(cells)} | {', '.join(map(shown.format, others))} |", flush=True)
        if data_set.goal and result < data_set.goal:
            missed.append(name)
    if missed:
        sys.exit(f"below the goal: {', '.join(missed)}")


if __name__ == "__main__":
    main()
