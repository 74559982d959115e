"""Small logs and configs for two_tower."""

import json
import random
from dataclasses import replace
from pathlib import Path

from bench.twins.two_tower import Design, Input

BATCH = 16
SMALL = Design(
    user=(Input("history", "item", "mean"), Input("sex", "sex"), Input("age")),
    item=(Input("item", "item"), Input("tags", "tags", "sum")),
    learning_rate=0.01,
)
SOFTMAX = replace(SMALL, loss="in_batch_softmax", temperature=0.2)


def make_rows(count):
    """Items repeat, with one of two sets of tags. Many lists are empty or short."""
    chance = random.Random(1)
    rows = []
    for _ in range(count):
        item = int(12 * chance.random() ** 2)
        history = [(item + chance.randrange(3)) % 12 for _ in range(chance.randrange(7))]
        tags = [
            f"{(item + i) % 5}:{[1, -0.5, 2][i]}" for i in range(item % 3 + chance.randrange(2))
        ]
        row = {"label": int(chance.random() < 0.7), "weight": chance.choice([0, 0.5, 1, 3])}
        row |= {"history": "|".join(map(str, history)), "sex": chance.choice([1, 2, ""])}
        row |= {"age": chance.randrange(8) / 4, "item": item, "tags": "|".join(tags)}
        rows.append({name: str(value) for name, value in row.items()})
    return rows


def write_log(path, rows):
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    Path(path).write_text("".join("\t".join(line) + "\n" for line in lines))
    return path


def feature_of(given):
    feature = {"name": given.name, "type": "id" if given.table else "number"}
    if given.table:
        feature |= {"table": given.table, "dim": 5}
    if given.pooling:
        feature |= {"type": "sequence", "pooling": given.pooling, "weighted": given.name == "tags"}
    if given.pooling == "convolution":
        feature["windows"] = given.windows
    return feature


def set_up(project, design, rows, **runner):
    write_log(project.data, rows)
    data = {name: name for name in ("label", "weight") if name in rows[0]}
    data["features"] = [feature_of(given) for given in design.user + design.item]
    keys = {"fc_sizes": [11, 7], "item_fc_sizes": [7], "loss": design.loss}
    keys["table_init_deviation"] = 0.5
    for side, activation in zip(("user", "item"), design.activations, strict=True):
        keys[f"{side}_features"] = [given.name for given in getattr(design, side)]
        keys[f"{side}_activation"] = activation
    if design.loss == "in_batch_softmax":
        for key in ("temperature", "popularity_correction", "mask_duplicates"):
            keys[key] = getattr(design, key)
        keys |= {"item_identity": design.item_identity} if design.item_identity else {}
    keys["optimizer"] = {"learning_rate": design.learning_rate, "l2": 0.001, "table_l2": 0.001}
    paths = {"train_data_dir": "data.txt", "test_data_dir": "data.txt", "model_save_path": "out"}
    runner = paths | {"train_batch_size": BATCH, "shuffle": False} | runner
    config = {"model": "two_tower", "data": data, "runner": runner, "hyper_parameters": keys}
    project.config.write_text(json.dumps(config))
