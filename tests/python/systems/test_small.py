"""The build that `make small` makes."""

from pathlib import Path

import numpy as np
import pytest

from api import support
from formats.onnx.models import parse
from formats.tflite.litert import corpus_reference
from harness import CORE_MODELS, ROOT, load_numbered
from systems.support import BUILD, call, lay_out, read_outputs, succeed

pytestmark = pytest.mark.full(target="small")
LIBRARY = BUILD / "small/lib/libferrule.so"


@pytest.fixture(scope="module")
def run_models(tmp_path_factory: pytest.TempPathFactory) -> Path:
    program = tmp_path_factory.mktemp("small") / "run_models"
    source = ROOT / "tests/systems/run_models.cc"
    succeed(
        "c++", source, f"-I{ROOT}/include", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-o", program
    )
    return program


def test_it_is_under_2_megabytes() -> None:
    assert LIBRARY.stat().st_size < 2_000_000


def test_it_runs_the_example(run_models: Path, tmp_path: Path) -> None:
    picture = support.picture(support.EXAMPLE / "images/sneaker.png")
    succeed(run_models, lay_out(support.FLOAT_MODEL, [picture], tmp_path / "run"))
    labels = (support.EXAMPLE / "labels.txt").read_text().splitlines()
    assert labels[np.fromfile(tmp_path / "run/output_0", np.float32).argmax()].lower() == "sneaker"


@pytest.mark.parametrize("name", [name for name in CORE_MODELS if name.endswith("int8")])
def test_it_gives_the_references_bits(
    run_models: Path, corpus: Path, name: str, tmp_path: Path
) -> None:
    inputs, expected = load_numbered(corpus / name, "input"), corpus_reference(corpus / name)
    succeed(run_models, lay_out(corpus / name / "model.tflite", inputs, tmp_path / "run"))
    for actual, wanted in zip(read_outputs(tmp_path / "run", expected), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def test_it_says_which_formats_it_reads(run_models: Path, tmp_path: Path) -> None:
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    (tmp_path / "model.tflite").write_bytes(model.SerializeToString())
    assert "this build reads only .tflite models" in call(run_models, tmp_path).stderr
