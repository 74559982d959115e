"""`scull export`, judged by ONNX's checker and ONNX Runtime."""

import json
import os
import re
import resource
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from every_feature import Clicks
from every_model import TRAINING, USER, registry, train, train_on_features
from exported import (
    ROWS,
    TOLERANCE,
    assert_agrees,
    check,
    export,
    inputs_for,
    session_of,
    slot_columns,
)
from harness import predicted, scull, start_watched
from onnx import numpy_helper
from safetensors.numpy import load_file
from sklearn.metrics import roc_auc_score
from slot_projects import random_rows, set_up_form, slot_text
from text_pairs import SIMNET

from bench.program import ROOT, SCULL


@pytest.mark.parametrize(("model", "form"), list(registry()))
def test_every_model_agrees_with_onnx_runtime(project, model, form):
    columns, data = train(project, model, form)
    expected = predicted(data)
    assert export()["opset"] == 11
    assert_agrees(columns, expected)
    export("--opset", 17)
    assert_agrees(columns, expected, sizes=[7])


@pytest.mark.parametrize(
    ("model", "form", "keys"),
    [
        ("xdeepfm", "2.x", {"layer_sizes_cin": [5, 4, 3]}),
        ("xdeepfm", "2.x", {"cin_activation": "relu"}),
        ("deepfm", "features", {"batch_norm": True, "dropout": 0.3}),
        ("dcn_v2", "2.x", {"use_low_rank_mixture": False, "is_Stacked": False}),
        ("finalmlp", "2.x", {"first_gate_features": ["1", "3"], "head_num": 1}),
        ("pnn", "2.x", {"use_inner_product": False}),
        ("fibinet", "2.x", {"bilinear_type": "interaction"}),
        ("two_tower", "features", {"loss": "in_batch_softmax"}),
        (SIMNET, "1.8", {"query_encoder": "cnn", "title_encoder": "bow"}),
        (SIMNET, "2.x", {"query_encoder": "bow", "title_encoder": "cnn"}),
    ],
    ids=str,
)
def test_variants(project, model, form, keys):
    columns, data = train(project, model, form, keys)
    export()
    assert_agrees(columns, predicted(data))


@pytest.mark.parametrize(("task", "classes"), [("multiclass", 3), ("regression", 3)])
def test_other_tasks(project, task, classes):
    columns, data = train_on_features("deepfm", classes=classes, task=task)
    export()
    assert_agrees(columns, predicted(data))


def test_the_operator_cases_run_in_onnx_runtime(tmp_path):
    program = SCULL.with_name("scull_tests")
    if not program.exists():
        pytest.skip("the C++ tests are not built")
    command = [program, "--gtest_filter=OnnxRules.WriteEveryCase"]
    subprocess.run(command, env=os.environ | {"SCULL_ONNX_CASES": str(tmp_path)}, check=True)
    paths = sorted(tmp_path.glob("*.onnx"))
    assert len(paths) > 300
    assert any(data.stat().st_size > 0 for data in tmp_path.glob("*.data"))
    for path in paths:
        onnx.checker.check_model(path, full_check=True)
        values = json.loads(path.with_suffix(".json").read_text())
        session = session_of(path)
        inputs = {}
        for port in session.get_inputs():
            shape = [size if isinstance(size, int) else -1 for size in port.shape]
            inputs[port.name] = np.float32(values[port.name]).reshape(shape)
        error = np.linalg.norm(session.run(None, inputs)[0].ravel() - values["result"])
        assert error <= TOLERANCE * np.linalg.norm(values["result"]), path.name


def ports_of(ports):
    def shape_of(port):
        return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]

    return [(port.name, port.type.tensor_type.elem_type, shape_of(port)) for port in ports]


def test_criteo_models_keep_paddlerecs_inputs(project):
    sizes = {"sparse_inputs_slots": 27, "dense_input_dim": 13}
    project.set_up("xdeepfm", 20, sizes).json("train")
    printed = scull("export", "out", "--onnx", "model.onnx").stdout
    assert "sparse_inputs_25: int64 [batch, 1]\n" in printed
    assert "encoder" not in printed
    graph = check("model.onnx")
    ids = [(f"sparse_inputs_{slot}", onnx.TensorProto.INT64, ["batch", 1]) for slot in range(26)]
    assert ports_of(graph.input) == [*ids, ("dense_inputs", onnx.TensorProto.FLOAT, ["batch", 13])]
    assert ports_of(graph.output) == [("score", onnx.TensorProto.FLOAT, ["batch", 1])]
    assert not [c.name for c in graph.initializer if re.match(r"cin\.\d", c.name)]

    first = Path("model.onnx").read_bytes()
    assert str(project.folder).encode() not in first
    export()
    assert Path("model.onnx").read_bytes() == first


def test_every_opset_and_a_fixed_batch(project):
    columns, data = train(project, "autoint", "features")
    expected = predicted(data)
    for opset, version in zip(range(11, 18), [6, 7, 7, 7, 8, 8, 8], strict=True):
        export("--opset", opset, "--batch", 7)
        model = onnx.load("model.onnx")
        assert (model.opset_import[0].version, model.ir_version) == (opset, version)
        assert {shape[0] for *_, shape in ports_of([*model.graph.input, *model.graph.output])} == {
            7
        }
        assert_agrees(columns, expected, sizes=[7])


