"""Kills, pauses and cuts off processes of real clusters at random, and checks what comes of it."""

import argparse
import json
import random
import signal
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.clusters import CHIEF, MODES, Cluster, Network, has_namespaces, wait_until
from bench.program import ROOT, scull_json

KINDS = ("kill a worker", "kill a server", "kill during a save", "pause", "cut a link")
TIMEOUT = 3
# For a process to notice that the time is up and to end, on a busy machine.
SLACK = 4
ROWS, EPOCHS, WORKERS, SERVERS = 6000, 2, 3, 2


@dataclass(frozen=True)
class Fault:
    mode: str
    kind: str
    victim: str
    after_batch: int
    is_restarted: bool


def draw(mode: str, kind: str, chance: random.Random) -> Fault:
    workers = [f"worker {index}" for index in range(WORKERS)]
    servers = workers if mode == "collective" else [f"server {index}" for index in range(SERVERS)]
    victims = {KINDS[0]: workers, KINDS[1]: servers}.get(kind, workers + servers)
    is_restarted = kind.startswith("kill") and chance.random() < 0.6
    return Fault(mode, kind, chance.choice(victims), chance.randrange(1, 40), is_restarted)


class Trials:
    """Runs of the two-tower example, which has hashed tables, L2 on all rows, and averaging."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        scull_json("generate", "two-tower", "--rows", ROWS, "--out", folder / "train")
        self.digests: dict[str, str] = {}

    def arguments(self) -> list[object]:
        keys = [f"runner.train_data_dir={self.folder / 'train'}", f"runner.epochs={EPOCHS}"]
        keys += ["runner.train_batch_size=40", "runner.print_interval=1", "runner.report=false"]
        keys += ["runner.checkpoint_every_steps=15", "runner.geo_step=4"]
        keys += [f"runner.peer_timeout={TIMEOUT}", "hyper_parameters.optimizer.clip_by_norm=0.5"]
        return ["train", "-m", ROOT / "examples" / "two_tower" / "config.yaml", "-o", *keys]

    def digest_of(self, mode: str) -> str:
        if mode not in self.digests:
            folder = Path(tempfile.mkdtemp(dir=self.folder))
            with Cluster(folder, self.arguments(), mode, WORKERS, SERVERS) as cluster:
                cluster.start_all()
                model = folder / cluster.result()["last_model"]
            self.digests[mode] = scull_json("inspect", model)["digest"]
        return self.digests[mode]

    def run(self, fault: Fault) -> None:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.folder)))
            network = None
            if fault.kind == "cut a link":
                network = stack.enter_context(Network(WORKERS + SERVERS))
            cluster = Cluster(folder, self.arguments(), fault.mode, WORKERS, SERVERS, network)
            stack.enter_context(cluster).start_all()
            cluster.await_log(f"batch_id: {fault.after_batch},")
            strike(cluster, fault)
            if fault.is_restarted:
                cluster.start(fault.victim)
            else:
                expect_the_end(cluster, fault)
                cluster.start_all()
            self.check_model(folder / cluster.result()["last_model"], fault.mode)

    def check_model(self, model: Path, mode: str) -> None:
        progress = json.loads((model / "manifest.json").read_text())["progress"]
        assert (progress["epochs_done"], progress["rows"]) == (EPOCHS, EPOCHS * ROWS), progress
        digest = scull_json("inspect", model)["digest"]
        assert mode not in ("sync", "collective") or digest == self.digest_of(mode)


def strike(cluster: Cluster, fault: Fault) -> None:
    victim = cluster.processes[fault.victim]
    if fault.kind == "kill during a save":
        staging = cluster.folder / "output" / ".scull-staging"
        wait_until(
            lambda: staging.exists() or cluster.processes[CHIEF].poll() is not None, "a save"
        )
    assert cluster.processes[CHIEF].poll() is None, "the run has ended before its fault"
    if cluster.network:
        cluster.network.set_link(cluster.ranks.index(fault.victim), False)
    elif fault.kind == "pause":
        victim.send_signal(signal.SIGSTOP)
    else:
        victim.kill()
        victim.wait()


def expect_the_end(cluster: Cluster, fault: Fault) -> None:
    others = [rank for rank in cluster.ranks if rank != fault.victim]
    cluster.expect(75, others, TIMEOUT + SLACK)
    for rank in others:
        assert f"ERROR - lost {fault.victim} (" in cluster.log(rank), cluster.all_logs()
    if fault.kind == "pause":
        cluster.processes[fault.victim].send_signal(signal.SIGCONT)
    if not fault.kind.startswith("kill"):
        cluster.expect(75, [fault.victim], TIMEOUT + SLACK)
    if cluster.network:
        cluster.network.set_link(cluster.ranks.index(fault.victim), True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    kinds = list(KINDS)
    if not has_namespaces():
        print("no link is cut, since this user cannot make network namespaces")
        kinds.remove("cut a link")
    chance = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(Path(folder))
        for number in range(options.count):
            fault = draw(chance.choice(MODES), chance.choice(kinds), chance)
            print(number + 1, fault, flush=True)
            trials.run(fault)
    print(f"all {options.count} runs ended as they should")


if __name__ == "__main__":
    main()
