"""The models on a user's features, their recipes, and their page."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from feature_table import Table
from harness import MODELS, digest, scull
from safetensors.numpy import load_file

from bench.frappe import PUBLISHED
from bench.program import ROOT, scull_json
from bench.twins.torch_networks import is_state


@pytest.mark.parametrize(
    "model",
    [*MODELS, "dcn", "dcn_v2", "autoint", "dlrm", "finalmlp", "nfm", "afm", "pnn", "fibinet"],
)
def test_the_paddlerec_page_has_the_row_that_check_prints(project, model):
    project.set_up(model, rows=10)
    row = project.json("check", "data.format=slot")["paddlerec"]
    assert f"\n| `{model}` | {row} |\n" in (ROOT / "docs" / "paddlerec.md").read_text()


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_features_and_heads_train_as_in_pytorch(project, task):
    table = Table(task)
    features = [
        {"name": "user", "type": "id", "vocabulary": "ids.txt"},
        {"name": "item", "type": "id", "vocabulary": "ids.txt", "dim": 7},
        {"name": "history", "type": "sequence", "separator": "|", "table": "item"},
        {"name": "price", "type": "number"},
        {"name": "image", "type": "vector", "separator": " "},
    ]
    sizes = {"sparse_feature_dim": 4, "fc_sizes": [9], "table_init_deviation": 0.3}
    config = {
        "model": "deepfm",
        "data": {"label": "y", "weight": "w", "task": task, "features": features},
        "runner": {"train_data_dir": "train.csv", "precision": "float64"},
        "hyper_parameters": sizes | {"optimizer": {"class": "SGD", "learning_rate": 0.1}},
    }
    project.config.write_text(json.dumps(config))
    project.json(
        "train", "runner.model_save_path=first", "hyper_parameters.optimizer.learning_rate=0"
    )
    project.json("train", "runner.model_save_path=out", "runner.epochs=5")
    fitted = json.loads(Path("out/4/manifest.json").read_text())["model"]["schema"]["features"][
        "label"
    ]

    first = load_file("first/0/weights.safetensors")
    w = {name: torch.tensor(values, requires_grad=True) for name, values in first.items()}
    optimizer = torch.optim.SGD(w.values(), 0.1)
    for _ in range(5):
        result = table.deepfm(w)
        if task == "multiclass":
            classes = [fitted["classes"].index(f"{y:g}") for y in table.label]
            loss = F.cross_entropy(result, torch.tensor(classes), reduction="none")
        elif task == "regression":
            standardised = (table.label - fitted["mean"]) / fitted["deviation"]
            loss = F.mse_loss(result[:, 0], standardised, reduction="none")
        else:
            loss = F.binary_cross_entropy_with_logits(result[:, 0], table.label, reduction="none")
        optimizer.zero_grad()
        (loss * table.weight).mean().backward()
        optimizer.step()
    for name, values in load_file("out/4/weights.safetensors").items():
        np.testing.assert_allclose(values, w[name].detach(), rtol=0, atol=1e-9, err_msg=name)

    result = table.deepfm(w).detach()
    if task == "regression":
        expected = result * fitted["deviation"] + fitted["mean"]
    else:
        expected = result.softmax(1) if task == "multiclass" else result.sigmoid()
    lines = scull("predict", "out", "train.csv").stdout.split()[1:]
    np.testing.assert_allclose(np.loadtxt(lines, delimiter=",", ndmin=2), expected, rtol=1e-5)


def test_dropout_and_batch_norm_resume_to_the_same_weights(project):
    # The last batch has one row.
    keys = {"dropout": 0.3, "batch_norm": True}
    project.set_up("deepfm", rows=321, hyper_parameters=keys, epochs=3, threads=2)
    project.json("train")
    expected = digest("out")
    shutil.rmtree("out/2")
    shutil.rmtree("out/1")
    assert project.json("train")["rows"] == 2 * 321
    assert digest("out") == expected


@pytest.mark.parametrize("key", ["dropout=0.5", "batch_norm=true", "table_init_deviation=1"])
def test_a_run_of_format_1_does_not_resume_as_another_model(project, key):
    saved = ROOT / "tests" / "fixtures" / "format-1"
    shutil.copytree(saved / "run", "out")
    done = scull("train", "-m", saved / "config.yaml", "-o", f"hyper_parameters.{key}", status=2)
    assert f"hyper_parameters.{key.split('=')[0]}: was" in done.stderr


def test_dcn_v2_reads_the_clip_where_its_stock_config_has_it(project):
    project.set_up("dcn_v2", hyper_parameters={"optimizer": {"class": "SGD"}})
    for name, key in {"a": "optimizer.clip_by_norm", "b": "clip_by_norm"}.items():
        project.json("train", f"runner.model_save_path={name}", f"hyper_parameters.{key}=0.01")
    project.json("train")
    assert digest("a") == digest("b") != digest("out")


# BARS's counts, less its tables' 5,389 rows (and 5,050 in FinalMLP's gates) and the biases that
# change nothing: those before batch norm, and that of a single CIN layer.
DENSE_PARAMETERS = {
    "lr": 5_390 - 5_389,
    "fm": 59_280 - 11 * 5_389,
    "deepfm": 423_280 - 11 * 5_389 - 1_200,
    "xdeepfm": 429_809 - 11 * 5_389 - 1_200 - 64,
    "dcn": 418_591 - 10 * 5_389 - 1_200,
    "dcn_v2": 458_391 - 10 * 5_389 - 1_200,
    "autoint": 306_051 - 10 * 5_389,
    "finalmlp": 253_392 - 10 * (5_389 + 5_050) - 500,
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_frappe_recipes_have_the_published_sizes(project, name):
    header = "label,user,item,daytime,weekday,isweekend,homework,cost,weather,country,city\n"
    Path("rows.csv").write_text(header + "".join(f"{i % 2}{f',{i}' * 10}\n" for i in range(8)))
    keys = [f"runner.{part}_data_dir=rows.csv" for part in ("train", "valid", "test")]
    config = ROOT / "examples" / "frappe" / f"{name}.yaml"
    model = scull_json("run", "-m", config, "-o", "runner.epochs=1", *keys)["model"]
    weights = load_file(Path(model, "weights.safetensors"))
    dense = [w for key, w in weights.items() if ":" not in key and not is_state(key)]
    assert sum(w.size for w in dense) == DENSE_PARAMETERS[name]
