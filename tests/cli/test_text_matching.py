"""dssm and multiview-simnet: their equations, their metrics, and PaddleRec's own results."""

import json
import re
import signal
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import SHARED, digest, needs_shared, scores_of, scull, start_watched
from safetensors.numpy import load_file, save_file
from sklearn.metrics import roc_auc_score
from text_matching_twin import Twin
from text_pairs import SIMNET, SIZES, Matcher, draw_rows
from twin_checks import OPTIMIZER, assert_close

from bench.program import ROOT, scull_json

FORMS = [(model, form) for model in ("dssm", SIMNET) for form in ("2.x", "1.8")]
VARIANTS = [(model, form, {}) for model, form in FORMS] + [
    ("dssm", "2.x", {"fc_sizes": [19, 18, 9, 8], "fc_acts": ["tanh", "relu", "tanh", "none"]}),
    (SIMNET, "2.x", {"query_encoder": "cnn", "title_encoder": "bow", "margin": 0.7}),
    (SIMNET, "1.8", {"query_encoder": "bow", "title_encoder": "gru", "query_encode_dim": 3}),
    (SIMNET, "1.8", {"query_encoder": "cnn", "title_encoder": "cnn"}),
]
each_form = pytest.mark.parametrize(("model", "form"), FORMS)
each_variant = pytest.mark.parametrize(("model", "form", "sizes"), VARIANTS, ids=str)
QUICK_RATE = f"{OPTIMIZER}.learning_rate=0.01"


def shaken_weights(project, dtype):
    """Saves them as the first weights. No bias is 0, and neither is the row of the padding."""
    project.json("train", f"{OPTIMIZER}.learning_rate=0", "runner.model_save_path=first")
    random = np.random.default_rng(1)
    first = sorted(load_file("first/0/weights.safetensors").items())
    weights = {name: random.normal(0, 0.4, w.shape).astype(dtype) for name, w in first}
    save_file(weights, "first.safetensors")
    return weights


def pair_order(concordant, discordant):
    return {"pnr": concordant / max(discordant, 1), "PNR": concordant / (concordant + discordant)}


def labelled_metrics(queries, labels, scores):
    signs = [
        np.sign(labels[i] - labels[j]) * np.sign(scores[i] - scores[j])
        for i, j in combinations(range(len(labels)), 2)
        if queries[i] == queries[j]
    ]
    return pair_order(signs.count(1), signs.count(-1)) | {"auc": roc_auc_score(labels > 0, scores)}


class Judged:
    """A trained model, and test rows in which queries recur far apart and some scores tie."""

    def __init__(self, project, model="dssm", form="2.x"):
        self.matcher = Matcher(project, model, form, test_data_dir="data/test")
        project.json("train")
        random = np.random.default_rng(3)
        texts = draw_rows(25, [0], seed=2)
        self.rows = [[texts[q][0], texts[d][1]] for q, d in random.integers(0, [6, 25], (90, 2))]
        self.queries = [self.matcher.line([query]) for query, _ in self.rows]
        self.labels = random.integers(0, 4, len(self.rows))
        self.data = self.matcher.write(Path("data/test/a.txt"), self.rows)
        np.savetxt("grades.txt", self.labels, "%d")
        # One row at a time, so that equal rows get the same bits wherever they stand.
        self.alone = ["-o", "runner.infer_batch_size=1"]
        self.scores = scores_of("out", self.data, *self.alone)

    def expected(self, kept=slice(None)):
        chosen = (np.array(part)[kept] for part in (self.queries, self.labels, self.scores))
        return pytest.approx(labelled_metrics(*chosen), abs=1e-12)


@each_variant
def test_five_steps_in_double_equal_pytorchs(project, model, form, sizes):
    sizes = sizes | {"optimizer": {"class": "SGD", "learning_rate": 0.1}}
    matcher = Matcher(project, model, form, 47, sizes, train_batch_size=10)
    del matcher.rows[13][2:]
    matcher.write(project.data, matcher.rows)
    twin = Twin(matcher, shaken_weights(project, np.float64))
    optimizer = torch.optim.SGD(twin.weights.values(), 0.1)
    losses = []
    for first in range(0, 47, 10):
        optimizer.zero_grad()
        losses += twin.backward(matcher.rows[first : first + 10])
        optimizer.step()
    start = ("runner.precision=float64", "runner.model_init_path=first.safetensors")
    done = scull(*project.arguments("train", *start), "--json")
    assert_close(load_file("out/0/weights.safetensors"), twin.weights, 1e-9)
    assert json.loads(done.stdout)["metrics"]["loss"] == pytest.approx(sum(losses) / 46, 1e-9)
    assert "some rows have no negative" in done.stderr


