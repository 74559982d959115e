"""Validation, early stopping, schedules, warm starts and TensorBoard's curves."""

import math
import random
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import digest, scull, slot_lines, start_watched
from labelled_tables import set_up_table
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bench.program import ROOT, scull_json

OPTIMIZER = "hyper_parameters.optimizer."
EVENTS = "events.out.tfevents.scull"


def overfitting(project, rows=330, optimizer=None, **runner):
    """Validation improves for a few epochs and then gets worse."""
    Path("valid.txt").write_text("".join(slot_lines(400, seed=1)))
    optimizer = {"learning_rate": 0.01} | (optimizer or {})
    runner = {"valid_data_dir": "valid.txt", "epochs": 12, "threads": 1} | runner
    return project.set_up("deepfm", rows, {"optimizer": optimizer}, **runner)


def validated(result, metric="auc"):
    return [epoch["validation"][metric] for epoch in result["history"]]


def scalars(folder):
    """Steps and values by tag, as TensorBoard reads them, with repeated steps left in."""
    events = EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()
    assert events.file_version == 2
    return {
        tag: [(event.step, event.value) for event in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }


def test_validation_measures_each_epochs_model_and_changes_no_weight(project):
    result = overfitting(project, epochs=3).json("train")
    for epoch in result["history"]:
        measured = scull_json("eval", f"out/{epoch['epoch']}", "valid.txt")["metrics"]
        assert epoch["validation"] == pytest.approx(measured, abs=1e-6)
    project.json("train", "runner.valid_data_dir=''", "runner.model_save_path=plain")
    assert digest("plain") == digest("out/2")


@pytest.mark.parametrize(("metric", "choose"), [("auc", np.argmax), ("logloss", np.argmin)])
def test_it_stops_early_and_everything_uses_the_best_model(project, metric, choose):
    overfitting(project, epochs=40, early_stopping=2, keep_checkpoints=1, valid_metric=metric)
    result = project.json("train")
    best = int(choose(validated(result, metric)))
    assert result["stopped_early"]
    assert (result["best_epoch"], len(result["history"])) == (best, best + 3)
    assert (result["model"], result["last_model"]) == (f"out/{best}", f"out/{best + 2}")
    assert result["metrics"] == result["history"][best]["validation"]
    assert set(project.checkpoints()) == {str(best), str(best + 2)}
    for other in (project.json("run"), project.json("infer"), scull_json("inspect", "out")):
        assert other["model"] == f"out/{best}"
    assert "already finished" in project.run("train", "runner.epochs=50").stderr
    assert project.json("train", "runner.early_stopping=3")["rows"] >= 330
    shutil.rmtree(project.json("train")["model"])
    assert "is gone" in scull("inspect", "out").stderr


def test_an_undefined_auc_leaves_the_log_loss_to_judge(project):
    overfitting(project, epochs=4)
    Path("valid.txt").write_text(Path("valid.txt").read_text().replace("click:0", "click:1"))
    assert "so logloss is watched" in project.run("train").stderr
    result = project.json("train")
    assert validated(result) == [None] * 4
    assert result["best_epoch"] == np.argmin(validated(result, "logloss"))


@pytest.mark.parametrize("patience", [1, 2])
def test_the_rate_falls_on_a_plateau_as_in_pytorch(project, patience):
    optimizer = {"plateau_factor": 0.5, "plateau_patience": patience, "min_learning_rate": 0.002}
    result = overfitting(project, optimizer=optimizer, epochs=16).json("train")
    theirs = torch.optim.SGD([torch.zeros(1)], lr=0.01)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
        theirs, "max", factor=0.5, patience=patience - 1, threshold=1e-6, min_lr=0.002
    )
    for epoch in result["history"]:
        assert epoch["learning_rate"] == pytest.approx(theirs.param_groups[0]["lr"])
        plateau.step(epoch["validation"]["auc"])
    assert result["history"][-1]["learning_rate"] == pytest.approx(0.002)


@pytest.mark.parametrize(
    ("keys", "make"),
    [
        ({"warmup_steps": 5}, lambda kinds, sgd: kinds.LinearLR(sgd, 1 / 5, total_iters=4)),
        (
            {"schedule": "exponential", "decay_steps": 4, "decay_rate": 0.5},
            lambda kinds, sgd: kinds.ExponentialLR(sgd, 0.5 ** (1 / 4)),
        ),
        (
            {"schedule": "step", "decay_steps": 4, "decay_rate": 0.5},
            lambda kinds, sgd: kinds.StepLR(sgd, 4, 0.5),
        ),
        (
            {"schedule": "cosine", "decay_steps": 21, "min_learning_rate": 0.001},
            lambda kinds, sgd: kinds.CosineAnnealingLR(sgd, 21, 0.001),
        ),
    ],
    ids=["warm-up", "exponential", "step", "cosine"],
)
def test_schedules_agree_with_pytorch(project, keys, make):
    overfitting(project, optimizer=keys, epochs=2, use_visual=True).json("train")
    sgd = torch.optim.SGD([torch.zeros(1)], lr=0.01)
    schedule = make(torch.optim.lr_scheduler, sgd)
    rates = scalars("out")["train/learning_rate"]
    assert [step for step, _ in rates] == list(range(1, 23))
    for _, rate in rates:
        assert rate == pytest.approx(sgd.param_groups[0]["lr"], rel=1e-6)
        sgd.step()
        schedule.step()


