"""Measures the peak memory of `scull run` on one million rows and on ten million."""

import json
import os
import subprocess
import sys
from pathlib import Path

from bench.cases import BATCH_SIZE, CASES, Case
from bench.program import SCULL, generate, work_folder, write_config

ALLOWANCE_MB = 150
RUNS = {1_000_000: ("xdeepfm", "xdeepfm-big", "deepfm"), 10_000_000: ("xdeepfm",)}


def measure(case: Case, data: Path, folder: Path) -> tuple[float, float, float]:
    """Megabytes of tables with their optimiser state, peak megabytes, and rows per second."""
    runner = {
        "train_data_dir": data,
        "test_data_dir": data,
        "train_batch_size": BATCH_SIZE,
        "model_save_path": folder / "output",
    }
    config = write_config(folder / "config.yaml", case.model, runner, case.hyper_parameters)
    command = [str(SCULL), "run", "-m", str(config), "--json"]
    with (folder / "result.json").open("w") as out:
        process = subprocess.Popen(command, stdout=out, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError(f"{' '.join(command)} failed")
    manifest = json.loads((folder / "output" / "0" / "manifest.json").read_text())
    tables = [w["shape"] for w in manifest["model"]["graph"]["weights"] if w["kind"] == "table"]
    adam_bytes_per_weight = 12
    return (
        sum(rows * width for rows, width in tables) * adam_bytes_per_weight / 1e6,
        usage.ru_maxrss * 1024 / 1e6,
        json.loads((folder / "result.json").read_text())["rows_per_second"],
    )


def main() -> None:
    print("| Model | Rows | Tables and state, MB | Peak, MB | Rows/s |\n|" + " --- |" * 5)
    worst = 0.0
    for rows, names in RUNS.items():
        with work_folder() as data_folder:
            data = generate(data_folder, rows)
            for name in names:
                with work_folder() as folder:
                    tables, peak, rate = measure(CASES[name], data, folder)
                print(
                    f"| {name} | {rows:,} | {tables:.0f} | {peak:.0f} | {rate:,.0f} |", flush=True
                )
                worst = max(worst, peak - tables)
    if worst > ALLOWANCE_MB:
        sys.exit(f"a run needed {worst:.0f} MB beyond its tables, and {ALLOWANCE_MB} are allowed")


if __name__ == "__main__":
    main()
