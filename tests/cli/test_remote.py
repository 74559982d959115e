"""Data and saved models on S3 and behind Hadoop's shell, judged by the same runs on a disk."""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pyarrow.csv
import pyarrow.fs
import pyarrow.parquet
import pytest
from harness import digest, scull, start_watched
from labelled_tables import set_up_table
from remote_servers import (
    KEY_ID,
    PASSWORD,
    SECRET_KEY,
    USER,
    new_bucket,
    s3_server,
)

from bench.clusters import wait_until
from bench.program import SCULL, scull_json

ACCOUNT = ["runner.fs_name=hdfs://localhost", f"runner.fs_ugi='{USER},{PASSWORD}'"]


@pytest.fixture(autouse=True)
def scratch(project, monkeypatch):
    """No local copy outlasts its run."""
    folder = project.folder / "tmp %20"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield
    wait_until(lambda: not list(folder.iterdir()), "the scratch files to go", 10)


@pytest.fixture(scope="module")
def port():
    with s3_server() as port:
        yield port


@pytest.fixture
def bucket(port, monkeypatch):
    with new_bucket(port, monkeypatch) as bucket:
        yield bucket


def model_keys(*folders):
    names = ("manifest.json", "optimizer.safetensors", "weights.safetensors")
    return [f"out/{folder}/{name}" for folder in folders for name in names]


def error_response(status, code):
    body = f"<Error><Code>{code}</Code><Message>for {KEY_ID}</Message></Error>"
    head = f"HTTP/1.1 {status} No\r\nContent-Length: {len(body)}\r\nConnection: close"
    return f"{head}\r\n\r\n{body}".encode()


def test_s3_holds_data_config_models_and_scores(project, bucket):
    set_up_table(project, "binary", epochs=3, keep_checkpoints=1, test_data_dir="data.csv")
    expected = project.json("run")
    table = pyarrow.csv.read_csv("data.csv")
    for part in range(2):
        key = f"job/rows [1]/half={part}/a b+%é.parquet"
        pyarrow.parquet.write_table(table.slice(1000 * part, 1000), key, filesystem=bucket.files)
    bucket.put("job/rows [1]/_SUCCESS", b"")
    bucket.put("job/test-1/data.csv.gz", gzip.compress(Path("data.csv").read_bytes()))
    bucket.put("job/test-1/other.txt", b"no rows")
    bucket.put("job/config.yaml", project.config.read_bytes())
    out = f"{bucket.url}/out"
    command = ["run", "-m", f"{bucket.url}/job/config.yaml", "-o", "runner.train_data_dir=rows [1]"]
    command += ["runner.test_data_dir=test-[0-9]/*.gz", f"runner.model_save_path={out}/"]

    assert scull_json(*command)["metrics"] == expected["metrics"]
    beside = ["out/.scull-finished", "out/.scull-lock"]
    beside += ["out/events.out.tfevents.scull", "out/report.html"]
    assert bucket.keys("out") == sorted(beside + model_keys(2))
    assert digest(out) == digest("out")
    fetches = [line for line in bucket.relay.lines if re.match(r"GET [^?]*\.parquet", line)]
    assert len(fetches) == 2, "each pass after the first reads the local copy"
    assert "nothing to train" in scull(*command).stderr

    data = f"{bucket.url}/job/rows [1]"
    assert scull_json("eval", f"{out}/2", data)["metrics"] == expected["metrics"]
    scull("predict", out.replace("s3:", "s3a:"), data, "--out", f"{bucket.url}/new/scores.csv")
    assert bucket.get("new/scores.csv").decode() == scull("predict", "out", "data.csv").stdout
    scull("init", data, "--label", "y", "--out", "new.yaml")
    assert scull_json("check", "-m", "new.yaml")["slots"]
    for key in bucket.keys("out"):
        assert SECRET_KEY.encode() not in bucket.get(key) and KEY_ID.encode() not in bucket.get(key)


