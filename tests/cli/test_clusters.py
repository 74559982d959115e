"""A cluster learns what one process does, from each row once, and saves what any other can load."""

import gzip
import json
import os
import resource
import shutil
import subprocess

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from cluster_project import (
    HEADER,
    QUIET,
    assert_same_tensors,
    csv_lines,
    global_batches,
    manifest,
    on_cluster,
    tensors,
    use_features,
    write_shares,
)
from harness import digest, scull, slot_lines
from recall_projects import Stock
from task_projects import set_up_stock

from bench.clusters import MODES, MPIRUN
from bench.program import SCULL

LOCKSTEP = ["sync", "collective"]
BATCH, WORKERS = 16, 3
ALONE = (f"runner.train_batch_size={WORKERS * BATCH}", "runner.model_save_path=alone", *QUIET)
SHARES = ("runner.train_data_dir=shares", f"runner.train_batch_size={BATCH}")


def divide(project, lines, header=""):
    shares = [lines[index::WORKERS] for index in range(WORKERS)]
    write_shares(project.folder / "shares", shares, header)
    project.data.write_text(header + "".join(global_batches(shares, BATCH)))


def mpirun(ranks, project, *overrides):
    arguments = map(str, project.arguments("train", *overrides))
    command = [*MPIRUN, "-n", str(ranks), SCULL, *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def losses(model):
    return [loss for _, loss, _ in manifest(model)["history"]["curve"]]


@pytest.mark.parametrize("mode", LOCKSTEP)
@pytest.mark.parametrize("model", ["deepfm", "xdeepfm"])
def test_a_step_has_the_gradients_of_one_process(project, mode, model):
    """Under SGD at the rate 1, a weight moves by its gradient."""
    project.set_up(model, hyper_parameters={"optimizer": {"class": "SGD", "learning_rate": 1}})
    divide(project, slot_lines(46))
    project.json("train", *ALONE)
    result = project.json("train", *SHARES, *on_cluster(mode, WORKERS))
    assert [worker["rows"] for worker in result["cluster"]["workers"]] == [16, 15, 15]
    assert_same_tensors("out/0", "alone/0", 1e-5)
    project.json(
        "train",
        *ALONE,
        "runner.model_save_path=first",
        "hyper_parameters.optimizer.learning_rate=0",
    )
    moved = tensors("out/0")
    assert all(
        np.abs(moved[name] - first).max() > 1e-4 for name, first in tensors("first/0").items()
    )


RULES = {
    "plain": {},
    "clipped, with L2 and averaging": {
        "optimizer": {"clip_by_norm": 0.05, "l2": 0.01, "table_l2": 0.01, "average_window": 0.5},
    },
    "scheduled, with dropout": {
        "optimizer": {"class": "Adagrad", "learning_rate": 0.01, "warmup_steps": 6},
        "dropout": 0.3,
    },
    "summing its loss": {"form": "1.8", "optimizer": {"class": "SGD"}},
}


@pytest.mark.parametrize("mode", LOCKSTEP)
@pytest.mark.parametrize("rule", RULES)
def test_lockstep_has_the_loss_curve_of_one_process(project, mode, rule):
    project.set_up("deepfm", hyper_parameters=RULES[rule], epochs=2)
    divide(project, slot_lines(500, "logistic_regression" if "form" in RULES[rule] else "deepfm"))
    alone = project.json("train", *ALONE)
    result = project.json("train", *SHARES, *on_cluster(mode, WORKERS))
    assert result["rows"] == 1000
    assert len(losses("out/1")) == 22
    np.testing.assert_allclose(losses("out/1"), losses("alone/1"), atol=1e-5)
    assert result["metrics"] == pytest.approx(alone["metrics"], abs=1e-4)
    assert_same_tensors("out/1", "alone/1", 1e-4)


@pytest.mark.parametrize("mode", LOCKSTEP)
def test_hashed_tables_admit_and_evict_as_in_one_process(project, mode):
    project.set_up("deepfm", epochs=2, valid_data_dir="valid.csv", shuffle=False)
    use_features(project)
    divide(project, csv_lines(600), HEADER)
    (project.folder / "valid.csv").write_text(HEADER + "".join(csv_lines(300, seed=1)))
    alone = project.json("train", *ALONE)
    result = project.json("train", *SHARES, *on_cluster(mode, WORKERS))
    assert_same_tensors("out/1", "alone/1", 1e-4)
    assert result["metrics"] == pytest.approx(alone["metrics"], abs=1e-4)


def test_mpi_and_a_local_cluster_reach_the_same_bits(project):
    project.set_up("deepfm", 400, {"optimizer": {"clip_by_norm": 0.1}, "batch_norm": True})
    project.json("train", *on_cluster("sync", 3, 3))
    served = mpirun(
        6,
        project,
        *QUIET,
        "runner.sync_mode=sync",
        "runner.server_num=3",
        "runner.model_save_path=served",
    )
    shared = mpirun(3, project, *QUIET, "runner.use_fleet=true", "runner.model_save_path=shared")
    assert [len(one["cluster"]["servers"]) for one in (served, shared)] == [3, 0]
    assert digest("out") == digest("served") == digest("shared")


@pytest.mark.parametrize("mode", MODES)
def test_shares_of_10_3_and_0_batches_finish(project, mode):
    """At the rate 0 the scores do not depend on the order, and so show which rows were counted."""
    project.set_up("deepfm", hyper_parameters={"optimizer": {"learning_rate": 0}}, epochs=2)
    lines = slot_lines(13 * BATCH)
    write_shares(project.folder / "shares", [[], lines[: 10 * BATCH], lines[10 * BATCH :]])
    project.data.write_text("".join(lines))
    result = project.json("train", *SHARES, *on_cluster(mode, WORKERS), "runner.geo_step=4")
    assert [worker["batches"] for worker in result["cluster"]["workers"]] == [0, 20, 6]
    assert result["rows"] == 2 * len(lines)
    assert result["metrics"] == pytest.approx(project.json("train", *ALONE)["metrics"], abs=1e-7)


def write_large(folder, lines):
    (folder / "all.csv").write_text(HEADER + "".join(lines))


def write_quoted(folder, lines):
    quoted = ('{},"{}\n",{}'.format(*line.split(",", 2)) for line in lines)
    (folder / "all.csv").write_text(HEADER + "".join(quoted))


def write_compressed(folder, lines):
    (folder / "all.csv.gz").write_bytes(gzip.compress((HEADER + "".join(lines)).encode(), 1))


def write_five(folder, lines):
    for index, (begin, end) in enumerate(zip([0, 1, 9, 10, 40], [1, 9, 10, 40, 70], strict=True)):
        (folder / f"{index}.csv").write_text(HEADER + "".join(lines[1000 * begin : 1000 * end]))


def write_parquet(folder, lines):
    table = pyarrow.csv.read_csv(pyarrow.py_buffer((HEADER + "".join(lines)).encode()))
    pyarrow.parquet.write_table(table, folder / "all.parquet")


@pytest.mark.parametrize(
    ("write", "keys"),
    [
        (write_large, ["runner.shuffle=true", "runner.cache_dir=cache"]),
        (write_large, ["runner.valid_fraction=0.2"]),
        (write_quoted, []),
        (write_compressed, []),
        (write_five, []),
        (write_parquet, []),
    ],
    ids=lambda value: getattr(
        value, "__name__", " ".join(value) if isinstance(value, list) else ""
    ),
)
def test_four_workers_read_each_row_once(project, write, keys):
    project.set_up("fm", 1, {"optimizer": {"learning_rate": 0}}, train_data_dir="rows", epochs=2)
    use_features(project, [{"name": "user", "type": "id"}, {"name": "price", "type": "number"}])
    (project.folder / "rows").mkdir()
    write(project.folder / "rows", csv_lines(7000) * 10)
    keys = [*keys, "runner.train_batch_size=2000"]
    alone = project.json("train", *ALONE, *keys)
    result = project.json("train", *on_cluster("async", 4, 1), *keys)
    assert result["rows"] == alone["rows"]
    for worker in result["cluster"]["workers"]:
        assert worker["rows"] == pytest.approx(alone["rows"] / 4, rel=0.05)
    assert result["history"][-1]["training"] == pytest.approx(
        alone["history"][-1]["training"], abs=1e-7
    )
    np.testing.assert_array_equal(
        *(tensors(run)["vectors:user/counts"] for run in ("out/1", "alone/1"))
    )


def test_bad_rows_are_counted_together_and_named_by_their_line(project):
    project.set_up("fm", 1, train_batch_size=1000)
    lines = slot_lines(1000) * 12
    lines[100] = lines[7000] = lines[-1] = "click:maybe\n"
    project.data.write_text("".join(lines))
    keys = on_cluster("sync", 2, 1)
    assert "3 bad rows" in project.run("train", *keys, "runner.max_bad_rows=2", status=2).stderr
    error = project.run("train", *keys, "runner.max_bad_rows=1", status=2).stderr
    assert "2 bad rows between them" in error or "data.txt:12000" in error
    result = project.json("train", *keys, "runner.max_bad_rows=3")
    assert (result["rows"], result["rows_rejected"]) == (11997, 3)
    assert "data.txt:7001: " in (project.folder / "logs" / "worker.1").read_text()


READER = """
import os
import numpy as np
from paddle.io import IterableDataset

class RecDataset(IterableDataset):
    def __init__(self, file_list, config):
        assert "PADDLE_TRAINER_ID" not in os.environ and "SCULL_TOKEN" not in os.environ
        self.files = file_list

    def __iter__(self):
        for path in self.files:
            for line in filter(str.strip, open(path)):
                values = [token.split(":")[1] for token in line.split()]
                yield [np.array([int(v)]) for v in values[:7]] + [np.array(values[7:], "float32")]
"""


@pytest.mark.parametrize("data", ["data.txt", "shares"])
def test_a_users_reader_gives_each_row_once(project, data):
    project.set_up("fm", 1, {"optimizer": {"learning_rate": 0}})
    divide(project, slot_lines(300))
    alone = project.json("train", *ALONE)
    (project.folder / "own.py").write_text(READER)
    keys = ["runner.train_reader_path=own", f"runner.train_data_dir={data}"]
    result = project.json("train", *on_cluster("sync", WORKERS, 1), *keys)
    assert [worker["rows"] for worker in result["cluster"]["workers"]] == [100] * WORKERS
    assert result["metrics"] == pytest.approx(alone["metrics"], abs=1e-7)


@pytest.mark.parametrize("has_features", [False, True])
def test_saved_on_two_servers_resumes_on_three_and_on_one_process(project, has_features):
    project.set_up("deepfm", 300, {"optimizer": {"average_window": 0.5}, "batch_norm": True})
    if has_features:
        use_features(project)
        project.data.write_text(HEADER + "".join(csv_lines(300)))
    project.json("train", *on_cluster("async", 2, 2))
    for name, keys in {"three": on_cluster("sync", 1, 3), "one": QUIET}.items():
        shutil.copytree("out", name)
        result = project.json("train", *keys, "runner.epochs=2", f"runner.model_save_path={name}")
        assert result["rows"] == 300
    assert_same_tensors("three/1", "one/1", 1e-6 if has_features else 0)


@pytest.mark.parametrize("keys", [QUIET, on_cluster("sync", 2, 3), on_cluster("async", 4, 1)])
def test_other_workers_finish_a_pass_that_three_have_begun(project, keys):
    project.set_up("fm", 900, {"optimizer": {"learning_rate": 0}}, checkpoint_every_steps=3)
    alone = project.json("train", *ALONE)
    good = project.data.read_text()
    lines = good.splitlines(keepends=True)
    project.data.write_text("".join([*lines[:-1], "click:maybe\n", lines[-1]]))
    project.run("train", *on_cluster("sync", 3, 2), status=2)
    (begun,) = project.checkpoints()
    progress = manifest(f"out/{begun}")["progress"]
    assert len(progress["shares"]) == 3
    result = project.json("train", *keys, "runner.max_bad_rows=1")
    assert (progress["rows"] + result["rows"], result["rows_rejected"]) == (900, 1)
    assert result["metrics"] == pytest.approx(alone["metrics"], abs=1e-7)


def test_a_warm_start_loads_rows_into_the_servers(project):
    project.set_up("deepfm", 1)
    use_features(project)
    project.data.write_text(HEADER + "".join(csv_lines(300)))
    project.json("train", *QUIET, "runner.model_save_path=first")
    project.data.write_text(HEADER + "".join(csv_lines(300, seed=1)))
    for name, keys in {"served": on_cluster("sync", 1, 3), "alone": QUIET}.items():
        scull(
            *project.arguments("train", *keys, f"runner.model_save_path={name}"),
            "--warm-start",
            "first",
        )
    assert_same_tensors("served/0", "alone/0", 1e-6)


@pytest.mark.unsanitized
def test_a_table_beyond_each_process_trains_and_saves(project):
    cap = 500_000_000
    project.set_up("dnn", 200, {"sparse_feature_number": 3_000_000, "sparse_feature_dim": 16})

    def limit():
        # The stacks of threads count towards the cap.
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    assert "more servers" in project.run("train", *QUIET, status=2, preexec_fn=limit).stderr
    done = scull(*project.arguments("train", *on_cluster("sync", 2, 3)), "--json", preexec_fn=limit)
    cluster = json.loads(done.stdout)["cluster"]
    assert all(one["peak_memory_bytes"] < cap for one in cluster["workers"] + cluster["servers"])
    assert sum(os.path.getsize(part) for part in project.out.glob("0/*.safetensors")) > cap
    assert project.json("infer")["rows"] == 200


@pytest.mark.parametrize("mode", ["async", "half_async", "geo"])
def test_asynchronous_modes_learn_with_every_rule(project, mode):
    optimizer = {"learning_rate": 0.01, "clip_by_norm": 1, "table_l2": 1e-4, "average_window": 0.3}
    project.set_up("deepfm", 1, {"optimizer": optimizer, "batch_norm": True}, epochs=3, geo_step=5)
    use_features(
        project,
        [{"name": "user", "type": "id", "min_count": 2}, {"name": "price", "type": "number"}],
    )
    project.data.write_text(HEADER + "".join(csv_lines(6000)))
    (project.folder / "test.csv").write_text(HEADER + "".join(csv_lines(3000, seed=1)))
    result = project.json("run", *on_cluster(mode, 4, 2), "runner.test_data_dir=test.csv")
    alone = project.json(
        "run", *QUIET, "runner.model_save_path=alone", "runner.test_data_dir=test.csv"
    )
    assert alone["metrics"]["auc"] > 0.75
    assert result["metrics"]["auc"] == pytest.approx(alone["metrics"]["auc"], abs=0.02)
    staleness = result["cluster"]["staleness"]
    assert 0 < staleness["mean"] <= staleness["most"] <= staleness["bound"]


@pytest.mark.parametrize(
    ("mode", "keys"),
    [("half_async", []), ("async", ["runner.max_staleness=0"]), ("geo", ["runner.geo_step=3"])],
)
@pytest.mark.parametrize("has_features", [False, True])
def test_one_worker_without_staleness_is_one_process(project, mode, keys, has_features):
    optimizer = {"clip_by_norm": 0.1, "l2": 0.01, "average_window": 0 if mode == "geo" else 0.5}
    project.set_up("deepfm", 300, {"optimizer": optimizer, "batch_norm": True})
    if has_features:
        use_features(project, [{"name": "user", "type": "id"}, {"name": "price", "type": "number"}])
        project.data.write_text(HEADER + "".join(csv_lines(300)))
    project.json("train", *on_cluster(mode, 1, 1 if mode == "async" else 2), *keys)
    project.json("train", *QUIET, "runner.model_save_path=alone")
    np.testing.assert_allclose(losses("out/0"), losses("alone/0"), atol=1e-5)
    ours, theirs = tensors("out/0"), tensors("alone/0")
    for name in manifest("out/0")["parts"]["weights.safetensors"]["tensors"]:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-5, err_msg=name)


