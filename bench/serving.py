"""Times `scull serve` with xDeepFM at 100 candidates a request, and while it swaps versions.

wrk makes the load, on the same cores. Run nothing else meanwhile.
"""

import argparse
import http.client
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from bench.inference import TOLERANCE, random_rows, train
from bench.onnx_peer import Inputs, OnnxPeer
from bench.program import ROOT, generate, scull_json, work_folder
from bench.servers import JSON_LENGTH, Server, binary_request
from bench.twins.common import Rows, read_slots
from bench.twins.torch_export import export

CANDIDATES = 100
CORES = len(os.sched_getaffinity(0))
CONNECTIONS = 2 * CORES
SWAPS = 20
PEER_GOAL, OWN_GOAL, SWAP_GOAL = 5.0, 0.7, 2.0


class Load(NamedTuple):
    rate: float
    p50: float
    p99: float
    failures: float


def own_inputs(rows: Rows) -> Inputs:
    slots = {str(slot + 1): ids for slot, ids in enumerate(rows.ids.T)}
    return slots | {"dense_feature": rows.numbers}


def twin_inputs(rows: Rows) -> Inputs:
    return {"ids": rows.ids, "numbers": rows.numbers}


def http_request(inputs: Inputs, is_binary: bool = True) -> bytes:
    head, tensors = binary_request(inputs)
    if not is_binary:
        described = json.loads(head)["inputs"]
        for tensor, array in zip(described, inputs.values(), strict=True):
            del tensor["parameters"]
            tensor["data"] = [json.loads(str(value)) for value in array.ravel()]
        head, tensors = json.dumps({"inputs": described}, separators=(",", ":")).encode(), b""
    lengths = f"{JSON_LENGTH}: {len(head)}\r\nContent-Length: {len(head + tensors)}"
    return f"POST /v2/models/m/infer HTTP/1.1\r\n{lengths}\r\n\r\n".encode() + head + tensors


def write_requests(folder: Path, requests: Sequence[bytes]) -> list[Path]:
    folder.mkdir()
    for number, request in enumerate(requests):
        (folder / str(number)).write_bytes(request)
    return sorted(folder.iterdir())


def scores_from(address: str, inputs: Inputs) -> NDArray[np.float32]:
    head, tensors = binary_request(inputs)
    with closing(http.client.HTTPConnection(address)) as connection:
        connection.request("POST", "/v2/models/m/infer", head + tensors, {JSON_LENGTH: len(head)})
        response = connection.getresponse()
        return np.frombuffer(response.read()[int(response.headers[JSON_LENGTH]) :], np.float32)


def start_load(address: str, requests: list[Path], seconds: int) -> "subprocess.Popen[bytes]":
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "--timeout=10"]
    command = ["wrk", *options, "-s", ROOT / "bench" / "load.lua", f"http://{address}", "--"]
    return subprocess.Popen(list(map(str, command + requests)), stdout=subprocess.PIPE)


def result_of(wrk: "subprocess.Popen[bytes]") -> Load:
    return Load(*map(float, wrk.communicate()[0].splitlines()[-1].split()))