def test_the_scheduled_rate_is_the_one_applied(project):
    overfitting(project, rows=32, epochs=1).json("train", f"{OPTIMIZER}warmup_steps=2")
    project.json("train", f"{OPTIMIZER}learning_rate=0.005", "runner.model_save_path=half")
    assert digest("out") == digest("half")


def test_decay_keys_do_nothing_until_a_schedule_is_named(project):
    decay = [f"{OPTIMIZER}decay_steps=2", f"{OPTIMIZER}decay_rate=0.5"]
    assert "have no effect while" in project.set_up().run("train", *decay).stderr
    assert project.json("train")["rows"] == 0
    project.json("train", "runner.model_save_path=plain")
    assert digest("out") == digest("plain")
    refused = project.run("train", *decay, f"{OPTIMIZER}schedule=step", status=2)
    assert "schedule: was unset, is step" in refused.stderr


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["runner.early_stopping=2"], "runner.early_stopping needs validation data"),
        (["runner.early_stopping=true"], "must be a number of epochs"),
        ([f"{OPTIMIZER}plateau_factor=0.1"], "plateau_factor needs validation data"),
        ([f"{OPTIMIZER}schedule=cosine"], "needs hyper_parameters.optimizer.decay_steps"),
        (["runner.valid_data_dir=data.txt", "runner.valid_metric=rmse"], "Use auc or"),
        (["runner.valid_data_dir=data.txt", "runner.valid_metric=group_auc"], "data.group"),
        (["runner.valid_data_dir=blank.txt"], "no row to validate on"),
        (["runner.valid_data_dir=nowhere"], "nowhere"),
        (["runner.warm_start=true"], "holds no model for a warm start"),
    ],
    ids=str,
)
def test_mistakes_are_found_before_training(project, overrides, message):
    Path("blank.txt").write_text("\n")
    done = project.set_up().run("train", *overrides, status=2)
    assert message in done.stderr
    assert "epoch: 0" not in done.stderr


def test_other_validation_rows_block_a_resume_only_if_they_steer(project):
    overfitting(project, epochs=8).json("train")
    Path("valid.txt").write_text("".join(slot_lines(400, seed=2)))
    refused = project.run("train", "runner.early_stopping=20", status=2)
    assert "the validation data: was valid.txt" in refused.stderr
    assert "no longer count" in project.run("train", "runner.epochs=9").stderr
    assert scull_json("inspect", "out")["model"] == "out/8"


def test_a_run_of_format_1_takes_on_validation_but_no_schedule(project):
    saved = ROOT / "tests" / "fixtures" / "format-1"
    shutil.copytree(saved / "run", "out")
    command = ["train", "-m", saved / "config.yaml", "-o"]
    refused = scull(*command, f"{OPTIMIZER}warmup_steps=3", status=2)
    assert "warmup_steps: was unset, is 3" in refused.stderr
    for key in ("runner.shuffle=true", "runner.valid_fraction=0.5", "hyper_parameters.dropout=0.5"):
        assert f"{key.split('=')[0]}: was" in scull(*command, key, status=2).stderr
    resumed = scull_json(*command, "runner.valid_data_dir=data.txt")["history"][0]
    calm = scull_json(*command, "runner.model_save_path=calm")["metrics"]
    assert resumed["training"] == pytest.approx(calm | {"calibration": None}, abs=1e-5)
    assert "auc" in resumed["validation"]


@pytest.mark.parametrize("source", [[], ["out"], ["best"]], ids=str)
def test_a_warm_start_takes_what_matches_of_the_folders_best_model(project, source):
    best = overfitting(project, use_visual=True).json("train")["model"]
    assert best != "out/11"
    before = load_file(f"{best}/weights.safetensors")
    changes = ["hyper_parameters.fc_sizes=[24,9]", f"{OPTIMIZER}learning_rate=0", "runner.epochs=1"]
    assert "--warm-start" in project.run("train", *changes, status=2).stderr
    command = [*project.arguments("train", *changes), "--warm-start"]
    command += [best] if source == ["best"] else source
    start = scull_json(*command)["warm_start"]

    after = load_file("out/0/weights.safetensors")
    same = {name for name in before if before[name].shape == after[name].shape}
    assert set(start["loaded"]) == same
    assert set(start["added"]) == set(start["left"]) == set(before) - same != set()
    assert all(np.array_equal(before[name], after[name]) for name in same)
    assert start["digest"] == digest("out/earlier-run-1")
    assert {"report.html", EVENTS} < {path.name for path in Path("out/earlier-run-1").iterdir()}
    assert scalars("out")["train/loss"][-1][0] == 11

    again = scull_json(*command)
    assert (again["rows"], again["warm_start"]) == (0, start)
    assert project.json("train", *changes, "runner.epochs=2")["rows"] == 330


