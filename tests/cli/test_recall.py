"""The recall models, their formats and the ranking metrics."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from exported import export, inputs_for, session_of
from harness import SHARED, digest, kill_after_a_save, needs_shared, scores_of, scull
from recall_projects import ITEMS, RECALL_KEYS, Stock, Visits
from safetensors.numpy import load_file, save_file
from sklearn.metrics import ndcg_score, top_k_accuracy_score
from twin_checks import assert_close

from bench.program import ROOT, scull_json
from bench.recall_rows import batches_of
from bench.twins.recall import RowTrainer

RATE = "hyper_parameters.optimizer.learning_rate"
START = "runner.model_init_path=first.safetensors"
DOUBLE = "runner.precision=float64"
MODELS = list(RECALL_KEYS)
VARIANTS = [(model, {}) for model in MODELS] + [
    ("ncf", {"mode": "NCF_GMF"}),
    ("ncf", {"mode": "NCF_MLP", "neg_num": 2}),
    ("ncf", {"form": "1.8", "neg_num": 2}),
    ("word2vec", {"form": "1.8"}),
    ("gru4rec", {"neg_samples": 9}),
    ("sasrec", {"neg_samples": 0, "num_layers": 1, "inner_size": 7}),
    ("mind", {"pow_p": 2, "capsual": {"iters": 2, "max_k": 3}}),
]


def weights_of(folder):
    return load_file(f"{folder}/weights.safetensors")


def first_weights(project, dtype=np.float64):
    """Scull's own, shaken so that none is 0 or tiny."""
    project.json("train", f"{RATE}=0", "runner.model_save_path=first")
    random = np.random.default_rng(1)
    drawn = sorted(weights_of("first/0").items())
    weights = {name: (w + random.normal(0, 0.2, w.shape)).astype(dtype) for name, w in drawn}
    save_file(weights, "first.safetensors")
    return weights


def save_with(project, weights):
    save_file(weights, "first.safetensors")
    shutil.rmtree("out", ignore_errors=True)
    project.json("train", START, f"{RATE}=0")


