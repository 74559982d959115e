"""The mean of the weights, against a mean of PyTorch's weights after each step."""

import numpy as np
import pytest
import test_tables as tables
import torch
from harness import SIZES, digest, scores_of, scull, start_watched
from safetensors.numpy import load_file
from twin_checks import OPTIMIZER, assert_close, first_weights, network_step, train_in_double

from bench.program import scull_json
from bench.twins.common import read_slots
from bench.twins.torch_networks import Network
from bench.twins.torch_twin import SparseAdamTrainer

WINDOW = f"{OPTIMIZER}.average_window"
STEPS = 40


def snapshot(weights):
    return {name: w.detach().numpy().copy() for name, w in weights.items()}


def mean_over_window(history, share):
    """The window's length comes from the saved model, as docs/checkpoints.md describes it."""
    *starts, steps = load_file("out/0/optimizer.safetensors")["average/steps"].tolist()
    start = min(starts, key=lambda start: abs(start - (1 - share) * steps))
    assert steps == len(history)
    assert abs(steps - start - share * steps) <= share * steps / 5 + 1
    return {name: np.mean([step[name] for step in history[start:]], 0) for name in history[0]}


@pytest.mark.parametrize(("share", "threads"), [(0.5, 1), (0.2, 3), (1, 1)])
def test_lazy_tables_and_dense_weights(project, share, threads):
    project.set_up("deepfm", rows=STEPS * 32, hyper_parameters={"reg": 0}, threads=threads)
    twin = SparseAdamTrainer("deepfm", first_weights(project, np.float64))
    history = []
    for batch in read_slots(project.data).batches(32):
        twin.step(twin.prepare(batch))
        history.append(snapshot(twin.weights))
    means, _ = train_in_double(project, f"{WINDOW}={share}")
    assert_close(means, mean_over_window(history, share), 1e-9)
    state = load_file("out/0/optimizer.safetensors")
    assert_close({name: state[f"{name}/live"] for name in means}, history[-1], 1e-9)


def test_densely_updated_tables_and_batch_norm(project):
    sizes = {"batch_norm": True, "reg": 0}
    project.set_up("deepfm", rows=STEPS * 32, hyper_parameters=sizes, threads=1)
    twin = Network("deepfm", first_weights(project, np.float64), SIZES | sizes)
    optimizer = torch.optim.Adam(twin.parameter_groups(), 0.01)
    rows = read_slots(project.data)
    history = []
    for batch in rows.batches(32):
        optimizer.zero_grad()
        network_step(twin, batch)
        optimizer.step()
        history.append(snapshot(twin.w))
    keys = [f"{OPTIMIZER}.learning_rate=0.01", f"{OPTIMIZER}.lazy_mode=false", f"{WINDOW}=0.5"]
    means, _ = train_in_double(project, *keys)
    expected = mean_over_window(history, 0.5)
    assert_close(means, expected, 1e-9)
    scorer = Network("deepfm", expected, SIZES | sizes)
    scorer.training = False
    assert_close({"p": scores_of("out", project.data)}, {"p": network_step(scorer, rows)}, 1e-5)


def test_validation_and_warm_starts_use_the_means(project):
    project.set_up(valid_data_dir="data.txt", threads=1)
    fast = f"{OPTIMIZER}.learning_rate=0.05"
    validated = project.json("train", fast, f"{WINDOW}=0.5")["metrics"]["logloss"]
    evaluated = scull_json("eval", "out", project.data)["metrics"]["logloss"]
    assert validated == pytest.approx(evaluated, rel=1e-6)
    plain = project.json("train", fast, "runner.model_save_path=plain")["metrics"]["logloss"]
    assert validated != pytest.approx(plain, rel=1e-3)
    project.json("train", tables.STILL, "runner.model_save_path=warm", "runner.warm_start=out")
    assert digest("warm") == digest("out")


@pytest.mark.parametrize("lazy", [True, False])
def test_kills_saves_validation_and_more_epochs_change_nothing(project, lazy):
    tables.write_rows(6000)
    tables.configure("deepfm", min_count=2, max_idle_steps=40, memory_budget=40_000)
    keys = [f"{WINDOW}=0.5", f"{OPTIMIZER}.lazy_mode={lazy}", "runner.threads=1"]
    keys += ["hyper_parameters.fc_sizes=[8]", "hyper_parameters.batch_norm=true"]
    calm = tables.train("calm", *keys, "runner.epochs=3")
    keys += ["runner.valid_data_dir=data.csv", "runner.checkpoint_every_steps=13"]
    for _ in range(4):
        with start_watched(*tables.arguments("out", *keys, "runner.epochs=2")) as process:
            next((line for line in process.stderr if "saved " in line), None)
            process.kill()
    assert 0 < tables.train("out", *keys, "runner.epochs=2")["rows"] < calm["rows"] * 2 / 3
    tables.train("out", *keys, "runner.epochs=3")
    assert digest("out/2") == digest("calm/2")


def test_the_key_is_checked_and_is_part_of_the_run(project):
    project.set_up("fm", threads=1).json("train")
    assert "average_window: was 0, is 0.5" in project.run("train", f"{WINDOW}=0.5", status=2).stderr
    assert "from 0 to 1" in scull(*project.arguments("train", f"{WINDOW}=100"), status=2).stderr


def test_check_counts_the_memory(project):
    project.set_up("fm", hyper_parameters={"reg": 0})
    plain, averaged = (
        project.json("check", f"{WINDOW}={share}")["memory_bytes"]["weights"] for share in (0, 0.5)
    )
    assert averaged == 2 * plain + 4 * SIZES["sparse_feature_number"]
