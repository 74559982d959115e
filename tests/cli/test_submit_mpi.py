"""Jobs under mpirun, on machines that are network namespaces."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import slurm
from cluster_project import on_cluster
from harness import SHARED, digest, needs_shared, scull
from submissions import HOSTILE, Backend, assert_nothing_leaked

from bench.clusters import Network, has_namespaces, process_ids, wait_until
from bench.program import SCULL

# It stands in for ssh. Like that, it hands its words to a shell.
AGENT = """#!/bin/sh
case $1 in {cases} esac
host=$1; shift
exec nsenter --net --target=$holder unshare --uts sh -c "hostname node-${{host##*.}}; $*"
"""
LOOPBACK = {"OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_btl": "self,vader"}


@pytest.fixture
def machines(project, monkeypatch):
    """The commands of the test run on a third one. Yields the addresses of the first two."""
    if not has_namespaces():
        pytest.skip("this user cannot make network namespaces")
    with Network(3) as network:
        cases = " ".join(f"{network.address(n)}) holder={network.holders[n]};;" for n in range(2))
        agent = project.folder / "agent"
        agent.write_text(AGENT.format(cases=cases))
        agent.chmod(0o755)
        for name, value in {
            "OMPI_MCA_plm_rsh_agent": agent,
            "OMPI_MCA_plm_rsh_no_tree_spawn": 1,
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,tcp",
            # The first two, as Open MPI 5 names them.
            "PRTE_MCA_plm_ssh_agent": agent,
            "PRTE_MCA_plm_ssh_no_tree_spawn": 1,
        }.items():
            monkeypatch.setenv(name, str(value))
        wrapper = project.folder / "bin" / "mpirun"
        wrapper.parent.mkdir()
        wrapper.write_text(
            f'#!/bin/sh\nexec {" ".join(network.on(2))} {shutil.which("mpirun")} "$@"\n'
        )
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
        yield [network.address(n) for n in range(2)]


@pytest.fixture
def backend(project):
    backend = Backend(project, "mpi")
    yield backend
    if list(project.folder.glob("scull-jobs/*/.scull-job")):
        backend.scull("job", "stop")


@needs_shared
def test_the_stock_backend_trains_on_two_machines(project, machines):
    stock = SHARED / "paddlerec" / "1.8" / "models" / "rank" / "dnn"
    text = (stock / "backend.yaml").read_text().replace("cluster_type: k8s", "cluster_type: mpi")
    text = text.replace("  nodes: 2", f"  nodes: 2\n  hosts: {machines}")
    text = text.replace('train_data_path: ""', f"train_data_path: {stock}/data/sample_data/train")
    Path("backend.yaml").write_text(text.replace('output_path: ""', "output_path: results"))
    shutil.copyfile(stock / "config.yaml", "config.yaml")
    keys = [
        "model=dnn",
        "workspace=.",
        "mode=single_cpu_train",
        "runner.single_cpu_train.class=cluster_train",
    ]
    keys += ["dataset.dataloader_train.data_path=train_data", "runner.single_cpu_train.epochs=1"]
    scull("run", "-m", "config.yaml", "-b", "backend.yaml", "-o", *keys)

    def state():
        return json.loads(scull("job", "status", "-b", "backend.yaml", "--json").stdout)["state"]

    wait_until(lambda: state() != "running", "the job's end")
    log = scull("job", "logs", "-b", "backend.yaml").stdout
    assert state() == "succeeded", log
    assert sorted(re.findall(r"is server \d \(([\d.]+):", log)) == machines
    assert "async, with 2 servers" in log and "trained on 80 rows" in log
    assert digest("results/paddlerec-ctr/increment_dnn")
    assert "usr,pwd" not in Path("scull-jobs/paddlerec-ctr/backend.yaml").read_text() + log


def test_a_job_is_stopped_resumed_and_restarted_with_its_text_intact(project, machines, backend):
    submitter = Network.address(2)
    Path("hosts").write_text(f"# Ours\n{machines[0]} slots=4\n\n{submitter}\n{machines[1]}\n")
    backend.submit |= {"nodes": 2, "hostfile": "hosts"}
    backend.submit["start_cmd"] = "true && nohup python -m paddlerec.run -m config.yaml # ours"
    large = random.Random(1).randbytes(3_000_000)
    Path("large.bin").write_bytes(large)
    saved = f"out {HOSTILE}"
    keys = [
        "-o",
        "runner.epochs=200",
        "runner.keep_checkpoints=1",
        "runner.model_save_path=" + json.dumps(saved, ensure_ascii=False),
    ]

    def log():
        return backend.scull("job", "logs").stdout

    def await_log(text):
        wait_until(lambda: text in log() or backend.state() != "running", text)
        assert text in log(), log()

    backend.start(*keys)
    assert "is running" in backend.start(*keys, status=2).stderr
    await_log("epoch: 1 done")
    assert "stopped" in backend.scull("job", "stop").stdout
    assert "stopped on request" in log()
    backend.start(*keys)
    await_log(" done, auc")
    os.kill(process_ids(log())["server 1"], signal.SIGKILL)
    wait_until(lambda: backend.state() != "running", "the job's end")
    assert backend.state() == "succeeded", log()
    assert "is started again" in log() and log().count("resuming from") == 2

    (work,) = Path("scull-jobs").iterdir()
    assert (work / "large.bin").read_bytes() == large
    assert (work / f"{HOSTILE}.bin").read_bytes() == bytes(range(256))
    # mpirun gives its processes a terminal, so nohup writes a file.
    assert {path.name for path in backend.output().iterdir()} == {saved, "nohup.out"}
    rows = "runner.train_data_dir=" + json.dumps(str(backend.store / "train"), ensure_ascii=False)
    project.json("train", rows, "runner.epochs=200", *on_cluster("sync"))
    assert digest(backend.output() / saved) == digest("out")
    assert_nothing_leaked(project.folder)


@pytest.mark.skipif(not shutil.which("slurmd"), reason="`make slurm` installs Slurm")
def test_a_job_runs_on_the_nodes_of_a_slurm_allocation(project, backend, monkeypatch):
    if not has_namespaces():
        pytest.skip("this user cannot make network namespaces")
    monkeypatch.setenv("OMPI_MCA_pml", "ob1")
    monkeypatch.setenv("OMPI_MCA_btl", "self,tcp")
    backend.submit |= {"nodes": slurm.NODES}
    backend.scull("job", "status", status=2)  # It writes backend.yaml.
    Path("job.sh").write_text(f"#!/bin/sh\nexec {SCULL} submit -m config.yaml -b backend.yaml\n")
    with slurm.Slurm(project.folder / "slurm") as cluster:
        cluster.start()
        done = cluster.run(
            "sbatch", f"--nodes={slurm.NODES}", "--output=job.log", "--wait", "job.sh"
        )
    log = Path("job.log").read_text()
    assert done.returncode == 0 and backend.state() == "succeeded", done.stderr + log
    assert sorted(re.findall(r"is server \d \(([\d.]+):", log)) == [
        Network.address(n) for n in (0, 1)
    ]
    rows = "runner.train_data_dir=" + json.dumps(str(backend.store / "train"), ensure_ascii=False)
    project.json("train", rows, *on_cluster("sync"))
    assert digest(backend.output() / "out") == digest("out")
    assert (backend.output() / "out" / ".scull-finished").exists()


def test_waiting_gives_the_jobs_status(project, backend):
    backend.environment = os.environ | LOOPBACK
    done = backend.start("--wait", "-o", "runner.use_fleet=true")
    assert "scored 640 rows" in done.stderr and "succeeded" in done.stdout
    assert "different run" in backend.start("--wait", "-o", "runner.seed=3", status=2).stderr
    assert backend.state() == "failed"
    backend.submit["start_cmd"] = "scull train -m config.yaml --fresh"
    backend.start("--wait", "-o", "runner.use_fleet=true", "runner.epochs=2")
    backend.start("--wait", "-o", "runner.use_fleet=true", "runner.seed=3")
    assert digest(backend.output() / "out") == digest(next(Path("scull-jobs").iterdir()) / "out")
    assert (backend.output() / "out" / "earlier-output-1" / "1" / "manifest.json").exists()
    backend.config["thirdparty_path"] = "nowhere"
    assert "to fetch as ./thirdparty" in backend.start("--wait", status=2).stderr


def test_a_dry_run_prints_commands_that_a_shell_reads_as_they_are(project, backend):
    backend.submit |= {"nodes": 3}
    assert "0 hosts are known" in backend.start("--dry-run", status=2).stderr
    backend.environment = os.environ | {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "3"}
    text = backend.start("--dry-run").stdout
    script = 'mpirun() { echo "$*" >&2; }\n' + text + 'printf %s "$SCULL_JOB"'
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["inputs"]["train_data"] == str(backend.store / "train")
    assert re.findall(r"-n (\d+) ", done.stderr) == ["3", "6", "3"] and "--host" not in done.stderr
    assert not Path("scull-jobs").exists()
    assert_nothing_leaked(project.folder)
    backend.submit["hosts"] = ["a", "b", "-oProxyCommand=x"]
    assert "is no name of a host" in backend.start("--dry-run", status=2).stderr


def test_paths_lie_on_the_file_system_that_is_named(project, backend):
    backend.config |= {"fs_name": "hdfs://example.invalid:8020", "train_data_path": "/user/rows"}
    backend.config |= {"test_data_path": "file:///rows", "output_path": "s3://bucket/results"}
    backend.submit |= {
        "job_name": "one",
        "start_cmd": "sh prepare.sh && python3 -u -m paddlerec.run -m x.yaml",
    }
    recipe = json.loads(
        backend.start("--dry-run")
        .stdout.split("\n")[0]
        .split("=", 1)[1][1:-1]
        .replace("'\\''", "'")
    )
    assert recipe["inputs"] == {
        "train_data": "hdfs://example.invalid:8020/user/rows",
        "test_data": "/rows",
    }
    assert recipe["output"] == "s3://bucket/results/one"
    assert recipe["command"] == "sh prepare.sh && scull run -m './config.yaml'"
