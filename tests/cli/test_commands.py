import csv
import gzip
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import digest, scores_of, scull, slot_lines
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

from bench.program import ROOT, SCULL, generate, scull_json, write_config
from bench.twins.common import read_slots


@pytest.fixture
def trained(project):
    project.set_up(epochs=3).json("train")
    return project


def test_run_reports_every_row_of_every_epoch(project):
    result = project.set_up(epochs=2, infer_batch_size=100).json("run")
    assert (result["rows"], result["rows_rejected"], result["model"]) == (660, 0, "out/1")
    assert result["rows_per_second"] == pytest.approx(660 / result["seconds"])
    assert project.json("infer")["rows"] == 330


@pytest.mark.parametrize("command", ["train", "run", "infer", "check"])
def test_a_config_without_its_flag_is_told_of_it(command):
    assert f"`scull {command} -m c.yaml`" in scull(command, "c.yaml", status=2).stderr
    assert f"`scull {command} -m CONFIG`" in scull(command, "--json", status=2).stderr


def test_metrics_agree_with_scikit_learn(trained):
    labels = read_slots(trained.data).labels.ravel()
    scores = scores_of("out", "data.txt")
    buckets = (scores.astype(np.float32) * np.float32(4095)).astype(int)
    expected = {
        "auc": roc_auc_score(labels, scores),
        "auc_bucketed": roc_auc_score(labels, buckets),
        "logloss": log_loss(labels, scores),
        "accuracy": accuracy_score(labels, scores > 0.5),
        "calibration": scores.mean() / labels.mean(),
        "normalised_entropy": log_loss(labels, scores)
        / log_loss(labels, 0 * scores + labels.mean()),
    }
    assert scull_json("eval", "out", "data.txt")["metrics"] == pytest.approx(expected, abs=1e-6)
    scull("predict", "out", "data.txt", "--keep", "click", "1", "--out", "scores.csv")
    np.savetxt("bare.txt", scores)
    for scores_file in ("scores.csv", "bare.txt"):
        result = scull_json("eval", "out", "data.txt", "--scores", scores_file)
        assert result["metrics"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5\n" * 329, "has 329 scores"),
        ("0.5\n" * 331, "more scores"),
        ("score\n0.5\n1.5\n", "s.csv:3: a score must be"),
        ("0,5\n" * 330, "decimal point"),
    ],
    ids=range(4),
)
def test_scores_from_elsewhere_must_fit(trained, text, message):
    Path("s.csv").write_text(text)
    assert message in scull("eval", "out", "data.txt", "--scores", "s.csv", status=2).stderr


def test_predict_keeps_rows_in_order_and_text_as_text(trained):
    notes = ["007", 'a,"b"', "=1+1", ""]
    lines = [line.split(" ", 1)[1] for line in slot_lines(4)]
    text = "".join(f"note:{note} {line}" for note, line in zip(notes, lines, strict=True))
    done = scull("predict", "out", "-", "--keep", "note", "--score-name", "p", input=text)
    header, *rows = csv.reader(done.stdout.splitlines())
    assert header == ["note", "p"]
    assert [row[0] for row in rows] == ["007", 'a,"b"', "'=1+1", ""]
    assert (
        "\n=1+1," in scull("predict", "out", "-", "--keep", "note", "--verbatim", input=text).stdout
    )
    Path("labelled.txt").write_text("".join(slot_lines(4)))
    assert [float(row[1]) for row in rows] == list(scores_of("out", "labelled.txt"))


def test_predict_never_leaves_half_a_file_or_replaces_its_input(trained):
    Path("scores.csv").write_text("old")
    Path("bad.txt").write_text(trained.data.read_text() + "1:x\n")
    assert (
        "bad.txt:331" in scull("predict", "out", "bad.txt", "--out", "scores.csv", status=2).stderr
    )
    assert Path("scores.csv").read_text() == "old"
    scull("predict", "out", "data.txt", "--out", "./data.txt", status=2)