@each_variant
def test_gradients_scores_and_metrics_in_float32_equal_pytorchs(project, model, form, sizes):
    matcher = Matcher(project, model, form, 40, sizes, train_batch_size=40)
    twin = Twin(matcher, shaken_weights(project, np.float32))
    losses = twin.backward(matcher.rows)
    # With these settings the weights stay, and Adam's mean is the gradient itself.
    keys = [f"{OPTIMIZER}.{key}=0" for key in ("learning_rate", "beta1")]
    trained = project.json("train", "runner.model_init_path=first.safetensors", *keys)
    state = load_file("out/0/optimizer.safetensors")
    gradients = {name: state[f"{name}/mean"] for name in twin.weights}
    assert_close(gradients, {name: w.grad for name, w in twin.weights.items()}, 1e-5)

    cosines = [twin.cosines(row).detach().numpy() for row in matcher.rows]
    scores = scores_of("out", project.data)
    np.testing.assert_allclose(scores, [row[0] for row in cosines], rtol=0, atol=1e-5)
    leads = [row[0] - row[1:] for row in cosines]
    expected = pair_order(np.sum(np.hstack(leads) > 0), np.sum(np.hstack(leads) < 0))
    expected |= {"loss": np.mean(losses), "accuracy": np.mean([min(row) > 0 for row in leads])}
    assert trained["metrics"] == pytest.approx(expected, 1e-5)
    assert scull_json("eval", "out", project.data)["metrics"] == pytest.approx(expected, 1e-5)


@each_variant
def test_learns_which_words_share_a_topic(project, model, form, sizes):
    Matcher(project, model, form, 1500, sizes, valid_fraction=0.2, epochs=30, early_stopping=2)
    result = project.json("train", QUICK_RATE)
    assert result["metrics"]["PNR"] > 0.9
    assert result["stopped_early"]
    assert result["best_epoch"] == np.argmax([e["validation"]["PNR"] for e in result["history"]])


@each_form
def test_a_row_scores_the_same_alone_and_without_its_negatives(project, model, form):
    matcher = Matcher(project, model, form)
    project.json("train", QUICK_RATE)
    together = scores_of("out", project.data)
    for row in (0, 77, 199):
        alone = matcher.write(Path("alone.txt"), [matcher.rows[row][:2]])
        assert scores_of("out", alone) == pytest.approx([together[row]], abs=1e-6)


def test_a_batch_of_nothing_but_padding_gives_its_projection_no_gradient(project):
    matcher = Matcher(project, SIMNET, rows=20)
    matcher.write(project.data, matcher.rows + [[[], [], []]] * 20)
    project.json("train", f"{OPTIMIZER}.beta1=0")
    assert not load_file("out/0/optimizer.safetensors")["gru.input.weight/mean"].any()


