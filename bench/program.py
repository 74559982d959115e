"""Runs the `scull` program for benchmarks and tests."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SCULL = Path(os.environ.get("SCULL", ROOT / "build" / "bin" / "scull"))
WORK = ROOT / "build" / "bench"


def scull_json(*arguments: object) -> dict[str, Any]:
    """The result of a command that must succeed."""
    command = [str(SCULL), *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    result: dict[str, Any] = json.loads(done.stdout)
    return result


def write_config(
    path: Path, model: str, runner: Mapping[str, object], hyper_parameters: Mapping[str, object]
) -> Path:
    """JSON is YAML too. Paths may be given as they are."""
    config = {"model": model, "runner": runner, "hyper_parameters": hyper_parameters}
    path.write_text(json.dumps(config, indent=1, default=str))
    return path


def generate(folder: Path, rows: int, kind: str = "criteo-slot", seed: int = 1) -> Path:
    """Returns the data file."""
    return Path(
        scull_json("generate", kind, "--rows", rows, "--seed", seed, "--out", folder)["file"]
    )