def test_predict_destroys_no_model_and_no_redirected_file(trained):
    scull("predict", "out", "data.txt", "--out", "out/0/weights.safetensors", status=2)
    Path("log.txt").write_text("earlier\n")
    with open("log.txt", "a") as log:
        command = [SCULL, "predict", "out", "data.txt", "--out", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    assert Path("log.txt").read_text().startswith("earlier\nscore\n")


def test_a_row_that_overflows_is_named(trained):
    Path("huge.txt").write_text("click:1\nclick:1" + " dense_feature:1e37" * 3 + "\nclick:1\n")
    assert (
        "row 2 of the 3 rows up to huge.txt:3" in scull("eval", "out", "huge.txt", status=2).stderr
    )


def test_what_is_probably_a_mistake_gets_a_warning(trained):
    Path("misspelt.txt").write_text(trained.data.read_text().replace(" 3:", " C3:"))
    assert "never have the slots 3, but have 'C3'" in scull("eval", "out", "misspelt.txt").stderr
    assert "model: was deepfm, is fm" in trained.run("infer", "model=fm").stderr
    assert "WARNING - out/2" not in trained.run("infer").stderr
    trained.config.write_text(trained.config.read_text()[:-1] + ', "model": "deepfm"}')
    assert "'model' is given again" in trained.run("infer").stderr
    Path("out/2/manifest.json").unlink()
    assert "out/2 has no manifest.json" in scull("inspect", "out").stderr


def test_data_may_be_a_folder_or_glob_of_compressed_parts(project):
    project.set_up().json("train")
    lines = project.data.read_text().splitlines(keepends=True)
    Path("parts").mkdir()
    Path("parts/a.gz").write_bytes(gzip.compress("".join(lines[:100]).encode()))
    Path("parts/b").write_bytes(
        b"\xef\xbb\xbf" + "\r\n".join(lines[100:]).replace(" ", "  ").encode()
    )
    for index, data in enumerate(["parts", "parts/[ab]*"]):
        project.json("train", f"runner.train_data_dir={data}", f"runner.model_save_path=o{index}")
        assert digest(f"o{index}") == digest("out")


def test_bad_rows_stop_the_run_or_are_counted(project):
    project.set_up().json("train", "runner.model_save_path=clean")
    lines = project.data.read_text().splitlines(keepends=True)
    project.data.write_text("".join([*lines[:40], "click:1 3:300\n", *lines[40:]]))
    done = project.run("run", status=2)
    assert "data.txt:41: slot 3: the id '300' is outside" in done.stderr
    assert done.stdout == ""
    result = project.json("run", "runner.max_bad_rows=1")
    assert (result["rows"], result["rows_rejected"]) == (330, 1)
    assert digest("out") == digest("clean")


def test_missing_data_is_found_before_training(project):
    project.set_up()
    Path("empty").mkdir()
    assert "empty" in project.run("run", "runner.test_data_dir=empty", status=2).stderr
    assert not project.out.exists()
    project.data.write_text("\n")
    assert "no row" in project.run("run", status=2).stderr


def test_infer_keys_choose_the_epochs(trained):
    span = ["runner.infer_start_epoch=0", "runner.infer_end_epoch=2"]
    assert [part["model"] for part in trained.json("infer", *span)["infer"]] == ["out/0", "out/1"]
    assert "skip out/2, which was just trained" in trained.run("run", *span).stderr
    assert "out/3" in trained.run("infer", "runner.infer_end_epoch=4", status=2).stderr
    assert trained.json("run", "runner.infer_load_path=elsewhere")["model"] == "out/2"
    trained.run("infer", "runner.use_save_data=true", "runner.infer_batch_size=100")
    np.testing.assert_allclose(
        np.load("result.npy")[:, 0], scores_of("out", "data.txt")[300:], atol=1e-6
    )


def test_log_lines_have_paddlerecs_form(project):
    done = project.set_up(print_interval=5, dataset_debug=True).run("train")
    step = r"- INFO - epoch: 0, batch_id: (\d+), auc:[\d.]{8}, loss:[\d.]+, .* ips: [\d.]+ ins/s"
    assert re.findall(step, done.stderr) == ["0", "5", "10"]
    assert re.search(r"epoch: 0 done, auc: [\d.]{8},loss:[\d.]+, epoch time: [\d.]+ s", done.stderr)
    assert re.search(r"operator time: .* linear", done.stderr)
    assert "\r" not in done.stderr


def test_a_terminal_gets_a_bar(project):
    project.set_up(print_interval=1)
    ours, theirs = pty.openpty()
    command = [SCULL, *project.arguments("train")]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True, timeout=60)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert re.search(r"epoch: 0 \[#*\.*\] +\d+% \d+ rows/s, \S+ left", shown)
    assert "batch_id" not in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "-m", "config.yaml", "--warm-start"], "holds no model"),
        (["train", "-m", "config.yaml", "--warm-start", "old"], "no such saved model"),
        (["run", "-m", "config.yaml", "-b", "backend.yaml"], "backend.yaml"),
        (["run", "-m", "config.yaml", "--threads", "0"], "runner.threads must be"),
        (["run", "-m", "config.yaml", "-o", "runner.epoch=2"], "Did you mean runner.epochs?"),
        (["run", "-m", "nowhere.yaml"], "nowhere.yaml"),
        (["run", "-m", "data.txt"], "data.txt"),
        (["run"], "required"),
        (["sculpt", "out"], "no command 'sculpt'"),
        (["eval", "nowhere", "data.txt"], "no such saved model"),
        (["inspect", "."], "not a saved model"),
        (["generate", "csv", "--rows", "1", "--out", "g"], "criteo-slot"),
        (["bench"], "either"),
        (["eval", "out", "data.txt", "--scores", ""], "empty"),
        (["eval", "out", "data.txt", "data.txt"], "needs quotes"),
    ],
    ids=str,
)
def test_wrong_arguments_exit_2(project, arguments, message):
    project.set_up()
    assert message in scull(*arguments, status=2).stderr


