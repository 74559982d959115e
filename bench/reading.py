"""Times parsing and encoding on one core, beside pyarrow's reading of the same CSV file."""

import argparse
import os
import statistics
import time
from pathlib import Path

import pyarrow
import pyarrow.csv

from bench import criteo_csv
from bench.program import WORK, generate, scull_json, write_config

ROWS = 500_000


def scull_rate(config: Path) -> float:
    result = scull_json("bench", "-m", config, "--threads", 1, "--seconds", 3)
    return float(result["parser_bytes_per_second"]) / 1e6


def pyarrow_rate(data: Path) -> float:
    """It is told the columns' types, which spares it guessing them."""
    start = time.perf_counter()
    table = pyarrow.csv.read_csv(
        data,
        read_options=pyarrow.csv.ReadOptions(use_threads=False),
        convert_options=pyarrow.csv.ConvertOptions(column_types=criteo_csv.ARROW_TYPES),
    )
    seconds = time.perf_counter() - start
    if table.num_rows != ROWS:
        raise RuntimeError(f"pyarrow read {table.num_rows} rows of {ROWS}")
    return data.stat().st_size / seconds / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="the median of this many counts")
    rounds = parser.parse_args().rounds
    folder = WORK / "reading"
    data = criteo_csv.write(folder, ROWS)
    runner = {"train_data_dir": data, "shuffle": False}
    csv = write_config(folder / "csv.yaml", "fm", runner, {}, criteo_csv.DATA_KEYS)
    slot = write_config(folder / "slot.yaml", "fm", {"train_data_dir": generate(folder, ROWS)}, {})

    # Every thread, and every program started from here, shares this core.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    pyarrow_rate(data)
    rates = [(scull_rate(csv), pyarrow_rate(data), scull_rate(slot)) for _ in range(rounds)]
    ours, theirs, of_slots = map(statistics.median, zip(*rates, strict=True))
    print("| Reader | MB/s | Goal |\n| --- | --- | --- |")
    print(f"| Scull, CSV | {ours:.0f} | 300, or above pyarrow: {ours / theirs:.2f} times |")
    print(f"| pyarrow {pyarrow.__version__}, the same CSV | {theirs:.0f} | |")
    print(f"| Scull, slot text | {of_slots:.0f} | 500 |")


if __name__ == "__main__":
    main()