def test_a_warm_start_from_elsewhere_leaves_that_model_alone(project):
    project.set_up().json("train")
    before = digest("out")
    done = project.run("train", "runner.warm_start=out", "runner.model_save_path=next")
    assert "warm start from out/0" in done.stderr
    assert digest("out") == before != digest("next")
    scull(*project.arguments("train"), "--warm-start", "nowhere", status=2)
    assert project.checkpoints() == ["0"]


def test_tensorboard_reads_the_history(project):
    result = overfitting(project, epochs=3, use_visual=True).json("train")
    curves = scalars("out")
    for part, tag in (("training", "train_epoch"), ("validation", "validation")):
        for name in result["metrics"]:
            expected = [(epoch["steps"], epoch[part][name]) for epoch in result["history"]]
            np.testing.assert_allclose(curves[f"{tag}/{name}"], expected, rtol=1e-6)
    first_epoch = [loss for _, loss in curves["train/loss"][:11]]
    mean = np.average(first_epoch, weights=[32] * 10 + [10])
    assert math.isclose(mean, result["history"][0]["training"]["logloss"], rel_tol=1e-6)

    events = project.out / EVENTS
    written = events.read_bytes()
    project.json("train")
    assert events.read_bytes() == written
    events.write_bytes(written[:500])
    project.json("train")
    assert scalars("out") == curves
    events.write_text("mine")
    assert "was not written by Scull" in project.run("train", "runner.epochs=4").stderr
    assert events.read_text() == "mine"


def test_a_warm_start_keeps_a_features_statistics_and_takes_on_a_new_feature(project):
    set_up_table(project, "regression", epochs=2)
    features = "data.features=[{name: a, type: id}, {name: x, type: number}]"
    project.json("train", features)
    before = scull("predict", "out", "data.csv").stdout
    Path("few.csv").write_text("".join(Path("data.csv").read_text().splitlines(True)[:50]))
    still = ["runner.train_data_dir=few.csv", f"{OPTIMIZER}learning_rate=0", "runner.warm_start=on"]
    assert project.json("train", features, *still)["warm_start"]["added"] == {}
    assert scull("predict", "out", "data.csv").stdout == before

    start = project.json("train", *still)["warm_start"]
    assert start["digest"] == digest("out/earlier-run-2")
    assert "mlp.0.weight" in start["left"]
    assert set(start["added"]) > set(start["left"])


@pytest.mark.parametrize("data", ["slots", "table"])
def test_killed_again_and_again_with_everything_on(project, data):
    runner = {"epochs": 30, "early_stopping": 3, "keep_checkpoints": 1, "use_visual": True}
    keys = ["warmup_steps=20", "schedule=cosine", "decay_steps=2000", "plateau_factor=0.5"]
    keys = [OPTIMIZER + key for key in keys]
    keys += ["hyper_parameters.dropout=0.2", "hyper_parameters.batch_norm=true"]
    if data == "slots":
        overfitting(project, 2000, metrics_by="click", **runner)
        keys += ["data.group='1'"]
    else:
        set_up_table(project, "binary", True, valid_fraction=0.2, metrics_by="b", **runner)
        keys += ["data.group=a", "data.negative_sampling=0.7", "runner.shuffle_window=500"]
        keys += ["runner.cache_dir=cache"]
    project.json("train", "runner.epochs=1", "runner.seed=3")
    shutil.copytree("out", "calm")
    flags = ["--warm-start", "-o", *keys]
    expected = scull_json(*project.arguments("train", "runner.model_save_path=calm"), *flags)
    assert expected["stopped_early"]

    command = [*project.arguments("train", "runner.checkpoint_every_steps=9"), *flags]
    chance = random.Random(1)
    kills = 0
    while kills < 30:
        with start_watched(*command) as process:
            if kills % 3 and not any("saved " in line for line in process.stderr):
                break
            time.sleep(chance.uniform(0, 0.02))
            process.kill()
        kills += 1
    result = scull_json(*command)
    assert kills >= 3
    assert result["rows"] < expected["rows"]
    for member in ("history", "best_epoch", "metrics", "segments", "warm_start"):
        assert result[member] == expected[member]
    assert digest(result["last_model"]) == digest(expected["last_model"])
    assert digest("out") == digest("calm")
    assert scalars("out") == scalars("calm")
    assert Path("out/report.html").read_text() == Path("calm/report.html").read_text()
    assert sorted(p.name for p in project.out.iterdir()) == sorted(
        p.name for p in Path("calm").iterdir()
    )
