"""The manual's code blocks, and a reader who types them into bash."""

import functools
import inspect
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import pytest

from bench.program import ROOT, SCULL, SITE

PAGES = sorted(
    str(page.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "examples/*/README.md")
    for page in ROOT.glob(pattern)
)
FENCED = r"^```(?P<language>\w*)\n(?P<fenced>(?:.*\n)*?)```$"
INDENTED = r"(?<=\n\n)(?P<indented>(?:    .*\n)+)"
BLOCK = re.compile(f"{FENCED}|{INDENTED}", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: str
    language: str  # `indented` if it has no fence.
    text: str

    def parts(self):
        """Each command of an indented block, or all of a fenced one."""
        if self.language != "indented":
            return [self.text]
        commands, pending = [], ""
        for line in self.text.splitlines(keepends=True):
            pending += line
            try:
                shlex.split(pending, comments=True)
            except ValueError:  # A quote is still open.
                continue
            commands.append(re.sub(r" +# .*", "", pending).strip())
            pending = ""
        return [*commands, pending] if pending else commands


def blocks_of(page, text=None):
    return [
        Block(page, "indented", textwrap.dedent(found["indented"]))
        if found["indented"]
        else Block(page, found["language"], found["fenced"])
        for found in BLOCK.finditer(text or (ROOT / page).read_text())
    ]


def spans_of(page):
    """The code within its sentences and tables."""
    prose = BLOCK.sub("", (ROOT / page).read_text())
    return [span.replace("\\|", "|") for span in re.findall(r"`([^`\n]+)`", prose)]


def block_with(page, words):
    blocks = blocks_of(page)
    found = [block for block in blocks if block.text.strip() == words]
    found = found or [block for block in blocks if words in block.text]
    assert len(found) == 1, f"{page} has {len(found)} blocks with {words!r}"
    return found[0]


def span_with(page, words):
    (span,) = {span for span in spans_of(page) if words in span}
    return span


def follows(page, **words):
    """Gives the test each of the page's blocks that has the words, as the argument of that name.

    The guard in test_manual.py counts those blocks as tested. The test runs in a folder of its own,
    and its argument `reader`, if it has one, is a Reader there.
    """

    def decorate(test):
        @functools.wraps(test)
        def with_blocks(**fixtures):
            given = {name: block_with(page, some) for name, some in words.items()}
            with ExitStack() as servers:
                if "reader" in signature.parameters:
                    given["reader"] = Reader(servers)
                test(**fixtures, **given)

        signature = inspect.signature(test)
        left = [one for one in signature.parameters.values() if one.name not in {*words, "reader"}]
        with_blocks.__signature__ = signature.replace(parameters=left)
        with_blocks.follows = [(page, some) for some in words.values()]
        return pytest.mark.usefixtures("project")(with_blocks)

    return decorate


@functools.cache
def benchmarks():
    """The targets whose recipe runs a module of bench/."""
    recipes = re.findall(r"^([\w -]+):.*\n((?:\t.*\n)+)", (ROOT / "Makefile").read_text(), re.M)
    return {name for names, recipe in recipes if "-m bench." in recipe for name in names.split()}


def is_benchmark(command):
    program, *words = command.split()
    targets = set(takewhile(lambda word: "=" not in word, words))
    return program == "make" and bool(targets) and targets <= benchmarks()


def replaced(text, replacements):
    for old, new in replacements.items():
        assert old in text, f"the page no longer says {old!r}"
        text = text.replace(old, str(new))
    return text


class Reader:
    """Works in the current directory, with `scull` and the tests' Python on the path.

    A server runs in the background until the test ends. It takes free ports, and later commands
    reach it as if it had the default one.
    """

    def __init__(self, servers):
        self.servers = servers
        self.address = None
        self.log = ""

    def environment(self):
        path = [str(SCULL.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
        return os.environ | {"PATH": os.pathsep.join(path), "no_proxy": "*"}

    def type(self, command, status=0):
        """Returns the standard output, and leaves the standard error in `log`."""
        if command.startswith("scull serve"):
            return self._serve(command)
        if "localhost:8000" in command:
            assert self.address, "no server has been started"
            command = command.replace("localhost:8000", self.address)
        line = ["bash", "-euo", "pipefail", "-c", command]
        options = {"env": self.environment(), "stdin": subprocess.DEVNULL, "timeout": 280}
        if command.startswith("curl"):  # It hangs at its start if a sanitizer is preloaded.
            options["env"].pop("LD_PRELOAD", None)
        done = subprocess.run(line, capture_output=True, text=True, **options)
        assert done.returncode == status, f"{command}\n{done.stderr}"
        self.log = done.stderr
        return done.stdout

    def run(self, block, replacing=None):
        """Each command's standard output. Benchmarks are left out."""
        block = Block(block.page, block.language, replaced(block.text, replacing or {}))
        return [self.type(command) for command in block.parts() if not is_benchmark(command)]

    def python(self, *sources):
        """Runs them as one script, with the package. The last leaves a JSON value in `result`."""
        ending = "import json; print(json.dumps(result))"
        Path("script.py").write_text("\n".join([*sources, ending]))
        site = shlex.quote(str(SITE))
        return json.loads(self.type(f"PYTHONPATH={site} python script.py"))

    def _serve(self, command):
        line = ["bash", "-c", f"exec {command} --http-port 0 --grpc-port 0"]
        server = subprocess.Popen(line, env=self.environment(), stdout=subprocess.PIPE, text=True)
        self.servers.callback(_interrupt, server)
        listening = server.stdout.readline()
        found = re.search(r"http://(127\.0\.0\.1:\d+)/", listening)
        assert found, f"{command} printed {listening!r}"
        self.address = found[1]
        return listening


def _interrupt(server):
    with server:
        server.send_signal(signal.SIGINT)
        try:
            assert server.wait(60) == 0
        finally:
            server.kill()
