"""From a user's file to scores: init, check, train and predict."""

import csv
import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import SHARED, digest, needs_shared, scores_of, scull
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

from bench.program import SCULL, scull_json
from bench.starter import DATA_SETS, result_of

pytestmark = pytest.mark.usefixtures("project")
CITIES = ["Zürich", "São Paulo", "Besançon", 'the "big", old; town', "two\nlines"]


def table(rows=600, seed=0, cities=CITIES):
    random = np.random.default_rng(seed)
    body = []
    for row in range(rows):
        city, shop, price = random.integers(5), random.integers(12), random.lognormal(2, 1)
        tags = random.choice(list("abcdef"), random.integers(4), replace=False)
        logit = 2 * (city % 2) + 2 * ("a" in tags) + 2 * (np.log(price) - 2) - 2
        label = int(random.random() < 1 / (1 + np.exp(-logit)))
        cells = [10**6 + row, cities[city], 255 + shop, round(price, 2), "|".join(tags), label]
        if row % 17 == 0:
            cells[3] = ""
        body.append([str(cell) for cell in cells])
    return [["id", "city", "shop", "price", "tags", "click"], *body]


def save(name, rows, encoding="utf-8", above="", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    Path(name).write_bytes((above + text.getvalue()).encode(encoding))
    return name


def change(rows, column, how):
    return [rows[0]] + [[*row[:column], how(row[column]), *row[column + 1 :]] for row in rows[1:]]


def train(data, *overrides, label="click", out="output"):
    scull("init", data, "--label", label, "--out", f"{out}.yaml")
    overrides = (f"runner.model_save_path={out}", *overrides)
    return scull_json("train", "-m", f"{out}.yaml", "--threads", 1, "-o", *overrides)


def configure(features, model="deepfm", data=None, **runner):
    config = {
        "model": model,
        "data": {"label": "click", "features": features} | (data or {}),
        "runner": {"train_data_dir": "train.csv", "model_save_path": "output"} | runner,
    }
    if model == "deepfm":
        config["hyper_parameters"] = {"fc_sizes": [8]}
    Path("config.yaml").write_text(json.dumps(config, ensure_ascii=False))
    return ["-m", "config.yaml", "--threads", 1]


def saved_features(model="output/0"):
    return json.loads(Path(model, "manifest.json").read_text())["model"]["schema"]["features"]


def test_three_commands_make_a_good_model():
    save("train.csv", table(3000))
    result = scull_json("init", "train.csv", "--label", "CLICK", "--out", "configs/c.yaml")
    assert result["left_out"] == ["id"]
    checked = scull_json("check", "-m", "configs/c.yaml")
    types = {slot["name"]: slot["type"] for slot in checked["slots"]}
    assert types == {"click": "label", "city": "id", "shop": "id", "price": "number", "tags": "ids"}
    assert sum(checked["row_counts"].values()) == 3000
    assert not Path("output").exists()

    scull("train", "-m", "configs/c.yaml")
    test = table(seed=1)
    scores = scores_of("output", save("new.csv", [row[:-1] for row in test]))
    assert roc_auc_score([int(row[-1]) for row in test[1:]], scores) > 0.85


def messy_files(clean):
    words = change(clean, 5, {"1": "Yes", "0": "no"}.get)
    gaps = [row for pair in zip(clean, [[""] * 6, []] * len(clean), strict=False) for row in pair]
    commas = change(clean, 3, lambda price: price.replace(".", ","))
    return [
        save("semicolons.csv", commas, "utf-8-sig", delimiter=";"),
        save("utf16.txt", clean, "utf-16", delimiter="\t"),
        save("latin1.csv", words, "latin-1", quoting=csv.QUOTE_ALL),
        save("title.csv", gaps, above="Clicks in May,,,,,\n\n"),
        save("floats.csv", change(change(clean, 2, "{}.0".format), 3, lambda price: price or "NA")),
        save("marks.csv", change(clean, 3, lambda price: price or "?"), lineterminator="\n"),
    ]


def test_messy_files_train_and_score_as_the_clean_one():
    clean = table()
    expected = digest(train(save("clean.csv", clean), "runner.epochs=2")["model"])
    scores = scull("predict", "output", "clean.csv").stdout
    for name in messy_files(clean):
        assert digest(train(name, "runner.epochs=2", out=f"of-{name}")["model"]) == expected, name
        assert scull("predict", "output", name).stdout == scores, name

    turned = [[name.upper() for name in clean[0][4:0:-1]]] + [row[4:0:-1] for row in clean[1:]]
    assert scull("predict", "output", save("turned.csv", turned)).stdout == scores
    lines = [json.dumps(dict(zip(clean[0], row, strict=True))) for row in clean[1:]]
    as_json = scull("predict", "output", "-", "-o", "data.format=jsonl", input="\n".join(lines))
    assert as_json.stdout == scores


def test_gb18030_gives_the_model_of_utf8():
    rows = table(cities=["北京", "上海", "广州", "深圳", "𠀀县"])
    rows[0] = ["id", "城市", "商店", "价格", "标签", "点击"]
    models = [
        train(save(f"{name}.csv", rows, name), "runner.epochs=1", label="点击", out=name)["model"]
        for name in ("utf-8", "gb18030")
    ]
    assert digest(models[0]) == digest(models[1])


def test_large_ids_get_rows_of_their_own():
    ids = [0, 2**24, 2**24 + 1, 2**53, 2**53 + 1, 2**64 - 2, 2**64 - 1]
    rows = [["user", "click"]] + [[user, index % 2] for index, user in enumerate(ids)] * 60
    train(save("train.csv", rows))
    new = save("new.csv", [["user"], *([user] for user in ids)])
    lines = scull("predict", "output", new, "--keep", "user").stdout.split()[1:]
    assert [int(line.split(",")[0]) for line in lines] == ids
    assert [round(float(line.split(",")[1])) for line in lines] == [0, 1, 0, 1, 0, 1, 0]


def test_kept_cells_come_back_as_python_wrote_them():
    save("train.csv", table(50))
    scull("train", *configure([{"name": "shop", "type": "id"}]))
    letters = st.sampled_from([*"a1,;|\t\"'\n =+-@é北", '""'])
    cells = st.lists(letters, max_size=6).map("".join)

    @settings(
        max_examples=40,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.lists(cells, min_size=1, max_size=8), st.sampled_from(",;|\t"), st.booleans())
    def round_trip(notes, separator, as_json):
        rows = [["note", "shop"]] + [[note, 1] for note in notes]
        save("new", rows, delimiter=separator, quoting=csv.QUOTE_ALL)
        if as_json:
            Path("new").write_text("\n".join(json.dumps({"note": n, "shop": 1}) for n in notes))
        reading = f"data.format={'jsonl' if as_json else 'csv'}"
        done = scull("predict", "output", "new", "--keep", "note", "--verbatim", "-o", reading)
        assert [row[0] for row in csv.reader(io.StringIO(done.stdout))][1:] == notes

    round_trip()
    save("new", [["=n", "shop"], ["=1+1", 1], ["@x", 1], ["-7", 1], ["007", 1], ["260.0", 1]])
    output = scull("predict", "output", "new", "--keep", "=n").stdout
    assert [row[0] for row in csv.reader(io.StringIO(output))] == [
        "'=n",
        "'=1+1",
        "'@x",
        "-7",
        "007",
        "260.0",
    ]


def test_names_stay_text_in_the_config():
    rows = table(200)
    rows[0] = ["id", 'a: "b" #c', "null", "{x}\nrunner: 1", "*y\\", "yes"]
    train(save("it's [1].csv", rows), "runner.epochs=1", label="yes")
    assert [feature["column"] for feature in saved_features()["features"]] == rows[0][1:5]


def test_libsvm_reads_as_scikit_learn_wrote_it():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(1500, 6)).round(3) * (random.random((1500, 6)) < 0.7)
    labels = np.where(numbers[:, 0] + numbers[:, 3] > 0, 1, -1)
    dump_svmlight_file(numbers, labels, "train.svm", comment="made up")
    train("train.svm", label="1")
    slots = {
        slot["name"]: slot
        for slot in scull_json(
            "check",
            "-m",
            "output.yaml",
            "-o",
            "runner.valid_fraction=0",
            "runner.early_stopping=",
            "hyper_parameters.optimizer.plateau_factor=",
        )["slots"]
    }
    for column in range(6):
        assert slots[str(column)]["mean"] == pytest.approx(numbers[:, column].mean(), abs=1e-6)
    assert roc_auc_score(labels, scores_of("output", "train.svm")) > 0.98


