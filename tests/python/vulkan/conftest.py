from collections.abc import Iterator

import pytest

from formats.tflite.litert import Oracle
from harness import Ferrule
from vulkan.support import FLOAT_EXAMPLE, VULKAN, ValidatedFerrule, validation_variables


@pytest.fixture(scope="package")
def gpu(ferrule: Ferrule, tmp_path_factory: pytest.TempPathFactory) -> ValidatedFerrule:
    """The command with the validation layers on, once they have been seen to report."""
    folder = tmp_path_factory.mktemp("vulkan")
    talkative = ValidatedFerrule(ferrule.path, validation_variables(folder, "info"))
    result = talkative.call("run", FLOAT_EXAMPLE, "zeros", *VULKAN, "--to", 1)
    assert result.returncode == 0, result.stderr
    assert "SYNCHRONIZATION_VALIDATION" in result.stdout, "the validation layers are missing"
    return ValidatedFerrule(ferrule.path, validation_variables(folder))


@pytest.fixture(scope="package")
def litert() -> Iterator[Oracle]:
    oracle = Oracle()
    yield oracle
    oracle.close()
