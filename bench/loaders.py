"""Times the loader modes on users' readers, and the loader beside Paddle's and PyTorch's."""

import argparse
import multiprocessing
import os
import re
import shutil
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench import loader_peers
from bench.cases import BATCH_SIZE
from bench.program import ROOT, SCULL, WORK, generate, run_command, scull_json, write_config

FOLDER = WORK / "loaders"
FILES = 8
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Epoch:
    seconds: float
    waiting: float


def configure(reader: str, model: str, hyper_parameters: dict[str, object]) -> Path:
    """The data is in the folder of the reader's name."""
    shutil.copy(ROOT / "bench" / "readers" / f"{reader}.py", FOLDER / f"{reader}_reader.py")
    runner = {
        "train_data_dir": reader,
        "train_reader_path": f"{reader}_reader",
        "train_batch_size": BATCH_SIZE,
        "model_save_path": FOLDER / "output",
        "report": False,
    }
    return write_config(FOLDER / f"{reader}.yaml", model, runner, hyper_parameters)


def write_text(rows: int) -> list[str]:
    lines = generate(FOLDER, rows).read_text().splitlines(keepends=True)
    (FOLDER / "text").mkdir()
    files = [FOLDER / "text" / f"part-{number}" for number in range(FILES)]
    for number, file in enumerate(files):
        file.write_text("".join(lines[number::FILES]))
    return list(map(str, files))


def write_arrays(rows: int) -> None:
    random = np.random.default_rng(0)
    (FOLDER / "light").mkdir()
    shape = (rows // FILES, 39)
    for number in range(FILES):
        np.savez(
            FOLDER / "light" / f"part-{number}",
            labels=random.integers(0, 2, (shape[0], 1)),
            ids=random.zipf(1.2, shape) % 100_000,
            values=random.random(shape, "float32"),
        )


def train(config: Path, mode: str, threads: int) -> Epoch:
    """As the log gives it: with the start of the reader's processes, and without saving."""
    shutil.rmtree(FOLDER / "output", ignore_errors=True)
    options = ["--threads", threads, "-o", f"runner.loader={mode}"]
    log = run_command(SCULL, "train", "-m", config, *options).stderr
    found = re.search(r"epoch time: ([\d.]+) s, reader_cost: ([\d.]+) s", log)
    if found is None:
        raise RuntimeError(log)
    return Epoch(float(found[1]), float(found[2]))


def median_epochs(config: Path, modes: list[str], threads: int, rounds: int) -> dict[str, Epoch]:
    epochs: dict[str, list[Epoch]] = {mode: [] for mode in modes}
    for turn in range(rounds):
        for mode in modes[turn % len(modes) :] + modes[: turn % len(modes)]:
            epochs[mode].append(train(config, mode, threads))
    return {
        mode: sorted(runs, key=lambda epoch: epoch.seconds)[len(runs) // 2]
        for mode, runs in epochs.items()
    }


def balanced_config() -> Path:
    """A network so wide that the step takes as long as the reader."""
    width = 384
    for _ in range(3):
        config = configure("text", "dnn", {"fc_sizes": [width] * 3})
        epoch = train(config, "inline", 1)
        ratio = epoch.waiting / (epoch.seconds - epoch.waiting)
        if abs(ratio - 1) < 0.05:
            break
        width = max(16, 16 * round(width * ratio**0.65 / 16))
    return configure("text", "dnn", {"fc_sizes": [width] * 3})


def compare_modes(rounds: int) -> None:
    epochs = median_epochs(balanced_config(), ["inline", "process", "auto"], 1, rounds)
    print("| A reader that costs as much as the step, 1 thread | Epoch, s | Waiting, s | Saved |")
    print("| --- | --- | --- | --- |")
    for mode, epoch in epochs.items():
        saved = 1 - epoch.seconds / epochs["inline"].seconds
        goal = " (goal: 35%)" if mode == "process" else ""
        print(f"| `{mode}` | {epoch.seconds:.2f} | {epoch.waiting:.2f} | {saved:.0%}{goal} |")


def compare_default(rounds: int) -> None:
    sizes = {"form": "1.8", "sparse_feature_number": 100_000, "fc_sizes": [400] * 3}
    config = configure("light", "deepfm", sizes)
    modes = ["inline", "thread", "process", "auto"]
    print(f"\n| A light reader: epoch, s | {' | '.join(modes)} | `auto` over the best (goal: 3%) |")
    print("| --- | --- | --- | --- | --- | --- |")
    for threads in sorted({1, CORES}):
        seconds = [e.seconds for e in median_epochs(config, modes, threads, rounds).values()]
        cells = " | ".join(f"{value:.2f}" for value in seconds)
        print(f"| `--threads {threads}` | {cells} | {seconds[-1] / min(seconds[:-1]) - 1:+.1%} |")


def scull_rate(files: list[str], rows: int, *overrides: str) -> float:
    """Of one whole pass, with the start of the workers."""
    config = configure("text", "fm", {"sparse_feature_dim": 1})
    result = scull_json("bench", "-m", config, "--threads", 1, "--seconds", 0.01, "-o", *overrides)
    return float(rows * result["parser_bytes_per_second"] / sum(map(os.path.getsize, files)))


class Peer:
    """At the setting that did best on a quarter of the files."""

    def __init__(self, framework: str, files: list[str], rows: int) -> None:
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._framework = framework
        self._files = files
        self._rows = rows
        version = self._process.submit(loader_peers.version, framework).result()
        some = files[: max(FILES // 4, CORES)]
        self._setting = min(loader_peers.settings(framework), key=lambda s: self._time(s, some)[1])
        self.name = f"{framework} {version}: {self._setting}"

    def _time(self, setting: loader_peers.Setting, files: list[str]) -> tuple[int, float]:
        work = self._process.submit(loader_peers.time_pass, self._framework, setting, files)
        return work.result()

    def rate(self) -> float:
        rows, seconds = self._time(self._setting, self._files)
        if rows != self._rows:
            raise RuntimeError(f"{self.name} delivered {rows} rows of {self._rows}")
        return rows / seconds

    def close(self) -> None:
        self._process.shutdown()


def compare_peers(files: list[str], rows: int, rounds: int) -> None:
    ours = partial(scull_rate, files, rows, "runner.loader=process", f"runner.num_workers={CORES}")
    peers = [Peer(framework, files, rows) for framework in loader_peers.MODULES]
    rates = [(ours(), *(peer.rate() for peer in peers)) for _ in range(rounds)]
    scull, *others = map(statistics.median, zip(*rates, strict=True))
    print("\n| Loader alone | Rows/s | Scull over it (goal: above 1) |\n| --- | --- | --- |")
    print(f"| Scull: {CORES} workers | {scull:,.0f} | |")
    for peer, rate in zip(peers, others, strict=True):
        print(f"| {peer.name} | {rate:,.0f} | {scull / rate:.2f} |")
        peer.close()


def main() -> None:
    parts = ["modes", "default", "peers"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rows", type=int, default=120_000)
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many counts")
    arguments = parser.parse_args()
    os.environ["SCULL_PYTHON"] = sys.executable
    shutil.rmtree(FOLDER, ignore_errors=True)
    files = write_text(arguments.rows)
    if "modes" in arguments.only:
        compare_modes(arguments.rounds)
    if "default" in arguments.only:
        write_arrays(arguments.rows)
        compare_default(arguments.rounds)
    if "peers" in arguments.only:
        compare_peers(files, arguments.rows, arguments.rounds)


if __name__ == "__main__":
    main()
