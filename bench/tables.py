"""Times a training step with 100,000 and with 20 million rows resident in one hashed table.

Each data file first names every id once, which fills the table, and then draws ids uniformly from
all of them. Only steps on that second part count, without the time spent reading. Repeating the
first part in a second epoch would not do: it would visit the rows in their order in memory.
"""

import argparse
import json
import re
import statistics
import sys
from pathlib import Path

import numpy as np

from bench.cases import BATCH_SIZE
from bench.program import SCULL, run_command, work_folder, write_config

COLUMNS = [f"c{number}" for number in range(1, 27)]
FEW_ROWS = 100_000
STEPS_PER_LINE = 50
TIMED_STEPS = 1000
GOAL = 1.5
GOAL_MODEL = "deepfm"
PROGRESS = re.compile(r"batch_id: (\d+),.*avg_reader_cost: ([\d.]+) sec.*ips: ([\d.]+)")


def write_data(path: Path, resident: int) -> int:
    """Returns the number of steps that fill the table."""
    random = np.random.default_rng(1)
    ids_per_step = BATCH_SIZE * len(COLUMNS)
    filling_steps = -(-resident // ids_per_step)
    filling = np.resize(random.permutation(resident), filling_steps * ids_per_step)
    timed = random.integers(resident, size=(TIMED_STEPS + STEPS_PER_LINE) * ids_per_step)
    with path.open("w") as out:
        out.write(",".join(["y", *COLUMNS]) + "\n")
        for part in (filling, timed):
            ids = part.reshape(-1, len(COLUMNS))
            np.savetxt(out, np.column_stack([random.integers(2, size=len(ids)), ids]), "%d", ",")
    return filling_steps


def step_seconds(model: str, data: Path, resident: int, filling_steps: int, threads: int) -> float:
    """The median over the progress lines."""
    with work_folder() as folder:
        features = [{"name": COLUMNS, "type": "id", "table": "all"}]
        columns = {"format": "csv", "label": "y", "features": features}
        runner = {
            "train_data_dir": data,
            "train_batch_size": BATCH_SIZE,
            "model_save_path": folder / "output",
            "print_interval": STEPS_PER_LINE,
            "shuffle": False,
        }
        config = write_config(folder / "config.yaml", model, runner, {}, columns)
        options = ["--threads", threads] if threads else []
        log = run_command(SCULL, "train", "-m", config, *options).stderr
        if (found := saved_key_counts(folder / "output" / "0")) != {resident}:
            raise RuntimeError(f"the tables should have {resident} rows, and have {found}")
    return statistics.median(
        BATCH_SIZE / float(rows_per_second) - float(reader)
        for step, reader, rows_per_second in PROGRESS.findall(log)
        if int(step) >= filling_steps + STEPS_PER_LINE
    )


def saved_key_counts(model: Path) -> set[int]:
    with (model / "weights.safetensors").open("rb") as weights:
        header = json.loads(weights.read(int.from_bytes(weights.read(8), "little")))
    return {tensor["shape"][0] for name, tensor in header.items() if name.endswith("/keys")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[GOAL_MODEL, "fm"])
    parser.add_argument("--rows", type=int, default=20_000_000, help="of the large table")
    parser.add_argument("--threads", type=int, default=0, help="all cores if not given")
    arguments = parser.parse_args()
    sizes = (FEW_ROWS, arguments.rows)

    ratios = {}
    with work_folder() as folder:
        files = {rows: folder / f"{rows}.csv" for rows in sizes}
        filling_steps = {rows: write_data(path, rows) for rows, path in files.items()}
        print(f"| Model | Step with {sizes[0]:,} rows, ms | With {sizes[1]:,}, ms | Ratio |")
        print("|" + " --- |" * 4)
        for model in arguments.models:
            few, many = (
                step_seconds(model, files[rows], rows, filling_steps[rows], arguments.threads)
                for rows in sizes
            )
            ratios[model] = many / few
            print(
                f"| {model} | {few * 1e3:.2f} | {many * 1e3:.2f} | {many / few:.2f} |", flush=True
            )
    if ratios.get(GOAL_MODEL, 0) > GOAL:
        sys.exit(f"{GOAL_MODEL} slows down {ratios[GOAL_MODEL]:.2f} times, and {GOAL} is allowed")


if __name__ == "__main__":
    main()
