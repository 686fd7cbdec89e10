"""TensorBuffer. tests/tensor/ covers the conversions in depth."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferrule
from api import support
from ferrule import TensorBuffer

DTYPES = ["bool", "float16", "float32", "float64", "complex64"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_with_scalar_and_empty_shapes(dtype: str) -> None:
    for shape in [(), (0,), (2, 0), (2, 3)]:
        values = (np.arange(np.prod(shape)).reshape(shape) + 1).astype(dtype)
        for buffer in (TensorBuffer.fixed(dtype, shape), TensorBuffer.dynamic(dtype)):
            buffer.load(values)
            copy = pickle.loads(pickle.dumps(buffer))
            assert (copy.shape, copy.dtype, copy.is_fixed) == (shape, dtype, buffer.is_fixed)
            assert bytes(buffer) == values.tobytes()
            assert list(buffer) == list(values.flat)
            big_endian = np.asarray(values).astype(values.dtype.newbyteorder(">"))
            copy.load_bytes(big_endian.tobytes(), byteorder="big")
            assert_array_equal(np.asarray(copy), values, strict=True)


def test_conversions_saturate_and_truncate() -> None:
    buffer = TensorBuffer.fixed(np.uint8, (2, 3))
    buffer.load([500, 500.1, 4.2, -3, np.nan, 200.9])
    assert buffer.to_array().tolist() == [[255, 255, 4], [0, 0, 200]]
    assert buffer.to_array(np.int8).tolist() == [[127, 127, 4], [0, 0, 127]]
    assert buffer.get(5, np.int8) == 127
    buffer[0], buffer[3] = -1, 10**30
    assert (buffer[0], buffer[3]) == (0, 255)
    converted = buffer.converted(np.float32)
    assert (converted.dtype, converted.shape, converted.is_fixed) == (np.float32, (2, 3), True)


@pytest.mark.parametrize("index", [-1, 6, 2**70])
def test_an_index_outside_is_refused(index: int) -> None:
    buffer = TensorBuffer.fixed(np.uint8, (2, 3))
    with pytest.raises(IndexError):
        buffer[index]
    with pytest.raises(IndexError):
        buffer[index] = 1


def test_a_refused_load_changes_nothing() -> None:
    buffer = TensorBuffer.fixed(np.float32, (2, 3))
    buffer.load(support.X)
    for refused in (
        lambda: buffer.load(support.X.T),
        lambda: buffer.load([1, 2], (2, 3)),
        lambda: buffer.load(["a"] * 6),
        lambda: buffer.load_bytes(bytes(23)),
        lambda: buffer.resize((6,)),
    ):
        with pytest.raises(ferrule.Error):
            refused()
        assert_array_equal(buffer.to_array(), support.X, strict=True)


def test_a_dynamic_buffer_takes_shapes_and_feeds_a_program() -> None:
    buffer = TensorBuffer.dynamic(np.float32)
    assert buffer.shape == (0,)
    buffer.load([1, 2, 3, 4], (2, 2))
    buffer.resize((2, 3))
    (result,) = ferrule.load(support.affine()).compile()(buffer)
    assert result.tolist() == [[1, 3, 5], [7, -1, -1]]


def test_bytes_are_aliased_and_held() -> None:
    memory = bytearray(range(6))
    buffer = TensorBuffer.dynamic(np.uint8)
    buffer.load_bytes(memoryview(memory)[1:5], (4,))
    memory[1], buffer[3] = 50, 60
    assert (buffer[0], memory[4]) == (50, 60)
    with pytest.raises(BufferError):
        memory.clear()


def test_read_only_bytes_are_copied_on_the_first_write() -> None:
    original = bytes(range(4))
    buffer = TensorBuffer.fixed(np.uint8, (4,))
    buffer.load_bytes(original)
    buffer[0] = 9
    assert (list(original), list(buffer)) == ([0, 1, 2, 3], [9, 1, 2, 3])
