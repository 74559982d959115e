"""The effect of each stage's hook, and what becomes of one that fails."""

import json
import shutil
import signal
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest
from harness import digest, scores_of
from leftovers import assert_nothing_is_left
from own_model_projects import CRITEO_DEEPFM, built_in_digest, set_up_features
from safetensors.numpy import load_file, save_file

from bench.clusters import wait_until
from bench.program import SCULL, scull_json

METHODS = {
    "Instance": "prepare(self)",
    "Network": "build(self, inputs, params)",
    "Startup": "initialize(self, weights)",
    "Runner": "on_epoch_end(self, run)",
    "Terminal": "finish(self, result)",
}
RATE = "hyper_parameters.optimizer.learning_rate"
HEAD = "import json, os, shutil, signal, subprocess, time\nfrom scull import hooks, nn\n"


def key_of(stage):
    return f"runner.{stage.lower()}_class_path={stage}.py"


def hook_class(stage, body):
    """Returns the override that names it."""
    members = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    Path(f"{stage}.py").write_text(f"{HEAD}class {stage}(hooks.{stage}):\n{members}\n")
    return key_of(stage)


def hook(stage, body):
    """The body's first line is line 5."""
    lines = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return hook_class(stage, f"def {METHODS[stage]}:\n{lines}")


def weights_of(folder):
    return load_file(f"{folder}/weights.safetensors")


def test_instance_fetches_the_data_before_it_is_looked_for(project):
    project.set_up(train_data_dir="fetched.txt", hook_options={"source": "data.txt"})
    body = """
    runner = self.config["runner"]
    print("fetching")
    shutil.copy(runner["hook_options"]["source"], runner["train_data_dir"])
    """
    project.run("train", status=2)
    assert project.json("train", hook("Instance", body))["rows"] == 330


def test_network_takes_the_models_place(project):
    project.set_up("fm").json("run", hook("Network", CRITEO_DEEPFM))
    assert scull_json("inspect", "out")["name"] == "Network.py"
    assert digest("out") == built_in_digest(project)


def test_startup_starts_the_run_as_a_file_of_those_weights_does(project):
    project.set_up(epochs=2).json("train", f"{RATE}=0", "runner.model_save_path=drawn")
    first = weights_of("drawn/0")
    first["mlp.0.weight"] *= 2
    first["mlp.0.bias"][:] = 0.5
    first["ids.vectors"][[7, 3]] = first["ids.vectors"][[1, 2]]
    save_file(first, "first.safetensors")
    project.json("train", "runner.model_init_path=first.safetensors", "runner.model_save_path=file")
    body = """
    open("calls", "a").write("x")
    weights["mlp.0.weight"] = 2 * weights["mlp.0.weight"]
    weights["mlp.0.bias"] = 0.5
    weights.set_vectors("ids.vectors", [7, 3], weights.vectors("ids.vectors", [1, 2]))
    """
    key = hook("Startup", body)
    project.json("train", key)
    assert digest("out") == digest("file")

    shutil.rmtree("out/1")
    project.json("train", key)
    assert digest("out") == digest("file")
    assert Path("calls").read_text() == "x"
    for other in ([hook("Startup", "pass")], []):
        assert "startup_class_path: was" in project.run("train", *other, status=2).stderr


@pytest.mark.parametrize("feature", ["user", "item"], ids=["listed", "hashed"])
def test_startup_sets_vectors_by_the_datas_own_ids(project, feature):
    set_up_features(project)
    lookup = f"nn.embedding(inputs.ids('{feature}'), 2, trainable=False).sum((1, 2))"
    network = hook("Network", f"return {lookup} * nn.bias(init=nn.constant(1))")
    body = f"""
    weights.set_vectors("vectors:{feature}", ["4", 0], [[4, 0], [0, 0]])
    weights.set_vectors("vectors:{feature}", [5, 1, 3, 2], [[5, 0], [1, 0], [3, 0], [2, 0]])
    """
    project.json("train", network, hook("Startup", body), f"{RATE}=0")
    ids = np.genfromtxt("train.csv", delimiter=",", names=True)[feature]
    np.testing.assert_allclose(scores_of("out", "train.csv"), 1 / (1 + np.exp(-ids)), rtol=1e-5)


