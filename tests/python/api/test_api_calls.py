"""Loading, compiling and calling."""

import gc
import inspect
import mmap
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferrule
from api import support
from api.support import X
from formats.tflite.writer import ModelWriter

Y = (X + 1) * 2 - 3


class OnlyDLPack:
    """Stands for a tensor of another framework."""

    def __init__(self, array: np.ndarray) -> None:
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def misaligned(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS: dict[str, Callable[[np.ndarray], object]] = {
    "dense": lambda x: x,
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "named little-endian": lambda x: x.astype(x.dtype.newbyteorder("<")),
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "every other": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "misaligned": misaligned,
    "memoryview": memoryview,
    "dlpack": OnlyDLPack,
    "strided dlpack": lambda x: OnlyDLPack(np.asfortranarray(x)),
}


def test_the_example_model_names_each_picture() -> None:
    program = ferrule.load(support.FLOAT_MODEL).compile(threads=2)
    labels = (support.EXAMPLE / "labels.txt").read_text().lower().replace(" ", "_").split()
    paths = sorted(support.EXAMPLE.glob("images/*.png"))
    assert len(paths) == 5
    for path in paths:
        (scores,) = program(support.picture(path))
        assert labels[scores.argmax()] == path.stem


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "int64", "float32", "complex64"])
def test_any_layout_gives_the_same_values(layout: str, dtype: str) -> None:
    program = ferrule.load(support.identity(dtype, (2, 3))).compile()
    values = X.astype(dtype)
    given = LAYOUTS[layout](values)
    assert_array_equal(program(given)[0], values, strict=True)
    assert_array_equal(program.start(given).run()[0], values, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_scalars_and_empty_arrays(shape: tuple[int, ...]) -> None:
    values = np.full(shape, 7, np.float32)
    (result,) = ferrule.load(support.identity(np.float32, shape)).compile()(values[()])
    assert_array_equal(result, values, strict=True)


def test_any_nonzero_byte_is_true() -> None:
    program = ferrule.load(support.identity(np.bool_, (3,))).compile()
    (result,) = program(np.array([0, 1, 200], np.uint8).view(np.bool_))
    assert result.view(np.uint8).tolist() == [0, 1, 1]


@pytest.mark.parametrize("layout", ["dense", "memoryview", "dlpack", "fortran"])
def test_only_arrays_that_are_not_dense_are_copied(layout: str) -> None:
    model = ModelWriter()
    model.output(model.op("MEAN", [model.input(np.float32, (512, 512)), model.integers([0, 1])]))
    program = ferrule.load(model.to_bytes()).compile()
    values = np.ones((512, 512), np.float32)
    given = LAYOUTS[layout](values)
    tracemalloc.start()
    try:
        assert program(given)[0] == 1
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (peak >= values.nbytes) == (layout == "fortran")


@pytest.mark.parametrize("layout", ["dense", "dlpack"])
def test_kernels_read_the_callers_own_memory(layout: str) -> None:
    # At the start of a page, so that what kernels may read past its end is there.
    given = np.frombuffer(mmap.mmap(-1, mmap.PAGESIZE), np.float32, 6).reshape(2, 3)

    def overwrite(inputs: list[np.ndarray], _: bytes) -> list[np.ndarray]:
        given[...] = X
        return inputs

    model = ModelWriter()
    x = model.input(np.float32, (2, 3))
    model.output(model.op("ADD", [model.op("CUSTOM", [x]), x]))
    model.model.operatorCodes[0].customCode = "Overwrite"
    custom = {"Overwrite": ferrule.CustomOperator(overwrite, lambda shapes, _: shapes)}
    program = ferrule.load(model.to_bytes(), custom_operators=custom).compile()
    assert_array_equal(program(LAYOUTS[layout](given))[0], X)


def test_results_outlive_later_calls_and_the_program() -> None:
    content = bytearray(support.affine())
    program = ferrule.load(content).compile()
    content[:] = bytes(len(content))
    given = X.copy()
    (first,) = program(given)
    program(X + 100)
    del program
    gc.collect()
    assert_array_equal(first, Y)
    assert_array_equal(given, X)
    assert first.flags.owndata and first.flags.writeable


def test_inputs_go_by_position_or_name_and_outputs_in_the_signatures_order() -> None:
    model = ferrule.load(support.three_outputs())
    b = X * 3 + 1
    assert_array_equal(model.compile()(X, second=b), [X - b, X + b, X * b])

    program = model.compile(signature="serve")
    assert [spec.name for spec in program.outputs] == ["product", "difference", "total"]
    assert_array_equal(program(a=X, b=b), [X * b, X - b, X + b])
    execution = program.start(b, X)
    execution.run()
    for name, expected in {"total": X + b, "difference": X - b, "product": X * b}.items():
        assert_array_equal(execution.output(name), expected)


def test_free_axes_take_any_dimension_in_any_order() -> None:
    program = ferrule.load(support.affine(free_rows=True)).compile()
    for rows in (2, 5, 2, 2, 1, 0, 2):
        x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
        assert_array_equal(program(x)[0], x * 2 - 1, strict=True)


def test_resized_leaves_the_original_alone() -> None:
    program = ferrule.load(support.affine()).compile()
    assert_array_equal(program.resized({"x": [3, 2]})(X.T)[0], Y.T)
    assert_array_equal(program(X)[0], Y)


def test_descriptions() -> None:
    model = ferrule.load(support.affine(free_rows=True))
    assert model.operators == ["ADD", "MUL", "SUB"]
    float32 = np.dtype(np.float32)
    assert model.inputs == (ferrule.TensorSpec(0, "x", float32, (2, 3), (-1, 3), None, False),)
    quantization = ferrule.load(support.INT8_MODEL).inputs[0].quantization
    assert (quantization.scale, quantization.zero_point) == (pytest.approx(1 / 255), -128)
    for isa in ferrule.devices().isas:
        assert model.compile(isa=isa).isa == isa


def test_paths_and_names_need_not_be_utf8(tmp_path: Path) -> None:
    model = ModelWriter()
    model.output(model.op("RELU", [model.input(np.float32, (2, 3), name=b"caf\xe9")]))
    program = ferrule.load(model.save(tmp_path / "mod\udce8le é.tflite")).compile()
    assert_array_equal(program(**{program.inputs[0].name: X - 2})[0], np.maximum(X - 2, 0))


@pytest.mark.parametrize(
    ("inputs", "named", "message"),
    [
        ([X.astype(np.float64)], {}, r"float32\[2, 3\], and was given float64\[2, 3\]"),
        ([X.T], {}, r"was given float32\[3, 2\]"),
        ([], {}, r"inputs are \['x'\], and it was given 0"),
        ([X, X], {}, "it was given 2"),
        ([X], {"x": X}, "by position and by name"),
        ([], {"z": X}, "no input called 'z'"),
        ([None], {}, "NoneType"),
        (["text"], {}, "expected an array of numbers"),
        ([np.zeros((1,) * 9, np.float32)], {}, "8"),
    ],
)
def test_a_bad_call_is_explained_and_does_no_harm(
    inputs: list[object], named: dict[str, object], message: str
) -> None:
    program = ferrule.load(support.affine()).compile()
    program(X)
    with pytest.raises(ValueError, match=message) as raised:
        program(*inputs, **named)
    assert isinstance(raised.value, ferrule.Error)
    assert_array_equal(program(X)[0], Y)


def test_errors_are_also_the_builtin_ones(tmp_path: Path) -> None:
    with pytest.raises(OSError, match=r"missing\.tflite"):
        ferrule.load(tmp_path / "missing.tflite")
    with pytest.raises(ValueError, match="null character"):
        ferrule.load(f"{support.INT8_MODEL}\0.txt")
    with pytest.raises(ValueError, match="null character"):
        ferrule.processing.read_labels(f"{__file__}\0.txt")
    with pytest.raises(NotImplementedError, match="Mine"):
        ferrule.load(support.with_custom_operator())
    with pytest.raises(ferrule.InvalidModelError):
        ferrule.load(support.affine()[:100])


@pytest.mark.parametrize(
    "options", [{"threads": -1}, {"threads": 1.5}, {"max_memory": -1}, {"signature": "other"}]
)
def test_bad_options_are_refused(options: dict[str, object]) -> None:
    with pytest.raises(ferrule.InvalidArgumentError):
        ferrule.load(support.affine()).compile(**options)


def test_an_error_names_its_operator() -> None:
    with pytest.raises(ferrule.Error, match=r"operator 0 \(ADD\)") as raised:
        ferrule.load(support.three_outputs()).compile(shapes={"first": (2, 4)})
    assert raised.value.op == 0


def test_max_memory() -> None:
    model = ferrule.load(support.FLOAT_MODEL)
    image = np.zeros((1, 28, 28, 1), np.float32)
    with pytest.raises(ferrule.OverLimitError):
        model.compile(max_memory=1000)(image)
    assert model.compile(max_memory=1 << 24)(image)[0].shape == (1, 10)


def test_everything_public_has_a_docstring() -> None:
    items = [getattr(ferrule, name) for name in ferrule.__all__]
    members = [
        member
        for item in filter(inspect.isclass, items)
        for name, member in vars(item).items()
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property))
    ]
    assert members
    assert [item for item in items + members if not item.__doc__] == []
