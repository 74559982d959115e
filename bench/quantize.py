"""Trains recipes of examples/frappe, and measures what smaller tables save and cost.

ONNX Runtime scores the test rows with each file, and scikit-learn measures the AUC.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from sklearn.metrics import roc_auc_score

from bench.frappe import PUBLISHED
from bench.program import ROOT, SHARED_DATA, scull_json

TEST_ROWS = SHARED_DATA / "frappe" / "test.csv.gz"
# For int8.
LARGEST_SHARE = 0.5
LARGEST_COST = 0.0005


def auc_of(path: Path) -> float:
    """Frappe's ids are whole numbers, so they go in as they are."""
    rows: Any = np.genfromtxt(TEST_ROWS, np.int64, delimiter=",", names=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    inputs = {port.name: rows[port.name][:, None].copy() for port in session.get_inputs()}
    return float(roc_auc_score(rows["label"], session.run(["score"], inputs)[0].ravel()))


def compare(model: str, folder: Path, overrides: list[str]) -> bool:
    """Prints a row per type, and returns whether int8 meets its goals."""
    config = ROOT / "examples" / "frappe" / f"{model}.yaml"
    keys = [f"runner.model_save_path={folder / model}", *overrides]
    saved = scull_json("train", "-m", config, "-o", *keys)["model"]
    path = folder / "model.onnx"
    whole_bytes = scull_json("export", saved, "--onnx", path)["bytes"]
    whole_auc = auc_of(path)
    print(f"| {model} | float32 | | | {whole_bytes:,} | {whole_auc:.6f} | |")
    meets_goals = True
    for kind in ("float16", "int8"):
        result = scull_json("export", saved, "--onnx", path, "--quantize", kind)
        sizes = result["quantization"]
        share = sizes["table_bytes"] / sizes["float32_table_bytes"]
        auc = auc_of(path)
        print(
            f"| {model} | {kind} | {sizes['table_bytes']:,} | {share:.1%} | {result['bytes']:,} "
            f"| {auc:.6f} | {auc - whole_auc:+.6f} |",
            flush=True,
        )
        if kind == "int8":
            meets_goals = share <= LARGEST_SHARE and whole_auc - auc < LARGEST_COST
    return meets_goals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["fm", "deepfm"], help=", ".join(PUBLISHED))
    parser.add_argument("-o", dest="overrides", nargs="+", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    if unknown := set(options.models) - set(PUBLISHED):
        parser.error(f"there is no recipe for {', '.join(unknown)}")
    if not TEST_ROWS.exists():
        sys.exit(f"{TEST_ROWS} is missing")
    print("| Model | Tables | Their bytes | Of float32's | The file's bytes | Test AUC | Change |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        met = [compare(model, Path(folder), options.overrides) for model in options.models]
    if not all(met):
        sys.exit("a goal is missed")


if __name__ == "__main__":
    main()