def test_the_length_of_lists_is_free_or_fixed(project):
    columns, data = train(project, "dnn", "1.8")

    def shape_of_tags(*flags):
        return next(port["shape"] for port in export(*flags)["inputs"] if port["name"] == "tags")

    assert shape_of_tags() == ["batch", "tags_length"]
    assert shape_of_tags("--batch", 3) == [3, 4]
    assert shape_of_tags("--max-len", 310) == ["batch", 310]
    assert_agrees(columns, predicted(data))


def test_both_towers_and_one_alone(project):
    cut = {"use_inference": True, "save_inference_fetch_varnames": ["user_vector"]}
    columns, data = train_on_features("two_tower", runner=cut)
    names = [port["name"] for port in export()["outputs"]]
    assert names == ["score", "item_vector", "user_vector"]
    session = session_of("model.onnx")
    users = session.run(["user_vector"], inputs_for(session, columns, slice(None)))[0]
    expected = predicted(data, model="out/rec_inference/0")
    np.testing.assert_allclose(users, expected, atol=TOLERANCE)

    assert {port["name"] for port in export(model="out/rec_inference/0")["inputs"]} == set(USER)
    assert_agrees(columns, expected)


OWN_MODELS = {
    "attention": """
        tags, user = inputs.ids("tags"), inputs.ids("user")
        past = nn.embedding(tags, rows=16)
        query = ops.mean_over_time(nn.embedding(user, rows=16), user.mask).unsqueeze(1)
        logits = nn.dense(past * query.expand_as(past), 1).squeeze(2)
        weights = ops.softmax(ops.where_positive(tags.mask, logits, -1e9)) * tags.mask
        parts = [ops.sum_over_time(past, weights), inputs.numbers("image")]
        return nn.mlp(ops.concat(parts), [8], 1)
        """,
    "layers": """
        tags = inputs.ids("tags")
        past = nn.embedding(tags, rows=16)
        states = ops.max_over_time(nn.gru(past, tags.mask, 6), tags.mask)
        parts = [states, nn.attention_pool(past, tags.mask), nn.layer_norm(inputs.numbers("image"))]
        return nn.mlp(ops.concat(parts), [8], 1)
        """,
}


def write_own_model(body):
    lines = [line.removeprefix("    ") for line in body.rstrip().splitlines()]
    head = "from scull import nn, ops\ndef build(inputs, params):"
    Path("model.py").write_text(head + "\n".join(lines) + "\n")


@pytest.mark.parametrize("name", OWN_MODELS)
def test_own_models_on_slots(project, name):
    write_own_model(OWN_MODELS[name])
    set_up_form(project, "dnn", 200)
    config = json.loads(project.config.read_text())
    config |= {"model": "model.py", "hyper_parameters": {"sparse_feature_dim": 5}}
    project.config.write_text(json.dumps(config))
    project.json("train", *TRAINING)
    rows = random_rows("dnn", ROWS, seed=1)
    rows[5]["tags"] = list(range(16)) * 7
    project.data.write_text(slot_text(rows))
    Path("model.py").unlink()
    export()
    assert_agrees(slot_columns(project.data), predicted(project.data))


def test_an_own_model_on_features(project):
    shutil.copy(ROOT / "examples" / "python_model" / "deepfm.py", "model.py")
    columns = Clicks.train("model.py", {"fc_sizes": [9]}).columns
    export()
    assert_agrees(columns, predicted("test.csv"))


def test_odd_names_huge_ids_and_what_needs_the_encoder(project):
    random = np.random.default_rng(0)
    ids = [0, 7, 2**31, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 2, *range(10**6, 10**8, 10**6)]
    rows = [[ids[i] for i in row] for row in random.integers(len(ids), size=(ROWS, 3))]
    names = ["score", "a:b;c", "a_b_c"]
    lines = [",".join(["y", *names]), *(",".join(map(str, [row[0] % 3 % 2, *row])) for row in rows)]
    Path("data.csv").write_text("\n".join(lines) + "\n")
    features = [{"name": names, "type": "id"}]
    runner = {"train_data_dir": "data.csv", "model_save_path": "out", "train_batch_size": 32}
    config = {"model": "fm", "data": {"label": "y", "features": features}, "runner": runner}
    project.config.write_text(json.dumps(config))
    project.json("train", *TRAINING)
    ports = [port["name"] for port in export()["inputs"]]
    assert ports == ["score_2", "a_b_c_2", "a_b_c"]
    bits = np.array(rows, np.uint64).view(np.int64)
    assert_agrees({n: bits[:, [i]].tolist() for i, n in enumerate(ports)}, predicted("data.csv"))

    features.append({"name": "both", "type": "cross", "of": names[:2]})
    features.append({"name": "few", "column": "score", "type": "id", "hash_buckets": 5})
    project.config.write_text(json.dumps(config))
    scull("train", "-m", project.config, "--fresh")
    assert [port["needs_encoder"] for port in export()["inputs"]] == 3 * ["for text"] + 2 * [
        "always"
    ]
    printed = scull("export", "out", "--onnx", "model.onnx").stdout
    assert "cannot make both, few from raw values" in printed
    assert "ONNX cannot hash text" in printed


