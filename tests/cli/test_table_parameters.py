"""slot_dnn and PaddleRec's rules for tables, beside a PyTorch twin written from the equations."""

import json
import shutil

import numpy as np
import pytest
import torch
from cluster_project import (
    QUIET,
    assert_same_tensors,
    global_batches,
    on_cluster,
    tensors,
    write_shares,
)
from feasigns import SIZES, WIDTH, feasign_lines, feasign_rows
from harness import SHARED, needs_shared, scores_of, slot_lines

from bench.program import scull_json

BATCH = 20
RULES = {
    "SparseAdaGradSGDRule": {"adagrad": {"learning_rate": 0.3, "initial_g2sum": 0.01}},
    "StdAdaGradSGDRule": {"adagrad": {"learning_rate": 0.3, "initial_g2sum": 0.01}},
    "SparseNaiveSGDRule": {"naive": {"learning_rate": 0.5, "weight_bounds": [-0.02, 0.03]}},
    "SparseAdamSGDRule": {"adam": {"learning_rate": 0.02, "beta1_decay_rate": 0.8}},
}


def set_up(project, rows, rule=None, threshold=0, **hyper_parameters):
    project.data.write_text("".join(feasign_lines(rows)))
    runner = {"train_data_dir": "data.txt", "model_save_path": "out", "train_batch_size": BATCH}
    config = {"model": "slot_dnn", "runner": runner, "hyper_parameters": SIZES | hyper_parameters}
    if rule:
        rules = {f"{part}_sgd_param": {"name": rule} | RULES[rule] for part in ("embed", "embedx")}
        config["table_parameters"] = {
            "embedding": {"accessor": rules | {"embedx_threshold": threshold}}
        }
    project.config.write_text(json.dumps(config))


def step_rule(name, weights, gradient, shows, state):
    keys = next(iter(RULES[name].values()))
    rate = keys["learning_rate"]
    if name == "SparseNaiveSGDRule":
        weights -= rate * gradient
    elif name == "SparseAdamSGDRule":
        steps = state["steps"] = state.get("steps", 0) + 1
        mean = state["mean"] = 0.8 * state.get("mean", 0) + 0.2 * gradient
        variance = state["variance"] = 0.999 * state.get("variance", 0) + 0.001 * gradient**2
        weights -= (
            rate * np.sqrt(1 - 0.999**steps) / (1 - 0.8**steps) * mean / (np.sqrt(variance) + 1e-8)
        )
    else:
        squares, per_show = state.get("squares", 0), gradient / shows
        weights -= rate * per_show * np.sqrt(0.01 / (0.01 + squares))
        state["squares"] = squares + (
            per_show**2 if name.startswith("Std") else np.mean(per_show**2)
        )
    np.clip(weights, *keys.get("weight_bounds", [-10, 10]), out=weights)


def logits_of(batch, table, dense):
    zeros = torch.zeros(WIDTH, dtype=torch.float64)
    sums = [
        torch.cat([sum((table[key] for key in keys if key), zeros) for keys in slots])
        for _, slots in batch
    ]
    hidden = torch.relu(torch.stack(sums) @ dense["mlp.0.weight"] + dense["mlp.0.bias"])
    return (hidden @ dense["mlp.1.weight"] + dense["mlp.1.bias"])[:, 0].clamp(-15, 15)


def twin_of(rows, first, rule, threshold):
    """Dense weights follow `adam_d2sum`. `first` has them, and each vector's first value."""
    dense = {
        name: torch.tensor(value, dtype=torch.float64, requires_grad=True)
        for name, value in first.items()
        if name.startswith("mlp.") and "/" not in name
    }
    drawn = dict(zip(first["embedding/keys"].tolist(), first["embedding"], strict=False))
    moments = {name: [0, 0, 0] for name in dense}
    table = {key: torch.zeros(WIDTH, dtype=torch.float64, requires_grad=True) for key in drawn}
    kept = {key: {"shows": 0, "clicks": 0, "scalar": {}, "vector": None} for key in drawn}
    for at in range(0, len(rows), BATCH):
        batch = rows[at : at + BATCH]
        labels = torch.tensor([float(label) for label, _ in batch], dtype=torch.float64)
        torch.nn.functional.binary_cross_entropy_with_logits(
            logits_of(batch, table, dense), labels, reduction="sum"
        ).backward()
        for name, weight in dense.items():
            gradient, (count, squares, mean) = weight.grad / len(batch), moments[name]
            count, squares, mean = moments[name] = (
                0.9999 * count + 1,
                0.9999 * squares + gradient**2,
                0.99 * mean + 0.01 * gradient,
            )
            weight.data -= 0.05 * mean * (count * (1 + 1e-8) / (squares + 1e-8 * count)) ** 0.5
            weight.grad = None
        for key, row in table.items():
            seen = [label for label, slots in batch for keys in slots for one in keys if one == key]
            if not seen:
                continue
            state, values, gradient = kept[key], row.data.numpy(), row.grad.numpy()
            state["shows"] += len(seen)
            state["clicks"] += sum(seen)
            step_rule(rule, values[:1], gradient[:1], len(seen), state["scalar"])
            if state["vector"] is not None:
                step_rule(rule, values[1:], gradient[1:], len(seen), state["vector"])
            elif 0.1 * (state["shows"] - state["clicks"]) + state["clicks"] >= threshold:
                values[1:], state["vector"] = drawn[key][1:], {}
            row.grad = None
    return dense, table, kept


