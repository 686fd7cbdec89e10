"""Fixtures and options shared by all the Python tests."""

import os
import re
from pathlib import Path

import pytest

from harness import ROOT, Ferrule


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--require-corpus",
        action="store_true",
        help="fail the tests that need the corpus when it is missing, instead of skipping them",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """A slow test that no `make` target selects would never run."""
    targets = re.findall(r"\$\(call SLOW_TESTS,([\w-]+)\)", (ROOT / "Makefile").read_text())
    for item in items:
        for mark in item.iter_markers("full"):
            if mark.kwargs.get("target") not in targets:
                raise pytest.UsageError(f"{item.nodeid} needs full(target=...), one of {targets}")


@pytest.fixture(scope="session")
def ferrule() -> Ferrule:
    """The built command."""
    command = Ferrule.locate()
    if not command.path.is_file():
        pytest.fail(f"{command.path} does not exist: run `make build`, or set FERRULE_BIN")
    return command


@pytest.fixture(scope="session")
def corpus(request: pytest.FixtureRequest) -> Path:
    """The folder of real models that FERRULE_CORPUS names."""
    name = os.environ.get("FERRULE_CORPUS")
    if not name:
        stop = pytest.fail if request.config.getoption("--require-corpus") else pytest.skip
        stop("FERRULE_CORPUS is not set")
    folder = Path(name).resolve()
    if not (folder / "manifest.json").is_file():
        pytest.fail(f"FERRULE_CORPUS is {folder}, which has no manifest.json")
    return folder


@pytest.fixture(scope="session")
def isas(ferrule: Ferrule) -> list[str]:
    """The instruction sets that this machine can run."""
    return ferrule.json("devices")["isas"]
