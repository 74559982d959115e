"""two_tower: PyTorch as its judge, the example, resuming, and what it refuses."""

import random
from dataclasses import replace

import numpy as np
import pytest
from harness import digest, kill_after_a_save, needs_shared, scores_of, scull
from safetensors.numpy import load_file, save_file
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score
from twin_checks import assert_close
from two_tower_projects import BATCH, SMALL, SOFTMAX, make_rows, set_up, write_log

from bench import movielens
from bench.program import ROOT, generate, scull_json
from bench.twins.two_tower import PRODUCTION, Input, Trainer, TwoTower, read_log

EXAMPLE = ROOT / "examples" / "two_tower" / "config.yaml"
OPTIMIZER = "hyper_parameters.optimizer"


def pooled(pooling, windows=(3, 4)):
    history = Input("history", "item", pooling, windows)
    tags = Input("tags", "tags", pooling, windows)
    return replace(SMALL, user=(history, *SMALL.user[1:]), item=(SMALL.item[0], tags))


DESIGNS = {
    "mean and sum": SMALL,
    "convolution": pooled("convolution"),
    "other windows": pooled("convolution", (1, 2, 9)),
    "attention": pooled("attention"),
    "activations": replace(SMALL, activations=("relu", "none")),
    "softmax": SOFTMAX,
    "softmax uncorrected": replace(SOFTMAX, popularity_correction=False),
    "softmax unmasked": replace(SOFTMAX, mask_duplicates=False),
    "softmax plain": replace(SOFTMAX, popularity_correction=False, mask_duplicates=False),
    "softmax by item id": replace(SOFTMAX, item_identity=("item",)),
}


def first_weights(train):
    """Scull's own, with a row for every id, and shaken so that no bias is 0."""
    train(f"{OPTIMIZER}.learning_rate=0", "runner.model_save_path=first")
    weights = load_file("first/0/weights.safetensors")
    chance = np.random.default_rng(1)
    for name in sorted(name for name in weights if name.endswith(".bias")):
        weights[name] = chance.normal(0, 0.1, weights[name].shape).astype(weights[name].dtype)
    save_file(weights, "first.safetensors")
    return {n: w if n.endswith("/keys") else w.astype(np.float64) for n, w in weights.items()}


def train_twin(design, weights, rows, batch_size, unfolds=False):
    trainer = Trainer(TwoTower(design, weights, unfolds))
    trainer.twin.count_items(rows)
    batches = [
        trainer.prepare(rows[at : at + batch_size]) for at in range(0, len(rows), batch_size)
    ]
    losses = [trainer.step(batch) for batch in batches]
    return trainer, np.average(losses, weights=[float(b["weight"].sum()) for b in batches])


@pytest.mark.parametrize("name", DESIGNS)
def test_twenty_steps_in_double(project, name):
    rows = make_rows(20 * BATCH - 5)
    set_up(project, DESIGNS[name], rows, precision="float64")
    weights = first_weights(lambda *keys: project.json("train", *keys))
    trainer, loss = train_twin(DESIGNS[name], weights, rows, BATCH)
    result = project.json("train", "runner.model_init_path=first.safetensors")
    assert_close(load_file("out/0/weights.safetensors"), trainer.twin.w, 1e-9, is_partial=True)
    # Weighted losses are added up from float32.
    assert result["metrics"]["loss"] == pytest.approx(loss, rel=1e-6)
    scores = trainer.twin.forward(trainer.prepare(rows))[0]
    assert_close({"scores": scores_of("out", project.data)}, {"scores": scores}, 1e-5)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ["convolution", "attention", "softmax"])
def test_gradients_in_float32(project, name, threads):
    rows = make_rows(300)
    set_up(project, DESIGNS[name], rows, train_batch_size=300, threads=threads)
    twin = TwoTower(DESIGNS[name], first_weights(lambda *keys: project.json("train", *keys)))
    twin.count_items(rows)
    twin.forward(twin.prepare(rows))[2].mean().backward()
    # With these settings the weights stay, and Adam's mean is the gradient itself.
    keys = [f"{OPTIMIZER}.{key}=0" for key in ("learning_rate", "beta1", "l2", "table_l2")]
    project.json("train", "runner.model_init_path=first.safetensors", *keys)
    gradients = {f"{name}/mean": w.grad for name, w in twin.w.items()}
    assert_close(load_file("out/0/optimizer.safetensors"), gradients, 1e-5, is_partial=True)


def example(data, *overrides, command="train"):
    return [command, "-m", EXAMPLE, "-o", f"runner.train_data_dir={data}", *overrides]


