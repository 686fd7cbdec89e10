from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest

from harness import Ferrule

both_forms = pytest.mark.parametrize("is_json", [False, True], ids=["pdmodel", "json"])


def assert_close(
    actual: Sequence[np.ndarray], expected: Sequence[np.ndarray], share: float
) -> None:
    """Floats may differ by `share` of their peak. Integers must be equal."""
    for i, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert ours.shape == theirs.shape, f"output {i}"
        if theirs.dtype.kind == "f":
            bound = share * np.abs(theirs).max()
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=bound, err_msg=f"output {i}")
        else:
            np.testing.assert_array_equal(ours, theirs, f"output {i}", strict=True)


def refusal(ferrule: Ferrule, path: Path, exit_code: int = 2) -> str:
    result = ferrule.call("run", path, "random")
    assert result.returncode == exit_code, result.stderr
    return result.stderr
