"""Follows the README, and the pages on scoring, exporting and serving."""

import json
import re
import shlex
from pathlib import Path

import ascend_stand_ins
import numpy as np
import onnx
import pytest
from harness import SHARED, needs_shared, scores_of, scull, slot_lines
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

from bench.program import ROOT, SCULL, scull_json


def assert_scores(scores, rows):
    """They are those of `scull predict`."""
    write_rows("asked.csv", rows)
    expected = scores_of("output", "asked.csv")
    np.testing.assert_allclose(np.array(scores, float).ravel(), expected, rtol=0, atol=1e-5)


@follows("README.md", commands="scull init", python="scull.fit")
@pytest.mark.hosted
def test_the_readme(reader, commands, python):
    write_clicks()
    _, checked, _, measured, _, exported, _, described = reader.run(commands)
    assert "First rows" in checked and "Verified on 100 rows" in exported
    assert float(re.search(r" auc ([\d.]+)", measured)[1]) > 0.7
    assert Path("output/report.html").exists() and Path("model.onnx").exists()
    assert {"user", "item"} <= {one["name"] for one in json.loads(described)["inputs"]}
    scores = read_rows(Path("scores.csv").read_text())
    assert [row["id"] for row in scores] == [f"row2-{number}" for number in range(10)]

    from_python = reader.python(python.text, "result = scores.tolist()")
    assert np.float32(from_python).tolist() == np.float32([row["score"] for row in scores]).tolist()


@needs_shared
@follows("README.md", command="PaddleRec/models")
def test_the_readmes_stock_config(reader, command):
    Path("PaddleRec").symlink_to(SHARED / "paddlerec" / "2.x")
    assert "scored 80 rows" in reader.run(command)[0]


@follows("docs/commands.md", segments="--group user", timing="scull bench")
def test_eval_and_bench(reader, segments, timing):
    train_on_clicks()
    (printed,) = reader.run(segments)
    assert "group_auc" in printed
    assert re.findall(r"^  '(\w+)' =", printed, re.M) == ["country"] * 2 + ["device"] * 2
    assert "p99" in reader.run(timing)[0]


def train_on_slots(project):
    project.set_up("deepfm", model_save_path="output").json("train")
    Path("test.txt").write_text("".join(slot_lines(30, seed=1)))


@follows("docs/commands.md", predict="--score-name", generate="scull generate")
def test_predict_and_generate(project, reader, predict, generate):
    train_on_slots(project)
    Path("new.txt").write_text(
        "".join(f"ins_id:r{n} {line}" for n, line in enumerate(slot_lines(3)))
    )
    reader.run(predict)
    rows = read_rows(Path("scores.csv").read_text())
    assert [row["ins_id"] for row in rows] == ["r0", "r1", "r2"]
    assert [float(row["p"]) for row in rows] == scores_of("output", "new.txt").tolist()

    reader.run(generate)
    assert Path("train/generated-criteo-slot.txt").read_text().count("\n") == 10000


@follows(
    "docs/export.md",
    plain="scull export output --onnx model.onnx",
    verify="--verify test.txt",
    scoring="scull eval model.onnx",
)
def test_exporting(project, reader, plain, verify, scoring):
    train_on_slots(project)
    reader.run(plain)
    first = Path("model.onnx").read_bytes()
    assert "Verified on 30 rows" in reader.run(verify)[0]
    assert Path("model.onnx").read_bytes() == first
    measured, timed = reader.run(scoring)
    assert f"auc {scull_json('eval', 'output', 'test.txt')['metrics']['auc']:.6f}" in measured
    assert "p99" in timed


@follows("docs/export.md", command="--quantize int8")
def test_smaller_tables(reader, command):
    train_on_clicks()
    assert "AUC" in reader.run(command)[0].upper()
    types = {tensor.data_type for tensor in onnx.load("model.onnx").graph.initializer}
    assert onnx.TensorProto.INT8 in types


