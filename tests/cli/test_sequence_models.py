"""din, dien, bst and textcnn, judged by PyTorch and by PaddleRec's own configs."""

import json
import shutil

import numpy as np
import pytest
import torch
from exported import ROWS, assert_agrees, export
from harness import SHARED, digest, needs_shared, predicted, scull
from safetensors.numpy import load_file, save_file
from sequence_projects import (
    CASES,
    TEXT_LENGTH,
    draw_rows,
    features_of,
    set_up,
    train_for_export,
    write_rows,
)
from twin_checks import assert_close

from bench.program import ROOT, scull_json
from bench.twins.sequences import LISTS, TARGETS, Design, Network

HYPER = "hyper_parameters"
OPTIMIZER = f"{HYPER}.optimizer"
# With these the weights stay, and Adam's mean is the gradient itself.
STILL = [f"{OPTIMIZER}.{key}=0" for key in ("learning_rate", "beta1")]
FIRST_ROW = 3  # Of a table with a vocabulary.
each_case = pytest.mark.parametrize(("model", "form"), CASES)


def shaken_weights(project):
    """No bias is 0, and every layer matters."""
    project.json("train", *STILL, "runner.model_save_path=first")
    random = np.random.default_rng(1)
    first = sorted(load_file("first/0/weights.safetensors").items())
    return {n: random.normal(0, 0.4, w.shape).astype(np.float32).astype(float) for n, w in first}


def step_from(project, weights, folder, precision="float64", *keys):
    """The mean loss and the gradients."""
    dtype = np.dtype(precision)
    save_file({name: w.astype(dtype) for name, w in weights.items()}, f"{folder}.safetensors")
    paths = [f"runner.model_init_path={folder}.safetensors", f"runner.model_save_path={folder}"]
    result = project.json("train", *STILL, *paths, f"runner.precision={precision}", *keys)
    state = load_file(f"{folder}/0/optimizer.safetensors")
    metrics = result["metrics"]
    return metrics.get("logloss", metrics.get("loss")), {n: state[f"{n}/mean"] for n in weights}


def mix(bits, size, *rounds):
    for shift, factor in rounds:
        bits = (bits ^ bits >> shift) * factor % 2**size
    return bits


def first_steps_keys(count, seed=12345):
    """SplitMix64, as base/random.h forks it."""
    step = 0x9E3779B97F4A7C15

    def split(x):
        return mix(x % 2**64, 64, (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))

    state = split((split(seed + step) ^ split(1 + step)) + step)
    return [split(state + (row + 1) * step) % 2**32 for row in range(count)]


def add_negatives(rows):
    """Those of dien's first step, by the rule in graph/ops/drawn_rows.h."""

    def murmur(x):
        return mix(x % 2**32, 32, (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1))

    for stream, (name, target) in enumerate(zip(LISTS[:2], TARGETS[:2], strict=True)):
        read = [item for row in rows for item in row[name]] + [row[target] for row in rows]
        distinct = list(dict.fromkeys(read))
        for row, key in zip(rows, first_steps_keys(len(rows)), strict=True):
            bits = [murmur(murmur(key ^ stream) + t * 0x9E3779B9) for t in range(len(row[name]))]
            row[f"not_{name}"] = [distinct[b * len(distinct) >> 32] for b in bits]


def twin_of(model, form, weights, rows, packs=False):
    """The scores, the mean loss and the gradients."""
    design = Design(model, form, heads=2)
    rows = [dict(row) for row in rows]
    if model == "dien":
        add_negatives(rows)
    if (model, form) == ("textcnn", "2.x"):
        rows = [row | {"text": (row["text"] + [0] * TEXT_LENGTH)[:TEXT_LENGTH]} for row in rows]
    w = {name: torch.tensor(values, requires_grad=True) for name, values in weights.items()}
    network = Network(design, w, packs)
    batch = network.prepare(rows)
    first = FIRST_ROW if form == "features" else 0
    vectors = {
        name: w[table][batch[slot] + first] for name, (table, slot) in design.tables().items()
    }
    logits, loss, objective = network.forward(vectors, batch)
    objective.backward()
    scores = logits.sigmoid() if logits.shape[1] == 1 else logits.softmax(1)
    return scores.detach().numpy(), loss.mean().item(), {n: w[n].grad.numpy() for n in w}


