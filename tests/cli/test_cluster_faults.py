"""Real processes are killed, paused, cut off and doubled."""

import json
import os
import random
import signal
import subprocess

import pytest
from cluster_project import manifest, on_cluster

from bench import faults
from bench.clusters import (
    MODES,
    MPIRUN,
    Cluster,
    has_namespaces,
    is_running,
    process_ids,
    wait_until,
)
from bench.program import SCULL

ENDLESS = "runner.epochs=10000"


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    return faults.Trials(tmp_path_factory.mktemp("faults"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", faults.KINDS)
def test_a_fault_loses_nothing(trials, mode, kind):
    if kind == "cut a link" and not has_namespaces():
        pytest.skip("this user cannot make network namespaces")
    trials.run(faults.draw(mode, kind, random.Random(f"{mode} {kind}")))


class Watched:
    """A command whose standard error is a file."""

    def __init__(self, folder, *command):
        self.folder = folder
        self.path = folder / "command.log"
        with self.path.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), cwd=folder, stdout=subprocess.PIPE, stderr=log
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()

    def log(self):
        return self.path.read_text()

    def await_log(self, text):
        wait_until(lambda: text in self.log() or self.process.poll() is not None, text)
        assert text in self.log()

    def processes(self):
        logs = [path.read_text() for path in self.folder.glob("logs/*")]
        return process_ids("".join(logs) or self.log())

    def end(self, status):
        output = self.process.communicate(timeout=120)[0]
        assert status in (None, self.process.returncode), self.log()
        wait_until(lambda: not any(map(is_running, self.processes().values())), "all to end", 5)
        return json.loads(output) if status == 0 else None


def launched(trials, folder, mode, *more):
    keys = on_cluster(mode, faults.WORKERS, faults.SERVERS)
    return Watched(folder, SCULL, *trials.arguments(), *keys, *more, "--json")


@pytest.mark.parametrize(
    ("mode", "victim", "how", "rewinds"),
    [
        ("sync", "worker 0", signal.SIGKILL, 1),
        ("sync", "server 1", signal.SIGSTOP, 1),
        ("collective", "worker 1", signal.SIGKILL, 1),
        ("async", "worker 1", signal.SIGKILL, 0),
        ("geo", "server 0", signal.SIGKILL, 1),
    ],
)
def test_the_launcher_recovers_by_itself(trials, tmp_path, mode, victim, how, rewinds):
    with launched(trials, tmp_path, mode, "--fresh") as command:
        command.await_log("batch_id: 20,")
        before = command.processes()
        os.kill(before[victim], how)
        result = command.end(0)
    assert result["rows"] == faults.ROWS * faults.EPOCHS
    assert result["cluster"]["rewinds"] == rewinds
    assert not list(tmp_path.glob("output/earlier-run-*"))
    trials.check_model(tmp_path / result["last_model"], mode)
    if how == signal.SIGKILL:
        assert [rank for rank, id in command.processes().items() if id != before[rank]] == [victim]


def test_the_launcher_gives_up_and_leaves_no_process(trials, tmp_path):
    with launched(trials, tmp_path, "sync", ENDLESS, "runner.max_restarts=0") as command:
        command.await_log("batch_id: 5,")
        os.kill(command.processes()["server 1"], signal.SIGKILL)
        command.end(75)
        assert "server 1 was killed by signal 9" in command.log()
    with launched(trials, tmp_path, "sync", ENDLESS) as command:
        command.await_log("batch_id: 20,")
        command.process.kill()
        command.end(-signal.SIGKILL)


@pytest.mark.parametrize(
    ("mode", "whom"), [("sync", "all"), ("async", "worker 2"), ("geo", "launcher")]
)
def test_a_signal_saves_and_stops_the_cluster(trials, tmp_path, mode, whom):
    with launched(trials, tmp_path, mode, "runner.checkpoint_every_steps=0") as command:
        command.await_log("batch_id: 5,")
        for name, process in (command.processes() | {"launcher": command.process.pid}).items():
            if whom in (name, "all"):
                os.kill(process, signal.SIGTERM)
        command.end(75)
        saved = command.log().split("resumes from ")[1].split()[0]
    rows = manifest(tmp_path / saved)["progress"]["rows"]
    with launched(trials, tmp_path, mode) as command:
        result = command.end(0)
    assert rows + result["rows"] == faults.ROWS * faults.EPOCHS
    trials.check_model(tmp_path / result["last_model"], mode)


@pytest.mark.parametrize(
    ("mode", "victim", "how"),
    [
        ("sync", "server 1", signal.SIGKILL),
        ("collective", "worker 2", signal.SIGKILL),
        ("collective", "worker 1", signal.SIGSTOP),
    ],
)
def test_under_mpirun_the_same_command_recovers(trials, tmp_path, mode, victim, how):
    ranks = faults.WORKERS + (0 if mode == "collective" else faults.SERVERS)
    keys = [f"runner.sync_mode={mode}", f"runner.server_num={faults.SERVERS}", "runner.threads=1"]
    words = [*MPIRUN, "-n", ranks, SCULL, *trials.arguments(), *keys, "--json"]
    with Watched(tmp_path, *words) as command:
        command.await_log("batch_id: 20,")
        os.kill(command.processes()[victim], how)
        command.end(None)
        assert command.process.returncode != 0
        assert f"ERROR - lost {victim} (" in command.log()
    with Watched(tmp_path, *words) as command:
        trials.check_model(tmp_path / command.end(0)["last_model"], mode)
        assert "resuming from" in command.log()


def test_twins_are_refused(project):
    project.set_up(
        "deepfm", 3000, epochs=10**6, print_interval=1, peer_timeout=8, keep_checkpoints=1
    )
    with Cluster(project.folder, project.arguments("train"), "async") as cluster:
        cluster.start_all()
        cluster.await_log("batch_id: 5,", "worker 1")
        cluster.start("worker 1", name="needless")
        cluster.start("server 1", name="second server")
        cluster.expect(1, ["needless"])
        assert "twin of worker 1, which is alive" in cluster.log("needless")
        cluster.expect(75, ["second server"])
        assert "cannot listen" in cluster.log("second server")

        stale = cluster.processes["worker 1"]
        stale.send_signal(signal.SIGSTOP)
        cluster.start("worker 1", name="successor")
        cluster.await_log("batch_id: 5,", "successor")
        stale.send_signal(signal.SIGCONT)
        cluster.expect(1, ["worker 1"])
        assert "stale twin of worker 1" in cluster.log("worker 1")

        cluster.processes["server 1"].terminate()
        cluster.expect(75, ["worker 0", "successor", "server 0", "server 1"])
        assert "stopped on request" in cluster.log()
        assert "goes back" not in cluster.log()
    saved = manifest(cluster.log().split("resumes from ")[1].split()[0])["progress"]
    epochs = saved["epochs_done"] + 1
    assert saved["rows"] + project.json("train", f"runner.epochs={epochs}")["rows"] == 3000 * epochs


def test_a_process_that_never_comes_is_named(project):
    project.set_up("fm", peer_timeout=2)
    with Cluster(project.folder, project.arguments("train"), "sync") as cluster:
        present = ["server 0", "server 1", "worker 0"]
        for rank in present:
            cluster.start(rank)
        cluster.expect(75, present, 2 + faults.SLACK)
        assert all("lost worker 1: it has not come" in cluster.log(rank) for rank in present)


def test_one_workers_error_ends_all_with_its_message(project):
    project.set_up("fm")
    with Cluster(project.folder, project.arguments("train"), "async") as cluster:
        for rank in ["server 0", "server 1", "worker 0"]:
            cluster.start(rank)
        cluster.start("worker 1", more=["hyper_parameters.optimizer.learning_rate=0.5"])
        cluster.expect(2)
        for rank in cluster.ranks:
            assert "worker 1: its config differs" in cluster.log(rank)


@pytest.mark.parametrize("mode", ["sync", "async", "geo"])
def test_a_gradient_that_is_not_finite_stops_the_cluster(project, mode):
    project.set_up("deepfm", 300)
    lines = project.data.read_text().splitlines(keepends=True)
    lines[200] = lines[200].rsplit(":", 1)[0] + ":3e37\n"
    project.data.write_text("".join(lines))
    assert "is not finite" in project.run("train", *on_cluster(mode), status=1).stderr
    assert project.checkpoints() == []