def test_a_model_on_s3_is_exported_to_a_local_file(project, bucket):
    out, data = f"{bucket.url}/out", f"{bucket.url}/data.txt"
    project.set_up().json("train", f"runner.model_save_path={out}")
    bucket.put("data.txt", project.data.read_bytes())
    exported = scull_json("export", out, "--onnx", "m.onnx", "--verify", data)
    auc = scull_json("eval", out, "data.txt")["metrics"]["auc"]
    assert exported["table"][0]["metrics"]["auc"] == auc
    assert scull_json("eval", "m.onnx", data)["metrics"]["auc"] == pytest.approx(auc, abs=1e-4)

    remote = f"{bucket.url}/m.onnx"
    kit = ["--target", "ascend", "--verify", data, "--verify-kit", f"{bucket.url}/kit"]
    for command in (
        ["export", out, "--onnx", remote],
        ["export", out, "--onnx", "m.onnx", *kit],
        ["eval", remote, data],
    ):
        assert "local" in scull(*command, status=2).stderr


def test_large_files_cross_in_pieces_through_a_small_cache(project, bucket, monkeypatch):
    project.set_up("fm", rows=30000, hyper_parameters={"sparse_feature_number": 500_000})
    project.json("train", "runner.train_batch_size=4096")
    bucket.put("data.txt", project.data.read_bytes())
    monkeypatch.setenv("SCULL_REMOTE_CACHE_MB", "2")
    places = [f"runner.train_data_dir={bucket.url}", f"runner.model_save_path={bucket.url}/out"]
    project.json("train", "runner.train_batch_size=4096", *places)
    assert any("partNumber=2" in line for line in bucket.relay.lines)
    assert sum(line.startswith(f"GET /{bucket.name}/data.txt") for line in bucket.relay.lines) > 4
    assert digest(f"{bucket.url}/out") == digest("out")


def kill_at(bucket, arguments, pattern):
    """Kills the command once the server has carried out the first such request."""
    pattern = re.compile(pattern)

    def tamper(line, answer):
        response = answer()
        if pattern.search(line):
            process.kill()
            process.wait()
            return b""
        return response

    bucket.relay.tamper = tamper
    with subprocess.Popen([SCULL, *map(str, arguments)], stderr=subprocess.PIPE) as process:
        log = process.stderr.read()
    assert process.returncode == -9, log
    bucket.relay.tamper = lambda line, answer: answer()


def test_the_manifest_commits_a_save_and_kills_lose_nothing(project, bucket):
    project.set_up(epochs=3, checkpoint_every_steps=8, keep_checkpoints=2)
    project.json("train")
    out = f"{bucket.url}/out"
    train = project.arguments("train", f"runner.model_save_path={out}")
    kill_at(bucket, train, r"POST .*/out/0/weights.safetensors\?uploadId")
    assert "out/0/weights.safetensors" in bucket.keys("out")
    assert scull_json("inspect", out)["model"] == f"{out}/epoch-0-step-8"
    kill_at(bucket, train, r"DELETE .*/out/epoch-0-step-8/manifest.json")
    kill_at(bucket, train, r"POST .*/out/1/manifest.json\?uploadId")
    assert scull_json("inspect", out)["model"] == f"{out}/1"
    assert scull_json(*train)["rows"] == 330
    assert digest(out) == digest("out")
    keys = [key for key in bucket.keys("out") if key.count("/") > 1]
    assert [key for key in keys if not key.endswith("/.scull-unfinished")] == model_keys(1, 2)
    assert not any("lock." in key for key in bucket.keys("out"))


def test_a_move_aside_that_is_killed_is_completed(project, bucket):
    project.set_up(epochs=2)
    train = project.arguments("train", f"runner.model_save_path={bucket.url}/out")
    scull(*train)
    earlier = {key: bucket.get(key) for key in model_keys(0, 1)}
    bucket.put("out/0/notes/mine.txt", b"mine")
    train += ["runner.seed=2"]
    assert "--fresh" in scull(*train, status=2).stderr
    kill_at(bucket, [*train, "--fresh"], r"PUT .*/.scull-moving/0/manifest.json")
    kill_at(bucket, train, r"PUT .*/.scull-moving/1/optimizer")
    assert scull_json(*train)["rows"] == 660
    assert all(bucket.get(k.replace("out/", "out/earlier-run-1/")) == v for k, v in earlier.items())
    assert bucket.get("out/earlier-run-1/0/notes/mine.txt") == b"mine"
    assert not any(".scull-moving" in key for key in bucket.keys("out"))


