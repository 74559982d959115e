"""Models that users write, in Python and in C++."""

import json
import re
import shutil
import sys
import textwrap
from pathlib import Path

import numpy as np
import own_readers
import pytest
import torch
import torch.nn.functional as F
from harness import digest, scores_of, scull
from own_model_projects import CRITEO_DEEPFM, DEEPFM, built_in_digest, set_up_features
from safetensors.numpy import load_file

from bench.own_models import EXAMPLES, build_cpp_example, output_of
from bench.program import ROOT, generate, scull_json

BY_NAME = """
ids = [inputs.ids(slot, 1) for slot in "123456"]
vectors = [nn.embedding(one, name="table").flatten() for one in ids]
return nn.mlp(ops.concat([*vectors, inputs.numbers("dense_feature", 3)]), [8], 1)
"""


def source_of(body):
    """The body's first line is line 4."""
    head = "from scull import nn, ops\n\ndef build(inputs, params):\n"
    return head + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n"


def set_up(project, body, **keys):
    project.set_up("model.py", **keys)
    Path("model.py").write_text(source_of(body))
    return project


def forget_epochs_after_the_first():
    for folder in Path("out").glob("[1-9]"):
        shutil.rmtree(folder)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_deepfm_on_features_has_the_built_in_ones_bits(project, task):
    set_up_features(project, task).json("train")
    assert digest("out") == built_in_digest(project)
    ours, theirs = (scull_json("inspect", run)["graph"] for run in ("out", "b"))
    operators = [sorted(re.findall(r"= (\w+)", "\n".join(graph))) for graph in (ours, theirs)]
    assert operators[0] == operators[1] != []


@pytest.mark.parametrize("keys", [{}, {"dropout": 0.3, "batch_norm": True}], ids=str)
def test_deepfm_on_slots_has_the_built_in_ones_bits(project, keys):
    set_up(project, CRITEO_DEEPFM, hyper_parameters=keys, epochs=2).json("run")
    assert digest("out") == built_in_digest(project)


@pytest.mark.parametrize("inputs", ["slots", "features"])
def test_it_resumes_to_the_same_bits_and_loads_without_python(project, monkeypatch, inputs):
    if inputs == "slots":
        set_up(project, CRITEO_DEEPFM, epochs=3)
    else:
        set_up_features(project)
    rows = project.json("train")["rows"]
    expected = digest("out")
    forget_epochs_after_the_first()
    Path("model.py").write_text(Path("model.py").read_text() + "# The same graph.\n")
    assert project.json("train")["rows"] == rows * 2 // 3
    assert digest("out") == expected

    data = project.data if inputs == "slots" else "train.csv"
    scores = scores_of("out", data)
    Path("model.py").unlink()
    monkeypatch.setenv("SCULL_PYTHON", "/no/python")
    assert scores_of("out", data).tolist() == scores.tolist()
    assert project.json("infer", f"runner.test_data_dir={data}")["rows"] == len(scores)


def test_another_graph_or_parameter_is_another_run(project):
    body = "return nn.mlp(inputs.flat(), [params['units']], 1, activation='{}')"
    set_up(project, body.format("relu"), hyper_parameters={"units": 3}).json("train")
    error = project.run("train", "hyper_parameters.units=4", status=2).stderr
    assert "hyper_parameters.units: was 3, is 4" in error
    Path("model.py").write_text(source_of(body.format("tanh")))
    assert "the model's graph: was" in project.run("train", status=2).stderr


def test_a_change_that_shows_only_at_the_fitted_sizes_is_another_run(project):
    set_up_features(project)
    body = "return nn.dense(inputs.numbers('image')[:, {}, None], 1)"
    Path("model.py").write_text(source_of(body.format(0)))
    project.json("train")
    Path("model.py").write_text(source_of(body.format(-1)))
    assert "differs for the fitted features" in project.run("train", status=2).stderr


