"""Fixtures for the tests against LiteRT."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from formats.tflite.engines import Engines
from formats.tflite.litert import Oracle
from harness import Ferrule


@pytest.fixture(scope="session")
def litert() -> Iterator[Oracle]:
    oracle = Oracle()
    yield oracle
    oracle.close()


@pytest.fixture
def engines(ferrule: Ferrule, isas: list[str], tmp_path: Path) -> Engines:
    return Engines(ferrule, isas, tmp_path)
