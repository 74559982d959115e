"""One model in Scull and in each peer, on one thread and on all, under the suite's protocol."""

import contextlib
import dataclasses
import importlib.util
import os
import statistics
import sys
from collections.abc import Iterator
from typing import Any

from bench import workloads
from bench.cases import CASES
from bench.classic import workloads as classic
from bench.peer import Peer, Task
from bench.program import watched_json, work_folder
from bench.speed import fastest_setting

CORES = sorted(os.sched_getaffinity(0))
NAMES = [*classic.NETWORKS, *CASES]


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[None]:
    """For the processes that start meanwhile, all of which size their pools by this."""
    os.sched_setaffinity(0, CORES[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)


def take_turns(arguments: list[object], peers: dict[str, Peer], options: Any) -> dict[str, Any]:
    rates: dict[str, list[float]] = {name: [] for name in ("scull", *peers)}
    peak = 0.0
    for _ in range(options.rounds):
        result, _, megabytes = watched_json("bench", *arguments, "--seconds", options.seconds)
        rates["scull"].append(result["rows_per_second"])
        peak = max(peak, megabytes)
        for framework, peer in peers.items():
            rates[framework].append(peer.rows_per_second(options.seconds))
    results = {
        name: {"rows_per_second": statistics.median(each), "rounds": each}
        for name, each in rates.items()
    }
    results["scull"]["peak_megabytes"] = peak
    return results


def learn(framework: str, like: Peer, task: Task) -> dict[str, Any]:
    """A pass over the task's batches from its first weights, and then its test."""
    if not task.test_batches:
        return {"training_losses": like.losses}
    whole = dataclasses.replace(task, checked_steps=len(task.batches))
    with contextlib.closing(Peer(framework, like.setting, like.keeps_memory, whole)) as peer:
        return {"training_losses": peer.losses} | peer.test()


def compare(name: str, options: Any) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(work_folder())
        if name in CASES:
            wanted, workload = CASES[name].peers, workloads.set_up(CASES[name], folder)
            learnt = {"training_losses": [workload.first_loss]}
        else:
            wanted = ("torch", "tensorflow", "paddle")
            network = classic.NETWORKS[name]
            workload, learnt = classic.set_up(network, folder, options.image_size, options.compile)
        arguments, task, first_loss = workload
        absent = [f for f in wanted if importlib.util.find_spec(f) is None]
        result: dict[str, Any] = {"batch": task.batch_size, "absent": absent}
        result["learning"] = {"scull": learnt}
        chosen, peaks = {}, {}
        for framework in (f for f in wanted if f not in absent and f in options.peers):
            peer, peaks[framework] = fastest_setting(framework, task, first_loss, options.seconds)
            chosen[framework] = stack.enter_context(contextlib.closing(peer))
            result["learning"][framework] = learn(framework, peer, task)
        result["all threads"] = take_turns(arguments, chosen, options)
        for framework, peer in chosen.items():
            result["all threads"][framework] |= {
                "setting": peer.title,
                "peak_megabytes": peaks[framework],
            }
            peer.close()
        with on_cores(1):
            alone = {
                f: stack.enter_context(contextlib.closing(Peer(f, p.setting, p.keeps_memory, task)))
                for f, p in chosen.items()
            }
            result["one thread"] = take_turns(arguments, alone, options)
    print(f"  {ratios(result)}", file=sys.stderr)
    return result


def ratios(result: dict[str, Any]) -> dict[str, float]:
    """Scull's rate over the fastest peer's, by the threads."""
    found = {}
    for threads in ("one thread", "all threads"):
        rates = {name: entry["rows_per_second"] for name, entry in result[threads].items()}
        ours = rates.pop("scull")
        if rates:
            found[threads] = ours / max(rates.values())
    return found


def table(results: dict[str, Any]) -> str:
    names = list(dict.fromkeys(name for r in results.values() for name in r["all threads"]))
    names += dict.fromkeys(f for r in results.values() for f in r["absent"] if f not in names)
    lines = [["Rows/s, and peak MB", "Threads", *names, "Ratio"], ["---"] * (3 + len(names))]

    def cell(result: dict[str, Any], threads: str, name: str) -> str:
        if name not in result[threads]:
            return "absent" if name in result["absent"] else ""
        entry = result[threads][name]
        rounded = float(format(entry["rows_per_second"], ".3g"))
        rate = f"{rounded:,.10g}"
        return f"{rate} ({entry['peak_megabytes']:,.0f})" if threads == "all threads" else rate

    for model, result in results.items():
        for threads in ("one thread", "all threads"):
            ratio = f"{ratios(result)[threads]:.2f}" if ratios(result) else ""
            lines.append([model, threads[:3], *(cell(result, threads, n) for n in names), ratio])
    text = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    of_classics = [ratios(r) for name, r in results.items() if name in classic.NETWORKS]
    for threads in ("one thread", "all threads") if of_classics and all(of_classics) else ():
        each = [found[threads] for found in of_classics]
        text += (
            f"\nThe classic networks on {threads}: a geometric mean of "
            f"{statistics.geometric_mean(each):.2f} (goal: 1.2), at least {min(each):.2f} (0.9)."
        )
    return text
