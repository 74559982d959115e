"""What Scull and its twins are timed on: the same rows, from the same first weights."""

import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

from bench import multitask_rows, recall_rows, sequence_rows
from bench.cases import BATCH_SIZE, Case
from bench.peer import CHECKED_STEPS, Task
from bench.program import ROOT, WORK, generate, scull_json, write_config
from bench.twins.common import Rows, read_slots

SCULL_ROWS = 1_000_000
PEER_BATCHES = 400


class Workload(NamedTuple):
    # For `scull bench`.
    arguments: list[object]
    task: Task
    # Scull's mean over the first steps from the task's weights.
    first_loss: float


def head(data: Path, rows: int, path: Path) -> Path:
    with data.open() as lines:
        path.write_text("".join(itertools.islice(lines, rows)))
    return path


def starting_point(
    config: Path, data: Path, folder: Path, rows_per_line: int = 1, batch_size: int = BATCH_SIZE
) -> tuple[Path, float]:
    """Scull's first weights, and its mean cross-entropy over the first steps from them."""
    first_rows = head(data, CHECKED_STEPS * batch_size // rows_per_line, folder / "first.txt")

    def train(name: str, *overrides: str) -> dict[str, Any]:
        paths = (f"runner.train_data_dir={first_rows}", f"runner.model_save_path={folder / name}")
        return scull_json("train", "-m", config, "-o", *paths, *overrides)

    untrained = train("untrained", "hyper_parameters.optimizer.learning_rate=0")
    metrics = train("trained")["metrics"]
    loss = metrics["loss" if "loss" in metrics else "logloss"]
    return Path(untrained["model"]) / "weights.safetensors", loss


@functools.cache
def click_data() -> tuple[Path, list[Rows]]:
    """Scull's file, and its first batches for the peers."""
    data = generate(WORK / "speed", SCULL_ROWS)
    ready = read_slots(head(data, PEER_BATCHES * BATCH_SIZE, WORK / "peers.txt"))
    return data, ready.batches(BATCH_SIZE)


def set_up_ranker(case: Case, folder: Path) -> Workload:
    data, batches = click_data()
    runner = {"train_data_dir": data, "train_batch_size": BATCH_SIZE}
    # The twins do not clip. Scull takes the gradients' norm either way.
    unclipped = {**case.hyper_parameters, "optimizer": {"clip_by_norm": 0}}
    config = write_config(folder / "config.yaml", case.model, runner, unclipped)
    weights, first_loss = starting_point(config, data, folder)
    task = Task(case.model, weights, batches, BATCH_SIZE, case.twin)
    return Workload(["-m", config], task, first_loss)


@functools.cache
def task_data(has_ids: bool) -> tuple[Path, list[Rows]]:
    """As `click_data`, for several tasks. Rows are long, so there are fewer."""
    draw = multitask_rows.ali_ccp if has_ids else multitask_rows.census
    text, rows = draw(PEER_BATCHES // 2 * BATCH_SIZE)
    data = WORK / f"{draw.__name__}.txt"
    data.write_text(text)
    return data, rows.batches(BATCH_SIZE)


def set_up_tasks(case: Case, folder: Path) -> Workload:
    has_ids = case.model == "esmm"
    data, batches = task_data(has_ids)
    runner = {"train_data_dir": data, "train_batch_size": BATCH_SIZE}
    runner["train_reader_path"] = "esmm_reader" if has_ids else "census_reader"
    config = write_config(folder / "config.yaml", case.model, runner, case.hyper_parameters)
    weights, first_loss = starting_point(config, data, folder)
    settings = () if has_ids else ("eager", "compile")
    task = Task(case.model, weights, batches, BATCH_SIZE, case.twin, settings)
    return Workload(["-m", config], task, first_loss)


def set_up_two_tower(case: Case, folder: Path) -> Workload:
    from bench.twins.two_tower import read_log  # It loads PyTorch.

    size = 100
    data = generate(folder, SCULL_ROWS // 4, "two-tower")

    def arguments(rows: Path) -> list[object]:
        config = ROOT / "examples" / "two_tower" / "config.yaml"
        return ["-m", config, "-o", f"runner.train_data_dir={rows}"]

    def train(name: str, batches: int, override: str) -> dict[str, Any]:
        rows = head(data, 1 + batches * size, folder / f"{name}.txt")
        keys = (
            "runner.epochs=1",
            "runner.shuffle=false",
            f"runner.model_save_path={folder / name}",
        )
        return scull_json("train", *arguments(rows), *keys, override)

    # The tables grow, so the first weights come from a pass over all that the peers will see.
    untrained = train("untrained", PEER_BATCHES, "hyper_parameters.optimizer.learning_rate=0")
    weights = Path(untrained["model"]) / "weights.safetensors"
    trained = train("trained", CHECKED_STEPS, f"runner.model_init_path={weights}")
    log = read_log(folder / "untrained.txt")
    batches = [log[begin : begin + size] for begin in range(0, len(log), size)]
    settings = ("conv1d", "unfold", "conv1d, compile", "unfold, compile")
    task = Task(case.model, weights, batches, size, case.twin, settings)
    return Workload(arguments(data), task, trained["metrics"]["loss"])


def set_up_sequences(case: Case, folder: Path) -> Workload:
    is_text = case.model == "textcnn"
    draw = sequence_rows.text_rows if is_text else sequence_rows.behaviour_rows
    rows = draw(PEER_BATCHES // 8 * BATCH_SIZE)
    data = folder / "rows.txt"
    data.write_text("".join(sequence_rows.stock_line(case.model, row) for row in rows))
    runner = {"train_data_dir": data, "train_batch_size": BATCH_SIZE}
    config = write_config(folder / "config.yaml", case.model, runner, case.hyper_parameters)
    weights, first_loss = starting_point(config, data, folder)
    batches = [rows[begin : begin + BATCH_SIZE] for begin in range(0, len(rows), BATCH_SIZE)]
    settings = ("padded",) if is_text else ("padded", "packed")
    task = Task(case.model, weights, batches, BATCH_SIZE, case.twin, settings)
    return Workload(["-m", config], task, first_loss)


def set_up_recall(case: Case, folder: Path) -> Workload:
    keys, count = case.hyper_parameters, PEER_BATCHES // 4 * BATCH_SIZE
    rows = recall_rows.draw_rows(case.model, keys, count, seed=0, length=8)
    lines = recall_rows.as_lines(case.model, keys, rows)
    data = folder / "rows.txt"
    data.write_text("".join(lines))
    runner = {"train_data_dir": data, "train_batch_size": BATCH_SIZE}
    config = write_config(folder / "config.yaml", case.model, runner, keys)
    weights, first_loss = starting_point(config, data, folder, count // len(lines))
    batches = list(recall_rows.batches_of(case.model, keys, rows, BATCH_SIZE))
    # Batches of histories change their shape, for which torch.compile would compile anew.
    settings = ("eager",) if "history" in rows else ("eager", "compile")
    task = Task(case.model, weights, batches, BATCH_SIZE, case.twin, settings)
    return Workload(["-m", config], task, first_loss)


def set_up(case: Case, folder: Path) -> Workload:
    by_twin = {
        "sequences": set_up_sequences,
        "multitask": set_up_tasks,
        "recall": set_up_recall,
        "two_tower": set_up_two_tower,
    }
    return by_twin.get(case.twin, set_up_ranker)(case, folder)
