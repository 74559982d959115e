"""Each ranking model's test AUC on Frappe, from `scull init` with no edit."""

import argparse
import tempfile
from pathlib import Path

from bench.program import SHARED_DATA, scull_json

FRAPPE = SHARED_DATA / "frappe"
MODELS = [
    "logistic_regression",
    "fm",
    "ffm",
    "nfm",
    "afm",
    "dnn",
    "wide_deep",
    "deepfm",
    "xdeepfm",
    "dcn",
    "dcn_v2",
    "pnn",
    "fibinet",
    "autoint",
    "dlrm",
    "finalmlp",
    "slot_dnn",
]


def auc_of(model: str, data: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        config, output = Path(folder, "config.yaml"), Path(folder, "output")
        train = data / "train.rebuilt.csv.gz"
        scull_json("init", train, "--label", "label", "--model", model, "--out", config)
        keys = (f"runner.model_save_path={output}", "runner.report=false")
        scull_json("train", "-m", config, "--threads", 1, "-o", *keys)
        return float(scull_json("eval", output, data / "test.csv.gz")["metrics"]["auc"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=MODELS)
    parser.add_argument("--data", type=Path, default=FRAPPE, help="the folder of Frappe's files")
    options = parser.parse_args()
    print("| Model | AUC |\n| --- | --- |")
    for model in options.models:
        print(f"| {model} | {auc_of(model, options.data):.4f} |", flush=True)


if __name__ == "__main__":
    main()
