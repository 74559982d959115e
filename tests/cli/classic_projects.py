"""Small forms of the classic networks, with rows for Scull and for their twins."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from bench.classic import rows

IMAGES = {"class_dim": 3, "image_channels": 3}
RESIDUAL = IMAGES | {"image_size": [36, 33], "width": 2}
CASES = {
    "mnist_cnn": ("mnist_cnn", {"class_dim": 3, "image_size": [18, 21], "filters": [3, 5]}),
    "mnist_cnn-wide": ("mnist_cnn", {"class_dim": 3, "image_size": [18, 21], "filters": [17, 50]}),
    "vgg-19": ("vgg", IMAGES | {"image_size": [32, 35], "width": 3, "fc_sizes": [9], "dropout": 0}),
    "vgg-11-norm": (
        "vgg",
        IMAGES
        | {"image_size": [32, 32], "width": 2, "fc_sizes": [], "depth": 11, "batch_norm": True},
    ),
    "resnet-18": ("resnet", RESIDUAL | {"image_size": [9, 11], "depth": 18, "small_stem": True}),
    "resnet-50": ("resnet", RESIDUAL),
    "resnet-152": ("resnet", RESIDUAL | {"depth": 152}),
    "se_resnext": ("se_resnext", RESIDUAL | {"cardinality": 2, "reduction": 2}),
    "stacked_lstm": ("stacked_lstm", {"emb_dim": 6, "lstm_sizes": [7, 5, 17]}),
    "both-ways": ("stacked_lstm", {"emb_dim": 6, "lstm_sizes": [7, 5], "bidirectional": True}),
    "lstm_crf": ("lstm_crf", {"emb_dim": 6, "lstm_sizes": [7]}),
    "transformer": ("transformer", {"emb_dim": 12, "n_layer": 2, "n_head": 3, "d_inner_hid": 10}),
}
MODELS = {model for model, _ in CASES.values()}
TASKS = {"stacked_lstm": "multiclass", "lstm_crf": "tags", "transformer": "sequence"}
WORDS = [f"w{rank}" for rank in range(12)]


class Classic:
    def __init__(self, project, case, count=8, batch=8, **keys):
        self.project, self.batch = project, batch
        self.model, self.keys = CASES[case][0], CASES[case][1] | keys
        self.path = "data"
        runner = {"train_data_dir": self.path, "model_save_path": "out", "shuffle": False}
        runner |= {"train_batch_size": batch, "report": False}
        config = {"model": self.model, "runner": runner, "hyper_parameters": self.keys}
        if self.model in TASKS:
            config["data"] = self._write_texts(count)
        else:
            shape = (*self.keys["image_size"], self.keys.get("image_channels", 1))
            self.images = rows.made_up_images(count, shape, 3)
            rows.write_images(Path(self.path), self.images)
        project.config.write_text(json.dumps(config))

    def _write_texts(self, count):
        """A translation is the text backwards, with twice its first word. w11 is in no table."""
        ranks = rows.made_up_texts(count, len(WORDS), (1, 8))
        self.texts = [[WORDS[rank] for rank in text] for text in ranks]
        self.labels = {
            "stacked_lstm": [[number % 3] for number in range(count)],
            "lstm_crf": [[f"t{(r + p) % 3}" for p, r in enumerate(text)] for text in ranks],
            "transformer": [[w.upper() for w in [*text[::-1], text[0]]] for text in self.texts],
        }[self.model]
        rows.write_texts(Path(self.path), text=self.texts, label=self.labels)
        Path("words").write_text("\n".join(WORDS[:-1]))
        text = {"name": "text", "type": "sequence", "vocabulary": "words"}
        text |= {"separator": " "} if self.model == "stacked_lstm" else {}
        return {"separator": "tab", "label": "label", "task": TASKS[self.model], "features": [text]}

    def sources(self):
        return rows.table_rows(self.texts, WORDS[:-1])

    def batches(self, saved):
        if self.model not in TASKS:
            return rows.in_batches(rows.image_batch, self.batch, *self.images)
        if self.model == "stacked_lstm":
            labels = [label for (label,) in self.labels]
            return rows.in_batches(rows.text_batch, self.batch, self.sources(), labels)
        make = rows.tagged_batch if self.model == "lstm_crf" else rows.translation_batch
        targets = rows.target_numbers(self.labels, rows.target_words(saved))
        return rows.in_batches(make, self.batch, self.sources(), targets)

    def twin_keys(self):
        return {"heads": 3, "smoothing": 0.1} if self.model == "transformer" else {}

    def first_weights(self, dtype):
        """Scull's own, shaken so that none is 0 or 1. They are saved as `first.safetensors`."""
        still = ("hyper_parameters.optimizer.learning_rate=0", "runner.model_save_path=first")
        self.project.json("train", *still)
        random = np.random.default_rng(1)
        weights = dict(sorted(load_file("first/0/weights.safetensors").items()))
        for name, weight in weights.items():
            if weight.ndim == 1 or name == "transitions":
                weight = weight + 0.2 * random.random(weight.shape)
            weights[name] = weight.astype(dtype)
        save_file(weights, "first.safetensors")
        return weights