def constants_of(path):
    graph = onnx.load(path).graph
    return {c.name.rpartition("/")[0]: numpy_helper.to_array(c) for c in graph.initializer}


def test_float16_tables_round_as_numpy_does(project):
    train(project, "fm", "2.x", {"table_init_deviation": 0.001})
    result = export("--quantize", "float16")["quantization"]
    assert result["table_bytes"] * 2 == result["float32_table_bytes"] == 300 * 6 * 4
    stored, weights = constants_of("model.onnx"), load_file("out/0/weights.safetensors")
    for name in ("ids.vectors", "ids.linear"):
        assert stored[name].tobytes() == weights[name].astype(np.float16).tobytes()


@pytest.mark.parametrize("kind", ["int8", "float16"])
def test_quantizing_reports_what_onnx_runtime_measures(project, kind):
    columns, data = train(project, "deepfm", "features")
    whole = export(path="whole.onnx")
    result = export("--quantize", kind, "--data", data)
    summary = result["quantization"]
    assert summary["table_bytes"] <= summary["float32_table_bytes"] / 2
    assert (result["bytes"], whole["bytes"]) == tuple(
        Path(name).stat().st_size for name in ("model.onnx", "whole.onnx")
    )
    tables = [a for name, a in constants_of("model.onnx").items() if a.dtype in ("int8", "float16")]
    assert summary["table_bytes"] == sum(table.nbytes for table in tables)

    labels = np.loadtxt(data, delimiter=",", skiprows=1, usecols=0)
    for path, metrics in [("whole.onnx", "float32_metrics"), ("model.onnx", "metrics")]:
        session = session_of(path)
        scores = session.run(None, inputs_for(session, columns, slice(None)))[0].ravel()
        loss = -np.log(np.where(labels, scores, 1 - scores).astype(float)).mean()
        assert summary[metrics]["logloss"] == pytest.approx(loss, abs=1e-6)
        assert summary[metrics]["auc"] == pytest.approx(roc_auc_score(labels, scores), abs=5e-5)
    assert summary["metrics"]["logloss"] != summary["float32_metrics"]["logloss"]
    assert_agrees(columns, predicted(data), tolerance=0.02 if kind == "int8" else 0.002)
    printed = scull("export", "out", "--onnx", "m.onnx", "--quantize", kind, "--data", data).stdout
    assert f"auc on {ROWS} rows: {summary['metrics']['auc']:.6f} in place of" in printed


def test_a_failed_export_leaves_everything_as_it_was(project):
    project.set_up().json("train")
    export()
    Path("bad.txt").write_text("click:1 1:999\n")

    def everything():
        return {path: path.is_file() and path.read_bytes() for path in project.folder.rglob("*")}

    def refuses(message, *flags, path="model.onnx", status=2, **options):
        before = everything()
        done = scull("export", "out", "--onnx", path, *flags, status=status, **options)
        assert message in done.stderr
        assert (done.stdout, everything()) == ("", before)

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    for path in ("model.onnx", "new.onnx", "new/folder/model.onnx"):
        refuses("too large", path=path, status=75, preexec_fn=fill_the_disk)
        refuses("bad.txt", "--quantize", "int8", "--data", "bad.txt", path=path)
    refuses("--opset", "--opset", 18)
    refuses("--opset", "--opset", 10)
    refuses("--batch", "--batch", 0)
    refuses("--quantize", "--quantize", "int4")
    refuses("this model has none", "--max-len", 5)
    refuses("needs it", "--data", "data.txt")
    refuses("stream", "--quantize", "int8", "--data", "-", input="")
    refuses("replace the data", "--quantize", "int8", "--data", "data.txt", path="data.txt")
    refuses("replace the data", "--verify", "data.txt", path="data.txt")
    refuses("Give a file name", path="out")
    refuses("Give a file name", path="-")
    refuses("part of the saved model", path="out/0/weights.safetensors")
    weights = Path("out/0/weights.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x55")
    refuses("weights.safetensors")


def test_a_killed_export_leaves_nothing(project):
    project.set_up().json("train")
    Path("many.txt").write_text(project.data.read_text() * 30)
    before = sorted(project.folder.iterdir())
    flags = ["--quantize", "int8", "--data", "many.txt", "-o", "runner.infer_batch_size=1"]
    with start_watched("export", "out", "--onnx", "model.onnx", *flags) as process:
        assert any("scoring" in line for line in process.stderr)
        assert list(project.folder.glob(".scull-export-*/model.onnx"))
        process.kill()
    deadline = time.monotonic() + 60
    while sorted(project.folder.iterdir()) != before:
        assert time.monotonic() < deadline
        time.sleep(0.01)
