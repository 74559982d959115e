"""scull.h as any program sees it, and models of each kind with raw rows to score."""

import ctypes
import functools
import json
import random
from ctypes import POINTER, byref, c_char_p, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from harness import predicted, slot_lines
from labelled_tables import set_up_table
from slot_projects import random_rows, set_up_form, slot_text
from text_pairs import SIMNET, Matcher, bag, draw_rows

from bench.program import SCULL, generate, write_config

BUILD = SCULL.parent.parent
LIBRARY = BUILD / "lib" / "libscull_c.so"


class Rows(ctypes.Structure):
    _fields_ = (
        ("columns", POINTER(c_char_p)),
        ("column_count", c_size_t),
        ("cells", POINTER(c_char_p)),
        ("row_count", c_size_t),
    )

    @classmethod
    def of(cls, rows, names=None, named=True):
        def array(texts):
            return (c_char_p * len(texts))(*[t if t is None else t.encode() for t in texts])

        names = list(rows[0] if names is None else names)
        cells = array([row.get(name) for row in rows for name in names])
        return cls(array(names) if named else None, len(names), cells, len(rows))


@functools.cache
def library():
    loaded = ctypes.CDLL(str(LIBRARY))
    loaded.scull_last_error.restype = c_char_p
    loaded.scull_columns.restype = POINTER(c_char_p)
    loaded.scull_score_width.restype = c_size_t
    return loaded


class Refusal(Exception):
    pass


def check(status):
    if status != 0:
        raise Refusal(f"{status}: {library().scull_last_error().decode()}")


class CModel:
    def __init__(self, path):
        self.handle = c_void_p()
        check(library().scull_load(path.encode(), byref(self.handle)))
        count = c_size_t()
        names = library().scull_columns(self.handle, byref(count))
        self.columns = [name.decode() for name in names[: count.value]]

    def __del__(self):
        library().scull_free(self.handle)

    def score(self, rows):
        rows = rows if isinstance(rows, Rows) else Rows.of(rows)
        scores = np.empty((rows.row_count, library().scull_score_width(self.handle)), np.float32)
        check(library().scull_score(self.handle, byref(rows), c_void_p(scores.ctypes.data)))
        return scores


def cells_of_slots(text):
    """Each row has every slot that any line has."""
    lines = [[token.split(":") for token in line.split()] for line in text.splitlines()]
    names = dict.fromkeys(name for line in lines for name, _ in line)
    return [{n: " ".join(v for name, v in line if name == n) for n in names} for line in lines]


# Each of these writes a config and `new.txt`, and returns that file's rows as cells by name.


def criteo_slots(project):
    project.set_up("xdeepfm")
    lines = [
        line.replace(" 3:", " other:", n % 2) for n, line in enumerate(slot_lines(600, seed=3))
    ]
    Path("new.txt").write_text("".join(lines))
    return cells_of_slots("".join(lines))


