"""nfm, afm, pnn and fibinet on Criteo's slots, with PyTorch as their judge."""

import numpy as np
import pytest
import torch
from harness import scores_of
from safetensors.numpy import load_file, save_file
from twin_checks import OPTIMIZER, assert_close, first_weights

from bench.twins.common import read_slots
from bench.twins.interactions import TABLE_RATE, OnCriteo

VARIANTS = [
    ("nfm", {}),
    ("afm", {"hidden1_attention_size": 7}),
    ("pnn", {"deep_input_size": 11}),
    ("pnn", {"deep_input_size": 11, "use_inner_product": False}),
    *(
        ("fibinet", {"bilinear_type": kind, "reduction_ratio": 1, "dropout_rate": 0})
        for kind in ("all", "each", "interaction")
    ),
]


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-9), ("float32", 1e-5)])
@pytest.mark.parametrize(("model", "keys"), VARIANTS, ids=str)
def test_they_train_and_score_as_in_pytorch(project, model, keys, precision, tolerance):
    steps = 10 if precision == "float64" else 2
    project.set_up(model, rows=steps * 32 - 9, hyper_parameters=keys, precision=precision)
    first = first_weights(project, precision)
    # A field that fibinet shuts in every row would leave its weights where they are.
    first |= {n: x + 1 for n, x in first.items() if n.startswith("senet") and n.endswith("bias")}
    save_file(first, "first.safetensors")
    w = {n: torch.tensor(x, dtype=torch.float64, requires_grad=True) for n, x in first.items()}

    def equations_on(rows):
        looked_up = {name: x[rows.ids] if name.startswith("ids.") else x for name, x in w.items()}
        return looked_up, torch.tensor(rows.numbers, dtype=torch.float64)

    # The twin multiplies the stored table by its factor, and so its gradient too.
    rates = {"ids.vectors": 0.1 / TABLE_RATE} if model == "fibinet" else {}
    optimizer = torch.optim.SGD([{"params": x, "lr": rates.get(n, 0.1)} for n, x in w.items()])
    twin, rows = OnCriteo(model), read_slots(project.data)
    for batch in rows.batches(32):
        optimizer.zero_grad()
        twin.losses(*equations_on(batch), torch.tensor(batch.labels).double())[0].mean().backward()
        optimizer.step()

    sgd = (f"{OPTIMIZER}.class=SGD", f"{OPTIMIZER}.learning_rate=0.1")
    project.json("train", "runner.model_init_path=first.safetensors", "runner.threads=1", *sgd)
    trained = load_file("out/0/weights.safetensors")
    assert_close(trained, w, tolerance)
    assert [name for name in first if np.array_equal(first[name], trained[name])] == []
    expected = twin.logit(*equations_on(rows)).sigmoid().ravel()
    assert_close({"scores": scores_of("out", project.data)}, {"scores": expected}, 1e-5)
