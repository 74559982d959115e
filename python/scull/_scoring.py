"""A trained model, and what can be done with it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from scull._arguments import Keys, Path, absolute, as_overrides, flat_keys, given, path_text
from scull._calls import Caller, native
from scull._data import Data, Source
from scull._metrics import metric_values

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from scull import _native


@dataclass(frozen=True)
class Segment:
    """The rows that have one value in one column."""

    column: str
    value: str
    rows: int
    metrics: dict[str, float]


class Metrics(dict[str, float]):
    """The metrics by name, such as `auc` and `logloss`. One that is not defined is NaN."""

    rows: int
    rows_rejected: int
    #: For each value of the columns that `by` names.
    segments: list[Segment]


class Model:
    """A trained model, as `fit` and `load` return it. It never changes, and threads may share it.

    It keeps its files open, so it outlives their removal.
    """

    #: Such as `deepfm`.
    name: str
    #: The saved folder that it came from.
    path: str
    #: Identifies the weights, as in `scull inspect`.
    digest: str
    #: Such as `binary`, `multiclass`, `regression`, `multitask`, `matching` or `retrieval`.
    task: str
    #: The names of the label and the features; empty for a model that reads slots.
    label: str
    features: list[str]
    #: With several classes, their order in the scores.
    classes: list[str]
    #: With several labels, the tasks' names in the order of the scores.
    tasks: list[str]
    #: On the validation rows, or without those on the training rows of its epoch.
    metrics: dict[str, float]
    #: For each epoch: `epoch`, `steps`, `learning_rate`, `training`, and any `validation`.
    history: list[dict[str, Any]]
    #: The path of the run's `report.html`, if `fit` has just written one.
    report: str | None

    def __init__(
        self, loaded: _native.Model, facts: Mapping[str, Any], keys: Keys, keep: object = None
    ) -> None:
        """Use `fit` or `load`. `keys` are the defaults for scoring, and `keep` lives as long."""
        self._loaded = loaded
        self._keys = keys
        self._keep = keep
        self._score_width: int = facts["score_width"]
        self.name = facts["name"]
        self.path = absolute(os.fsdecode(loaded.folder()))
        self.digest = facts["digest"]
        self.task = facts["task"]
        self.label = facts["label"]
        self.features = facts["features"]
        self.classes = facts["classes"]
        self.tasks = facts["tasks"]
        self.metrics = metric_values(facts["metrics"])
        self.history = [
            {key: metric_values(part) if isinstance(part, dict) else part for key, part in items}
            for items in map(dict.items, facts["history"])
        ]
        page = os.path.join(os.path.dirname(self.path), "report.html")
        self.report = page if facts.get("has_report") else None

    def predict(
        self,
        data: Data,
        *,
        reader: Path | None = None,
        overrides: Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> NDArray[np.float32]:
        """A score for each row, in order; with several classes or tasks, a row of them.

        `reader` and `overrides` are the command's `--reader` and `-o`. A bad row is an error.
        """
        import numpy as np

        caller = Caller(verbose)
        source = Source(data, "data", caller)
        arguments = self._arguments(source, reader, flat_keys(overrides, "overrides"))
        scores = None
        if not source.is_empty_table():
            scores = caller.run_for_scores(self._loaded.predict, *arguments)[1]
        if scores is None:
            scores = np.empty(0, np.float32)
        has_columns = self._score_width > 1 or self.tasks
        return scores.reshape(-1, self._score_width) if has_columns else scores

    def evaluate(
        self,
        data: Data,
        *,
        group: str | None = None,
        by: str | Sequence[str] | None = None,
        reader: Path | None = None,
        overrides: Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> Metrics:
        """The metrics on labelled data.

        `group` adds the AUC within each value's rows, and `by` the metrics of each value.
        """
        caller = Caller(verbose)
        source = Source(data, "data", caller)
        keys = flat_keys(overrides, "overrides")
        keys |= given({"data.group": group, "runner.metrics_by": by})
        report = caller.run(self._loaded.evaluate, *self._arguments(source, reader, keys))
        metrics = Metrics(metric_values(report["metrics"]))
        metrics.rows = report["rows"]
        metrics.rows_rejected = report["rows_rejected"]
        metrics.segments = [
            Segment(part["column"], part["value"], part["rows"], metric_values(part["metrics"]))
            for part in report.get("segments", [])
        ]
        return metrics

    def save(self, path: Path, *, overrides: Mapping[str, Any] | None = None) -> None:
        """Writes a folder for `load` and the command. It replaces nothing but a saved model.

        `overrides` may give the keys that say how a remote path is reached.
        """
        keys = as_overrides(self._keys | flat_keys(overrides, "overrides"))
        Caller().run(self._loaded.save, os.fsencode(path_text(path, "path")), keys)

    def _arguments(self, source: Source, reader: Path | None, keys: Keys) -> tuple[object, ...]:
        reader_path = "" if reader is None else path_text(reader, "reader")
        return os.fsencode(source.path), as_overrides(self._keys | keys), os.fsencode(reader_path)

    def __repr__(self) -> str:
        label = f" for {self.label or self.tasks!r}" if self.label or self.tasks else ""
        return f"<scull.Model {self.name}{label} ({self.task}), from {self.path}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the whole model."""
        files = {}
        with tempfile.TemporaryDirectory(prefix="scull-") as folder:
            self.save(folder)
            for name in os.listdir(folder):
                with open(os.path.join(folder, name), "rb") as file:
                    files[name] = file.read()
        return _from_files, (files,), {"metrics": self.metrics, "history": self.history}


def _from_files(files: dict[str, bytes]) -> Model:
    with tempfile.TemporaryDirectory(prefix="scull-") as folder:
        for name, contents in files.items():
            with open(os.path.join(folder, name), "wb") as file:
                file.write(contents)
        return load(folder)


def load(
    path: Path, *, threads: int | None = None, overrides: Mapping[str, Any] | None = None
) -> Model:
    """Reads a saved model, or the best one in a run's folder, and verifies its weights.

    `threads` and `overrides` also apply whenever it scores.
    """
    keys = flat_keys(overrides, "overrides") | given({"runner.threads": threads})
    loaded = native.Model()
    facts = Caller().run(loaded.load, os.fsencode(path_text(path, "path")), as_overrides(keys))
    epochs = facts["history"]
    if epochs and "validation" in epochs[-1]:
        facts["metrics"] = epochs[-1]["validation"]
    return Model(loaded, facts, keys)


def _as_model(model: Model | Path, overrides: Mapping[str, Any] | None = None) -> Model:
    return model if isinstance(model, Model) else load(model, overrides=overrides)


def predict(
    model: Model | Path,
    data: Data,
    *,
    reader: Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    verbose: bool = False,
) -> NDArray[np.float32]:
    """`Model.predict`, also for the path of a saved model."""
    return _as_model(model, overrides).predict(
        data, reader=reader, overrides=overrides, verbose=verbose
    )


def evaluate(
    model: Model | Path,
    data: Data,
    *,
    group: str | None = None,
    by: str | Sequence[str] | None = None,
    reader: Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    verbose: bool = False,
) -> Metrics:
    """`Model.evaluate`, also for the path of a saved model."""
    return _as_model(model, overrides).evaluate(
        data, group=group, by=by, reader=reader, overrides=overrides, verbose=verbose
    )


def save(model: Model | Path, path: Path, *, overrides: Mapping[str, Any] | None = None) -> None:
    """`Model.save`, also for the path of a saved model."""
    _as_model(model, overrides).save(path, overrides=overrides)