@pytest.mark.parametrize(
    ("model", "form", "keys"),
    [
        *[(*case, {}) for case in CASES],
        ("bst", "2.x", {"preprocess_cmd": "d", "postprocess_cmd": "dan", "d_value": 4}),
        ("textcnn", "2.x", {"class_dim": 4}),
    ],
    ids=str,
)
def test_a_step_agrees_with_pytorch(project, model, form, keys):
    rows = draw_rows(model, form, 40, longest=TEXT_LENGTH, classes=keys.get("class_dim", 2))
    set_up(project, model, form, rows, keys, train_batch_size=40, threads=2)
    weights = shaken_weights(project)
    scores, loss, gradients = twin_of(model, form, weights, rows)
    assert all(np.linalg.norm(gradient) > 0 for gradient in gradients.values())
    assert_close(
        twin_of(model, form, weights, rows, packs=True)[2], gradients, 1e-9, is_partial=True
    )
    for precision, tolerance in (("float64", 1e-9), ("float32", 1e-5)):
        our_loss, ours = step_from(project, weights, precision, precision)
        assert our_loss == pytest.approx(loss, tolerance)
        assert_close(ours, gradients, tolerance, is_partial=True)
    np.testing.assert_allclose(predicted(project.data, model="float32"), scores, rtol=0, atol=1e-5)


@each_case
def test_gradients_match_finite_differences(project, model, form):
    # The reported loss leaves the auxiliary one out.
    keys = {"auxiliary_weight": 0} if model == "dien" else {}
    keys |= {"dropout_rate": 0.2, "prepostprocess_dropout": 0.2} if model == "bst" else {}
    set_up(project, model, form, draw_rows(model, form, 12), keys)
    weights = shaken_weights(project)
    gradients = step_from(project, weights, "here")[1]
    random = np.random.default_rng(2)
    direction = {name: random.normal(size=w.shape) for name, w in weights.items()}
    step = 1e-7
    above, below = (
        step_from(project, {n: w + sign * step * direction[n] for n, w in weights.items()}, name)[0]
        for name, sign in (("above", 1), ("below", -1))
    )
    slope = (above - below) / (2 * step) * (12 if (model, form) == ("bst", "1.8") else 1)
    assert sum((gradients[n] * direction[n]).sum() for n in weights) == pytest.approx(slope, 1e-5)


@each_case
def test_learns_moves_every_weight_and_ignores_padding(project, model, form):
    # The label needs the history and the candidate together, or a search of the text.
    # At the others' rate bst is unsteady, and another library's rounding can spoil its last epoch.
    rate = 0.004 if (model, form) == ("bst", "features") else 0.01
    keys = {"optimizer": {"learning_rate": rate}, "table_init_deviation": 0.3}
    keys |= {"act": "relu"} if model == "dien" else {}
    set_up(project, model, form, draw_rows(model, form, 6000, longest=3), keys, epochs=12)
    project.json("train", *STILL, "runner.model_save_path=first", "runner.epochs=1")
    assert "WARNING" not in project.run("train", "runner.keep_checkpoints=1").stderr
    before, after = (load_file(f"{folder}/weights.safetensors") for folder in ("first/0", "out/11"))
    assert before.keys() == after.keys()
    assert [name for name in before if np.array_equal(before[name], after[name])] == []

    rows = draw_rows(model, form, 200, seed=1, longest=3)
    assert (
        scull_json("eval", "out", write_rows("test.txt", model, form, rows))["metrics"]["auc"] > 0.9
    )
    longest = draw_rows(model, form, 2, longest=TEXT_LENGTH)[1]
    together = predicted(write_rows("mixed.txt", model, form, [*rows[:40], longest]))
    assert np.isfinite(together).all()
    for index in (0, 17):
        alone = predicted(write_rows("alone.txt", model, form, [rows[index]]))
        np.testing.assert_allclose(alone[0], together[index], rtol=0, atol=1e-5)


