"""The 1.8 forms of the ranking models, with PyTorch as their judge."""

import numpy as np
import pytest
import torch
from harness import digest, scores_of
from safetensors.numpy import load_file, save_file
from slot_projects import FORMS, set_up_form, slot_text
from twin_checks import assert_close

from bench.program import ROOT, scull_json
from bench.twins.torch_forms18 import ACTIVATIONS, Form18

HYPER = "hyper_parameters"
SGD = (f"{HYPER}.optimizer.class=SGD", f"{HYPER}.optimizer.learning_rate=0.02")
TRUNCATED = 0.8796  # The deviation of N(1) within two deviations.
VARIANTS = [
    ("logistic_regression", {"reg": 0.03}),
    ("fm", {"reg": 0.03, "loss_epsilon": 0.01}),
    ("xdeepfm", {"act": "relu", "layer_sizes_cin": [4, 3, 2]}),
    ("dcn", {"dnn_use_bn": True}),
    ("nfm", {"act": "tanh", "use_batchnorm": True, "loss_type": "square_loss"}),
    ("afm", {"act": "tanh"}),
    *(("deepfm", {"act": name}) for name in ACTIVATIONS if name != "none"),
]


def first_weights(project, *overrides):
    still = (f"{HYPER}.optimizer.learning_rate=0", "runner.model_save_path=first")
    project.json("train", *still, *overrides)
    return load_file("first/0/weights.safetensors")


def train_both(project, model, keys, precision, steps):
    """Returns the twin after those steps, and the rows. Scull's run is in `out`."""
    rows = set_up_form(project, model, steps * 16 - 5, keys, precision=precision)
    weights = first_weights(project)
    random = np.random.default_rng(1)
    for name in sorted(weights):
        if name.endswith(("bias", "shift")) or name.startswith("ids."):
            weights[name] = random.normal(0, 0.3, weights[name].shape).astype(precision)
    save_file(weights, "first.safetensors")
    project.json("train", "runner.model_init_path=first.safetensors", *SGD)

    sparse, dense, own_keys = FORMS[model]
    twin = Form18(model, weights, own_keys | keys, sparse, list(dense))
    optimizer = torch.optim.SGD([w for w in twin.w.values() if w.requires_grad], 0.02)
    for first in range(0, len(rows), 16):
        optimizer.zero_grad()
        twin.objective(rows[first : first + 16]).backward()
        optimizer.step()
    twin.training = False
    return twin, rows


@pytest.mark.parametrize(("model", "keys"), [(model, {}) for model in FORMS] + VARIANTS, ids=str)
def test_twenty_steps_in_double(project, model, keys):
    twin, _ = train_both(project, model, keys, "float64", 20)
    assert_close(load_file("out/0/weights.safetensors"), twin.w, 1e-9)


@pytest.mark.parametrize("model", FORMS)
def test_two_steps_and_scores_in_float32(project, model):
    twin, rows = train_both(project, model, {}, "float32", 2)
    assert_close(load_file("out/0/weights.safetensors"), twin.w, 1e-5)
    scores = {"scores": scores_of("out", project.data)}
    assert_close(scores, {"scores": twin.logit(rows).sigmoid()}, 1e-5)


def xavier(inputs, outputs):
    return (2 / (inputs + outputs)) ** 0.5