@contextmanager
def peer_server(file: Path, level: str, threads: int) -> Iterator[str]:
    command = [sys.executable, "-m", "bench.onnx_server", str(file), level, str(threads)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def in_process(model: Path, seconds: int) -> Load:
    """The better of all threads on each batch, and a process on each core."""

    def rate(threads: int) -> float:
        options = ["--batch", CANDIDATES, "--seconds", seconds / 2, "--threads", threads]
        return float(scull_json("bench", model, *options)["rows_per_second"]) / CANDIDATES

    with ThreadPoolExecutor(CORES) as pool:
        apart = sum(pool.map(rate, [1] * CORES))
    return Load(max(apart, rate(CORES)), np.nan, np.nan, 0)


def take_turns(ways: Mapping[str, Callable[[], Load]], rounds: int) -> dict[str, Load]:
    results = [{name: measure() for name, measure in ways.items()} for _ in range(rounds)]
    if any(load.failures for result in results for load in result.values()):
        raise RuntimeError(f"requests have failed: {results}")
    return {
        name: Load(*map(statistics.median, zip(*(r[name] for r in results), strict=True)))
        for name in ways
    }


def measure_swaps(server: Server, model: Path, folder: Path, requests: list[Path]) -> bool:
    """The same weights are published again and again, each time as soon as the last are served."""
    usual = result_of(start_load(server.http, requests, 10))
    before = server.megabytes()
    wrk = start_load(server.http, requests, 3600)
    start = time.monotonic()
    for version in range(1, SWAPS + 1):
        shutil.copytree(model, folder / ".draft", copy_function=os.symlink)
        (folder / ".draft").rename(folder / str(version))
        while f"serving version '{version}'" not in server.log():
            time.sleep(0.05)
    wrk.send_signal(signal.SIGINT)
    seconds, swapping = time.monotonic() - start, result_of(wrk)
    time.sleep(1)
    print(
        f"\n{SWAPS} swaps in {seconds:.0f} s: {swapping.failures:.0f} failed requests; "
        f"p99 {swapping.p99:.2f} ms, usually {usual.p99:.2f} (goal: within {SWAP_GOAL} times); "
        f"{swapping.rate:,.0f} requests/s, usually {usual.rate:,.0f}; {before:.0f} MB before, "
        f"{server.megabytes():.0f} after and {server.megabytes('VmHWM'):.0f} at most"
    )
    is_level = server.megabytes() < 1.1 * before
    return swapping.failures == 0 and swapping.p99 <= SWAP_GOAL * usual.p99 and is_level


def compare(folder: Path, stack: ExitStack, seconds: int, rounds: int) -> bool:
    data = generate(folder / "train", 50_000)
    model = train("xdeepfm", data, folder / "run")
    weights = load_file(model / "weights.safetensors")
    like = read_slots(generate(folder / "like", CANDIDATES))
    batches = random_rows(like, len(weights["ids.vectors"])).batches(CANDIDATES)[:160]
    twin = export("xdeepfm", weights, like, True, folder / "twin.onnx")
    level = OnnxPeer([twin], [twin_inputs(like)], 0.5).setting.split(", ")[1]
    binary, as_json, for_twin = (
        write_requests(
            folder / name, [http_request(inputs(rows), name != "json") for rows in batches]
        )
        for name, inputs in {"binary": own_inputs, "json": own_inputs, "twin": twin_inputs}.items()
    )
    shutil.copytree(model, folder / "models" / "0", copy_function=os.symlink)
    server = stack.enter_context(Server(folder / "models", "--name", "m", "--poll-seconds", 0.1))

    def loading(address: str, requests: list[Path]) -> Callable[[], Load]:
        return lambda: result_of(start_load(address, requests, seconds))

    ways = {"Scull": loading(server.http, binary), "Scull, JSON": loading(server.http, as_json)}
    for threads in sorted({1, CORES}):
        address = stack.enter_context(peer_server(twin, level, threads))
        gap = scores_from(address, twin_inputs(like)) - scores_from(server.http, own_inputs(like))
        if not np.abs(gap).max() <= TOLERANCE:
            raise RuntimeError(f"the peer's scores differ by {np.abs(gap).max()}")
        ways[f"ONNX Runtime, {threads} threads a request"] = loading(address, for_twin)
    loads = take_turns(ways | {"Scull in process": lambda: in_process(model, seconds)}, rounds)

    print("| Server | Requests/s | p50, ms | p99, ms |\n| --- | --- | --- | --- |")
    for name, load in loads.items():
        print(f"| {name} | {load.rate:,.0f} | {load.p50:.2f} | {load.p99:.2f} |")
    peer = max(load.rate for name, load in loads.items() if name.startswith("ONNX"))
    to_peer, to_own = (
        loads["Scull"].rate / rate for rate in (peer, loads["Scull in process"].rate)
    )
    print(f"\n{to_peer:.2f} times the peer's rate (goal: {PEER_GOAL})")
    print(f"{to_own:.0%} of the rate in process (goal: {OWN_GOAL:.0%})")
    swaps_well = measure_swaps(server, model, folder / "models", binary)
    return to_peer >= PEER_GOAL and to_own >= OWN_GOAL and swaps_well


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3, help="for each measurement")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with work_folder() as folder, ExitStack() as stack:
        meets_goals = compare(folder, stack, options.seconds, options.rounds)
    if not meets_goals:
        sys.exit("a goal is missed")


if __name__ == "__main__":
    main()
