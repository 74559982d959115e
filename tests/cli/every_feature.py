"""A table with every kind of feature that an exported file takes without an encoder."""

import json
from pathlib import Path

import numpy as np
from exported import ROWS
from harness import scull

MISSING_ID = 0xD65B0E93A87C4F25 - 2**64


class Clicks:
    """Its ids are whole numbers. `columns` has the same rows as an exported file takes them."""

    FEATURES = (
        {"name": "user", "type": "id", "min_count": 2},
        {"name": "item", "type": "id", "dim": 7},
        {"name": "city", "type": "id", "vocabulary": "cities.txt"},
        {"name": "route", "type": "ids", "separator": "|", "table": "city", "pooling": "sum"},
        {"name": "history", "type": "sequence", "separator": "|", "table": "item", "max_len": 9},
        {"name": "tags", "type": "ids", "separator": "|", "weighted": True},
        {"name": "pair", "type": "sequence", "separator": "|", "pooling": "none", "max_len": 2},
        {"name": "title", "type": "sequence", "separator": "|", "pooling": "convolution"},
        {"name": "query", "type": "sequence", "separator": "|", "pooling": "attention"},
        {"name": "price", "type": "number", "transform": ["log1p", "standardise"]},
        {"name": "posted", "type": "number", "transform": "standardise"},
        {"name": "age", "type": "number", "buckets": 5},
        {"name": "image", "type": "vector", "separator": " "},
    )
    LISTS = ("route", "history", "tags", "pair", "title", "query")

    def __init__(self, path, seed, ids=40, longest=6, classes=2):
        random = np.random.default_rng(seed)

        def some_ids(count):
            return drawn(count).tolist()

        def drawn(count):
            return random.integers(ids, size=count)

        def numbers(draw, width=1):
            rows = draw((ROWS, width)).astype(np.float32).astype(float)
            rows[random.random(ROWS) < 0.1] = np.nan
            return rows.tolist()

        self.columns = {n: [some_ids(1) for _ in range(ROWS)] for n in ("user", "item", "city")}
        for name in ("user", "city"):
            self.columns[name][3::17] = [[MISSING_ID]] * len(range(3, ROWS, 17))
        for name in self.LISTS:
            lengths = [0, longest, *random.integers(longest + 1, size=ROWS - 2)]
            self.columns[name] = [some_ids(length) for length in lengths]
        self.columns |= {
            "tags_weights": [(drawn(len(t)) / 8 - 1).tolist() for t in self.columns["tags"]],
            "price": numbers(lambda shape: random.standard_cauchy(shape) / 1000),
            "posted": numbers(lambda shape: random.normal(1.7e9, 1e4, shape)),
            "age": numbers(lambda shape: random.integers(9, size=shape)),
            "image": numbers(random.standard_normal, 3),
        }
        labels = [(item[0] + (random.random() < 0.2)) % classes for item in self.columns["item"]]
        names = [feature["name"] for feature in self.FEATURES]
        lines = [",".join(["y", *names])]
        lines += [
            ",".join([str(labels[row]), *(self.cell(name, row) for name in names)])
            for row in range(ROWS)
        ]
        Path(path).write_text("\n".join(lines) + "\n")
        Path("cities.txt").write_text("".join(f"{city}\n" for city in range(30, 0, -1)))

    def cell(self, name, row):
        values = self.columns[name][row]
        if name == "tags":
            weights = self.columns["tags_weights"][row]
            return "|".join(f"{tag}:{w}" for tag, w in zip(values, weights, strict=True))
        if values and (values[0] == MISSING_ID or np.isnan(values[0])):
            return ""
        return (" " if name == "image" else "|").join(map(repr, values))

    @classmethod
    def train(cls, model, hyper_parameters=None, classes=2, runner=None, **data):
        """Returns other rows, in `test.csv`, with unseen ids and longer lists."""
        cls("train.csv", 0, classes=classes)
        data = {"format": "csv", "label": "y", "features": cls.FEATURES} | data
        paths = {"train_data_dir": "train.csv", "model_save_path": "out", "train_batch_size": 64}
        keys = {"sparse_feature_dim": 4, "optimizer": {"learning_rate": 0.02}}
        config = {"model": model, "data": data, "runner": paths | (runner or {})}
        config["hyper_parameters"] = keys | (hyper_parameters or {})
        Path("config.yaml").write_text(json.dumps(config))
        scull("train", "-m", "config.yaml", "--threads", 1)
        return cls("test.csv", 1, ids=48, longest=20, classes=classes)
