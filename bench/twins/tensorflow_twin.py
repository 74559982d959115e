"""TensorFlow: the whole step as one graph, with the model compiled by XLA or not."""

from typing import Any

import numpy as np
import tensorflow as tf

from bench.twins.common import BETA1, BETA2, NumpyWeights, Rows, adam_step_size
from bench.twins.equations import Arrays, Equations, Tensor, is_table, l2_of

ARRAYS = Arrays(
    concat=tf.concat,
    reshape=tf.reshape,
    transpose=tf.transpose,
    sum=tf.reduce_sum,
    relu=tf.nn.relu,
    softplus=tf.nn.softplus,
    affine=lambda x, weight, bias: tf.nn.bias_add(x @ weight, bias),
)


class TensorFlowTrainer:
    def __init__(self, model: str, weights: NumpyWeights, xla: bool) -> None:
        self.equations = Equations(ARRAYS, model)
        self.widths = {name: w.shape[1] for name, w in weights.items() if is_table(name)}
        joined = np.concatenate([weights[name] for name in self.widths], 1)
        self.table = tf.Variable(np.concatenate([joined, 0 * joined, 0 * joined], 1))
        self.dense = {
            name: [tf.Variable(array) for array in (w, 0 * w, 0 * w)]
            for name, w in weights.items()
            if not is_table(name)
        }
        self.steps = 0
        self.gradients = tf.function(self._gradients, jit_compile=True) if xla else self._gradients
        self.compiled = tf.function(self._step)

    def prepare(self, rows: Rows) -> Any:
        return tuple(tf.constant(array) for array in (rows.ids, rows.numbers, rows.labels))

    def _gradients(self, rows: Tensor, numbers: Tensor, labels: Tensor) -> tuple[Any, Tensor]:
        weights = {name: state[0] for name, state in self.dense.items()}
        with tf.GradientTape() as tape:
            tape.watch(rows)
            parts = zip(self.widths, tf.split(rows, list(self.widths.values()), 2), strict=True)
            per_row, loss = self.equations.losses({**weights, **dict(parts)}, numbers, labels)
            objective = tf.reduce_mean(per_row)
        return tape.gradient(objective, (rows, weights)), tf.reduce_mean(loss)

    def _step(self, ids: Tensor, numbers: Tensor, labels: Tensor, step_size: Tensor) -> Tensor:
        rate, epsilon = step_size[0], step_size[1]
        distinct, index = tf.unique(tf.reshape(ids, [-1]))
        pulled, mean, variance = tf.split(tf.gather(self.table, distinct), 3, 1)
        rows = tf.reshape(tf.gather(pulled, index), [*ids.shape, pulled.shape[1]])
        (of_rows, of_dense), loss = self.gradients(rows, numbers, labels)

        per_id = tf.reshape(of_rows, [-1, pulled.shape[1]])
        gradient = tf.math.unsorted_segment_sum(per_id, index, tf.size(distinct))
        mean = BETA1 * mean + (1 - BETA1) * gradient
        variance = BETA2 * variance + (1 - BETA2) * gradient * gradient
        pulled -= rate * mean / (tf.sqrt(variance) + epsilon)
        self.table.scatter_update(
            tf.IndexedSlices(tf.concat([pulled, mean, variance], 1), distinct)
        )

        for name, (weight, first, second) in self.dense.items():
            l2 = l2_of(self.equations.model, name)
            # Powers of 0 turn off the kernel's own bias correction, which the step size holds.
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=first.handle,
                v=second.handle,
                beta1_power=0.0,
                beta2_power=0.0,
                lr=rate,
                beta1=BETA1,
                beta2=BETA2,
                epsilon=epsilon,
                grad=of_dense[name] + l2 * weight if l2 else of_dense[name],
            )
        return loss

    def step(self, batch: Any) -> float:
        self.steps += 1
        return float(self.compiled(*batch, np.array(adam_step_size(self.steps), np.float32)))


def make_trainer(model: str, weights: NumpyWeights, setting: str) -> Any:
    if setting.endswith("at a time"):
        tf.config.threading.set_inter_op_parallelism_threads(1)
    return TensorFlowTrainer(model, weights, xla=setting == "xla")
