"""Past a limit the server refuses, stays small, and goes on for everyone else."""

import gzip
import json
import select
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
from c_library import declared_lists, every_feature, trained
from serving import (
    Client,
    as_json,
    assert_close,
    cells,
    connect,
    fetch,
    read_to_end,
    refusal,
    serving,
)
from tritonclient.utils import InferenceServerException

from bench.clusters import wait_until

INFER = "/v2/models/out/infer"
GRPC_INFER = "/inference.GRPCInferenceService/ModelInfer"


def head(length):
    return f"POST {INFER} HTTP/1.1\r\nContent-Length: {length}\r\n\r\n".encode()


def assert_serves(server, rows, expected):
    for way in ("binary", "grpc"):
        with Client(server, way) as client:
            assert_close(client.scores(cells(rows[:3])), expected[:3])


def test_sizes(project):
    rows, expected = trained(project, every_feature)
    with serving("out", "--max-body-bytes", 100_000, "--max-rows", 200) as server:
        assert refusal(server, b" " * 3_000_000) == "413 the body is over the limit of 100000 bytes"
        for start in (
            head(10**15),
            head(0).replace(b"Content-Length: 0", b"Transfer-Encoding: chunked") + b"fffff\r\n",
        ):
            connection = connect(server.http)
            connection.sendall(start)
            assert read_to_end(connection).startswith("HTTP/1.1 413")
        bomb = gzip.compress(b" " * 50_000_000)
        assert refusal(server, bomb, {"Content-Encoding": "gzip"}).startswith(
            "413 the body unpacks"
        )
        assert refusal(server, b"{}", {"Padding": "x" * 20_000}).startswith("431")
        assert refusal(server, {"id": "x" * 2000}) == "413 the id is over 1024 bytes"
        trickle = connect(server.http)
        trickle.sendall(head(0)[:-2])
        for _ in range(3):
            time.sleep(0.05)
            trickle.sendall(b"Padding: %s\r\n" % (b"x" * 1000) * 10)
        trickle.sendall(b"\r\n")
        assert trickle.recv(1000).startswith(b"HTTP/1.1 431")
        trickle.close()
        assert refusal(server, b'{"a":' * 15_000) == "400 the JSON is nested over 16 deep"
        assert (
            refusal(server, as_json(rows[:201]))
            == "413 the request has 201 rows, and the limit is 200"
        )
        claimed = {"inputs": [{"name": "user", "datatype": "BYTES", "shape": [2**31 - 1] * 2}]}
        assert refusal(server, claimed).startswith("400 the input 'user' has 0 values")
        with Client(server) as client, pytest.raises(InferenceServerException, match="for each of"):
            client.scores(cells(rows[:200]) | {"user": ["x" * 50_000]})
        with Client(server, "grpc") as client:
            for inputs in (cells(rows[:201]), {"user": np.zeros(200_000, np.int8)}):
                with pytest.raises(InferenceServerException, match="RESOURCE_EXHAUSTED"):
                    client.scores(inputs)
            with pytest.raises(InferenceServerException, match="UNIMPLEMENTED"):
                client.scores(cells(rows[:200]), compression_algorithm="gzip")
        with grpc.insecure_channel(server.grpc) as channel:
            for message, reason in [
                (b"\x2a\x00" * 40_000, "inputs"),
                (b"\x2a\xff", "not a message"),
            ]:
                with pytest.raises(grpc.RpcError, match=reason):
                    channel.unary_unary(GRPC_INFER)(message)
        assert_serves(server, rows, expected)


def test_one_long_list_among_many_rows(project):
    rows, _ = trained(project, declared_lists)
    wide = [rows[0] | {"tags": "1 " * 1000}, *rows[:3]]
    with serving("out", "--max-rows", 10) as server:
        assert refusal(server, as_json(wide)).startswith("413 4 rows with lists of up to 1000 ids")
        assert fetch(server, INFER, as_json(wide[:2]))[0] == 200


