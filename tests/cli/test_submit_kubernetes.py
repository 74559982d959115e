"""Jobs on Kubernetes, with its own API server and Job controller as the judges."""

import json
from pathlib import Path

import pytest
from cluster_project import on_cluster
from harness import SHARED, digest, needs_shared, scull
from kubernetes import PROGRAMS, ControlPlane, Kubelet
from submissions import HOSTILE, SECRETS, Backend, assert_nothing_leaked

from bench.clusters import has_namespaces, wait_until


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    if not (PROGRAMS / "kube-apiserver").exists():
        pytest.skip("Kubernetes is not installed; `make test` does that if micromamba is")
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as running:
        running.start()
        yield running


def backend_in(project, plane, namespace, level, **runner):
    plane.add_namespace(namespace, level)
    backend = Backend(project, "k8s", **runner)
    backend.environment = plane.environment
    backend.submit |= {"group": namespace, "k8s_trainers": 2, "k8s_ps_num": 2}
    return backend


def objects_of(done):
    return {
        (one["kind"], one["metadata"]["name"].split("-")[-1]): one
        for one in json.loads(done.stdout)["items"]
    }


def test_the_pods_train_and_every_job_completes(project, plane):
    if not has_namespaces():
        pytest.skip("this user cannot make network namespaces")
    # Enough that the job still runs when a busy machine lets this process kill its server.
    runner = {"epochs": 100, "keep_checkpoints": 2, "train_data_dir": "afs/train"}
    backend = backend_in(project, plane, "trains", "privileged", **runner)
    Path("account.yaml").write_text(f"fs_ugi: {SECRETS['fs_ugi']}\n")
    saved = f"out {HOSTILE}"
    override = "runner.model_save_path=" + json.dumps(saved, ensure_ascii=False)
    assert backend.start("-o", override).stderr.count("PaddleCloud is private") == 1
    pods = plane.await_pods("trains", 4)
    assert backend.state() == "running"
    assert "is running" in backend.start(status=2).stderr
    public = json.dumps([plane.get("trains", kind) for kind in ("configmaps", "jobs", "pods")])
    assert not any(secret in public for secret in SECRETS.values())

    (project.folder / "node").mkdir()
    with Kubelet(plane, "trains", pods, project.folder / "node") as kubelet:
        processes = [kubelet.start(host) for host in range(4)]
        chief = next(
            n for n, pod in enumerate(pods) if pod["spec"]["hostname"].endswith("worker-0")
        )
        server = next(
            n for n, pod in enumerate(pods) if pod["spec"]["hostname"].endswith("server-1")
        )
        wait_until(
            lambda: "epoch: 1 done" in kubelet.log(chief) or processes[chief].poll() is not None,
            "an epoch",
        )
        processes[server].kill()
        processes[server].wait()
        processes[server] = kubelet.start(server)
        for host, process in enumerate(processes):
            kubelet.finish(host, process)
        assert "has lost a process" in kubelet.log(chief)
        assert "scored 640 rows" in kubelet.log(chief)
        work = project.folder / "node" / pods[chief]["spec"]["hostname"] / "work"
    wait_until(lambda: "running" not in backend.scull("job", "status").stdout, "the Jobs", 60)
    assert backend.state() == "succeeded"

    assert (work / f"{HOSTILE}.bin").read_bytes() == bytes(range(256))
    assert (work / "account.yaml").read_text() == Path("account.yaml").read_text()
    assert [path.name for path in backend.output().iterdir()] == [saved]
    rows = "runner.train_data_dir=" + json.dumps(str(backend.store / "train"), ensure_ascii=False)
    project.json("train", rows, *on_cluster("sync"))
    assert digest(backend.output() / saved) == digest("out")
    assert_nothing_leaked(project.folder, "account.yaml")
    assert backend.scull("job", "logs").stdout.count("==> ") == 4

    backend.start()
    assert {pod["metadata"]["uid"] for pod in plane.await_pods("trains", 4)}.isdisjoint(
        pod["metadata"]["uid"] for pod in pods
    )
    assert "stopped" in backend.scull("job", "stop").stdout
    assert not any(
        plane.get("trains", kind) for kind in ("pods", "secrets", "configmaps", "services")
    )
    assert "there is no job" in backend.scull("job", "status", status=2).stderr


def test_a_job_has_succeeded_once_its_workers_have(project, plane):
    backend = backend_in(project, plane, "late", "privileged")
    backend.start()
    for pod in plane.await_pods("late", 4):
        if "-worker-" in pod["spec"]["hostname"]:
            assert backend.state() == "running"
            plane.mark_succeeded("late", pod)
    wait_until(lambda: backend.state() == "succeeded", "the workers' Job to complete", 60)
    assert "server: running" in backend.scull("job", "status").stdout


