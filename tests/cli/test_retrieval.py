"""`scull index`, `scull retrieve` and the server's retrieval. The judge scores every pair."""

import csv
import io
import json
import os
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import SHARED, digest, needs_shared, predicted, scull
from recall_projects import ITEMS, Stock, Visits
from serving import WAYS, Client, cells, fetch, serving
from tritonclient.utils import InferenceServerException

from bench.clusters import wait_until
from bench.program import ROOT, SCULL, scull_json

ODD_IDS = ["=1+1", 'a,"b"', "é", "007", "18446744073709551615"]


def write_csv(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


class Shop:
    """A trained two_tower, with `items.csv` and `users.csv`."""

    def __init__(self, project, items=60):
        chance = random.Random(1)
        ids = ODD_IDS + [f"i{number}" for number in range(items - len(ODD_IDS))]
        self.items = [{"item": id, "price": f"{chance.random():.3f}"} for id in ids]
        self.users = [
            {"user": f"u{number}", "seen": "|".join(chance.sample(ids, number % 7))}
            for number in range(12)
        ]
        matches = [chance.choice(self.users) | chance.choice(self.items) for _ in range(600)]
        for name, rows in {"train": matches, "items": self.items, "users": self.users}.items():
            write_csv(f"{name}.csv", rows)
        features = [
            {"name": ["user", "item"], "type": "id"},
            {"name": "seen", "type": "ids", "table": "item"},
            {"name": "price", "type": "number"},
        ]
        sides = {"user_features": ["user", "seen"], "item_features": ["item", "price"]}
        config = {
            "model": "two_tower",
            "data": {"format": "csv", "features": features},
            "runner": {"train_data_dir": "train.csv", "model_save_path": "out", "threads": 1},
            "hyper_parameters": sides | {"loss": "in_batch_softmax", "fc_sizes": [16]},
        }
        project.config.write_text(json.dumps(config))
        project.run("train")

    def best(self, count, excludes=False):
        """For each user, ids and cosines."""
        pairs = write_csv("pairs.csv", [u | item for u in self.users for item in self.items])
        cosines = 2 * predicted(pairs).reshape(len(self.users), -1) - 1
        ids = [item["item"] for item in self.items]
        seen = [user["seen"].split("|") if excludes else [] for user in self.users]
        return [top(ids, row, count, left) for row, left in zip(cosines, seen, strict=True)]


def top(ids, scores, count, excluded):
    return [(ids[n], scores[n]) for n in np.argsort(-scores) if ids[n] not in excluded][:count]


def retrieved(data, *flags):
    printed = scull("retrieve", "out", data, "--index", "index", "--verbatim", *flags).stdout
    lists = {}
    for line in csv.DictReader(io.StringIO(printed)):
        items = lists.setdefault(int(line["row"]), [])
        items.append((line["item"], float(line["similarity"])))
        assert int(line["rank"]) == len(items)
    return [lists[row + 1] for row in range(len(lists))]


def assert_same_lists(found, expected):
    """Items that all but tie may change places."""
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose([s for _, s in ours], [s for _, s in theirs], atol=1e-5)
        scores = dict(theirs)
        assert len(dict(ours)) == len(ours)
        assert all(abs(scores.get(id, theirs[-1][1]) - s) < 2e-5 for id, s in ours)


def test_two_towers_find_the_best_items_under_their_own_ids(project):
    shop = Shop(project)
    result = scull_json("index", "out", "items.csv", "--out", "index")
    assert (result["items"], result["width"], result["digest"]) == (60, 16, digest("out"))
    assert_same_lists(retrieved("users.csv"), shop.best(10))
    assert_same_lists(retrieved("users.csv", "-k", 99, "--exclude", "seen"), shop.best(99, True))
    lines = scull("retrieve", "out", "users.csv", "--index", "index", "-k", 60, "--keep", "user")
    assert lines.stdout.startswith("user,row,rank,item,similarity\nu0,1,1,")
    assert ",'=1+1," in lines.stdout


@pytest.mark.parametrize("way", WAYS)
def test_the_server_retrieves(project, way):
    shop = Shop(project)
    scull("index", "out", "items.csv", "--out", "index")

    def lists(inputs, **parameters):
        result = client.infer(inputs, "out-retrieve", ("item", "similarity"), parameters=parameters)
        rows = zip(result.as_numpy("item"), result.as_numpy("similarity"), strict=True)
        return [
            [(id if way == "json" else id.decode(), s) for id, s in zip(*row, strict=True) if id]
            for row in rows
        ]

    seen = [[*user["seen"].split("|"), *[""] * 7][:7] for user in shop.users]
    with serving("out", "--index", "index") as server, Client(server, way) as client:
        assert_same_lists(lists(cells(shop.users)), shop.best(10))
        assert_same_lists(lists(cells(shop.users) | {"exclude": seen}, k=99), shop.best(99, True))
        for k, reason in [(0, "at least 1"), (1000, "more than the limit")]:
            with pytest.raises(InferenceServerException, match=reason):
                lists(cells(shop.users), k=k)
        inputs = json.loads(fetch(server, "/v2/models/out-retrieve")[1])["inputs"]
        assert [tensor["name"] for tensor in inputs] == ["user", "seen", "exclude"]


def test_an_index_belongs_to_one_version(project):
    shop = Shop(project)
    scull("index", "out", "items.csv", "--out", "index")
    with serving("out", "--index", "out=index") as server, Client(server) as client:

        def version():
            result = client.infer(cells(shop.users), "out-retrieve", ())
            return result.get_response()["model_version"]

        project.run("train", "runner.epochs=2")
        refused = scull("retrieve", "out", "users.csv", "--index", "index", status=2).stderr
        assert digest("out/0") in refused and digest("out/1") in refused
        wait_until(lambda: "belongs to the model with" in server.log(), "the refusal")
        assert version() == "0"
        scull("index", "out", "items.csv", "--out", "index")
        wait_until(lambda: version() == "1", "the swap")


def test_a_graph_reports_its_recall(project):
    Shop(project, items=3000)
    scull("index", "out", "items.csv", "--out", "index")
    exact = [dict(items) for items in retrieved("users.csv")]
    recalls = []
    for flags in (["--links", 4, "--breadth", 1], []):
        flags += ["--hnsw", "--users", "users.csv", "--threads", 1]
        recalls.append(scull_json("index", "out", "items.csv", "--out", "index", *flags)["recall"])
        found = zip(retrieved("users.csv"), exact, strict=True)
        shares = [
            np.mean([s >= min(best.values()) - 1e-6 for _, s in ours]) for ours, best in found
        ]
        assert recalls[-1] == pytest.approx(np.mean(shares), abs=0.02)
    assert recalls[0] < recalls[1] and recalls[1] > 0.9
    assert "recall@10" in scull("index", "out", "items.csv", "--out", "index", "--hnsw").stdout


@pytest.mark.parametrize("model", ["sasrec", "gru4rec", "mind", "youtube_dnn", "word2vec"])
def test_recall_models_on_features(project, model):
    Visits.set_up(project, model, rows=160)
    project.run("train")
    ids = sorted({line.split(",")[4] for line in Path("train.csv").read_text().splitlines()[1:]})
    write_csv("items.csv", [{"item": id} for id in [*ids, ids[0], "new"]])
    warnings = scull("index", "out", "items.csv", "--out", "index").stderr
    assert "1 rows repeat" in warnings and "1 items are left out" in warnings
    with open("test.csv") as file:
        users = list(csv.DictReader(file))[1:9]
    scores = predicted(write_csv("pairs.csv", [u | {"item": i} for u in users for i in ids]))
    expected = [
        top(ids, row, 5, user["history"].split("|"))
        for row, user in zip(scores.reshape(len(users), -1), users, strict=True)
    ]
    users = write_csv("users.csv", [{k: v for k, v in u.items() if k != "item"} for u in users])
    assert_same_lists(retrieved(users, "-k", 5, "--exclude", "history"), expected)


def test_a_model_without_features_indexes_its_numbers(project):
    Stock(project, "sasrec")
    project.run("train")
    assert (
        "Leave the CATALOGUE out"
        in scull("index", "out", "data.txt", "--out", "i", status=2).stderr
    )
    assert scull_json("index", "out", "--out", "index")["items"] == ITEMS
    Path("pairs.txt").write_text("".join(f"3 9 4 {item}\n" for item in range(ITEMS)))
    ids = [str(item) for item in range(ITEMS)]
    expected = top(ids, predicted("pairs.txt").ravel(), 10, ["3", "9", "4"])
    assert_same_lists(retrieved("pairs.txt", "--exclude", "history"), [expected] * ITEMS)


def test_what_is_refused(project):
    Shop(project)
    scull("index", "out", "items.csv", "--out", "index")
    whole = Path("index").read_bytes()
    Path("nameless.csv").write_text("item,price\nx,1\n,2\n")
    for arguments, reason in [
        (["index", "out", "--out", "other"], "name a CATALOGUE"),
        (["index", "out", "users.csv", "--out", "other"], "'item'"),
        (["index", "out", "nameless.csv", "--out", "other"], "row 2 has no id"),
        (["index", "out", "items.csv", "--out", "users.csv"], "is not an index"),
        (["retrieve", "out", "users.csv", "--index", "items.csv"], "is not an index"),
        (
            ["retrieve", "out", "users.csv", "--index", "index", "--out", "index"],
            "this command reads",
        ),
        (["retrieve", "out", "users.csv", "--index", "index", "--exclude", "sen"], "'sen'"),
    ]:
        assert reason in scull(*arguments, status=2).stderr
    assert not Path("other").exists() and Path("index").read_bytes() == whole
    for damaged in (whole[:-1], whole[:20], whole + b"\n", whole.replace(b"i17", b"i71")):
        Path("index").write_bytes(damaged)
        assert (
            "damaged" in scull("retrieve", "out", "users.csv", "--index", "index", status=2).stderr
        )


def write_movielens(folder):
    """Made-up rows in that data set's form."""
    chance = random.Random(1)
    folder.mkdir()
    ratings = [(u, film) for u in range(1, 30) for film in chance.sample(range(1, 100), 30)]
    files = {
        "u.item": [f"{n}|Film, no. {n}||||{n % 2}|{int(n % 3 == 0)}" for n in range(1, 100)],
        "u.user": [f"{n}|{18 + n}|F|job{n % 4}|0" for n in range(1, 30)],
        "u.data": [f"{u}\t{film}\t{1 + film % 5}\t{chance.randrange(999)}" for u, film in ratings],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    return folder


@pytest.mark.parametrize("is_real", [False, pytest.param(True, marks=needs_shared)])
def test_the_movielens_example(project, is_real):
    data = SHARED / "data" / "movielens-100k" if is_real else write_movielens(Path("made"))
    environment = os.environ | {"PATH": f"{SCULL.parent}:{os.environ['PATH']}"}
    command = [ROOT / "examples" / "movielens" / "run", data, "."]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    flags = ["--index", "films.index", "-k", 50, "--exclude", "seen"]
    lines = scull("retrieve", "recall", "users.csv", *flags).stdout.split()[1:51]
    films = json.loads(Path("candidates.json").read_text())
    with open("users.csv") as file:
        user = next(csv.DictReader(file))
    assert len(films) == 50 and not set(films) & set(user["seen"].split("|"))
    assert films[:5] == [line.split(",")[2] for line in lines[:5]]
    scores = predicted(
        write_csv("pairs.csv", [user | {"item": film} for film in films]), model="ranker"
    )
    printed = [line.split(",")[0].split() for line in done.stdout.splitlines()[-5:]]
    best = top(films, scores.ravel(), 5, [])
    assert_same_lists([[(film, float(score)) for score, film in printed]], [best])
