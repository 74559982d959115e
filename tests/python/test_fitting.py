"""`fit` trains what the command trains, whatever the form of its arguments."""

import gc
import json
import logging
import math
import os
import pickle
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from harness import Project, digest
from harness import scull as command
from package_harness import click_table, command_scores
from runner_project import RunnerProject

import scull

pytestmark = pytest.mark.hosted

QUICK = {"epochs": 1, "threads": 1}


def test_every_kind_of_data_gives_the_weights_of_init_and_train(clicks):
    clicks.to_csv("clicks.csv", index=False)
    clicks.to_parquet("clicks.parquet")
    command("init", "clicks.csv", "--label", "click", "--out", "config.yaml")
    command("train", "-m", "config.yaml", "--threads", 1, "-o", "runner.epochs=2")
    arrow = pa.Table.from_pandas(clicks)
    in_pieces = pa.RecordBatchReader.from_batches(arrow.schema, arrow.to_batches(97))
    for data in "clicks.csv", Path("clicks.parquet"), clicks, pl.from_pandas(clicks), in_pieces:
        assert scull.fit(data, "click", epochs=2, threads=1).digest == digest("output"), type(data)


def test_several_labels_get_a_column_each(clicks):
    clicks["seconds"] = (clicks.price * 10 + 0.5).where(clicks.click == 1)
    clicks["kept"] = np.where(clicks.item.str.len() > 2, "long", "short")
    model = scull.fit(clicks, labels=["click", "seconds", "kept"], epochs=3, threads=1)
    assert (model.name, model.task) == ("mmoe", "multitask")
    assert (model.tasks, model.features) == (["click", "seconds", "kept"], list(clicks)[:4])
    assert model.predict(clicks[model.features]).shape == (len(clicks), 3)
    metrics = model.evaluate(clicks)
    assert (metrics.rows, metrics.rows_rejected) == (len(clicks), 0)
    assert min(metrics["auc_click"], metrics["auc_kept"]) > 0.8
    assert metrics["rmse_seconds"] < clicks.seconds.std()
    with pytest.raises(scull.InputError, match="'city' seems to have several classes"):
        scull.fit(clicks, labels=["click", "city"])


def test_the_defaults_give_a_good_model_that_describes_itself(clicks):
    model = scull.fit(clicks, label="click", model="fm")
    assert model.evaluate(click_table(seed=1))["auc"] > 0.85
    assert (model.name, model.task, model.label) == ("fm", "binary", "click")
    assert model.features == ["user", "item", "city", "price"]
    aucs = [epoch["validation"]["auc"] for epoch in model.history]
    assert len(aucs) < 100 and model.metrics["auc"] == max(aucs)
    assert scull.load(model.path).metrics == model.metrics
    assert "<html" in Path(model.report).read_text()


