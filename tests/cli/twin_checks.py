"""What the tests need that hold Scull's weights against a PyTorch twin's."""

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from bench.twins.equations import is_table

OPTIMIZER = "hyper_parameters.optimizer"


def first_weights(project, dtype, *overrides):
    """Scull's own first weights, shaken so that no bias is 0 and no number's weight is 1."""
    still = (f"{OPTIMIZER}.learning_rate=0", "runner.model_save_path=first")
    project.json("train", *still, *overrides)
    random = np.random.default_rng(1)
    weights = {}
    for name, w in sorted(load_file("first/0/weights.safetensors").items()):
        if name.startswith("numbers.") or name.endswith(("bias", "shift")) or is_table(name):
            w = random.normal(0, 0.1, w.shape)
        weights[name] = w.astype(dtype)
    save_file(weights, "first.safetensors")
    return weights


def assert_close(ours, theirs, tolerance, is_partial=False):
    """By relative norm. With `is_partial`, ours may hold more, such as a table's keys."""
    assert theirs and (is_partial or ours.keys() == theirs.keys())
    for name, expected in theirs.items():
        expected = torch.as_tensor(expected).detach().to_dense().numpy()
        error = np.linalg.norm(ours[name] - expected)
        assert error <= tolerance * np.linalg.norm(expected), name


def train_in_double(project, *overrides):
    start = ("runner.precision=float64", "runner.model_init_path=first.safetensors")
    result = project.json("train", *start, *overrides)
    return load_file("out/0/weights.safetensors"), result["metrics"]["logloss"]


def network_step(twin, rows):
    """Returns the scores. A twin in training also gets its gradients and new statistics."""
    numbers, labels = (torch.tensor(x, dtype=torch.float64) for x in (rows.numbers, rows.labels))
    logit = twin.logit(torch.tensor(rows.ids), numbers)
    if twin.training:
        torch.nn.functional.binary_cross_entropy_with_logits(logit, labels).backward()
    return logit.sigmoid().ravel()
