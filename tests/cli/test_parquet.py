"""Parquet files, judged by CSV files of the same rows."""

import csv
import datetime
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import digest, scull, start_watched
from typed_columns import typed_columns

from bench.parquet import peak_megabytes
from bench.program import SCULL, scull_json

ROWS = 1500
FEATURES = [
    {"name": ["user", "city"], "type": "id"},
    {"name": "item", "type": "id", "hash_buckets": 50},
    {"name": "price", "type": "number", "transform": ["log1p", "standardise"]},
    {"name": "band", "column": "price", "type": "number", "buckets": 7},
    {"name": "tags", "type": "ids", "separator": "|"},
    {"name": "history", "type": "sequence", "separator": "|", "max_len": 3},
    {"name": "image", "type": "vector", "separator": "|"},
    {"type": "cross", "of": ["city", "band", "day"]},
]


def clicks(rows=ROWS):
    random = np.random.default_rng(3)

    def with_gaps(values):
        return [None if random.random() < 0.1 else value for value in values]

    def lists(make):
        return with_gaps([make(random.integers(5)).tolist() for _ in range(rows)])

    user = random.integers(40, size=rows)
    return pa.table(
        {
            "click": (random.random(rows) < 0.2 + 0.6 * (user % 2)).astype(int),
            "user": with_gaps(user.tolist()),
            "city": with_gaps(random.choice(["Oslo", "São Paulo", "北京", "a,b", "42"], rows)),
            "item": [f"item-{n}" for n in random.integers(900, size=rows)],
            "price": with_gaps(random.exponential(20, rows).round(2).tolist()),
            "tags": lists(lambda size: random.choice(["red", "new", "7"], size)),
            "history": lists(lambda size: random.integers(30, size=size)),
            "image": lists(lambda _: random.normal(size=3).round(3)),
            "day": np.sort(random.integers(1, 4, size=rows)),
        }
    )


def write_csv(table, path="rows.csv"):
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(table.column_names)
        for row in table.to_pylist():
            writer.writerow(
                "|".join(map(str, cell)) if isinstance(cell, list) else cell
                for cell in row.values()
            )
    return path


def configure(features=FEATURES, data=None, **runner):
    runner = {"train_batch_size": 64, "threads": 2, "report": False} | runner
    config = {"model": "fm", "data": {"label": "click", "features": features} | (data or {})}
    Path("config.yaml").write_text(json.dumps(config | {"runner": runner}))


def arguments(data, *overrides):
    out = f"runner.model_save_path=out-{Path(data).name}"
    return ["train", "-m", "config.yaml", "-o", f"runner.train_data_dir='{data}'", out, *overrides]


def trained(data, *overrides):
    return digest(scull_json(*arguments(data, *overrides))["model"])


@pytest.fixture
def table(project):
    configure()
    return clicks()


WRITERS = {
    "pyarrow": pq.write_table,
    "small groups": lambda t, p: pq.write_table(t, p, 97, compression="zstd", data_page_size=200),
    "plain pages": lambda t, p: pq.write_table(
        t.select(t.column_names[::-1]), p, use_dictionary=False, data_page_version="2.0"
    ),
    "polars": lambda t, p: pl.from_arrow(t).cast({"city": pl.Categorical}).write_parquet(p),
    "pandas": lambda t, p: t.to_pandas().astype({"city": "category"}).to_parquet(p, index=True),
}


def test_any_writers_file_gives_the_weights_that_csv_does(table):
    configure(epochs=2, valid_fraction=0.1)
    expected = trained(write_csv(table))
    for name, write in WRITERS.items():
        write(table, name)  # It is known by its content.
        assert trained(name) == expected, name


