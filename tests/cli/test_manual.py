"""No code of the manual escapes a test, and its sentences name only what the program has."""

import functools
import importlib
import re
from pathlib import Path

import pytest
from harness import scull
from manual import PAGES, Block, block_with, blocks_of, is_benchmark, spans_of

from bench.program import ROOT

HERE = Path(__file__).parent
BUILDS = "it builds, checks or tests the checkout itself"
CONTRIBUTING = "cli/test_contributing.py::test_its_operator_model_and_format_train_and_export"
PORT = "cli/test_own_models.py::test_the_guides_port_scores_as_its_paddle_model_does"

# Besides the benchmarks and long accuracy runs, which are make's targets for modules of bench/.
# For each page, words of a command or of a fenced block, and the reason. Where it would build
# or install something, that is the test which runs the same script or command in its own folder.
EXEMPT = {
    "README.md": {
        "make build": BUILDS,
        "make test": BUILDS,
        "make demo": "cli/test_commands.py::test_the_demo_comes_near_the_best_possible",
    },
    "CONTRIBUTING.md": {
        "make format": BUILDS,
        "make lint": BUILDS,
        "make test": BUILDS,
        "#include": CONTRIBUTING,
    },
    "docs/embedding.md": {
        "cmake --install": "cli/test_c_interface.py::test_the_example_builds_and_scores",
    },
    "docs/gpu.md": {
        "make gpu-bundle": "cli/test_gpu_bundle.py::"
        "test_the_bundle_runs_its_host_form_in_an_empty_root",
        "scripts/gpu-check": "it needs a GPU",
    },
    "docs/own-models.md": {"import paddle": PORT, "class Startup": PORT},
}
# Flags of other programs, which a page names without their command.
FOREIGN_FLAGS = {"--device", "--rehearse"}
PAGES_WITH_BENCHMARKS_FLAGS = {"docs/performance.md", "docs/architecture.md"}
GENERATED = "docs/config.md"


@functools.cache
def followed():
    modules = [importlib.import_module(path.stem) for path in HERE.glob("test_manual_*.py")]
    tests = [one for module in modules for name, one in vars(module).items() if name[:5] == "test_"]
    return {block_with(*claim) for test in tests for claim in getattr(test, "follows", [])}


def untested(blocks):
    return [
        part
        for block in blocks
        if block not in followed() and not is_diagram(block)
        for part in block.parts()
        if not is_benchmark(part) and not any(words in part for words in EXEMPT.get(block.page, ()))
    ]


def is_diagram(block):
    return (block.page, block.language) == ("docs/architecture.md", "")


@pytest.mark.parametrize("page", PAGES)
def test_each_block_is_run_or_exempt(page):
    assert untested(blocks_of(page)) == [], "give it a test with @follows, or a line in EXEMPT"


def test_a_new_block_is_noticed():
    added = "\nThen:\n\n    make bench\n    scull keys  # all\n\n```python\nprint(1)\n```\n"
    text = (ROOT / "README.md").read_text() + added
    assert untested(blocks_of("README.md", text)) == ["scull keys", "print(1)\n"]
    grown = Block("README.md", "indented", "make test\nmake clean\n")
    assert untested([grown]) == ["make clean"]


@pytest.mark.parametrize("page", EXEMPT)
def test_each_exemption_is_needed_and_its_test_exists(page):
    left = [block for block in blocks_of(page) if block not in followed()]
    for words, reason in EXEMPT[page].items():
        assert any(words in block.text for block in left), words
        file, _, test = reason.partition("::")
        assert not test or f"def {test}(" in (HERE.parent / file).read_text()


@functools.cache
def help_of(*command):
    return scull(*command, "--help").stdout


def subcommands(*command):
    return re.findall(r"^  ([a-z][\w-]*)", help_of(*command).partition("Subcommands:")[2], re.M)


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))


def flags_of(*command):
    return flags_in(" ".join(re.findall(r"^  (-\S+)", help_of(*command), re.M)))


@functools.cache
def all_flags():
    return {flag for command in subcommands() for flag in flags_of(command)}


def faults_of_synopsis(span):
    """Such as `scull job status|logs -b BACKEND`."""
    name, *rest = span.split()[1:]
    if name == "COMMAND" or name in flags_of():
        return set()
    if name not in subcommands():
        return {name}
    commands = [(name,)]
    if subcommands(name) and rest:
        if unknown := set(rest[0].split("|")) - set(subcommands(name)):
            return unknown
        commands = [(name, inner) for inner in rest[0].split("|")]
    return {flag for command in commands for flag in flags_in(span) - flags_of(*command)}


@functools.cache
def all_keys():
    """With the sections that hold them."""
    keys = [key.split(".") for key in re.findall(r"^\| `([\w.]+)`", scull("keys").stdout, re.M)]
    return {".".join(key[: length + 1]) for key in keys for length in range(len(key))}


def faults_of(span, page):
    if span.startswith("scull "):
        return faults_of_synopsis(span)
    if span.startswith("make "):
        rules = re.findall(r"^([\w -]+):", (ROOT / "Makefile").read_text(), re.M)
        return set(re.sub(r" \w+=.*", "", span).split()[1:]) - set(" ".join(rules).split())
    if span.startswith("--") and page not in PAGES_WITH_BENCHMARKS_FLAGS:
        return flags_in(span) - all_flags() - FOREIGN_FLAGS
    if key := re.match(r"(runner|data|dataset|hyper_parameters|submit)(\.\w+)+", span):
        return {key[0]} - all_keys()
    if re.fullmatch(r"(src|tests|bench|examples|scripts|python|cmake)/[\w./-]*", span):
        return set() if (ROOT / span).exists() else {span}
    return set()


@pytest.mark.parametrize("page", [page for page in PAGES if page != GENERATED])
def test_sentences_name_commands_flags_keys_targets_and_files_that_exist(page):
    assert {span: faults for span in spans_of(page) if (faults := faults_of(span, page))} == {}


@pytest.mark.parametrize(
    "span",
    [
        "scull trian",
        "scull train --out DIR",
        "scull job status|kill",
        "--epochs N",
        "make all",
        "runner.epoch: 2",
        "src/scull/nothing.h",
    ],
)
def test_a_wrong_name_is_noticed(span):
    assert faults_of(span, "README.md")


def test_every_command_has_a_synopsis_and_every_flag_a_mention():
    synopses = [span.split() for span in spans_of("docs/commands.md") if span.startswith("scull ")]
    assert set(subcommands()) <= {words[1] for words in synopses}
    named = flags_in(" ".join((ROOT / page).read_text() for page in PAGES))
    spellings = [
        flags_in(names)
        for command in subcommands()
        for names in re.findall(r"^  (-\S+)", help_of(command), re.M)
    ]
    assert [names for names in spellings if not names & named] == []
