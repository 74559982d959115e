"""What `scull serve` answers. tritonclient asks, and `scull predict` is the judge."""

import csv
import json
import math
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from c_library import KINDS, criteo_slots, declared_lists, every_feature, trained
from every_model import registry, train
from exported import padded
from harness import predicted, scull
from recall_projects import Stock
from serving import (
    WAYS,
    Client,
    as_json,
    assert_close,
    cells,
    connect,
    fetch,
    metric,
    read_to_end,
    refusal,
    serving,
)
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

from bench.clusters import wait_until


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_row_scores_as_in_predict(project, kind):
    rows, expected = trained(project, kind)
    with serving() as server:
        for way in WAYS:
            with Client(server, way) as client:
                assert_close(client.scores(cells(rows)), expected)
                assert_close(client.scores(cells(rows[5:6]), outputs=()), expected[5:6])


def test_typed_tensors_mean_what_their_texts_do(project):
    rows, expected = trained(project, every_feature)
    inputs = cells(rows)
    for name in ("history", "tags"):
        inputs[name] = padded([row[name].split("|") for row in rows], fill="")
    inputs["shop"] = inputs["shop"].astype(np.int64)[:, None]
    inputs["price"] = np.array([row["price"] or np.nan for row in rows], np.float64)
    inputs["image"] = np.array([row["image"].split() for row in rows], np.float32)
    with serving() as server, Client(server) as binary, Client(server, "grpc") as remote:
        kinds = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
        for kind in [*kinds, "float16", "float32"]:
            inputs["age"] = np.array([row["age"] for row in rows]).astype(kind)
            assert_close(binary.scores(inputs), expected)
        assert_close(remote.scores(inputs), expected)
        for algorithm in ("gzip", "deflate"):
            assert_close(binary.scores(inputs, request_compression_algorithm=algorithm), expected)

        # Nested JSON, with null or Python's NaN for what is missing.
        def nested(array):
            return json.loads(json.dumps(array.tolist()).replace('""', "null"))

        body = [
            {"data": nested(array), "shape": array.shape, "datatype": "FP64", "name": name}
            for name, array in inputs.items()
        ]
        answer = json.loads(fetch(server, "/v2/models/out/infer", {"inputs": body, "id": '"é'})[1])
        assert (answer["id"], answer["model_name"], answer["model_version"]) == ('"é', "out", "0")
        assert_close(np.array(answer["outputs"][0]["data"])[:, None], expected)

        # gRPC's other form, with values in `contents`.
        request = service_pb2.ModelInferRequest(model_name="out", id="7")
        for name, array in inputs.items():
            datatype = {"i": "INT64", "f": f"FP{8 * array.itemsize}"}.get(array.dtype.kind, "BYTES")
            tensor = request.inputs.add(name=name, datatype=datatype, shape=array.shape)
            values = [v.encode() if isinstance(v, str) else v for v in array.ravel().tolist()]
            getattr(tensor.contents, f"{datatype.lower()}_contents").extend(values)
        with grpc.insecure_channel(server.grpc) as channel:
            reply = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
        assert reply.id == "7"
        assert_close(np.frombuffer(reply.raw_output_contents[0], np.float32)[:, None], expected)