def test_parameters_keep_their_types_and_order(project):
    set_up(project, "print(dict(params)); return inputs.linear()")
    project.config.write_text("""
model: model.py
runner: {train_data_dir: data.txt}
hyper_parameters:
  towers: {user: 1_000, item: 2}
  mixed: [1e-3, "12", true, 'no', relu, null]
  dense_input_dim: 3
""")
    log = project.run("check", "hyper_parameters.towers.user=7").stderr
    mixed = [0.001, "12", True, "no", "relu", None]
    assert str({"towers": {"user": 7, "item": 2}, "mixed": mixed})[:-1] in log


def test_a_parameter_that_is_not_read_is_a_slip_or_gets_a_warning(project):
    set_up(project, "return nn.mlp(inputs.flat(), [params.get('units', 3)], 1)")
    error = project.run("train", "hyper_parameters.unit=4", status=2).stderr
    assert "Did you mean hyper_parameters.units?" in error
    log = project.run("train", "hyper_parameters.colour=4").stderr
    assert "'hyper_parameters.colour' (command line; model.py does not read it)" in log


def test_a_secret_among_the_parameters_is_neither_shown_nor_saved(project):
    set_up(project, "return inputs.linear()", rows=1, hyper_parameters={"api_key": "hunter2"})
    done = [project.run(command) for command in ("check", "train")]
    texts = [text for one in done for text in (one.stdout, one.stderr)]
    assert "hunter2" not in "".join([*texts, Path("out/0/manifest.json").read_text()])


def test_options_set_first_values_penalties_and_freezing(project):
    body = """
    x = nn.dense(inputs.flat(), 300, name="a", init=nn.uniform(0.5), trainable=False)
    x = nn.dense(x, 200, name="b", init=nn.normal(0.25), bias_init=nn.constant(2), trainable=False)
    idle = nn.parameter([1], name="c", init=nn.constant(3), l1=0.5, l2=0.25)
    return nn.dense(x, 1) + ops.relu(-idle)
    """
    optimizer = {"class": "SGD", "learning_rate": 0.125, "clip_by_norm": 0}
    set_up(project, body, rows=32, hyper_parameters={"optimizer": optimizer}).json("train")
    w = load_file("out/0/weights.safetensors")
    assert 0.49 < w["a.weight"].max() <= 0.5
    assert w["b.weight"].std() == pytest.approx(0.25, rel=0.02)
    assert set(w["b.bias"]) == {2}
    assert w["c"] == 3 - 0.125 * (0.5 + 0.25 * 3)


def list_rows(count, longest, seed):
    draw = np.random.default_rng(seed)
    rows = [
        (draw.integers(2), draw.integers(20), draw.integers(20, size=draw.integers(1, longest + 1)))
        for _ in range(count)
    ]
    lines = [
        " ".join([f"y:{y}", f"item:{item}", *(f"history:{one}" for one in past)]) + "\n"
        for y, item, past in rows
    ]
    return rows, lines


def test_attention_over_lists_with_an_own_loss_trains_as_in_pytorch(runners):
    body = """
    history = inputs.ids("history")
    past = nn.embedding(history, name="items", init=nn.normal(0.5))
    item = nn.embedding(inputs.ids("item"), name="items").sum(1)
    logits = (past * item.unsqueeze(1)).sum(2)
    summary = ops.sum_over_time(past, ops.softmax(ops.where_positive(history.mask, logits, -1e9)))
    logit = nn.dense(summary * item, 1)
    return nn.Outputs(logit, (ops.sigmoid(logit) - inputs.label()) ** 2, "sum")
    """
    runners.put("model.py", [source_of(body)])
    rows, lines = list_rows(10, 3, seed=1)
    longer, longer_lines = list_rows(10, 9, seed=2)
    runners.put("a/part", lines)
    runners.put("b/part", longer_lines)
    for dataset in runners.config["dataset"]:
        dataset |= {"sparse_slots": "y item history", "dense_slots": ""}
    runners.optimizer |= {"class": "SGD", "learning_rate": 0.5, "clip_by_norm": 0}
    runners.fit |= {"precision": "float64", "epochs": 3}
    first = load_file(
        f"{runners.trained('hyper_parameters.optimizer.learning_rate=0')}/weights.safetensors"
    )
    w = {name: torch.tensor(values, requires_grad=True) for name, values in first.items()}

    def score(item, past):
        query, vectors = w["items"][item], w["items"][past]
        summary = (vectors @ query).softmax(0) @ vectors
        return ((summary * query) @ w["dense.weight"] + w["dense.bias"]).sigmoid()[0]

    optimizer = torch.optim.SGD(w.values(), 0.5)
    for _ in range(3):
        optimizer.zero_grad()
        sum((score(item, past) - y) ** 2 for y, item, past in rows).backward()
        optimizer.step()
    result = runners.json("mode=[fit, score]")
    for name, values in load_file("out/2/weights.safetensors").items():
        np.testing.assert_allclose(values, w[name].detach(), rtol=0, atol=1e-9)
    expected = torch.stack([score(item, past) for _, item, past in longer]).detach()
    np.testing.assert_allclose(scores_of("out", "dnn/b"), expected, rtol=1e-5)
    labels = torch.tensor([float(y) for y, _, _ in longer]).double()
    assert result["metrics"]["logloss"] == pytest.approx(F.binary_cross_entropy(expected, labels))