@pytest.mark.parametrize("unfolds", [False, True])
def test_the_example_is_the_production_model(project, unfolds):
    data = generate(project.folder, 950, "two-tower")
    plain = ["runner.shuffle=false", "runner.epochs=1"]
    weights = first_weights(lambda *keys: scull_json(*example(data, *plain, *keys)))
    assert [weights[f"vectors:{f.table}"].shape[1] for f in PRODUCTION.user] == [8, 16, 32, 8]
    assert weights["convolution:attention_pref.window4"].shape == (4 * 32, 32)
    shapes = [weights[f"{side}.{n}.weight"].shape for side in ("user", "item") for n in (0, 1)]
    assert shapes == [(120, 128), (128, 64), (112, 128), (128, 64)]
    trainer, _ = train_twin(PRODUCTION, weights, read_log(data), 100, unfolds)
    start = ["runner.model_init_path=first.safetensors", f"{OPTIMIZER}.average_window=1"]
    scull_json(*example(data, *plain, *start))
    assert_close(load_file("output/0/weights.safetensors"), trainer.means, 1e-5, is_partial=True)


def test_the_example_comes_near_the_best_auc(project):
    train = generate(project.folder / "train", 100_000, "two-tower")
    test = scull_json("generate", "two-tower", "--rows", 20_000, "--seed", 2, "--out", "test")
    result = scull_json(*example(train, "runner.test_data_dir=test", command="run"))
    assert 0.75 < test["best_auc"] < 0.85
    assert test["best_auc"] - 0.02 < result["metrics"]["auc"] < test["best_auc"]


@pytest.mark.parametrize("loss", ["squared_error", "in_batch_softmax"])
def test_killed_with_averaging_on_it_ends_with_the_same_weights(project, loss):
    data = generate(project.folder, 12000, "two-tower")
    keys = [f"hyper_parameters.loss={loss}", "runner.epochs=2", "runner.threads=2"]
    expected = scull_json(*example(data, *keys, "runner.model_save_path=calm"))
    command = example(data, *keys, "runner.checkpoint_every_steps=23")
    for _ in range(3):
        kill_after_a_save(*command)
    result = scull_json(*command)
    assert 0 < result["rows"] < expected["rows"]
    assert result["metrics"] == expected["metrics"]
    assert digest("output") == digest("calm")


@pytest.mark.parametrize("name", ["mean and sum", "convolution", "attention", "softmax"])
def test_a_row_scores_the_same_alone_and_under_any_padding(project, name):
    rows = make_rows(200)
    set_up(project, DESIGNS[name], rows)
    project.json("train")
    together = scores_of("out", project.data)
    assert {"", "1"} <= {row["history"] for row in rows}
    assert together.std() > 0.01
    alone = scores_of("out", project.data, "-o", "runner.infer_batch_size=1")
    np.testing.assert_allclose(alone, together, atol=1e-6)

    wider = ["data.features.history.max_len=40", "data.features.tags.max_len=19"]
    still = [f"{OPTIMIZER}.learning_rate=0", "runner.model_init_path=out/0/weights.safetensors"]
    project.json("train", *wider, *still, "runner.model_save_path=wide")
    np.testing.assert_allclose(scores_of("wide", project.data), together, atol=1e-6)


@pytest.mark.parametrize("loss", ["squared_error", "in_batch_softmax"])
@pytest.mark.parametrize("pooling", ["mean", "convolution", "attention"])
def test_towers_of_nothing_but_empty_lists_stay_finite(project, pooling, loss):
    rows = [row | {"history": "", "tags": ""} for row in make_rows(BATCH)] + make_rows(BATCH + 1)
    design = pooled(pooling)
    set_up(project, replace(design, user=design.user[:1], item=design.item[1:], loss=loss), rows)
    no_layers = [f"hyper_parameters.{key}=[]" for key in ("fc_sizes", "item_fc_sizes")]
    assert np.isfinite(project.json("run", *no_layers)["metrics"]["loss"])
    assert (scores_of("out", project.data)[:BATCH] == 0.5).all()
    assert all(np.isfinite(w).all() for w in load_file("out/0/weights.safetensors").values())


def test_loss_and_logloss_are_what_their_names_say(project):
    rows = make_rows(300)
    set_up(project, SMALL, rows)
    metrics = project.json("run")["metrics"]
    labels, weights = ([float(row[name]) for row in rows] for name in ("label", "weight"))
    scores = scores_of("out", project.data)
    for name, judge in {
        "loss": mean_squared_error,
        "logloss": log_loss,
        "auc": roc_auc_score,
    }.items():
        assert metrics[name] == pytest.approx(judge(labels, scores, sample_weight=weights), 1e-5)


