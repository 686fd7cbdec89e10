"""A forked child has none of the driver's threads."""

import pytest

from api.test_api_concurrency import run_python
from vulkan.support import FLOAT_EXAMPLE

FORK = """
import os, signal, sys
import numpy as np
import ferrule

model = ferrule.load(sys.argv[1])
program = model.compile("vulkan")
image = np.ones((1, 28, 28, 1), np.float32)
(before,) = program(image)
if os.fork() == 0:
    signal.alarm(30)
    try:
        exec(sys.argv[2])
    except ferrule.DeviceError as error:
        print(error)
    sys.exit(0)
assert os.wait()[1] == 0
assert (program(image)[0] == before).all()
"""


@pytest.mark.parametrize(
    ("action", "is_refused"),
    [
        ("program(image)", True),
        ("model.compile('vulkan')", True),
        ("del program; model.compile('cpu')(image)", False),
    ],
)
def test_the_child_gets_an_error_and_exits_cleanly(action: str, is_refused: bool) -> None:
    result = run_python("-c", FORK, FLOAT_EXAMPLE, action)
    assert result.returncode == 0, result.stderr
    assert ("forked" in result.stdout) == is_refused