def test_a_full_queue_refuses_at_once(project):
    rows, expected = trained(project, every_feature)
    body = json.dumps(as_json(rows * 30)).encode()
    with serving("out", "--max-queue", 1) as server, ExitStack() as stack:
        connections = [stack.enter_context(connect(server.http)) for _ in range(12)]
        for connection in connections:
            connection.sendall(head(len(body)) + body[:-1])
        for connection in connections:
            connection.sendall(body[-1:])
        answers = [connection.recv(1000).decode() for connection in connections]
        assert {answer.split()[1] for answer in answers} == {"200", "503"}
        assert all("the queue has its limit of 1 " in a for a in answers if " 503 " in a[:20])
        assert_serves(server, rows, expected)


def test_slow_clients_starve_no_one(project):
    rows, expected = trained(project, every_feature)
    limits = ["--max-connections", 20, "--timeout", 8]
    with serving("out", *limits) as server, ExitStack() as stack:

        def add_slow_ones(count):
            for _ in range(count):
                slow.append(stack.enter_context(connect(server.http)))
                slow[-1].sendall(head(1000)[: 5 * len(slow)])
                stack.enter_context(connect(server.grpc))

        slow = []
        add_slow_ones(1)
        time.sleep(0.05)  # So it is clearly the oldest.
        add_slow_ones(9)
        assert_serves(server, rows, expected)
        add_slow_ones(11)
        time.sleep(2.1)  # Both ports are full, of clients that have been slow for long enough.
        assert_serves(server, rows, expected)
        assert read_to_end(slow[0]) == ""
        assert "408 Request Timeout" in read_to_end(slow[9])


def test_connections_past_the_limit_are_told(project):
    trained(project, every_feature)
    with serving("out", "--max-connections", 1) as server:
        with Client(server) as first, Client(server, "grpc") as second:
            assert first.triton.is_server_live()
            assert refusal(server, b"{}").startswith("503 the port has its limit of 1 connections")
            assert second.triton.is_server_live()
            with (
                Client(server, "grpc") as third,
                pytest.raises(InferenceServerException) as refused,
            ):
                third.triton.is_server_live()
            assert refused.value.status() == "StatusCode.UNAVAILABLE"
        wait_until(lambda: fetch(server, "/v2/health/live")[0] == 200, "room", 10)


def test_a_call_whose_message_never_comes_is_ended(project):
    trained(project, every_feature)
    with serving("out", "--timeout", 0.2) as server, grpc.insecure_channel(server.grpc) as channel:

        def silence():
            time.sleep(5)
            yield b""

        with pytest.raises(grpc.RpcError, match="CANCELLED"):
            channel.stream_unary(GRPC_INFER)(silence())


@pytest.mark.unsanitized
def test_memory_stays_bounded(project):
    rows, expected = trained(project, every_feature)
    limits = ["--max-body-bytes", 1_000_000, "--max-connections", 200]
    with serving("out", *limits) as server, ExitStack() as stack:
        assert_serves(server, rows, expected)
        before = server.megabytes("VmHWM")
        connections = [stack.enter_context(connect(server.http)) for _ in range(150)]
        for connection in connections:
            connection.sendall(head(1_000_000) + b" " * 999_999)
        refused = select.select(connections, [], [], 5)[0]
        assert "holds its limit of 16000000 bytes" in refused[0].recv(1000).decode()
        assert_serves(server, rows, expected)

        def send_far_too_much(_):
            own = [("grpc.use_local_subchannel_pool", 1)]
            with grpc.insecure_channel(server.grpc, own) as channel, pytest.raises(grpc.RpcError):
                channel.unary_unary(GRPC_INFER)(bytes(250_000_000))

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(send_far_too_much, range(2)))
        assert server.megabytes("VmHWM") < before + 130
        assert_serves(server, rows, expected)
