"""What goes over the wire: the FLAGS_ keys, retries, the token, TLS and limits."""

import json
import os
import random
import signal
import socket
import subprocess
import threading
from contextlib import suppress

import grpc
import numpy as np
import pytest
from cluster_project import QUIET, assert_same_tensors, on_cluster, tensors
from harness import SHARED, digest, needs_shared, scull

from bench.clusters import CHIEF, Cluster, Network, has_namespaces
from bench.program import scull_json

SGD = {"optimizer": {"class": "SGD", "learning_rate": 0.1}}


def with_flags(project, keys, output="out", **flags):
    named = {f"FLAGS_communicator_{name}": value for name, value in flags.items()}
    backend = project.folder / "backend.yaml"
    backend.write_text(json.dumps({"config": {"communicator": named}}))
    arguments = project.arguments("train", *keys, f"runner.model_save_path={output}")
    return scull_json(*arguments, "-b", backend)


def of_chief(result):
    return result["cluster"]["workers"][0]


def test_merged_gradients_are_summed_or_averaged(project):
    """Four batches on the first weights, merged into one push, are one batch of all their rows."""
    project.set_up("deepfm", 4 * 32, SGD)
    merging = {"max_merge_var_num": 4, "send_wait_times": 1000}
    for name, rate, flags in [
        ("summed", 0.4, {"is_sgd_optimizer": 1}),
        ("default", 0.4, {}),
        ("averaged", 0.1, {"is_sgd_optimizer": 0}),
    ]:
        result = with_flags(project, on_cluster("async", 1, 2), name, **merging, **flags)
        assert (of_chief(result)["batches"], of_chief(result)["pushes"]) == (4, 1)
        keys = ["runner.train_batch_size=128", f"hyper_parameters.optimizer.learning_rate={rate}"]
        project.json("train", *QUIET, *keys, f"runner.model_save_path={name}-alone")
        assert_same_tensors(f"{name}/0", f"{name}-alone/0", 1e-6)


def test_dense_weights_are_fetched_after_so_many_sends(project):
    project.set_up("deepfm", 100 * 32, max_staleness=1000)
    keys = on_cluster("async", 1, 2)
    assert of_chief(with_flags(project, keys))["dense_fetches"] > 30
    for name in ["max_send_grad_num_before_recv", "min_send_grad_num_before_recv"]:
        assert 8 <= of_chief(with_flags(project, keys, name, **{name: 10}))["dense_fetches"] <= 10
    # The bound on staleness comes first.
    result = with_flags(
        project, [*keys, "runner.max_staleness=6"], "bound", max_send_grad_num_before_recv=50
    )
    assert of_chief(result)["dense_fetches"] > 14
    assert result["cluster"]["staleness"]["most"] <= 6


def test_the_pool_bounds_the_calls_under_way(project):
    project.set_up("deepfm")
    keys = on_cluster("sync", 2, 3)
    assert of_chief(with_flags(project, keys))["most_calls"] == 3
    assert of_chief(with_flags(project, keys, "narrow", thread_pool_size=1))["most_calls"] == 1
    assert digest("narrow") == digest("out")


@pytest.mark.parametrize("mode", ["sync", "async", "geo"])
def test_fake_calls_send_no_weights_and_save_nothing(project, mode):
    project.set_up("deepfm", 640, geo_step=2)
    real = with_flags(project, on_cluster(mode), "real")
    fake = with_flags(project, on_cluster(mode), fake_rpc=1)
    assert fake["rows"] == 640
    # From weights of zero, a copy that trains itself can only learn the bias.
    assert fake["metrics"]["auc"] == pytest.approx(0.5, abs=0.01 if mode == "geo" else 0)
    assert of_chief(fake)["bytes_sent"] < of_chief(real)["bytes_sent"] / 2
    assert not project.out.exists()


def test_flags_come_from_the_environment_and_are_checked(project):
    project.set_up("deepfm", 320)
    keys = on_cluster("async", 1, 1)
    variables = os.environ | {"FLAGS_communicator_max_merge_var_num": "5"}
    variables |= {"FLAGS_communicator_send_wait_times": "1000"}
    done = scull(*project.arguments("train", *keys), "--json", env=variables)
    assert of_chief(json.loads(done.stdout))["pushes"] == 2
    variables["FLAGS_rpc_retry_times"] = "often"
    assert "FLAGS_rpc_retry_times" in project.run("train", *keys, status=2, env=variables).stderr
    with pytest.raises(RuntimeError, match="Did you mean"):
        with_flags(project, keys, send_queue_sise=3)


