"""Follows the pages on data, models and training."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from harness import SHARED, digest, needs_shared, scores_of, scull
from manual import follows, span_with
from manual_inputs import (
    click_config,
    click_rows,
    quietly,
    read_rows,
    save_config,
    train_on_clicks,
    write_clicks,
    write_rows,
)

from bench.program import generate, scull_json

BRIEFLY = ("-o", "runner.train_batch_size=20", "runner.epochs=2", "runner.report=false")
LIVELY = (*BRIEFLY, "hyper_parameters.optimizer.learning_rate=0.02")


def slot_names():
    return [slot["name"] for slot in quietly("check")["slots"]]


@follows("docs/features.md", config="model: deepfm", init="scull init")
def test_features(reader, config, init):
    write_clicks()
    save_config(config)
    assert len(slot_names()) == 10
    assert quietly("train", *LIVELY)["metrics"]["auc"] > 0.8

    reader.run(init)
    guessed = yaml.safe_load(Path("clicks.yaml").read_text())["data"]["features"]
    types = {feature["name"]: feature["type"] for feature in guessed}
    expected = {"user": "id", "tags": "ids", "history": "sequence", "image": "vector"}
    assert expected.items() <= types.items() and "id" not in types


@follows("docs/models.md", config="model: din")
def test_sequences(config):
    write_clicks()
    save_config(config)
    assert quietly("train", *LIVELY)["metrics"]["auc"] > 0.7


@follows("docs/multitask.md", config="model: mmoe")
def test_several_tasks(config):
    outcomes = ["left", "paid"]
    visits = [
        row | {"outcome": outcomes[row["click"] and n % 2], "seconds": 5 + 30 * row["click"]}
        for n, row in enumerate(click_rows())
    ]
    write_rows("visits.csv", visits)
    save_config(config)
    result = quietly("train", *BRIEFLY)
    assert {"auc_click", "auc_buy", "rmse_seconds"} <= result["metrics"].keys()
    scores = read_rows(scull("predict", result["model"], "visits.csv").stdout)
    assert list(scores[0]) == ["score_click", "score_buy", "score_seconds"]


@follows("docs/matching.md", config="model: two_tower", softmax="in_batch_softmax")
def test_two_towers(config, softmax):
    write_clicks()
    save_config(config)
    assert quietly("train", *LIVELY)["metrics"]["auc"] > 0.7
    save_config(config, softmax)
    assert quietly("train", "--fresh", *BRIEFLY)["metrics"]["loss"] > 1


@follows("docs/matching.md", command="--labels label.txt")
def test_labels_of_documents(reader, command):
    words = ["1,0,0", "0,1,0", "0,0,1"]
    Path("train.txt").write_text(
        "".join(f"{words[n % 3]}\t{words[n % 3]}\t{words[(n + 1) % 3]}\n" for n in range(300))
    )
    runner = {"train_data_dir": "train.txt", "model_save_path": "output"}
    sizes = {"trigram_d": 3, "neg_num": 1, "fc_sizes": [8], "fc_acts": ["relu"]}
    save_config({"model": "dssm", "runner": runner, "hyper_parameters": sizes})
    quietly("train", *LIVELY)
    Path("data/test").mkdir(parents=True)
    Path("data/test/part").write_text("".join(f"{words[0]}\t{one}\n" for one in words))
    Path("label.txt").write_text("1\n0\n0\n")
    assert "PNR 1.0" in reader.run(command)[0]


@follows("docs/recall.md", config="model: sasrec")
def test_recall(config):
    write_rows("sessions.csv", click_rows(), without=["click"])
    save_config(config)
    result = quietly("train", *BRIEFLY, "runner.valid_fraction=0.2")
    assert {"hr@10", "ndcg@10", "sampled_hr@10"} <= result["metrics"].keys()


@follows("docs/classic.md", config="model: transformer", commands="scull decode")
def test_translating(reader, config, commands):
    words = {"one": "eins", "two": "zwei", "three": "drei"}
    Path("train.en").write_text("\n".join([*words] * 40) + "\n")
    Path("train.de").write_text("\n".join([*words.values()] * 40) + "\n")
    Path("test.en").write_text("two\none\n")
    save_config(config)
    sizes = {"emb_dim": 16, "n_layer": 1, "n_head": 2, "d_inner_hid": 16}
    keys = " ".join([*LIVELY, *(f"hyper_parameters.{k}={v}" for k, v in sizes.items())])
    reader.run(commands, {"config.yaml": f"config.yaml {keys} runner.epochs=10"})
    assert Path("translation.txt").read_text() == "zwei\neins\n"


@follows("docs/tables.md", item="memory_budget: 2GB")
def test_a_tables_limits(item):
    write_clicks()
    save_config(click_config(), {"data": {"features": yaml.safe_load(item.text)}})
    assert quietly("train")["metrics"]["auc"] > 0.8


@follows("docs/tables.md", keys="table_parameters:")
def test_table_parameters(project, keys):
    project.set_up("dnn")
    save_config(json.loads(project.config.read_text()), keys)
    project.json("train")
    assert b"/accessor" in Path("out/0/optimizer.safetensors").read_bytes()


@follows("docs/training.md", keys="early_stopping: 2")
def test_stopping_early(keys):
    write_rows("train.csv", click_rows())
    write_rows("valid.csv", click_rows(100, seed=1))
    save_config(click_config(), keys)
    result = quietly("train")
    assert result["stopped_early"] and len(result["history"]) == result["best_epoch"] + 3
    before, last = (epoch["learning_rate"] for epoch in result["history"][-2:])
    assert last == pytest.approx(max(before / 10, 1e-6))


@follows("docs/training.md", keys="average_window")
def test_averaging(keys):
    write_clicks()
    save_config(click_config(), keys)
    model = quietly("train")["model"]
    assert b"/live" in Path(model, "optimizer.safetensors").read_bytes()


@follows("docs/training.md", commands="--warm-start", tuning="freeze:")
def test_warm_starts_and_fine_tuning(reader, commands, tuning):
    train_on_clicks()
    shutil.copytree("output", "old/output")
    shutil.copytree("output", "pretrained/output")
    reader.run(commands)
    assert digest("output/earlier-run-1") == digest("old/output") != digest("output")

    save_config(click_config(), tuning, {"runner": {"model_save_path": "tuned"}})
    quietly("train")
    frozen = scull_json("inspect", "tuned")["frozen"]
    assert {"vectors:item", "mlp.0.weight"} <= set(frozen) and "vectors:user" not in frozen


@follows("docs/training.md")
def test_tensorboard_finds_the_curves(reader):
    train_on_clicks()
    command = span_with("docs/training.md", "tensorboard --logdir")
    assert "train/loss" in reader.type(f"{command} --inspect")


@follows("docs/online.md", keys="start_day", commands="scull serve")
def test_online_training(reader, keys, commands):
    for half_hour in range(48):
        folder = Path(f"logs/20240131/{half_hour // 2:02}{half_hour % 2 * 30:02}")
        folder.mkdir(parents=True)
        (folder / "_SUCCESS").touch()
        if half_hour < 6:
            write_rows(folder / "part.csv", click_rows(300, seed=half_hour))
    config = click_config()
    del config["runner"]["epochs"]
    save_config(config, keys)
    reader.run(commands)
    assert Path("output/20240131/delta-2/manifest.json").exists()
    assert '"20240201-base"' in reader.type("curl localhost:8000/v2/models/output")


@follows("docs/data.md", line="click:0 dense_feature", error="is outside the table")
def test_slot_text(project, line, error):
    project.set_up("dnn", hyper_parameters={"sparse_inputs_slots": 3, "dense_input_dim": 2})
    project.data.write_text(line.text)
    table = "hyper_parameters.sparse_feature_number=1000001"
    (row,) = project.json("check", table)["first_rows"]
    assert re.findall(r"\d{5,}", json.dumps([row["1"], row["2"]])) == ["715353", "26223"]

    rows = generate(Path("made"), 40).read_text()
    Path("train").mkdir()
    Path("train/part-3.txt").write_text(rows + re.sub(r" 7:\d+", " 7:1000001", rows))
    save_config({"model": "dnn", "runner": {"train_data_dir": "train"}})
    assert error.text.removesuffix("...\n") in scull("check", "-m", "config.yaml", status=2).stderr


@follows("docs/data.md", keys="sparse_slots:")
def test_declared_slots(keys):
    Path("rows.txt").write_text(f"clicked:1 user:3 item:4{' image:0.5' * 32}\n")
    save_config({"model": "dnn", "runner": {"train_data_dir": "rows.txt"}}, keys)
    assert set(slot_names()) == {"clicked", "user", "item", "image"}


@follows("docs/data.md", line="<TAB>")
def test_dssms_vectors(line):
    Path("rows.txt").write_text(line.text.replace("<TAB>", "\t"))
    sizes = {"trigram_d": 4, "neg_num": 1}
    save_config(
        {"model": "dssm", "runner": {"train_data_dir": "rows.txt"}, "hyper_parameters": sizes}
    )
    assert quietly("check")["first_rows"][0]["doc_pos"] == [0, 1, 0, 0]


@follows("docs/readers.md", source="class RecDataset", config="model:", commands="scull check")
def test_a_reader(reader, source, config, commands):
    Path("my_reader.py").write_text(source.text)
    save_config(config)
    for name, count in {"train": 400, "test": 50, "new": 10}.items():
        lines = [f"{r['click']},{r['user']},{r['item']},{r['price']}\n" for r in click_rows(count)]
        Path(f"{name}.csv").write_text("".join(lines))
    checked, run, scores = reader.run(commands)
    assert "training: 400" in checked and "scored 50 rows" in run
    assert len(read_rows(scores)) == 10


@follows("docs/own-models.md", source="factorization_machine", keys="model: model.py")
def test_a_model_of_ones_own_has_the_built_in_ones_bits(source, keys):
    write_clicks()
    Path("model.py").write_text(source.text)
    save_config(click_config(), keys)
    quietly("train")
    quietly("train", "-o", "model=deepfm", "runner.model_save_path=built-in")
    assert digest("output") == digest("built-in")


@follows("docs/own-models.md", source="class Runner", keys="runner_class_path")
def test_a_hook(source, keys):
    write_clicks()
    Path("hooks.py").write_text(source.text)
    save_config(click_config(), keys, {"runner": {"epochs": 9}})
    history = quietly("train", "-o", "hyper_parameters.optimizer.learning_rate=0.004")["history"]
    aucs = [epoch["validation"]["auc"] for epoch in history]
    assert max(aucs[:-1], default=0) <= 0.8 < aucs[-1]
    rates = [epoch["learning_rate"] for epoch in history]
    assert rates == pytest.approx([0.004 / 2**epoch for epoch in range(len(rates))])


@follows("docs/own-models.md", port="padding_id=0", command="scull import-paddle")
def test_bringing_the_weights(project, reader, port, command):
    project.set_up("model.py", rows=5)
    Path("model.py").write_text(port.text)
    weights = {"table.weight": np.ones((300, 5), np.float32)}
    for layer, shape in {"gate": (6, 6), "hidden": (33, 32), "out": (32, 1)}.items():
        weights[f"{layer}.weight"] = np.zeros(shape, np.float32)
        weights[f"{layer}.bias"] = np.ones(shape[1], np.float32)
    Path("rec.pdparams").write_bytes(pickle.dumps(weights, 4))
    reader.run(command)
    np.testing.assert_allclose(scores_of("model", "data.txt"), [1 / (1 + np.exp(-1))] * 5, 1e-6)


@needs_shared
@follows("docs/importing.md", commands="scull import-paddle")
def test_importing(reader, commands):
    golden = SHARED / "golden"
    for source, target in {
        "deepfm/config.yaml": "models/rank/deepfm/config.yaml",
        "deepfm/rec.pdparams": "output_model_deepfm/2/rec.pdparams",
        "rows/criteo/rows.txt": "rows.txt",
    }.items():
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(golden / source, target)
    scores = np.array(reader.run(commands)[1].split()[1:], float)
    expected = np.loadtxt(golden / "deepfm" / "scores.csv", skiprows=1)
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-5)


@follows("docs/runners.md", config="workspace:", lines="[Train], epoch")
def test_runners_log_as_shown(reader, config, lines):
    save_config(config)
    rows = [f"click:{row % 2} user:{row % 7} item:{row % 4} price:0.5\n" for row in range(50)]
    for name in ("month", "week", "today"):
        Path("models/rank/dnn", name).mkdir(parents=True)
        Path("models/rank/dnn", name, "part").write_text("".join(rows))
    keys = span_with("docs/runners.md", "runner.learn.epochs")
    small = "runner.print_interval=1 dataset.batch_size=10 hyper_parameters.sparse_feature_number=9"
    printed = reader.type(f"scull run -m config.yaml {keys} {small}") + reader.log
    assert sorted(path.name for path in Path("increment").glob("[0-9]")) == ["0", "1"]
    for line in lines.text.splitlines():
        assert re.sub(r"\d+", "0", line) in re.sub(r"\d+", "0", printed)


TABLES = """
import pandas as pd, scull
clicks, held_out, new = map(pd.read_csv, ["clicks.csv", "test.csv", "new.csv"])
last_week = held_out
"""


@follows("docs/python.md", source="model.save")
@pytest.mark.hosted
def test_the_package(reader, source):
    write_clicks()
    result = "result = model.evaluate(held_out)['auc'], new['score'].tolist()"
    auc, scores = reader.python(TABLES, source.text, result)
    assert auc > 0.7
    np.testing.assert_array_equal(np.float32(scores), np.float32(scores_of("model", "new.csv")))


@needs_shared
@follows("docs/python.md", source="guess_config")
@pytest.mark.hosted
def test_the_package_with_configs(reader, source):
    Path("PaddleRec").symlink_to(SHARED / "paddlerec" / "2.x")
    write_clicks()
    assert reader.python(TABLES, source.text, "result = scull.load('run').metrics['auc']") > 0.7
    assert "256" in scull("inspect", "run").stdout
