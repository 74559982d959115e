"""Follows the examples' pages, in a copy of the checkout and on fewer rows."""

import json
import re
import shutil
import sys
from pathlib import Path

import ascend_stand_ins
import pytest
from harness import SHARED, needs_shared
from manual import follows
from manual_inputs import read_rows

from bench.program import ROOT, SCULL, generate


@pytest.fixture
def checkout(project, monkeypatch):
    root = project.folder / "scull"
    made = shutil.ignore_patterns("train", "test", "__pycache__")
    for folder in ("examples", "bench"):
        shutil.copytree(ROOT / folder, root / folder, ignore=made)
    (root / "build").mkdir()
    (root / "build" / "bin").symlink_to(SCULL.parent)
    (root / "build" / "venv").symlink_to(sys.prefix)
    (project.folder / "shared").symlink_to(SHARED)
    monkeypatch.chdir(root)


@follows("examples/two_tower/README.md", commands="scull generate", header="category_pref")
def test_two_tower(checkout, reader, commands, header):
    """test_two_tower.py holds the model to the page's AUC, on all the rows."""
    _, generated, run = reader.run(commands, {"100000": 1000, "20000": 200})
    assert "best possible model has auc" in generated and "scored 200 rows" in run
    (file,) = Path("examples/two_tower/test").iterdir()
    assert file.read_text().splitlines()[0].split("\t") == header.text.split()


def put_few_rows_into(folder):
    generate(Path(folder, "train"), 200)
    generate(Path(folder, "test"), 30, seed=2)


@follows(
    "examples/ascend/README.md",
    script="examples/ascend/run build/ascend",
    on_device="kit/run.sh",
    last_row="scull eval",
)
def test_ascend_with_stand_ins(checkout, monkeypatch, reader, script, on_device, last_row):
    ascend_stand_ins.install("stand-ins", monkeypatch)
    put_few_rows_into("build/ascend")
    assert "atc --model=xdeepfm.onnx" in reader.run(script)[0]

    shutil.copytree("build/ascend/kit", "device/kit")
    shutil.move("build/ascend/xdeepfm.om", "device")
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir("device")
        reader.run(on_device)
    shutil.copytree("device/kit/results", "build/ascend/kit/results")
    assert "Ascend (ais_bench)" in reader.run(last_row)[0]


@needs_shared
@follows("examples/ascend/README.md", script="CONFIG=")
def test_ascend_with_the_stock_config(checkout, reader, script):
    Path("PaddleRec").symlink_to(SHARED / "paddlerec" / "2.x")
    put_few_rows_into("build/ascend-stock")
    assert "Verified on 30 rows" in reader.run(script)[0]


@follows("examples/movielens/README.md", script="examples/movielens/run", retrieve="scull retrieve")
def test_movielens(checkout, monkeypatch, reader, script, retrieve):
    users, films = range(1, 9), range(1, 71)
    files = {
        "u.item": [f"{film}|Film {film}||||{film % 2}|1" for film in films],
        "u.user": [f"{user}|{18 + user}|F|job{user % 4}|0" for user in users],
        "u.data": [f"{u}\t{film}\t{1 + film % 5}\t{film}" for u in users for film in films[u::4]],
    }
    folder = Path("path/to/ml-100k")
    folder.mkdir(parents=True)
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    assert len(re.findall(r"^0\.\d+ \d+,Film", reader.run(script)[0], re.M)) == 5

    monkeypatch.chdir("work")
    found = read_rows(reader.run(retrieve)[0])
    assert len(found) == 50 * len(users)
    assert {row["item"] for row in found[:50]} == set(
        json.loads(Path("candidates.json").read_text())
    )


@needs_shared
@follows("examples/book/README.md", commands="book_data")
def test_the_book(checkout, reader, commands):
    shorter = "sentiment.yaml -o runner.epochs=1 runner.report=false"
    _, run = reader.run(commands, {"sentiment.yaml": shorter})
    assert float(re.findall(r"scored .* accuracy ([\d.]+)", run)[-1]) > 0.6
    for config in Path("examples/book").glob("*.yaml"):
        data = re.search(r"train_data_dir: (.*)", config.read_text())[1]
        assert "fashion-mnist" in data or (config.parent / data).exists()
