"""Holds an exported file to ONNX's checker and ONNX Runtime. Its inputs are made as the manual
describes them, without Scull's encoder."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from harness import scull

from bench.program import scull_json

ROWS = 512
TOLERANCE = 1e-5
PADDING = -1
MISSING_ID = 0xD65B0E93A87C4F25 - 2**64


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def check(path):
    """Returns the file's graph."""
    onnx.checker.check_model(path, full_check=True)
    model = onnx.load(path, load_external_data=False)
    assert [entry.domain for entry in model.opset_import] == [""]
    graph = model.graph
    assert graph.output[0].name == "score"
    constants = {constant.name for constant in graph.initializer}
    assert constants <= {name for node in graph.node for name in node.input}
    unfolded = [node.name for node in graph.node if set(node.input) <= constants]
    assert not unfolded
    return graph


def export(*flags, model="out", path="model.onnx"):
    result = scull_json("export", model, "--onnx", path, "--threads", 1, *flags)
    check(path)
    return result


def padded(lists, width=None, fill=PADDING):
    """Without a width, as wide as the longest. A longer list keeps its end."""
    width = width or max(1, *map(len, lists))
    return np.array([[*row[-width:], *[fill] * (width - len(row))] for row in lists])


def inputs_for(session, columns, rows):
    """`columns` has, for each input, a list of values per row."""
    inputs = {}
    for port in session.get_inputs():
        width = port.shape[1] if isinstance(port.shape[1], int) else None
        has_ids = port.type == "tensor(int64)"
        values = padded(columns[port.name][rows], width, PADDING if has_ids else 0)
        inputs[port.name] = values.astype(np.int64 if has_ids else np.float32)
    return inputs


def assert_agrees(columns, expected, path="model.onnx", sizes=(1, 7, ROWS), tolerance=TOLERANCE):
    assert len(expected) == ROWS
    # Scores that hardly differ would agree whatever the file computed.
    assert expected.std(0).min() > 100 * TOLERANCE
    session = session_of(path)
    for size in sizes:
        for begin in range(0, min(20 * size, ROWS - size + 1), size):
            rows = slice(begin, begin + size)
            scores = session.run(None, inputs_for(session, columns, rows))[0]
            np.testing.assert_allclose(scores, expected[rows], rtol=0, atol=tolerance)
            assert scores.shape == expected[rows].shape


def slot_columns(path):
    """By slot name. A slot that a line lacks holds the padding id, 0."""
    rows = [[token.split(":") for token in line.split()] for line in path.read_text().splitlines()]
    names = {name for row in rows for name, _ in row}
    return {n: [[float(v) for name, v in row if name == n] or [0] for row in rows] for n in names}


def as_criteo(columns):
    ids = {f"sparse_inputs_{int(name) - 1}": v for name, v in columns.items() if name.isdigit()}
    return columns | ids | {"dense_inputs": columns.get("dense_feature")}


class Clicks:
    """A table of whole-number ids and numbers, with every kind of feature that needs no encoder."""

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
