"""Several tasks at once: the four models beside PyTorch, and their metrics beside scikit-learn."""

import json
import re
from ctypes import c_char_p, c_size_t
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from c_library import CModel, library
from harness import digest, kill_after_a_save, predicted, scull
from safetensors.numpy import load_file, save_file
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score
from task_projects import IDS, NUMBERS, TASK_KEYS, Visits, census_rows, set_up_stock
from twin_checks import assert_close

from bench.program import ROOT, scull_json
from bench.twins.multitask import Tasks

HYPER = "hyper_parameters"
RATE = 0.05
FIRST_ROW = 3  # Of a table with a vocabulary.
FAST = f"{HYPER}.optimizer.learning_rate=0.02"


def train_from_shaken_weights(project):
    """Returns the first weights, in double. The run is in `out`."""
    project.json("train", f"{HYPER}.optimizer.learning_rate=0", "runner.model_save_path=first")
    random = np.random.default_rng(1)
    weights = load_file("first/0/weights.safetensors")
    for name in sorted(weights):
        if name.endswith("bias") or "vectors" in name:
            weights[name] = random.normal(0.1, 0.2, weights[name].shape).astype(weights[name].dtype)
    save_file(weights, "first.safetensors")
    sgd = (f"{HYPER}.optimizer.class=SGD", f"{HYPER}.optimizer.learning_rate={RATE}")
    project.json("train", "runner.model_init_path=first.safetensors", "runner.shuffle=false", *sgd)
    trained = load_file("out/0/weights.safetensors")
    assert [name for name in weights if (weights[name] == trained[name]).all()] == []
    return {n: torch.tensor(w, dtype=torch.float64, requires_grad=True) for n, w in weights.items()}


def descend(groups, objective_of, count):
    optimizer = torch.optim.SGD(groups, RATE)
    for begin in range(0, count, 32):
        optimizer.zero_grad()
        objective_of(slice(begin, begin + 32)).mean().backward()
        optimizer.step()


@pytest.mark.parametrize("model", TASK_KEYS)
def test_three_tasks_on_features_train_as_in_pytorch(project, model):
    count = 20 * 32 - 9
    visits = Visits("data.txt", count, has_seconds=model != "esmm")
    visits.set_up(project, model, precision="float64")
    w = train_from_shaken_weights(project)
    twin = Tasks(model, 3)
    labels = torch.tensor(visits.labels)
    seconds = visits.labels[:, 2]
    mean, deviation = np.nanmean(seconds), np.nanstd(seconds)

    def logits_of(rows):
        table = w["vectors:item"][FIRST_ROW:]
        seen = torch.stack([table[ids].sum(0) for ids in visits.seen[rows]])
        price = torch.tensor(visits.price[rows, None])
        return twin.logits(w, torch.cat([table[visits.item[rows]], seen, price], 1))

    def objective_of(rows):
        logits, known = logits_of(rows), labels[rows].nan_to_num()
        losses = list(twin.cross_entropies(logits, known.clamp(0, 1)).unbind(1))
        if visits.has_seconds:
            losses[2] = (logits[:, 2] - (known[:, 2] - mean) / deviation) ** 2
        weighted = torch.stack(losses, 1) * ~labels[rows].isnan() * torch.tensor([1, 2, 1])
        return weighted.sum(1) * torch.tensor(visits.weight[rows])

    descend(w.values(), objective_of, count)
    assert_close(load_file("out/0/weights.safetensors"), w, 1e-9)
    logits = logits_of(slice(None)).detach()
    expected = twin.chances(logits)
    if visits.has_seconds:
        expected[:, 2] = logits[:, 2] * deviation + mean
    np.testing.assert_allclose(predicted("data.txt"), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "form", "tasks"),
    [*((model, "2.x", 2) for model in TASK_KEYS), ("esmm", "1.8", 2), ("mmoe", "2.x", 3)],
)
def test_paddlerecs_rows_train_as_in_pytorch(project, model, form, tasks):
    labels, inputs = set_up_stock(project, model, form, count=55, tasks=tasks)
    w = train_from_shaken_weights(project)
    twin, labels = Tasks(model, tasks), torch.tensor(labels)
    groups = [{"params": [weight]} for weight in w.values()]
    if form == "1.8":  # Its table is stored at a fifth, and learns at five times the rate.
        w["ids.vectors"].data *= 5
        groups[list(w).index("ids.vectors")]["lr"] = 5 * RATE

    def logits_of(rows):
        if model != "esmm":
            return twin.logits(w, torch.tensor(inputs[rows]))
        read = (lambda ids: ids or [0]) if form == "1.8" else (lambda ids: [*filter(None, ids[:3])])
        sums = [[w["ids.vectors"][read(ids)].sum(0) for ids in row] for row in inputs[rows]]
        return twin.logits(w, torch.stack([torch.cat(row) for row in sums]))

    def objective_of(rows):
        losses = twin.cross_entropies(logits_of(rows), labels[rows].nan_to_num())
        return (losses * ~labels[rows].isnan()).sum(1)

    descend(groups, objective_of, len(labels))
    trained = load_file("out/0/weights.safetensors")
    if form == "1.8":
        trained["ids.vectors"] = 5 * trained["ids.vectors"]
    if model == "esmm" and form == "2.x":
        trained["ids.vectors"][0] = w["ids.vectors"][0].detach()  # It is never read.
    assert_close(trained, w, 1e-5)
    together = predicted("data.txt")
    assert_close({"scores": together}, {"scores": twin.chances(logits_of(slice(None)))}, 1e-5)
    Path("one.txt").write_text(project.data.read_text().splitlines()[7])
    np.testing.assert_allclose(predicted("one.txt")[0], together[7], rtol=1e-5)


