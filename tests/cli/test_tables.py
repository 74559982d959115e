"""Hashed tables and warm starts, from CSV files through the real program."""

import json
import resource
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import digest, kill_after_a_save, scores_of, scull
from safetensors.numpy import load_file, save_file

from bench.program import scull_json

OPTIMIZER = "hyper_parameters.optimizer"
STILL = f"{OPTIMIZER}.learning_rate=0"
BATCH = 50
VECTORS = "vectors:item"
LINEAR = "linear:item"


def write_rows(rows=1000, seed=0, path="data.csv"):
    """Returns the items and labels. Small items are frequent, and odd ones get clicked."""
    random = np.random.default_rng(seed)
    items = (500 * random.random(rows) ** 3).astype(int)
    labels = (random.random(rows) < np.where(items % 2, 0.8, 0.2)).astype(int)
    lines = [
        f"{label},{item},{item % 7},{random.random():.3f},{'abc'[item % 3]}\n"
        for label, item in zip(labels, items, strict=True)
    ]
    Path(path).write_text("y,item,shop,price,kind\n" + "".join(lines))
    return items, labels


def configure(model="fm", others=({"name": "shop", "type": "id"},), data=None, **item):
    features = [{"name": "item", "type": "id", **item}, *others]
    config = {
        "model": model,
        "data": {"format": "csv", "label": "y", "features": features, **(data or {})},
        "runner": {"train_data_dir": "data.csv", "train_batch_size": BATCH, "shuffle": False},
    }
    Path("config.yaml").write_text(json.dumps(config))


def arguments(out, *overrides):
    return ["train", "-m", "config.yaml", "-o", f"runner.model_save_path={out}", *overrides]


def train(out, *overrides):
    return scull_json(*arguments(out, *overrides))


def rows_of(folder, table=VECTORS, part="weights", suffix=""):
    keys = load_file(f"{folder}/weights.safetensors")[f"{table}/keys"].tolist()
    values = load_file(f"{folder}/{part}.safetensors")[table + suffix].tolist()
    return dict(zip([*keys, "unseen"], values, strict=False))


@pytest.fixture(autouse=True)
def items(project):
    return write_rows()[0]


def test_rows_go_to_ids_that_are_frequent_within_one_epoch(items):
    configure(min_count=3)
    train("out", "runner.epochs=3", "runner.valid_data_dir=data.csv")
    frequent = {item for item, count in Counter(items.tolist()).items() if count >= 3}
    for epoch in (0, 2):
        assert rows_of(f"out/{epoch}").keys() == frequent | {"unseen"}
    assert scull_json("inspect", "out/2")["tables"][VECTORS][0] == len(frequent)

    rare = min(set(items.tolist()) - frequent)
    Path("new.csv").write_text(f"item,shop\n{rare},1\n99999,1\nword,1\n0,1\n")
    scores = scores_of("out/2", "new.csv")
    assert scores[0] == scores[1] == scores[2] != scores[3]


@pytest.mark.parametrize("l2", [0, 0.1])
def test_a_growing_table_trains_as_pytorch_would(l2):
    items, labels = write_rows()
    configure("logistic_regression", others=(), min_count=2)
    keys = ["runner.precision=float64", f"{OPTIMIZER}.class=Adagrad"]
    keys += [f"{OPTIMIZER}.table_l1=0", f"{OPTIMIZER}.table_l2={l2}"]
    train("first", *keys, STILL)
    train("out", *keys, f"{OPTIMIZER}.learning_rate=0.1")

    # PyTorch leaves a parameter without a gradient alone, as a table does an id without a row.
    rows = {
        key: torch.tensor(row, dtype=torch.float64, requires_grad=True)
        for key, row in rows_of("first/0", LINEAR).items()
    }
    bias = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adagrad([bias, *rows.values()], lr=0.1, eps=1e-6)
    for end in range(BATCH, len(items) + 1, BATCH):
        counts = Counter(items[:end].tolist())
        resident = {key: row for key, row in rows.items() if key == "unseen" or counts[key] >= 2}
        read = [resident.get(item, rows["unseen"]) for item in items[end - BATCH : end]]
        target = torch.tensor(labels[end - BATCH : end], dtype=torch.float64)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(torch.cat(read) + bias, target)
        optimizer.zero_grad()
        (loss + l2 / 2 * torch.cat(list(resident.values())).square().sum()).backward()
        optimizer.step()
    ours = rows_of("out/0", LINEAR)
    np.testing.assert_allclose(list(ours.values()), [rows[k].tolist() for k in ours], atol=1e-9)


def test_first_rows_depend_on_the_seed_and_not_on_the_order_of_arrival():
    configure()
    train("plain", STILL)
    train("shuffled", STILL, "runner.shuffle=true", "runner.threads=1")
    train("other", STILL, "--seed", 5)
    assert digest("plain") == digest("shuffled") != digest("other")


@pytest.mark.parametrize("lazy", [True, False])
def test_a_killed_run_with_evictions_resumes_to_the_same_files(lazy):
    write_rows(20000)
    configure(min_count=2, max_idle_steps=30, memory_budget="12KB")
    keys = ["runner.epochs=2", "runner.shuffle=true", f"{OPTIMIZER}.lazy_mode={lazy}", "--seed", 5]
    train("calm", *keys)
    assert 30 < len(rows_of("calm/1")) < 12288 / 150
    command = arguments("out", "runner.checkpoint_every_steps=13", *keys)
    for _ in range(6):
        kill_after_a_save(*command)
    assert 0 < scull_json(*command)["rows"] < 40000
    for part in ("weights", "optimizer"):
        resumed, calm = (Path(run, "1", f"{part}.safetensors") for run in ("out", "calm"))
        assert resumed.read_bytes() == calm.read_bytes()


