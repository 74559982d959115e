"""The classic networks, judged by PyTorch and ONNX Runtime."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import xxhash
from classic_projects import CASES, TASKS, Classic
from harness import digest, predicted, scull
from onnxruntime import InferenceSession
from recall_projects import Stock
from safetensors.numpy import load_file
from serving import Client, assert_close, serving
from torch.utils.flop_counter import FlopCounterMode
from twin_checks import assert_close as assert_agree

from bench.classic import rows
from bench.program import scull_json
from bench.twins.classic_torch import TorchTrainer, crf_losses
from bench.twins.decoding import best_tags, translate

OPTIMIZER = "hyper_parameters.optimizer"
START = "runner.model_init_path=first.safetensors"
# With these the weights stay, and the velocity after one step is the gradient.
GRADIENTS = (f"{OPTIMIZER}.class=Momentum", f"{OPTIMIZER}.learning_rate=0")


def twin_weights(twin, part=lambda weight: weight):
    named = {name: part(weight) for name, weight in twin.ops.weights.items()}
    return {name: twin.ops.as_in_scull(name, x) for name, x in named.items() if x is not None}


def compare_gradients(project, case, precision, tolerance):
    classic = Classic(project, case, count=16, batch=16)
    weights = classic.first_weights(precision)
    exact = {name: weight.astype(np.float64) for name, weight in weights.items()}
    twin = TorchTrainer(classic.model, exact, **classic.twin_keys())
    batch = twin.prepare(classic.batches("first/0")[0])
    twin.loss(batch).backward()
    metrics = project.json("train", START, f"runner.precision={precision}", *GRADIENTS)["metrics"]
    state = load_file("out/0/optimizer.safetensors")
    expected = twin_weights(twin, lambda weight: weight.grad)
    ours = {name: state[f"{name}/velocity"] for name in expected}
    assert_agree(ours, expected, tolerance)
    assert_agree(load_file("out/0/weights.safetensors"), twin_weights(twin), tolerance)
    twin.network.smoothing = 0
    loss = metrics.get("loss", metrics.get("logloss"))
    assert loss == pytest.approx(twin.loss(batch).item(), tolerance)


@pytest.mark.parametrize("case", CASES)
def test_loss_gradients_and_statistics_in_double(project, case):
    compare_gradients(project, case, "float64", 1e-8)


# In the deep residual networks, rounding moves some value across a ReLU or a pooling's maximum.
@pytest.mark.parametrize("isa", ["avx512", "avx2"])
@pytest.mark.parametrize("case", sorted(CASES.keys() - {"resnet-50", "resnet-152", "se_resnext"}))
def test_the_same_in_float32(project, monkeypatch, case, isa):
    monkeypatch.setenv("SCULL_MAX_ISA", isa)
    compare_gradients(project, case, "float32", 1e-4)


@pytest.mark.parametrize("case", ["mnist_cnn", "resnet-18"])
def test_bench_counts_the_operations_that_pytorch_does(project, case):
    classic = Classic(project, case)
    twin = TorchTrainer(classic.model, classic.first_weights(np.float32))
    with FlopCounterMode(display=False) as counter:
        twin.loss(twin.prepare(classic.batches("first/0")[0])).backward()
    timed = scull_json("bench", "-m", project.config, "--seconds", 0.01)
    assert timed["product_operations_per_row"] * classic.batch == counter.get_total_flops()


def test_momentum(project):
    classic = Classic(project, "mnist_cnn", count=40)
    twin = TorchTrainer("mnist_cnn", classic.first_weights(np.float64))
    twin.optimizer.param_groups[0].update(momentum=0.8, lr=0.02)
    for batch in classic.batches("first/0"):
        twin.step(twin.prepare(batch))
    keys = ("class=Momentum", "momentum=0.8", "learning_rate=0.02")
    project.run("train", START, "runner.precision=float64", *(f"{OPTIMIZER}.{k}" for k in keys))
    assert_agree(load_file("out/0/weights.safetensors"), twin_weights(twin), 1e-9)


def twin_of(classic, model):
    weights = load_file(f"{model}/weights.safetensors")
    return TorchTrainer(classic.model, weights, **classic.twin_keys())


@pytest.mark.parametrize("case", sorted(CASES.keys() - {"resnet-152"}))
def test_scores_and_exports(project, case):
    classic = Classic(project, case, count=48, batch=16)
    model = project.json("train", "runner.report=true")["model"]
    scores = predicted(classic.path, model=model)
    twin = twin_of(classic, model)
    classic.batch = 1
    batches = [twin.prepare(batch) for batch in classic.batches(model)]
    expected = [torch.as_tensor(twin.logits(batch)).softmax(-1) for batch in batches]
    if TASKS.get(classic.model) in ("tags", "sequence"):
        expected = [(-twin.loss(b) / b["labels"].numel()).exp().reshape(1, 1) for b in batches]
    assert_close(scores, torch.cat(expected).detach().numpy())

    scull("export", model, "--onnx", "model.onnx")
    assert_close(predicted(classic.path, model="model.onnx"), scores)
    if classic.model not in TASKS:
        pixels = classic.images[0].reshape(48, -1).astype(np.float32)
        assert_close(InferenceSession("model.onnx").run(["score"], {"image": pixels})[0], scores)


@pytest.mark.parametrize("case", ["mnist_cnn", "transformer", "lstm_crf"])
def test_the_server_gives_the_same_scores(project, case):
    classic = Classic(project, case)
    project.run("train")
    if case == "mnist_cnn":
        inputs = {"image": classic.images[0].reshape(8, -1)}
    else:
        inputs = {"text": classic.texts, "label": classic.labels}
        inputs = {name: [" ".join(text) for text in texts] for name, texts in inputs.items()}
    with serving() as server, Client(server) as client:
        assert_close(client.scores(inputs), predicted(classic.path))


def decoded(*arguments):
    return [line.split() for line in scull("decode", *arguments).stdout.splitlines()]


def test_beam_search(project):
    classic = Classic(project, "transformer", count=600, batch=32, emb_dim=24)
    keys = (f"{OPTIMIZER}.learning_rate=0.01", "runner.epochs=6", "hyper_parameters.dropout=0.05")
    model = project.json("train", *keys)["model"]
    rows.write_texts(Path("new"), text=classic.texts[:40])
    twin, words = twin_of(classic, model), rows.target_words(model)
    results = []
    for width, penalty in [(1, 1), (4, 1), (4, 0), (30, 0.6)]:
        results.append(decoded(model, "new", "--beam", width, "--length-penalty", penalty))
        numbers = [translate(twin, text, width, penalty) for text in classic.sources()[:40]]
        assert results[-1] == [[words[n - 1] for n in text] for text in numbers]
    assert results[0] != results[1] != results[2]
    assert sum(ours == true for ours, true in zip(results[1], classic.labels, strict=False)) > 10
    assert decoded(model, "data")[:40] == results[1]
    assert scull("decode", model, "new", "--keep", "text").stdout.startswith("text,decoded\nw")


def test_the_crf_sums_over_all_paths_and_finds_the_best(project):
    classic = Classic(project, "lstm_crf", count=60, batch=1)
    model = project.json("train", f"{OPTIMIZER}.learning_rate=0.03")["model"]
    twin, words = twin_of(classic, model), rows.target_words(model)
    transitions = twin.ops.weights["transitions"].detach()
    found = rows.target_numbers(decoded(model, "data"), words)
    for batch, ours in zip(map(twin.prepare, classic.batches(model)), found, strict=True):
        logits = torch.as_tensor(twin.logits(batch))
        assert ours == best_tags(logits[0], transitions)
        if len(ours) > 3:
            continue
        paths = torch.tensor(list(itertools.product(range(len(transitions)), repeat=len(ours))))
        every = {"labels": paths, "mask": paths >= 0}
        chances = (-crf_losses(logits.expand(len(paths), -1, -1), transitions, every)).exp()
        assert chances.sum() == pytest.approx(1, 1e-4)
        is_named = ((paths > 0) & (paths <= len(words))).all(1)
        assert paths[(chances * is_named).argmax()].tolist() == ours


@pytest.mark.parametrize("case", ["resnet-18", "transformer", "lstm_crf"])
def test_a_resumed_run_has_the_same_bits(project, case):
    Classic(project, case, count=70, batch=16)
    keys = ["runner.shuffle=true", "runner.valid_fraction=0.2", "runner.threads=2"]
    keys.append(f"hyper_parameters.{'random_crop=0.5' if case == 'resnet-18' else 'dropout=0.2'}")
    whole = project.json("train", *keys, "runner.epochs=2", "runner.model_save_path=whole")
    project.run("train", *keys)
    resumed = project.json("train", *keys, "runner.epochs=2")
    assert digest(resumed["last_model"]) == digest(whole["last_model"])
    assert project.json("check", *keys)["model"] == CASES[case][0]


def test_rare_words_of_a_label_count_as_one(project):
    classic = Classic(project, "transformer", count=30)
    words = rows.target_words(project.json("train", "data.label_min_count=6")["model"])
    counts = {word: sum(text.count(word) for text in classic.labels) for word in words}
    assert min(counts.values()) >= 6 and sorted(words, key=lambda w: -counts[w]) == words
    assert {word for text in decoded("out", "data") for word in text} <= set(words)
    assert len(words) < len({word for text in classic.labels for word in text})
    assert scull_json("eval", "out", "data")["metrics"].keys() == {"loss"}


@pytest.mark.parametrize("case", ["transformer", "lstm_crf"])
def test_a_warm_start_on_longer_texts_with_new_words(project, case):
    Classic(project, case)
    project.run("train")
    before = load_file("out/0/weights.safetensors")
    rows.write_texts(Path("data"), text=[["w1"] * 12], label=[["new"] * 12])
    still = project.arguments("train", f"{OPTIMIZER}.learning_rate=0")
    assert "lacks 1 words of the label" in scull(*still, "--warm-start").stderr
    assert_agree(load_file("out/0/weights.safetensors"), before, 0)


def test_labels_in_brackets_and_files_without_a_header(project):
    Classic(project, "lstm_crf")
    Path("data").write_text("w1 w2\t[start] [end]\n" * 200)
    keys = ("data.columns=[text, label]", f"{OPTIMIZER}.learning_rate=0.05")
    assert rows.target_words(project.json("train", *keys)["model"]) == ["[end]", "[start]"]
    Path("new").write_text("w1 w2\n")
    assert decoded("out", "new") == decoded("out", "data")[:1] == [["[start]", "[end]"]]
    Path("new").write_text("w1 w2\nw1 w2 w3\n")
    assert "row 2 has 3 words" in scull("decode", "out", "new", status=2).stderr


def test_attention_that_was_saved_with_one_mask_opens(project):
    Stock(project, "sasrec")
    project.run("train")
    expected = predicted(project.data)
    path = Path("out/0/manifest.json")
    manifest = json.loads(path.read_text())
    del manifest["checksum"]
    nodes = manifest["model"]["graph"]["nodes"]
    changed = [n for n in nodes if n["op"] in ("token_dots", "softmax_of_keys", "mix_tokens")]
    for node in changed:
        node["inputs"].pop()
    body = json.dumps(manifest)[:-1]
    path.write_text(f'{body},\n "checksum": "{xxhash.xxh3_64_hexdigest(body.encode())}"\n}}\n')
    assert changed and np.array_equal(predicted(project.data), expected)


def test_what_is_refused(project):
    def refusal(*keys):
        return project.run("train", *keys, status=2).stderr

    Classic(project, "lstm_crf")
    assert "is for the models transformer and lstm_crf" in refusal("model=deepfm")
    assert "data.task: sequence" in refusal("model=transformer")
    assert "reads images" in refusal("model=vgg", "data.task=binary")
    assert "no word of the label" in refusal("data.label_min_count=1000")
    Path("data").write_text("text\tlabel\nw1 w2\tt0\n")
    assert "data:2: column 'label': it has 1 tags for 2 words" in refusal()
    Path("data").unlink()
    Classic(project, "mnist_cnn")
    assert "[height, width]" in refusal("hyper_parameters.image_size=[9]")
    assert "large enough" in refusal("hyper_parameters.image_size=[9, 9]")
    assert "label '2' is none of the classes" in refusal("hyper_parameters.class_dim=2")
    project.run("train")
    assert "nothing to decode" in scull("decode", "out", "data", status=2).stderr
