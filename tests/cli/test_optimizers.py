"""AdamW against PyTorch, and FTRL against PyTorch's Adagrad and its paper's algorithm."""

import numpy as np
import pytest
import torch
from twin_checks import OPTIMIZER, assert_close, first_weights, train_in_double

from bench.twins.common import read_slots
from bench.twins.equations import is_table
from bench.twins.torch_twin import Twin

RATE = 0.01


class Ftrl(torch.optim.Optimizer):
    """Algorithm 1 of McMahan et al. (2013), with z starting where it yields the first weights."""

    def __init__(self, groups, beta):
        super().__init__(groups, {"l1": 0, "l2": 0})
        self.beta = beta

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for w in group["params"]:
                z = self.state[w].setdefault("z", -self.beta / RATE * w)
                n = self.state[w].setdefault("n", torch.zeros_like(w))
                sigma = ((n + w.grad**2).sqrt() - n.sqrt()) / RATE
                z += w.grad - sigma * w
                n += w.grad**2
                solved = (z.sign() * group["l1"] - z) / (
                    (self.beta + n.sqrt()) / RATE + group["l2"]
                )
                w.copy_(torch.where(z.abs() <= group["l1"], 0, solved))


def train_both(project, make_optimizer, **keys):
    """`make_optimizer` takes the tables, the other weights and the biases."""
    project.set_up("deepfm", rows=20 * 32, hyper_parameters={"reg": 0})
    twin = Twin("deepfm", first_weights(project, np.float64), sparse=False)
    kinds = [], [], []
    for name, w in twin.weights.items():
        kinds[0 if is_table(name) else 2 if name.endswith("bias") else 1].append(w)
    optimizer = make_optimizer(*kinds)
    for batch in read_slots(project.data).batches(32):
        optimizer.zero_grad()
        twin.backward(twin.prepare(batch))
        optimizer.step()
    settings = {"learning_rate": RATE, "l2": 0, **keys}
    weights, _ = train_in_double(project, *(f"{OPTIMIZER}.{k}={v}" for k, v in settings.items()))
    assert_close(weights, twin.weights, 1e-9)
    return weights, twin.weights


@pytest.mark.parametrize("keys", [{}, {"weight_decay": 0.3}], ids=str)
def test_adamw(project, keys):
    def adamw(tables, others, biases):
        groups = [{"params": tables + others}, {"params": biases, "weight_decay": 0}]
        return torch.optim.AdamW(groups, lr=RATE, **keys)

    train_both(project, adamw, **{"class": "AdamW", "lazy_mode": False, **keys})


def test_weight_decay_without_adamw_gets_a_warning(project):
    done = project.set_up("fm").run("train", f"{OPTIMIZER}.weight_decay=0.1")
    assert "weight_decay has no effect unless the class is AdamW" in done.stderr


def test_ftrl_without_penalties_is_adagrad(project):
    def adagrad(tables, others, biases):
        return torch.optim.Adagrad(tables + others + biases, lr=RATE, eps=1e-6)

    train_both(project, adagrad, **{"class": "FTRL"})


def test_ftrl_gives_the_papers_weights_and_zeros(project):
    def ftrl(tables, others, biases):
        groups = [{"params": tables, "l1": 0.02, "l2": 0.5}, {"params": others, "l1": 0.01}]
        return Ftrl([*groups, {"params": biases}], beta=0.001)

    keys = {"class": "FTRL", "epsilon": 0.001, "table_l1": 0.02, "table_l2": 0.5, "l1": 0.01}
    ours, theirs = train_both(project, ftrl, lazy_mode=False, **keys)
    for name, w in ours.items():
        np.testing.assert_array_equal(w == 0, theirs[name].detach() == 0)
        assert not is_table(name) or 0.05 < np.mean(w == 0) < 0.95