@each_form
def test_a_stopped_run_resumes_to_the_same_weights_and_metrics(project, model, form):
    Matcher(project, model, form, 1000, train_batch_size=4, valid_fraction=0.1)
    calm = project.json("train", "runner.model_save_path=calm")
    with start_watched(*project.arguments("train")) as process:
        assert any("batch_id: 20," in line for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        process.communicate()
    assert process.returncode == 75
    resumed = project.json("train")
    assert 0 < resumed["rows"] < calm["rows"]
    assert resumed["history"] == calm["history"]
    assert digest("out") == digest("calm")


@each_form
def test_labels_from_a_file_give_the_pair_order(project, model, form):
    judged = Judged(project, model, form)
    bare = scull("eval", "out", "data/test", "--json")
    assert json.loads(bare.stdout)["metrics"] == {}
    assert not re.search("loss|accuracy", bare.stderr)
    assert "nothing is measured" in bare.stderr

    command = ["eval", "out", "data/test", *judged.alone]
    assert scull_json(*command, "--labels", "grades.txt")["metrics"] == judged.expected()
    keys = ["runner.infer_batch_size=1", "data.labels_file=grades.txt"]
    assert project.json("infer", *keys)["metrics"] == judged.expected()
    Path("grades.txt").rename("data/label.txt")
    found = scull(*command, "--json")
    assert json.loads(found.stdout)["metrics"] == judged.expected()
    assert "data/label.txt, which lies beside" in found.stderr
    assert project.json("infer", "data.labels_file=none")["metrics"] == {}
    judged.matcher.write(Path("data/train/a.txt"), judged.matcher.rows)
    assert "auc" not in scull_json("eval", "out", "data/train")["metrics"]


def test_runners_build_the_older_form_and_measure_by_labels(project):
    judged = Judged(project, SIMNET, "1.8")
    data = {
        "type": "DataLoader",
        "batch_size": 20,
        "data_path": "data.txt",
        "sparse_slots": "0 1 2",
    }
    test = {"batch_size": 1, "data_path": "data/test", "sparse_slots": "0 1"}
    infer = {"class": "infer", "init_model_path": "saved/0"}
    config = {
        "workspace": ".",
        "mode": ["fit", "test"],
        "data": {"labels_file": "{workspace}/grades.txt"},
        "hyper_parameters": SIZES[SIMNET],
        "dataset": [{"name": "fit"} | data, {"name": "test"} | data | test],
        "phase": [{"name": n, "model": SIMNET, "dataset_name": n} for n in ("fit", "test")],
        "runner": [
            {"name": "fit", "phases": "fit", "save_checkpoint_path": "saved"},
            {"name": "test", "phases": "test"} | infer,
        ],
    }
    project.config.write_text(json.dumps(config))
    assert project.json("run")["metrics"] == judged.expected()
    assert digest("saved") == digest("out")
    log = project.run("infer", "data.labels_file=none", "runner.print_interval=1").stderr
    assert "query_pt_sim: [" in log
    assert "global metrics: none" in log


def test_bad_rows_keep_their_labels(project):
    judged = Judged(project)
    np.savetxt("scores.txt", np.delete(judged.scores, bad := [0, 1, 30, 31, 32, 50, 89]))
    lines = judged.data.read_text().splitlines()
    lines = ["1,2\t3" if row in bad else line for row, line in enumerate(lines)]
    judged.data.write_text("\n\n".join(lines[:51]))
    judged.data.with_name("b.txt").write_text("\n".join(lines[51:]))
    command = ["eval", "out", "data/test", "--labels", "grades.txt", "--scores", "scores.txt"]
    for size in (1, 7, 512):
        keys = ["runner.max_bad_rows=7", f"runner.infer_batch_size={size}"]
        result = scull_json(*command, "-o", *keys)
        assert result["metrics"] == judged.expected(np.delete(np.arange(90), bad))


def test_segments_and_groups_have_their_own_pair_order(project):
    judged = Judged(project, SIMNET, "1.8")
    cities, users = np.arange(90) % 2, np.arange(90) % 7
    lines = zip(judged.data.read_text().splitlines(), cities, users, strict=True)
    judged.data.write_text("".join(f"{line} city:{c} user:{u}\n" for line, c, u in lines))
    command = ["eval", "out", "data/test", "--labels", "grades.txt", *judged.alone]
    segments = scull_json(*command, "--by", "city")["segments"]
    assert [s["metrics"] for s in segments] == [judged.expected(cities == c) for c in (0, 1)]
    grouped = scull_json(*command, "--group", "user")["metrics"]
    expected = labelled_metrics(users, judged.labels, judged.scores)
    assert {name: grouped[name] for name in expected} == pytest.approx(expected)


def test_without_a_discordant_pair_pnr_is_still_a_number(project):
    judged = Judged(project)
    np.savetxt("perfect.txt", judged.labels)
    command = ["eval", "out", "data/test", "--labels", "grades.txt", "--scores", "perfect.txt"]
    expected = labelled_metrics(judged.queries, judged.labels, judged.labels)
    assert scull_json(*command)["metrics"] == expected
    assert expected["PNR"] == 1 < expected["pnr"]
    np.savetxt("grades.txt", np.ones(90))
    assert scull_json(*command)["metrics"] == {"pnr": None, "PNR": None, "auc": None}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("1\n" * 89, "grades.txt has 89 labels, and .*data/test has more rows"),
        ("1\n" * 93, "grades.txt has 93 labels, and .*data/test has 90 rows"),
        ("1\n1\ngood\n", "grades.txt:3: a label must be a finite number, but is 'good'"),
    ],
    ids=["few", "many", "word"],
)
def test_labels_that_do_not_fit_are_refused(project, labels, message):
    Judged(project)
    Path("grades.txt").write_text(labels)
    for command in ("infer", "check"):
        done = project.run(command, "data.labels_file=grades.txt", status=2)
        assert re.search(message, done.stderr)