def criteo_raw(project):
    sizes = {"sparse_feature_number": 1000, "fc_sizes": [8]}
    runner = {"train_data_dir": generate(Path("raw"), 300, "criteo-raw"), "model_save_path": "out"}
    config = json.loads(write_config(project.config, "deepfm", runner, sizes).read_text())
    data = {"format": "criteo-raw", "hash_buckets": 1000}
    project.config.write_text(json.dumps(config | {"data": data}))
    text = generate(Path("new"), 40, "criteo-raw", seed=2).read_text()
    Path("new.txt").write_text(text)
    names = ["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]
    return [dict(zip(names, line.split("\t"), strict=True)) for line in text.splitlines()]


def declared_lists(project):
    set_up_form(project, "dnn")
    rows = random_rows("dnn", 300, seed=1)
    rows[5]["tags"], rows[290]["user"] = list(range(9)), [n % 60 for n in range(70)]
    Path("new.txt").write_text(slot_text(rows))
    return cells_of_slots(slot_text(rows))


def dssm(project):
    rows = draw_rows(30, [1], seed=1)
    Matcher(project, "dssm").write(Path("new.txt"), rows)
    texts = [[",".join(f"{x:g}" for x in bag(words)) for words in row] for row in rows]
    return [{"query": query, "doc_pos": match} for query, match, _ in texts]


def simnet(project):
    rows = draw_rows(30, [1], seed=1)
    rows[3][0] *= 5
    Matcher(project, SIMNET, "1.8").write(Path("new.txt"), rows)
    return cells_of_slots(Path("new.txt").read_text())


def classes(project):
    table = set_up_table(project, "multiclass", weighted=True, rows=300)
    Path("new.txt").write_text(Path("data.csv").read_text())
    return [{name: str(table[name][row]) for name in "xba"} for row in range(300)]


def libsvm(project):
    chance = random.Random(1)
    rows = [
        {"label": str(n % 2)}
        | {k: f"{chance.random():.2f}" for k in "123" if chance.random() < 0.7}
        for n in range(60)
    ]
    lines = [" ".join([r["label"], *(f"{k}:{r[k]}" for k in "123" if k in r)]) for r in rows]
    for path in (project.data, Path("new.txt")):
        path.write_text("\n".join(lines) + "\n")
    data = {"format": "libsvm", "features": [{"name": list("123"), "type": "number"}]}
    runner = {"train_data_dir": "data.txt", "model_save_path": "out", "train_batch_size": 8}
    project.config.write_text(json.dumps({"model": "dnn", "data": data, "runner": runner}))
    return [{k: row.get(k, "") for k in "123"} for row in rows]


def shop_rows(count, seed):
    chance = random.Random(seed)

    def words(stem, most):
        return "|".join(f"{stem}{chance.randrange(9)}" for _ in range(chance.randrange(most)))

    def row():
        cells = {"click": chance.randrange(2), "user": f"üser{chance.randrange(20 + 9 * seed)}"}
        cells |= {"city": chance.choice(["Oslo", "Rome", "Lima", "NA"])}
        cells |= {"shop": chance.randrange(10**12), "history": words("i", 5 + 4 * seed)}
        cells |= {"tags": "|".join(f"t{n}:{n / 4}" for n in range(1, chance.randrange(5)))}
        cells |= {"price": chance.choice(["", round(chance.expovariate(0.1), 2)])}
        cells |= {"age": chance.randrange(90), "image": f"{chance.random():.3f} -2 1e-3"}
        return {name: str(value) for name, value in cells.items()}

    return [row() for _ in range(count)]


def every_feature(project):
    Path("cities.txt").write_text("Oslo\nRome\n")
    features = [
        {"name": "user", "type": "id"},
        {"name": "city", "type": "id", "vocabulary": "cities.txt"},
        {"name": "shop", "type": "id", "hash_buckets": 50},
        {"name": "history", "type": "sequence", "separator": "|"},
        {"name": "tags", "type": "ids", "separator": "|", "weighted": True},
        {"name": "price", "type": "number", "transform": "log1p"},
        {"name": "age", "type": "number", "buckets": 4},
        {"name": "image", "type": "vector", "separator": " "},
        {"type": "cross", "of": ["city", "age"]},
    ]
    new = shop_rows(300, seed=1)
    for path, rows in ((project.data, shop_rows(300, seed=0)), (Path("new.txt"), new)):
        lines = [rows[0], *(row.values() for row in rows)]
        path.write_text("".join("\t".join(line) + "\n" for line in lines))
    config = {
        "model": "deepfm",
        "data": {"format": "csv", "label": "click", "features": features},
        "runner": {"train_data_dir": "data.txt", "model_save_path": "out", "train_batch_size": 32},
        "hyper_parameters": {"fc_sizes": [16], "optimizer": {"learning_rate": 0.02}},
    }
    project.config.write_text(json.dumps(config))
    return new


KINDS = [criteo_slots, criteo_raw, declared_lists, dssm, simnet, classes, libsvm, every_feature]


def trained(project, kind):
    """Returns the new rows, and what `scull predict` makes of them."""
    rows = kind(project)
    project.run("train", "runner.threads=1")
    return rows, predicted("new.txt")
