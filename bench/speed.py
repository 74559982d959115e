"""Times Scull's training beside its twins, and prints the ratios. Run nothing else meanwhile."""

import argparse
import contextlib
import importlib.util
import json
import math
import statistics
import sys
from typing import Any

from bench.cases import CASES, Case
from bench.peer import SETTINGS, Peer, Task
from bench.program import WORK, scull_json, work_folder
from bench.workloads import set_up


def fastest_setting(
    framework: str, task: Task, first_loss: float, seconds: float
) -> tuple[Peer, float]:
    """Tries each setting, and the best of them also with the allocator's defaults.

    Returns that peer, and the least peak of memory that any had, in megabytes.
    """
    # Paddle's lazy Adam takes its bias correction from the next step, so it starts more slowly.
    tolerance = 1e-2 if framework == "paddle" or task.has_long_steps else 1e-3
    tried: list[tuple[float, Peer]] = []
    peaks = []

    def attempt(setting: str, keeps_memory: bool) -> Peer:
        peer = Peer(framework, setting, keeps_memory, task)
        if not math.isclose(peer.first_loss, first_loss, rel_tol=tolerance):
            peer.close()
            raise RuntimeError(f"{peer.title} has the loss {peer.first_loss}, Scull {first_loss}")
        rate = peer.rows_per_second(seconds)
        peaks.append(peer.peak_megabytes())
        print(f"  {peer.title}: {rate:,.1f} rows/s", file=sys.stderr)
        tried.append((rate, peer))
        tried.sort(key=lambda entry: -entry[0])
        while len(tried) > 1:
            tried.pop()[1].close()
        return tried[0][1]

    try:
        for setting in task.settings(framework):
            best = attempt(setting, keeps_memory=True)
        attempt(best.setting, keeps_memory=False)
        return tried.pop()[1], min(peaks)
    finally:
        for _, peer in tried:
            peer.close()


def measure(case: Case, options: Any) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(work_folder())
        arguments, task, first_loss = set_up(case, folder)
        peers = {}
        for framework in case.peers:
            if importlib.util.find_spec(framework) is None:
                print(f"  {framework} is not installed", file=sys.stderr)
                continue
            peers[framework] = fastest_setting(framework, task, first_loss, options.seconds)[0]
            stack.callback(peers[framework].close)

        ours = []
        theirs: dict[str, list[float]] = {framework: [] for framework in peers}
        for _ in range(options.rounds):
            ours.append(scull_json("bench", *arguments, "--seconds", options.seconds))
            for framework, peer in peers.items():
                theirs[framework].append(peer.rows_per_second(options.seconds))

    rate = statistics.median(result["rows_per_second"] for result in ours)
    medians = {framework: statistics.median(rates) for framework, rates in theirs.items()}
    gflops = max(result["machine_gflops"] for result in ours)
    return {
        "scull": rate,
        "peers": medians,
        "settings": [peer.title for peer in peers.values()],
        "ratio": rate / max(medians.values(), default=math.nan),
        "goal": case.speed_goal,
        "machine_gflops": gflops,
        "share_of_machine": rate * ours[0]["product_operations_per_row"] / (gflops * 1e9),
    }


def print_table(results: dict[str, dict[str, Any]]) -> None:
    columns = ["Model", "Scull", *SETTINGS, "Ratio", "Goal", "Share of product rate"]
    print(f"| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    for name, result in results.items():
        peers = [f"{result['peers'][f]:,.0f}" if f in result["peers"] else "" for f in SETTINGS]
        verdict = "met" if result["ratio"] >= (result["goal"] or 0) else "missed"
        cells = [
            name,
            f"{result['scull']:,.0f}",
            *peers,
            f"{result['ratio']:.2f}",
            f"{result['goal']}, {verdict}" if result["goal"] else "",
            f"{result['share_of_machine']:.0%} of {result['machine_gflops']:.0f} GFLOP/s",
        ]
        print(f"| {' | '.join(cells)} |")


def draw_chart(results: dict[str, dict[str, Any]]) -> None:
    from bench import charts  # Only `make bench` installs Matplotlib.

    titles = {"xdeepfm": "xDeepFM", "deepfm": "DeepFM"}
    shown = {title: results[name] for name, title in titles.items() if name in results}
    charts.save(charts.training_chart, shown, WORK / "training.svg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", help=f"of {', '.join(CASES)}; by default those with goals"
    )
    parser.add_argument("--seconds", type=float, default=3, help="the length of one measurement")
    parser.add_argument("--rounds", type=int, default=5, help="the median of this many counts")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")

    results = {}
    for name in options.cases or [name for name, case in CASES.items() if case.speed_goal]:
        print(name, file=sys.stderr)
        results[name] = measure(CASES[name], options)
    (WORK / "speed.json").write_text(json.dumps(results, indent=1))
    print_table(results)
    draw_chart(results)


if __name__ == "__main__":
    main()