@pytest.mark.parametrize("form", ["libsvm", "libffm", "jsonl", "slot", "::"])
def test_init_knows_each_format(form):
    random = np.random.default_rng(0)
    users, items = random.integers(150, size=3000), 150 + random.integers(150, size=3000)
    line = {
        "libsvm": "{y} {u}:1 {i}:1",
        "libffm": "{y} 0:{u}:1 1:{i}:1",
        "jsonl": '{{"label": {y}, "user": {{"id": "u{u}"}}, "items": [{i}, 7]}}',
        "slot": "label:{y} user:{u} item:{i}",
        "::": "{y}::u{u}::i{i}",
    }[form]
    lines = [line.format(y=u % 2, u=u, i=i) for u, i in zip(users, items, strict=True)]
    Path("data").write_text("\n".join(lines))
    train("data", "runner.epochs=5", label="1" if form == "::" else "label")
    assert roc_auc_score(users % 2, scores_of("output", "data")) > 0.99


def test_statistics_come_from_training_rows_only():
    days = [f"2024-05-{1 + row // 10:02}T12:00:00" for row in range(300)]
    prices = np.arange(300.0) ** 2
    rows = [
        [day, price, f"{price},{-price}", row % 2]
        for row, (day, price) in enumerate(zip(days, prices, strict=True))
    ]
    save("train.csv", [["day", "price", "pair", "click"], *rows[::-1]])
    features = [
        {"name": "price", "type": "number", "transform": ["log1p", "standardise"]},
        {"name": "pair", "type": "vector", "transform": "standardise"},
        {"name": "band", "column": "price", "type": "number", "buckets": 4},
    ]
    for cut in ({"valid_from": "2024-05-21"}, {"valid_fraction": 1 / 3}):
        result = scull_json(
            "train", *configure(features, valid_time_column="day", **cut), "--fresh"
        )
        assert result["rows"] == 200
        price, pair, band = saved_features()["features"]
        logs = np.log1p(prices[:200])
        assert price["scalings"] == [pytest.approx({"mean": logs.mean(), "deviation": logs.std()})]
        assert pair["scalings"][1]["mean"] == pytest.approx(-prices[:200].mean())
        assert band["boundaries"] == [50**2, 100**2, 150**2]


