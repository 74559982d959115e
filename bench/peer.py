"""One framework in one setting, in a process of its own that sleeps until it is asked to train."""

import fcntl
import importlib
import itertools
import multiprocessing
import os
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from safetensors.numpy import load_file

from bench.program import resident_megabytes

# Each module bench.twins.NAME_twin knows these settings.
SETTINGS = {
    "tensorflow": ("graph", "graph, one operator at a time", "xla"),
    "jax": ("jit",),
    "torch": ("SparseAdam", "eager", "compile"),
    "paddle": ("eager, 1 thread", "eager", "static, 1 thread", "static"),
}
CHECKED_STEPS = 5

ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "2"}

# By default glibc hands each large temporary back to the kernel, which slows most peers.
KEEP_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
    "MALLOC_ARENA_MAX": "1",
}


@dataclass(frozen=True)
class Task:
    model: str
    first_weights: Path
    # As the twin's `prepare` takes them.
    batches: list[Any]
    batch_size: int
    # The module of bench.twins and its settings, for a model that only PyTorch has a twin of.
    twin: str = ""
    twin_settings: tuple[str, ...] = ()
    # For a model with a module for each framework, `twin`_FRAMEWORK: the settings of each.
    settings_of: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # For the twin's `make_trainer`. Unless they name a `device`, the twin sees no GPU.
    keys: dict[str, Any] = field(default_factory=dict)
    checked_steps: int = CHECKED_STEPS
    # Each then empties every cache, so that the checked ones are all the warm-up there can be.
    has_long_steps: bool = False
    test_batches: list[Any] = field(default_factory=list)
    # For peers that start together, and time their choices during their first steps.
    warms_up_alone: bool = False

    def module(self, framework: str) -> str:
        if self.twin:
            return f"{self.twin}_{framework}" if self.settings_of else self.twin
        return f"{framework}_twin"

    def settings(self, framework: str) -> tuple[str, ...]:
        return self.twin_settings or (self.settings_of or SETTINGS)[framework]


def measure_on(trainer: Any, batches: list[Any]) -> dict[str, float]:
    """The loss for each row, and the share of the labels that score highest."""
    logits = np.concatenate([trainer.logits(trainer.prepare(batch)) for batch in batches])
    labels = np.concatenate([batch["labels"] for batch in batches])
    losses = np.logaddexp.reduce(logits, 1) - logits[np.arange(len(labels)), labels]
    return {
        "test_loss": float(losses.sum() / sum(batch["rows"] for batch in batches)),
        "test_accuracy": float(np.mean(logits.argmax(1) == labels)),
    }


def serve(pipe: Connection, framework: str, setting: str, task: Task) -> None:
    module = importlib.import_module(f"bench.twins.{task.module(framework)}")
    trainer = module.make_trainer(task.model, load_file(task.first_weights), setting, **task.keys)
    batches = itertools.cycle([trainer.prepare(batch) for batch in task.batches])
    with open(__file__) as lock:
        if task.warms_up_alone:
            fcntl.flock(lock, fcntl.LOCK_EX)
        pipe.send([trainer.step(next(batches)) for _ in range(task.checked_steps)])
    while (seconds := pipe.recv()) is not None:
        if seconds == "test":
            pipe.send(measure_on(trainer, task.test_batches))
            continue
        # The first is a warm-up.
        for duration in (seconds,) if task.has_long_steps else (seconds / 5, seconds):
            start, steps = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < duration:
                trainer.step(next(batches))
                steps += 1
        pipe.send(steps * task.batch_size / elapsed)


class Peer:
    def __init__(self, framework: str, setting: str, keeps_memory: bool, task: Task) -> None:
        self.setting, self.keeps_memory = setting, keeps_memory
        self.title = f"{framework} ({setting}{', memory kept' if keeps_memory else ''})"
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        arguments = (theirs, framework, setting, task)
        self.process = context.Process(target=serve, args=arguments)
        if "device" in task.keys:
            self.process.start()
        else:
            with mock.patch.dict(os.environ, ENVIRONMENT | (KEEP_MEMORY if keeps_memory else {})):
                self.process.start()
        theirs.close()
        self.losses: list[float] = self._receive()
        # It shows whether the twin trains the same model.
        self.first_loss = float(np.mean(self.losses[:CHECKED_STEPS]))

    def _receive(self) -> Any:
        try:
            return self.pipe.recv()
        except EOFError:
            raise RuntimeError(f"{self.title} died") from None

    def rows_per_second(self, seconds: float) -> float:
        self.pipe.send(seconds)
        return float(self._receive())

    def test(self) -> dict[str, float]:
        self.pipe.send("test")
        return dict(self._receive())

    def peak_megabytes(self) -> float:
        return resident_megabytes(self.process.pid or 0, "VmHWM")

    def close(self) -> None:
        if self.process.is_alive():
            self.pipe.send(None)
        self.process.join()
