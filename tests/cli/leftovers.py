"""Finds the processes that a run has left behind."""

import contextlib
import os
from pathlib import Path

from bench.clusters import wait_until


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").samefile(folder) and int(process.name) != os.getpid():
                found.append((process / "cmdline").read_bytes())
    return found


def assert_nothing_is_left(project):
    """Shared memory without a name goes with the processes that have it."""
    with contextlib.suppress(TimeoutError):
        wait_until(lambda: not processes_in(project.folder), "their end", 20)
    assert not processes_in(project.folder)