@follows("docs/ascend.md", commands="--verify-kit", atc="atc --model", warning="reaches 70000")
def test_ascend_with_stand_ins(project, monkeypatch, reader, commands, atc, warning):
    arguments = ascend_stand_ins.install("stand-ins", monkeypatch)
    sizes = {"sparse_inputs_slots": 3, "dense_input_dim": 13}
    project.set_up("xdeepfm", hyper_parameters=sizes, model_save_path="output").json("train")
    lines = slot_lines(20, seed=1, ids=2, numbers=13)
    Path("test").mkdir()
    Path("test/part").write_text("".join(lines))
    assert "Ascend (ais_bench)" in reader.run(commands)[2]
    shown = shlex.split(atc.text.replace("...", "sparse_inputs_1:1,1"))
    assert shown[1:] == json.loads(arguments.read_text())

    Path("test/part").write_text("".join([*lines, re.sub(r"[\d.]+$", "70000", lines[0])]))
    reader.type(commands.parts()[0].replace("kit kit", "kit another"))
    assert warning.text.strip() in reader.log


@follows("docs/serving.md", serve="scull serve", request="curl")
def test_serving(reader, serve, request):
    train_on_clicks("user", "history", "item", "price")
    reader.run(serve)
    answer = json.loads(reader.run(request)[0])
    candidates = [("i1", 3.5), ("i2", ""), ("i9", 12)]
    rows = [{"user": "ann", "history": "i7|i3", "item": i, "price": p} for i, p in candidates]
    assert_scores(answer["outputs"][0]["data"], rows)
    assert answer["outputs"][0]["shape"] == [3, 1] and answer["model_version"] == "1"


@follows("docs/retrieval.md", commands="scull index", serve="scull serve")
def test_retrieval(reader, commands, serve):
    write_clicks()
    sides = {"user_features": ["user"], "item_features": ["item"]}
    save_config(click_config("user", "item"), {"model": "two_tower", "hyper_parameters": sides})
    quietly("train")
    write_rows("items.csv", [{"item": f"i{number}"} for number in range(60)])
    write_rows("users.csv", [{"user": "ann", "seen": "i0|i2"}, {"user": "bo", "seen": ""}])
    found = read_rows(reader.run(commands)[1])
    assert [row["user"] for row in found] == ["ann"] * 50 + ["bo"] * 50
    assert not {"i0", "i2"} & {row["item"] for row in found[:50]}

    reader.run(serve)
    body = {"inputs": [{"name": "user", "datatype": "BYTES", "shape": [1], "data": ["bo"]}]}
    curl = f"curl localhost:8000/v2/models/shop-retrieve/infer --json '{json.dumps(body)}'"
    items = json.loads(reader.type(curl))["outputs"][0]["data"]
    assert items == [row["item"] for row in found[50:60]]


ROWS = [
    {"user": "ann", "tags": "red|large", "price": 3.5},
    {"user": "bo", "tags": "", "price": ""},
]
C_PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
%s
static void die(const char* message) { fputs(message, stderr); exit(1); }
static void bind_input(const char* name, int type, const void* shape, const void* data) {
  if (shape && data) printf("%%s ", name);
  (void)type;
}
static void run(void) { puts(""); }
int main(void) {
%s
%s
  printf("%%.9g %%.9g", scores[0], scores[1]);
}
"""


@follows("docs/embedding.md", scoring="scull_score(", encoding="scull_encode(", python="Encoder(")
@pytest.mark.hosted
def test_embedding(reader, scoring, encoding, python):
    train_on_clicks("user", "tags", "price")
    scull("export", "output", "--onnx", "model.onnx")
    assert_scores(reader.python(python.text, "result = scores.tolist()"), ROWS)

    include, statements = scoring.text.split("\n", 1)
    Path("main.c").write_text(C_PROGRAM % (include, statements, encoding.text))
    header, library = (
        shlex.quote(str(folder)) for folder in (ROOT / "src/scull/capi", SCULL.parents[1] / "lib")
    )
    folders = f"-I{header} -L{library} -Wl,-rpath,{library}"
    reader.type(f"cc -Wall -Werror main.c {folders} {span_with('docs/embedding.md', '-lscull')}")
    inputs, scores = reader.type("./a.out").splitlines()
    assert inputs.split() == ["user", "tags", "price"]
    assert_scores(scores.split(), ROWS)


@follows("docs/gpu.md", commands="runner.device=gpu")
def test_gpus_in_their_host_form(monkeypatch, reader, commands):
    monkeypatch.setenv("SCULL_CUDA_MODULE", str(SCULL.parents[1] / "tests/libhost_form.so"))
    write_clicks()
    save_config(click_config())
    scores = read_rows(reader.run(commands)[-1])
    assert_scores([row["score"] for row in scores], click_rows(10, seed=2))
