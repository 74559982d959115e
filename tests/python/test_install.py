"""The package in a new virtual environment, outside the checkout and with nothing on the PATH."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import digest
from harness import scull as command

from bench.program import ROOT

pytestmark = pytest.mark.unsanitized

# What the manylinux standard expects every system to have.
SYSTEM_LIBRARIES = r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so"

FROM_PYTHON = """
import pyarrow.parquet, scull
print(scull.fit(config="xdeepfm.yaml", out="from-python", threads=2).digest)
table = {"colour": ["red", "blue"] * 50, "liked": [1, 0] * 50}
pyarrow.parquet.write_table(pyarrow.table(table), "colours.parquet")
model = scull.fit("colours.parquet", "liked", epochs=2)
assert model.evaluate(table)["auc"] == 1
model.save("colours")
"""


def install(requirement, monkeypatch):
    """Returns a function that runs a program of the new environment."""
    monkeypatch.delenv("PYTHONPATH")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "new env"], check=True)
    programs = Path("new env/bin").absolute()
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", requirement], check=True)

    def run(program, *arguments, status=0):
        line = [programs / program, *arguments]
        done = subprocess.run(line, env={"PATH": "/nowhere"}, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout

    return run


def check_main_job(run):
    shutil.copy(ROOT / "examples" / "xdeepfm" / "config.yaml", "xdeepfm.yaml")
    run("scull", "generate", "criteo-slot", "--rows", "30000", "--out", "train")
    run("scull", "generate", "criteo-slot", "--rows", "5000", "--seed", "2", "--out", "test")
    result = json.loads(run("scull", "run", "-m", "xdeepfm.yaml", "--threads", "2", "--json"))
    assert result["metrics"]["auc"] > 0.6
    command("train", "-m", "xdeepfm.yaml", "--threads", 2, "-o", "runner.model_save_path=native")
    assert digest(result["model"]) == digest("native") == run("python", "-c", FROM_PYTHON).strip()

    # Only the environment's own interpreter has pyarrow.
    assert len(run("scull", "predict", "colours", "colours.parquet").split()) == 101
    run("scull", "train", "-m", "none.yaml", status=2)
    version = run("python", "-c", "import scull; print('scull', scull.__version__)")
    assert version == run("python", "-m", "scull", "--version") == command("--version").stdout


def test_the_wheel_runs_the_main_job_with_its_own_libraries(monkeypatch):
    (wheel,) = (ROOT / "build" / "wheel").glob("*manylinux*.whl")
    check_main_job(install(wheel, monkeypatch))

    (package,) = Path("new env").absolute().glob("lib/*/site-packages/scull")
    assert (package / "py.typed").exists() and (package / "_native.pyi").exists()
    for binary in package / "bin" / "scull", *package.glob("*.so"):
        paths = re.findall(r"=> (.*) \(", subprocess.check_output(["ldd", binary], text=True))
        foreign = [Path(path).name for path in paths if not path.startswith(str(package))]
        assert len(foreign) < len(paths)
        assert all(re.match(SYSTEM_LIBRARIES, name) for name in foreign), foreign


def test_the_command_ends_quietly_when_its_reader_has_gone():
    reading, writing = os.pipe()
    os.close(reading)
    line = [sys.executable, "-m", "scull", "keys"]
    done = subprocess.run(line, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


@pytest.mark.git_url
def test_a_git_url_runs_the_main_job(monkeypatch):
    def output(*line):
        return subprocess.check_output(line, cwd=ROOT, text=True).strip()

    # With the flags of build/, ccache has the objects.
    flags = re.findall(r"SCULL_WERROR:.*", output("cmake", "-N", "-L", "build"))
    monkeypatch.setenv("CMAKE_ARGS", f"-D{flags[0]} {os.environ.get('CMAKE_ARGS', '')}")
    commit = output("git", "rev-parse", "HEAD")
    check_main_job(install(f"git+{ROOT.as_uri()}@{commit}", monkeypatch))
