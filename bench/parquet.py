"""Trains on the same rows from CSV and from Parquet, and compares time and memory."""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pyarrow
import pyarrow.csv
import pyarrow.parquet

from bench import criteo_csv
from bench.program import SCULL, resident_megabytes, scull_json, work_folder, write_config

MODELS = ("fm", "deepfm")
# What two runs of one command differ by.
TIME_NOISE = 1.02
MEMORY_NOISE = 1.10


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    megabytes: float
    digest: str


def make_data(folder: Path, rows: int) -> tuple[Path, Path]:
    """Criteo's columns. The Parquet file is as pyarrow writes it by default."""
    csv, parquet = criteo_csv.write(folder, rows), folder / "rows.parquet"
    cells = pyarrow.csv.ConvertOptions(
        column_types=criteo_csv.ARROW_TYPES, strings_can_be_null=True
    )
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(csv, convert_options=cells), parquet)
    return csv, parquet


def repeated(parquet: Path, times: int) -> Path:
    """One file of the same rows over and over, so that the model's tables do not grow."""
    table = pyarrow.parquet.read_table(parquet)
    path = parquet.with_name("repeated.parquet")
    with pyarrow.parquet.ParquetWriter(path, table.schema) as writer:
        for _ in range(times):
            writer.write_table(table)
    return path


def peak_megabytes(process_id: int) -> float:
    """The peak of a process plus those of all below it. Shared pages count in each."""
    total = 0.0
    with contextlib.suppress(OSError):
        total = resident_megabytes(process_id, "VmHWM")
        for children in Path(f"/proc/{process_id}/task").glob("*/children"):
            total += sum(peak_megabytes(int(child)) for child in children.read_text().split())
    return total


def train(model: str, data: Path, epochs: int) -> Run:
    out = data.with_name("out")
    runner = {"train_data_dir": data, "model_save_path": out, "epochs": epochs}
    runner |= {"train_batch_size": 4096, "shuffle_window": 100_000}
    config = write_config(data.with_name("config.yaml"), model, runner, {}, criteo_csv.DATA_KEYS)
    command = [str(SCULL), "train", "-m", str(config)]
    megabytes, start, before = 0.0, time.perf_counter(), os.times()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        while process.poll() is None:
            megabytes = max(megabytes, peak_megabytes(process.pid))
            time.sleep(0.02)
        seconds, after = time.perf_counter() - start, os.times()
        if process.returncode != 0:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()}")
    digest = scull_json("inspect", out)["digest"]
    shutil.rmtree(out)
    return Run(seconds, sum(after[2:4]) - sum(before[2:4]), megabytes, digest)


def compare_times(csv: Path, parquet: Path, rounds: int, epochs: int) -> list[str]:
    faults = []
    print("| Model | CSV, s | Parquet, s | Ratio | CSV, CPU s | Parquet, CPU s |")
    print("|" + " --- |" * 6)
    for model in MODELS:
        pairs = [[train(model, data, epochs) for data in (csv, parquet)] for _ in range(rounds)]
        wall = [statistics.median(run.seconds for run in runs) for runs in zip(*pairs, strict=True)]
        cpu = [statistics.median(r.cpu_seconds for r in runs) for runs in zip(*pairs, strict=True)]
        cells = " | ".join(f"{value:.2f}" for value in [*wall, wall[1] / wall[0], *cpu])
        print(f"| {model} | {cells} |", flush=True)
        if len({run.digest for pair in pairs for run in pair}) > 1:
            faults.append(f"{model} learns other weights from Parquet")
        if wall[1] > TIME_NOISE * wall[0]:
            faults.append(f"{model} trains slower from Parquet")
    return faults


def compare_memory(parquet: Path, rows: int, times: int) -> list[str]:
    print("\n| Parquet rows | File, MB | Peak with the worker, MB |\n|" + " --- |" * 3)
    peaks = []
    for count, data in ((rows, parquet), (times * rows, repeated(parquet, times))):
        peaks.append(train("fm", data, 1).megabytes)
        print(f"| {count:,} | {data.stat().st_size / 1e6:.0f} | {peaks[-1]:.0f} |", flush=True)
    return ["memory grows with the file"] if peaks[1] > MEMORY_NOISE * peaks[0] else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many counts")
    parser.add_argument("--times", type=int, default=5, help="how much longer the long file is")
    arguments = parser.parse_args()
    os.environ["SCULL_PYTHON"] = sys.executable
    with work_folder() as folder:
        csv, parquet = make_data(folder, arguments.rows)
        faults = compare_times(csv, parquet, arguments.rounds, arguments.epochs)
        faults += compare_memory(parquet, arguments.rows, arguments.times)
    if faults:
        sys.exit("; ".join(faults))


if __name__ == "__main__":
    main()
