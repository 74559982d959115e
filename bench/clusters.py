"""Starts the processes of a cluster by their role variables, for benchmarks and tests."""

import json
import os
import re
import secrets
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from bench.program import SCULL

MODES = ("sync", "collective", "async", "half_async", "geo")
CHIEF = "worker 0"
# Whatever the ranks say to each other stays on the loopback or in shared memory.
MPIRUN = (
    # Open MPI 5 ignores this as a variable. As a flag, it would leave that mpirun with no network.
    *("env", "OMPI_MCA_oob_tcp_if_include=lo"),
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader"),
    *("--mca", "btl_vader_single_copy_mechanism", "none"),
)


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.001)


def reserve_port(stack: ExitStack) -> int:
    """A socket that does not listen keeps it for a server, as long as the stack lasts."""
    holder = stack.enter_context(socket.socket())
    holder.bind(("127.0.0.1", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return int(holder.getsockname()[1])


def has_namespaces() -> bool:
    probe = ["unshare", "--net", "ip", "link", "add", "probe", "type", "bridge"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


def process_ids(log: str) -> dict[str, int]:
    """By rank, the last process that has said that it has it."""
    return {rank: int(number) for number, rank in re.findall(r"process (\d+) is (\w+ \d+)", log)}


def is_running(process: int) -> bool:
    try:
        return Path(f"/proc/{process}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False


class Network(ExitStack):
    """Hosts in network namespaces of their own, on a bridge in another. None has a way out."""

    def __init__(self, hosts: int) -> None:
        super().__init__()
        self.switch = self._make_namespace()
        self._ip(self.switch, "link add bridge0 up type bridge")
        self.holders = [self._make_namespace() for _ in range(hosts)]
        for host, holder in enumerate(self.holders):
            self._ip(
                self.switch,
                f"link add port{host} type veth peer name eth0 netns {holder}",
                f"link set port{host} master bridge0 up",
            )
            address = f"address add {self.address(host)}/24 dev eth0"
            self._ip(holder, address, "link set eth0 up", "link set lo up")

    def _make_namespace(self) -> int:
        """It lasts as long as a process that waits for the end of its input."""
        command = ["unshare", "--net", "sh", "-c", "echo; read line"]
        holder = self.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert holder.stdout is not None
        holder.stdout.readline()
        return holder.pid

    @staticmethod
    def _ip(holder: int, *commands: str) -> None:
        program = ["nsenter", "--net", f"--target={holder}", "ip", "-batch", "-"]
        subprocess.run(program, input="\n".join(commands), text=True, check=True)

    @staticmethod
    def address(host: int) -> str:
        return f"10.77.0.{host + 1}"

    def on(self, host: int) -> list[str]:
        """The start of a command that runs there."""
        return ["nsenter", "--net", f"--target={self.holders[host]}"]

    def set_link(self, host: int, is_up: bool) -> None:
        """Packets vanish without a word to either end."""
        self._ip(self.switch, f"link set port{host} {'master bridge0' if is_up else 'nomaster'}")


class Cluster(ExitStack):
    """Nothing runs until `start`. What still runs at the end is killed."""

    def __init__(
        self,
        folder: Path,
        arguments: Sequence[object],
        mode: str,
        workers: int = 2,
        servers: int = 2,
        network: Network | None = None,
    ) -> None:
        super().__init__()
        self.folder = folder
        self.command = [str(SCULL), *map(str, arguments), "--json", "--threads", "1"]
        self.command += ["-o", f"runner.sync_mode={mode}"]
        self.workers = workers
        self.is_collective = mode == "collective"
        self.ranks = [f"worker {index}" for index in range(workers)]
        self.ranks += [f"server {index}" for index in range(0 if self.is_collective else servers)]
        self.network = network
        holders = self.ranks if self.is_collective else self.ranks[workers:]
        self.addresses = {rank: self._address_for(rank) for rank in holders}
        self.token = secrets.token_hex(16)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.logs: dict[str, Path] = {}

    def __enter__(self) -> Self:
        return self

    def _address_for(self, rank: str) -> str:
        if self.network:
            return f"{self.network.address(self.ranks.index(rank))}:6170"
        return f"127.0.0.1:{reserve_port(self)}"

    def variables(self, rank: str) -> dict[str, str]:
        role, index = rank.split()
        listed = (
            "PADDLE_TRAINER_ENDPOINTS" if self.is_collective else "PADDLE_PSERVERS_IP_PORT_LIST"
        )
        host, port = self.addresses.get(rank, "127.0.0.1:0").split(":")
        return {
            "TRAINING_ROLE": "PSERVER" if role == "server" else "TRAINER",
            listed: ",".join(self.addresses.values()),
            "PADDLE_TRAINERS_NUM": str(self.workers),
            "PADDLE_TRAINER_ID": index,
            "POD_IP": host,
            "PADDLE_PORT": port,
            "SCULL_TOKEN": self.token,
        }

    def start(
        self,
        rank: str,
        variables: Mapping[str, str] | None = None,
        name: str | None = None,
        more: Sequence[str] = (),
    ) -> subprocess.Popen[bytes]:
        """A second process of one rank needs a `name`, unless it replaces the first."""
        name = name or rank
        place = self.network.on(self.ranks.index(rank)) if self.network else []
        self.logs[name] = self.folder / f"{name}.log"
        with self.logs[name].open("wb") as log, (self.folder / f"{name}.out").open("wb") as out:
            process = subprocess.Popen(
                [*place, *self.command, *more],
                cwd=self.folder,
                env={**os.environ, **self.variables(rank), **(variables or {})},
                stdout=out,
                stderr=log,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        self.processes[name] = process
        return process

    def start_all(self, variables: Mapping[str, str] | None = None) -> None:
        for rank in reversed(self.ranks):
            self.start(rank, variables)

    def log(self, name: str = CHIEF) -> str:
        return self.logs[name].read_text(errors="replace")

    def all_logs(self) -> str:
        return "".join(f"\n--- {name}\n{self.log(name)[-1500:]}" for name in self.logs)

    def await_log(self, text: str, name: str = CHIEF) -> None:
        process = self.processes[name]
        wait_until(lambda: process.poll() is not None or text in self.log(name), text)
        assert text in self.log(name), self.all_logs()

    def expect(self, status: int, names: Sequence[str] | None = None, seconds: float = 120) -> None:
        deadline = time.monotonic() + seconds
        for name in self.ranks if names is None else names:
            try:
                found = self.processes[name].wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                raise AssertionError(f"{name} still runs{self.all_logs()}") from None
            assert found == status, f"{name} exited with {found}{self.all_logs()}"

    def result(self) -> dict[str, Any]:
        """The chief's, once all have succeeded."""
        self.expect(0)
        result: dict[str, Any] = json.loads((self.folder / f"{CHIEF}.out").read_text())
        return result