def test_declared_slots_are_fields_and_resume(runners):
    shutil.copy(DEEPFM, runners.workspace / "model.py")
    runners.fit["epochs"] = 3
    assert "model: model.py" in runners.run("mode=[fit, score]").stderr
    expected = digest("out")
    tables = scull_json("inspect", "out")["tables"]
    assert tables == {"ids.vectors": [300, 4], "ids.linear": [300, 1]}
    forget_epochs_after_the_first()
    assert runners.json()["rows"] == 2 * 45
    assert digest("out") == expected


def test_a_model_must_not_depend_on_the_length_of_a_list(runners):
    runners.put("model.py", [source_of("return nn.mlp(nn.embedding(inputs.ids('1')), [4], 1)")])
    assert "depends on the length of a list" in runners.error()


def test_a_model_py_beside_the_config_is_never_passed_over(project):
    folder = project.folder / "deepfm"
    folder.mkdir()
    (folder / "model.py").write_text(source_of("from blocks import head\nreturn head(inputs)"))
    (folder / "blocks.py").write_text("def head(inputs): return inputs.linear()")
    config = json.loads(project.set_up(train_data_dir="../data.txt").config.read_text())
    del config["model"]
    (folder / "config.yaml").write_text(json.dumps(config))
    assert "model: model.py" in scull("train", "-m", folder / "config.yaml").stderr
    assert list(scull_json("inspect", "out")["tables"]) == ["ids.linear"]


@pytest.mark.parametrize("body", [CRITEO_DEEPFM, BY_NAME], ids=["Criteo's", "by name"])
@pytest.mark.parametrize("protocol", ["dataset", "generator"])
def test_a_users_reader_feeds_it_as_the_parser_does(project, body, protocol):
    set_up(project, body, threads=1).json("train", "runner.model_save_path=native")
    project.json("train", own_readers.use(project, protocol))
    assert digest("out") == digest("native")
    assert len(scores_of("out", project.data, "--reader", "own.py")) == 330
    keys = [own_readers.use(project, protocol), "hyper_parameters.for_the_reader=1"]
    assert "belongs to a different run" in project.run("train", *keys, status=2).stderr


def test_a_users_reader_feeds_its_features(project):
    set_up_features(project, threads=1).json("train", "runner.model_save_path=native")
    Path("own.py").write_text("""
import csv
from paddle.io import IterableDataset

class RecDataset(IterableDataset):
    def __init__(self, file_list, config):
        self.files = file_list

    def __iter__(self):
        for file in self.files:
            for row in csv.DictReader(open(file)):
                row["history"] = row["history"].split("|")
                row["image"] = [float(one) for one in row["image"].split()]
                yield row
""")
    project.json("train", "runner.train_reader_path=own")
    assert digest("out") == digest("native")


