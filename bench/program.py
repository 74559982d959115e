"""Runs the `scull` program for benchmarks and tests."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SCULL = Path(os.environ.get("SCULL", ROOT / "build" / "bin" / "scull"))
# The Python package of the same build.
SITE = SCULL.parent.parent / "site"
WORK = ROOT / "build" / "bench"
# The public data sets, which are not part of the repository.
SHARED_DATA = ROOT.parent / "shared" / "data"


@contextlib.contextmanager
def work_folder() -> Iterator[Path]:
    """A temporary folder in `WORK`."""
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        yield Path(name)


def run_command(*words: object) -> subprocess.CompletedProcess[str]:
    """It must succeed, and what it prints is captured."""
    command = list(map(str, words))
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        printed = done.stdout + done.stderr
        raise RuntimeError(f"{' '.join(command)} exited with {done.returncode}:\n{printed}")
    return done


def scull_json(*arguments: object) -> dict[str, Any]:
    """The result of a command that must succeed."""
    result: dict[str, Any] = json.loads(run_command(SCULL, *arguments, "--json").stdout)
    return result


def predict(*arguments: object) -> list[float]:
    """For a model with one score a row."""
    return [float(score) for score in run_command(SCULL, "predict", *arguments).stdout.split()[1:]]


def resident_megabytes(process: int, field: str = "VmRSS") -> float:
    """Now; or, with `VmHWM`, at most so far. 0 once the process has ended."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def watched_json(*arguments: object) -> tuple[dict[str, Any], str, float]:
    """As `scull_json`, with the log and the peak megabytes."""
    command = [str(SCULL), *map(str, arguments), "--json"]
    peak = 0.0
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, stdout=out, stderr=log) as process:
            # The kernel's own account of a child starts from this process's memory.
            while process.poll() is None:
                peak = max(peak, resident_megabytes(process.pid, "VmHWM"))
                time.sleep(0.05)
        out.seek(0)
        log.seek(0)
        if process.returncode != 0:
            raise RuntimeError(
                f"{' '.join(command)} exited with {process.returncode}:\n{log.read()}"
            )
        return json.load(out), log.read(), peak


def write_config(
    path: Path,
    model: str,
    runner: Mapping[str, object],
    hyper_parameters: Mapping[str, object],
    data: Mapping[str, object] | None = None,
) -> Path:
    """JSON is YAML too. Paths may be given as they are."""
    config = {"model": model, "runner": runner, "hyper_parameters": hyper_parameters}
    if data is not None:
        config["data"] = data
    path.write_text(json.dumps(config, indent=1, default=str))
    return path


def generate(folder: Path, rows: int, kind: str = "criteo-slot", seed: int = 1) -> Path:
    """Returns the data file."""
    return Path(
        scull_json("generate", kind, "--rows", rows, "--seed", seed, "--out", folder)["file"]
    )
