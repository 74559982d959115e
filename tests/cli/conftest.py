import os
import sys

import pytest
from harness import Project
from paddle_saves import Saves
from runner_project import RunnerProject

# The program's Python workers then have the packages that the tests have.
os.environ["SCULL_PYTHON"] = sys.executable
# Stock configs ask for a GPU, which only the tests of scripts/gpu-check may get.
if "SCULL_CUDA_MODULE" not in os.environ:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(autouse=True, scope="session")
def one_thread_for_pytorch():
    """Tests run side by side, where its threads would only wait for each other."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def runners(project):
    return RunnerProject(project.folder)


@pytest.fixture(scope="session")
def saves(tmp_path_factory):
    return Saves(tmp_path_factory.mktemp("paddle"))


@pytest.fixture
def saved_by_paddle(saves, project):
    """Copies a case of `saves` into the working directory."""
    return lambda case: saves.copy(case, project.folder)


@pytest.fixture(scope="session")
def java(tmp_path_factory):
    from remote_servers import java_for_hadoop  # Only these tests need pyarrow.

    return java_for_hadoop(tmp_path_factory.mktemp("java"))


@pytest.fixture
def hadoop(project, java, monkeypatch):
    from remote_servers import Hadoop

    hadoop = Hadoop(project.folder / "hadoop", java)
    monkeypatch.setenv("HADOOP_HOME", str(hadoop.home))
    for name in ("SCULL_FS_NAME", "SCULL_FS_UGI", "HADOOP_USER_NAME"):
        monkeypatch.delenv(name, raising=False)
    return hadoop
