"""Times the Python package on tables, beside the command on a CSV file of the same rows."""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import pyarrow.csv

import scull
from bench import criteo_csv
from bench.program import WORK, scull_json


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    rows = parser.parse_args().rows
    folder = WORK / "package"
    data = criteo_csv.write(folder, rows)
    config, saved = folder / "config.yaml", folder / "model"
    table = pyarrow.csv.read_csv(data)
    frame = table.to_pandas()

    def init_and_train() -> None:
        scull_json("init", data, "--label", "label", "--out", config, "--force")
        keys = ["runner.epochs=1", f"runner.model_save_path={folder / 'run'}"]
        shutil.rmtree(folder / "run", ignore_errors=True)
        scull_json("train", "-m", config, "-o", *keys)

    def fit(source: Any) -> scull.Model:
        return scull.fit(source, "label", epochs=1, verbose=False)

    model = fit(table)
    model.save(saved)
    cases: dict[str, Callable[[], object]] = {
        "scull init and train, CSV": init_and_train,
        "fit, Arrow": lambda: fit(table),
        "fit, pandas": lambda: fit(frame),
        "scull predict, CSV": lambda: scull_json("predict", saved, data, "--out", folder / "s.csv"),
        "predict, Arrow": lambda: model.predict(table),
        "predict, pandas": lambda: model.predict(frame),
    }
    for name, work in cases.items():
        print(f"{name:28} {rows / seconds(work, 3):10,.0f} rows/s")
    one = table[:1]
    print(
        f"{'predict, one Arrow row':28} {1e3 * seconds(lambda: model.predict(one), 200):10.2f} ms"
    )
    for code in "pass", "import scull; scull.fit":
        line = [sys.executable, "-c", code]
        taken = seconds(lambda: subprocess.run(line, check=True), 9)  # noqa: B023
        print(f"{'python: ' + code:28} {1e3 * taken:7.0f} ms")


if __name__ == "__main__":
    main()