def test_each_key_reaches_the_pods_under_the_restricted_standard(project, plane):
    backend = backend_in(project, plane, "strict", "restricted")
    backend.top = {"backend": "k8s"}
    backend.config = {"afs_remote_mount_point": f"/user/{HOSTILE}", "output_path": "./afs/out"}
    backend.config["communicator"] = {"FLAGS_rpc_retry_times": 7}
    backend.submit |= {"job_name": "My_Job", "k8s_trainers": 3, "k8s_ps_num": 1, "k8s_cpu_cores": 4}
    backend.submit |= {"k8s_ps_cores": 0.5, "priority": "very_high", "volume_claim": "disk"}
    backend.submit |= {"image": "example.invalid/scull:7", "memory": "2Gi", "env_secret": "mine"}
    assert "PaddleCloud is private" not in backend.start().stderr
    pods = {pod["spec"]["hostname"]: pod["spec"] for pod in plane.await_pods("strict", 4)}
    assert sorted(pods) == ["my-job-server-0", *(f"my-job-worker-{n}" for n in range(3))]
    for name, spec in pods.items():
        (container,) = spec["containers"]
        assert container["resources"]["limits"] == {
            "cpu": "500m" if "server" in name else "4",
            "memory": "2Gi",
        }
        assert (container["image"], spec["priority"]) == ("example.invalid/scull:7", 2000)
        assert container["volumeMounts"][-1]["subPath"] == f"user/{HOSTILE}"
        assert spec["volumes"][-1]["persistentVolumeClaim"] == {"claimName": "disk"}
        assert container["envFrom"] == [{"secretRef": {"name": "mine"}}]
        recipe = json.loads(container["env"][0]["value"])
        assert recipe["command"] == "scull run -m ./config.yaml"
        assert recipe["environment"]["FLAGS_rpc_retry_times"] == "7"
    backend.submit |= {"job_name": "other", "memory": "much"}
    backend.start(status=2)
    assert len(plane.get("strict", "secrets")) == 1


def test_a_collective_job_is_an_mpijob(project, plane):
    backend = backend_in(project, plane, "collective", "restricted")
    backend.config = {}
    backend.submit |= {"k8s_gpu_card": 2, "job_name": "ring", "priority": "normal"}
    collective = ("-o", "runner.use_fleet=true")
    job = objects_of(backend.start(*collective, "--dry-run"))["MPIJob", "ring"]
    launcher, worker = (job["spec"]["mpiReplicaSpecs"][role] for role in ("Launcher", "Worker"))
    assert (job["apiVersion"], launcher["replicas"], worker["replicas"]) == (
        "kubeflow.org/v2beta1",
        1,
        2,
    )
    assert launcher["template"]["spec"]["containers"][0]["command"][:3] == ["mpirun", "-n", "2"]
    assert (
        worker["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "2"
    )
    for replicas in (launcher, worker):
        pod = {"apiVersion": "v1", "kind": "Pod"} | replicas["template"]
        pod["metadata"] |= {"name": "one", "namespace": "collective"}
        plane.kubectl(
            "create", "--dry-run=server", "--validate=strict", "-f-", input=json.dumps(pod)
        )
    assert "MPI operator" in backend.start(*collective, status=2).stderr


@needs_shared
def test_the_stock_backend_is_accepted(project, plane):
    stock = SHARED / "paddlerec" / "1.8" / "models" / "rank" / "dnn"
    keys = ["-o", "runner.single_cpu_train.class=cluster_train"]
    done = scull("submit", "-m", "config.yaml", "-b", "backend.yaml", "--dry-run", *keys, cwd=stock)
    assert "unknown" not in done.stderr and "paddle_version" in done.stderr
    assert "usr,pwd" not in done.stdout
    assert objects_of(done)["Job", "server"]["spec"]["completions"] == 2
    plane.kubectl("apply", "--dry-run=server", "--validate=strict", "-f-", input=done.stdout)


@pytest.mark.parametrize(
    ("section", "keys", "message"),
    [
        ("top", {"cluster_type": None}, "cluster_type is missing"),
        ("top", {"backend": "mpi"}, "and backend is mpi"),
        ("submit", {"group": HOSTILE}, "a name in Kubernetes"),
        ("submit", {"k8s_trainer": 2}, "k8s_trainers"),
        ("submit", {"files": "large"}, "Kubernetes takes 1 MB"),
        ("config", {"output_path": "results"}, "a pod cannot reach"),
        ("submit", {"start_cmd": "scull run -o runner.fs_client.passwd=x"}, "show a credential"),
    ],
)
def test_mistakes_are_named(project, section, keys, message):
    backend = Backend(project, "k8s", rows=1)
    Path("large").write_bytes(bytes(1_100_000))
    getattr(backend, section).update(keys)
    assert message in backend.start("--dry-run", status=2).stderr


def test_another_backends_keys_go_into_the_secret(project):
    backend = Backend(project, "k8s", rows=1)
    Path("other backend.yaml").write_text("submit:\n  sk: other-key\n")
    backend.submit |= {"files": ["other backend.yaml"], "job_name": "one"}
    done = backend.start("--dry-run")
    assert "other-key" not in done.stdout
    assert "1-other-backend.yaml" in objects_of(done)["Secret", "one"]["data"]


def test_a_password_is_refused_on_the_command_line(project):
    done = Backend(project, "k8s", rows=1).start(
        "-o", f"runner.fs_ugi={SECRETS['fs_ugi']}", status=2
    )
    assert "config.fs_ugi" in done.stderr


def test_the_dockerfile_is_for_this_version():
    version = scull("--version").stdout.split()[1]
    assert f"-t scull:{version} " in (PROGRAMS.parents[2] / "Dockerfile").read_text()
