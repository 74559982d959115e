"""Each model's logit, written once over the few array functions that every framework has.

Weights have Scull's names and shapes. A table's entry holds its rows already looked up,
[batch, ids, width], since how to look them up is where the frameworks differ.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Tensor = Any
Weights = Mapping[str, Tensor]

# What `objective` adds to the probability of the label, as PaddleRec's log loss does.
LOSS_EPSILON = {"fm": 1e-4, "ffm": 1e-4, "xdeepfm": 1e-4}
PADDED_MODELS = ("deepfm", "logistic_regression")


def is_table(name: str) -> bool:
    return name.startswith("ids.")


def l2_of(model: str, name: str) -> float:
    return 1e-4 if model == "xdeepfm" and name.endswith(".weight") else 0.0


@dataclass(frozen=True)
class Arrays:
    """One framework's spelling of each function."""

    concat: Callable[[Sequence[Tensor], int], Tensor]
    reshape: Callable[[Tensor, Sequence[int]], Tensor]
    transpose: Callable[[Tensor, Sequence[int]], Tensor]
    sum: Callable[[Tensor, int], Tensor]
    relu: Callable[[Tensor], Tensor]
    softplus: Callable[[Tensor], Tensor]
    # x @ weight + bias, in whichever form the framework fuses.
    affine: Callable[[Tensor, Tensor, Tensor], Tensor]


class Equations:
    def __init__(self, arrays: Arrays, model: str, cin_relu: bool = False) -> None:
        self.xp = arrays
        self.model = model
        self.cin_relu = cin_relu

    def logit(self, w: Weights, numbers: Tensor) -> Tensor:
        """[batch, 1]."""
        return getattr(self, self.model)(w, numbers)

    def losses(self, w: Weights, numbers: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """For each row: the objective, up to a constant, and the cross-entropy."""
        loss = self.xp.softplus((1 - 2 * labels) * self.logit(w, numbers))
        if self.model not in LOSS_EPSILON:
            return loss, loss
        return -self.xp.softplus(-loss - math.log(LOSS_EPSILON[self.model])), loss

    def logistic_regression(self, w: Weights, numbers: Tensor) -> Tensor:
        return self._total(self._flat(w["ids.linear"]) * numbers) + w["bias"]

    def fm(self, w: Weights, numbers: Tensor) -> Tensor:
        return w["bias"] + self._first_order(w, numbers) + self._pairs(self._fields(w, numbers))

    def ffm(self, w: Weights, numbers: Tensor) -> Tensor:
        fields = self._fields(w, numbers)
        count = fields.shape[1]
        blocks = self.xp.reshape(fields, [-1, count, count, fields.shape[2] // count])
        dots = self.xp.sum(blocks * self.xp.transpose(blocks, [0, 2, 1, 3]), 3)
        above_diagonal = self.xp.concat([dots[:, i, i + 1 :] for i in range(count - 1)], 1)
        return w["bias"] + self._first_order(w, numbers) + self._total(above_diagonal)

    def dnn(self, w: Weights, numbers: Tensor) -> Tensor:
        classes = self._mlp(w, self.xp.concat([self._flat(w["ids.vectors"]), numbers], 1))
        return classes[:, 1:] - classes[:, :1]

    def wide_deep(self, w: Weights, numbers: Tensor) -> Tensor:
        deep = self._mlp(w, self.xp.concat([self._flat(w["ids.vectors"]), numbers], 1))
        return deep + self.xp.affine(numbers, w["wide.weight"], w["wide.bias"])

    def deepfm(self, w: Weights, numbers: Tensor) -> Tensor:
        fields = self._fields(w, numbers)
        deep = self._mlp(w, self._flat(fields))
        return self._first_order(w, numbers) + self._pairs(fields) + deep

    def xdeepfm(self, w: Weights, numbers: Tensor) -> Tensor:
        fields = self._fields(w, numbers)
        deep = self._mlp(w, self._flat(fields))
        return w["bias"] + self._first_order(w, numbers) + self._cin(w, fields) + deep

    def _flat(self, x: Tensor) -> Tensor:
        return self.xp.reshape(x, [-1, math.prod(x.shape[1:])])

    def _total(self, x: Tensor) -> Tensor:
        return self.xp.reshape(self.xp.sum(x, 1), [-1, 1])

    def _fields(self, w: Weights, numbers: Tensor) -> Tensor:
        return self.xp.concat([w["ids.vectors"], numbers[:, :, None] * w["numbers.vectors"]], 1)

    def _first_order(self, w: Weights, numbers: Tensor) -> Tensor:
        return self.xp.sum(w["ids.linear"], 1) + numbers @ w["numbers.linear"]

    def _pairs(self, fields: Tensor) -> Tensor:
        total = self.xp.sum(fields, 1)
        return 0.5 * self._total(total * total - self.xp.sum(fields * fields, 1))

    def _mlp(self, w: Weights, x: Tensor) -> Tensor:
        layers = len([name for name in w if name.startswith("mlp.")]) // 2
        for layer in range(layers):
            x = self.xp.affine(x, w[f"mlp.{layer}.weight"], w[f"mlp.{layer}.bias"])
            if layer < layers - 1:
                x = self.xp.relu(x)
        return x

    def _cin(self, w: Weights, fields: Tensor) -> Tensor:
        """A row per example and coordinate, so that each layer is one large product."""
        count, width = fields.shape[1:]
        first = self.xp.reshape(self.xp.transpose(fields, [0, 2, 1]), [-1, count])
        maps = first
        pooled = []
        for layer in range(len([name for name in w if name.startswith("cin.")]) - 2):
            maps = self._flat(first[:, :, None] * maps[:, None, :]) @ w[f"cin.{layer}.weight"]
            if self.cin_relu:
                maps = self.xp.relu(maps)
            pooled.append(self.xp.sum(self.xp.reshape(maps, [-1, width, maps.shape[1]]), 1))
        joined = self.xp.concat(pooled, 1)
        return self.xp.affine(joined, w["cin.readout.weight"], w["cin.readout.bias"])
