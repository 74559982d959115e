"""Clients of `scull serve`: tritonclient as it is, and plain HTTP."""

import http.client
import json
import socket
from contextlib import closing

import numpy as np
import tritonclient.grpc
import tritonclient.http
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import np_to_triton_dtype

from bench.servers import Server

TOLERANCE = 1e-5
WAYS = ("json", "binary", "grpc")


def serving(*arguments, threads=1):
    return Server(*(arguments or ["out"]), "--threads", threads, "--poll-seconds", 0.02)


class Client:
    def __init__(self, server, way="binary"):
        self.way = way
        self.module = tritonclient.grpc if way == "grpc" else tritonclient.http
        options = {"channel_args": [("grpc.use_local_subchannel_pool", 1)]} if way == "grpc" else {}
        address = server.grpc if way == "grpc" else server.http
        self.triton = self.module.InferenceServerClient(address, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.triton.close()

    def infer(self, arrays, model="out", outputs=("score",), **options):
        encoding = {"binary_data": False} if self.way == "json" else {}
        inputs = []
        for name, array in arrays.items():
            array = np.asarray(array)
            array = array.astype(object) if array.dtype.kind == "U" else array
            tensor = self.module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
            inputs.append(tensor.set_data_from_numpy(array, **encoding))
        asked = [self.module.InferRequestedOutput(name, **encoding) for name in outputs]
        return self.triton.infer(model, inputs, outputs=asked or None, **options)

    def scores(self, arrays, model="out", **options):
        return self.infer(arrays, model, **options).as_numpy("score")


def cells(rows):
    """From rows of texts by name, an input of [rows] for each column."""
    return {name: np.array([row[name] for row in rows], object) for name in rows[0]}


def assert_close(scores, expected):
    assert scores.shape == expected.shape
    np.testing.assert_allclose(scores, expected, rtol=0, atol=TOLERANCE)


def fetch(server, path, body=None, headers=None, method=None):
    """The status and the text. A body that is not bytes is sent as JSON."""
    if body is not None and not isinstance(body, bytes):
        body = json.dumps(body).encode()
    with closing(http.client.HTTPConnection(server.http, timeout=60)) as connection:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")


def as_json(rows):
    return {
        "inputs": [
            {"name": name, "datatype": "BYTES", "shape": [len(rows)], "data": list(values)}
            for name, values in cells(rows).items()
        ]
    }


def refusal(server, body, headers=None, path="/v2/models/out/infer"):
    status, text = fetch(server, path, body, headers)
    return f"{status} {json.loads(text)['error']}"


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), timeout=60)


def read_to_end(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read().decode(errors="replace")


def metric(server, name, **labels):
    """The sum of the samples with these labels, as Prometheus's own parser reads them."""
    families = text_string_to_metric_families(fetch(server, "/metrics")[1])
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
