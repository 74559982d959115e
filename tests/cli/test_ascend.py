"""`export --target ascend`, as far as it can be tested without Huawei's tools or a device."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import ascend_stand_ins
import numpy as np
import onnx
import pytest
from harness import SHARED, needs_shared, scores_of, scull
from labelled_tables import set_up_table
from onnx.reference import ReferenceEvaluator
from sklearn.metrics import log_loss, roc_auc_score
from verify_tables import ROWS, labels_of, table_of

from bench.program import ROOT, SCULL, scull_json

ASCEND = ["export", "out", "--onnx", "m.onnx", "--target", "ascend"]
KIT = [*ASCEND, "--verify", "data.txt", "--verify-kit", "kit"]
DEVICE = "Ascend (ais_bench)"


@pytest.fixture
def trained(project):
    project.set_up(rows=330).json("train", "hyper_parameters.optimizer.learning_rate=0.01")
    return project


@pytest.fixture
def atc_log(project, monkeypatch):
    return ascend_stand_ins.install("tools", monkeypatch)


def shell(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stderr
    return done


def kit_inputs():
    inputs = json.loads(Path("kit/kit.json").read_text())["inputs"]
    return {
        i["name"]: np.fromfile(f"kit/{i['file']}", i["type"]).reshape(-1, i["shape"][1])
        for i in inputs
    }


def test_the_command_names_every_input_and_is_only_printed_without_atc(trained, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    done = scull(*ASCEND, "--soc-version", "Ascend910B4", "--batch", 8)
    shapes = "".join(f"sparse_inputs_{slot}:8,1;" for slot in range(6)) + "dense_inputs:8,3"
    assert done.stdout.splitlines()[-1] == (
        "atc --model=m.onnx --framework=5 --output=m --soc_version=Ascend910B4 --input_format=ND "
        f'--input_shape="{shapes}" --precision_mode=allow_mix_precision'
    )
    assert "not on the PATH" in done.stderr
    assert "--soc-version" in scull(*ASCEND, "--soc-version", "a;b", status=2).stderr


def test_users_text_stays_text_and_the_command_that_is_printed_is_the_one_run(project, atc_log):
    set_up_table(project, "binary", rows=100)
    column = "a:1;$(touch hit)'é"
    Path("data.csv").write_text(Path("data.csv").read_text().replace(",a,", f",{column},", 1))
    project.config.write_text(project.config.read_text().replace('"a"', json.dumps(column)))
    project.json("train")
    stem = 'it\'s `touch hit` $HOME; "a"\n!*'
    result = scull_json("export", "out", "--onnx", f"{stem}.onnx", "--target", "ascend")
    assert Path(result["om"]).samefile(f"{stem}.om")
    arguments = json.loads(atc_log.read_text())
    atc_log.unlink()
    shell("sh", "-c", result["atc"])
    assert json.loads(atc_log.read_text()) == arguments
    assert not Path("hit").exists()
    shapes = dict(argument.split("=", 1) for argument in arguments)["--input_shape"].split(";")
    assert shapes == [f"{port.name}:1,1" for port in onnx.load(f"{stem}.onnx").graph.input]


def test_a_failure_of_atc_is_one_of_the_command(trained, atc_log, monkeypatch):
    monkeypatch.setenv("ATC_STATUS", "3")
    done = scull(*ASCEND, status=1)
    assert "atc exited with status 3" in done.stderr
    assert "ATC start" not in done.stdout
    assert not Path("m.om").exists()
    onnx.checker.check_model("m.onnx")
    monkeypatch.setenv("ATC_STATUS", "0")
    monkeypatch.setenv("ATC_WRITES_NOTHING", "1")
    Path("m.om").write_text("earlier")
    assert "without making m.om" in scull(*ASCEND, status=1).stderr
    assert Path("m.om").read_text() == "earlier"


def test_float16_is_simulated_as_numpy_rounds(trained):
    row = table_of(*KIT)["Simulated float16"]

    def rounded(values):
        return values.astype("f2").astype("f4") if values.dtype == "f4" else values

    evaluator = ReferenceEvaluator("m.onnx")
    values = {name: rounded(v) for name, v in (evaluator.rt_inits_ | kit_inputs()).items()}
    for node in evaluator.rt_nodes_:
        values[node.output[0]] = rounded(node.run(*(values[name] for name in node.input))[0])
    scores, labels = values["score"].ravel().astype(float), labels_of("data.txt")
    difference = np.abs(scores - scores_of("out", "data.txt")).max()
    assert row["largest_difference"] == pytest.approx(difference, rel=0.01)
    assert row["metrics"]["logloss"] == pytest.approx(log_loss(labels, scores), abs=2e-6)
    assert row["metrics"]["auc"] == pytest.approx(roc_auc_score(labels, scores), abs=2e-5)


def test_each_tensor_that_overflows_float16_gets_a_warning(trained):
    assert scull_json(*KIT)["float16_overflows"] == []
    lines = trained.data.read_text().splitlines(keepends=True)
    lines[200] = re.sub(r"dense_feature:\S+", "dense_feature:70000", lines[200], count=1)
    trained.data.write_text("".join(lines))
    done = scull(*KIT, "--json", "-o", "runner.infer_batch_size=64")
    result = json.loads(done.stdout)
    found = {o["tensor"].split("'")[1]: o["peak"] for o in result["float16_overflows"]}

    views = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Identity")
    copies = [node.output[0] for node in onnx.load("m.onnx").graph.node if node.op_type in views]
    with np.errstate(over="ignore"):
        values = ReferenceEvaluator("m.onnx").run(None, kit_inputs(), intermediate=True)
    peaks = {name: np.abs(v).max() for name, v in values.items() if name and name not in copies}
    assert found == pytest.approx({n: peak for n, peak in peaks.items() if peak > 65520}, rel=1e-3)
    assert found["dense_inputs"] == 70000
    assert done.stderr.count("overflows float16") == len(found) > 1
    assert result["table"][2]["invalid_rows"] == 1


@pytest.mark.parametrize(("task", "flags"), [("binary", []), ("multiclass", ["--batch", 16])])
def test_the_kit_gives_the_tables_last_row(project, atc_log, task, flags):
    set_up_table(project, task, rows=2100)  # More than one round of the script, at batch 1.
    project.json("train")
    kit = "a kit's $folder"
    table = table_of(*ASCEND, "--verify", "data.csv", "--verify-kit", kit, *flags)
    assert "no results yet" in scull("eval", "out", "data.csv", "--scores", kit, status=2).stderr
    files = sorted(os.listdir(kit))
    shell(f"{kit}/run.sh", "m.om", "--device", "5", status=1)
    assert sorted(os.listdir(kit)) == files
    shell(f"{kit}/run.sh", "m.om")
    assert "results already" in shell(f"{kit}/run.sh", "m.om", status=2).stderr

    whole = table_of("eval", "out", "data.csv", "--scores", kit)
    last = whole.pop(DEVICE)
    assert whole == table
    assert last["largest_difference"] < 1e-5
    assert last["metrics"] == pytest.approx(table["Scull float32"]["metrics"], abs=1e-4)
    text = scull("eval", "m.onnx", "data.csv", "--scores", f"{kit}/results").stdout
    assert [line.split("  ")[0] for line in text.splitlines()[-5:]] == [*ROWS, DEVICE]
    expected = scull_json("eval", "out", "data.csv", "--scores", f"{kit}/expected.csv")
    assert expected["metrics"] == pytest.approx(table["Scull float32"]["metrics"], abs=1e-6)


def save_outputs(folder, scores, kind):
    """Batches of 50, with padding, under names that sort wrongly as text."""
    shutil.rmtree(folder, ignore_errors=True)
    Path(folder).mkdir(parents=True)
    for index, batch in enumerate(np.resize(scores, (7, 50, 1)), 5):
        path = f"{folder}/input{index}_0.{kind}"
        write = {"npy": np.save, "txt": np.savetxt, "bin": lambda to, values: values.tofile(to)}
        write[kind](path, batch)
    Path(folder, "input5_1.bin").write_text("a second output")


def test_each_of_ais_benchs_formats_is_read_without_a_kit(trained):
    exact = scores_of("out", "data.txt").astype("f4")
    for kind, scores in [("bin", exact**2), ("txt", exact / 2), ("npy", exact.astype("f2"))]:
        save_outputs("device/2025_01_01-10_00_00", scores, kind)
        table = table_of("eval", "out", "data.txt", "--scores", "device")
        assert list(table) == ["Scull float32", DEVICE]
        assert table[DEVICE]["largest_difference"] == pytest.approx(np.abs(scores - exact).max())
        loss = log_loss(labels_of("data.txt"), scores.astype(float))
        assert table[DEVICE]["metrics"]["logloss"] == pytest.approx(loss)


def test_results_that_do_not_fit_the_data_are_refused(trained):
    def refusal(data="data.txt"):
        return scull("eval", "out", data, "--scores", "kit", status=2).stderr

    scull(*KIT)
    exact = scores_of("out", "data.txt").astype("f4")
    save_outputs("kit/results", exact, "bin")
    lines = trained.data.read_text().splitlines(keepends=True)
    for other in (lines[:-1], lines[::-1], lines * 2):
        Path("other.txt").write_text("".join(other))
        assert "not the data that the kit was made from" in refusal("other.txt")
    for name, content, message in [
        ("input12_0.bin", bytes(200), "more than the 330 scores"),
        ("input7_0.bin", bytes(199), "middle of a number"),
        ("input7_0.bin", bytes(196), "holds 49 scores"),
        ("input6_0.bin", np.full(50, np.nan, "f4").tobytes(), "first that of row 51"),
        ("input7_0.npy", b"", "mixes"),
        ("input7_0.bin", None, "a batch is missing"),
        ("input11_0.bin", None, "the data needs more"),
    ]:
        save_outputs("kit/results", exact, "bin")
        path = Path("kit/results", name)
        path.unlink() if content is None else path.write_bytes(content)
        assert message in refusal()
    Path("kit/kit.json").write_text('{"scull_kit": 1, "rows": 330, "table": [{}]}')
    assert "kit.json is damaged" in refusal()


def test_a_kit_needs_no_labels(trained):
    lines = trained.data.read_text().splitlines(keepends=True)
    trained.data.write_text("".join(line.split(" ", 1)[1] for line in lines))
    scull(*KIT)
    save_outputs("kit/results", scores_of("out", "data.txt").astype("f4"), "bin")
    device = table_of("eval", "out", "data.txt", "--scores", "kit")[DEVICE]
    assert device["metrics"] == {} and device["largest_difference"] < 1e-5


def test_a_kit_replaces_only_an_earlier_kit(trained):
    Path("kit").mkdir()
    Path("kit/run.sh").write_text("mine")
    assert "run.sh" in scull(*KIT, status=2).stderr
    Path("kit/run.sh").rename("kit/mine.sh")
    scull(*KIT)
    scull(*KIT, "--batch", 7)
    assert len(kit_inputs()["dense_inputs"]) == 336
    assert Path("kit/mine.sh").read_text() == "mine"
    Path("kit/results").mkdir()
    assert "results" in scull(*KIT, status=2).stderr


STOCK = SHARED / "paddlerec" / "2.x" / "models" / "rank" / "xdeepfm" / "config.yaml"


@pytest.mark.parametrize("config", ["", pytest.param(STOCK, marks=needs_shared)], ids=["", "stock"])
def test_the_example_walks_the_whole_way(project, atc_log, config):
    environment = os.environ | {"SCULL": str(SCULL), "CONFIG": str(config)}
    done = shell(ROOT / "examples" / "ascend" / "run", "work", "3000", env=environment)
    assert "runner.use_npu" in done.stderr
    assert "overflows" not in done.stderr
    assert json.loads(Path("work/output/0/manifest.json").read_text())["progress"]["steps"] == 60
    command = shlex.split(re.search("^atc --.*", done.stdout, re.MULTILINE)[0])
    assert command[1:] == json.loads(atc_log.read_text())
    shapes = "".join(f"sparse_inputs_{slot}:1,1;" for slot in range(26)) + "dense_inputs:1,13"
    assert {"--soc_version=Ascend310P3", f"--input_shape={shapes}"} < set(command)

    shell("work/kit/run.sh", "work/xdeepfm.om")
    table = table_of("eval", "work/output", "work/test", "--scores", "work/kit")
    assert list(table) == [*ROWS, DEVICE]
    for name in ROWS:
        assert re.search(rf"{name} +{table[name]['metrics']['auc']:.6f}", done.stdout)
    assert table["ONNX Runtime CPU"]["largest_difference"] < 1e-5
    assert table[DEVICE]["largest_difference"] < 1e-5