@pytest.mark.parametrize(("model", "keys"), VARIANTS, ids=str)
def test_steps_and_scores_agree_with_pytorch(project, model, keys):
    stock = Stock(project, model, keys, rows=5 * 32 + 10)
    first = first_weights(project)
    twin = RowTrainer(model, first, stock.keys)
    batches = list(batches_of(model, stock.keys, stock.rows, 32))
    losses = [twin.step(twin.prepare(batch)) for batch in batches]
    loss = np.average(losses, weights=[len(batch["item"]) for batch in batches])

    metrics = project.json("train", START, DOUBLE)["metrics"]
    trained = weights_of("out/0")
    assert trained.keys() == twin.weights.keys()
    assert_close(trained, twin.weights, 1e-9, is_partial=True)
    assert metrics.get("loss", metrics.get("logloss")) == pytest.approx(loss, 1e-9)
    assert {name for name in first if (first[name] == trained[name]).all()} <= {"routing.logits"}

    project.json("train", START, "runner.model_save_path=single", "runner.threads=2")
    assert_close(weights_of("single/0"), twin.weights, 1e-5, is_partial=True)
    everything = twin.prepare(stock.rows)
    expected = {"": twin.equations.scores(twin.looked_up(everything), everything)}
    for size in (1, 512):
        scores = scores_of("out", project.data, "-o", f"runner.infer_batch_size={size}")
        assert_close({"": scores}, expected, 1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_gradients_pass_finite_differences(project, model):
    # Histories are equally long, so the loss is the objective. Routing has no gradient by design.
    keys = {"capsual": {"iters": 1}} if model == "mind" else {}
    Stock(project, model, keys, rows=32, length=1e9)
    weights = first_weights(project)
    random = np.random.default_rng(2)
    direction = {name: random.normal(size=w.shape) for name, w in weights.items()}
    direction.pop("routing.logits", None)

    def loss_at(step):
        save_file(
            {n: w + step * direction.get(n, 0) for n, w in weights.items()}, "first.safetensors"
        )
        shutil.rmtree("out", ignore_errors=True)
        # With these settings Adam's mean is the gradient itself.
        still = (f"{RATE}=0", "hyper_parameters.optimizer.beta1=0")
        metrics = project.json("train", START, DOUBLE, *still)["metrics"]
        return metrics.get("loss", metrics.get("logloss"))

    slope = (loss_at(1e-7) - loss_at(-1e-7)) / 2e-7
    state = load_file("out/0/optimizer.safetensors")
    along = sum((state[f"{name}/mean"] * way).sum() for name, way in direction.items())
    assert along == pytest.approx(slope, 1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_learns_a_planted_signal(project, model):
    stock = Stock(
        project,
        model,
        rows=20000,
        length=1.2,
        epochs=4,
        train_batch_size=128,
        test_data_dir="test.txt",
        top_k=[2],
    )
    stock.write("test.txt", 400, seed=1)
    metrics = project.json("run", f"{RATE}=0.02")["metrics"]
    # Chance is 0.5 for the AUC, and 0.07 for a hit.
    assert metrics["auc"] > 0.9 if model == "ncf" else metrics["hr@2"] > 0.6


@pytest.mark.parametrize("model", MODELS[1:])
def test_learns_from_a_users_features(project, model):
    keys = {"negative_distribution": "popularity"}
    Visits.set_up(
        project, model, keys, rows=1500, epochs=4, valid_fraction=0.1, top_k=[2], report=True
    )
    assert project.json("run")["metrics"]["hr@2"] > 0.6
    assert "ndcg@2" in Path("out/report.html").read_text()
    early, late = weights_of("out/0"), weights_of("out/3")
    unmoved = {n for n in early if n.count("/") == 0 and (early[n] == late[n]).all()}
    assert unmoved <= {"routing.logits"}
    # Every 25th row has an empty history.
    together = scores_of("out", "test.csv")
    alone = scores_of("out", "test.csv", "-o", "runner.infer_batch_size=1")
    assert np.isfinite(together).all()
    np.testing.assert_allclose(alone, together, rtol=0, atol=1e-4)


def test_ncf_learns_from_matches_and_drawn_negatives(project):
    Visits.set_up(project, "ncf", rows=1500, epochs=6)
    project.json("train")
    header, *lines = Path("test.csv").read_text().splitlines()[:101]
    rows = [f"{header},question"]
    for question, line in enumerate(lines):
        start, match, _ = line.rsplit(",", 2)
        items = (str(1000 * item + 5) for item in range(ITEMS))
        rows += [f"{start},{item},{int(item == match)},{question}" for item in items]
    Path("pairs.csv").write_text("\n".join(rows))
    keys = ("data.group=question", "runner.top_k=[3]")
    assert scull_json("eval", "out", "pairs.csv", "-o", *keys)["metrics"]["hr@3"] > 0.5


@pytest.mark.parametrize("distribution", ["uniform", "popularity", "log_uniform"])
def test_a_sampled_loss_estimates_that_of_all_items(project, distribution):
    keys = {"vocab_size": 400, "negative_distribution": distribution}
    Stock(project, "gru4rec", keys, rows=3200)
    weights = first_weights(project, np.float32)
    weights["items.output_bias"][:, 0] = np.linspace(2, -2, 400)
    save_file(weights, "first.safetensors")

    def loss(count):
        keys = (f"hyper_parameters.neg_samples={count}", f"runner.model_save_path=out{count}")
        return project.json("train", START, f"{RATE}=0", *keys)["metrics"]["loss"]

    assert loss(200) == pytest.approx(loss(0), abs=0.03)


def test_a_factor_on_a_rate_scales_the_step_of_the_true_weight(project):
    Stock(project, "gru4rec", {"optimizer": {"class": "SGD", "learning_rate": 0.1}}, rows=32)
    first = first_weights(project)
    project.json("train", START, DOUBLE)
    factors = {"items.vectors": 10, "gru.input.weight": 2, "gru.state.weight": 2, "items.output": 4}
    save_file({name: w / factors.get(name, 1) for name, w in first.items()}, "first.safetensors")
    keys = [f"hyper_parameters.{key}" for key in ("emb_lr_x=10", "gru_lr_x=2", "fc_lr_x=4")]
    project.json("train", START, DOUBLE, "runner.model_save_path=fast", *keys)
    plain, fast = weights_of("out/0"), weights_of("fast/0")
    for name, start in first.items():
        factor = factors.get(name, 1)
        np.testing.assert_allclose(
            factor * fast[name] - start, factor * (plain[name] - start), atol=1e-12
        )


def metrics_of(scores, answers, cutoff):
    """By scikit-learn, for scores without ties."""
    relevant = np.eye(scores.shape[1])[answers]
    hits = top_k_accuracy_score(answers, scores, k=cutoff, labels=range(scores.shape[1]))
    ranks = (scores >= scores[relevant > 0][:, None]).sum(1)
    return {
        **{f"hr@{cutoff}": hits, f"recall@{cutoff}": hits, "mrr": np.mean(1 / ranks)},
        f"ndcg@{cutoff}": ndcg_score(relevant, scores, k=cutoff),
    }


def evaluated(data, *keys):
    return scull_json("eval", "out", data, *(["-o", *keys] if keys else []))["metrics"]


def test_each_step_of_a_session_is_ranked_among_all_items(project):
    stock = Stock(project, "gru4rec", {"recall_k": 5})
    weights = first_weights(project, np.float32)
    save_with(project, weights)
    twin = RowTrainer("gru4rec", weights, stock.keys)
    batch = twin.prepare(stock.rows)
    w = twin.looked_up(batch)
    scores = twin.equations.all_logits(w, twin.equations.queries(w, batch)).detach().numpy()
    answers = batch["targets"].numpy()
    expected = metrics_of(scores, answers, 5)
    assert {name: evaluated(project.data)[name] for name in expected} == pytest.approx(expected)

    for token, (row, position) in enumerate(zip(batch["row"], batch["position"], strict=True)):
        seen = np.setdiff1d(stock.rows["history"][row, : position + 1], answers[token])
        scores[token, seen] = -100 - seen
    expected = metrics_of(scores, answers, 3)
    # There are fewer than 99 items to draw, so the sampled metrics meet all but the history.
    unseen = evaluated(project.data, "runner.top_k=[3]", "runner.exclude_history=true")
    sampled = evaluated(project.data, "runner.top_k=[3]", "runner.rank_all_items=false")
    assert {name: unseen[name] for name in expected} == pytest.approx(expected)
    assert {name: sampled[f"sampled_{name}"] for name in expected} == pytest.approx(expected)
    assert "mrr" not in sampled

    few = "runner.ranking_negatives=4"
    alone = evaluated(project.data, few, "runner.infer_batch_size=1", "runner.threads=1")
    assert alone["sampled_hr@5"] == 1
    assert alone["sampled_mrr"] == pytest.approx(evaluated(project.data, few)["sampled_mrr"])


def test_mind_ranks_several_items_by_the_best_interest(project):
    stock = Stock(project, "mind", rows=64)
    weights = first_weights(project, np.float32)
    save_with(project, weights)
    twin = RowTrainer("mind", weights, stock.keys)
    batch = twin.prepare(stock.rows)
    interests = twin.equations.queries(twin.looked_up(batch), batch).detach().numpy()
    scores = (interests @ weights["items.vectors"][1:].T).max(1)
    more = 1 + np.random.default_rng(3).integers(ITEMS, size=(64, 3))
    lines = project.data.read_text().splitlines()
    extra = ["".join(f" eval_item:{item}" for item in items) for items in more]
    Path("test.txt").write_text("".join(f"{a}{b}\n" for a, b in zip(lines, extra, strict=True)))

    relevant = np.eye(ITEMS)[np.column_stack([stock.rows["item"], more]) - 1].max(1)
    found = np.take_along_axis(relevant, np.argsort(-scores)[:, :6], 1).sum(1)
    metrics = evaluated("test.txt", "runner.top_k=[6]")
    assert metrics["ndcg@6"] == pytest.approx(ndcg_score(relevant, scores, k=6))
    assert metrics["recall@6"] == pytest.approx(np.mean(found / relevant.sum(1)))
    assert metrics["hr@6"] == pytest.approx(np.mean(found > 0))


@pytest.mark.parametrize("model", ["ncf", "youtube_dnn", "sasrec"])
def test_ties_earn_nothing(project, model):
    Stock(project, model, top_k=[10])
    if model == "ncf":
        project.data.write_text("".join(f"3,{item},{int(item == 0)}\n" for item in range(ITEMS)))
    save_with(
        project, {name: np.ones_like(w) for name, w in first_weights(project, np.float32).items()}
    )
    metrics = project.json("infer", "runner.ranking_negatives=10")["metrics"]
    assert metrics["hr@10"] == metrics["ndcg@10"] == metrics.get("sampled_hr@10", 0) == 0
    assert metrics["mrr"] == pytest.approx(1 / ITEMS)


def test_ncf_ranks_each_users_rows_wherever_they_stand(project):
    Stock(project, "ncf")
    save_with(project, first_weights(project, np.float32))
    pairs = [(user, item) for item in range(ITEMS) for user in range(12)]
    project.data.write_text("".join(f"{u},{i},{int(i == 2 * u)}\n" for u, i in pairs))
    scores = scores_of("out", project.data).reshape(ITEMS, 12).T
    expected = metrics_of(scores, 2 * np.arange(12), 10)
    assert {name: evaluated(project.data)[name] for name in expected} == pytest.approx(expected)


def test_exported_vectors_give_the_score(project):
    stock = Stock(project, "gru4rec")
    save_with(project, first_weights(project, np.float32))
    export()
    session = session_of("model.onnx")
    inputs = inputs_for(session, stock.columns(stock.rows), slice(None))
    score, user, item = session.run(["score", "user_vector", "item_vector"], inputs)
    np.testing.assert_allclose((user * item).sum(1), score[:, 0], atol=1e-5)
    assert scull_json("export", "out", "--onnx", "again.onnx", "--verify", project.data)


def test_leave_one_out_keeps_the_last_two_items_from_training(project):
    Stock(project, "sasrec")
    project.data.write_text("u1 1 2 3 4 5\nu2 6 7 8\nu3 9 10\n")
    keys = ("data.format=leave-one-out", "hyper_parameters.neg_samples=0")
    result = project.json("train", *keys, f"{RATE}=0")
    assert result["rows"] == 1

    Path("shorter.txt").write_text("u1 1 2 3 4\nu2 6 7\n")
    assert result["metrics"] == pytest.approx(evaluated("shorter.txt"))
    assert scull_json("eval", "out", project.data)["rows"] == 3
    refused = scull("eval", "out", project.data, "-o", "data.format=item-seq", status=2)
    assert "is measured at every step" in refused.stderr
    assert scull("predict", "out", project.data, "--keep", 1).stdout.split()[2].startswith("u2,")


def test_a_vectors_numbers_are_the_same_however_they_are_spelt(project):
    Stock(project, "youtube_dnn")
    random = np.random.default_rng(0)
    numbers = random.normal(size=(64, 32)) * 10.0 ** random.integers(-3, 9, (64, 32))
    decimals = [[f"{x:.{random.integers(11)}f}" for x in row] for row in numbers]
    for name, suffix in [("plain", ""), ("exponent", "e0")]:
        rows = [[cell + suffix for cell in row] for row in decimals]
        lines = [";".join(map(",".join, [row[:20], row[20:29], row[29:], "1"])) for row in rows]
        project.data.write_text("\n".join(lines))
        project.json("train", f"runner.model_save_path={name}")
    assert digest("plain") == digest("exponent")


def write_corpus(project):
    sentences = np.random.default_rng(4).integers(ITEMS, size=(40, 9))
    project.data.write_text("".join(" ".join(map(str, words)) + "\n" for words in sentences))


def write_log(project):
    """User u has the items u to u + 7, in the order of their times but not of the lines."""
    events = [
        (user, user + time, time) for time in (5, 2, 7, 0, 1, 6, 4, 3) for user in range(1, 21)
    ]
    project.data.write_text("".join(f"{u},{item},{time}\n" for u, item, time in events))


def test_a_corpus_gives_pairs_within_a_reach_that_varies(project):
    Stock(project, "word2vec", {"window_size": 1})
    write_corpus(project)
    assert project.json("train")["rows"] == 40 * 16
    wider = ("hyper_parameters.window_size=3", "runner.model_save_path=wider")
    # A reach of 1, 2 or 3 gives a sentence of 9 words 16, 30 or 42 pairs.
    assert project.json("train", *wider)["rows"] / 40 == pytest.approx(88 / 3, abs=2)


def test_mind_draws_an_epoch_from_a_log(project):
    Stock(project, "mind", batches_per_epoch=5)
    write_log(project)
    assert project.json("train")["rows"] == 5 * 32
    lines = [
        "".join(f"hist_item:{u + t} " for t in range(7)) + f"eval_item:{u + 7}"
        for u in range(1, 21)
    ]
    Path("last.txt").write_text("\n".join(lines))
    assert (scores_of("out", project.data) == scores_of("out", "last.txt")).all()


@pytest.mark.parametrize(("model", "write"), [("word2vec", write_corpus), ("mind", write_log)])
def test_a_run_resumes_between_two_rows_that_were_drawn(project, model, write):
    Stock(project, model, batches_per_epoch=200, train_batch_size=7)
    write(project)
    rows = project.json("train")["rows"]
    folder = "runner.model_save_path=resumed"
    kill_after_a_save(*project.arguments("train", folder, "runner.checkpoint_every_steps=31"))
    assert 0 < project.json("train", folder)["rows"] < rows
    assert digest("resumed") == digest("out")


def test_negatives_follow_the_counts(project):
    keys = {"negative_distribution": "popularity", "neg_num": 500}
    keys["optimizer"] = {"class": "SGD", "learning_rate": 1}
    Stock(project, "word2vec", keys, word_count_dict_path="counts.txt")
    project.data.write_text("20 21\n" * 16)
    Path("counts.txt").write_text("a 16\nb 0\nc 81\nd 1\n")
    project.json("train")
    # At first every logit is 0, so each draw takes the same from a word's bias.
    shares = -2 * weights_of("out/0")["items.output_bias"][:20, 0]
    np.testing.assert_allclose(shares, np.array([8, 0, 27, 1, *[0] * 16]) / 36, rtol=0.15)


def test_analogies_leave_out_the_given_words(project):
    paths = {"test_data_dir": "questions.txt", "word_id_dict_path": "ids.txt"}
    Stock(project, "word2vec", infer_reader_path="word2vec_infer_reader", **paths)
    names = ["<UNK>", "man", "king", "woman", "queen", "pear"]
    Path("ids.txt").write_text("".join(f"{name} {id}\n" for id, name in enumerate(names)))
    weights = first_weights(project, np.float32)
    vectors = weights["items.vectors"]
    vectors[2] = vectors[1] + 0.1 * vectors[2]
    vectors[4] = 5 * (vectors[2] - vectors[1] + vectors[3]) + 2 * vectors[5]
    save_with(project, weights)
    questions = ": royals\nMan King Woman Queen\nman king woman pear\n: more\nx y z w\n"
    Path("questions.txt").write_text(questions)
    result = project.json("infer")
    assert (result["rows"], result["metrics"]["accuracy"]) == (3, pytest.approx(1 / 3))


@pytest.mark.parametrize(
    ("model", "line", "message"),
    [
        ("ncf", "1,2", "data.txt:1: the line has 2 cells, and must be user,item,label"),
        ("ncf", "1,30,1", "slot item: the id '30' is outside the table"),
        ("youtube_dnn", "1,2;3;4;5", "slot watch_vec: it has 2 numbers and must have 20"),
        ("gru4rec", "1 2\n\n7", "data.txt:3: the line has one item"),
        ("word2vec", "1 2 3\n4 x", "line 2: slot word: the id 'x' is not a whole number"),
        ("mind", "1,2", "data.txt:1: the line must be user,item,time"),
        ("mind", "hist_item:3 eval_item:0", "slot eval_item: the line has no item but 0"),
    ],
)
def test_bad_lines_are_named(project, model, line, message):
    Stock(project, model)
    project.data.write_text(line + "\n")
    assert message in project.run("train", status=2).stderr


@pytest.mark.parametrize(
    ("model", "key", "message"),
    [
        ("mind", "data.labels=[click]", "mind learns from matches alone"),
        ("sasrec", "data.label=click", "sasrec learns from matches alone"),
        ("sasrec", "hyper_parameters.item_feature=hour", "must name a feature of the type id"),
        ("gru4rec", "hyper_parameters.item_feature=user", "gru4rec needs a history"),
        ("gru4rec", "data.features.kinds.max_len=3", "both need the same max_len"),
        ("mind", "hyper_parameters.pow_p=1.5", "must be a whole number"),
        ("mind", "data.format=item-seq", "has no columns for data.features"),
        ("ncf", "hyper_parameters.item_features=[item,hour]", "must name one feature"),
        ("ncf", "runner.valid_metric=hr", "is hr, which is not measured"),
    ],
)
def test_bad_configs_are_explained(project, model, key, message):
    Visits.set_up(project, model, rows=10, valid_data_dir="test.csv")
    assert message in project.run("train", key, status=2).stderr


def test_items_are_listed_from_the_most_frequent(project):
    Visits.set_up(project, "youtube_dnn")
    project.json("train")
    columns = Visits("train.csv", 512, seed=0).columns
    counts = Counter(item for name in ("history", "item") for row in columns[name] for item in row)
    features = json.loads(Path("out/0/manifest.json").read_text())["model"]["schema"]["features"]
    listed = next(table["keys"] for table in features["vocabularies"] if table["name"] == "item")
    assert listed == sorted(counts, key=lambda item: (-counts[item], item))


@pytest.mark.parametrize(
    ("model", "form"), [*((model, "2.x") for model in MODELS), ("ncf", "1.8"), ("word2vec", "1.8")]
)
def test_the_paddlerec_page_has_the_row_that_check_prints(project, model, form):
    Stock(project, model, {"form": form})
    row = project.json("check")["paddlerec"]
    assert f"\n| `{model}` | {row} |\n" in (ROOT / "docs" / "paddlerec.md").read_text()


# These tables are so large that each saved epoch takes hundreds of megabytes.
SMALLER = {
    ("1.8", "word2vec"): ["hyper_parameters.sparse_feature_number=100"],
    ("1.8", "gru4rec"): ["hyper_parameters.vocab_size=1000"],
    ("2.x", "mind"): ["hyper_parameters.embedding_dim=4"],
}


@needs_shared
@pytest.mark.parametrize(
    ("dialect", "model", "metric"),
    [
        *(("2.x", "ncf", "hr@10"), ("2.x", "word2vec", "accuracy"), ("2.x", "mind", "recall@50")),
        *(("1.8", "ncf", "auc"), ("1.8", "word2vec", "accuracy"), ("1.8", "gru4rec", "recall@20")),
        ("1.8", "youtube_dnn", "loss"),
    ],
)
def test_stock_configs_run_and_export(project, dialect, model, metric):
    Path("models").symlink_to(SHARED / "paddlerec" / dialect / "models")
    keys = ["runner.threads=1", *SMALLER.get((dialect, model), [])]
    arguments = ["run", "-m", f"models/recall/{model}/config.yaml", "--json", "-o", *keys]
    done = scull(*arguments)
    assert "unknown" not in done.stderr
    result = json.loads(done.stdout)
    assert np.isfinite(result["metrics"][metric])
    assert export(model=result["model"])["outputs"]


def test_every_eval_item_is_an_answer(project):
    Stock(project, "mind")
    project.json("train")
    Path("many.txt").write_text("hist_item:1 " + " ".join(f"eval_item:{n}" for n in range(2, 22)))
    keys = ["-o", f"runner.top_k=[1,{ITEMS}]"]
    metrics = scull_json("eval", "out", "many.txt", *keys)["metrics"]
    assert metrics[f"recall@{ITEMS}"] == 1
    assert metrics["recall@1"] in (0, pytest.approx(1 / 20))
    Path("many.txt").write_text("hist_item:1 " + "eval_item:2 " * 300)
    assert "max_eval_items" in scull("eval", "out", "many.txt", status=2).stderr


def test_another_way_of_measuring_is_refused(project):
    Stock(project, "sasrec")
    project.json("train")
    done = scull("eval", "out", project.data, "-o", "data.format=leave-one-out", status=2)
    assert "measured at every step" in done.stderr


def test_init_does_not_write_what_cannot_train(project):
    Visits("rows.csv", 50, seed=0)
    arguments = ["init", "rows.csv", "--label", "hour", "--out", "new.yaml", "--model", "sasrec"]
    assert "without a label" in scull(*arguments, status=2).stderr