@pytest.mark.parametrize("model", [*TASK_KEYS, "deepfm"])
def test_each_task_learns_its_signal(project, model):
    has_seconds = model != "esmm"
    keys = {"fc_sizes": [16]} if model == "deepfm" else {}
    Visits("data.txt", 1500, has_seconds=has_seconds).set_up(project, model, keys, epochs=6)
    project.json("train", FAST)
    test = Visits("test.csv", 500, seed=1, has_seconds=has_seconds)
    metrics = scull_json("eval", "out", "test.csv")["metrics"]
    assert min(value for name, value in metrics.items() if name.startswith("auc")) > 0.9
    if has_seconds:
        assert metrics["rmse_stay"] < 0.2 * np.nanstd(test.labels[:, 2])
    else:
        assert (np.diff(predicted("test.csv")) <= 0).all()


def test_esmm_stays_finite_and_exact_where_its_chances_round_to_0_or_1(project):
    set_up_stock(project, "esmm", count=40)
    project.json("train")
    weights = load_file("out/0/weights.safetensors")
    project.data.write_text("a,1,0,0\n")
    for first, second, loss in [(200, 200, 200 - np.log(2)), (-200, 3, 200)]:
        weights = {name: np.zeros_like(w) for name, w in weights.items()}
        weights["tower.0.2.bias"] += first
        weights["tower.1.1.bias"] += second
        save_file(weights, "huge.safetensors")
        keys = ("runner.model_init_path=huge.safetensors", f"runner.model_save_path=to{first}")
        assert project.json("train", *keys)["metrics"]["loss"] == pytest.approx(loss, rel=1e-6)


@pytest.fixture
def trained(project):
    """The rows of `test.csv`, for the model in `out`."""
    Visits("data.txt", 400).set_up(project, "mmoe", epochs=2)
    project.json("train", FAST)
    return Visits("test.csv", 300, seed=1)


def expected_metrics(visits, scores, rows):
    metrics = {}
    for column, task in enumerate(visits.TASKS):
        known = rows & ~np.isnan(visits.labels[:, column])
        pair = visits.labels[known, column], scores[known, column]
        weights = {"sample_weight": visits.weight[known]}
        if task == "stay":
            metrics["rmse_stay"] = mean_squared_error(*pair, **weights) ** 0.5
        else:
            metrics[f"auc_{task}"] = roc_auc_score(*pair, **weights)
            metrics[f"logloss_{task}"] = log_loss(*pair, **weights)
    for name in ("auc", "logloss"):
        metrics[name] = (metrics[f"{name}_click"] + metrics[f"{name}_buy"]) / 2
    return pytest.approx(metrics, rel=1e-5)


def test_each_task_is_measured_on_the_rows_that_have_its_label(trained):
    scull("predict", "out", "test.csv", "--keep", "user", "--out", "scores.csv")
    scores = pd.read_csv("scores.csv")
    assert list(scores) == ["user", "score_click", "score_buy", "score_stay"]
    scores[scores.columns[::-1]].to_csv("reversed.csv", index=False)
    scores = scores.to_numpy()[:, 1:]
    keys = ("-o", "runner.metrics_by=user", "data.group=user")
    own = scull_json("eval", "out", "test.csv", *keys)
    assert (own["rows"], len(own["segments"])) == (300, 5)
    parts = [(own, trained.user >= 0)]
    parts += [(part, trained.user == int(part["value"])) for part in own["segments"]]
    for part, rows in parts:
        expected = expected_metrics(trained, scores, rows)
        assert {name: part["metrics"][name] for name in expected.expected} == expected
        assert part["rows"] == rows.sum()
    for part in own["segments"]:
        assert part["metrics"]["group_auc_buy"] == pytest.approx(part["metrics"]["auc_buy"])
    assert "group_auc_stay" not in own["metrics"]
    elsewhere = scull_json("eval", "out", "test.csv", "--scores", "reversed.csv", *keys)
    assert elsewhere["metrics"] == pytest.approx(own["metrics"], rel=1e-4)


