"""The classic networks as they are timed: their sizes, rows and first weights."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.classic import rows
from bench.peer import CHECKED_STEPS, Task
from bench.program import scull_json, watched_json
from bench.twins.common import LEARNING_RATE
from bench.workloads import Workload

WORDS = 8000


@dataclass(frozen=True)
class Network:
    model: str
    batch: int
    keys: dict[str, Any] = field(default_factory=dict)
    # The steps of its learning curve. With none it has long steps, of which two are checked.
    steps: int = 0


NETWORKS = {
    "mnist_cnn": Network("mnist_cnn", 128, steps=468),
    "vgg19": Network("vgg", 64, {"image_size": [32, 32], "class_dim": 10, "dropout": 0}),
    "resnet50": Network("resnet", 16),
    "resnet152": Network("resnet", 16, {"depth": 152}),
    "se_resnext50": Network("se_resnext", 16),
    "stacked_lstm": Network("stacked_lstm", 64, {"emb_dim": 256, "lstm_sizes": [256] * 3}, 12),
    "transformer": Network(
        "transformer",
        64,
        {"emb_dim": 256, "n_layer": 3, "n_head": 8, "d_inner_hid": 1024, "label_smoothing": 0},
        12,
    ),
}


def settings_of(model: str, compiles: bool) -> dict[str, tuple[str, ...]]:
    of_torch = {"stacked_lstm": ("padded", "packed"), "transformer": ("eager",)}
    has_images = model not in of_torch
    compiled = ("compile",) if compiles and has_images else ()
    return {
        "torch": of_torch.get(model, ("channels last", "channels first")) + compiled,
        "tensorflow": ("graph", "graph, one operator at a time", *compiled),
        "paddle": ("eager, oneDNN",) if has_images else ("eager",),
    }


def write_image_rows(network: Network, keys: dict[str, Any], folder: Path) -> list[Any]:
    """Scull's `train` and `test`, and the same as batches."""
    if network.model == "mnist_cnn" and rows.FASHION.is_dir():
        parts = [rows.read_images(rows.FASHION, prefix) for prefix in ("train-", "t10k-")]
    else:
        shape = (28, 28, 1) if network.model == "mnist_cnn" else (*keys["image_size"], 3)
        counts = (network.batch * max(network.steps, 8), network.batch * 8)
        parts = [rows.made_up_images(n, shape, 10, seed) for seed, n in enumerate(counts)]
    count = len(parts[0][0]) // network.batch * network.batch
    parts[0] = (parts[0][0][:count], parts[0][1][:count])
    first = slice(2 * network.batch)
    rows.write_images(folder / "first", (parts[0][0][first], parts[0][1][first]))
    for name, part in zip(("train", "test"), parts, strict=True):
        rows.write_images(folder / name, part)
    return [rows.in_batches(rows.image_batch, network.batch, *part) for part in parts]


def write_text_rows(network: Network, folder: Path) -> tuple[dict[str, Any], list[Any]]:
    """The keys of `data`; and for `train` and `test`, the texts' rows of the table and labels."""
    translates = network.model == "transformer"
    vocabulary = [f"w{rank}" for rank in range(WORDS)]
    (folder / "words").write_text("\n".join(vocabulary))
    parts = []
    for seed, (name, batches) in enumerate({"train": network.steps, "test": 4}.items()):
        lengths = (7, 30) if translates else (10, 60)
        ranks = rows.made_up_texts(batches * network.batch, WORDS, lengths, seed)
        texts = [[vocabulary[rank] for rank in text] for text in ranks]
        labels = [text[::-1] if translates else [int("w9" in text)] for text in texts]
        rows.write_texts(folder / name, text=texts, label=labels)
        parts.append((rows.table_rows(texts, vocabulary), labels))
    text = {"name": "text", "type": "sequence", "separator": " ", "vocabulary": "words"}
    task = "sequence" if translates else "multiclass"
    return {"separator": "tab", "label": "label", "task": task, "features": [text]}, parts


def text_batches(network: Network, saved: str, parts: list[Any]) -> list[Any]:
    if network.model == "stacked_lstm":
        return [
            rows.in_batches(rows.text_batch, network.batch, texts, np.ravel(labels))
            for texts, labels in parts
        ]
    words = rows.target_words(saved)
    return [
        rows.in_batches(rows.translation_batch, network.batch, texts, rows.target_numbers(y, words))
        for texts, y in parts
    ]


def set_up(
    network: Network, folder: Path, image_size: int, compiles: bool
) -> tuple[Workload, dict[str, Any]]:
    """Also returns what Scull learns from the task's weights, as the suite records it."""
    has_texts = "emb_dim" in network.keys
    rule = {"class": "Adam", "lazy_mode": False} if has_texts else {"class": "Momentum"}
    keys = network.keys | {"optimizer": rule | {"learning_rate": LEARNING_RATE}}
    if not network.steps:
        keys.setdefault("image_size", [image_size] * 2)
    runner = {"train_data_dir": "train", "train_batch_size": network.batch}
    runner |= {"shuffle": False, "report": False}
    config = {"model": network.model, "runner": runner, "hyper_parameters": keys}
    if has_texts:
        config["data"], parts = write_text_rows(network, folder)
    else:
        batches = write_image_rows(network, keys, folder)
    path = folder / "config.yaml"
    path.write_text(json.dumps(config))

    def training(name: str, data: str) -> list[object]:
        paths = (f"runner.train_data_dir={data}", f"runner.model_save_path={folder / name}")
        return ["train", "-m", path, "-o", *paths]

    still = ("hyper_parameters.optimizer.learning_rate=0", "hyper_parameters.optimizer.class=SGD")
    untrained = scull_json(*training("first-weights", "train" if has_texts else "first"), *still)
    first = untrained["model"]
    if has_texts:
        batches = text_batches(network, first, parts)
    trained, log, _ = watched_json(
        *training("trained", "train" if network.steps else "first"), "runner.print_interval=1"
    )
    losses = [float(loss) for loss in re.findall(r"batch_id: \d+,.*? loss:([\d.]+)", log)]
    learnt: dict[str, Any] = {"training_losses": losses}
    if network.steps:
        metrics = scull_json("eval", trained["model"], folder / "test")["metrics"]
        learnt["test_loss"] = metrics.get("loss", metrics.get("logloss"))
        learnt["test_accuracy"] = metrics.get("accuracy")
    task = Task(
        network.model,
        Path(first) / "weights.safetensors",
        batches[0],
        network.batch,
        "classic",
        settings_of=settings_of(network.model, compiles),
        keys={"heads": keys["n_head"]} if "n_head" in keys else {},
        checked_steps=CHECKED_STEPS if network.steps else 2,
        has_long_steps=not network.steps,
        test_batches=batches[1] if network.steps else [],
    )
    return Workload(["-m", path], task, float(np.mean(losses[: task.checked_steps]))), learnt