@pytest.mark.parametrize("model", ["din", "dien", "bst", "textcnn"])
def test_trains_on_nothing_but_empty_sequences(project, model):
    rows = [draw_rows(model, "features", 2, seed)[0] | {"label": seed % 2} for seed in range(20)]
    set_up(project, model, "features", rows, threads=2)
    assert np.isfinite(project.json("run")["metrics"]["logloss"])


@pytest.mark.parametrize("model", ["din", "dien", "bst"])
def test_several_histories_classes_and_weights(project, model):
    rows = draw_rows(model, "features", 100, classes=3)
    for row in rows:
        row |= {"bought": row["history"][:2], "weight": 1 + row["label"]}
    features = [*features_of(model), {"name": "bought", "type": "sequence", "table": "target"}]
    features[-1]["separator"] = "|"
    data = {"features": features, "task": "multiclass", "weight": "weight"}
    set_up(project, model, "features", rows, data=data)
    project.json("train")
    second = "encoder2.norm.scale" if model == "bst" else "attention2.0.weight"
    assert second in load_file("out/0/weights.safetensors")
    np.testing.assert_allclose(predicted(project.data).sum(1), 1, atol=1e-5)


def test_dien_resumes_to_the_same_weights(project):
    set_up(project, "dien", "2.x", draw_rows("dien", "2.x", 100), threads=2)
    project.json("train")
    project.json("train", "runner.epochs=2")
    project.json("train", "runner.epochs=2", "runner.model_save_path=whole")
    assert digest("out") == digest("whole")


@pytest.mark.parametrize("model", ["din", "dien", "bst", "textcnn"])
def test_exports_for_ascend(project, model):
    columns, data = train_for_export(project, model, "2.x", ROWS)
    export("--target", "ascend", "--batch", 7, *["--max-len", 9] * (model != "textcnn"))
    assert_agrees(columns, predicted(data), sizes=[7])


@pytest.mark.parametrize(("model", "form"), [case for case in CASES if case[1] != "features"])
def test_every_command_works_and_the_page_has_the_row(project, model, form):
    set_up(project, model, form, draw_rows(model, form, 50), valid_fraction=0.3)
    tables = (ROOT / "docs" / "paddlerec.md").read_text().split("## The 1.8 forms")
    assert f"\n| `{model}` | {project.json('check')['paddlerec']} |\n" in tables[form == "1.8"]
    assert project.json("train")["report"]
    kept = scull("predict", "out", project.data, "--keep", "label").stdout.split()
    assert [line[0] for line in kept[1:]] == [str(r["label"]) for r in draw_rows(model, form, 50)]
    for subject in (["out"], ["-m", project.config])[: 2 if model == "din" else 1]:
        assert scull_json("bench", *subject, "--seconds", 0.02)["rows_per_second"] > 0


@pytest.mark.parametrize(
    ("model", "line", "message"),
    [
        ("din", "1 2;3 4;5;6", "has 4 parts"),
        ("din", "1 2;3;5;6;1", "2 items and 1 categories"),
        ("din", "1 30;3 4;5;6;1", "slot history: the id '30' is outside the table"),
        ("din", "1;3;5 6;6;1", "slot target: it has 2 ids and must have 1"),
        ("din", "1;3;5;6;2", "the label must be 0 or 1"),
        ("textcnn", "1 2 3 3 1", "has 3 ids before its length and class"),
        ("textcnn", "1", "then the text's length"),
        ("textcnn", "1 0 0 0 0 0 0 0 0 1 2", "the class must be from 0 to 1, but is '2'"),
    ],
)
def test_a_bad_line_is_named(project, model, line, message):
    set_up(project, model, "2.x", draw_rows(model, "2.x", 3))
    project.data.write_text(f"{project.data.read_text()}{line}\n")
    error = project.run("train", status=2).stderr
    assert "data.txt:4: " in error
    assert message in error


