"""Runs the real program on small data of our own making."""

import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from bench.program import ROOT, SCULL, scull_json, write_config

SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not there")

MODELS = ["logistic_regression", "fm", "ffm", "dnn", "wide_deep", "deepfm", "xdeepfm"]
SIZES = {
    "sparse_inputs_slots": 7,
    "dense_input_dim": 3,
    "num_field": 6,
    "sparse_feature_number": 300,
    "sparse_feature_dim": 5,
    "fc_sizes": [24, 17],
    "layer_sizes_dnn": [24, 17],
    "layer_sizes_cin": [10, 6],
    "optimizer": {"clip_by_norm": 0},
}


def scull(*arguments, status=0, **options):
    command = [SCULL, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stderr
    return done


@contextmanager
def start_watched(*arguments):
    """It logs each step into a small pipe, so it cannot run far ahead of whoever reads that."""
    command = [SCULL, *map(str, arguments), "-o", "runner.print_interval=1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, pipesize=4096) as process:
        try:
            yield process
        except BaseException:
            process.kill()
            raise


def kill_after_a_save(*arguments):
    with start_watched(*arguments) as process:
        assert any("saved " in line for line in process.stderr)
        process.kill()


def digest(model):
    return scull_json("inspect", model)["digest"]


def scores_of(*arguments, **options):
    return np.array(scull("predict", *arguments, **options).stdout.split()[1:], float)


def predicted(data, *flags, model="out"):
    """A column for each of the model's scores."""
    lines = scull("predict", model, data, "--threads", 1, *flags).stdout.splitlines()[1:]
    return np.loadtxt(lines, np.float32, delimiter=",", ndmin=2)


def slot_lines(rows, model="fm", seed=0, ids=6, numbers=3):
    """Some ids are frequent, 0 among them, and the first decides the label."""
    random = np.random.default_rng(seed)
    names = ["click", [str(slot + 1) for slot in range(ids)], "dense_feature"]
    if model in ("logistic_regression", "autoint"):
        names, numbers = ["label", ["feat_idx"] * ids, "feat_value"], ids
    lines = []
    for row in (300 * random.random((rows, ids)) ** 4).astype(int):
        tokens = [f"{names[0]}:{int(random.random() < (0.8 if row[0] % 2 else 0.2))}"]
        tokens += [f"{name}:{value}" for name, value in zip(names[1], row, strict=True)]
        tokens += [f"{names[2]}:{value:.4f}" for value in 0.5 * random.random(numbers)]
        lines.append(" ".join(tokens) + "\n")
    return lines


class Project:
    """A working directory with `config.yaml` and `data.txt`. Runs save to `out`."""

    def __init__(self, folder):
        self.folder = folder
        self.data = folder / "data.txt"
        self.config = folder / "config.yaml"
        self.out = folder / "out"

    def set_up(self, model="deepfm", rows=330, hyper_parameters=None, **runner):
        sizes = {**SIZES, **(hyper_parameters or {})}
        shape = (sizes["sparse_inputs_slots"] - 1, sizes["dense_input_dim"])
        self.data.write_text("".join(slot_lines(rows, model, 0, *shape)))
        defaults = {"train_data_dir": "data.txt", "test_data_dir": "data.txt"}
        defaults |= {"model_save_path": "out", "train_batch_size": 32}
        write_config(self.config, model, defaults | runner, sizes)
        return self

    def arguments(self, command, *overrides):
        return [command, "-m", self.config, *(["-o", *overrides] if overrides else [])]

    def json(self, command, *overrides):
        return scull_json(*self.arguments(command, *overrides))

    def run(self, command, *overrides, **options):
        return scull(*self.arguments(command, *overrides), **options)

    def checkpoints(self):
        return sorted(path.name for path in self.out.glob("[!.]*") if path.is_dir())