def test_a_temporary_folder_goes_with_its_model(clicks, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = scull.fit(clicks, "click", **QUICK)
    assert Path(model.path).parent.parent == tmp_path
    del model
    gc.collect()
    with pytest.raises(scull.InputError):
        scull.fit(clicks, "click", epochs=0)
    assert os.listdir() == []


def test_a_config_file_with_slots(tmp_path):
    project = Project(tmp_path).set_up(threads=1)
    project.run("train", "runner.model_save_path=theirs", "runner.epochs=2", "runner.seed=7")
    model = scull.fit(config=project.config, epochs=2, overrides={"runner": {"seed": 7}})
    assert (model.digest, model.path) == (digest("theirs"), str(tmp_path / "out" / "1"))
    assert np.array_equal(model.predict("data.txt"), command_scores("theirs", "data.txt"))
    with pytest.raises(scull.InputError, match="reads slots from text"):
        model.predict(click_table(5))


def test_a_config_in_the_older_dialect(tmp_path):
    runners = RunnerProject(tmp_path)
    del runners.fit["save_checkpoint_path"]
    expected = digest(runners.trained("runner.threads=1", "runner.seed=3"))
    assert scull.fit(config=runners.path, threads=1, seed=3).digest == expected
    assert scull.fit(config=runners.config, threads=1, seed=3).digest == expected
    with pytest.raises(scull.InputError, match=r"`epochs` does not fit .* 1\.8"):
        scull.fit(config=runners.config, epochs=3)


def test_a_guessed_config_serves_as_a_dict_and_as_a_file(clicks):
    clicks = clicks.rename(columns={"user": "007", "item": "no", "city": 'a "b": 😀 #c'})
    config = scull.guess_config(clicks, "click")
    assert [item["name"] for item in config["data"]["features"]] == list(clicks)[:4]
    expected = scull.fit(clicks, "click", **QUICK).digest
    assert scull.fit(clicks, config=config, **QUICK).digest == expected

    os.mkdir("project")
    Path("project/config.yaml").write_text(json.dumps(config, ensure_ascii=False))
    clicks.to_parquet("rows.parquet")
    clicks[:100].to_parquet("project/rows.parquet")
    assert scull.fit("rows.parquet", config="project/config.yaml", **QUICK).digest == expected


def test_arguments_beat_overrides_which_beat_the_config_which_beats_guesses(clicks):
    config = {"runner": {"epochs": 4, "train_batch_size": 600, "valid_fraction": 0}}
    config["hyper_parameters"] = {"optimizer": {"learning_rate": 0.5}}
    overrides = {"runner.epochs": 3, "hyper_parameters.optimizer.learning_rate": np.float32(0.25)}
    model = scull.fit(clicks, "click", config=config, overrides=overrides, epochs=np.int64(2))
    assert [(e["steps"], e["learning_rate"]) for e in model.history] == [(3, 0.25), (6, 0.25)]


def test_features_can_be_chosen_declared_and_ignored(clicks):
    def features(**arguments):
        return scull.fit(
            clicks.assign(w=clicks.click + 0.5), "click", **arguments, **QUICK
        ).features

    assert features(ignore=["user", "city"], weight="w") == ["item", "price"]
    cross = {"name": "both", "type": "cross", "of": ["user", "item"]}
    assert features(features=["price", cross]) == ["price", "both"]
    assert features(features=clicks.columns) == ["user", "item", "city", "price"]
    assert features(features={"price": "id", "user": {"type": "id", "dim": 16}}) == [
        "price",
        "user",
    ]
    assert features(model="two_tower", features=["user", "item"]) == ["user", "item"]


def test_validation_on_a_table_or_a_file(clicks, caplog):
    held_out = click_table(300, seed=1)
    held_out.to_csv("held-out.csv", index=False)
    clicks.to_csv("clicks.csv", index=False)
    for data, valid in (clicks, held_out), (clicks, "held-out.csv"), ("clicks.csv", held_out):
        model = scull.fit(data, "click", valid=valid, **QUICK)
        assert model.metrics == model.evaluate(held_out)
    assert not caplog.records


def test_classes_numbers_and_named_labels(clicks):
    kinds = np.where(clicks.item.str[1:].astype(int) % 3 == 0, "red", "green")
    painted = clicks.assign(colour=np.where(clicks.item == "i1", "blue", kinds))
    model = scull.fit(painted, "colour", epochs=4)
    assert model.classes == ["blue", "green", "red"]
    best = np.array(model.classes)[model.predict(painted).argmax(axis=1)]
    assert (best == painted.colour).mean() > 0.99
    assert model.predict(painted[:0]).shape == (0, 3)

    reds = scull.fit(painted, "colour", overrides={"data.positive": "red"}, epochs=4)
    assert ((reds.predict(painted) > 0.5) == (painted.colour == "red")).mean() > 0.99
    assert scull.fit(clicks.dropna(), "price", **QUICK).task == "regression"


def test_a_folder_goes_on_with_the_same_rows_and_refuses_others(clicks):
    first = scull.fit(clicks, "click", out="run", **QUICK)
    in_pieces = pa.Table.from_batches(pa.Table.from_pandas(clicks).to_batches(100))
    second = scull.fit(in_pieces, "click", out="run", epochs=2, threads=1)
    assert second.digest == scull.fit(clicks, "click", epochs=2, threads=1).digest
    assert second.history[0] == first.history[0]

    clicks.loc[1400, "click"] ^= 1
    with pytest.raises(scull.InputError, match=r"(?s)different run.*fresh=True.*warm_start=True"):
        scull.fit(clicks, "click", out="run", epochs=3, threads=1)
    cold = scull.fit(clicks, "click", out="run", fresh=True, **QUICK)
    warm = scull.fit(clicks, "click", warm_start=cold, **QUICK)
    assert warm.history[0]["training"]["logloss"] < cold.history[0]["training"]["logloss"]


def test_a_warm_start_takes_the_models_weights_whatever_became_of_its_folder(clicks):
    scull.fit(clicks, "click", **QUICK).save("saved")
    first = scull.load("saved")
    scull.fit(clicks, "click", seed=5, **QUICK).save("saved")
    for start in (first, pickle.loads(pickle.dumps(first))):
        still = scull.fit(clicks, "click", warm_start=start, learning_rate=0.0, **QUICK)
        assert still.digest == first.digest


def test_matches_alone_need_typed_features_and_no_label():
    matches = {"user": list(range(8)) * 50, "item": [user % 4 for user in range(8)] * 50}
    keys = {"loss": "in_batch_softmax", "user_features": ["user"], "item_features": ["item"]}
    options = {"model": "two_tower", "overrides": {"hyper_parameters": keys}, "batch_size": 20}
    with pytest.raises(scull.InputError, match="with their types"):
        scull.fit(matches, **options)
    model = scull.fit(matches, features={"user": "id", "item": "id"}, epochs=5, **options)
    assert model.predict({"user": [6] * 4, "item": [0, 1, 2, 3]}).argmax() == 2


def test_names_that_are_not_utf8(clicks):
    name = os.fsdecode(b"caf\xe9 [1]")
    clicks.to_csv(name + ".csv", index=False)
    model = scull.fit(name + ".csv", "click", out=name, **QUICK)
    assert os.path.samefile(model.path, name + "/0")
    assert os.path.exists(model.report)


def test_own_models_and_hooks_run_in_this_interpreter(clicks, monkeypatch):
    Path("mine.py").write_text(OWN_MODEL)
    Path("hook.py").write_text(TERMINAL_HOOK)
    monkeypatch.setenv("PATH", "/nowhere")
    hook = {"runner.terminal_class_path": "hook.py"}
    model = scull.fit(clicks, "click", model="mine.py", overrides=hook, epochs=3)
    assert model.metrics["auc"] > 0.8
    assert Path("seen.txt").read_text() == model.digest


OWN_MODEL = """
from scull import nn

def build(inputs, params):
    return inputs.linear() + nn.mlp(inputs.fields(), [16], 1)
"""
TERMINAL_HOOK = """
import scull

class Terminal(scull.hooks.Terminal):
    def finish(self, result):
        with open("seen.txt", "w") as file:
            file.write(scull.load(result["model"]).digest)
"""


def test_progress_is_printed_or_logged(clicks, capfd, caplog):
    scull.fit(clicks, "click", **QUICK)
    printed = capfd.readouterr()
    assert "validation after epoch 0" in printed.err and not printed.out
    scull.fit(clicks, "click", verbose=False, overrides={"runner.flavour": 1}, **QUICK)
    assert capfd.readouterr() == ("", "")
    assert "'runner.flavour'" in caplog.text
    with caplog.at_level(logging.INFO, "scull"):
        scull.fit(clicks, "click", **QUICK)
    assert capfd.readouterr() == ("", "") and "validation after epoch 0" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label": None}, "^give `label`"),
        ({"label": None, "config": {"model": "fm"}}, "^give `label`"),
        ({"data": None}, "^give `data`"),
        ({"label": "clock"}, "^the table has no column 'clock'. Give `label` one of"),
        ({"label": "--fresh"}, "no column '--fresh'"),
        ({"model": "deepfn"}, "^`model` is 'deepfn'"),
        ({"epochs": -1}, "^runner.epochs must be"),
        ({"config": {"runner": {"epoch": 2}}}, r"^unknown key .* Did you mean runner.epochs\?"),
        ({"config": "none.yaml"}, "none.yaml"),
        ({"data": "none.csv"}, "^none.csv: no such file"),
        ({"data": click_table(0)}, "^the table: there is no row"),
        ({"valid": click_table(9)[["click"]]}, "^the table `valid` has no column 'user'"),
        ({"valid": 0}, "Give `epochs`"),
        ({"ignore": "prize"}, "^ignore names 'prize'"),
        ({"features": ["prize"]}, "^features names 'prize'"),
        ({"out": ""}, "not a path"),
    ],
)
def test_mistakes_say_what_to_do(clicks, arguments, message):
    with pytest.raises(scull.InputError, match=message) as caught:
        scull.fit(**{"data": clicks, "label": "click"} | arguments)
    assert isinstance(caught.value, ValueError) and isinstance(caught.value, scull.Error)


def test_the_label_is_a_name_and_not_its_values(clicks):
    with pytest.raises(TypeError, match="must name a column"):
        scull.fit(clicks.drop(columns="click"), clicks.click)


def test_a_run_that_diverges_is_a_plain_error(clicks):
    with pytest.raises(scull.Error, match=r"not finite|overflowed") as caught:
        scull.fit(clicks, "click", learning_rate=1e15)
    assert type(caught.value) is scull.Error


def test_a_metric_that_is_not_defined_is_nan(model, clicks):
    assert math.isnan(model.evaluate(clicks[clicks.click == 1])["auc"])
