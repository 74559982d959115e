"""PaddleRec's own configs, scores and accuracy. These need ../shared."""

import re
import shutil

import numpy as np
import pytest
from exported import export
from harness import MODELS, SHARED, digest, needs_shared, predicted, scores_of, scull

from bench import accuracy
from bench.cases import CASES
from bench.program import scull_json

pytestmark = needs_shared
RANK = SHARED / "paddlerec" / "2.x" / "models" / "rank"
MULTITASK = RANK.with_name("multitask")

STOCK_MODELS = [
    pytest.param(model, marks=[pytest.mark.gigabytes] if model == "ffm" else [])
    for model in [*MODELS, "dcn", "dcn_v2", "autoint", "dlrm"]
]
GOLDEN = [
    f"{name}/rec.pdparams"
    for name in [*MODELS, "xdeepfm-3", "dcn", "dcn_v2", "dssm", "multiview-simnet", "ncf"]
]


@pytest.mark.parametrize("weights", [*GOLDEN, "xdeepfm/static", "xdeepfm/variables"])
def test_imported_weights_score_as_in_paddlerec(project, weights):
    golden = SHARED / "golden" / weights.split("/")[0]
    config = golden / "config.yaml"
    scull("import-paddle", "-m", config, SHARED / "golden" / weights, "--out", "model")
    rows = golden / re.search(r"test_data_dir: (.*)", config.read_text())[1]
    expected = np.loadtxt(golden / "scores.csv", skiprows=1)
    np.testing.assert_allclose(scores_of("model", rows), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("model", STOCK_MODELS)
def test_stock_configs_run_as_they_are(project, model):
    done = scull("run", "-m", RANK / model / "config.yaml")
    assert f"model: {model}, from the name" in done.stderr.splitlines()[0]
    assert "unknown" not in done.stderr
    rows = sum(len(path.read_bytes().splitlines()) for path in (RANK / model).glob("data/**/*.txt"))
    assert f"scored {rows} rows" in done.stdout
    assert scull_json("export", next(project.folder.iterdir()), "--onnx", "m.onnx")["outputs"]
    (project.folder / "m.onnx").unlink()
    for folder in project.folder.iterdir():
        shutil.rmtree(folder)


@pytest.mark.parametrize("model", ["mmoe", "share_bottom"])
def test_imported_weights_score_each_task_as_in_paddlerec(project, model):
    golden = SHARED / "golden" / model
    scull("import-paddle", "-m", golden / "config.yaml", golden / "rec.pdparams", "--out", "model")
    scores = predicted(MULTITASK / model / "data" / "test", model="model")
    expected = np.loadtxt(golden / "scores.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("model", ["share_bottom", "mmoe", "ple", "esmm"])
def test_stock_configs_of_several_tasks_run_and_export(project, model):
    result = scull_json("run", "-m", MULTITASK / model / "config.yaml")
    assert ("auc_ctr" if model == "esmm" else "auc_marital") in result["metrics"]
    assert export(model=result["model"])["outputs"]
    shutil.rmtree(project.folder / result["model"].split("/")[0])


def test_dlrms_stock_config_gets_adam_unless_the_model_is_named(project):
    def train(folder, *keys):
        keys = [f"runner.model_save_path={folder}", "runner.epochs=1", *keys]
        log = scull("train", "-m", RANK / "dlrm" / "config.yaml", "-o", *keys).stderr
        trained = digest(folder)
        shutil.rmtree(folder)
        return "PaddleRec trains dlrm with Adam" in log, trained

    stock = train("stock")
    assert stock == (True, train("adam", "hyper_parameters.optimizer.class=Adam")[1])
    named = train("named", "model=dlrm")
    assert named == train("sgd", "hyper_parameters.optimizer.class=SGD")
    assert named[1] != stock[1]


def test_a_stock_config_with_a_pipe_gets_the_native_parser(project):
    arguments = ["-m", RANK / "dnn" / "config_queuedataset.yaml", "-o", "runner.epochs=1"]
    assert scull_json("train", *arguments)["rows"] == 80


def test_the_big_stock_config_runs_on_other_data_without_a_gpu(project):
    data = [f"runner.{part}_data_dir=data/sample_data/train" for part in ("train", "test")]
    assert scull_json("run", "-m", RANK / "xdeepfm/config_bigdata.yaml", "-o", *data)["rows"] == 80


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.paddlerec_auc])
def test_learns_as_well_as_paddlerec(project, name):
    accuracy.split(SHARED / "data" / "criteo-mod10k" / "criteo-mod10k.tsv.gz", project.folder)
    case = CASES[name]
    assert accuracy.auc_of(case, project.folder, "--threads", 2) >= case.paddlerec_auc - 0.005
