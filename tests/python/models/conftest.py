from collections.abc import Iterator

import pytest

from formats.tflite.litert import Oracle


@pytest.fixture(scope="package")
def litert() -> Iterator[Oracle]:
    oracle = Oracle()
    yield oracle
    oracle.close()