def test_sampled_negatives_leave_the_scores_calibrated():
    random = np.random.default_rng(0)
    shops = random.integers(2, size=60000)
    save(
        "train.csv",
        [
            ["shop", "click"],
            *zip(shops, (random.random(60000) < 0.03 + 0.09 * shops).astype(int), strict=True),
        ],
    )
    arguments = configure(
        [{"name": "shop", "type": "id"}],
        data={"negative_sampling": 0.2},
        epochs=20,
        train_batch_size=256,
    )
    assert scull_json("train", *arguments)["rows"] == pytest.approx(20 * 60000 * 0.26, rel=0.03)
    scores = scores_of("output", save("new.csv", [["shop"], [0], [1]]))
    assert scores == pytest.approx([0.03, 0.12], rel=0.15)


def test_classes_get_a_column_each():
    rows = change(table(900), 5, lambda _: "")
    for row in rows[1:]:
        row[5] = ["=low", "mid, or so", "high"][int(row[2]) % 3]
    train(save("train.csv", rows))
    header, *lines = csv.reader(io.StringIO(scull("predict", "output", "train.csv").stdout))
    assert header == ["score_=low", "score_high", "score_mid, or so"]
    best = [header[index][6:] for index in np.array(lines, float).argmax(axis=1)]
    assert best == [row[5] for row in rows[1:]]


