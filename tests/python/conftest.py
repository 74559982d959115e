"""These tests use the wheel, which `make test` installs into build/site."""

import sys

import pytest
from package_harness import click_table

from bench.program import SITE

sys.path.insert(0, str(SITE))


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(SITE))
    monkeypatch.delenv("SCULL_PYTHON", raising=False)


@pytest.fixture
def clicks():
    return click_table()


@pytest.fixture(scope="session")
def model():
    import scull

    return scull.fit(click_table(), "click", epochs=2, threads=1)
