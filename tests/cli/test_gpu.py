"""The program on GPUs against itself on the CPU. Unless scripts/gpu-check runs this, the GPUs are
the three of the host form."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from classic_projects import CASES, Classic
from cluster_project import assert_same_tensors, manifest, on_cluster, tensors
from every_model import registry, train
from harness import digest, predicted, scull

from bench.program import SCULL

TOLERANCE = 1e-4
GPU = "runner.device=gpu"
OPTIMIZER = "hyper_parameters.optimizer"
# With Adam's usual epsilon, a gradient of mere rounding would move a weight by a whole step.
STEADY = (f"{OPTIMIZER}.class=Adam", f"{OPTIMIZER}.epsilon=1e-2", f"{OPTIMIZER}.learning_rate=0.02")
DEEP = ("resnet-50", "resnet-152", "se_resnext")
QUICK = ("runner.report=false", "runner.threads=1")
MODULE = os.environ.get("SCULL_CUDA_MODULE", str(SCULL.parent.parent / "tests/libhost_form.so"))
on_host_form = pytest.mark.skipif("host_form" not in MODULE, reason="it needs the host form")


@pytest.fixture(autouse=True)
def module(monkeypatch):
    monkeypatch.setenv("SCULL_CUDA_MODULE", MODULE)


def trained(project, folder, *keys):
    return project.json("train", f"runner.model_save_path={folder}", *QUICK, *keys)["model"]


def assert_trains_as_on_cpu(project, *keys, gpu=(), cpu=()):
    expected = trained(project, "cpu", *STEADY, *keys, *cpu)
    assert_same_tensors(trained(project, "gpu", GPU, *STEADY, *keys, *gpu), expected, TOLERANCE)
    assert manifest(expected)["progress"]["steps"] > 1


def assert_scores_as_on_cpu(data, model):
    scores = predicted(data, "-o", GPU, model=model)
    np.testing.assert_allclose(scores, predicted(data, model=model), rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize(("model", "form"), list(registry()))
def test_every_model_trains_and_scores_as_on_the_cpu(project, model, form, monkeypatch):
    run = project.json

    def also_on_gpu(command, *keys):
        monkeypatch.setattr(project, "json", run)
        assert_trains_as_on_cpu(project, *keys, "runner.epochs=1")
        return run(command, *keys)

    # The first training of the model is the one with rows that suit it.
    monkeypatch.setattr(project, "json", also_on_gpu)
    _, data = train(project, model, form)
    if not Path("gpu").exists():
        also_on_gpu("train")
    assert_scores_as_on_cpu(data, "gpu")


@pytest.mark.parametrize("case", ["resnet-50", "se_resnext"])
def test_the_deep_networks_have_the_gradients_of_double(project, case):
    """On any device, rounding now and then tips one of their ReLUs, which changes the gradients by
    some percent. A fault would show with every seed."""
    Classic(project, case)

    def gradients(folder, *keys):
        saved = tensors(trained(project, folder, f"{OPTIMIZER}.class=Momentum", *keys))
        return np.concatenate([saved[n].ravel() for n in sorted(saved) if n.endswith("/velocity")])

    def error(seed):
        exact = gradients(f"double{seed}", "runner.precision=float64", f"runner.seed={seed}")
        ours = gradients(f"gpu{seed}", GPU, f"runner.seed={seed}")
        return np.linalg.norm(ours - exact) / np.linalg.norm(exact)

    assert any(error(seed) < TOLERANCE for seed in range(4))


@pytest.mark.parametrize("case", [case for case in CASES if case not in DEEP])
def test_the_classic_networks_train_and_score_as_on_the_cpu(project, case):
    Classic(project, case, count=16)
    assert_trains_as_on_cpu(project)
    on_cpu, on_gpu = (
        json.loads(scull("eval", "gpu", "data", "--json", *keys).stdout)["metrics"]
        for keys in ([], ["-o", GPU])
    )
    assert on_gpu == pytest.approx(on_cpu, rel=TOLERANCE, abs=TOLERANCE)


def test_checkpoints_move_between_the_cpu_and_a_gpu(project):
    project.set_up("xdeepfm", valid_data_dir="data.txt")
    keys = (*STEADY, f"{OPTIMIZER}.average_window=0.3")
    trained(project, "cpu", *keys, "runner.epochs=3")
    for epochs, device in enumerate(["gpu", "cpu", "gpu"], 1):
        trained(project, "both", *keys, f"runner.epochs={epochs}", f"runner.device={device}")
    assert_same_tensors("both/2", "cpu/2", TOLERANCE)


def test_saving_and_resuming_within_an_epoch_change_no_bit(project):
    project.set_up("deepfm", hyper_parameters={"dropout": 0.2})
    whole = digest(trained(project, "whole", GPU))
    assert digest(trained(project, "saved", GPU, "runner.checkpoint_every_steps=2")) == whole

    # The batch after the last good one is read during that one's step.
    lines = project.data.read_text().splitlines(keepends=True)
    project.data.write_text("".join([*lines[:200], "bad\n", *lines[200:]]))
    keys = (GPU, "runner.checkpoint_every_steps=1", *QUICK)
    assert "data.txt:201" in project.run("train", *keys, status=2).stderr
    assert digest(trained(project, "out", *keys, "runner.max_bad_rows=1")) == whole


def test_a_step_that_is_not_finite_names_its_own_batch(project):
    project.set_up("fm")
    lines = project.data.read_text().splitlines(keepends=True)
    lines[40] = re.sub(r"dense_feature:\S+", "dense_feature:3e38", lines[40])
    project.data.write_text("".join(lines))
    log = project.run("train", GPU, status=1).stderr
    assert f"in step 2, on the batch that ends at {project.data}:64" in log


@on_host_form
@pytest.mark.parametrize("cards", ["runner.selected_gpus='0,2'", "runner.selected_gpus=[1, 0]", ""])
def test_each_selected_card_takes_a_batch(project, cards, monkeypatch):
    monkeypatch.setenv("FLAGS_selected_gpus", "7" if cards else "2,1")
    project.set_up("xdeepfm")
    assert_trains_as_on_cpu(project, gpu=[cards or GPU], cpu=["runner.train_batch_size=64"])


def test_tables_that_do_not_fit_stay_on_the_host(project):
    project.set_up("deepfm")
    assert_trains_as_on_cpu(project, gpu=["runner.gpu_table_mb=0"])
    assert "stay on the host" in project.run("train", GPU, "runner.gpu_table_mb=0").stderr


@on_host_form
@pytest.mark.skipif((SCULL.parent.parent / "libexec").exists(), reason="a bundle has no cluster")
def test_the_workers_of_a_cluster_take_the_cards_by_turns(project):
    project.set_up("deepfm")
    assert_trains_as_on_cpu(project, *on_cluster("sync"), gpu=["runner.selected_gpus='2,1'"])
    logs = "".join(path.read_text() for path in Path().glob("**/worker*1*"))
    assert "This run uses GPU 1 " in logs


def test_the_first_line_on_a_gpu_says_what_is_untried(project):
    lines = project.set_up("fm", use_gpu=True).run("train").stderr.splitlines()
    of_config = ("model: fm", "keys have no effect")
    first = next(line for line in lines if not any(words in line for words in of_config))
    assert "has not yet run on a GPU" in first
    assert "GPU" not in project.run("train", "runner.device=cpu").stderr


@pytest.mark.parametrize("precision", ["tf32", "bfloat16"])
def test_rounded_products_train_nearly_the_same_model(project, precision):
    project.set_up("dnn")
    exact = predicted(project.data, model=trained(project, "exact", GPU))
    model = trained(project, "rounded", GPU, f"runner.precision={precision}")
    np.testing.assert_allclose(predicted(project.data, model=model), exact, atol=1e-2)
    if "host_form" in MODULE:  # cuBLAS is free not to round.
        assert digest(model) != digest("exact")


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("selected_gpus=0,0", "distinct numbers"),
        ("selected_gpus=first", "distinct numbers"),
        ("selected_gpus=[]", "distinct numbers"),
        ("selected_gpus=99", "there is no GPU 99"),
        ("precision=float64", "only the CPU has float64"),
    ],
)
def test_what_cannot_be_had_is_an_error_only_for_those_who_insist(project, key, message):
    project.set_up("fm")
    assert message in project.run("train", GPU, f"runner.{key}", status=2).stderr
    assert message in project.run("train", "runner.use_gpu=true", f"runner.{key}").stderr


@on_host_form
def test_a_model_too_large_for_the_card_is_an_error(project):
    project.set_up("dnn", hyper_parameters={"sparse_feature_number": 30_000_000})
    log = project.run("train", GPU, "runner.gpu_table_mb=1e5", status=2).stderr
    assert "out of memory: the GPU" in log


def test_the_server_refuses_a_gpu(project):
    project.set_up("fm").json("train")
    assert "only on the CPU" in scull("serve", "out", "-o", GPU, status=2).stderr