@needs_shared
def test_the_stock_backend_file_is_read(project):
    project.set_up("deepfm", 3200)
    backend = SHARED / "paddlerec/1.8/models/rank/dnn/backend.yaml"
    result = scull_json(*project.arguments("train", *on_cluster("async", 1, 1)), "-b", backend)
    assert 20 <= of_chief(result)["pushes"] < 100


class Relay:
    """Stands before a server. After so many bytes, it breaks the connection in place of a reply."""

    def __init__(self, address, breaks_every=0):
        self.target = ("127.0.0.1", int(address.split(":")[1]))
        self.breaks_every = breaks_every
        self.unanswered = 0
        self.passed = bytearray()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                server = socket.socket()
                if server.connect_ex(self.target) != 0:
                    client.close()
                    continue
                for ends in [(client, server, False), (server, client, True)]:
                    ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink, are_replies):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.passed += data
                if not are_replies:
                    self.unanswered += len(data)
                elif self.breaks_every and self.unanswered > self.breaks_every:
                    self.unanswered = 0
                    break
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()


def run_through(project, mode, output, variables=None, **relaying):
    """One worker, whose way to server 1 leads through a relay."""
    arguments = project.arguments("train", f"runner.model_save_path={output}")
    with Cluster(project.folder, arguments, mode, workers=1) as cluster:
        relay = Relay(cluster.addresses["server 1"], **relaying)
        cluster.callback(relay.listener.close)
        cluster.start("server 0")
        cluster.start("server 1")
        cluster.await_log("is server 1", "server 1")
        listed = {
            "PADDLE_PSERVERS_IP_PORT_LIST": f"{cluster.addresses['server 0']},{relay.address}"
        }
        status = cluster.start(CHIEF, listed | (variables or {})).wait(120)
        return cluster.result() if status == 0 else (status, cluster.log()), relay


@pytest.mark.parametrize("mode", ["sync", "half_async"])
def test_a_retried_push_is_applied_once(project, mode):
    project.set_up("deepfm", 40 * 32)
    run_through(project, mode, "calm")
    result, _ = run_through(project, mode, "out", breaks_every=15_000)
    assert of_chief(result)["retries"] >= 5
    assert_same_tensors("out/0", "calm/0")
    retries = {"FLAGS_rpc_retry_times": "0"}
    (status, log), _ = run_through(project, mode, "none", retries, breaks_every=15_000)
    assert status == 75
    assert "lost server 1" in log and "has failed 1 time," in log


