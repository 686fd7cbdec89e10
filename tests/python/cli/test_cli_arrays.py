"""Arrays, raw bytes and generators as inputs."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from formats.tflite.writer import ModelWriter, Quantization
from harness import Ferrule

from .support import EXAMPLE, Probe, refusal

Probes = Callable[..., Probe]

NUMERIC_TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
COUNTS = np.arange(24).reshape(1, 2, 3, 4)


@pytest.mark.parametrize("code", NUMERIC_TYPES)
def test_every_type_in_every_order_converts_to_float(probe: Probes, code: str) -> None:
    for byte_order, memory_order in ("<C", ">C", "<F", ">F"):
        array = COUNTS.astype(byte_order + code, order=memory_order)
        read = probe(np.float32, COUNTS.shape).read(array)
        assert_array_equal(read, array.astype(np.float32), strict=True)


def test_twins_of_an_array_give_the_same_output(ferrule: Ferrule) -> None:
    plain = np.random.default_rng(0).random((1, 28, 28, 1), np.float32)
    model = EXAMPLE / "resnet_float32.tflite"
    expected = ferrule.run(model, [plain])
    for twin in (plain.astype(">f4"), np.asfortranarray(plain), plain.astype(">f8"), plain[0]):
        assert_array_equal(ferrule.run(model, [twin]), expected)
    assert not np.array_equal(ferrule.run(model, [plain.transpose(0, 2, 1, 3)]), expected)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_header_versions(probe: Probes, tmp_path: Path, version: tuple[int, int]) -> None:
    with (tmp_path / "naïve name").open("wb") as file:
        np.lib.format.write_array(file, COUNTS, version)
    assert_array_equal(probe(np.int64, COUNTS.shape).read(tmp_path / "naïve name"), COUNTS)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 0, 3)])
@pytest.mark.parametrize("code", ["?", "u1", "i8", "f2"])
def test_outputs_keep_their_type_and_shape(probe: Probes, code: str, shape: tuple) -> None:
    array = np.ones(shape, code)
    assert_array_equal(probe(code, shape).read(array), array, strict=True)


def test_integers_convert_only_when_they_fit(probe: Probes) -> None:
    indices = probe(np.int32, (2,))
    assert indices.read(np.array([-(2**31), 2**31 - 1])).tolist() == [-(2**31), 2**31 - 1]
    assert "2147483648 at [1] does not fit in int32" in indices.refusal(np.array([0, 2**31]))
    assert "save them as int32" in indices.refusal(np.array([0.5, 1]))
    assert "does not fit" in probe(np.int64, (1,)).refusal(np.array([2**63], np.uint64))


def test_quantized_inputs(probe: Probes) -> None:
    quantized = probe(np.int8, (3,), Quantization(0.5, -10))
    assert quantized.read(np.array([1, 2, 3], np.int8)).tolist() == [1, 2, 3]
    assert quantized.read(np.array([0.25, -0.25, 3])).tolist() == [-9, -11, -4]
    pixels = np.array([1, 2, 3], np.uint8)
    assert "--real-values" in quantized.refusal(pixels)
    assert quantized.read(pixels, "--real-values").tolist() == [-8, -6, -4]
    assert "NaN" in quantized.refusal(np.array([0, np.nan, 0]))


def test_clipping_is_reported(ferrule: Ferrule, probe: Probes, tmp_path: Path) -> None:
    model = probe(np.uint8, (3,), Quantization(1 / 255, 0)).model()
    for top, warning in ((1.0, ""), (255.0, "1 of the 3 values")):
        np.save(tmp_path / "x.npy", [0, 0.5, top])
        result = ferrule.call("run", model, tmp_path / "x.npy")
        assert (result.returncode, bool(result.stderr)) == (0, bool(warning))
        assert warning in result.stderr


def test_values_on_another_scale_are_refused(probe: Probes) -> None:
    fractions = probe(np.uint8, (256,), Quantization(1 / 255, 0))
    assert "far outside the range" in fractions.refusal(np.arange(256.0))


@pytest.mark.parametrize(
    ("shape", "nchw"),
    [((1, 3, 4, 5), True), ((3, 4, 5), True), ((1, 5, 4, 3), False), ((2, 4, 5, 3), False)],
)
def test_a_wrong_shape_is_shown_beside_the_right_one(
    probe: Probes, shape: tuple[int, ...], nchw: bool
) -> None:
    message = probe(np.float32, (1, 4, 5, 3)).refusal(np.zeros(shape))
    assert str(list(shape)) in message
    assert "[1, 4, 5, 3]" in message
    assert ("NCHW" in message) == nchw


@pytest.mark.parametrize(
    "array",
    [np.zeros(2, np.complex128), np.array(["a", "b"]), np.array([{}, 1]), np.zeros(2, "f4,f4")],
)
def test_arrays_that_are_not_of_numbers(probe: Probes, array: np.ndarray) -> None:
    assert "not plain numbers" in probe(np.float32, (2,)).refusal(array)


def test_files_that_cannot_be_used(probe: Probes, tmp_path: Path) -> None:
    floats = probe(np.float32, (2,))
    np.save(tmp_path / "cut.npy", np.zeros(2))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-1])
    (tmp_path / "text.npy").write_text("1, 2\n")
    (tmp_path / "empty.npy").touch()
    assert "cut short" in floats.refusal(tmp_path / "cut.npy")
    assert "no known kind" in floats.refusal(tmp_path / "text.npy")
    assert "is empty" in floats.refusal(tmp_path / "empty.npy")
    assert "No such file" in floats.refusal(tmp_path / "absent.npy")
    assert "a folder" in floats.refusal(tmp_path)


@pytest.mark.parametrize("name", ["x.raw", "x.BIN"])
def test_raw_bytes(probe: Probes, tmp_path: Path, name: str) -> None:
    array = np.array([0x4D42, -2, 3], "<i2")  # It starts as a BMP file does.
    array.tofile(tmp_path / name)
    assert_array_equal(probe(np.int16, (3,)).read(tmp_path / name), array)
    assert "has 6 bytes, and int16[4] takes 8" in probe(np.int16, (4,)).refusal(tmp_path / name)


def test_generated_values_are_pinned(probe: Probes) -> None:
    splitmix64 = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    expected = np.array([(bits >> 11) / 2**53 for bits in splitmix64], np.float32)
    floats = probe(np.float32, (3,))
    assert_array_equal(floats.read("random"), expected)
    assert_array_equal(floats.read("random:4"), floats.read("random", "--seed", 4))
    assert not np.array_equal(floats.read("random:4"), expected)
    assert floats.read("ramp:-3:3").tolist() == [-3, -1, 1]
    assert "uniform:LO:HI" in floats.refusal("uniform:1")


def test_inputs_by_name_and_by_position(ferrule: Ferrule, tmp_path: Path) -> None:
    writer = ModelWriter()
    left, right = (writer.input(np.float32, (1,), name=name) for name in ("a", "a=b:0"))
    writer.output(writer.op("SUB", [left, right]))
    model = writer.save(tmp_path / "sub.tflite")
    five, two = tmp_path / "lr=5.npy", "ramp:2:3"
    np.save(five, [5.0])

    def difference(*inputs: object) -> float:
        return ferrule.json("run", model, *inputs)["outputs"][0]["values"][0]

    assert difference(five, two) == 3
    assert difference(f"a=b:0={five}", f"a={two}") == -3
    assert difference(five, f"a={two}") == -3
    assert difference("random", "random") != 0
    assert '"a=b:0" is missing' in refusal(ferrule, "run", model, five)
    assert "too many" in refusal(ferrule, "run", model, two, two, two)
    assert "given twice" in refusal(ferrule, "run", model, "a=zeros", "a=zeros")
    assert 'no input "c"' in refusal(ferrule, "run", model, "c=zeros", two)