def test_a_vocabulary_and_buckets_bound_their_tables():
    save("train.csv", table(300))
    Path("shops.txt").write_text("255\n256.0\n")
    features = [
        {"name": "shop", "type": "id", "vocabulary": "shops.txt"},
        {"name": "city", "type": "id", "hash_buckets": 2},
        {"name": "tags", "type": "sequence", "table": "city", "max_len": 2},
        {"type": "cross", "of": ["shop", "id"], "hash_buckets": 1},
    ]
    scull("train", *configure(features))
    rows = [["id", "city", "tags", "shop"]] + [
        [1, "x", "", shop] for shop in (255, 256, 257, 9, "")
    ]
    scores = scores_of("output", save("new.csv", rows))
    assert scores[2] == scores[3]
    assert len(set(scores)) == 4
    Path("shops.txt").write_text("255\n257\n")
    assert "data.features.shop" in scull("train", *configure(features), status=2).stderr


def test_the_cache_changes_nothing_and_notices_a_changed_source():
    rows = table(500)
    save("train.csv", rows)
    features = [{"name": ["city", "shop"], "type": "id"}]

    def run(**runner):
        done = scull(
            "train", *configure(features, epochs=3, valid_fraction=0.2, **runner), "--fresh"
        )
        return digest("output/2"), done.stderr.count("cached the encoded rows")

    plain = run()[0]
    assert [run(cache_dir="cache"), run(cache_dir="cache")] == [(plain, 1), (plain, 0)]
    before = os.stat("train.csv")
    save("train.csv", change(rows, 5, {"1": "0", "0": "1"}.get))
    os.utime("train.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(cache_dir="cache") == (run()[0], 1)
    assert run(cache_dir="train.csv/cache")[1] == 0


@pytest.mark.parametrize(
    ("feature", "cause"),
    [
        ({"name": "click", "type": "id"}, "reads the label"),
        ({"name": "city"}, "needs a type"),
        ({"name": "citty", "type": "id"}, "no column 'citty'"),
        ({"name": "city", "type": "number"}, "train.csv:2: column 'city'"),
        ({"name": "city", "type": "id", "min_cout": 2}, "Did you mean min_count"),
        ({"name": "city", "type": "id", "max_len": 2}, "only for ids and sequence"),
        ({"name": "city", "type": "id", "min_count": 2, "hash_buckets": 9}, "one of the three"),
        ({"name": "city", "type": "id", "memory_budget": "lots"}, "such as 500MB"),
        ({"name": "tags", "type": "ids", "max_len": 5000}, "to 4096"),
        ({"name": "price", "type": "number", "transform": "log"}, "log1p"),
    ],
)
def test_a_wrong_feature_is_named(feature, cause):
    save("train.csv", table(20))
    for command in ("check", "train"):
        assert cause in scull(command, *configure([feature]), status=2).stderr


def test_one_spoilt_row_does_not_change_what_a_column_is():
    rows = table(200)
    save("total.csv", [*rows, ["Total", "", "", "9.5", "", "81"]])
    assert "'81'" in scull("init", "total.csv", "--label", "click", "--out", "-", status=2).stderr
    rows[1][3] = "about 12.5"
    scull("init", save("dirty.csv", rows), "--label", "click", "--out", "c.yaml")
    assert "dirty.csv:2: column 'price'" in scull("train", "-m", "c.yaml", status=2).stderr


def guessed(text, label="y", *overrides):
    """The config that init writes, once it has trained."""
    Path("data").write_text(text)
    scull("init", "data", "--label", label, "--out", "c.yaml", *overrides)
    scull("train", "-m", "c.yaml", "-o", "runner.epochs=1", "runner.train_batch_size=4096")
    return Path("c.yaml").read_text()


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (lambda n: ",".join(str(n * k % 23) for k in range(1, 2 + n % 3)), "ids"),
        (lambda n: ",".join(str(100 + n * k % 23) for k in range(1, 2 + n % 3)), "ids"),
        (lambda n: 10000 + 97 * n, "number"),
        (lambda n: f"${n / 8 + 1:.2f}", "number"),
        (lambda n: f"{n / 8}%", "number"),
        (lambda n: ["True", "FALSE", "true"][n % 3], "number"),
    ],
)
def test_init_tells_numbers_from_lists_and_ids(cell, expected):
    rows = [f'{n % 2},{1 + n % 8}.500,"{cell(n)}"\n' for n in range(300)]
    config = guessed("y,p,c\n" + "".join(rows))
    assert f"{{name: c, type: {expected}," in config
    assert "from 1.5 to 8.5" in config