def test_repeated_overrides_all_count(project):
    project.set_up()
    flags = ["-o", "runner.epochs=2", "-o", "runner.model_save_path=there", "--seed", "7"]
    assert scull_json("train", "-m", "config.yaml", *flags)["model"] == "there/1"
    assert scull_json("inspect", "there")["lineage"]["settings"]["runner.seed"] == "7"


@pytest.mark.parametrize(
    ("kind", "model"),
    [("criteo-slot", "dnn"), ("criteo-raw", "dnn"), ("feat-slot", "logistic_regression")],
)
def test_generated_data_trains_and_repeats(project, kind, model):
    first = generate(Path("g"), 5000, kind).read_bytes()
    best = scull_json("generate", kind, "--rows", 5000, "--out", "g", "--threads", 3)
    assert Path(best["file"]).read_bytes() == first
    assert 0.75 < best["best_auc"] < 0.82
    write_config(project.config, model, {"train_data_dir": "g"}, {})
    assert project.json("train", f"data.format={kind}")["rows"] == 5000
    assert scull_json("eval", "model_output", "g")["rows"] == 5000  # It remembers the format.


def test_bench_times_training_and_scoring(trained):
    training = scull_json("bench", "-m", "config.yaml", "--seconds", 0.05)
    assert training["product_operations_per_row"] == 6 * (45 * 24 + 24 * 17 + 17)
    assert min(training["rows_per_second"], training["loader_rows_per_second"]) > 0
    scoring = scull_json("bench", "out", "--seconds", 0.05)
    assert [batch["batch_size"] for batch in scoring["batches"]] == [1, 100, 512]


def test_bench_times_the_calls_and_batches_that_are_asked_for(trained):
    timed = scull_json("bench", "--batch", 1, "out", "--loop", 1000)
    assert (timed["batch_size"], timed["loops"], len(timed["batches"])) == (1, 1000, 1)
    assert 0 < timed["p50_seconds"] <= timed["p99_seconds"]
    assert timed["rows_per_second"] == pytest.approx(1 / timed["mean_seconds"])
    lines = scull("bench", "out", "--loop", 1, "--batch", 7, "--batch", 2).stdout.splitlines()
    # Of one call, all three are that call's time.
    form = r"batch (\d+): mean (\S+) ms, p50 \2 ms, p99 \2 ms, \d+ rows/s, over 1 calls"
    assert [re.fullmatch(form, line)[1] for line in lines] == ["7", "2"]
    for flags in (["--loop", 0], ["--batch", 0], ["--loop", 5, "--seconds", 1]):
        assert flags[0] in scull("bench", "out", *flags, status=2).stderr
    assert "a saved MODEL" in scull("bench", "-m", "config.yaml", "--loop", 5, status=2).stderr


def test_the_demo_comes_near_the_best_possible(project):
    command = [ROOT / "scripts" / "demo", SCULL, "demo", "150000"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    auc, best = map(float, re.search(r"AUC: ([\d.]+) .*: ([\d.]+)\)", shown).groups())
    assert best - 0.06 < auc < best


def test_the_key_reference_is_current():
    assert (ROOT / "docs" / "config.md").read_text() == scull("keys").stdout, "run `make docs`"


def test_a_model_of_format_1_opens_scores_and_resumes(project):
    saved = ROOT / "tests" / "fixtures" / "format-1"
    expected = np.loadtxt(saved / "scores.csv", skiprows=1)
    np.testing.assert_allclose(scores_of(saved / "run", saved / "data.txt"), expected, atol=1e-6)
    assert (
        json.loads((saved / "run/epoch-0-step-2/manifest.json").read_text())["format_version"] == 1
    )
    subprocess.run(["cp", "-r", saved / "run", "out"], check=True)
    result = scull_json("train", "-m", saved / "config.yaml")
    assert (result["rows"], result["model"]) == (8, "out/0")
