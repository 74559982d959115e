"""Scores and metrics equal the command's, from any kind of table."""

import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from harness import digest
from package_harness import click_table, command_scores
from sklearn.metrics import log_loss, roc_auc_score

import scull
from bench.program import ROOT, scull_json

pytestmark = pytest.mark.hosted

KINDS = {
    "pandas": lambda frame: frame,
    "pandas with an index": lambda frame: frame.set_index(frame.user[::-1].rename("item")),
    "pandas with objects": lambda frame: frame.astype(object),
    "pandas with categories": lambda frame: frame.astype({"user": "category", "city": "category"}),
    "pandas with nullable types": lambda frame: frame.convert_dtypes(),
    "pandas with a sparse column": lambda frame: frame.astype({"price": "Sparse[float]"}),
    "pandas with odd columns": lambda frame: frame.assign(a=object(), b=1j, c=10**30),
    "columns reversed": lambda frame: frame[frame.columns[::-1]],
    "no label": lambda frame: frame.drop(columns="click"),
    "polars": pl.from_pandas,
    "polars with categories": lambda frame: pl.from_pandas(frame).cast({"item": pl.Categorical}),
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    "a slice": lambda frame: pa.Table.from_pandas(pd.concat([frame[:7], frame]))[7:],
    "a batch": pa.RecordBatch.from_pandas,
    "a data set": lambda frame: pyarrow.dataset.dataset(pa.Table.from_pandas(frame).to_batches(50)),
    "a dict": lambda frame: frame.to_dict("list"),
    "records": lambda frame: [row.dropna().to_dict() for _, row in frame.iterrows()],
    "csv": lambda frame: frame.to_csv("new.csv", index=False) or "new.csv",
    "parquet": lambda frame: frame.to_parquet("new.parquet") or Path("new.parquet"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_scores_are_the_commands_bit_for_bit(model, kind):
    rows = click_table(700, seed=2)
    rows.loc[3, "user"] = "never seen"
    rows.to_csv("rows.csv", index=False)
    scores = model.predict(KINDS[kind](rows))
    assert scores.dtype == np.float32 and scores.flags.writeable
    assert np.array_equal(scores, command_scores(model.path, "rows.csv"))


def test_a_score_depends_on_its_row_alone(model, clicks):
    scores = model.predict(clicks)
    order = np.random.default_rng(0).permutation(len(clicks))
    assert np.array_equal(model.predict(clicks.iloc[order]), scores[order])
    assert np.array_equal(model.predict(clicks[5:6]), scores[5:6])
    assert np.array_equal(model.predict(clicks, overrides={"runner.threads": 3}), scores)
    assert model.predict(clicks[:0]).shape == model.predict([]).shape == (0,)
    assert model.predict(clicks[:4].assign(user=None, item=None, city=None, price=None)).size == 4


def test_lists_matrices_and_mixed_ids():
    random = np.random.default_rng(0)
    ids = [[7, "seven", 8.5, None][index] for index in random.integers(4, size=300)]
    tags = [[1, "x", 3][:length] for length in random.integers(1, 4, size=300)]
    vectors = random.normal(size=(300, 3)).round(2)
    columns = {"id": ids, "tags": tags, "v": vectors, "y": vectors[:, 0] > 0}
    features = [{"name": "id", "type": "id"}, {"name": "tags", "type": "ids"}]
    model = scull.fit(columns, "y", features=[*features, {"name": "v", "type": "vector"}], epochs=1)
    columns["tags"] = ["|".join(map(str, row)) for row in tags]
    columns["v"] = [",".join(map(str, row)) for row in vectors]
    pd.DataFrame(columns).to_csv("rows.csv", index=False)
    scores = model.predict({"id": ids, "tags": tags, "v": vectors})
    assert np.array_equal(scores, command_scores(model.path, "rows.csv"))


def test_intervals_and_periods_are_read_as_their_text(clicks):
    months = pd.period_range("2024-01", periods=3, freq="M").repeat(500)
    rows = clicks.assign(band=pd.cut(clicks.price, [0, 1, 2, 9]), month=months)
    model = scull.fit(rows, "click", features={"band": "id", "month": "id"}, epochs=1)
    rows.to_csv("rows.csv", index=False)
    assert np.array_equal(model.predict(rows), command_scores(model.path, "rows.csv"))
    assert len(set(model.predict(rows))) == 4 * 3


def test_metrics_are_the_commands_and_scikit_learns(model, clicks):
    clicks.to_csv("rows.csv", index=False)
    theirs = scull_json("eval", model.path, "rows.csv", "--group", "user", "--by", "city")
    metrics = scull.evaluate(model.path, clicks, group="user", by="city")
    assert (metrics, metrics.rows) == (theirs["metrics"], len(clicks))
    assert [vars(segment) for segment in metrics.segments] == theirs["segments"]
    scores = scull.predict(model, clicks)
    assert metrics["auc"] == pytest.approx(roc_auc_score(clicks.click, scores), abs=1e-9)
    assert metrics["logloss"] == pytest.approx(log_loss(clicks.click, scores), abs=1e-6)


def test_bad_tables_are_named(model, clicks):
    def failing():
        yield pa.RecordBatch.from_pandas(clicks)
        raise OSError("the database has gone")

    spoilt = clicks.astype({"price": object})
    spoilt.loc[41, "price"] = "cheap"
    schema = pa.Schema.from_pandas(clicks)
    for data, message in [
        (spoilt, r"^the table.*42.*'cheap'"),
        (clicks.drop(columns="item"), "^the table has no column 'item'"),
        (pl.from_pandas(clicks.user), "a single column"),
        (clicks.iloc[0], "a DataFrame is needed"),
        ({"user": ["a"], "item": []}, "differ in length"),
        ({"user": "a"}, "put the dict into a list"),
        (pa.RecordBatchReader.from_batches(schema, failing()), "the database has gone"),
    ]:
        with pytest.raises(scull.InputError, match=message):
            model.predict(data)
    assert model.evaluate(spoilt, overrides={"runner.max_bad_rows": 1}).rows_rejected == 1
    with pytest.raises(TypeError, match="ndarray, and must be a path"):
        model.predict(np.zeros((3, 4)))
    with pytest.raises(TypeError, match="folder or a glob"):
        model.predict(["a.csv", "b.csv"])


def test_tables_are_let_go(model, clicks):
    before = pa.total_allocated_bytes()
    model.predict(pa.table(clicks.to_dict("list") | {"city": ["Oslo"] * len(clicks)}))
    assert pa.total_allocated_bytes() == before


def test_a_saved_model_outlives_its_folder(model, clicks):
    model.save("first")
    loaded = scull.load("first")
    shutil.rmtree("first")
    scull.save(loaded, Path("a/second"))
    assert digest("a/second") == model.digest
    assert np.array_equal(loaded.predict(clicks), model.predict(clicks))
    assert np.array_equal(pickle.loads(pickle.dumps(loaded)).predict(clicks), model.predict(clicks))


def test_saving_replaces_nothing_but_a_saved_model(model, clicks):
    other = scull.fit(clicks, "click", model="fm", epochs=1, out="run")
    other.save("model")
    Path("model/notes.txt").write_text("mine")
    model.save("model")
    scull.load("model").save("model")
    assert digest("model") == model.digest and Path("model/notes.txt").read_text() == "mine"

    os.mkdir("app")
    Path("app/manifest.json").write_text("{}")
    for folder, message in (
        ("app", "in the way"),
        ("run", "training run"),
        ("run/0", "training run"),
    ):
        with pytest.raises(scull.InputError, match=message):
            model.save(folder)
    assert os.listdir("app") == ["manifest.json"] and digest("run") == other.digest


def test_a_damaged_model_does_not_load(model):
    model.save("model")
    weights = next(Path("model").glob("weights*"))
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    with pytest.raises(scull.InputError, match=weights.name):
        scull.load("model")


def test_models_of_earlier_formats_load_and_save():
    manifests = sorted((ROOT / "tests" / "fixtures").glob("format-[12]/**/manifest.json"))
    assert manifests
    for manifest in manifests:
        scull.save(manifest.parent, "copy")
        assert digest("copy") == digest(manifest.parent)


def test_threads_share_a_model(model):
    tables = [click_table(200, seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(model.predict, tables))
    assert np.array_equal(together, [model.predict(table) for table in tables])