def test_runners_of_both_kinds_in_one_command(runners):
    runners.fit |= {"class": "local_cluster_train", "distribute_strategy": "sync", "epochs": 2}
    runners.fit |= {"worker_num": 2, "server_num": 2, "phases": ["A", "B"]}
    again = runners.fit | {
        "name": "again",
        "init_model_path": "out/1",
        "save_checkpoint_path": "more",
    }
    plain = {"name": "plain", "class": "train", "phases": "A", "save_checkpoint_path": "plain"}
    runners.config["runner"] += [again, plain]
    result = runners.json("mode=[fit, plain, again, score]", "runner.threads=1")
    assert [(one["runner"], one["rows"]) for one in result["runners"][:3]] == [
        ("fit", 154),
        ("plain", 45),
        ("again", 154),
    ]
    assert sorted(os.listdir("logs")) == ["server.0", "server.1", "worker.0", "worker.1"]
    assert manifest("more/1")["progress"]["steps"] == 2 * manifest("out/1")["progress"]["steps"]
    assert "already finished" in runners.run("runner.threads=1").stderr
    again["worker_num"] = 3
    assert "another cluster" in runners.error("mode=[fit, again]")
    runners.fit["class"] = "cluster_train"
    assert "mpirun" in runners.error()


@pytest.mark.parametrize("mode", ["sync", "half_async", "geo"])
@pytest.mark.parametrize("model", ["sasrec", "word2vec"])
def test_drawn_negatives_come_from_the_servers_too(project, model, mode):
    Stock(project, model, rows=200)
    project.json("train", *on_cluster(mode, 1, 2), "runner.geo_step=3")
    project.json("train", *QUIET, "runner.model_save_path=alone")
    np.testing.assert_allclose(losses("out/0"), losses("alone/0"), atol=1e-5)
    shared = project.json("train", *on_cluster(mode, 3, 2), "runner.model_save_path=three")
    assert shared["rows"] == 200