def test_every_command_agrees_with_csv(table):
    pq.write_table(table, "rows.parquet", 400)
    model = scull_json(*arguments(write_csv(table)))["model"]
    results = []
    for data in ("rows.csv", "rows.parquet"):
        checked = scull_json("check", *arguments(data)[1:])
        measured = scull_json("eval", model, data, "--by", "day", "--group", "user")
        kept = scull("predict", model, data, "--keep", "item", "city", "user").stdout
        results.append([checked["first_rows"], checked["slots"], measured["metrics"], kept])
    assert results[0] == results[1]
    pq.write_table(table.drop_columns("click"), "new.parquet")
    scored = list(
        csv.reader(io.StringIO(scull("predict", model, "new.parquet", "--keep", "tags").stdout))
    )
    assert [row[0] for row in scored[1:]] == [" ".join(t or []) for t in table["tags"].to_pylist()]
    assert [row[1] for row in scored] == [line.rsplit(",", 1)[1] for line in kept.splitlines()]


def test_init_takes_the_types_and_leaves_out_what_it_cannot_read(table):
    table = table.append_column("where", pa.array([{"x": n} for n in range(ROWS)]))
    pq.write_table(table, "rows.parquet")
    done = scull("init", "rows.parquet", "--label", "1", "--out", "new.yaml")
    assert "'where' holds structs, and is left out" in done.stderr
    slots = {s["name"]: s["type"] for s in scull_json("check", "-m", "new.yaml")["slots"]}
    expected = {"user": "id", "city": "id", "price": "number", "tags": "ids", "image": "vector"}
    assert slots.items() >= expected.items()
    assert scull_json("train", "-m", "new.yaml", "-o", "runner.epochs=4")["metrics"]["auc"] > 0.65


@pytest.mark.parametrize("missing", [None, ["127", "260", "-1.5", "NA"]])
def test_each_type_means_what_its_text_does(project, missing):
    columns, numbers = typed_columns()
    features = [{"name": list(columns), "type": "id"}]
    features += [{"name": f"{n}!", "column": n, "type": "number", "buckets": 3} for n in numbers]
    features += [
        {"name": f"{n}?", "column": n, "type": "number", "transform": "log1p"} for n in numbers
    ]
    configure(features, {"missing": missing} if missing else {})
    labels = {"click": [1, 0, 0, 1] * 40}
    arrays = {name: pa.concat_arrays([array] * 40) for name, (array, _) in columns.items()}
    pq.write_table(pa.table(labels | arrays), "rows.parquet")
    cells = {
        name: pa.array([None if cell is None else str(cell) for cell in texts] * 40, "string")
        for name, (_, texts) in columns.items()
    }
    write_csv(pa.table(labels | cells))
    rows = [
        scull_json("check", *arguments(d)[1:])["first_rows"] for d in ("rows.csv", "rows.parquet")
    ]
    assert rows[0] == rows[1]
    assert trained("rows.parquet") == trained("rows.csv")


@pytest.mark.parametrize("seed", range(3))
def test_drawn_texts_and_gaps_give_the_keys_of_csv(project, seed):
    """Each way of storing them has a quick path of its own."""
    random = np.random.default_rng(seed)
    texts = [
        "".join(random.choice(list("0123456789 .a-é"), random.integers(12))) for _ in range(400)
    ]
    drawn = [None if random.random() < 0.3 else texts[n] for n in random.integers(400, size=9001)]
    whole = pa.array(random.integers(-3, 50, 9001), mask=random.random(9001) < 0.3)
    rows = pa.table({"click": random.integers(2, size=9001), "a": drawn, "b": drawn, "c": whole})
    configure([{"name": ["a", "b", "c"], "type": "id"}], threads=3)
    pq.write_table(rows, "rows.parquet", int(random.integers(500, 5000)), use_dictionary=["a"])
    assert trained("rows.parquet") == trained(write_csv(rows))


_SPARK = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").config(map={
    "spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}).getOrCreate()
