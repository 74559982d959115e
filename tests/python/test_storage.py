"""The package on remote paths, and on tables of every type."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import digest
from remote_servers import PASSWORD, USER, Hadoop, new_bucket, s3_server
from typed_columns import typed_columns

import scull

pytestmark = pytest.mark.hosted


def test_slices_of_every_type_give_the_weights_of_their_texts():
    columns, numbers = typed_columns()
    features = [{"name": list(columns), "type": "id"}]
    features += [{"name": f"{n}!", "column": n, "type": "number", "buckets": 3} for n in numbers]
    arrays = {name: pa.concat_arrays([array] * 60) for name, (array, _) in columns.items()}
    texts = {
        name: pa.array([None if cell is None else str(cell) for cell in cells] * 60, "string")
        for name, (_, cells) in columns.items()
    }
    for name, table in (("typed", arrays), ("texts", texts)):
        whole = pa.table(table | {"click": [1, 0, 0] * 80})
        sliced = pa.concat_tables([whole.slice(3, 131), whole.slice(141, 1), whole.slice(157)])
        scull.fit(sliced, "click", features=features, model="fm", epochs=1, threads=2, out=name)
    assert digest("typed") == digest("texts")


def test_each_call_sees_s3_as_it_is_now(model, clicks, monkeypatch):
    with s3_server() as port, new_bucket(port, monkeypatch) as bucket:
        rows = f"{bucket.url}/rows.parquet"
        pq.write_table(pa.table(clicks), "rows.parquet", filesystem=bucket.files)
        fitted = scull.fit(rows, "click", epochs=1, threads=1, out=f"{bucket.url}/run")
        assert not any("lock." in key for key in bucket.keys("run"))
        for saved in (fitted, model):
            saved.save(f"{bucket.url}/model")
            scores = scull.load(f"{bucket.url}/model").predict(rows)
            np.testing.assert_array_equal(scores, saved.predict(clicks))
        pq.write_table(pa.table(clicks[:7]), "rows.parquet", filesystem=bucket.files)
        np.testing.assert_array_equal(model.predict(rows), scores[:7])


def test_hadoops_account_serves_each_call_and_stays_secret(clicks, tmp_path, monkeypatch):
    hadoop = Hadoop(tmp_path / "hadoop")
    monkeypatch.setenv("HADOOP_HOME", str(hadoop.home))
    clicks.to_csv(hadoop.disk / "rows.csv", index=False)
    keys = {"runner.fs_name": "hdfs://localhost", "runner.fs_ugi": f"{USER},{PASSWORD}"}
    model = scull.fit("hdfs:/rows.csv", "click", epochs=1, overrides=keys)
    scull.fit(clicks, "click", epochs=1)  # The process then has no account, but the model has.
    model.save("hdfs:/model")
    assert {call.partition(":")[0] for call in hadoop.take_calls()} == {USER}
    assert b"w0rd" not in pickle.dumps(model)

    loaded = scull.load("hdfs:/model", overrides=keys)
    np.testing.assert_array_equal(loaded.predict(clicks), model.predict(clicks))
    assert "w0rd" not in repr(loaded)
    assert [call.partition(":")[0] for call in hadoop.take_calls()] == [USER, USER]
