"""Times DeepFM as built in, as examples/python_model/deepfm.py and as examples/cpp_model."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from bench.cases import BATCH_SIZE, CASES
from bench.program import ROOT, SCULL, generate, run_command, scull_json, work_folder

EXAMPLES = ROOT / "examples"


def build_cpp_example(folder: Path, source: Path = EXAMPLES / "cpp_model") -> Path:
    """Installs the library into the folder, and returns the program that is built against that."""
    installed, built = folder / "installed", folder / "cpp_model"
    for arguments in (
        ["--install", SCULL.parent.parent, "--prefix", installed],
        ["-S", source, "-B", built, f"-DCMAKE_PREFIX_PATH={installed}"],
        ["--build", built],
    ):
        output_of("cmake", *arguments)
    return built / "my_scull"


def output_of(*command: object) -> str:
    return run_command(*command).stdout


def write_criteo_config(path: Path, data: Path) -> Path:
    numbers = [str(column) for column in range(2, 15)]
    ids = [str(column) for column in range(15, 41)]
    features = [
        {"name": numbers, "type": "number", "transform": "log1p"},
        {"name": ids, "type": "id"},
    ]
    columns = {"format": "csv", "separator": "tab", "header": False}
    config = {
        "data": {**columns, "label": "1", "features": features},
        "runner": {"train_data_dir": str(data), "train_batch_size": BATCH_SIZE, "report": False},
        "hyper_parameters": CASES["deepfm"].hyper_parameters,
    }
    path.write_text(json.dumps(config))
    return path


def measure(program: Path, model: object, config: Path) -> dict[str, Any]:
    """One epoch, as a whole command."""
    with tempfile.TemporaryDirectory(dir=config.parent) as out:
        keys = [f"model={model}", f"runner.model_save_path={out}"]
        start = time.perf_counter()
        result = json.loads(output_of(program, "train", "-m", config, "--json", "-o", *keys))
        seconds = time.perf_counter() - start
        digest = scull_json("inspect", out)["digest"]
    return {"seconds": seconds, "rate": result["rows_per_second"], "digest": digest}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many counts")
    options = parser.parse_args()

    with work_folder() as folder:
        data = generate(folder, options.rows, "criteo-raw")
        config = write_criteo_config(folder / "config.yaml", data)
        ways: dict[str, tuple[Path, object]] = {
            "Built in": (SCULL, "deepfm"),
            "Python": (SCULL, EXAMPLES / "python_model" / "deepfm.py"),
            "C++": (build_cpp_example(folder), "my_deepfm"),
        }
        runs: dict[str, list[dict[str, Any]]] = {way: [] for way in ways}
        for _ in range(options.rounds):
            for way, (program, model) in ways.items():
                runs[way].append(measure(program, model, config))

    def median(way: str, figure: str) -> float:
        return float(statistics.median(run[figure] for run in runs[way]))

    print("| DeepFM | Rows/s | Of built in | Whole command, s | Weights |\n|" + " --- |" * 5)
    for way in ways:
        is_same = {run["digest"] for run in runs[way]} == {runs["Built in"][0]["digest"]}
        rate = median(way, "rate")
        print(
            f"| {way} | {rate:,.0f} | {rate / median('Built in', 'rate'):.2f} "
            f"| {median(way, 'seconds'):.2f} | {'the same bits' if is_same else 'differ'} |"
        )


if __name__ == "__main__":
    main()
