"""`export --verify`, and ONNX files in the place of a saved model."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import scores_of, scull
from labelled_tables import set_up_table
from onnx import helper, numpy_helper
from sklearn.metrics import log_loss, roc_auc_score
from text_pairs import SIMNET, Matcher, draw_rows
from verify_tables import ROWS, labels_of, table_of

from bench.program import scull_json

EXPORT = ["export", "out", "--onnx", "m.onnx"]
VERIFY = [*EXPORT, "--verify", "data.txt"]

# Runs in the worker at its start. CANN's scores are off by SHIFT, and CUDA does not start.
ACCELERATORS = """
import os, onnxruntime
CPU, CANN = "CPUExecutionProvider", "CANNExecutionProvider"
class Session(onnxruntime.InferenceSession):
    def __init__(self, path, options, providers):
        self.is_cann = providers[0] == (CANN, {"precision_mode": "allow_mix_precision"})
        super().__init__(path, options, [CPU])
    def get_providers(self):
        return [CANN, CPU] if self.is_cann else [CPU]
    def run(self, names, feed):
        shift = self.is_cann and float(os.environ["SHIFT"])
        return [output - shift for output in super().run(names, feed)]
onnxruntime.InferenceSession = Session
onnxruntime.get_available_providers = lambda: ["CUDAExecutionProvider", CANN, CPU]
"""


@pytest.fixture
def trained(project):
    project.set_up(rows=700).json("train", "hyper_parameters.optimizer.learning_rate=0.01")
    return project


def customize_python(monkeypatch, source):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))


def test_the_table_measures_each_way_of_scoring(trained):
    table = table_of(*VERIFY)
    assert list(table) == ROWS
    exact, labels = scores_of("out", "data.txt"), labels_of("data.txt")
    for name, model in [("Scull float32", "out"), ("ONNX Runtime CPU", "m.onnx")]:
        scores, row = scores_of(model, "data.txt"), table[name]
        assert row["metrics"]["auc"] == pytest.approx(roc_auc_score(labels, scores), abs=1e-9)
        assert row["metrics"]["logloss"] == pytest.approx(log_loss(labels, scores), abs=1e-6)
        difference = np.abs(scores.astype("f4") - exact.astype("f4")).max()
        assert row["largest_difference"] == pytest.approx(difference)
    assert table["ONNX Runtime CPU"]["largest_difference"] < 1e-5
    for name in ROWS[1:3]:
        assert 1e-5 < table[name]["largest_difference"] < 2e-2

    lines = scull(*EXPORT, "--verify", "-", input=trained.data.read_text()).stdout.splitlines()
    start = next(i for i, line in enumerate(lines) if line.startswith("Scored by"))
    assert lines[start].split() == ["Scored", "by", "AUC", "Log", "loss", "Largest", "difference"]
    for line, (name, row) in zip(lines[start + 1 : start + 5], table.items(), strict=True):
        auc, loss, difference = map(float, line.removeprefix(name).split())
        assert [auc, loss] == [round(row["metrics"][key], 6) for key in ("auc", "logloss")]
        assert difference == pytest.approx(row["largest_difference"], rel=0.01)


def test_bfloat16_is_the_same_on_a_processor_without_it(trained, monkeypatch):
    native = table_of(*VERIFY)["Scull bfloat16"]["largest_difference"]
    monkeypatch.setenv("SCULL_MAX_ISA", "avx2")
    emulated = table_of(*VERIFY)["Scull bfloat16"]["largest_difference"]
    assert emulated == pytest.approx(native, rel=0.05)


@pytest.mark.parametrize(
    ("task", "headings", "metric"),
    [("regression", "RMSE MAE", "rmse"), ("multiclass", "Accuracy Log loss", "logloss")],
)
def test_other_tasks_get_their_own_columns(project, task, headings, metric):
    set_up_table(project, task, weighted=True, rows=300)
    project.json("train")
    text = scull(*EXPORT, "--verify", "data.csv", "--batch", 7).stdout
    assert f"Scored by {headings} Largest" in " ".join(text.split())
    own, file = (scull_json("eval", m, "data.csv", "--by", "b") for m in ("out", "m.onnx"))
    assert f"{own['metrics'][metric]:.6f}"[:5] in text
    assert file["metrics"] == pytest.approx(own["metrics"], rel=1e-4)
    for ours, theirs in zip(own["segments"], file["segments"], strict=True):
        assert theirs["metrics"] == pytest.approx(ours["metrics"], rel=1e-4)
    own, file = (
        scull("predict", m, "data.csv", "--keep", "b").stdout.splitlines()
        for m in ("out", "m.onnx")
    )
    assert own[0] == file[0]
    assert [line.split(",")[0] for line in own] == [line.split(",")[0] for line in file]


def test_a_matching_model_is_measured_where_there_are_labels(project):
    matcher = Matcher(project, SIMNET, "1.8")
    project.json("train")
    assert all(row["metrics"] == {} for row in table_of(*VERIFY).values())
    matcher.write(Path("test.txt"), [row[:2] for row in draw_rows(40, [0], seed=2)])
    np.savetxt("grades.txt", np.arange(40) % 2, "%d")
    labels = ["-o", "data.labels_file=grades.txt"]
    table = table_of(*EXPORT, "--verify", "test.txt", *labels)
    expected = scull_json("eval", "out", "test.txt", *labels)["metrics"]["auc"]
    assert table["ONNX Runtime CPU"]["metrics"]["auc"] == pytest.approx(expected)


def test_slots_without_labels_are_verified(trained):
    lines = trained.data.read_text().splitlines(keepends=True)
    Path("new.txt").write_text("".join(line.split(" ", 1)[1] for line in lines))
    labelled, bare = table_of(*VERIFY), table_of(*EXPORT, "--verify", "new.txt")
    assert bare == {name: row | {"metrics": {}} for name, row in labelled.items()}
    scull(*EXPORT, "--verify", "new.txt", "--tolerance", 1e-12, status=1)


@pytest.mark.parametrize("start", ["", ","], ids=["no column", "empty cells"])
def test_columns_without_labels_are_verified(project, start):
    set_up_table(project, "binary", weighted=True, rows=300)
    project.json("train")
    header, *lines = (line.split(",", 1)[1] for line in Path("data.csv").read_text().splitlines())
    header = f"y,{header}" if start else header
    Path("new.csv").write_text("\n".join([header, *(start + line for line in lines)]))
    done = scull(*EXPORT, "--verify", "new.csv")
    assert "Verified on 300 rows" in done.stdout and "only scores are compared" in done.stderr
    assert "Scull float32 - - 0" in " ".join(done.stdout.split())


def test_past_the_tolerance_nothing_is_written(trained):
    Path("m.onnx").write_text("earlier")
    before = sorted(os.listdir())
    done = scull(*VERIFY, "--tolerance", 1e-12, status=1)
    assert "ONNX Runtime CPU" in done.stdout
    assert "the tolerance is 1e-12" in done.stderr
    done = scull(*VERIFY, "--tolerance", 0, "--target", "ascend", "--verify-kit", "kit", "--json",
                 status=1)  # fmt: skip
    assert json.loads(done.stdout)["passed"] is False
    with trained.data.open("a") as data:
        data.write("click:1 1:none\n")
    assert "data.txt:701" in scull(*VERIFY, status=2).stderr
    assert sorted(os.listdir()) == before
    assert Path("m.onnx").read_text() == "earlier"
    assert scull_json(*VERIFY, "-o", "runner.max_bad_rows=1")["rows_rejected"] == 1


def test_quantised_tables_are_held_to_their_own_scores_unless_a_tolerance_is_given(trained):
    table = table_of(*VERIFY, "--quantize", "int8")
    cost = table["Scull, int8 tables"]["largest_difference"]
    assert cost > 1e-4
    assert table["ONNX Runtime CPU"]["largest_difference"] == pytest.approx(cost, abs=1e-5)
    scull(*VERIFY, "--quantize", "int8", "--tolerance", cost / 2, status=1)


def test_without_onnx_runtime_nothing_is_written(trained, monkeypatch):
    customize_python(monkeypatch, "import sys; sys.modules['onnxruntime'] = None")
    assert f"{sys.executable} -m pip install onnxruntime" in scull(*VERIFY, status=2).stderr
    assert not Path("m.onnx").exists()
    scull(*EXPORT)
    assert "pip install onnxruntime" in scull("eval", "m.onnx", "data.txt", status=2).stderr
    monkeypatch.setenv("SCULL_PYTHON", "/nowhere/python")
    assert "SCULL_PYTHON" in scull(*VERIFY, status=2).stderr


def test_every_provider_that_starts_gets_a_row(trained, monkeypatch):
    customize_python(monkeypatch, ACCELERATORS)
    monkeypatch.setenv("SHIFT", "1e-4")
    done = scull(*VERIFY, "--json")
    last = json.loads(done.stdout)["table"][len(ROWS) :]
    assert [row["name"] for row in last] == ["ONNX Runtime CANN"]
    assert last[0]["largest_difference"] == pytest.approx(1e-4, abs=1e-6)
    assert "CUDAExecutionProvider did not start" in done.stderr
    done = scull(*VERIFY, "--tolerance", 1e-5, "--provider", "cann", status=1)
    assert "CANN differs" in done.stderr
    assert "CPU" not in done.stdout
    assert "did not start" in scull(*VERIFY, "--provider", "cuda", status=2).stderr
    assert "CPU, CUDA, CANN" in scull(*VERIFY, "--provider", "npu", status=2).stderr
    shifted = scores_of("m.onnx", "data.txt", "--provider", "CANNExecutionProvider")
    assert scores_of("out", "data.txt") - shifted == pytest.approx(1e-4, abs=1e-6)
    monkeypatch.setenv("SHIFT", "nan")
    assert "700 rows invalid" in scull(*VERIFY, status=1).stdout


def test_flags_that_make_no_sense_are_refused(trained):
    for flags in (["--tolerance", 1], ["--provider", "cpu"], ["--soc-version", "Ascend310"]):
        assert flags[0] in scull(*EXPORT, *flags, status=2).stderr
    for flags in (["--tolerance", "nan"], ["--tolerance", -1], ["--verify-kit", "kit"]):
        assert flags[0] in scull(*VERIFY, *flags, status=2).stderr
    assert ".onnx" in scull("eval", "out", "data.txt", "--provider", "cpu", status=2).stderr
    assert "no such file" in scull("bench", "m.onnx", status=2).stderr
    Path("m.onnx").write_text("not a model\n")
    assert "m.onnx" in scull("eval", "m.onnx", "data.txt", status=2).stderr


def test_a_model_that_was_trained_through_a_reader_is_verified_through_it(project):
    Path("mine.py").write_text(
        "from paddle.io import IterableDataset\n"
        "class RecDataset(IterableDataset):\n"
        "    def __init__(self, files, config): self.files = files\n"
        "    def __iter__(self):\n"
        "        for n in map(int, open(self.files[0])):\n"
        "            yield [[n % 2], *[[n % 7 + i] for i in range(6)], [n / 99, 0.5, 1.0]]\n"
    )
    project.set_up(train_reader_path="mine")
    np.savetxt("data.txt", range(99), "%d")
    project.json("train")
    assert "--reader" in scull(*VERIFY, status=2).stderr
    assert scull_json(*VERIFY, "--reader", "mine.py")["rows"] == 99
    own, file = (scores_of(m, "data.txt", "--reader", "mine.py") for m in ("out", "m.onnx"))
    assert file == pytest.approx(own, abs=1e-5)


def test_bench_times_a_file(trained):
    scull(*EXPORT)
    timed = scull_json("bench", "m.onnx", "--loop", 30, "--batch", 1, "--batch", 300)
    assert [(b["batch_size"], b["loops"]) for b in timed["batches"]] == [(1, 30), (300, 30)]
    assert 0 < timed["p50_seconds"] <= timed["p99_seconds"]
    scull(*EXPORT, "--batch", 5)
    timed = scull_json("bench", "m.onnx", "--seconds", 0.01)
    assert [b["batch_size"] for b in timed["batches"]] == [5]
    assert "exactly 5" in scull("bench", "m.onnx", "--batch", 1, status=2).stderr


def write_foreign(last_op, dense="dense_inputs"):
    """As paddle2onnx writes one: with PaddleRec's inputs, two classes, and no word of Scull."""
    table = np.random.default_rng(0).normal(size=(300, 2)).astype("f4")
    ports = [(f"sparse_inputs_{i}", onnx.TensorProto.INT64, [None, 1]) for i in range(6)]
    ports.append((dense, onnx.TensorProto.FLOAT, [None, 3]))
    nodes = [
        helper.make_node("Gather", ["table", "sparse_inputs_2"], ["rows"]),
        helper.make_node("Flatten", ["rows"], ["logits"]),
        helper.make_node(last_op, ["logits"], ["softmax_0.tmp_0"]),
    ]
    inputs = [helper.make_tensor_value_info(*port) for port in ports]
    output = helper.make_tensor_value_info("softmax_0.tmp_0", onnx.TensorProto.FLOAT, [None, 2])
    graph = helper.make_graph(
        nodes, "g", inputs, [output], [numpy_helper.from_array(table, "table")]
    )
    opsets = [helper.make_opsetid("", 11)]
    onnx.save(helper.make_model(graph, ir_version=6, opset_imports=opsets), "theirs.onnx")
    return 1 / (1 + np.exp(table[:, 0] - table[:, 1]))


def test_a_file_with_paddlerecs_inputs_needs_no_metadata(project):
    lines = project.set_up().data.read_text().splitlines()
    expected = write_foreign("Softmax")[[int(line.split()[3][2:]) for line in lines]]
    assert scores_of("theirs.onnx", "data.txt") == pytest.approx(expected, abs=1e-6)
    auc = scull_json("eval", "theirs.onnx", "data.txt")["metrics"]["auc"]
    assert auc == pytest.approx(roc_auc_score(labels_of("data.txt"), expected))
    assert "every id is 0 or 1" in scull("bench", "theirs.onnx", "--loop", 2).stderr
    write_foreign("Identity")
    assert "from 0 to 1" in scull("eval", "theirs.onnx", "data.txt", status=2).stderr
    write_foreign("Softmax", dense="other")
    assert "how rows become its inputs" in scull("bench", "theirs.onnx", status=2).stderr