def test_scores_are_corrected_for_sampled_negatives(project):
    set_up(project, SMALL, make_rows(100))
    project.json("train")
    still = [f"{OPTIMIZER}.learning_rate=0", "runner.model_init_path=out/0/weights.safetensors"]
    project.json("train", *still, "data.negative_sampling=0.25", "runner.model_save_path=sampled")
    plain, corrected = (scores_of(model, project.data) for model in ("out", "sampled"))
    np.testing.assert_allclose(corrected / (1 - corrected), plain / (1 - plain) / 4, rtol=1e-4)


def test_matches_alone_train_as_rows_labelled_one_and_every_command_works(project):
    rows = [row | {"label": "1"} for row in make_rows(400)]
    set_up(project, SOFTMAX, rows, epochs=3, valid_fraction=0.2, model_save_path="labelled")
    labelled = project.json("train", "runner.valid_metric=loss")
    for row in rows:
        del row["label"]
    set_up(project, SOFTMAX, rows, epochs=3, valid_fraction=0.2)
    done = project.run("run")
    assert "WARNING" not in done.stderr
    assert digest("out") == digest("labelled")
    assert project.json("train")["metrics"]["loss"] == labelled["metrics"]["loss"]
    assert "history" in (project.out / "report.html").read_text()
    assert list(project.json("check")["first_rows"][0]) == list(rows[0])
    assert scull_json("eval", "out", project.data)["metrics"]["loss"] < np.log(400)
    assert {"user_vector", "item_vector"} <= set(scull("inspect", "out").stdout.split())
    assert scull_json("bench", "-m", project.config, "--seconds", 0.1)["rows_per_second"] > 0
    scull("bench", "out", "--seconds", 0.1)


def test_the_correction_brings_back_what_popular_items_lose(project):
    """Users tell nothing here, so the best logits are the logarithms of the items' shares."""
    chance = random.Random(2)
    rows = [{"sex": "1", "item": str(chance.choices(range(3), [8, 2, 1])[0])} for _ in range(4000)]
    design = replace(SOFTMAX, user=SMALL.user[1:2], item=SMALL.item[:1], mask_duplicates=False)
    set_up(project, design, rows, train_batch_size=200, epochs=10)
    write_log("items.tsv", [{"sex": "1", "item": item} for item in "012"])
    for corrects, expected in ((True, np.log([8, 2])), (False, [0, 0])):
        project.json("train", f"hyper_parameters.popularity_correction={corrects}", "--fresh")
        logits = (2 * scores_of("out", "items.tsv") - 1) / design.temperature
        np.testing.assert_allclose(logits[:2] - logits[2], expected, atol=0.25)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("hyper_parameters.user_features=[history, sex]", "'age' is on neither side"),
        ("hyper_parameters.item_features=[item, tags, age]", "names 'age', and so does"),
        ("hyper_parameters.item_features=[item, tag]", "'tag', which is not in data.features"),
        ("hyper_parameters.item_features=[]", "needs at least one name"),
        ("hyper_parameters.item_identity=[sex]", "not in hyper_parameters.item_features"),
        ("hyper_parameters.item_fc_sizes=[8]", "ends 7 wide and the item's 8"),
        ("data.task=regression", "needs a binary label"),
        ("data.features.history.windows=[2]", "only for pooling: convolution"),
    ],
)
def test_a_wrong_config_is_refused(project, override, message):
    set_up(project, SOFTMAX, make_rows(10))
    assert message in project.run("train", override, status=2).stderr


def test_other_windows_are_another_run(project):
    set_up(project, DESIGNS["convolution"], make_rows(20))
    project.json("train")
    assert "windows: [2]" in project.run("train", "data.features.tags.windows=[2]", status=2).stderr


def test_init_guesses_the_sides(project):
    data = generate(project.folder, 3000, "two-tower")
    scull("init", data, "--label", "label", "--model", "two_tower", "--out", project.config)
    text = project.config.read_text()
    assert "user_features: [category_pref, sub_category_pref, attention_pref, sex]" in text
    assert "item_features: [category, sub_category, attention]" in text
    assert project.json("train", "runner.epochs=5")["metrics"]["auc"] > 0.6


@needs_shared
def test_it_beats_the_most_popular_films():
    recalls = movielens.compare(movielens.DATA, validates=False, overrides=[])
    assert recalls["two_tower"] > 1.2 * recalls["most popular"]