@pytest.mark.hosted
def test_the_other_commands_know_the_tasks(project, trained):
    checked = project.json("check")
    labels = pd.read_csv("data.txt")[["click", "outcome", "stay"]]
    missing = [slot["missing"] for slot in checked["slots"] if slot["type"] == "label"]
    assert missing == pytest.approx(labels.isna().mean().tolist())
    unknown = [[row[name] is None for name in labels] for row in checked["first_rows"]]
    assert unknown == labels.isna()[:3].to_numpy().tolist()
    page = (project.out / "report.html").read_text()
    assert re.findall("<h3>(.*)</h3>", page) == list(trained.TASKS)
    assert scull_json("inspect", "out")["digest"]
    exported = scull("export", "out", "--onnx", "model.onnx", "--verify", "test.csv").stdout
    assert f"{scull_json('eval', 'out', 'test.csv')['metrics']['auc']:.6f}" in exported

    model = CModel("out")
    np.testing.assert_allclose(model.score(trained.rows), predicted("test.csv"), rtol=1e-6)
    name_of = library().scull_score_name
    name_of.restype = c_char_p
    names = [name_of(model.handle, c_size_t(score)) for score in range(4)]
    assert names == [b"click", b"buy", b"stay", None]


def test_other_formats_leave_labels_unknown_alike(trained):
    table = pd.read_csv("test.csv", dtype={"seen": str})
    table.to_json("test.jsonl", orient="records", lines=True)
    table.to_parquet("test.parquet")
    expected = scull_json("eval", "out", "test.csv")["metrics"]
    assert scull_json("eval", "out", "test.parquet")["metrics"] == expected
    assert scull_json("eval", "out", "test.jsonl", "-o", "data.format=jsonl")["metrics"] == expected


@pytest.mark.parametrize(("metric", "best"), [("auc_buy", max), ("rmse_stay", min), ("", min)])
def test_one_task_may_tell_the_best_epoch(project, metric, best):
    Visits("data.txt", 300).set_up(project, "ple", epochs=5, valid_fraction=0.3, report=False)
    result = project.json("train", FAST, f"runner.valid_metric={metric}")
    values = [epoch["validation"][metric or "loss"] for epoch in result["history"]]
    assert result["best_epoch"] == values.index(best(values))


def test_a_run_resumes_within_an_epoch_to_the_same_metrics(project):
    Visits("data.txt", 200).set_up(project, "mmoe", checkpoint_every_steps=3, train_batch_size=2)
    expected = project.json("train", "runner.model_save_path=calm")
    kill_after_a_save(*project.arguments("train"))
    resumed = project.json("train")
    assert 0 < resumed["rows"] < 200
    assert resumed["metrics"] == expected["metrics"]
    assert digest("out") == digest("calm")
    changed = "data.labels=[click, {name: stay, task: regression}]"
    assert "data.labels: was" in project.run("train", changed, status=2).stderr


def test_a_task_without_any_label_gets_a_warning(project):
    set_up_stock(project, "mmoe")
    lines = project.data.read_text().splitlines()
    project.data.write_text("".join(f"{line[line.index(',') :]}\n" for line in lines))
    done = project.run("train", "runner.print_interval=1")
    assert "no row has a label for 'marital'" in done.stderr
    assert re.search(r"batch_id: 1, auc_income:0\.\d{6}, auc_marital:0\.0+, loss:", done.stderr)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("data.label=click", "data.label is for a single label"),
        ("data.negative_sampling=0.5", "does not go with data.labels"),
        ("data.labels=click", "must be a list of columns"),
        ("data.labels=[click, click]", "two labels are named 'click'"),
        ("data.labels=[click, price]", "the feature 'price' reads the label"),
        ("data.labels=[click, absent]", "'absent'"),
        ("data.labels=[click, outcome]", "the label's key positive"),
        ("data.labels=[{name: click, task: multiclass}]", "one of binary, regression"),
        ("data.labels=[{name: click, classes: 2}]", "a label has no key 'classes'"),
        ("data.labels=[{name: outcome, positive: payed}]", "no training row has that label"),
        ("data.labels=[{name: stay, task: regression, positive: 1}]", "needs task: binary"),
        (f"{HYPER}.gate_num=2", "is 2, and the data has 3 labels"),
        ("model=esmm", "each label must be binary, and 'stay' is not"),
        ("runner.valid_metric=auc_stay", "auc_buy"),
    ],
)
def test_faults_in_the_labels(project, key, message):
    Visits("data.txt", 60).set_up(project, "mmoe", valid_fraction=0.3)
    assert message in project.run("train", key, status=2).stderr