def test_what_scull_did_not_write_stays(project, bucket):
    project.set_up(epochs=1, keep_checkpoints=1)
    train = project.arguments("train", f"runner.model_save_path={bucket.url}/out")
    bucket.put("out/1/weights.safetensors", b"mine")
    scull(*train)
    assert "is in the way" in scull(*train, "runner.epochs=2", status=2).stderr
    assert bucket.get("out/1/weights.safetensors") == b"mine"
    bucket.files.delete_dir("out/1")

    def add_notes(line, answer):
        if "/out/1/weights" in line:
            bucket.put("out/0/notes.txt", b"added while it trains")
        return answer()

    bucket.relay.tamper = add_notes
    assert "is kept" in scull(*train, "runner.epochs=2").stderr
    assert "out/0/notes.txt" in bucket.keys("out")


def test_a_second_run_is_kept_out(project, bucket):
    project.set_up(rows=9000, epochs=100)
    train = project.arguments("train", f"runner.model_save_path={bucket.url}/out")
    with start_watched(*train) as process:
        assert any("batch_id: 3" in line for line in process.stderr)
        assert "in use by another run" in scull(*train, status=75).stderr
        process.terminate()
        assert "The same command resumes" in process.communicate(timeout=60)[1]
    assert not any("lock." in key for key in bucket.keys("out"))


def test_runners_save_snapshots_and_dumps_to_s3(runners, bucket):
    keys = ["save_checkpoint_path", "save_step_path", "runner_result_dump_path"]
    for place in ("local", bucket.url):
        places = [f"runner.fit.{key}={place}/{key}" for key in keys]
        runners.json("runner.fit.save_step_interval=100", *places)
    local = [path for path in Path("local").rglob("*") if path.is_file()]
    assert bucket.keys() == sorted(str(path.relative_to("local")) for path in local)
    for path in local:
        if path.suffix == ".safetensors" or "dump" in path.name:
            assert bucket.get(str(path.relative_to("local"))) == path.read_bytes()


def test_a_failed_transfer_from_s3_is_an_error(project, bucket, monkeypatch):
    project.set_up().json("train")
    data = project.data.read_bytes()
    bucket.put("data.txt", data)
    monkeypatch.setenv("SCULL_REMOTE_TIMEOUT", "4")

    def replaced(answer):
        bucket.put("data.txt", data + data)
        return answer()

    for fault, status, words in [
        (lambda answer: answer()[:-1000], 75, "cannot read"),
        (lambda answer: error_response(500, "InternalError"), 75, "INTERNAL_FAILURE"),
        (lambda answer: error_response(403, "AccessDenied"), 2, "AWS_ACCESS_KEY_ID"),
        (lambda answer: time.sleep(6) or b"", 75, "cannot read"),
        (replaced, 75, "has changed while it was read"),
    ]:
        bucket.relay.tamper = lambda line, answer, fault=fault: (
            fault(answer) if re.match(r"GET [^?]*data.txt", line) else answer()
        )
        done = scull("predict", "out", f"{bucket.url}/data.txt", status=status)
        assert words in done.stderr and f"{bucket.url}/data.txt" in done.stderr
        assert KEY_ID not in done.stderr and done.stdout in ("", "score\n")
    assert "no such file" in scull("predict", "out", f"{bucket.url}/other", status=2).stderr
    done = scull("predict", "out", "data.txt", "--out", "s3://no-such-bucket/x", status=2)
    assert "Check the bucket's name" in done.stderr


def test_a_failed_upload_to_s3_leaves_nothing_that_counts(project, bucket):
    project.set_up(epochs=2).json("train")
    train = project.arguments("train", f"runner.model_save_path={bucket.url}/out")
    bucket.relay.tamper = lambda line, answer: (
        error_response(500, "InternalError") if re.match("PUT .*/1/weights", line) else answer()
    )
    assert "cannot write" in scull(*train, status=75).stderr
    assert "out/1/weights.safetensors" not in bucket.keys("out")
    bucket.relay.tamper = lambda line, answer: answer()
    assert scull_json(*train)["rows"] == 330
    assert digest(f"{bucket.url}/out") == digest("out")