@pytest.mark.parametrize("rule", RULES)
def test_rules_agree_with_the_equations(project, rule):
    rows = feasign_rows(8 * BATCH)
    # One batch that changes nothing draws every vector. The biases keep empty rows' ReLUs alive.
    set_up(project, rows, rule, optimizer={"learning_rate": 0})
    project.json("train", *QUIET, "runner.model_save_path=first", "runner.train_batch_size=1000")
    first = tensors("first/0")
    set_up(project, rows, rule, 5.05, optimizer={"learning_rate": 0.05}, adam_d2sum=True)
    project.json("train", *QUIET)
    dense, table, kept = twin_of(rows, first, rule, 5.05)
    saved = tensors("out/0")
    for name, weight in dense.items():
        np.testing.assert_allclose(saved[name], weight.data, atol=1e-5, err_msg=name)
    np.testing.assert_allclose(
        saved["embedding"][:-1], [row.data for row in table.values()], atol=1e-5
    )
    assert saved["embedding/accessor"][:-1, :2].tolist() == [
        [one["shows"], one["clicks"]] for one in kept.values()
    ]
    assert 0 < sum(one["vector"] is None for one in kept.values()) < len(kept)
    assert np.abs(saved["embedding"]).max() > 1e-3
    np.testing.assert_allclose(
        scores_of("out", "data.txt"), logits_of(rows, table, dense).sigmoid().data, atol=1e-5
    )


@pytest.mark.parametrize("rule", [None, "SparseAdaGradSGDRule"])
def test_servers_apply_them_as_one_process_does(project, rule):
    rows = feasign_rows(400)
    set_up(project, rows, rule, 3, optimizer={"learning_rate": 0.01, "clip_by_norm": 0.05})
    shares = [feasign_lines(rows[:200]), feasign_lines(rows[200:])]
    write_shares(project.folder / "shares", shares)
    project.data.write_text("".join(global_batches(shares, BATCH)))
    project.json(
        "train", *QUIET, "runner.model_save_path=alone", f"runner.train_batch_size={2 * BATCH}"
    )
    served = ["runner.train_data_dir=shares", "runner.fleet_mode=pslib"]
    project.json("train", *served, *on_cluster("sync", 2, 3))
    assert_same_tensors("out/0", "alone/0", 1e-4)
    result = project.json("train", *served, *on_cluster("async"), "runner.epochs=12")
    assert result["metrics"]["auc"] > 0.7


def test_pslib_takes_any_id_in_any_models_slots(project):
    project.set_up("deepfm", fleet_mode="pslib")
    lines = [line.replace(" 1:", " 1:1844674407370955") for line in slot_lines(200)]
    project.data.write_text("".join(lines))
    assert project.json("run", *on_cluster("async"))["rows"] == 200
    assert tensors("out/0")["ids.vectors/keys"].max() > 10**16
    project.run("train", "runner.fleet_mode=ps", status=2)
    scull_json("export", "out", "--onnx", "model.onnx", "--verify", "data.txt")


PIPE = """
import sys
for line in sys.stdin:
    slots = {}
    for value, slot in (token.split(":") for token in line.split()):
        slots.setdefault(int(slot), []).append(value)
    lists = [["1"], *(slots.get(slot, ["0"]) for slot in range(1, 6))]
    print(" ".join(f"{len(values)} {' '.join(values)}" for values in lists))
"""


def test_a_reader_of_feasigns_gives_what_the_parser_does(project):
    set_up(project, feasign_rows(100), "SparseAdaGradSGDRule")
    project.json("train", *QUIET)
    (project.folder / "own.py").write_text(PIPE)
    project.json(
        "train", *QUIET, "runner.pipe_command=python own.py", "runner.model_save_path=piped"
    )
    assert_same_tensors("piped/0", "out/0")


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("table_parameters.other.shard_num=3", "hashed tables are 'embedding'"),
        ("table_parameters.embedding.accessor.embed_sgd_param.name=Best", "must be one of"),
        ("table_parameters.embedding.accessor.embedx_treshold=3", "Did you mean"),
        (
            "table_parameters.embedding.accessor.embed_sgd_param.naive.weight_bounds=[3]",
            "the least",
        ),
        ("hyper_parameters.optimizer.average_window=0.5", "average_window"),
        ("runner.worker_num=2", "Use async"),
    ],
)
def test_wrong_parameters_are_named(project, key, message):
    set_up(project, feasign_rows(40), "SparseNaiveSGDRule")
    assert message in project.run("train", key, "runner.sync_mode=geo", status=2).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("5:2", "one label"),
        ("1:1 x:2", "not a whole number"),
        ("1:1 5", "value:slot"),
        ("1:1 5:a", "not a number"),
    ],
)
def test_bad_feasigns_are_named(project, line, message):
    set_up(project, feasign_rows(5))
    project.data.write_text(project.data.read_text() + line + "\n")
    error = project.run("train", status=2).stderr
    assert "data.txt:6" in error and message in error


@needs_shared
def test_the_stock_configs_train_on_servers(project):
    shutil.copytree(SHARED / "paddlerec/2.x/models/rank/slot_dnn", "slot_dnn")
    keys = [
        "-o",
        "runner.worker_num=2",
        "runner.fleet_mode=pslib",
        "runner.epochs=1",
        "runner.infer_end_epoch=1",
    ]
    result = scull_json("run", "-m", "slot_dnn/config_queuedataset.yaml", *keys)
    assert (result["rows"], result["cluster"]["mode"]) == (10, "async")
    online = (project.folder / "slot_dnn/config_online.yaml").read_text()
    (project.folder / "slot_dnn/once.yaml").write_text(online.replace("start_day", "# start_day"))
    assert scull_json("train", "-m", "slot_dnn/once.yaml", *keys)["rows"] == 10
    assert tensors("output_model/0")["embedding/accessor"][:, 0].sum() > 1000