def test_ids_without_a_name_lists_the_declared_slots(runners):
    runners.put("model.py", [source_of("return nn.dense(nn.embedding(inputs.ids()).flatten(), 1)")])
    assert "give one of '1', '2', '3'" in runners.error()


def test_a_reader_of_the_1_8_dialect_feeds_it_as_the_parser_does(runners):
    runners.put("model.py", [source_of(BY_NAME)])
    runners.put("own.py", [own_readers.source_of(own_readers.CLASS_18)])
    native = digest(runners.trained())
    keys = {"sparse_slots": "", "dense_slots": "", "data_converter": "{workspace}/own.py"}
    runners.config["dataset"][0] |= keys
    assert digest(runners.trained()) == native


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", "ZeroDivisionError"),
        ("return (", "SyntaxError"),
        ("import missing_module", "ModuleNotFoundError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("return inputs.flat() + inputs.numbers()", "it received [batch, 33] and [batch, 3]"),
        ("return inputs.fields() * inputs.linear()", "do not line up. Use unsqueeze"),
        ("return inputs.flat() @ inputs.numbers()", "inner dimensions"),
        ("return inputs.flat().sum(0)", "must not depend on other rows"),
        ("return inputs.flat()[0]", "the first index is the batch"),
        ("return inputs.flat()[:, 33]", "the index is 33"),
        ("return inputs.flat().reshape(-1, 2, 5)", "as many elements"),
        ("return inputs.flat() * [1, 2]", "must be a number"),
        ("return inputs.flat() * float('nan')", "cannot hold the number nan"),
        ("return 1 if inputs.flat() else 0", "`if` cannot test it"),
        ("return nn.dense(inputs.ids(), 1)", "Look them up with nn.embedding"),
        ("return nn.dense(inputs.flat(), 0)", "outputs must be a whole number from 1"),
        ("return nn.dense(inputs.flat(), 1, 'rleu')", "must be one of none, relu"),
        ("return nn.dense(inputs.flat(), 1, l3=1)", "unexpected keyword argument 'l3'"),
        ("return nn.dense(inputs.flat(), 1, name='a/b')", "name must be"),
        ("return nn.dense(nn.dense(inputs.flat(), 2, name='a'), 1, name='a')", "another name"),
        ("return nn.mlp(inputs.flat(), params['fc_size'], 1)", "but it has fc_sizes"),
        ("nn.dense(inputs.flat(), 1)\nreturn inputs.linear()", "reaches the weight 'dense.weight'"),
        ("return ops.where_positive(nn.bias(), inputs.linear())", "reaches the weight 'bias'"),
        ("return inputs.flat() + nn.embedding(inputs.ids('1'))", "none can be read by name"),
    ],
    ids=lambda text: text[:50],
)
def test_a_mistake_is_shown_with_its_line(project, body, message):
    error = set_up(project, body, rows=1).run("train", status=2).stderr
    assert re.search(r'model\.py", line 4\b', error)
    assert message in error
    assert not re.search(r'File "[^"]*/scull/\w+\.py', error)
    assert not project.out.exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("inputs.linear()", "but returned None"),
        ("return inputs.flat()", "the result must be [batch, 1], but is [batch, 33]"),
        ("return inputs.linear() + inputs.label()", "the score depends on the label"),
        ("return inputs.numbers().sum(1)", "no weight to train"),
    ],
)
def test_a_wrong_result_is_shown_with_the_line_of_build(project, body, message):
    error = set_up(project, body, rows=1).run("train", status=2).stderr
    assert 'model.py", line 3, in build' in error
    assert message in error


def test_files_and_interpreters_that_are_not_there(project, monkeypatch):
    set_up(project, "return inputs.linear()", rows=1)
    assert "command line: the model is" in project.run("train", "model=a.py", status=2).stderr
    monkeypatch.setenv("SCULL_PYTHON", "/no/python")
    assert "model.py needs Python" in project.run("train", status=2).stderr