@pytest.mark.parametrize("title", ["y", "y;;", "Export of clicks, May 2024", "Report:clicks"])
@pytest.mark.parametrize("label", ["y", "2"])
def test_init_finds_the_header_below_any_title(title, label):
    rows = [f"{n % 9},5;{n % 2};k{n % 3}\n" for n in range(40)]
    assert "from 0.5 to 8.5" in guessed(f"{title}\np;y;k\n" + "".join(rows), label)


@pytest.mark.parametrize("classes", [["None", "Mild", "Severe"], ["0,5", "1,0", "1,5"]])
def test_init_keeps_every_class(classes):
    rows = [f"{classes[n % 3]};k{n % 7}\n" for n in range(60)]
    guessed("y;k\n" + "".join(rows), "y", "-o", "data.task=multiclass")
    assert len(saved_features()["label"]["classes"]) == 3


def test_init_follows_the_label_beyond_its_sample():
    labels = ["a"] * 150_000 + ["b"] * 60_000 + ["", "c", "", "c"]
    config = guessed("y,k\n" + "".join(f"{y},k{n % 3}\n" for n, y in enumerate(labels)))
    assert "task: multiclass" in config
    assert "max_bad_rows: 2 " in config


def test_init_makes_do_with_a_few_rows_and_short_arrays():
    assert "type: ids" in guessed('{"y": 1, "t": ["a"]}\n{"y": 0, "t": ["b"]}\n')


def test_init_skips_as_many_ragged_rows_as_it_is_allowed():
    rows = table(200, cities=list("abcde"))
    rows[49].append("x")
    rows[70].pop()
    init = ["init", save("f.csv", rows), "--label", "click", "--out", "c.yaml"]
    error = scull(*init, status=2).stderr
    assert "f.csv:50: " in error and "-o runner.max_bad_rows=" in error
    assert "f.csv:71: " in scull(*init, "-o", "runner.max_bad_rows=1", status=2).stderr
    log = scull(*init, "-o", "runner.max_bad_rows=5").stderr
    assert log.count("The row is skipped") == 2 and "no effect" not in log
    config = Path("c.yaml").read_text()
    assert "from all 198 rows" in config and "max_bad_rows: 5 " in config
    assert scull_json("train", "-m", "c.yaml", "-o", "runner.epochs=1")["rows_rejected"] == 2

    rows[9][-1] = ""
    save("f.csv", rows)
    scull(*init, "--force", "-o", "runner.max_bad_rows=2")
    assert "max_bad_rows: 3 " in Path("c.yaml").read_text()