def test_startup_seeds_a_growing_table_that_then_learns_and_resumes(project):
    set_up_features(project)
    key = hook("Startup", "weights.set_vectors('vectors:item', [2, 'unseen'], 9)")
    project.json("train", key)
    rows = weights_of("out/2")["vectors:item"]
    assert len(rows) == 6 + 1 + 1
    assert sorted(set(row) == {9} for row in rows if row.min() > 8) == [False, True]
    expected = digest("out")
    shutil.rmtree("out/2")
    project.json("train", key)
    assert digest("out") == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("weights['mlp.7.bias'] = 0", "no weight mlp.7.bias. It has"),
        ("weights['mlp.0.bias'] = [1, 2]", "needs an array of (24,)"),
        ("weights['mlp.0.bias'] = float('inf')", "a finite number"),
        ("weights['mlp.0.bias'][0] = 1", "read-only"),
        ("weights.vectors('mlp.0.weight', [1])", "is not a table"),
        ("weights.set_vectors('ids.vectors', [300], 0)", "no row for the id '300'"),
    ],
)
def test_a_failing_startup_moves_no_earlier_run(project, body, message):
    project.set_up(rows=1).json("train")
    command = [*project.arguments("train", hook("Startup", body)), "--fresh"]
    done = subprocess.run([SCULL, *command], capture_output=True, text=True)
    assert done.returncode == 2
    assert 'Startup.py", line 5' in done.stderr and message in done.stderr
    assert project.checkpoints() == ["0"]


def test_runner_is_told_where_the_run_stands_and_its_files_are_flushed(project):
    body = """
    every_steps = 4
    def __init__(self):
        self.log = open("log", "w")
    def note(self, kind, run):
        seen = [kind, run.epoch, run.steps, run.rows, run.metrics, run.validation]
        print(json.dumps(seen), file=self.log)
    def on_epoch_start(self, run): self.note("start", run)
    def on_step(self, run): self.note("step", run)
    def on_epoch_end(self, run): self.note("end", run)
    """
    project.set_up(rows=160, epochs=2, valid_data_dir="data.txt")
    history = project.json("train", hook_class("Runner", body))["history"]
    calls = [json.loads(line) for line in Path("log").read_text().splitlines()]
    assert [call[:4] for call in calls] == [
        ["start", 0, 0, 0],
        ["step", 0, 4, 128],
        ["end", 0, 5, 160],
        ["start", 1, 5, 160],
        ["step", 1, 8, 256],
        ["end", 1, 10, 320],
    ]
    assert calls[5][4:] == [history[1]["training"], history[1]["validation"]]
    project.json("train", "runner.model_save_path=plain")
    assert digest("out/1") == digest("plain/1")


def test_runner_sets_the_rate_as_the_config_does(project):
    project.set_up(epochs=2).json("train", f"{RATE}=0.125", "runner.model_save_path=config")
    key = hook_class("Runner", "def on_epoch_start(self, run): run.learning_rate = 0.125")
    project.json("train", key, f"{RATE}=0.5")
    assert digest("out") == digest("config")


def test_runner_stops_a_run_for_good(project):
    body = "every_steps = 1\ndef on_step(self, run):\n    if run.steps == 14: run.stop()"
    key = hook_class("Runner", body)
    result = project.set_up(epochs=5).json("train", key)
    assert (result["rows"], result["stopped_early"]) == (330 + 3 * 32, True)
    assert project.checkpoints() == ["0", "1"]
    assert "already finished" in project.run("train", key).stderr


@pytest.mark.parametrize("last_step", [3, 11, 12, 17])
def test_a_run_with_a_failed_runner_resumes_to_the_same_bits(project, last_step):
    body = f"""
    every_steps = 1
    def on_epoch_start(self, run):
        run.learning_rate *= 1.5
    def on_step(self, run):
        run.memory["sum"] = run.memory.get("sum", 0) + run.metrics["logloss"]
        run.learning_rate *= 1 - run.memory["sum"] / 100
        assert run.steps != {last_step} or not os.path.exists("fail")
    """
    key = hook_class("Runner", body)
    project.set_up(epochs=2, checkpoint_every_steps=2)
    project.json("train", key, "runner.model_save_path=calm")
    Path("fail").touch()
    assert "AssertionError" in project.run("train", key, status=2).stderr
    Path("fail").unlink()
    assert project.json("train", key)["rows"] < 2 * 330
    assert digest("out") == digest("calm")


@pytest.mark.parametrize("command", ["run", "train", "infer"])
def test_terminal_gets_what_json_prints(project, command):
    project.set_up()
    if command == "infer":
        project.json("train")
    printed = project.json(command, hook("Terminal", "json.dump(result, open('result', 'w'))"))
    assert json.loads(Path("result").read_text()) == printed