def certificate(folder, name):
    files = [folder / f"{name}.pem", folder / f"{name}.key"]
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", "/CN=scull", "-addext", "subjectAltName=DNS:scull"]
    subprocess.run(
        [*command, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True
    )
    return {"certificate": files[0], "key": files[1], "server_name": "scull"}


def test_tls_hides_the_traffic_and_checks_the_server(project):
    project.set_up("deepfm")
    assert b"ids.vectors" in run_through(project, "sync", "plain")[1].passed
    project.set_up("deepfm", tls=certificate(project.folder, "ours"))
    assert b"ids.vectors" not in run_through(project, "sync", "out")[1].passed
    assert digest("out") == digest("plain")
    other = certificate(project.folder, "other")["certificate"]
    keys = [f"runner.tls.authority={other}", "runner.peer_timeout=1", "runner.max_restarts=0"]
    error = project.run("train", *on_cluster("sync", 1, 1), *keys, status=75).stderr
    assert "lost server 0" in error and "runner.tls" in error
    misfit = f"runner.tls.certificate={other}"
    assert "certificate's key" in project.run("train", *on_cluster("sync"), misfit, status=2).stderr


def test_garbage_gets_an_error_and_harms_nothing(project):
    project.set_up("deepfm", 3200, epochs=12, print_interval=1, max_message_mb=8)
    project.json("train", *on_cluster("sync"), "runner.model_save_path=calm")
    chance = random.Random(1)
    with Cluster(project.folder, project.arguments("train"), "sync") as cluster:
        cluster.start_all()
        cluster.await_log("batch_id: 5,")
        # A worker that stands still keeps the run from ending meanwhile.
        cluster.processes["worker 1"].send_signal(signal.SIGSTOP)
        token = [("scull-token", cluster.token)]
        for address in cluster.addresses.values():
            with socket.create_connection(("127.0.0.1", int(address.split(":")[1])), 10) as plain:
                plain.sendall(chance.randbytes(2000))
                with suppress(ConnectionError):
                    while plain.recv(4096):
                        pass
            with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
                call = channel.unary_unary("/scull.dist.wire.Server/Call")
                for body, metadata, codes in [
                    (b"", [], ["UNAUTHENTICATED"]),
                    (b"", [("scull-token", "guess")], ["UNAUTHENTICATED"]),
                    (b"\xff" * 100, token, ["INVALID_ARGUMENT"]),
                    (bytes(9_000_000), token, ["RESOURCE_EXHAUSTED", "INVALID_ARGUMENT"]),
                ]:
                    with pytest.raises(grpc.RpcError) as refusal:
                        call(body, timeout=10, metadata=metadata)
                    assert refusal.value.code().name in codes
                for _ in range(100):
                    with suppress(grpc.RpcError):
                        reply = call(
                            chance.randbytes(chance.randrange(12)), timeout=10, metadata=token
                        )
                        assert reply[:2] in (b"\x08\x02", b"\x08\x03")  # Stale, or failed.
        cluster.processes["worker 1"].send_signal(signal.SIGCONT)
        assert cluster.result()["cluster"]["rewinds"] == 0
    assert digest("out") == digest("calm")


def test_a_wrong_token_is_refused_and_never_shown(project):
    project.set_up("fm")
    with Cluster(project.folder, project.arguments("train"), "sync", 1, 1) as cluster:
        cluster.start("server 0")
        cluster.start(CHIEF, {"SCULL_TOKEN": "a-stranger-s-token"}, name="stranger")
        cluster.expect(2, ["stranger"])
        assert "same SCULL_TOKEN" in cluster.log("stranger")
        cluster.start(CHIEF)
        cluster.result()
        written = b"".join(
            path.read_bytes() for path in project.folder.rglob("*") if path.is_file()
        )
        assert cluster.token.encode() not in written and b"a-stranger-s-token" not in written


def test_without_a_token_the_loopback_is_served(project):
    project.set_up("fm")
    with Cluster(project.folder, project.arguments("train"), "sync", 1, 1) as cluster:
        cluster.start_all({"SCULL_TOKEN": ""})
        assert cluster.result()["rows"] == 330
        assert "has not confirmed" not in cluster.all_logs()


def test_without_a_token_no_other_address_is_served(project):
    if not has_namespaces():
        pytest.skip("this user cannot make network namespaces")
    project.set_up("fm")
    with (
        Network(2) as hosts,
        Cluster(project.folder, project.arguments("train"), "sync", 1, 1, hosts) as cluster,
    ):
        cluster.start("server 0", {"SCULL_TOKEN": ""})
        cluster.expect(2, ["server 0"])
        assert "Set SCULL_TOKEN" in cluster.log("server 0")


def test_a_message_beyond_the_limit_says_what_to_raise(project):
    project.set_up("dnn", 40, {"fc_sizes": [1500, 1500]}, max_message_mb=8)
    assert (
        "runner.max_message_mb" in project.run("train", *on_cluster("sync", 1, 1), status=2).stderr
    )
    project.json("train", *on_cluster("sync", 1, 2))
    assert np.isfinite(tensors("out/0")["mlp.1.weight"]).all()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"TRAINING_ROLE": "HETER_TRAINER"}, "must be TRAINER or PSERVER"),
        ({"PADDLE_TRAINERS_NUM": ""}, "lack PADDLE_TRAINERS_NUM"),
        ({"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": "1"}, "from 0 to 0"),
        ({"PADDLE_PSERVERS_IP_PORT_LIST": "127.0.0.1"}, "not of the form host:port"),
        ({"PADDLE_PORT": "1"}, "not in PADDLE_PSERVERS_IP_PORT_LIST"),
    ],
)
def test_wrong_role_variables_are_named(project, variables, message):
    project.set_up("fm")
    with Cluster(project.folder, project.arguments("train"), "sync", 1, 1) as cluster:
        cluster.start("server 0", variables)
        cluster.expect(2, ["server 0"])
        assert message in cluster.log("server 0")


def test_what_no_cluster_can_train_is_refused(project):
    project.set_up("fm")
    for key, message in [
        ("runner.sync_mode=heter", "needs GPUs"),
        ("runner.server_num=0", "only the mode collective"),
        ("runner.precision=float64", "only one process"),
    ]:
        assert message in project.run("train", *on_cluster("sync"), key, status=2).stderr
    lone = os.environ | {"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINERS_NUM": "1"}
    assert "cluster" not in json.loads(
        scull(*project.arguments("train"), "--json", env=lone).stdout
    )


def test_the_queue_holds_so_many_gradients(project):
    """A push of this model takes far longer than a batch of one row."""
    project.set_up("dnn", 40, {"fc_sizes": [1000, 1000]}, train_batch_size=1, max_staleness=1000)
    keys = on_cluster("async", 1, 1)
    for size in [1, 2]:
        flags = {"send_queue_size": size, "max_send_grad_num_before_recv": 1000}
        assert of_chief(with_flags(project, keys, f"out{size}", **flags))["most_queued"] == size