@pytest.mark.parametrize(
    "source",
    [
        "import paddle\nopen('ran', 'w')\n",
        "from paddlerec.core.model import ModelBase\n",
        "a = 1\n",
    ],
)
def test_a_file_that_is_not_written_for_scull_points_to_the_guide(project, runners, source):
    runners.put("model.py", [source])
    assert "docs/own-models.md" in runners.error()
    project.set_up("net.py", rows=1)
    Path("net.py").write_text(source)
    assert "docs/own-models.md" in project.run("train", status=2).stderr
    assert "docs/own-models.md" in project.run("train", "model=", status=2).stderr
    assert not Path("ran").exists()


PADDLE_SCORES = """
from bench.twins.common import read_slots
rows = read_slots(Path("data.txt"))
paddle.seed(1)
net = Net(300, 5, 6, 3)
paddle.save(net.state_dict(), "rec.pdparams")
scores = net(paddle.split(paddle.to_tensor(rows.ids), 6, 1), paddle.to_tensor(rows.numbers))
print(*scores.numpy()[:, 0])
"""


def test_the_guides_port_scores_as_its_paddle_model_does(project, monkeypatch):
    page = (ROOT / "docs" / "own-models.md").read_text()
    deepfm, net, port, startup, runner = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert deepfm.split("def ")[1] in DEEPFM.read_text()
    project.set_up("model.py", rows=50, valid_data_dir="data.txt", epochs=3)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    printed = output_of(sys.executable, "-c", "from pathlib import Path\n" + net + PADDLE_SCORES)
    Path("model.py").write_text(port)
    Path("hooks.py").write_text(startup + runner)
    keys = ["runner.startup_class_path=hooks.py", "runner.hook_options.goal=0"]
    project.json("train", *keys, "hyper_parameters.optimizer.learning_rate=0")
    expected = np.array(printed.split(), float)
    np.testing.assert_allclose(scores_of("out", project.data), expected, rtol=0, atol=1e-5)
    scull("import-paddle", "-m", project.config, "rec.pdparams", "--out", "imported")
    np.testing.assert_allclose(scores_of("imported", project.data), expected, rtol=0, atol=1e-5)
    steered = ["runner.runner_class_path=hooks.py", "runner.model_save_path=steered"]
    assert project.json("train", *keys, *steered)["rows"] == 50


def test_the_python_example_learns_and_its_hooks_work(project):
    example = EXAMPLES / "python_model" / "config.yaml"
    train = generate(Path("train"), 20_000, "two-tower")
    test = generate(Path("test"), 3000, "two-tower", seed=2)
    data = [f"runner.train_data_dir={train.resolve()}", f"runner.test_data_dir={test.resolve()}"]
    result = scull_json("run", "-m", example, "-o", *data, "runner.report=false")
    assert result["metrics"]["auc"] > 0.7
    assert json.loads(Path("output/metrics.json").read_text()) == result["metrics"]
    assert [epoch["learning_rate"] for epoch in result["history"]] == [0.005, 0.0025, 0.00125]


def test_the_cpp_example_builds_against_the_installed_library(project):
    program = build_cpp_example(project.folder)
    set_up_features(project)

    def train(*keys):
        command = project.arguments("train", "model=my_deepfm", *keys)
        return json.loads(output_of(program, *command, "--json"))

    rows = train()["rows"]
    expected = built_in_digest(project)
    assert digest("out") == expected
    forget_epochs_after_the_first()
    assert train()["rows"] == rows * 2 // 3
    assert digest("out") == expected
    assert scores_of("out", "train.csv").tolist() == scores_of("b", "train.csv").tolist()
    with pytest.raises(RuntimeError, match=r"pair_weight: was 1, is 0\.5"):
        train("hyper_parameters.pair_weight=0.5")

    data = generate(Path("clicks"), 600).resolve()
    keys = [f"runner.{part}_data_dir={data}" for part in ("train", "test")]
    keys += ["runner.report=false", "hyper_parameters.sparse_feature_dim=1"]
    example = EXAMPLES / "cpp_model" / "config.yaml"
    done = json.loads(output_of(program, "run", "-m", example, "--json", "-o", *keys))
    assert scull_json("eval", "output", data)["metrics"] == done["metrics"]
