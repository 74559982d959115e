"""A small CSV file with each kind of label. `a` matters most, `x` less, and `b` not at all."""

import json
from pathlib import Path

import numpy as np

TASKS = ["binary", "soft", "multiclass", "regression"]


def set_up_table(project, task, weighted=False, rows=2000, **runner):
    """Writes `data.csv` and the config, and returns the columns."""
    random = np.random.default_rng(5)
    a, x = random.integers(20, size=rows), random.normal(size=rows).round(3)
    signal = (a - 10) / 4 + 0.7 * x + random.normal(size=rows)
    labels = {
        "binary": (signal > 0).astype(int),
        "soft": np.round(4 / (1 + np.exp(-signal))) / 4,
        "multiclass": np.digitize(signal, [-1, 1]),
        "regression": (5000 + 1000 * signal).round(),
    }
    table = {"y": labels[task], "w": random.integers(1, 12, size=rows) / 4, "x": x}
    table |= {"a": a.astype(str), "b": random.choice(["north", "south", "west"], rows)}
    lines = [table, *zip(*table.values(), strict=True)]
    Path("data.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))

    features = [{"name": ["a", "b"], "type": "id"}, {"name": "x", "type": "number"}]
    data = {"format": "csv", "label": "y", "task": task.replace("soft", "binary")}
    data |= {"features": features} | ({"weight": "w"} if weighted else {})
    defaults = {"train_data_dir": "data.csv", "model_save_path": "out", "train_batch_size": 32}
    config = {"model": "deepfm", "data": data, "runner": defaults | {"threads": 1} | runner}
    config["hyper_parameters"] = {"fc_sizes": [16], "optimizer": {"learning_rate": 0.01}}
    project.config.write_text(json.dumps(config))
    return table
