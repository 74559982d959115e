"""An epoch through a Python reader in each loader mode, with one rank and with eight."""

import io
import json
import os
import re
import shutil
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bench.classic import rows
from bench.classic.workloads import NETWORKS, WORDS
from bench.program import ROOT, watched_json, work_folder

MODES = ("inline", "thread", "process")
# The keys for each number of ranks.
RANKS = {1: [], 8: ["runner.worker_num=8", "runner.sync_mode=sync"]}
FILES = 8
# The rows of an epoch.
COUNTS = {"mnist_cnn": 30_720, "resnet50": 128, "se_resnext50": 128, "transformer": 1024}
SIZE = 64


def as_jpeg(pixels: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).resize((500, 375), Image.Resampling.BICUBIC).save(file, "JPEG")
    return file.getvalue()


def write_file(model: str, count: int, path: Path, seed: int) -> None:
    if model == "transformer":
        texts = [list(map(str, text)) for text in rows.made_up_texts(count, WORDS, (7, 30), seed)]
        lines = (f"{' '.join(text)}\t{' '.join(text[::-1])}\n" for text in texts)
        path.with_suffix(".txt").write_text("".join(lines))
        return
    is_small = model == "mnist_cnn"
    images, labels = rows.made_up_images(count, (28, 28, 1) if is_small else (48, 64, 3), 10, seed)
    if not is_small:
        images = np.array([as_jpeg(image) for image in images]).view(np.uint8).reshape(count, -1)
    np.savez(path, images=images, labels=labels.astype(np.int64))


def set_up(name: str, count: int, folder: Path) -> Path:
    network = NETWORKS[name]
    (folder / "data").mkdir()
    for number in range(FILES):
        write_file(network.model, count // FILES, folder / "data" / str(number), number)
    shutil.copy(ROOT / "bench" / "readers" / "classic.py", folder / "classic_reader.py")
    runner = {"train_data_dir": "data", "train_reader_path": "classic_reader", "shuffle": False}
    runner |= {"train_batch_size": network.batch, "model_save_path": str(folder / "out")}
    runner["log_dir"] = str(folder / "logs")
    keys = network.keys | {"optimizer": {"class": "SGD", "learning_rate": 1e-4}}
    config: dict[str, Any] = {"model": network.model, "runner": runner, "hyper_parameters": keys}
    if network.model == "transformer":
        text = {"name": "text", "type": "sequence"}
        config["data"] = {"label": "label", "task": "sequence", "features": [text]}
    elif network.model != "mnist_cnn":
        keys["image_size"] = [SIZE, SIZE]
    (folder / "config.yaml").write_text(json.dumps(config))
    return folder / "config.yaml"


def epoch_seconds(config: Path, mode: str, of_ranks: list[str]) -> float:
    """Of the last, by the log: with the start of the reader's processes, and without saving."""
    keys = [f"runner.loader={mode}", "runner.report=false", *of_ranks]
    shutil.rmtree(config.parent / "out", ignore_errors=True)
    log = watched_json("train", "-m", config, "-o", *keys)[1]
    return float(re.findall(r"epoch time: ([\d.]+) s", log)[-1])


def measure_model(
    name: str, rows_per_epoch: int, rounds: int, ranks: dict[int, list[str]]
) -> list[dict[str, Any]]:
    os.environ["SCULL_PYTHON"] = sys.executable
    results = []
    with work_folder() as folder:
        config = set_up(name, rows_per_epoch, folder)
        for count, keys in ranks.items():
            times = [[epoch_seconds(config, mode, keys) for mode in MODES] for _ in range(rounds)]
            seconds = dict(
                zip(MODES, map(statistics.median, zip(*times, strict=True)), strict=True)
            )
            results.append({"model": name, "ranks": count, "rounds": rounds, "seconds": seconds})
    return results


def measure(rounds: int) -> list[dict[str, Any]]:
    return [
        row for name, count in COUNTS.items() for row in measure_model(name, count, rounds, RANKS)
    ]


def table(results: list[dict[str, Any]]) -> str:
    text = "| Epoch, s | Ranks | `inline` | `thread` | `process` |\n|" + " --- |" * 5
    for result in results:
        inline, *others = (result["seconds"][mode] for mode in MODES)
        cells = " | ".join(f"{seconds:.2f} ({seconds / inline - 1:+.0%})" for seconds in others)
        text += f"\n| {result['model']} | {result['ranks']} | {inline:.2f} | {cells} |"
    return text
