"""Base classes for the five stages of a job. docs/own-models.md is their manual.

`runner.startup_class_path` names a file with a class `Startup`, and so on. Each hook runs in a
Python process of its own, in the job's working directory. What it prints goes to standard error,
and an exception ends the job with its traceback.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from scull._metrics import metric_values
from scull._workers.channel import Channel, require

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from scull.inputs import Inputs, Params
    from scull.nn import Outputs
    from scull.ops import Value


class Hook:
    #: The config, with its overrides. In the 1.8 dialect `runner`, `phase` and `dataset` are the
    #: runner's own and those of its first phase. Changing it has no effect.
    config: dict[str, Any]


class Instance(Hook):
    def prepare(self) -> None:
        """Called by every command that reads the config, before it looks for any data."""


class Network(Hook):
    def build(self, inputs: Inputs, params: Params) -> Value | Outputs:
        """As a model file's `build`. It takes the place of the config's model."""
        raise NotImplementedError


class Startup(Hook):
    def initialize(self, weights: Weights) -> None:
        """Called before a new run's first step, once its weights are drawn or loaded."""


class Runner(Hook):
    """A resumed run has a new instance, and repeats the calls since its checkpoint. Keep whatever
    your decisions depend on in `run.memory`, and it ends with the same weights."""

    #: `on_step` is called whenever the run's steps are a multiple of this.
    every_steps: int = 100

    def on_epoch_start(self, run: Run) -> None:
        pass

    def on_step(self, run: Run) -> None:
        pass

    def on_epoch_end(self, run: Run) -> None:
        """Called after the validation, and before the epoch is saved."""


class Terminal(Hook):
    def finish(self, result: dict[str, Any]) -> None:
        """Gets what `--json` prints, after the work is done; also if it was done before."""


class Run:
    """Where a run stands."""

    __slots__ = ("_at", "_is_stopped", "_rate", "memory")

    def __init__(self, status: dict[str, Any]) -> None:
        self._at = status
        self._rate: float = status["learning_rate"]
        self._is_stopped = False
        #: Yours to fill with what JSON can hold. It is saved with each checkpoint.
        self.memory: dict[str, Any] = json.loads(status["memory"] or "{}")

    @property
    def epoch(self) -> int:
        """From 0."""
        return int(self._at["epoch"])

    @property
    def steps(self) -> int:
        """Of all epochs so far."""
        return int(self._at["steps"])

    @property
    def rows(self) -> int:
        """Of all epochs so far."""
        return int(self._at["rows"])

    @property
    def metrics(self) -> dict[str, float]:
        """Over the epoch's training rows so far, and so empty at its start."""
        return metric_values(self._at["metrics"])

    @property
    def validation(self) -> dict[str, float]:
        """At an epoch's end, if the run has validation data. Otherwise empty."""
        return metric_values(self._at["validation"])

    @property
    def learning_rate(self) -> float:
        """Of the next step. Setting it scales the rest of the config's schedule too."""
        return self._rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        if not 0 < rate < math.inf:
            raise ValueError(f"the learning rate must be above 0, but is {rate}")
        self._rate = float(rate)

    def stop(self) -> None:
        """Ends the epoch here as the run's last. It is validated and saved like any other."""
        if self._at["method"] == "on_epoch_start":
            raise ValueError("an epoch needs a step. Stop in on_step or on_epoch_end")
        self._is_stopped = True

    def _decisions(self) -> dict[str, Any]:
        memory = json.dumps(self.memory)
        if len(memory) > 1 << 20:
            raise ValueError("run.memory may take 1 MB as JSON. Keep more than that in a file")
        return {"learning_rate": self._rate, "stop": self._is_stopped, "memory": memory}


class Weights(Mapping[str, Any]):
    """The weights by the names that `scull inspect` lists, as NumPy arrays.

    `weights[name]` is a copy that cannot be changed, and `weights[name] = array` sets a weight.
    """

    _CHUNK_BYTES = 1 << 26

    def __init__(self, channel: Channel, description: dict[str, Any]) -> None:
        self._channel = channel
        self._dtype: str = description["dtype"]
        self._shapes: dict[str, list[int]] = description["shapes"]

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)

    def __contains__(self, name: object) -> bool:
        return name in self._shapes

    def shape(self, name: str) -> tuple[int, ...]:
        """A hashed table has a row for each id so far, and a last one for unseen ids."""
        if name not in self:
            raise KeyError(f"the model has no weight {name}. It has {', '.join(self)}")
        return tuple(self._shapes[name])

    def __getitem__(self, name: str) -> NDArray[Any]:
        array: NDArray[Any] = require("numpy").empty(self.shape(name), self._dtype)
        for begin, part in self._chunks(array):
            part[:] = self._read(name, part.shape, begin=begin, end=begin + len(part))
        array.flags.writeable = False
        return array

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        for begin, part in self._chunks(self._array(name, values, self.shape(name))):
            self._ask(name, part.tobytes(), writes=True, begin=begin, end=begin + len(part))

    def vectors(self, table: str, ids: Iterable[str | int]) -> NDArray[Any]:
        """The rows of a table for ids as the data spells them: [ids, width]."""
        texts = [str(one) for one in ids]
        return self._read(table, (len(texts), self.shape(table)[-1]), ids=texts)

    def set_vectors(self, table: str, ids: Iterable[str | int], vectors: ArrayLike) -> None:
        """Sets those rows. A hashed table gets a row for each id that has none."""
        texts = [str(one) for one in ids]
        array = self._array(table, vectors, (len(texts), self.shape(table)[-1]))
        self._ask(table, array.tobytes(), writes=True, ids=texts)

    def _array(self, name: str, values: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
        numpy = require("numpy")
        array: NDArray[Any] = numpy.asarray(values, self._dtype)
        if array.shape not in (shape, ()):
            raise ValueError(f"{name} needs an array of {shape}, but got one of {array.shape}")
        whole: NDArray[Any] = numpy.broadcast_to(array, shape)
        return whole

    def _chunks(self, array: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
        rows = max(self._CHUNK_BYTES // array[:1].nbytes, 1)
        return ((begin, array[begin : begin + rows]) for begin in range(0, len(array), rows))

    def _read(self, name: str, shape: tuple[int, ...], **rows: object) -> NDArray[Any]:
        data = self._ask(name, b"", writes=False, **rows)
        array: NDArray[Any] = require("numpy").frombuffer(data, self._dtype).reshape(shape)
        return array

    def _ask(self, name: str, data: bytes, **request: object) -> bytearray:
        self._channel.send({"weight": name, **request}, data)
        answer, rows = self._channel.receive()
        if "fault" in answer:
            raise ValueError(answer["fault"])
        self._shapes = answer["shapes"]
        return rows
