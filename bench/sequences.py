"""The accuracy of textcnn on TREC's questions, and of din, dien and bst on Amazon Beauty.

For the latter, each of a user's reviews but the first is a row with the label 1, whose history is
the reviews before it. An item that the user never reviewed gives a second row with the label 0. The
last review tests, and the one before it validates.
"""

import argparse
import gzip
import json
import random
import statistics
import sys
import tempfile
from pathlib import Path

from bench.program import ROOT, SHARED_DATA, WORK, scull_json

# Where the configs of examples/amazon-beauty-clicks look for it.
CLICKS = WORK / "amazon-beauty-clicks"
TREC_GOAL = 0.87
# Each with its config, its overrides and its metric. dnn takes the mean of the history.
RUNS = {
    "textcnn": ("text-trec/textcnn.yaml", [], "accuracy"),
    "dnn": ("amazon-beauty-clicks/din.yaml", ["model=dnn"], "auc"),
    **{name: (f"amazon-beauty-clicks/{name}.yaml", [], "auc") for name in ("din", "dien", "bst")},
}


def write_clicks(source: Path, folder: Path) -> None:
    attributes = json.loads(
        gzip.decompress((source / "Beauty_item2attributes.json.gz").read_bytes())
    )
    # An item's attributes are its brand, if known, and then its categories, down to the finest.
    kind_of = {item: str(names[-1]) for item, names in attributes.items()}
    catalogue = sorted(kind_of)
    draws = random.Random(1)
    parts: dict[str, list[str]] = {"train": [], "valid": [], "test": []}
    for line in gzip.decompress((source / "Beauty.txt.gz").read_bytes()).decode().splitlines():
        items = line.split()[1:]
        for time in range(1, len(items)):
            while (other := draws.choice(catalogue)) in items:
                pass
            history = f"{'|'.join(items[:time])},{'|'.join(kind_of[i] for i in items[:time])}"
            part = {1: "test", 2: "valid"}.get(len(items) - time, "train")
            for label, item in enumerate([other, items[time]]):
                parts[part].append(f"{label},{item},{kind_of[item]},{history}\n")
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in parts.items():
        header = "label,item,category,history,categories\n"
        (folder / f"{name}.csv").write_text(header + "".join(lines))


def measure(name: str, seed: int, overrides: list[str]) -> float:
    config, own, metric = RUNS[name]
    with tempfile.TemporaryDirectory() as folder:
        keys = [f"runner.model_save_path={folder}", *own, *overrides]
        arguments = ["-m", ROOT / "examples" / config, "--seed", seed, "--threads", 1]
        return float(scull_json("run", *arguments, "-o", *keys)["metrics"][metric])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(RUNS)}; by default all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("-o", dest="overrides", nargs="+", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    if unknown := set(options.models) - set(RUNS):
        parser.error(f"no such model: {', '.join(unknown)}")
    names = options.models or list(RUNS)
    if names != ["textcnn"]:
        write_clicks(SHARED_DATA / "amazon-beauty", CLICKS)

    print("| Model | Metric | Mean | By seed |\n| --- | --- | --- | --- |")
    means = {}
    for name in names:
        values = [measure(name, seed + 1, options.overrides) for seed in range(options.seeds)]
        means[name] = statistics.mean(values)
        by_seed = ", ".join(f"{value:.4f}" for value in values)
        print(f"| {name} | {RUNS[name][2]} | {means[name]:.4f} | {by_seed} |", flush=True)
    if means.get("textcnn", 1) < TREC_GOAL:
        sys.exit(f"textcnn is below its goal of {TREC_GOAL}")


if __name__ == "__main__":
    main()
