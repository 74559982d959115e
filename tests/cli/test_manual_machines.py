"""Follows the pages on clusters, jobs and remote storage, all on this machine's loopback."""

import json
import os
import re
import signal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
import yaml
from harness import digest, scull, start_watched
from manual import follows, replaced, span_with
from manual_inputs import (
    click_config,
    click_rows,
    quietly,
    read_rows,
    save_config,
    write_clicks,
    write_rows,
)
from remote_servers import Hadoop, s3_environment, s3_files, s3_server

from bench.clusters import process_ids, wait_until

MPI_ON_THE_LOOPBACK = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    # Open MPI 5's launcher has names of its own.
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
# Hadoop's stand-in has a folder behind each of its two names, and asks nothing of any network.
HOSTS = {"namenode:8020": Hadoop.NAMES[0], "other:9902": Hadoop.NAMES[1]}


@pytest.fixture
def mpi(monkeypatch):
    for name, value in MPI_ON_THE_LOOPBACK.items():
        monkeypatch.setenv(name, value)


@follows("docs/clusters.md", local="worker_num=4", certificate="openssl", tls="tls:")
def test_clusters(mpi, reader, local, certificate, tls):
    write_clicks()
    reader.run(certificate)
    save_config(click_config(), tls)
    reader.run(local)
    assert len(list(Path("logs").glob("worker.*"))) == 4
    assert len(list(Path("logs").glob("server.*"))) == 2

    keys = {"server_num": 2, "sync_mode": "sync", "model_save_path": "under-mpi"}
    save_config(click_config(), {"runner": keys})
    reader.type(span_with("docs/clusters.md", "mpirun -n"))
    assert digest("under-mpi") == digest("output")


@follows("docs/clusters.md", message="lost worker 2")
def test_a_silent_worker_is_named_as_shown(message):
    write_clicks()
    keys = {"worker_num": 3, "epochs": 10_000, "peer_timeout": 5, "max_restarts": 0}
    save_config(click_config(), {"runner": keys})
    with start_watched("train", "-m", "config.yaml") as cluster:
        try:
            log = ""
            while "batch_id" not in log and cluster.poll() is None:
                log += cluster.stderr.readline()
            os.kill(process_ids(Path("logs/worker.2").read_text())["worker 2"], signal.SIGSTOP)
            log += cluster.stderr.read()
        finally:
            cluster.kill()
    shown = re.sub(r"4711|node7|60", r"\\S+", re.escape(message.text.strip()))
    assert re.search(shown, log), log


@follows("docs/submitting.md", backend="backend: mpi", commands="--dry-run")
def test_submitting(project, mpi, reader, backend, commands):
    write_rows("data/clicks/part.csv", click_rows())
    save_config(click_config(), {"runner": {"train_data_dir": "train_data"}})
    here = {
        "nodes: 2": "nodes: 1",
        "node1, node2": "localhost",
        "/data/": f"{project.folder}/data/",
    }
    Path("backend.yaml").write_text(replaced(backend.text, here))

    def state():
        return json.loads(reader.type("scull job status -b backend.yaml --json"))["state"]

    try:
        planned, _, status = reader.run(commands)
        assert "mpirun" in planned and "clicks" in status
        wait_until(lambda: state() != "running", "the job's end")
        assert state() == "succeeded", reader.type("scull job logs -b backend.yaml")
    finally:
        if Path("scull-jobs/clicks/.scull-job").exists():
            scull("job", "stop", "-b", "backend.yaml")
    assert digest("data/models/clicks/output")


@pytest.fixture
def s3(monkeypatch):
    with s3_server() as port:
        for name, value in s3_environment(port).items():
            monkeypatch.setenv(name, value)
        yield s3_files(port)


@follows("docs/storage.md", commands="scull init")
def test_s3_and_hdfs(s3, hadoop, reader, commands):
    for bucket in ("logs", "models"):
        s3.create_dir(bucket)
    table = pa.Table.from_pylist(list(click_rows()))
    pyarrow.parquet.write_table(table, "logs/clicks/part.parquet", filesystem=s3)
    new = list(click_rows(10, seed=2))
    write_rows(hadoop.disk / "new/day=31/part.csv", new, without=["click"])
    shorter = {"-o ": "-o runner.epochs=1 ", "namenode:8020": HOSTS["namenode:8020"]}
    reader.run(commands, shorter)
    assert s3.get_file_info("models/clicks/0/manifest.json").is_file
    scores = read_rows(Path("scores.csv").read_text())
    assert [row["user"] for row in scores] == [row["user"] for row in new]


@follows("docs/storage.md", keys="fs_client:")
def test_hadoops_accounts(hadoop, keys):
    write_rows(hadoop.disk / "logs/clicks/part.csv", click_rows())
    save_config(click_config(), yaml.safe_load(replaced(keys.text, HOSTS)))
    assert quietly("check")["row_counts"]["training"] == 400
    assert all(call.startswith("ann: ") for call in hadoop.take_calls())


@follows("docs/storage.md", listing="_SUCCESS")
def test_a_folder_of_parts(listing):
    marker, part = map(Path, listing.parts())
    part.parent.mkdir(parents=True)
    marker.touch()
    pyarrow.parquet.write_table(pa.table({"click": [0, 1]}), part)
    features = [{"name": ["day", "city"], "type": "id"}]
    data = {"data": {"features": features}, "runner": {"train_data_dir": "clicks"}}
    save_config(click_config(), data)
    assert list(quietly("check")["first_rows"][0]) == ["click", "day", "city"]