def test_each_runner_of_the_1_8_dialect_has_its_own_hooks(runners):
    note = "print({}, self.config['runner']['name'], file=open('calls', 'a'))"
    for stage in ("Instance", "Startup", "Runner"):
        hook(stage, note.format(repr(stage)))
        runners.fit[f"{stage.lower()}_class_path"] = f"{stage}.py"
    hook("Terminal", note.format("result['rows']"))
    runners.json("mode=[fit, score]", key_of("Terminal"))
    calls = ["Instance fit", "Startup fit", "Runner fit", "45 fit", "32 score"]
    assert Path("calls").read_text().splitlines() == calls


@pytest.mark.parametrize("stage", METHODS)
def test_an_exception_ends_the_job_with_its_traceback(project, stage):
    error = project.set_up(rows=1).run("train", hook(stage, "1 / 0"), status=2).stderr
    assert f'{stage}.py", line 5' in error and "ZeroDivisionError" in error
    assert project.checkpoints() == (["0"] if stage == "Terminal" else [])


@pytest.mark.parametrize("stage", METHODS)
def test_a_class_for_paddlerecs_internals_is_shown_the_way_over(project, stage):
    project.set_up(rows=1)
    theirs = {"Network": "build_network", "Runner": "run"}.get(stage, stage.lower())
    sources = [
        f"from paddlerec.core.trainers.framework.{stage.lower()} import {stage}Base\n",
        f"class {stage}:\n    def {theirs}(self, context): pass\n",
    ]
    for source in sources:
        Path(f"{stage}.py").write_text(source)
        error = project.run("train", key_of(stage), status=2).stderr
        assert f"scull.hooks.{stage}" in error and METHODS[stage].split("(")[0] in error
        assert "docs/own-models.md" in error
        assert not project.out.exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def on_epoch_done(self, run): pass", "never calls on_epoch_done"),
        ("pass", "the class does nothing"),
        ("every_steps = -1\ndef on_step(self, run): pass", "every_steps must be"),
        ("def on_epoch_start(self, run): run.lr = 1", "no attribute 'lr'"),
        ("def on_epoch_start(self, run): run.learning_rate = 0", "must be above 0"),
        ("def on_epoch_start(self, run): run.stop()", "an epoch needs a step"),
        ("def on_epoch_start(self, run): run.memory['a'] = {1}", "not JSON serializable"),
    ],
)
def test_mistakes_in_a_runner_are_named(project, body, message):
    project.set_up(rows=1)
    assert message in project.run("train", hook_class("Runner", body), status=2).stderr


def test_paddlerecs_fine_tuning_hook_stands_for_the_built_in_one(runners):
    start = f"runner.fit.init_pretraining_model_path={runners.trained()}"
    expected = digest(runners.trained(start))
    runners.fit["startup_class_path"] = "{workspace}/finetune_startup.py"
    assert "Scull's own fine-tuning stands in" in runners.run(start).stderr
    assert digest("out") == expected

    runners.put("finetune_startup.py", ["from paddlerec.core.utils import envs\n"])
    assert "remove runner.startup_class_path: Scull does that itself" in runners.error(start)
    assert "no such file" in runners.error(start, "runner.fit.startup_class_path=mine.py")


CHILD = "subprocess.Popen(['sleep', '600']); open('started', 'w')\n"


@pytest.mark.parametrize("stage", ["Network", "Runner"])
@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("os._exit(0)", "exited with status 0 before its work was done"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "killed by signal 9"),
        ("time.sleep(600)", '.py", line 6'),
    ],
)
def test_code_that_dies_or_hangs_ends_the_job_and_leaves_nothing(project, stage, action, message):
    project.set_up(rows=1)
    key = "runner.build_timeout" if stage == "Network" else "runner.hook_timeout"
    deadline = [f"{key}=1"] if "sleep" in action else []
    error = project.run("train", hook(stage, CHILD + action), *deadline, status=2).stderr
    assert message in error and (not deadline or f"raise {key}" in error)
    assert_nothing_is_left(project)


@pytest.mark.parametrize("stage", METHODS)
def test_no_process_outlives_a_killed_scull(project, stage):
    command = project.set_up(rows=1).arguments("train", hook(stage, CHILD + "time.sleep(600)"))
    with subprocess.Popen([SCULL, *command], stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(Path("started").exists, "the hook")
        finally:
            process.send_signal(signal.SIGKILL)
    assert_nothing_is_left(project)


def test_no_process_outlives_a_finished_scull(project):
    project.set_up(rows=1).run("train", hook("Terminal", CHILD))
    assert_nothing_is_left(project)
