"""Crashes, and what the same command does with an output folder that holds something."""

import random
import resource
import shutil
import signal
import subprocess
import time

import pytest
from harness import digest, scull, slot_lines, start_watched

from bench.program import SCULL


def start(project, *overrides):
    command = [SCULL, *map(str, project.arguments("train", *overrides))]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def wait_for_line(process, text):
    return any(text in line for line in process.stderr)


def test_killed_again_and_again_it_ends_with_the_same_weights(project):
    project.set_up("xdeepfm", rows=6000, epochs=4, checkpoint_every_steps=7)
    expected = project.json(
        "train", "runner.model_save_path=calm", "runner.checkpoint_every_steps=0"
    )
    chance = random.Random(1)
    kills = 0
    while kills < 25:
        with start_watched(*project.arguments("train")) as process:
            if kills % 3 and not wait_for_line(process, "saved "):
                break
            time.sleep(chance.uniform(0, 0.01))
            process.kill()
        kills += 1
    result = project.json("train")
    assert kills >= 3
    assert result["rows"] < expected["rows"]
    assert result["metrics"] == expected["metrics"]
    assert digest("out") == digest("calm")
    assert project.checkpoints() == ["0", "1", "2", "3"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_a_second_run_is_kept_out(project, number):
    project.set_up(rows=3000, epochs=100000, print_interval=1, keep_checkpoints=1)
    with start(project) as process:
        try:
            assert wait_for_line(process, "batch_id: 3")
            assert "in use by another run" in project.run("train", status=75).stderr
            process.send_signal(number)
            assert "The same command resumes" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 75
    epochs = f"runner.epochs={int(project.checkpoints()[-1].split('-')[1]) + 2}"
    assert "resuming from" in project.run("train", epochs).stderr
    project.run("train", epochs, "runner.model_save_path=calm")
    assert digest("out") == digest("calm")


def test_checkpoints_by_time_change_nothing(project):
    project.set_up()
    assert (
        "saved out/epoch-0-step-1"
        in project.run("train", "runner.checkpoint_every_seconds=1e-9").stderr
    )
    project.run("train", "runner.model_save_path=calm")
    assert digest("out") == digest("calm")


def test_a_finished_run_trains_nothing(project):
    first = project.set_up().json("run")
    assert "already finished" in project.run("train").stderr
    again = project.json("run")
    assert (again["rows"], again["metrics"]) == (0, first["metrics"])


def test_more_epochs_go_on_from_there(project):
    project.set_up().json("train")
    assert project.json("train", "runner.epochs=3")["rows"] == 2 * 330
    project.json("train", "runner.epochs=3", "runner.model_save_path=calm")
    assert digest("out") == digest("calm") != digest("out/0")


def test_fewer_epochs_give_that_epochs_model(project):
    project.set_up(epochs=3).json("train")
    assert project.json("run", "runner.epochs=1")["model"] == "out/0"


def test_fresh_moves_nothing_unless_the_new_run_can_start(project):
    project.set_up().json("train")
    for initial in ("nowhere", "out"):
        scull(*project.arguments("train", f"runner.model_init_path={initial}"), "--fresh", status=2)
        assert project.checkpoints() == ["0"]


def test_a_run_may_save_into_its_data_folder(project):
    project.set_up(train_data_dir="out")
    project.out.mkdir()
    shutil.copy(project.data, project.out)
    project.json("train")
    assert project.json("train", "runner.epochs=2")["rows"] == 330


def test_logging_inference_threads_and_paths_never_block_a_resume(project):
    project.set_up().json("train")
    shutil.copy(project.data, "moved.txt")
    changes = ["print_interval=1", "threads=3", "infer_batch_size=9", "max_bad_rows=5", "epochs=2"]
    changes += ["train_data_dir=moved.txt", "use_gpu=true", "keep_checkpoints=1"]
    assert project.json("train", *(f"runner.{change}" for change in changes))["rows"] == 330
    assert project.checkpoints() == ["1"]


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ("model=fm", "model: was deepfm, is fm"),
        ("hyper_parameters.fc_sizes=[3]", "fc_sizes: was [24, 17], is [3]"),
        ("hyper_parameters.optimizer.learning_rate=0.1", "learning_rate: was 0.001, is 0.1"),
        ("runner.seed=1", "seed: was 12345, is 1"),
        ("runner.train_data_dir=other.txt", "the training data: was data.txt"),
    ],
)
def test_another_run_is_refused_until_fresh(project, change, difference):
    project.set_up().json("train")
    before = digest("out")
    (project.folder / "other.txt").write_text(
        project.data.read_text().replace("click:0", "click:1", 1)
    )
    (project.out / "notes.txt").write_text("mine")
    message = project.run("train", change, status=2).stderr
    assert difference in message
    assert "--fresh" in message
    scull(*project.arguments("train", change), "--fresh")
    assert digest("out/earlier-run-1") == before != digest("out")
    assert (project.out / "notes.txt").read_text() == "mine"


def test_foreign_files_are_never_replaced_or_pruned(project):
    project.set_up(epochs=2)
    theirs = project.out / "1" / "rec.pdparams"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("theirs")
    for flags in ([], ["--fresh"]):
        assert "out/1 is in the way" in scull(*project.arguments("train"), *flags, status=2).stderr
    project.run("train", "runner.epochs=1")
    theirs.rename(project.out / "0" / "rec.pdparams")
    project.run("train", "runner.keep_checkpoints=1")
    assert (project.out / "0" / "rec.pdparams").read_text() == "theirs"


def test_a_damaged_checkpoint_is_named_and_the_one_before_still_resumes(project):
    project.set_up(epochs=2).json("train")
    expected = digest("out")
    part = project.out / "1" / "weights.safetensors"
    damaged = bytearray(part.read_bytes())
    damaged[-1] ^= 1
    part.write_bytes(damaged)
    for arguments in (["inspect", "out"], ["eval", "out", "data.txt"], project.arguments("train")):
        message = scull(*arguments, status=2).stderr
        assert "out/1/weights.safetensors is damaged" in message
        assert "'numbers.vectors'" in message
    shutil.move(project.out / "1", "damaged")
    project.run("train")
    assert digest("out") == expected


def test_a_full_disk_is_worth_retrying(project):
    project.set_up().json("train")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))

    done = project.run("train", "runner.epochs=2", status=75, preexec_fn=limit_file_size)
    assert "weights.safetensors" in done.stderr
    assert sorted(path.name for path in project.out.iterdir()) == [
        ".scull-finished",
        ".scull-lock",
        "0",
        "events.out.tfevents.scull",
        "report.html",
    ]
    assert project.json("train", "runner.epochs=2")["rows"] == 330


def test_a_loss_that_is_not_finite_stops_before_the_weights(project):
    project.set_up("xdeepfm", checkpoint_every_steps=1)
    huge = "click:1" + " dense_feature:1e30" * 3 + "\n"
    project.data.write_text("".join([*slot_lines(70), huge]))
    assert (
        "not finite in step 3, on the batch that ends at" in project.run("train", status=1).stderr
    )
    assert project.checkpoints() == ["epoch-0-step-2"]
    scull("inspect", "out")


def test_first_weights_come_from_a_saved_model_of_the_same_shapes(project):
    project.set_up().json("train")
    again = ["runner.model_init_path=out", "runner.model_save_path=second"]
    assert (
        "'mlp.0.bias'"
        in project.run("train", *again, "hyper_parameters.fc_sizes=[3,3]", status=2).stderr
    )
    project.run("train", *again, "hyper_parameters.optimizer.learning_rate=0")
    assert digest("second") == digest("out")