@pytest.mark.parametrize("model", [model for model, form in registry() if form == "features"])
def test_every_model_takes_one_user_with_many_candidates(project, model):
    with open(train(project, model, "features")[1]) as file:
        rows = list(csv.DictReader(file))[:300]
    user = {name: rows[1][name] for name in rows[1] if name not in ("item", "price", "image")}
    rows = [row | user for row in rows]
    lines = [rows[0], *(row.values() for row in rows)]
    Path("candidates.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    with serving() as server, Client(server) as client:
        scores = client.scores(cells(rows) | cells([user]))
    assert_close(scores, predicted("candidates.csv"))


@pytest.mark.parametrize("model", ["din", "dien", "bst", "mind", "sasrec", "dssm"])
def test_shared_slots_change_no_score(project, model):
    columns, data = train(project, model, "2.x")
    with serving() as server, Client(server) as client:
        names = [entry["name"] for entry in client.triton.get_model_metadata("out")["inputs"]]
        inputs = {name: padded(columns[name])[:40] for name in names}
        assert_close(client.scores(inputs), predicted(data)[:40])
        user = {n: inputs[n][1:2] for n in names if n in ("history", "cate", "position", "query")}
        repeated = {name: array.repeat(40, 0) for name, array in user.items()}
        assert_close(client.scores(inputs | user), client.scores(inputs | repeated))


def test_a_recall_model_keeps_the_end_of_a_long_history(project):
    Stock(project, "sasrec")
    project.run("train")
    history = [1 + number % 9 for number in range(300)]
    Path("long.txt").write_text(" ".join(map(str, [*history, 4])) + "\n")
    with serving() as server, Client(server) as client, Client(server, "json") as plain:
        expected = predicted("long.txt")
        assert_close(client.scores({"history": [history], "item": [4]}), expected)
        assert_close(plain.scores({"history": [[*history, -1.0]], "item": [4.0]}), expected)


def test_the_users_side_is_computed_once(project):
    with open(train(project, "two_tower", "features")[1]) as file:
        rows = list(csv.DictReader(file))
    user = {name: rows[1][name] for name in ("user", "city", "route", "history", "query", "age")}
    with serving() as server, Client(server) as client:
        client.scores(cells(rows) | cells([user]))
        assert metric(server, "scull_batches_total") == 1 + len(rows) / 256
        assert metric(server, "scull_ids_total", slot="user") == 1
        assert metric(server, "scull_ids_total", slot="item") == len(rows)


@pytest.mark.parametrize("kind", [every_feature, declared_lists])
def test_32_connections_share_batches_and_not_faults(project, kind):
    rows, expected = trained(project, kind)
    bad = [rows[0] | dict.fromkeys(("price", "tags"), "x")]

    def ask(seed):
        chance = random.Random(seed)
        with Client(server, WAYS[seed % 3]) as client:
            for _ in range(20):
                chosen = chance.sample(range(len(rows)), chance.choice([1, 1, 2, 7]))
                assert_close(client.scores(cells([rows[n] for n in chosen])), expected[chosen])
            with pytest.raises(InferenceServerException, match="row 2: "):
                client.scores(cells(rows[:1] + bad))

    with serving(threads=2) as server, ThreadPoolExecutor(32) as pool:
        list(pool.map(ask, range(32)))
        assert metric(server, "scull_requests_total", code="200") == 32 * 20
        assert metric(server, "scull_requests_total", code="400") == 32


def post(rows, more=""):
    body = json.dumps(as_json(rows))
    head = f"POST /v2/models/out/infer HTTP/1.1\r\n{more}Content-Length: {len(body)}\r\n\r\n"
    return (head + body).encode()


def test_requests_that_wait_are_batched(project):
    rows, expected = trained(project, every_feature)
    with serving() as server:
        first, *others = [connect(server.http) for _ in range(34)]
        slow = post(rows * 33, "Connection: close\r\n")
        first.sendall(slow)
        wait_until(lambda: metric(server, "scull_batches_total") > 0, "the large request's start")
        server.process.send_signal(signal.SIGSTOP)
        for number, connection in enumerate(others):
            row = rows[number] | ({"price": "x"} if number == 9 else {})
            connection.sendall(post([row], "Connection: close\r\n"))
        server.process.send_signal(signal.SIGCONT)
        answers = [json.loads(read_to_end(other).split("\r\n\r\n")[1]) for other in others]
        assert "200 OK" in read_to_end(first)
        assert "row 1: column 'price'" in answers.pop(9)["error"]
        scores = np.array([answer["outputs"][0]["data"] for answer in answers])
        assert_close(scores, np.delete(expected[:33], 9, 0))
        assert metric(server, "scull_batches_total") < math.ceil(len(rows) * 33 / 256) + 32


@pytest.mark.parametrize("way", ["binary", "grpc"])
def test_health_and_metadata(project, way):
    trained(project, every_feature)
    with (
        serving("out", "out/0", "--name", "a", "--name", "b.1") as server,
        Client(server, way) as c,
    ):
        options = {"as_json": True} if way == "grpc" else {}
        assert c.triton.is_server_live() and c.triton.is_server_ready()
        assert c.triton.is_model_ready("a") and c.triton.is_model_ready("b.1", "0")
        assert not c.triton.is_model_ready("out") and not c.triton.is_model_ready("a", "1")
        assert c.triton.get_server_metadata(**options)["name"] == "scull"
        model = c.triton.get_model_metadata("a", **options)
        assert (model["name"], model["versions"]) == ("a", ["0"])
        tensors = {
            tensor["name"]: (tensor["datatype"], *map(int, tensor["shape"]))
            for tensor in model["inputs"] + model["outputs"]
        }
        assert tensors == {
            **dict.fromkeys(("user", "city", "shop"), ("BYTES", -1, 1)),
            **dict.fromkeys(("history", "tags"), ("BYTES", -1, -1)),
            **dict.fromkeys(("price", "age", "score"), ("FP32", -1, 1)),
            "image": ("FP32", -1, 3),
        }
        for name in ("../out", "out/0", str(Path("out").resolve()), "a/../b.1"):
            with pytest.raises(InferenceServerException, match=r"no model|no route"):
                c.triton.get_model_metadata(name)
        assert "no model '../out'" in fetch(server, "/v2/models/%2e%2e%2fout")[1]
        assert "no version '../0'" in fetch(server, "/v2/models/a/versions/..%2F0")[1]


def test_metrics(project):
    rows, _ = trained(project, every_feature)
    known = project.data.read_text()
    with serving() as server, Client(server) as client:
        client.scores(cells(rows))
        client.scores(cells(rows[:1]))
        rows.append(rows[0])
        assert metric(server, "scull_rows_total", model="out") == len(rows)
        assert metric(server, "scull_request_seconds_bucket", le="+Inf") == 2
        assert 0 < metric(server, "scull_request_seconds_sum") < 60
        assert 0 < metric(server, "scull_model_age_seconds", model="out") < 600
        unseen = {
            "user": sum(f"\t{row['user']}\t" not in known for row in rows),
            "city": sum(row["city"] == "Lima" for row in rows),
            "history": 0,
        }
        assert unseen["user"] > 0
        for slot, count in unseen.items():
            assert metric(server, "scull_unseen_ids_total", slot=slot) == count
        assert metric(server, "scull_ids_total", slot="city") == sum(
            r["city"] != "NA" for r in rows
        )


def test_wrong_requests_say_what_is_wrong(project):
    rows, _ = trained(project, criteo_slots)
    good = as_json(rows[:2])

    def changed(**members):
        return {"inputs": [good["inputs"][0], good["inputs"][1] | members, *good["inputs"][2:]]}

    with serving() as server:
        for body, reason in [
            (b"{", "400 the body is not JSON"),
            ([], "400 the request must be an object"),
            ({"inputs": 3}, "400 inputs must be a list"),
            (changed(name="one"), "400 the request lacks the inputs '1'"),
            (changed(name="2"), "400 the input '2' is given twice"),
            (changed(datatype="INT7"), "400 the input '1' has the datatype 'INT7'"),
            (changed(shape=[3]), "400 the input '1' has 2 values, and the shape [3]"),
            (changed(shape=[2, 1, 1]), "400 the input '1' must have the shape"),
            (changed(shape=[3], data=[1, 2, 3]), "400 the input '1' has 3 rows, and another has 2"),
            (changed(shape=[2, 2], data=[[1, 2, 3], [4]]), "400 the rows of the input '1'"),
            (changed(data=[1, 300]), "400 row 2: slot 1: "),
            (changed(parameters={"binary_data_size": 8}), "400 the body ends within"),
            (good | {"outputs": [{"name": "loss"}]}, "400 the model has no output 'loss'"),
        ]:
            assert refusal(server, body).startswith(reason)
        assert refusal(server, good, {"Content-Encoding": "br"}).startswith("415")
        assert refusal(server, good, {"Content-Encoding": "gzip"}).startswith("400")
        assert refusal(server, good, {"Inference-Header-Content-Length": "-1"}).startswith("400")
        assert refusal(server, None).startswith("405")
        assert refusal(server, good, path="/v2/repository/index").startswith("404")
        connection = connect(server.http)
        connection.sendall(b"\x16\x03\x01 hello\r\n\r\n")
        assert read_to_end(connection).startswith("HTTP/1.1 400")
        empty = {"inputs": [tensor | {"shape": [0], "data": []} for tensor in good["inputs"]]}
        assert '"shape":[0,1],"data":[]' in fetch(server, "/v2/models/out/infer", empty)[1]


def test_first_mistakes_are_told_the_way_on(project):
    trained(project, criteo_slots)
    Path("m.onnx").touch()
    error = scull("serve", "m.onnx", "--http-port", 0, "--grpc-port", 0, status=2).stderr
    assert "m.onnx is a file" in error and "exported from" in error
    with serving() as server:
        assert refusal(server, {"1": 7}).startswith("400 the request has no `inputs`")
        for path in ("/", "/v2/models"):
            answer = refusal(server, None, path=path)
            assert answer.startswith("404") and "POST /v2/models/NAME/infer" in answer


def test_pipelines_chunks_and_continue(project):
    rows, _ = trained(project, criteo_slots)
    body = json.dumps(as_json(rows[:1])).encode()
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))
    head = "Transfer-Encoding: chunked\r\nExpect: 100-continue\r\nConnection: close\r\n\r\n"
    with serving() as server:
        connection = connect(server.http)
        connection.sendall(post(rows[:1]) * 2 + b"POST /v2/models/out/infer HTTP/1.1\r\n")
        connection.sendall(head.encode() + chunks)
        answers = read_to_end(connection)
    assert answers.count("200 OK") == answers.count('"data":[0.') == 3
    assert answers.count("100 Continue") == 1