@pytest.mark.parametrize(
    ("model", "keys", "deviations"),
    [
        ("fm", {}, {"ids.vectors": 0.1 / 5**0.5, "ids.linear": 0.1, "bias": 0}),
        ("ffm", {}, {"ids.vectors": 0.1 / 20**0.5, "ids.linear": 0.1}),
        (
            "deepfm",
            {"fc_sizes": [900]},
            {"mlp.0.weight": 0.1 / 10**0.5, "mlp.0.bias": 0.1, "mlp.1.weight": 0.1},
        ),
        (
            "xdeepfm",
            {"layer_sizes_dnn": [900], "layer_sizes_cin": [900]},
            dict.fromkeys(["ids.vectors", "cin.0.weight", "cin.readout.weight"], 0.1)
            | {"mlp.0.weight": 0.1, "mlp.1.weight": 0.1, "mlp.0.bias": 0},
        ),
        (
            "autoint",
            {"d_model": 200, "d_value": 100},
            {"attention.1.value.weight": xavier(200, 200) / TRUNCATED, "output.weight": 0.1},
        ),
        ("wide_deep", {"hidden3_units": 900}, {"mlp.2.weight": 7**-0.5, "mlp.3.weight": 1}),
        ("dnn", {}, {"ids.vectors": 3**-0.5 / TRUNCATED}),
        (
            "dcn",
            {"dnn_hidden_units": [900]},
            {"ids.vectors.1": xavier(82, 18) / TRUNCATED, "mlp.0.bias": 0}
            | {"mlp.0.weight": xavier(40, 900) / TRUNCATED},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_first_weights(project, model, keys, deviations):
    """The deviations are those before truncation."""
    rows = {} if model in ("dcn", "wide_deep") else {"sparse_feature_number": 2000}
    set_up_form(project, model, 10, keys | rows)
    weights = first_weights(project)
    for name, deviation in deviations.items():
        # Four standard errors of a deviation that is measured on 800 values.
        assert weights[name].std() == pytest.approx(TRUNCATED * deviation, rel=0.1), name


@pytest.mark.parametrize("model", FORMS)
def test_every_command_works_and_the_page_has_the_row(project, model):
    set_up_form(project, model, valid_fraction=0.2)
    row = project.json("check")["paddlerec"]
    page = (ROOT / "docs" / "paddlerec.md").read_text()
    assert f"\n| `{model}` | {row} |\n" in page[page.index("## The 1.8 forms") :]
    assert "WARNING" not in project.run("train").stderr
    assert scull_json("inspect", "out")["lineage"]["settings"][f"{HYPER}.form"] == "1.8"
    assert scull_json("eval", "out", project.data)["rows"] == 100
    assert f">{next(iter(FORMS[model][1]))}<" in (project.out / "report.html").read_text()


def test_keys_of_the_other_form_only_warn(project):
    set_up_form(project, "dcn")
    project.json("train")
    idle = [f"{HYPER}.{key}" for key in ("fc_sizes=[3]", "is_sparse=false", "clip_by_norm=0.01")]
    warning = project.run("train", *idle, "runner.model_save_path=other").stderr
    assert all(key.split("=")[0] in warning for key in idle)
    assert digest("other") == digest("out")

    project.set_up("deepfm", model_save_path="new")
    assert f"{HYPER}.act" in project.run("train", f"{HYPER}.act=tanh").stderr
    assert "form: was 2.x, is 1.8" in project.run("train", f"{HYPER}.form=1.8", status=2).stderr


@pytest.mark.parametrize("has_features", [False, True])
def test_the_form_has_no_effect_where_there_is_only_one(project, has_features):
    project.set_up("deepfm" if has_features else "finalmlp", rows=40)
    features = ["data.features=[{name: '1', type: id}]", "data.label=click", "data.format=slot"]
    keys = features if has_features else []
    project.json("train", *keys)
    project.json("train", *keys, f"{HYPER}.form='1.8'", "runner.model_save_path=other")
    assert digest("other") == digest("out")


@pytest.mark.parametrize(
    ("model", "keys", "names"),
    [
        ("fm", {}, ["label", "feat_idx", "feat_value"]),
        ("dnn", {"sparse_inputs_slots": 3}, ["click", "1", "2", "dense_feature"]),
        ("wide_deep", {}, ["label", "wide_input", "deep_input"]),
        ("dcn", {}, ["label", "city", "user", "unused", "tags", *(f"I{n}" for n in range(1, 14))]),
    ],
    ids=str,
)
def test_undeclared_slots_have_their_stock_names(project, model, keys, names):
    set_up_form(project, model, keys=keys, declares=False)
    project.data.write_text(f"{names[0]}:1\n")
    assert [slot["name"] for slot in project.json("check")["slots"]] == names


def test_attention_dropout_is_for_training_and_alike_in_both_back_ends(project):
    set_up_form(project, "autoint", 32, {"dropout_rate": 0.5, "table_init_deviation": 1})
    project.json("train", *SGD)
    project.json("train", *SGD, "runner.precision=float64", "runner.model_save_path=exact")
    project.json("train", *SGD, f"{HYPER}.dropout_rate=0", "runner.model_save_path=whole")
    ours, exact, whole = (
        load_file(f"{n}/0/weights.safetensors") for n in ("out", "exact", "whole")
    )
    assert_close(ours, exact, 1e-5)
    with pytest.raises(AssertionError):
        assert_close(ours, whole, 1e-3)
    alone = scores_of("out", project.data, "-o", "runner.infer_batch_size=1")
    assert scores_of("out", project.data) == pytest.approx(alone, abs=1e-6)


def test_heads_must_fill_the_layer(project):
    set_up_form(project, "autoint", keys={"d_model": 7})
    assert "d_model is 7, and must be n_head times" in project.run("check", status=2).stderr


def test_wide_deep_learns_from_unscaled_numbers(project):
    rows = set_up_form(project, "wide_deep", 400, epochs=30)
    for row in rows:
        row["y"] = [int(row["deep"][0] > row["deep"][1])]
        row["deep"] = [round(1e5 * value) for value in row["deep"]]
        row["wide"] = [round(1e3 * value) for value in row["wide"]]
    project.data.write_text(slot_text(rows))
    metrics = project.json("train", f"{HYPER}.optimizer.learning_rate=0.01")["metrics"]
    assert metrics["auc"] > 0.9
    assert np.isfinite(metrics["logloss"])
    error = project.run("check", "dataset.dense_slots=wide:3", status=2).stderr
    assert "two dense slots" in error


def test_the_vocabulary_file_sizes_the_tables_and_belongs_to_the_run(project):
    set_up_form(project, "dcn")
    project.json("train")
    tables = {"ids.vectors.1": [82, 18], "ids.vectors.2": [17, 12], "ids.vectors.3": [16, 6]}
    assert scull_json("inspect", "out")["tables"] == tables
    sizes = project.folder / "sizes.txt"
    moved = sizes.rename(project.folder / "moved.txt")
    assert "already finished" in project.run("train", f"{HYPER}.cat_feat_num=moved.txt").stderr
    assert "no such file" in project.run("train", status=2).stderr
    sizes.write_text(moved.read_text().replace("81", "82"))
    assert "cat_feat_num: was a file with" in project.run("train", status=2).stderr
    assert "needs hyper_parameters.cat_feat_num" in (
        project.run("check", f"{HYPER}.cat_feat_num=''", status=2).stderr
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user 81\r\n\ntags\n", "sizes.txt:3: the line is 'tags'"),
        ("user 0\n", "sizes.txt:1: the line is 'user 0'"),
        ("user 8 1\n", "sizes.txt:1: the line is"),
        ("user 81\nuser\t9\n", "sizes.txt:2: the slot 'user' has a line already"),
        ("user 81\ntags 16\n", "names the slot 'city', for which"),
        ("user 81\ntags 3\ncity 15", "slot tags: the id"),
        ("\n", "sizes.txt is empty"),
    ],
)
def test_faults_in_the_vocabulary_file(project, text, message):
    set_up_form(project, "dcn")
    (project.folder / "sizes.txt").write_text(text)
    assert message in project.run("check", status=2).stderr
