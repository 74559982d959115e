"""Scull as a guest in a Python process: signals, threads, forks and other libraries."""

import ast
import logging
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from harness import Project
from package_harness import click_table, python

import scull
from bench.program import ROOT, SITE

pytestmark = pytest.mark.hosted

LONG_RUN = {"epochs": 4, "threads": 1, "batch_size": 4, "overrides": {"runner.print_interval": 50}}


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell's background job ignores it, and a fit that only Ctrl-C ends would never end."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture
def on_message():
    """Calls a function at the first message that holds some text."""
    logger, waiting = logging.getLogger("scull"), {}

    def watch(record):
        for text in [text for text in waiting if text in record.getMessage()]:
            waiting.pop(text)()
        return True

    logger.setLevel(logging.INFO)
    logger.addFilter(watch)
    yield waiting.__setitem__
    logger.removeFilter(watch)
    logger.setLevel(logging.NOTSET)


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_an_interrupted_fit_resumes_to_the_same_weights(on_message, caplog):
    clicks = click_table(4000)
    whole = scull.fit(clicks, "click", **LONG_RUN)
    on_message("epoch: 0, batch_id: 100", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        scull.fit(clicks, "click", **LONG_RUN)
    folder = re.search(r"the same call with out='(.*)' resumes", caplog.text)[1]
    for moment in "epoch: 1 done", "batch_id: 500,":
        on_message(moment, press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            scull.fit(clicks, "click", out=folder, **LONG_RUN)
    resumed = scull.fit(clicks, "click", out=folder, **LONG_RUN)
    assert re.search(r"resuming from \S+-step-", caplog.text)
    assert (resumed.digest, resumed.history) == (whole.digest, whole.history)


@pytest.mark.parametrize("work", ["guess_config", "fingerprint_table"])
def test_work_on_a_table_before_training_can_be_interrupted(work):
    from scull._calls import Caller, native
    from scull._data import Source

    rows = 2_000_000
    table = Source({"x": np.arange(rows), "y": np.arange(rows) % 2}, "data", Caller())
    if work == "guess_config":
        call = native.guess_config(table.path.encode(), b"y", b"fm", [], True)
    else:
        call = native.fingerprint_table(table.path, rows)
    call.interrupt(False)
    with pytest.raises(scull.TransientError, match="interrupted"):
        Caller().run(lambda: call)


def test_python_runs_while_scull_trains(clicks, on_message):
    """The second call starts and ends while the first, which would take hours, holds the folder."""
    caught = []

    def meanwhile():
        try:
            scull.fit(clicks, "click", out="run")
        except scull.TransientError as error:
            caught.append(str(error))
        os.kill(os.getpid(), signal.SIGINT)

    thread = threading.Thread(target=meanwhile)
    on_message("epoch: 0 done", thread.start)
    with pytest.raises(KeyboardInterrupt):
        scull.fit(clicks, "click", out="run", valid=0, epochs=1_000_000, threads=1)
    thread.join()
    assert "in use by another run" in caught[0]


HANGING_READER = """
import os, signal, time
from paddle.io import IterableDataset

class RecDataset(IterableDataset):
    def __init__(self, file_list, config):
        self.caller = config.get("runner.caller")

    def __iter__(self):
        try:
            with open("reader.pid", "x") as file:
                file.write(str(os.getpid()))
            os.kill(self.caller, signal.SIGINT)
        except FileExistsError:
            pass
        time.sleep(3600)
        yield
"""


@pytest.mark.parametrize("loader", ["inline", "thread", "process"])
def test_ctrl_c_ends_a_reader_that_hangs(tmp_path, loader):
    project = Project(tmp_path).set_up(train_reader_path="mine", loader=loader)
    Path("mine.py").write_text(HANGING_READER)
    code = """
        import os, scull, sys
        try:
            scull.fit(config=sys.argv[1], overrides={"runner.caller": os.getpid()})
        except KeyboardInterrupt:
            print(os.path.exists("/proc/" + open("reader.pid").read()))
    """
    assert python(code, project.config) == "False"


def test_a_second_ctrl_c_leaves_a_call_that_is_stuck(model):
    os.mkfifo("pipe")
    code = """
        import scull, signal, sys
        model = scull.load(sys.argv[1])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.3, 0.3)
            model.predict("pipe")
        except KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
            print("left")
    """
    assert python(code, model.path) == "left"


def test_python_ends_cleanly_while_a_daemon_thread_trains(clicks):
    clicks.to_csv("clicks.csv", index=False)
    code = """
        import glob, scull, threading, time
        fit = lambda: scull.fit("clicks.csv", "click", valid=0, epochs=1_000_000, out="run")
        threading.Thread(target=fit, daemon=True).start()
        while not glob.glob("run/[0-9]*"):
            time.sleep(0.01)
    """
    python(code)
    assert scull.load("run").history


def test_a_forked_process_scores_and_trains(clicks):
    clicks.to_parquet("clicks.parquet")
    code = """
        import os, scull, sys
        fit = lambda: scull.fit("clicks.parquet", "click", epochs=1, threads=2)
        model = fit()
        scores = model.predict("clicks.parquet")
        if os.fork() == 0:
            assert (model.predict("clicks.parquet") == scores).all()
            assert fit().digest == model.digest
            sys.exit()
        assert (model.predict("clicks.parquet") == scores).all()
        assert os.wait()[1] == 0
        print(os.path.exists(model.path), (model.predict("clicks.parquet") == scores).all())
    """
    assert python(code) == "True True"


NEIGHBOURS = """
import sys

def use_scull():
    import scull
    for precision in "float32", "bfloat16":
        keys = {"runner.precision": precision, "runner.train_batch_size": 256}
        model = scull.fit("clicks.csv", "click", epochs=1, threads=2, overrides=keys)
        print("digest", model.digest)

def use_torch():
    import torch
    torch.set_num_threads(2)
    assert (torch.ones(300, 300) @ torch.ones(300, 300)).min() == 300
    return lambda: torch.get_num_threads() == 2

def use_paddle():
    import paddle
    assert float((paddle.ones([300, 300]) @ paddle.ones([300, 300])).min()) == 300

def use_pyarrow():
    import pyarrow.csv, pyarrow.parquet
    pyarrow.parquet.write_table(pyarrow.csv.read_csv("clicks.csv"), "x.parquet", compression="zstd")

checks = [globals()["use_" + name]() for name in sys.argv[1:]]
use_scull()
assert all(check() for check in checks if check)
"""


@pytest.mark.parametrize(
    "order",
    [
        "scull torch pyarrow",
        "pyarrow torch scull torch",
        pytest.param("scull paddle", marks=pytest.mark.unsanitized),
        pytest.param("paddle scull paddle", marks=pytest.mark.unsanitized),
    ],
)
def test_the_order_of_imports_changes_nothing(clicks, order):
    clicks.to_csv("clicks.csv", index=False)
    alone = python(NEIGHBOURS).splitlines()
    lines = python(NEIGHBOURS, *order.split()).splitlines()
    assert [line for line in lines if line.startswith("digest")] == 2 * alone


def test_the_extension_exports_one_symbol():
    (extension,) = SITE.glob("scull/_native.*.so")
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", extension], text=True)
    assert listing.split()[2::3] == ["PyInit__native"]


def test_the_source_alone_serves_models_and_hooks():
    """Without site-packages, as in a worker whose Python has nothing installed."""
    code = """if True:
        import sys
        before = set(sys.modules)
        import scull
        assert set(sys.modules) - before == {"scull"}
        scull.nn, scull.ops, scull.inputs, scull.hooks, scull.InputError
        print("served")
        scull.fit
    """
    environment = {"PYTHONPATH": str(ROOT / "python"), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, "-S", "-c", code], env=environment, capture_output=True)
    assert done.stdout == b"served\n"
    assert b"ImportError: this needs the package scull-rec" in done.stderr


def test_the_stub_matches_the_extension():
    from scull import _native

    def check(declared, actual):
        members = {node.name: node for node in declared.body if hasattr(node, "name")}
        assert {*members} - {"__init__"} == {n for n in vars(actual) if n[0] != "_"} - {"version"}
        for name, node in members.items():
            if isinstance(node, ast.ClassDef):
                check(node, getattr(actual, name))
            else:
                real = ast.parse(
                    getattr(actual, name).__nb_signature__[0][0].replace("\\", "_") + ": ..."
                )
                assert len(parameters(real.body[0])) == len(parameters(node)), name

    def parameters(function):
        return function.args.posonlyargs + function.args.args

    check(ast.parse((SITE / "scull" / "_native.pyi").read_text()), _native)