rows = spark.read.parquet("rows.parquet")
rows.write.partitionBy("day", "city").option("maxRecordsPerFile", 60).parquet("parts")
spark.stop()
"""


def test_a_folder_that_spark_wrote(table):
    seen = [datetime.datetime(2024, 5, 1) + datetime.timedelta(minutes=n) for n in range(ROWS)]
    table = table.append_column("seen", pa.array(seen, pa.timestamp("us", "UTC")))
    table = table.append_column("row", pa.array(range(ROWS)))
    cities = [{"北京": "x/y=1:%", "São Paulo": "S P"}.get(c, c) for c in table["city"].to_pylist()]
    table = table.set_column(2, "city", pa.array(cities))
    pq.write_table(table, "rows.parquet")
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    spark = [sys.executable, "-c", _SPARK]
    subprocess.run(spark, env=environment, check=True, capture_output=True, timeout=280)
    assert Path("parts/_SUCCESS").exists()

    configure(valid_time_column="seen", valid_from="2024-05-01 20:00:00")
    result = scull_json(*arguments("parts"))
    assert result["rows"] == 1200
    kept = scull("predict", result["model"], "parts", "--keep", "row", "day", "city").stdout
    kept = pd.read_csv(io.StringIO(kept), dtype={"city": str})
    assert sorted(kept["row"]) == list(range(ROWS))
    in_sparks_order = table.take(kept["row"].to_numpy())
    assert kept["city"].fillna("").tolist() == [
        c or "" for c in in_sparks_order["city"].to_pylist()
    ]
    assert trained(write_csv(in_sparks_order)) == digest(result["model"])


def test_parts_may_differ_be_empty_and_have_side_files(table):
    Path("parts").mkdir()
    pq.write_table(table.slice(0, 0).select([]), "parts/0.parquet")
    pq.write_table(table.slice(0, 700), "parts/1.parquet")
    Path("parts/2.parquet").touch()
    rest = table.slice(700)
    rest = rest.set_column(1, "user", rest["user"].cast("string"))
    pq.write_table(rest.select(rest.column_names[::-1]), "parts/3.parquet")
    for name in ("_SUCCESS", "_committed_1", "_metadata", ".1.parquet.crc"):
        Path("parts", name).write_text("x")
    assert trained("parts") == trained("parts/*.parquet") == trained(write_csv(table))


def test_bad_rows_are_named_or_skipped_as_in_csv(table):
    prices, users = table["price"].to_pylist(), table["user"].cast("float64").to_pylist()
    prices[700], users[900] = float("inf"), 1.23457e18
    table = table.set_column(4, "price", pa.array(prices)).set_column(1, "user", pa.array(users))
    pq.write_table(table, "rows.parquet", 300)
    assert (
        "rows.parquet: row 701: column 'price'"
        in scull(*arguments("rows.parquet"), status=2).stderr
    )
    result = scull_json(*arguments("rows.parquet", "runner.max_bad_rows=2"))
    assert (result["rows"], result["rows_rejected"]) == (ROWS - 2, 2)
    assert digest(result["model"]) == trained(write_csv(table), "runner.max_bad_rows=2")
    pq.write_table(table.slice(800), "late.parquet")
    assert "row 101: column 'user'" in scull(*arguments("late.parquet"), status=2).stderr


def test_what_cannot_be_read_says_why(table):
    pq.write_table(table, "good.parquet", write_page_checksum=True, compression="none")
    good = Path("good.parquet").read_bytes()
    Path("cut.parquet").write_bytes(good[:-100])
    Path("text.parquet").write_text("click,user\n1,2\n")
    Path("footer.parquet").write_bytes(good[:-600] + bytes(592) + good[-8:])
    Path("flipped.parquet").write_bytes(good.replace(b"item-1", b"item-2", 1))
    pq.write_table(table.drop_columns("city"), "narrow.parquet")
    pq.write_table(table.set_column(1, "user", table["history"]), "lists.parquet")
    pq.write_table(table.set_column(1, "user", pa.array([{"id": 1}] * ROWS)), "structs.parquet")
    pq.write_table(table.slice(0, 0), "empty.parquet")
    for name, words in {
        "cut": "is cut short",
        "text": "is not a Parquet file",
        "footer": "is damaged",
        "flipped": "is damaged",
        "narrow": "has no column 'city'",
        "lists": "where one is needed",
        "structs": "the column 'user' holds structs",
        "empty": "there is no row",
    }.items():
        message = scull(*arguments(f"{name}.parquet"), status=2).stderr.splitlines()[-1]
        assert f"{name}.parquet" in message and words in message
    no_python = os.environ | {"SCULL_PYTHON": "/nowhere"}
    assert "needs Python" in scull(*arguments("good.parquet"), status=2, env=no_python).stderr
    model = scull_json(*arguments("good.parquet"))["model"]
    with open("good.parquet") as file:
        assert "a pipe" in scull("predict", model, "-", stdin=file, status=2).stderr


def test_no_damage_passes_for_fewer_rows(table):
    pq.write_table(table, "good.parquet", 500)
    model = scull_json(*arguments("good.parquet"))["model"]
    good = Path("good.parquet").read_bytes()
    footer_bytes = int.from_bytes(good[-8:-4], "little")
    random = np.random.default_rng(0)
    for attempt in range(16):
        damaged = bytearray(good)
        for place in random.integers(1, footer_bytes if attempt % 2 else len(good), 3):
            damaged[-place] ^= 1 << random.integers(8)
        Path("bad.parquet").write_bytes(damaged)
        done = subprocess.run([SCULL, "predict", model, "bad.parquet"], capture_output=True)
        assert done.returncode == 2 or done.stdout.count(b"\n") == ROWS + 1, done.stderr
        assert b"Traceback" not in done.stderr

    # The footer's counts, as zigzag varints, are made to agree on a row that no page holds.
    body, footer = good[: -footer_bytes - 8], good[-footer_bytes - 8 :]
    footer = b"\x16\xea\x07".join(footer.rsplit(b"\x16\xe8\x07", 1))
    for counts in (footer, footer.replace(b"\x16\xb8\x17", b"\x16\xba\x17", 1)):
        Path("bad.parquet").write_bytes(body + counts)
        assert pq.read_metadata("bad.parquet").row_group(2).num_rows == 501
        assert "damaged" in scull("predict", model, "bad.parquet", status=2).stderr
    assert pq.read_metadata("bad.parquet").num_rows == ROWS + 1


def workers_of(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return [c for c in children if b"parquet" in Path(f"/proc/{c}/cmdline").read_bytes()]


@pytest.mark.parametrize("shuffle", ["runner.shuffle=false", "runner.shuffle_window=333"])
def test_a_killed_run_resumes_within_a_row_group(table, shuffle):
    configure(train_batch_size=8, checkpoint_every_steps=23, epochs=2)
    pq.write_table(table, "rows.parquet", 410)
    for step in ("epoch: 0, batch_id: 70", "epoch: 1, batch_id: 30"):
        with start_watched(*arguments("rows.parquet", shuffle)) as process:
            assert any(step in line for line in process.stderr)
            process.kill()
    result = scull_json(*arguments("rows.parquet", shuffle))
    assert 0 < result["rows"] < ROWS
    assert digest(result["model"]) == trained(write_csv(table), shuffle)


def test_a_killed_worker_is_no_short_success(table):
    configure(train_batch_size=8, shuffle=False)
    Path("parts").mkdir()
    for part in range(2):
        pq.write_table(table, f"parts/{part}.parquet")
    with start_watched(*arguments("parts")) as process:
        assert any("batch_id: 3" in line for line in process.stderr)
        for worker in workers_of(process):
            os.kill(worker, signal.SIGKILL)
        log = process.communicate(timeout=60)[1]
    assert process.returncode == 2
    assert "0.parquet" in log and "SIGKILL" in log


@pytest.mark.unsanitized
def test_memory_does_not_grow_with_the_file(project):
    """Even where all the rows are in one row group."""
    configure(
        [{"name": "a", "type": "id", "hash_buckets": 10}], train_batch_size=4096, shuffle=False
    )
    random, peaks = np.random.default_rng(0), []
    for rows in (500_000, 2_000_000):
        texts = pa.py_buffer(random.integers(97, 123, 64 * rows, np.uint8))
        column = pa.FixedSizeBinaryArray.from_buffers(pa.binary(64), rows, [None, texts])
        table = pa.table({"click": np.arange(rows) % 2, "a": column.cast("binary")})
        pq.write_table(table, f"{rows}.parquet", rows)
        with start_watched(*arguments(f"{rows}.parquet")) as process:
            peaks.append(max(peak_megabytes(process.pid) for _ in process.stderr))
        assert process.returncode == 0
    assert peaks[1] - peaks[0] < 20  # The file has grown by 100 MB.