@pytest.mark.parametrize(
    ("model", "line", "message"),
    [
        ("mmoe", "0,1" + ",0" * (NUMBERS - 1), "has 22 cells, and must have 2 labels and 21"),
        ("mmoe", "0,1" + ",0" * (NUMBERS + 9), "has 32 cells"),
        ("mmoe", "0,2" + ",0" * NUMBERS, "slot income: the label must be 0 or 1"),
        ("mmoe", "0,1,0,0,:" + ",0" * (NUMBERS - 3), "':' is not a number"),
        ("esmm", "7,1,0", "must start with an id"),
        ("esmm", "7,1,0,0,101", "'101' is not of the form field:id"),
        ("esmm", f"7,1,0,0,101:{IDS}", "slot 101: the id '40' is outside the table"),
    ],
)
def test_bad_lines_are_named(project, model, line, message):
    set_up_stock(project, model, count=3)
    project.data.write_text(project.data.read_text() + line)
    assert re.search(f"data.txt:4: .*{message}", project.run("train", status=2).stderr)


def test_the_stock_formats_keep_columns(project):
    set_up_stock(project, "esmm", count=3)
    project.json("train")
    project.data.write_text("a7,1,,0,101:3,121:1,101:4\n")
    lines = scull("predict", "out", "data.txt", "--keep", "id", "ctr", "101").stdout.splitlines()
    assert lines[0] == "id,ctr,101,score_ctr,score_ctcvr"
    assert lines[1].startswith("a7,1,3 4,0.")


READER = """
import numpy as np

class RecDataset:
    def __init__(self, files, config):
        self.files = files

    def __iter__(self):
        for line in open(self.files[0]):
            marital, income, *numbers = [float(cell or "nan") for cell in line.strip().split(",")]
            yield [np.array(numbers), [income], [1 - marital, marital]]
"""


def test_a_reader_and_slot_text_give_the_same_rows(project):
    labels, numbers = set_up_stock(project, "share_bottom")
    project.json("train")
    config = json.loads(project.config.read_text())
    project.config.write_text(json.dumps(config | {"data": {}}))
    Path("own.py").write_text(READER)
    project.json("train", "runner.train_reader_path=own", "runner.model_save_path=read")
    with project.data.open("w") as file:
        for truths, values in zip(labels, numbers, strict=True):
            pairs = [*zip(("income", "marital"), truths, strict=True)]
            pairs += [("input", value) for value in values]
            print(*(f"{name}:{v:g}" for name, v in pairs if not np.isnan(v)), file=file)
    project.json("train", "data.format=slot", "runner.model_save_path=slots")
    assert digest("out") == digest("read") == digest("slots")


def test_the_18_dialect_logs_and_dumps_each_task(project):
    text, labels, _ = census_rows(20)
    project.data.write_text(text)
    runner = {"name": "fit", "print_interval": 1, "runner_result_dump_path": "dump"}
    runner |= {"save_inference_path": "cut", "save_inference_feed_varnames": ["input"]}
    runner["save_inference_fetch_varnames"] = ["clip_0.tmp_0", "clip_1.tmp_0"]
    dataset = {"name": "rows", "batch_size": 10, "data_path": "data.txt"}
    config = {
        "mode": "fit",
        "runner": [runner],
        "phase": [{"name": "A", "model": "share-bottom/model.py", "dataset_name": "rows"}],
        "dataset": [dataset | {"data_converter": "census_reader.py"}],
        "hyper_parameters": {"feature_size": NUMBERS, "tower_nums": 2},
    }
    project.config.write_text(json.dumps(config))
    log = project.run("run").stderr
    assert re.search(r"AUC_income: \S+, BATCH_AUC_income: \S+, AUC_marital: ", log)
    last = json.loads(Path("dump_epoch_0").read_text())[-1]
    np.testing.assert_array_equal(np.array(last["label"], float), labels[10:].ravel())
    known = ~np.isnan(labels[10:, 1])
    auc = roc_auc_score(labels[10:, 1][known], np.array(last["score"][1::2])[known])
    assert last["BATCH_AUC_marital"] == [pytest.approx(auc)]
    assert predicted("data.txt", model="cut/0").shape == (20, 2)


@pytest.mark.parametrize(("model", "form"), [*((m, "2.x") for m in TASK_KEYS), ("esmm", "1.8")])
def test_the_paddlerec_page_has_the_row_that_check_prints(project, model, form):
    set_up_stock(project, model, form, count=5)
    row = project.json("check")["paddlerec"]
    assert f"\n| `{model}` | {row} |\n" in (ROOT / "docs" / "paddlerec.md").read_text()