def test_a_token(project):
    rows, expected = trained(project, criteo_slots)
    Path("token").write_text("secret-1\n")
    with serving("out", "--token-file", "token") as server:
        for way in ("binary", "grpc"):
            with Client(server, way) as client:
                assert client.triton.is_server_ready()
                for given in ("", "Bearer secret-", "Bearer secret-2", "secret-1"):
                    with pytest.raises(InferenceServerException, match="needs its token"):
                        client.scores(cells(rows), headers={"authorization": given})
                scores = client.scores(cells(rows), headers={"authorization": "Bearer secret-1"})
                assert_close(scores, expected)
        assert fetch(server, "/metrics")[0] == fetch(server, "/v2/models/out")[0] == 401
        assert "secret" not in server.log()


def test_sigterm_answers_what_is_in_hand(project):
    rows, expected = trained(project, every_feature)
    with serving() as server, Client(server, "grpc") as client:
        idle, slow = connect(server.http), connect(server.http)
        request = post(rows[:1])
        slow.sendall(request[:-10])
        answers = []
        asking = threading.Thread(target=lambda: answers.append(client.scores(cells(rows * 33))))
        asking.start()
        wait_until(lambda: metric(server, "scull_batches_total") > 0, "the large request's start")
        server.process.terminate()
        assert read_to_end(idle) == ""
        with pytest.raises(ConnectionRefusedError):
            connect(server.http)
        slow.sendall(request[-10:])
        answer = read_to_end(slow)
        assert "200 OK" in answer and "Connection: close" in answer
        asking.join()
        assert_close(answers[0], np.tile(expected, (33, 1)))
        assert server.process.wait(30) == 0


def test_wrong_arguments(project):
    trained(project, criteo_slots)
    Path("empty").touch()
    ports = ["--http-port", 0, "--grpc-port", 0]
    for arguments, reason in [
        (["nowhere"], "no such folder"),
        (["out", "out"], "two models would have the name out"),
        (["out", "--name", "../x"], "cannot name a model"),
        (["out", "out/0", "--name", "a"], "2 models and 1 names"),
        (["out", "--token-file", "empty"], "must hold one word"),
        (["out", "--index", "empty"], "retrieval needs a model with"),
    ]:
        assert reason in scull("serve", *arguments, *ports, status=2).stderr
    with serving() as server:
        assert server.http.startswith("127.0.0.1:")
        taken = ["--http-port", 0, "--grpc-port", server.grpc.split(":")[1]]
        assert "--grpc-port" in scull("serve", "out", *taken, status=75).stderr
