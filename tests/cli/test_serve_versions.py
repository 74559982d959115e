"""What the server takes from the folder that it watches, and what it leaves."""

import json
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import day_projects
import pytest
import xxhash
from c_library import criteo_slots, trained
from harness import digest, predicted, scull, start_watched
from serving import Client, assert_close, cells, fetch, metric, serving
from tritonclient.utils import InferenceServerException

from bench.clusters import wait_until


def versions(server, model="out"):
    status, text = fetch(server, f"/v2/models/{model}")
    return json.loads(text)["versions"] if status == 200 else []


def await_version(server, name, model="out"):
    wait_until(lambda: versions(server, model)[:1] == [name], f"version {name}", 60)


def two_epochs(project):
    """The rows, and the scores of each epoch."""
    rows = criteo_slots(project)
    project.run("train", "runner.epochs=2", "runner.threads=1")
    return rows, [predicted("new.txt", model=f"out/{epoch}") for epoch in range(2)]


def publish(model, name):
    shutil.copytree(model, "models/.draft")
    Path("models/.draft").rename(f"models/{name}")


def test_a_run_publishes_its_best_model_when_it_finishes(project):
    rows = criteo_slots(project)
    keys = ["runner.valid_data_dir=new.txt", "hyper_parameters.optimizer.learning_rate=0.05"]
    with start_watched(*project.arguments("train", "runner.epochs=1000", *keys)) as training:
        next(line for line in training.stderr if "epoch: 2," in line)
        training.send_signal(signal.SIGKILL)
    with serving() as server, Client(server) as client:
        assert "nothing is published" in server.log()
        assert client.triton.is_server_live() and not client.triton.is_server_ready()
        with pytest.raises(InferenceServerException, match=r"503.*no version yet"):
            client.scores(cells(rows))

        epochs = len(list(Path("out").glob("[0-9]*"))) + 20
        result = project.json("train", f"runner.epochs={epochs}", *keys)
        assert result["model"] != result["last_model"]
        await_version(server, Path(result["model"]).name)
        assert client.triton.is_server_ready()
        assert_close(client.scores(cells(rows)), predicted("new.txt", model=result["model"]))

        scull(*project.arguments("train", "runner.seed=5"), "--fresh")
        wait_until(lambda: metric(server, "scull_model_info", digest=digest("out")), "the new run")
        assert_close(client.scores(cells(rows)), predicted("new.txt"))
        assert metric(server, "scull_versions_loaded_total") == 2


def test_online_training_publishes_only_what_its_gate_passes(project):
    day_projects.set_up(project, days=2, gate={"min_auc": 0.6})
    day_projects.write_slot(7, is_flipped=True)
    Path("out").mkdir()
    data = day_projects.write_slot(5) / "part-0"
    names, *lines = [line.split(",") for line in data.read_text().splitlines()]
    rows = [dict(zip(names, line, strict=True)) for line in lines]
    with serving() as server, Client(server, "grpc") as client:
        project.run("train")
        last = f"{day_projects.DAYS[1]}/delta-3"
        assert day_projects.saved_names()[-1] == f"{day_projects.DAYS[2]}/0"
        assert day_projects.manifest(last)["parent"]
        await_version(server, last.replace("/", "-"))
        assert_close(client.scores(cells(rows)), predicted(data, model=f"out/{last}"))

    # A delta that comes before its parent waits for it.
    day = Path("copy", day_projects.DAYS[1])
    for name in ("base", "delta-1", "delta-3"):
        shutil.copytree(Path("out", day.name, name), day / name)
    with serving("copy") as server:
        assert versions(server, "copy") == [f"{day.name}-delta-1"]
        shutil.copytree(Path("out", day.name, "delta-2"), day / "delta-2")
        await_version(server, f"{day.name}-delta-3", "copy")


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[-9] ^= 1
    path.write_bytes(data)


def cut(path):
    path.write_bytes(path.read_bytes()[:-100])


def take_others(path):
    shutil.copyfile(Path("out/0") / path.name, path)


def test_a_damaged_model_is_never_served(project):
    rows, expected = two_epochs(project)
    publish("out/0", 0)
    damages = [
        (damage, name)
        for name in ("weights.safetensors", "optimizer.safetensors", "manifest.json")
        for damage in (flip_a_byte, cut, take_others)
    ] + [(Path.unlink, "weights.safetensors")]
    with serving("models") as server, Client(server) as client:
        for number, (damage, name) in enumerate(damages, 1):
            shutil.copytree("out/1", "damaged", dirs_exist_ok=True)
            damage(Path("damaged", name))
            publish("damaged", number)
            wait_until(lambda n=number: f"version '{n}' is not served" in server.log(), name, 30)
            assert_close(client.scores(cells(rows), "models"), expected[0])
        assert metric(server, "scull_versions_rejected_total") == len(damages)

        # The copy is completed.
        shutil.copy("out/1/weights.safetensors", f"models/{len(damages)}")
        await_version(server, str(len(damages)), "models")
        # What becomes of its files later does not matter.
        cut(Path(f"models/{len(damages)}/weights.safetensors"))
        wait_until(lambda: metric(server, "scull_versions_rejected_total") > len(damages), "that")
        assert_close(client.scores(cells(rows), "models"), expected[1])
        shutil.rmtree(f"models/{len(damages)}")
        await_version(server, "0", "models")
    ports = ["--http-port", 0, "--grpc-port", 0]
    assert "weights.safetensors" in scull("serve", "models/1", *ports, status=2).stderr


def test_a_model_that_scores_its_probe_otherwise_is_never_served(project):
    trained(project, criteo_slots)
    path = Path("out/0/manifest.json")
    manifest = json.loads(path.read_text())
    del manifest["checksum"]
    manifest["probe"]["scores"][1] += 0.01
    body = json.dumps(manifest)[:-1]
    path.write_text(f'{body},\n "checksum": "{xxhash.xxh3_64_hexdigest(body.encode())}"\n}}\n')
    with pytest.raises(RuntimeError, match="probe row 2 scores"):
        serving()


def test_twenty_swaps_under_load_fail_no_request(project):
    rows, expected = two_epochs(project)
    publish("out/0", 0)
    is_over = threading.Event()
    versions_seen = {"binary": set(), "grpc": set()}

    def ask(way):
        seen = versions_seen[way]
        with Client(server, way) as client:
            while not is_over.is_set():
                result = client.infer(cells(rows[:20]), "models")
                answer = result.get_response()
                version = int(answer.model_version if way == "grpc" else answer["model_version"])
                assert_close(result.as_numpy("score"), expected[version % 2][:20])
                seen.add(version)

    def await_answers(version):
        def have_come():
            is_seen = all(version in seen for seen in versions_seen.values())
            return is_seen or any(future.done() for future in asking)

        wait_until(have_come, f"answers of version {version}")

    with serving("models", "--keep-versions", 2, threads=2) as server, ThreadPoolExecutor() as pool:
        asking = [pool.submit(ask, way) for way in versions_seen]
        try:
            await_answers(0)
            for version in range(1, 21):
                publish(f"out/{version % 2}", version)
                await_version(server, str(version), "models")
            await_answers(20)
        finally:
            is_over.set()
        for future in asking:
            future.result()
        assert versions(server, "models") == ["20", "19"]
        with Client(server) as client:
            assert_close(client.scores(cells(rows), "models", model_version="19"), expected[1])
            with pytest.raises(InferenceServerException, match="no version '18'"):
                client.scores(cells(rows), "models", model_version="18")
