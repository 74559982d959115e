"""libscull_c, as it is installed and as programs call it. `scull predict` is the judge."""

import ctypes
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from c_library import (
    BUILD,
    KINDS,
    CModel,
    Refusal,
    Rows,
    check,
    criteo_raw,
    criteo_slots,
    declared_lists,
    every_feature,
    library,
    trained,
)

from bench.program import ROOT

pytestmark = pytest.mark.hosted


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", BUILD, "--component", "embedding", "--prefix", folder)
    return folder


def test_the_library_exports_its_header_and_nothing_else(prefix):
    [shared] = prefix.glob("lib*/libscull_c.so")
    declared = re.findall(r"SCULL_API [^(]*?(\w+)\(", (prefix / "include/scull.h").read_text())
    listed = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", shared)
    assert set(listed.split()) == set(declared) - {"__attribute__"}
    assert not re.search("protobuf|onnx|python", output_of("objdump", "-p", shared))


def test_the_example_builds_and_scores(project, prefix):
    [folder] = prefix.glob("lib*")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{prefix}/include"]
    linking = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lscull_c"]
    output_of("cc", *flags, ROOT / "examples/c_scoring/score.c", *linking, "-o", "score")
    _, expected = trained(project, every_feature)
    text = Path("new.txt").read_text()
    scores = np.array(output_of("./score", "out", input=text).split(), np.float32)
    np.testing.assert_array_equal(scores, expected.ravel())
    bad = text.replace("1e-3", "1e-3 4", 1)
    done = subprocess.run(["./score", "out"], input=bad, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "line 2: row 1: column 'image': the vector has 4 values" in done.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_scores_equal_predicts(project, kind):
    rows, expected = trained(project, kind)
    assert len(np.unique(expected)) > len(rows) / 2
    model = CModel("out")
    assert set(model.columns) <= set(rows[0])
    nulls = [{name: cell or None for name, cell in row.items()} for row in rows]
    forms = [
        model.score(rows),
        model.score(Rows.of(nulls, reversed(model.columns))),
        model.score(Rows.of(rows, model.columns, named=False)),
        np.vstack([model.score([row]) for row in rows]),
    ]
    for scores in forms:
        np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-6)


def test_items_may_be_ended_instead_of_separated(project):
    rows, expected = trained(project, every_feature)
    for row in rows:
        for name, separator in (("history", "|"), ("tags", "|"), ("image", " ")):
            row[name] = "".join(f"{item}\x1f" for item in row[name].split(separator) if item)
        row["USER"] = f" {row.pop('user')}\n"
    np.testing.assert_array_equal(CModel("out").score(rows), expected)


@pytest.mark.parametrize("kind", [every_feature, declared_lists])
def test_many_threads_share_a_model(project, kind):
    rows, expected = trained(project, kind)
    model = CModel("out")
    column = model.columns[-1] if kind is declared_lists else "age"

    def work(seed):
        chance = random.Random(seed)
        starts = [chance.randrange(len(rows)) for _ in range(8)]
        spans = [slice(start, start + chance.choice([1, 7, 300])) for start in starts]
        calls = [(Rows.of(rows[span]), expected[span]) for span in spans]
        bad = Rows.of([rows[0]] * seed + [rows[0] | {column: f"word{seed}"}])
        for _ in range(30):
            for given, wanted in calls:
                assert np.abs(model.score(given) - wanted).max() <= 1e-6
            # Each thread has its own message.
            with pytest.raises(Refusal, match=f"2: row {seed + 1}: .*word{seed}"):
                model.score(bad)

    with ThreadPoolExecutor(12) as pool:  # ctypes lets go of the interpreter's lock during a call.
        list(pool.map(work, range(24)))


@pytest.mark.parametrize(
    ("kind", "cells", "message"),
    [
        (criteo_slots, {"2": "300"}, "outside the table"),
        (criteo_slots, {"2": "1 3:2"}, "it has 2 values and must have 1"),
        (criteo_slots, {"dense_feature": "3e38 3e38 3e38"}, "overflows the model"),
        (criteo_slots, dict.fromkeys([*"123456", "dense_feature"]), "all of its cells are empty"),
        (criteo_raw, {"C1": "a\tb"}, "has a tab"),
        (declared_lists, {"tags": "1 " * 4097}, "the limit is 4096"),
        (every_feature, {"age": "old"}, "column 'age': 'old' is not a number"),
        (every_feature, {"user": "a\x1fb"}, "where one is needed"),
    ],
)
def test_a_bad_row_is_named_and_harms_nothing(project, kind, cells, message):
    rows, expected = trained(project, kind)
    model = CModel("out")
    with pytest.raises(Refusal, match=f"2: row 300.*{message}"):
        model.score([rows[0]] * 299 + [rows[0] | cells, rows[0]])
    np.testing.assert_allclose(model.score(rows), expected, rtol=0, atol=1e-6)


def test_wrong_arguments_are_errors(project):
    rows, _ = trained(project, criteo_slots)
    model, c = CModel("out"), library()
    assert model.score(Rows.of([], model.columns)).size == 0
    good, room = Rows.of(rows[:1]), (ctypes.c_float * 1)()
    calls = {
        "path is null": lambda: check(c.scull_load(None, ctypes.byref(ctypes.c_void_p()))),
        "model is null": lambda: check(c.scull_score(None, ctypes.byref(good), room)),
        "rows is null": lambda: check(c.scull_score(model.handle, None, room)),
        "scores is null": lambda: check(c.scull_score(model.handle, ctypes.byref(good), None)),
        "cells is null": lambda: model.score(Rows(good.columns, good.column_count, None, 1)),
        "columns is null": lambda: model.score(Rows.of(rows, [*model.columns, None])),
        "no column '6'": lambda: model.score(Rows.of(rows, model.columns[:-1])),
        "the model's 7 columns": lambda: model.score(Rows.of(rows, "12", named=False)),
        "no such saved model": lambda: CModel("nowhere"),
        "must name a file": lambda: CModel(""),
    }
    for message, call in calls.items():
        with pytest.raises(Refusal, match=f"2: .*{message}"):
            call()
    weights = Path("out/0/weights.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    with pytest.raises(Refusal, match=r"2: .*weights\.safetensors"):
        CModel("out")