@pytest.mark.parametrize(
    ("form", "is_time"),
    [
        ("{day:02}.{month:02}.1998 18:{day:02}", True),
        ("{month}/{day}/1998", True),
        ("{month}/{day}/98 6:34 PM", True),
        ("1998/{month}/{day}", True),
        ("Apr {day}, 19{month:02}", True),
        ("{day}-Apr-{month:02}", True),
        ("{month}.{day}.10", False),
        ("10.{month}.{day}.7", False),
    ],
)
def test_init_leaves_out_times_that_are_not_iso(form, is_time):
    cells = [form.format(day=1 + n % 28, month=1 + n % 12) for n in range(400)]
    rows = [[n % 2, f"k{n % 3}", cell] for n, cell in enumerate([*cells, "unknown"])]
    init = ["init", save("f.csv", [["y", "k", "at"], *rows]), "--label", "y", "--out", "c.yaml"]
    assert scull_json(*init)["left_out"] == (["at"] if is_time else [])
    assert ("'at' is left out, since it holds times" in Path("c.yaml").read_text()) == is_time


@pytest.mark.parametrize(
    ("column", "fraction", "warnings"), [("stars", 0.2, 1), ("stars", 0.03, 0), ("shop", 0.2, 0)]
)
def test_a_label_that_leaks_draws_one_warning(column, fraction, warnings):
    rows = [[int(n % 5 > 2), 1 + n % 5, n % 7] for n in range(1000)]
    save("train.csv", [["click", "stars", "shop"], *rows])
    features = [{"name": column, "type": "id"}]
    config = configure(features, epochs=3, train_batch_size=8, valid_fraction=fraction)
    log = scull("train", *config, "-o", "hyper_parameters.optimizer.learning_rate=0.02").stderr
    assert log.count("may give the label away") == warnings


def test_a_positive_class_must_occur():
    save("train.csv", table(20))
    arguments = configure([{"name": "shop", "type": "id"}], data={"positive": "clicked"})
    assert "data.positive" in scull("train", *arguments, status=2).stderr


def test_an_endless_line_is_refused_at_once():
    save("train.csv", table(20))
    scull("train", *configure([{"name": "shop", "type": "id"}]))
    script = "(echo shop; yes | tr -d '\\n') | $0 predict output - --threads 2"
    done = subprocess.run(["sh", "-c", script, SCULL], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert "limit of 1048576" in done.stderr


def test_init_replaces_nothing_unasked():
    arguments = ["init", save("train.csv", table(50)), "--label", "click", "--out"]
    Path("mine.yaml").write_text("model: fm\n")
    assert "--force" in scull(*arguments, "mine.yaml", status=2).stderr
    assert "reads" in scull(*arguments, "train.csv", "--force", status=2).stderr
    assert Path("mine.yaml").read_text() == "model: fm\n"
    scull(*arguments, "mine.yaml", "--force")
    assert scull(*arguments, "-").stdout == Path("mine.yaml").read_text()


def test_check_describes_a_paddlerec_config(project):
    project.set_up()
    result = project.json("check")
    assert result["rows"] == 330
    assert result["config"]["hyper_parameters.fc_sizes"] == "[24, 17]"
    first = dict(token.split(":") for token in project.data.read_text().split("\n")[0].split())
    assert result["first_rows"][0]["4"] == int(first["4"])
    assert result["paddlerec"] in project.run("check").stdout


@needs_shared
@pytest.mark.parametrize("name", ["adult", "avazu", "criteo-mod10k"])
def test_what_init_writes_reaches_the_goal(name):
    assert result_of(DATA_SETS[name], SHARED / "data") >= DATA_SETS[name].goal


def test_a_model_of_format_2_opens_scores_and_resumes():
    saved = Path(__file__).parent.parent / "fixtures" / "format-2"
    shutil.copytree(saved / "run", "out")
    scull("inspect", "out/epoch-1-step-6")

    def check(model, scores):
        expected = np.loadtxt(saved / scores, skiprows=1)
        np.testing.assert_allclose(scores_of(model, saved / "data.csv"), expected, atol=1e-5)

    check("out/epoch-1-step-6", "scores.csv")
    assert "resuming" in scull("train", "-m", saved / "config.yaml", "--threads", 1).stderr
    check("out/1", "resumed-scores.csv")
