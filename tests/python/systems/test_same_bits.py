"""Every system gives the corpus's right answers, and Linux's integer bits."""

from pathlib import Path

import numpy as np
import pytest

from formats.tflite.litert import corpus_mismatch, corpus_reference
from formats.tflite.writer import ModelWriter, TensorType
from harness import CORE_MODELS, EXTENDED_MODELS, load_numbered
from systems.support import RUN_MODELS, call, lay_out, read_outputs, succeed


def on(*systems: str) -> pytest.MarkDecorator:
    cases = [pytest.param(name, marks=pytest.mark.full(target=name)) for name in systems]
    return pytest.mark.parametrize("system", cases)


@on("windows", "web", "armhf", "musl")
@pytest.mark.parametrize("name", CORE_MODELS + EXTENDED_MODELS)
def test_the_corpus(system: str, name: str, corpus: Path, tmp_path: Path) -> None:
    def run(where: str) -> list[np.ndarray]:
        inputs = load_numbered(corpus / name, "input")
        folder = lay_out(corpus / name / "model.tflite", inputs, tmp_path / where)
        succeed(*RUN_MODELS[where], folder)
        return read_outputs(folder, corpus_reference(corpus / name))

    actual = run(system)
    assert corpus_mismatch(corpus / name, actual) is None
    if name.endswith(("int8", "int16x8")):
        assert [each.tobytes() for each in actual] == [each.tobytes() for each in run("linux")]


def broadcasts(count: int, floats: int) -> bytes:
    """Makes `count` tensors of `floats` values, which are all needed at once."""
    model = ModelWriter()
    large = TensorType(np.float32, [floats])
    parts = [
        model.op("BROADCAST_TO", [model.input(np.float32, [1]), model.integers([floats])], large)
        for _ in range(count)
    ]
    total = model.op("ADD_N", parts, large)
    model.output(model.op("SUM", [total, model.integers([0])], TensorType(np.float32, [])))
    return model.to_bytes()


@on("web", "armhf")
@pytest.mark.parametrize(
    ("count", "floats", "cause"),
    [
        (2, (1 << 30) + 1, "268435456"),
        (2, 1 << 27, "over the limit of 0.25 GiB"),
        (31, 1 << 25, "more memory than this system can address"),
    ],
)
def test_what_32_bits_cannot_hold_is_refused(
    system: str, count: int, floats: int, cause: str, tmp_path: Path
) -> None:
    (tmp_path / "large").write_bytes(broadcasts(count, floats))
    folder = lay_out(tmp_path / "large", [np.ones(1, np.float32)] * count, tmp_path / "run")
    result = call(*RUN_MODELS[system], folder)
    assert result.returncode > 0
    assert cause in result.stderr


@on("armhf")
def test_a_file_that_32_bits_cannot_address_is_refused(system: str, tmp_path: Path) -> None:
    with (tmp_path / "model.tflite").open("wb") as file:
        file.write(broadcasts(2, 8))
        file.truncate((1 << 32) + file.tell())
    assert "larger than this system can address" in call(*RUN_MODELS[system], tmp_path).stderr