@each_form
def test_check_bench_inspect_and_the_report_work(project, model, form):
    Matcher(project, model, form, valid_fraction=0.2, epochs=2, valid_metric="loss")
    slots = ["query", "doc_pos", "doc_neg"] if model == "dssm" else ["0", "1", "2"]
    checked = project.json("check")
    assert [slot["name"] for slot in checked["slots"]] == slots
    tables = (ROOT / "docs" / "paddlerec.md").read_text().split("## The 1.8 forms")
    assert f"\n| `{model}` | {checked['paddlerec']} |\n" in tables[form == "1.8"]
    page = Path(project.json("train")["report"]).read_text()
    assert all(text in page for text in ["validation PNR", "Share of pairs", f">{slots[0]}<"])
    assert not re.search("logloss|Calibration|nan", page)
    assert len(digest("out")) > 8
    for subject in (["out"], ["-m", project.config]):
        assert scull_json("bench", *subject, "--seconds", 0.05)["rows_per_second"] > 0


def test_mistakes_are_refused(project):
    def refusal(*keys, command="train"):
        return project.run(command, *keys, status=2).stderr

    matcher = Matcher(project, "dssm")
    assert "has 3 negatives, and hyper_parameters.neg_num is 2" in refusal(
        "hyper_parameters.neg_num=2"
    )
    assert "data.txt:1: slot query: it has 40 numbers" in refusal("hyper_parameters.trigram_d=41")
    assert "has 'gelu'. Use" in refusal("hyper_parameters.fc_acts=[relu,gelu]")
    assert "Use PNR or loss or accuracy" in refusal(
        "runner.valid_fraction=0.5", "runner.valid_metric=auc"
    )
    assert "takes no data.features" in refusal(
        "data.label=a", "data.features=[{name: b, type: id}]"
    )
    assert "only dssm reads" in refusal("model=fm", "data.format=dssm")
    matcher.write(Path("pairs.txt"), [row[:2] for row in matcher.rows])
    for key in ("train_data_dir", "valid_data_dir"):
        for command in ("train", "check"):
            message = refusal(f"runner.{key}=pairs.txt", command=command)
            assert "pairs.txt: the first rows have no negative" in message

    Matcher(project, SIMNET)
    assert "share one gru" in refusal("hyper_parameters.title_encode_dim=5")
    assert "slot 1: it has 9 values and must have 10" in refusal("hyper_parameters.pos_len=10")
    Path("own.csv").write_text("a,b\n" + "0,1\n1,2\n" * 9)
    done = scull("init", "own.csv", "--label", "a", "--model", "dssm", "--out", "c.yaml", status=2)
    assert "--model" in done.stderr
    project.set_up().json("train")
    done = scull("eval", "out", project.data, "--labels", "own.csv", status=2)
    assert "hold their own labels" in done.stderr


MATCH = SHARED / "paddlerec" / "2.x" / "models" / "match"


@needs_shared
@pytest.mark.parametrize(
    ("model", "name", "rows"), [("dssm", "query_doc_sim", 100), (SIMNET, "query_pt_sim", 109)]
)
def test_stock_configs_run_as_they_are(project, model, name, rows):
    done = scull("run", "-m", MATCH / model / "config.yaml")
    assert f"model: {model}, from the name" in done.stderr.splitlines()[0]
    assert "unknown" not in done.stderr
    assert f"{name}:[" in done.stderr
    assert f"scored {rows} rows" in done.stdout
