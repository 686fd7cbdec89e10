from collections.abc import Callable
from functools import partial
from pathlib import Path

import pytest

from harness import Ferrule

from .support import Probe


@pytest.fixture
def probe(ferrule: Ferrule, tmp_path: Path) -> Callable[..., Probe]:
    """Makes a Probe from a type, a shape and perhaps a quantization."""
    return partial(Probe, ferrule, tmp_path)
