"""Paddle: sparse gradients and its own lazy Adam, eagerly or as a static program."""

import os
from typing import Any

import paddle
import paddle.nn.functional as F

from bench.twins.common import LEARNING_RATE, NumpyWeights, Rows
from bench.twins.equations import Arrays, Equations, Tensor, is_table, l2_of

ARRAYS = Arrays(
    concat=paddle.concat,
    reshape=paddle.reshape,
    transpose=paddle.transpose,
    sum=paddle.sum,
    relu=F.relu,
    softplus=F.softplus,
    affine=F.linear,
)


class Network:
    def __init__(self, model: str, weights: NumpyWeights) -> None:
        self.equations = Equations(ARRAYS, model)
        self.weights = {}
        for name, array in weights.items():
            l2 = l2_of(model, name)
            attributes = paddle.ParamAttr(
                regularizer=paddle.regularizer.L2Decay(l2) if l2 else None
            )
            self.weights[name] = paddle.create_parameter(array.shape, "float32", attr=attributes)
        self.adam = paddle.optimizer.Adam(
            LEARNING_RATE, parameters=list(self.weights.values()), lazy_mode=True
        )

    def losses(self, ids: Tensor, numbers: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        looked_up = {
            name: F.embedding(ids, weight, sparse=True) if is_table(name) else weight
            for name, weight in self.weights.items()
        }
        objective, loss = self.equations.losses(looked_up, numbers, labels)
        return objective.mean(), loss.mean()


class EagerTrainer:
    def __init__(self, model: str, weights: NumpyWeights) -> None:
        self.network = Network(model, weights)
        for name, array in weights.items():
            self.network.weights[name].set_value(array)

    def prepare(self, rows: Rows) -> Any:
        return tuple(paddle.to_tensor(array) for array in (rows.ids, rows.numbers, rows.labels))

    def step(self, batch: Any) -> float:
        objective, loss = self.network.losses(*batch)
        objective.backward()
        self.network.adam.step()
        self.network.adam.clear_grad(set_to_zero=False)
        return float(loss)


class StaticTrainer:
    def __init__(self, model: str, weights: NumpyWeights) -> None:
        paddle.enable_static()
        self.weights = weights
        self.network = Network(model, weights)
        self.executor = paddle.static.Executor(paddle.CPUPlace())
        self.loss: Tensor = None

    def prepare(self, rows: Rows) -> Any:
        feed: dict[str, Any] = {"ids": rows.ids, "numbers": rows.numbers, "labels": rows.labels}
        if self.loss is None:
            inputs = (paddle.static.data(name, a.shape, str(a.dtype)) for name, a in feed.items())
            objective, self.loss = self.network.losses(*inputs)
            self.network.adam.minimize(objective)
            self.executor.run(paddle.static.default_startup_program())
            for name, array in self.weights.items():
                variable = paddle.static.global_scope().find_var(self.network.weights[name].name)
                variable.get_tensor().set(array, paddle.CPUPlace())
        return feed

    def step(self, batch: Any) -> float:
        return float(self.executor.run(feed=batch, fetch_list=[self.loss])[0])


def make_trainer(model: str, weights: NumpyWeights, setting: str) -> Any:
    threads = 1 if setting.endswith("1 thread") else len(os.sched_getaffinity(0))
    paddle.base.core.set_num_threads(threads)
    return (EagerTrainer if setting.startswith("eager") else StaticTrainer)(model, weights)
