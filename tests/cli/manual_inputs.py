"""The data and configs that the manual's pages take for granted."""

import csv
import functools
import json
import random
from pathlib import Path

import yaml
from harness import scull
from manual import Block


def click_rows(count=400, seed=0):
    """They have every column that a page names. An even item is mostly clicked."""
    chance = random.Random(seed)
    for number in range(count):
        item, user = chance.randrange(60), chance.randrange(20)
        click = int(chance.random() < (0.1 if item % 2 else 0.9))
        history = [chance.randrange(60) for _ in range(chance.randint(1, 4))]
        yield {
            "id": f"row{seed}-{number}",
            "click": click,
            "user": ["ann", "bo"][user] if user < 2 else f"u{user}",
            "city": f"city{user % 5}",
            "country": f"country{user % 2}",
            "device": chance.choice(["phone", "desk"]),
            "item": f"i{item}",
            "category": f"c{item % 6}",
            "tags": "|".join(chance.sample(["red", "large", "new", "soft"], chance.randint(1, 3))),
            "history": "|".join(f"i{one}" for one in history),
            "categories": "|".join(f"c{one % 6}" for one in history),
            "price": f"{chance.lognormvariate(1, 1):.2f}",
            "image": " ".join(f"{chance.random():.3f}" for _ in range(3)),
        }


def write_rows(path, rows, without=()):
    rows = list(rows)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="") as file:
        names = [name for name in rows[0] if name not in without]
        writer = csv.DictWriter(file, names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


def read_rows(text):
    return list(csv.DictReader(text.splitlines()))


def write_clicks():
    write_rows("clicks.csv", click_rows())
    write_rows("test.csv", click_rows(100, seed=1))
    write_rows("new.csv", click_rows(10, seed=2), without=["click"])


FEATURES = {
    "user": {"type": "id"},
    "item": {"type": "id"},
    "tags": {"type": "ids"},
    "history": {"type": "sequence", "table": "item"},
    "price": {"type": "number", "transform": ["log1p", "standardise"]},
}


def click_config(*features):
    """What a page means by "a config", for `clicks.csv`."""
    listed = [{"name": name, **FEATURES[name]} for name in features or ("user", "item", "price")]
    runner = {"train_data_dir": "clicks.csv", "model_save_path": "output", "train_batch_size": 20}
    return {
        "model": "deepfm",
        "data": {"label": "click", "features": listed},
        "runner": runner | {"epochs": 2},
        "hyper_parameters": {"fc_sizes": [8], "optimizer": {"learning_rate": 0.02}},
    }


def merged(config, more):
    if not (isinstance(config, dict) and isinstance(more, dict)):
        return more
    return config | {key: merged(config.get(key), value) for key, value in more.items()}


def save_config(*layers):
    """Writes `config.yaml`, in which each layer's keys are set over those before it.

    A layer is a mapping or a block. A block on its own is written as it stands.
    """
    if len(layers) == 1 and isinstance(layers[0], Block):
        text = layers[0].text
    else:
        loaded = [yaml.safe_load(one.text) if isinstance(one, Block) else one for one in layers]
        text = yaml.safe_dump(functools.reduce(merged, loaded))
    Path("config.yaml").write_text(text)


def quietly(command, *arguments):
    """The result of a command on `config.yaml`, which must cause no warning."""
    done = scull(command, "-m", "config.yaml", "--threads", 1, "--json", *arguments)
    assert "WARNING" not in done.stderr, done.stderr
    return json.loads(done.stdout)


def train_on_clicks(*features):
    write_clicks()
    save_config(click_config(*features))
    return quietly("train")
