"""Runs any benchmarks, records them as JSON, and draws charts. Run nothing else meanwhile.

A name is a model to time beside its peers; `loader_study`; `book`; or that of another module here,
whose output is recorded as it is. By default: the classic networks and the loader study.
"""

import argparse
import importlib.metadata
import json
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench import charts, frameworks
from bench.classic import book, loader_study
from bench.classic.workloads import NETWORKS
from bench.program import ROOT, SCULL, WORK, run_command

PACKAGES = ("torch", "tensorflow-cpu", "paddlepaddle", "jax", "onnxruntime", "numpy")
STUDIES = {"loader_study": loader_study, "book": book}


def other_benchmarks() -> list[str]:
    helpers = {"suite", "onnx_server", "paddle_servers", "arm", "classic.book_data"}
    need_data = {"accuracy", "starter"}
    folder = ROOT / "bench"
    programs = (p for p in sorted(folder.rglob("*.py")) if '== "__main__"' in p.read_text())
    names = (".".join(path.relative_to(folder).with_suffix("").parts) for path in programs)
    return [name for name in names if name not in helpers | need_data]


def describe_machine() -> dict[str, Any]:
    def first_value(path: str, key: str) -> str:
        lines = Path(path).read_text().splitlines()
        return next((line.split(":")[1].strip() for line in lines if line.startswith(key)), "")

    packages = importlib.metadata.distributions()
    installed = {package.name.replace("_", "-"): package.version for package in packages}
    version = run_command(SCULL, "--version")
    return {
        "processor": first_value("/proc/cpuinfo", "model name") or platform.machine(),
        "cores": len(frameworks.CORES),
        "memory": first_value("/proc/meminfo", "MemTotal"),
        "system": platform.platform(),
        "precision": "float32",
        "versions": {"scull": version.stdout.strip(), "python": platform.python_version()}
        | {name: installed.get(name, "absent") for name in PACKAGES},
    }


def run(name: str, options: Any, record: dict[str, Any]) -> None:
    if name in frameworks.NAMES:
        protocol = {key: getattr(options, key) for key in ("seconds", "rounds", "image_size")}
        record.setdefault("models", {})[name] = frameworks.compare(name, options) | protocol
    elif name in STUDIES:
        record[name] = STUDIES[name].measure(options.rounds)
    else:
        command = [sys.executable, "-m", f"bench.{name}"]
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
        record.setdefault("others", {})[name] = {"status": done.returncode, "output": done.stdout}


def report(record: dict[str, Any]) -> str:
    parts = [frameworks.table(record["models"])] if "models" in record else []
    parts += [study.table(record[name]) for name, study in STUDIES.items() if name in record]
    parts += [f"{name}:\n{other['output']}" for name, other in record.get("others", {}).items()]
    return "\n\n".join(parts)


def main() -> None:
    known = [*frameworks.NAMES, *STUDIES, *other_benchmarks()]
    peers = ["torch", "tensorflow", "paddle", "jax"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(known)}")
    parser.add_argument("--seconds", type=float, default=2, help="the length of one measurement")
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many counts")
    parser.add_argument("--image-size", type=int, default=224, help="for the residual networks")
    parser.add_argument("--compile", action="store_true", help="also try the peers' compilers")
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--out", type=Path, default=WORK / "suite", help="for JSON and charts")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no such benchmark: {', '.join(unknown)}")

    options.out.mkdir(parents=True, exist_ok=True)
    path = options.out / "results.json"
    record = json.loads(path.read_text()) if path.exists() else {"machine": describe_machine()}
    if record["machine"] != describe_machine():
        parser.error(f"{path} is from another machine or other versions. Choose another --out")
    for name in options.names or [*NETWORKS, "loader_study"]:
        print(name, file=sys.stderr)
        run(name, options, record)
        path.write_text(json.dumps(record, indent=1))
    print(report(record))
    charts.draw(record, options.out)


if __name__ == "__main__":
    main()
