"""JAX: one compiled step that updates its buffers in place."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bench.twins.common import BETA1, BETA2, NumpyWeights, Rows, adam_step_size
from bench.twins.equations import Arrays, Equations, Tensor, is_table, l2_of

ARRAYS = Arrays(
    concat=jnp.concatenate,
    reshape=jnp.reshape,
    transpose=jnp.transpose,
    sum=jnp.sum,
    relu=jax.nn.relu,
    softplus=jax.nn.softplus,
    affine=lambda x, weight, bias: x @ weight + bias,
)

State = dict[str, tuple[Tensor, Tensor, Tensor]]


def adam(state: tuple[Tensor, ...], gradient: Tensor, step_size: Tensor) -> tuple[Tensor, ...]:
    mean = BETA1 * state[1] + (1 - BETA1) * gradient
    variance = BETA2 * state[2] + (1 - BETA2) * gradient * gradient
    return state[0] - step_size[0] * mean / (jnp.sqrt(variance) + step_size[1]), mean, variance


class JaxTrainer:
    def __init__(self, model: str, weights: NumpyWeights) -> None:
        self.equations = Equations(ARRAYS, model)
        self.widths = {name: w.shape[1] for name, w in weights.items() if is_table(name)}
        joined = np.concatenate([weights[name] for name in self.widths], 1)
        self.table = jnp.asarray(np.concatenate([joined, 0 * joined, 0 * joined], 1))
        self.dense: State = {
            name: (jnp.asarray(w), jnp.zeros_like(w), jnp.zeros_like(w))
            for name, w in weights.items()
            if not is_table(name)
        }
        self.steps = 0
        self.most_distinct = 0
        self.compiled = jax.jit(self._step, donate_argnums=(0, 1))

    def prepare(self, rows: Rows) -> Any:
        # Shapes are static, so every batch's distinct ids are padded to the most that any has.
        self.most_distinct = max(self.most_distinct, len(np.unique(rows.ids)))
        return rows.ids.astype(np.int32), jnp.asarray(rows.numbers), jnp.asarray(rows.labels)

    def _step(self, table: Tensor, dense: State, inputs: tuple[Tensor, ...]) -> tuple[Any, ...]:
        distinct, index, numbers, labels, step_size = inputs
        state = jnp.split(table.at[distinct].get(mode="clip"), 3, 1)

        def objective(pulled: Tensor, weights: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
            parts = jnp.split(pulled[index], np.cumsum(list(self.widths.values()))[:-1], 2)
            looked_up = {**weights, **dict(zip(self.widths, parts, strict=True))}
            per_row, loss = self.equations.losses(looked_up, numbers, labels)
            return per_row.mean(), loss.mean()

        weights = {name: parts[0] for name, parts in dense.items()}
        (of_rows, of_dense), loss = jax.grad(objective, (0, 1), has_aux=True)(state[0], weights)
        rows = jnp.concatenate(adam(tuple(state), of_rows, step_size), 1)
        table = table.at[distinct].set(rows, mode="drop", unique_indices=True)
        updated = {
            name: adam(old, of_dense[name] + l2_of(self.equations.model, name) * old[0], step_size)
            for name, old in dense.items()
        }
        return table, updated, loss

    def step(self, batch: Any) -> float:
        self.steps += 1
        ids, numbers, labels = batch
        distinct, index = np.unique(ids, return_inverse=True)  # Far quicker than XLA's sort.
        beyond = len(self.table) + np.arange(self.most_distinct - len(distinct), dtype=np.int32)
        step_size = np.array(adam_step_size(self.steps), np.float32)
        inputs = (np.append(distinct, beyond), index.astype(np.int32), numbers, labels, step_size)
        self.table, self.dense, loss = self.compiled(self.table, self.dense, inputs)
        return float(loss)


def make_trainer(model: str, weights: NumpyWeights, setting: str) -> Any:
    return JaxTrainer(model, weights)
