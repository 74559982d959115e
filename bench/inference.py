"""Times scoring on one thread: Scull, and in ONNX Runtime its export and the PyTorch twin's.

All get encoded rows with uniformly random ids. Run nothing else meanwhile.
"""

import argparse
import statistics
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from bench.cases import BATCH_SIZE, CASES
from bench.onnx_peer import Inputs, OnnxPeer
from bench.program import generate, predict, scull_json, work_folder, write_config
from bench.twins.common import Rows, read_slots
from bench.twins.torch_export import export

# By model and batch size: how many times as fast as the twin's export Scull must be.
GOALS: dict[str, dict[int, float | None]] = {
    "xdeepfm": {1: 5.0, 512: 5.0},
    "deepfm": {1: 1.5, 512: None},
}
# The same for Scull's export.
EXPORT_GOALS = {"xdeepfm": 3.0}
TOLERANCE = 1e-5
TIMED_ROWS = 1 << 14


def train(name: str, data: Path, folder: Path) -> Path:
    runner = {"train_data_dir": data, "train_batch_size": BATCH_SIZE, "model_save_path": folder}
    case = CASES[name]
    config = write_config(folder.with_suffix(".yaml"), case.model, runner, case.hyper_parameters)
    return Path(scull_json("train", "-m", config, "--threads", 1)["model"])


def random_rows(like: Rows, id_count: int) -> Rows:
    """As `scull bench` draws them."""
    random = np.random.default_rng(0)
    ids = random.integers(id_count, size=(TIMED_ROWS, like.ids.shape[1]))
    numbers = random.random((TIMED_ROWS, like.numbers.shape[1]), np.float32)
    return Rows(np.zeros((TIMED_ROWS, 1), np.float32), ids, numbers)


def twin_inputs(rows: Rows, size: int) -> list[Inputs]:
    return [{"ids": batch.ids, "numbers": batch.numbers} for batch in rows.batches(size)]


def own_inputs(rows: Rows, size: int) -> list[Inputs]:
    return [
        {f"sparse_inputs_{slot}": ids[:, None] for slot, ids in enumerate(batch.ids.T)}
        | {"dense_inputs": batch.numbers}
        for batch in rows.batches(size)
    ]


def own_export(model: Path, path: Path, *flags: object) -> Path:
    return Path(scull_json("export", model, "--onnx", path, *flags)["onnx"])


def check_scores(peer: OnnxPeer, batches: list[Inputs], expected: list[float]) -> None:
    scores = np.concatenate([peer.scores(batch) for batch in batches])
    if not (difference := np.abs(scores - expected).max()) <= TOLERANCE:
        raise RuntimeError(f"{peer.setting}: a score differs from Scull's by {difference}")


def scull_seconds(model: Path, size: int, seconds: float) -> float:
    timed = scull_json("bench", model, "--batch", size, "--seconds", seconds, "--threads", 1)
    return float(timed["p50_seconds"])


def compare(
    name: str, folder: Path, data: Path, checked: Path, options: argparse.Namespace
) -> bool:
    """Prints a row per batch size, and returns whether the goals are met."""
    model = train(name, data, folder / name)
    weights = load_file(model / "weights.safetensors")
    rows, expected = read_slots(checked), predict(model, checked, "--threads", 1)
    timed_rows = random_rows(rows, len(weights["ids.vectors"]))
    free = export(name, weights, rows, False, folder / "free batch.onnx")
    own_free = own_export(model, folder / "own" / free.name)
    meets_goals = True
    for size, goal in GOALS[name].items():
        fixed = export(name, weights, rows.batches(size)[0], True, folder / "fixed batch.onnx")
        twin = OnnxPeer([free, fixed], twin_inputs(timed_rows, size), options.seconds / 2)
        check_scores(twin, twin_inputs(rows, size), expected)
        own_fixed = own_export(model, folder / "own" / fixed.name, "--batch", size)
        own = OnnxPeer([own_free, own_fixed], own_inputs(timed_rows, size), options.seconds / 2)
        check_scores(own, own_inputs(rows, size), expected)
        # They take turns, so that a change in the machine's speed reaches all.
        rounds = [
            (
                scull_seconds(model, size, options.seconds),
                twin.median_seconds(options.seconds),
                own.median_seconds(options.seconds),
            )
            for _ in range(options.rounds)
        ]
        ours, theirs, exported = (statistics.median(times) for times in zip(*rounds, strict=True))
        export_goal = EXPORT_GOALS.get(name)
        meets_goals &= theirs / ours >= (goal or 0) and theirs / exported >= (export_goal or 0)
        print(
            f"| {name} | {size} | {1e6 * theirs:,.1f} ({twin.setting}) "
            f"| {1e6 * ours:,.1f} | {theirs / ours:.2f} | {goal or ''} "
            f"| {1e6 * exported:,.1f} ({own.setting}) | {theirs / exported:.2f} "
            f"| {export_goal or ''} |",
            flush=True,
        )
    return meets_goals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(GOALS), help=", ".join(GOALS))
    parser.add_argument("--rows", type=int, default=200_000, help="to train on")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each measurement")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.models) - set(GOALS):
        parser.error(f"there is no model {', '.join(unknown)}")
    print(
        "| Model | Batch | The twin in ONNX Runtime, µs | Scull, µs | Ratio | Goal "
        "| Scull's file in ONNX Runtime, µs | Ratio | Goal |"
    )
    print("| --- " * 9 + "|")
    with work_folder() as folder:
        data = generate(folder / "train", options.rows)
        checked = generate(folder / "checked", BATCH_SIZE, seed=2)
        met = [compare(model, folder, data, checked, options) for model in options.models]
    if not all(met):
        sys.exit("a goal is missed")


if __name__ == "__main__":
    main()