@pytest.mark.parametrize(
    ("url", "words"),
    [
        (f"s3://{KEY_ID}:{SECRET_KEY}@bucket/x", "has credentials"),
        ("hdfs://ann:sEcReT@localhost/x", "has credentials"),
        ("afs://ann:sEcReT/x@localhost/x", "has credentials"),
        ("https://localhost/x?signature=sEcReT", "Scull reads local paths, s3://"),
        ("s3:///x", "names no bucket"),
    ],
)
def test_a_wrong_url_is_refused_without_being_repeated(project, bucket, hadoop, url, words):
    project.set_up().json("train")
    for command in (
        project.arguments("check", f"runner.model_save_path={url}"),
        project.arguments("train", f"runner.train_data_dir={url}"),
        ["inspect", url],
        ["export", url, "--onnx", "m.onnx"],
        ["export", "out", "--onnx", url],
        ["predict", "out", url],
        ["predict", "out", "data.txt", "--out", url],
    ):
        done = scull(*command, status=2)
        assert words in done.stderr and "sEcReT" not in done.stderr + done.stdout
    assert not bucket.relay.lines and not hadoop.take_calls()


def test_a_misplaced_password_is_not_repeated(project):
    project.set_up()
    for assignment in (
        "runner.fs_ugi:ann,sEcReT",
        "runner.fs_ugi=[ann,sEcReT]",
        "runner.fs_ugi=ann: sEcReT: x",
        "runner.fs_ugii=ann,sEcReT",
        "runner.fs_client=ann,sEcReT",
        "runner.fs_client.passwd=sEcReT",
        "runner.fs_name=hdfs://ann:sEcReT@localhost",
    ):
        log = project.run("check", assignment, status=2).stderr
        assert "runner.fs_" in log and "sEcReT" not in log


def test_hadoop_holds_data_and_models_under_two_accounts(project, hadoop, monkeypatch):
    project.set_up(epochs=2, keep_checkpoints=1)
    expected = project.json("run")
    folder = "data/rows [1] {a,b} $(touch x);'%20"
    (hadoop.disk / folder).mkdir(parents=True)
    lines = project.data.read_text().splitlines(keepends=True)
    for part in range(11):
        (hadoop.disk / folder / f"part-{part:02}").write_text("".join(lines[30 * part :][:30]))
    (hadoop.disk / folder / "part-11._COPYING_").write_text("half a li")
    hadoop.before_each_call('cat "$2" >>"$home/accounts"')
    project.set_up(
        epochs=2,
        keep_checkpoints=1,
        train_data_dir=f"hdfs:/{folder}",
        test_data_dir="hdfs:/data/rows*/part-[01]?",
        model_save_path="afs:/my models/out",
        fs_name="hdfs://localhost",
        fs_ugi=f"{USER},{PASSWORD}",
        fs_client={
            "uri": "afs://127.0.0.1",
            "user": "bob",
            "passwd": "0ther-w0rd",
            "hadoop_bin": "$HADOOP_HOME/bin/hadoop",
        },
    )
    run = project.run("run")
    assert f"auc {expected['metrics']['auc']:.6f}" in run.stdout
    out = hadoop.other_disk / "my models" / "out"
    assert digest(out) == digest("out")
    assert [path.name for path in out.iterdir() if path.is_dir()] == ["1"]
    calls = hadoop.take_calls()
    assert len(calls) <= 20 and sum(" -cat " in call for call in calls) == 1
    assert all(call.startswith("bob" if "afs:/" in call else USER) for call in calls)
    accounts = (hadoop.home / "accounts").read_text().splitlines()
    values = {ElementTree.fromstring(text).findtext("property/value") for text in accounts}
    assert values == {f"{USER},{PASSWORD}", "bob,0ther-w0rd"}

    check = project.run("check", "runner.test_data_dir=")
    scored = scull("predict", "hdfs://127.0.0.1/my models/out", "data.txt", "-o", *ACCOUNT)
    assert scored.stdout == scull("predict", "out", "data.txt").stdout
    scull("export", "hdfs://127.0.0.1/my models/out", "--onnx", "m.onnx", "-o", *ACCOUNT)
    assert PASSWORD.encode() not in Path("m.onnx").read_bytes()
    shown = [text for done in (run, check, scored) for text in (done.stdout, done.stderr)]
    shown += [path.read_text("latin-1") for path in out.rglob("*") if path.is_file()]
    assert "w0rd" not in "".join(shown + calls + hadoop.take_calls())
    assert not Path("x").exists()