def test_bad_configs_say_what_to_do(project):
    def error(model, form, *keys):
        set_up(project, model, form, draw_rows(model, form, 3))
        return project.run("train", *keys, status=2).stderr

    price = 'data.features=[{"name": "price", "type": "number"}]'
    assert "din needs a history" in error("din", "features", price)
    assert "textcnn needs a text" in error("textcnn", "features", price)
    uneven = features_of("din")
    uneven[2] = uneven[2] | {"max_len": 5}
    assert "the same max_len" in error("din", "features", f"data.features={json.dumps(uneven)}")
    assert "d_model must be 10" in error("bst", "2.x", f"{HYPER}.d_model=288")
    assert "only the letters" in error("bst", "2.x", f"{HYPER}.postprocess_cmd=x")
    assert "is above" in error("textcnn", "2.x", f"{HYPER}.cnn_filter_size1=10")
    assert "only din and dien read" in error("bst", "2.x", "data.format=din")
    assert "only textcnn reads" in error("din", "2.x", "data.format=textcnn")


def test_sentences_are_a_label_and_words(project):
    rows = draw_rows("textcnn", "features", 60)
    data = {"features": features_of("textcnn")[:1]}
    set_up(project, "textcnn", "features", rows, data=data)
    project.json("train")
    lines = [" ".join(map(str, [row["label"], *row["text"]])) for row in rows]
    project.data.write_text(" \r\n".join(lines))
    project.json("train", "data.format=sentences", "runner.model_save_path=sentences")
    assert digest("sentences") == digest("out")
    keys = ["data.format=sentences", "data.label=y", "runner.model_save_path=other"]
    assert "has the columns 'label' and 'text'" in project.run("train", *keys, status=2).stderr


def test_the_base_rate_is_the_learning_rate_unless_that_is_given(project):
    def trained(folder, *rates):
        keys = [f"{OPTIMIZER}.{rate}" for rate in ("class=SGD", *rates)]
        project.json("train", f"runner.model_save_path={folder}", *keys)
        return digest(folder)

    set_up(project, "din", "2.x", draw_rows("din", "2.x", 70))
    plain = trained("plain", "learning_rate=0.85")
    assert trained("base", "learning_rate_base_lr=0.85") == plain
    assert trained("both", "learning_rate_base_lr=0.1", "learning_rate=0.85") == plain
    assert trained("low", "learning_rate_base_lr=0.1") != plain


STOCK = {"din": "rank/din", "dien": "rank/dien", "bst": "rank/bst"}
STOCK["textcnn"] = "contentunderstanding/textcnn"


@needs_shared
@pytest.mark.parametrize("model", STOCK)
def test_stock_2x_configs_run_as_they_are(project, model):
    config = SHARED / "paddlerec" / "2.x" / "models" / STOCK[model] / "config.yaml"
    # Each of bst's ten epochs saves 550 MB.
    fewer = ["runner.epochs=1", "runner.infer_start_epoch=0", "runner.infer_end_epoch=1"]
    done = scull("run", "-m", config, *(["-o", *fewer] if model == "bst" else []))
    assert f"model: {model}, from the name" in done.stderr.splitlines()[0]
    assert "unknown" not in done.stderr
    assert ("PaddleRec trains" in done.stderr) == (model in ("bst", "textcnn"))
    assert f"scored {99 if model == 'bst' else 100} rows" in done.stdout
    export(model=f"output_model_{model}")
    shutil.rmtree(f"output_model_{model}")


@needs_shared
@pytest.mark.parametrize("model", STOCK)
def test_stock_18_configs_run_as_they_are(project, model):
    folder = f"models/{STOCK[model].replace('bst', 'BST')}"
    shutil.copytree(SHARED / "paddlerec" / "1.8" / folder, folder, copy_function=shutil.copyfile)
    done = scull("run", "-m", f"{folder}/config.yaml")
    assert f"model: {model}, from the name" in done.stderr.splitlines()[0]
    assert "unknown" not in done.stderr
    saved = "increment_BST" if model == "bst" else "increment"
    if model != "textcnn":
        done = scull("run", "-m", f"{folder}/config.yaml", "-o", "mode=infer_runner")
    assert f"scored {20 if model == 'textcnn' else 100} rows" in done.stdout
    export(model=saved)
    shutil.rmtree(saved)
