"""The encoder in an exported file, from Python through scull.h, with ONNX Runtime behind it."""

import importlib.util
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow
import pytest
from c_library import KINDS, LIBRARY, criteo_slots, declared_lists, every_feature, simnet, trained
from harness import scull

from bench.program import ROOT

pytestmark = pytest.mark.hosted


@pytest.fixture
def encoding(monkeypatch):
    """The module by itself, as on a machine that has only that file and the library."""
    monkeypatch.setenv("SCULL_LIBRARY", str(LIBRARY))
    spec = importlib.util.spec_from_file_location("encoding", ROOT / "python/scull/encoding.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    yield module
    module._library().scull_on_warning(None)  # The handler goes with the module.


def export(*flags):
    scull("export", "out", "--onnx", "model.onnx", *flags)
    return onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])


@pytest.mark.filterwarnings("ignore:.*lists longer than any in training")
@pytest.mark.parametrize("kind", KINDS)
def test_encoded_rows_score_as_predict_does(project, encoding, kind):
    rows, expected = trained(project, kind)
    session = export(*(["--max-len", 70] if kind in (declared_lists, simnet) else []))
    encoder = encoding.Encoder("model.onnx")
    inputs = encoder.encode(rows)
    assert list(inputs) == [given.name for given in session.get_inputs()]
    np.testing.assert_allclose(session.run(["score"], inputs)[0], expected, rtol=0, atol=1e-5)
    one = session.run(["score"], encoder.encode(rows[7:8]))[0]
    np.testing.assert_allclose(one, expected[7:8], rtol=0, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*lists longer than any in training")
def test_values_may_have_types_and_come_by_column(project, encoding):
    rows, _ = trained(project, every_feature)
    export()
    encoder = encoding.Encoder(Path("model.onnx"))
    typed = {name: [row[name] for row in rows] for name in encoder.columns}
    typed["shop"], typed["age"] = (np.array(typed[name], np.int64) for name in ("shop", "age"))
    typed["price"] = np.array([price or "nan" for price in typed["price"]], float)
    typed["history"] = [items.split("|") if items else [] for items in typed["history"]]
    typed["image"] = [[float(x) for x in image.split()] for image in typed["image"]]
    table = pyarrow.table(typed)
    pairs = [[tag.split(":") for tag in tags.split("|") if tag] for tags in typed["tags"]]
    typed["tags"] = [{tag: float(weight) for tag, weight in row} for row in pairs]
    for data in (typed, table):
        np.testing.assert_equal(encoder.encode(data), encoder.encode(rows))


def test_criteo_rows_get_the_deployed_names_and_fill_a_fixed_batch(project, encoding):
    rows, expected = trained(project, criteo_slots)
    session = export("--batch", 4)
    encoder = encoding.Encoder("model.onnx")
    inputs = encoder.encode(rows[:3])
    assert encoder.batch == 4
    assert list(inputs) == [*(f"sparse_inputs_{n}" for n in range(6)), "dense_inputs"]
    scores = session.run(["score"], inputs)[0]
    np.testing.assert_allclose(scores, expected[[0, 1, 2, 2]], rtol=0, atol=1e-5)

    columns = {name: [rows[0][name]] for name in encoder.columns}
    for data, message in [
        (rows[:5], "exported for batches of 4"),
        ([], "no row to encode"),
        ([rows[0], rows[0] | {"2": 300}], "row 2: .*outside the table"),
        ([rows[0], {"1": 1}], "row 2 has no 'dense_feature'"),
        ({"1": [1]}, "no column 'dense_feature'"),
        (columns | {"1": [1, 2]}, "from 1 to 2 values"),
        (columns | {"1": "1"}, "a value for each row"),
        (columns | {"1": ["1\0"]}, "a byte 0x00"),
    ]:
        with pytest.raises(ValueError, match=message):
            encoder.encode(data)
    for path in ("nowhere.onnx", "data.txt"):
        with pytest.raises(ValueError, match=path):
            encoding.Encoder(path)


def test_warnings_become_pythons(project, encoding):
    rows = every_feature(project)
    # Each warning comes once in a process, so this feature has a name of its own.
    for path in (project.config, project.data):
        path.write_text(path.read_text().replace("history", "visits"))
    project.run("train")
    export()
    with pytest.warns(UserWarning, match="'visits' has lists longer"):
        encoding.Encoder("model.onnx").encode([rows[0] | {"visits": ["i1"] * 99}])
