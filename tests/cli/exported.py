"""Holds an exported file to ONNX's checker and ONNX Runtime. Its inputs are made as the manual
describes them, without Scull's encoder."""

import numpy as np
import onnx
import onnxruntime

from bench.program import scull_json

ROWS = 512
TOLERANCE = 1e-5
PADDING = -1


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def check(path):
    """Returns the file's graph."""
    onnx.checker.check_model(path, full_check=True)
    model = onnx.load(path, load_external_data=False)
    assert [entry.domain for entry in model.opset_import] == [""]
    graph = model.graph
    assert graph.output[0].name == "score"
    constants = {constant.name for constant in graph.initializer}
    assert constants <= {name for node in graph.node for name in node.input}
    unfolded = [node.name for node in graph.node if set(node.input) <= constants]
    assert not unfolded
    return graph


def export(*flags, model="out", path="model.onnx"):
    result = scull_json("export", model, "--onnx", path, "--threads", 1, *flags)
    check(path)
    return result


def padded(lists, width=None, fill=PADDING):
    """Without a width, as wide as the longest. A longer list keeps its end."""
    width = width or max(1, *map(len, lists))
    return np.array([[*row[-width:], *[fill] * (width - len(row))] for row in lists])


def inputs_for(session, columns, rows):
    """`columns` has, for each input, a list of values per row."""
    inputs = {}
    for port in session.get_inputs():
        width = port.shape[1] if isinstance(port.shape[1], int) else None
        has_ids = port.type == "tensor(int64)"
        values = padded(columns[port.name][rows], width, PADDING if has_ids else 0)
        inputs[port.name] = values.astype(np.int64 if has_ids else np.float32)
    return inputs


def assert_agrees(columns, expected, path="model.onnx", sizes=(1, 7, ROWS), tolerance=TOLERANCE):
    assert len(expected) == ROWS
    # Scores that hardly differ would agree whatever the file computed.
    assert expected.std(0).min() > 100 * TOLERANCE
    session = session_of(path)
    for size in sizes:
        for begin in range(0, min(20 * size, ROWS - size + 1), size):
            rows = slice(begin, begin + size)
            scores = session.run(None, inputs_for(session, columns, rows))[0]
            np.testing.assert_allclose(scores, expected[rows], rtol=0, atol=tolerance)
            assert scores.shape == expected[rows].shape


def slot_columns(path):
    """By slot name. A slot that a line lacks holds the padding id, 0."""
    rows = [[token.split(":") for token in line.split()] for line in path.read_text().splitlines()]
    names = {name for row in rows for name, _ in row}
    return {n: [[float(v) for name, v in row if name == n] or [0] for row in rows] for n in names}


def as_criteo(columns):
    ids = {f"sparse_inputs_{int(name) - 1}": v for name, v in columns.items() if name.isdigit()}
    return columns | ids | {"dense_inputs": columns.get("dense_feature")}
