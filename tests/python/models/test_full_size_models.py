"""The full-size networks on the cpu backend, against LiteRT's reference kernels."""

import os
from pathlib import Path

import pytest

from benchmarks.models import Case, Model, load_arrays, prepare_case
from benchmarks.zoo import ZOO
from harness import ROOT, Ferrule
from models.checks import check_cpu_backend, convolutions_on_fallback

pytestmark = pytest.mark.full(target="zoo")


@pytest.fixture(scope="module", params=ZOO)
def case(request: pytest.FixtureRequest) -> Case:
    zoo = Path(os.environ.get("FERRULE_ZOO") or ROOT / "build/zoo").resolve()
    path = zoo / f"{request.param}.tflite"
    if not path.is_file():
        pytest.fail(f"{path} does not exist: run `make zoo`, or set FERRULE_ZOO")
    return prepare_case(Model(path), zoo / "reference")


def test_cpu_backend_matches_litert(ferrule: Ferrule, case: Case, isas: list[str]) -> None:
    inputs, expected = load_arrays(case.folder, "input"), load_arrays(case.folder, "expected")
    assert len(set(expected[0].flat)) > 50, "a flat output would hide errors"
    check_cpu_backend(ferrule, case.model.path, inputs, expected, case.model.tolerance, isas)


def test_no_convolution_is_on_the_fallback(ferrule: Ferrule, case: Case) -> None:
    assert convolutions_on_fallback(ferrule, case.model.path) == []