def test_a_table_that_admits_nothing_still_saves_and_scores():
    configure(min_count=10**6)
    train("out")
    assert list(rows_of("out/0")) == ["unseen"]
    assert len(scores_of("out", "data.csv")) == 1000


@pytest.mark.parametrize("source", ["old", "old/0/weights.safetensors"])
def test_initial_weights_bring_their_ids_and_new_ids_get_their_usual_rows(source):
    configure()
    train("old")
    write_rows(seed=1)
    train("blank", STILL)
    train("out", STILL, f"runner.model_init_path={source}")
    assert len(rows_of("out/0")) > len(rows_of("old/0"))
    assert rows_of("out/0") == rows_of("blank/0") | rows_of("old/0")


def test_initial_weights_with_wrong_keys_or_too_many_are_refused():
    configure()
    train("old")
    weights = load_file("old/0/weights.safetensors")
    keys = weights[f"{VECTORS}/keys"]
    for change, message in [
        ({f"{VECTORS}/keys": keys[::-1].copy()}, "ascending order"),
        ({f"{VECTORS}/keys": keys.astype(np.float32)}, "Save it as U64"),
        ({VECTORS: weights[VECTORS][:-1]}, "has the shape"),
    ]:
        save_file(weights | change, "bad.safetensors")
        done = scull(*arguments("out", "runner.model_init_path=bad.safetensors"), status=2)
        assert message in done.stderr
    configure(memory_budget="10KB")
    done = scull(*arguments("out", "runner.model_init_path=old"), status=2)
    assert "'item', whose memory_budget holds" in done.stderr


@pytest.mark.unsanitized
def test_running_out_of_memory_names_the_budget():
    Path("data.csv").write_text("y,item\n" + "".join(f"{i % 2},{i}\n" for i in range(40000)))
    configure("dnn", others=(), dim=4096)

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    command = arguments("out", "runner.threads=1", "hyper_parameters.fc_sizes=[2]")
    done = scull(*command, status=2, preexec_fn=limit)
    assert "out of memory: the feature 'item'" in done.stderr
    assert "memory_budget" in done.stderr


def warm_start(*overrides):
    return scull_json(*arguments("out", STILL, *overrides), "--warm-start", "old")["warm_start"]


def test_a_warm_start_into_a_smaller_budget_keeps_the_best_rows():
    configure("logistic_regression")
    train("old")
    old = rows_of("old/0", LINEAR)
    counts, ages = (rows_of("old/0", LINEAR, "optimizer", end) for end in ("/counts", "/ages"))
    ranked = sorted(counts, key=lambda key: (counts[key] / (1 + ages[key]), key), reverse=True)

    Path("data.csv").write_text("y,item,shop\n0,0,1\n1,0,2\n")
    configure("fm", memory_budget="10KB")
    start = warm_start()
    new = rows_of("out/0", LINEAR)
    assert new == {key: old[key] for key in [*ranked[: len(new) - 1], "unseen"]}
    assert start["loaded"][LINEAR].startswith(f"{len(new) - 1} of {len(ranked)} rows")
    assert VECTORS in start["added"]

    write_rows()
    configure("fm")
    train("blank", STILL)
    assert rows_of("out/0").items() <= rows_of("blank/0").items()


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        ({"vocabulary": "same.txt"}, None),
        ({"vocabulary": "other.txt"}, "another vocabulary"),
        ({"hash_buckets": 3}, "another vocabulary"),
        ({}, "is a hashed table"),
    ],
    ids=str,
)
def test_a_warm_start_leaves_a_table_whose_rows_mean_other_ids(after, reason):
    Path("same.txt").write_text("0\n1\n2\n")
    Path("other.txt").write_text("0\n1\n3\n")
    configure(vocabulary="same.txt")
    train("old")
    configure(**after)
    start = warm_start()
    assert "vectors:shop" in start["loaded"]
    old, new = (load_file(f"{run}/0/weights.safetensors")[VECTORS] for run in ("old", "out"))
    assert np.array_equal(old, new) == (reason is None)
    assert reason is None or reason in start["left"][VECTORS]


def test_a_warm_start_leaves_a_table_of_other_buckets():
    price = {"name": "price", "type": "number", "buckets": 4}
    cross = {"name": "both", "type": "cross", "of": ["item", "price"]}
    configure(others=[price, cross])
    train("old")
    write_rows(seed=1)
    assert warm_start()["left"] == {}  # A feature that is defined as before keeps its boundaries.
    configure(others=[{"name": "price", "type": "id", "hash_buckets": 4}, cross])
    left = warm_start("runner.model_save_path=hashed")["left"]
    assert left.keys() == {"vectors:price", "linear:price", "vectors:both", "linear:both"}
    assert set(left.values()) == {"the buckets of 'price' have other boundaries"}


@pytest.mark.parametrize("model", ["wide_deep", "deepfm"])
def test_a_warm_start_leaves_the_output_layer_of_other_classes(model):
    label = {"label": "kind", "task": "multiclass"}
    sizes = "hyper_parameters.fc_sizes=[6,3]"  # Hidden layers that look like an output layer.
    configure(model, data=label | {"classes": ["a", "b", "c"]})
    train("old", sizes)
    configure(model, data=label | {"classes": ["b", "a", "c"]})
    start = warm_start(sizes)
    assert {LINEAR, "mlp.2.weight", "mlp.2.bias"} <= start["left"].keys()
    assert {VECTORS, "mlp.1.weight", "mlp.1.bias"} <= start["loaded"].keys()