def test_hadoop_resumes_a_killed_run_that_was_begun_on_a_disk(project, hadoop, monkeypatch):
    project.set_up(epochs=2, report=False, use_visual=False)
    project.json("train", "runner.epochs=1")
    out = hadoop.disk / "out"
    shutil.copytree("out", out)
    project.json("train")
    monkeypatch.setenv("SCULL_FS_NAME", "hdfs://localhost")
    train = project.arguments("train", "runner.model_save_path=hdfs:/out")

    elsewhere = out / ".scull-lock.machine-run"
    elsewhere.touch()
    assert "another machine holds" in scull(*train, status=75).stderr
    os.utime(elsewhere, (time.time() - 15 * 60,) * 2)
    hadoop.before_each_call('if [[ $* == *" -mv "* ]]; then kill -9 $PPID; exit; fi')
    scull(*train, status=-9)
    assert list(out.glob(".scull-upload-*/manifest.json"))
    hadoop.before_each_call("")
    assert scull_json(*train)["rows"] == 330
    assert digest(out) == digest("out")
    hidden = {path.name for path in out.glob(".scull-*") if path.suffix != ".crc"}
    assert hidden == {".scull-finished", ".scull-lock"}


def test_hadoop_serves_the_1_8_dialect(runners, hadoop):
    expected = digest(runners.trained())
    shutil.copytree("dnn/a", hadoop.disk / "rows")
    result = runners.json("dataset.a.data_path=hdfs:/rows", *ACCOUNT)
    assert digest(result["model"]) == expected
    assert len(hadoop.take_calls()) == 2
    other = ["mode=[fit, score]", "runner.score.fs_name=hdfs://127.0.0.1"]
    assert "must agree" in runners.error(*ACCOUNT, *other)


def test_a_failed_hadoop_call_is_an_error(project, hadoop, monkeypatch):
    project.set_up().json("train")
    shutil.copy(project.data, hadoop.disk)
    predict = ["predict", "out", "hdfs:/data.txt", "-o", *ACCOUNT]
    whole_lines = 'head -n 100 "$home/disks/localhost/data.txt"'
    for fault, status, words in [
        (f"{whole_lines}; exit 0", 75, "fewer than"),
        (f"{whole_lines}; echo 'cat: Could not obtain block' >&2; exit 1", 75, "obtain block"),
        ('echo WARN; cat "$home/disks/localhost/data.txt"; exit 0', 75, "more than"),
        ("kill -9 $$", 75, "SIGKILL"),
        (
            "echo 'cat: Permission denied for' " + shlex.quote(PASSWORD) + " >&2; exit 1",
            2,
            "for ***",
        ),
    ]:
        hadoop.before_each_call(f'if [[ $* == *" -cat "* ]]; then {fault}; fi')
        done = scull(*predict, status=status)
        assert words in done.stderr and "hdfs:/data.txt" in done.stderr
        assert "w0rd" not in done.stderr and done.stdout in ("", "score\n")

    hadoop.before_each_call("")
    assert "no such file" in scull("eval", "out", "hdfs://localhost/other", status=2).stderr
    hadoop.before_each_call("/nowhere/java; exit")
    assert "status 127" in scull(*predict, status=2).stderr
    missing = scull(*predict, "runner.fs_client.hadoop_bin=/nowhere", status=2)
    assert "needs Hadoop's client" in missing.stderr
    hadoop.before_each_call("sleep 60")
    monkeypatch.setenv("SCULL_REMOTE_TIMEOUT", "0.3")
    assert "has not answered for 0.3 s" in scull(*predict, status=75).stderr
