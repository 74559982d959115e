"""Reads the table of `export --verify`."""

from pathlib import Path

from bench.program import scull_json

ROWS = ["Scull float32", "Scull bfloat16", "Simulated float16", "ONNX Runtime CPU"]


def table_of(*arguments):
    return {row["name"]: row for row in scull_json(*arguments)["table"]}


def labels_of(path):
    return [int(line[6]) for line in Path(path).read_text().splitlines()]
