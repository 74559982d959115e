"""However a reader fails, the run ends with the reason, and nothing is left behind."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import slot_lines
from leftovers import assert_nothing_is_left, processes_in
from own_readers import CLASS_18, MODES, PIPE, set_up, source_of, use

from bench.clusters import wait_until
from bench.program import SCULL

SIZES = (40, 150, 40)
# Past the samples that Scull watches beforehand.
FATAL_LINE = slot_lines(150, seed=1)[120].strip()
WAYS = [
    *(("dataset", mode) for mode in MODES),
    ("generator", "process"),
    ("piped generator", "inline"),
    ("piped generator", "process"),
]
FAULTS = {
    "raises": ("1 / 0", r'own\.py", line \d+, in parse.*ZeroDivisionError'),
    "exits": ("os._exit(3)", "exited with status 3"),
    "exits well": ("sys.exit(0)", "SystemExit|exited before its data generator was done"),
    "vanishes": ("os._exit(0)", "exited (with status 0 before its work|before its data gen)"),
    "is killed": ("os.kill(os.getpid(), signal.SIGKILL)", r"killed by signal 9 \(SIGKILL\)"),
    "hangs": ("time.sleep(600)", r'own\.py", line \d+ in parse.*runner\.reader_timeout'),
}


def in_mode(mode):
    return [f"runner.loader={mode}", "runner.num_workers=2"]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("protocol", "mode"), WAYS)
def test_a_failing_reader_ends_the_run(project, protocol, fault, mode):
    set_up(project, SIZES, split_reader=True)
    action, report = FAULTS[fault]
    change = f"""
        if line.strip() == {FATAL_LINE!r}:
            __import__("subprocess").Popen(["sleep", "600"], stdout=2)
            {action}
    """
    # Long enough for Python to start on a busy machine.
    deadline = ["runner.reader_timeout=4"] if fault == "hangs" else []
    log = project.run("train", use(project, protocol, change), *in_mode(mode), *deadline, status=2)
    assert re.search(report, log.stderr, re.DOTALL)
    assert re.search(r"ERROR - \S*part-1: the (reader|command)", log.stderr)
    assert project.checkpoints() == []
    assert_nothing_is_left(project)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("command", "report"),
    [
        ("python own.py | head -c -3", "exited in the middle of a line"),
        ("python own.py | (head -c -3; exit 4)", "status 4, in the middle of a line"),
        ("(cat; exit 5) | python own.py", "exited with status 5"),
        ("head -c 0", "exited before it had read all of the file"),
        ("no-such-program", "exited with status 127"),
    ],
)
def test_a_failing_stage_ends_the_run(project, command, report, mode):
    set_up(project, SIZES)
    use(project, "plain")
    log = project.run("train", PIPE + command, *in_mode(mode), status=2).stderr
    assert re.search(rf"part-0: the command .*{report}", log)
    assert_nothing_is_left(project)


@pytest.mark.parametrize("mode", MODES)
def test_a_reader_of_lines_fails_at_its_line(runners, mode):
    runners.put("a/part", slot_lines(150, seed=1))
    runners.put("own.py", [source_of(CLASS_18, f"assert line != {FATAL_LINE!r}")])
    keys = [
        "dataset.sparse_slots=''",
        "dataset.dense_slots=''",
        "dataset.data_converter=dnn/own.py",
    ]
    error = runners.error(*keys, *in_mode(mode))
    assert "dnn/a/part: the reader dnn/own.py: it raised an exception at line 121 of" in error
    assert "_workers" not in error


def test_a_reader_with_all_the_files_fails_in_the_one_it_has_come_to(project):
    set_up(project, SIZES, split_reader=False)
    reader = use(project, "dataset", f"if line.strip() == {FATAL_LINE!r}: os.abort()")
    assert re.search(r"part-1: the reader .*SIGABRT", project.run("train", reader, status=2).stderr)


@pytest.mark.parametrize("protocol", ["generator", "plain"])
def test_a_damaged_file_is_no_short_success(project, protocol):
    set_up(project, (500,), compresses=True)
    part = Path("parts/part-0")
    part.write_bytes(part.read_bytes()[:-900])
    assert re.search(
        r"ERROR - \S*part-0", project.run("train", use(project, protocol), status=2).stderr
    )


def test_a_reader_that_cannot_be_loaded(project):
    set_up(project, (5,))
    for source, report in [
        ("class Data: pass", "defines no class RecDataset"),
        ("x = (", "SyntaxError"),
        ("import absent", "No module named 'absent'\nInstall its package with"),
    ]:
        Path("reader.py").write_text(source)
        assert report in project.run("train", status=2).stderr
    assert "no such file" in project.run("train", PIPE + "python absent.py", status=2).stderr


@pytest.mark.parametrize(("protocol", "mode"), WAYS)
def test_killing_scull_leaves_nothing(project, protocol, mode):
    set_up(project, SIZES, split_reader=True)
    change = """
        __import__("subprocess").Popen(["sleep", "600"])
        open("started", "w").close()
        time.sleep(600)
    """
    arguments = project.arguments("train", use(project, protocol, change), *in_mode(mode))
    with subprocess.Popen([SCULL, *arguments], stderr=subprocess.DEVNULL) as run:
        try:
            wait_until(Path("started").exists, "the reader")
            assert len(processes_in(project.folder)) >= 4
            held = [os.path.realpath(file) for file in Path(f"/proc/{run.pid}/fd").iterdir()]
        finally:
            run.kill()
    assert not any(name.startswith("/dev/shm") for name in held)
    assert any("memfd:scull-reader-samples" in name for name in held) == ("piped" not in protocol)
    assert_nothing_is_left(project)