def test_geo_keeps_running_statistics_sound_and_follows_a_schedule(project):
    optimizer = {"class": "SGD", "learning_rate": 0.05, "warmup_steps": 50}
    project.set_up("deepfm", 3300, {"batch_norm": True, "optimizer": optimizer}, train_batch_size=8)
    project.json("train", *on_cluster("geo", 4, 1))
    variances = [x for name, x in tensors("out/0").items() if name.endswith("norm.variance")]
    assert variances and all((x > 0).all() for x in variances)
    project.json("train", *on_cluster("geo", 1, 1), "runner.model_save_path=one")
    project.json("train", *QUIET, "runner.model_save_path=alone")
    np.testing.assert_allclose(losses("one/0")[:60], losses("alone/0")[:60], atol=1e-4)


def test_the_processes_get_the_config_that_the_launcher_read(project):
    project.set_up("fm", 100, train_data_dir=project.data)
    arguments = ["train", "-m", "/dev/stdin", "--json", "-o", *on_cluster("sync", 2, 1)]
    assert json.loads(scull(*arguments, input=project.config.read_text()).stdout)["rows"] == 100


def test_several_tasks_train_as_in_one_process(project):
    set_up_stock(project, "mmoe")
    result = project.json(
        "train", *on_cluster("sync", 2, 2), "hyper_parameters.optimizer.learning_rate=0"
    )
    alone = project.json("train", *ALONE, "hyper_parameters.optimizer.learning_rate=0")
    assert result["metrics"] == pytest.approx(alone["metrics"], abs=1e-6)
