"""Sampling conventions, special values, and operands that must be refused."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from formats.tflite.engines import Engines
from formats.tflite.writer import SAME, VALID, Activation, ModelWriter, Quantization, TensorType
from harness import Ferrule, save_numbered

UNIT_STRIDE = {"stride_h": 1, "stride_w": 1}


def resize_model(operator: str, image: np.ndarray, size: int, *modes: str) -> ModelWriter:
    model = ModelWriter()
    quantization = None if image.dtype == np.float32 else Quantization(1)
    source = model.input(image.dtype, image.shape, quantization)
    options = {mode: mode in modes for mode in ("align_corners", "half_pixel_centers")}
    model.output(model.op(operator, [source, model.integers([size, size])], **options))
    return model


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
@pytest.mark.parametrize(
    ("mode", "shares"),
    [
        ("legacy", [0, 0.2, 0.4, 0.6, 0.8, 1, 1, 1, 1, 1]),
        ("align_corners", np.arange(10) / 9),
        ("half_pixel_centers", [0, 0, 0, 0.2, 0.4, 0.6, 0.8, 1, 1, 1]),
    ],
)
def test_bilinear_conventions(
    mode: str, shares: list[float], dtype: type, engines: Engines
) -> None:
    """2x2 to 10x10. `shares` is the second pixel's part in each output along an axis."""
    image = np.array([0, 45, 45, 90], dtype).reshape(1, 2, 2, 1)
    expected = 45 * np.add.outer(shares, shares)  # Whole numbers in each mode.
    model = resize_model("RESIZE_BILINEAR", image, 10, mode)
    engines.expect(model, [image], expected, tolerance=90 * 8 * 2.0**-24)


@pytest.mark.parametrize(
    ("mode", "length", "sources"),
    [
        *(
            (mode, 2, [0] * 5 + [1] * 5)
            for mode in ("legacy", "align_corners", "half_pixel_centers")
        ),
        # From 2 pixels the three modes agree; from 4 they do not.
        ("legacy", 4, [0, 0, 0, 1, 1, 2, 2, 2, 3, 3]),
        ("align_corners", 4, [0, 0, 1, 1, 1, 2, 2, 2, 3, 3]),
        ("half_pixel_centers", 4, [0, 0, 1, 1, 1, 2, 2, 3, 3, 3]),
    ],
)
def test_nearest_conventions(mode: str, length: int, sources: list[int], engines: Engines) -> None:
    image = np.arange(length * length, dtype=np.float32).reshape(1, length, length, 1)
    model = resize_model("RESIZE_NEAREST_NEIGHBOR", image, 10, mode)
    engines.expect(model, [image], image[0, sources][:, sources])


def test_both_sampling_flags_are_refused(ferrule: Ferrule, tmp_path: Path) -> None:
    image = np.zeros((1, 2, 2, 1), np.float32)
    model = resize_model("RESIZE_BILINEAR", image, 10, "align_corners", "half_pixel_centers")
    result = ferrule.call("run", model.save(tmp_path / "model.tflite"), "zeros")
    assert result.returncode == 2
    assert "RESIZE_BILINEAR" in result.stderr
    assert "align_corners" in result.stderr


def test_long_int8_resize_stays_inside_the_image(engines: Engines) -> None:
    """The step of 2/3000 rounds up to 1/1024, which would reach a third pixel."""
    image = np.array([10, 20], np.int8).reshape(1, 1, 2, 1)
    model = ModelWriter()
    source = model.input(np.int8, image.shape, Quantization(1))
    model.output(model.op("RESIZE_BILINEAR", [source, model.integers([1, 3000])]))
    expected = np.floor(10.5 + 10 * np.minimum(np.arange(3000) / 1024, 1))
    engines.expect(model, [image], expected)


def test_nan_passes_through_activations_and_maxima(engines: Engines) -> None:
    values = np.ones((1, 1, 2, 19), np.float32)
    values[0, 0, 0, 3] = values[0, 0, 1, 17] = np.nan
    model = ModelWriter()
    source = model.input(np.float32, values.shape)
    zero, two = (model.constant(np.full(19, value, np.float32)) for value in (0, 2))
    relu6 = {"fused_activation_function": Activation.RELU6}
    window = {"padding": VALID, **UNIT_STRIDE}
    ones = model.constant(np.ones((1, 1, 1, 19), np.float32))
    model.output(
        model.op("RELU", [source]),
        model.op("RELU6", [source]),
        model.op("ADD", [source, zero], **relu6),
        model.op("MAXIMUM", [source, zero]),
        model.op("MAXIMUM", [zero, source]),
        model.op("MINIMUM", [two, source]),
        model.op("DEPTHWISE_CONV_2D", [source, ones, zero], depth_multiplier=1, **window, **relu6),
        model.op("CONV_2D", [source, ones], **window, **relu6),
        model.op("MAX_POOL_2D", [source], filter_height=1, filter_width=2, **window),
        model.op("REDUCE_MAX", [source, model.integers([2])]),
    )
    largest = values.max(axis=2)
    engines.expect(model, [values], *[values] * 7, [np.nan] * 2, largest, largest)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_empty_batch_gives_empty_results(dtype: type, engines: Engines) -> None:
    quantization = Quantization(1 / 256, -128) if dtype == np.int8 else None
    model = ModelWriter()
    source = model.input(dtype, (0, 4, 4, 2), quantization)

    def ones(*shape: int) -> int:
        return model.constant(np.ones(shape, dtype), quantization and Quantization(1))

    window = {"padding": SAME, **UNIT_STRIDE}
    model.output(
        model.op("CONV_2D", [source, ones(2, 3, 3, 2)], **window),
        model.op("DEPTHWISE_CONV_2D", [source, ones(1, 3, 3, 2)], **window),
        model.op("FULLY_CONNECTED", [source, ones(2, 2)], keep_num_dims=True),
        model.op("BATCH_MATMUL", [source, ones(2, 2)]),
        model.op("AVERAGE_POOL_2D", [source], filter_height=2, filter_width=2, **window),
        model.op("RESIZE_BILINEAR", [source, model.integers([4, 4])]),
        model.op("ADD", [source, ones(2)]),
        model.op("TANH", [source]),
        model.op("SOFTMAX", [source], beta=1),
        model.op("MEAN", [source, model.integers([1, 2])]),
    )
    for engine, outputs in engines.run(model, [np.zeros((0, 4, 4, 2), dtype)]):
        assert [output.shape for output in outputs] == [(0, 4, 4, 2)] * 9 + [(0, 2)], engine


def test_softmax_ignores_masked_values(engines: Engines) -> None:
    values = np.array([[3e38, -np.inf, 3e38, -3e38], [-np.inf, -1e9, 5, -np.inf]], np.float32)
    model = ModelWriter()
    model.output(model.op("SOFTMAX", [model.input(np.float32, values.shape)], beta=1))
    engines.expect(model, [values], [0.5, 0, 0.5, 0, 0, 0, 1, 0], tolerance=2.0**-21)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_pool_window_far_larger_than_the_image(dtype: type, engines: Engines) -> None:
    values = np.array([1, 2, 3, 10], dtype).reshape(1, 2, 2, 1)
    model = ModelWriter()
    source = model.input(dtype, values.shape, Quantization(1) if dtype == np.int8 else None)
    window = {"filter_height": 2**31 - 1, "filter_width": 2**31 - 1, "padding": SAME, **UNIT_STRIDE}
    model.output(
        *(model.op(name, [source], **window) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"))
    )
    engines.expect(model, [values], [4] * 4, [10] * 4)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_overflow_wraps(dtype: type, engines: Engines) -> None:
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    inputs = [np.array([low, high, -7, 7], dtype), np.array([-1, 2, 2, -2], dtype)]
    model = ModelWriter()
    operands = [model.input(dtype, [4]) for _ in inputs]
    model.output(*(model.op(name, operands) for name in ("ADD", "MUL", "DIV", "FLOOR_DIV")))
    expected = [
        [high, low + 1, -5, 5],
        [low, -2, -14, -14],
        [low, high // 2, -3, -3],
        [low, high // 2, -4, -4],
    ]
    for engine, outputs in engines.run(model, inputs):
        assert [output.tolist() for output in outputs] == expected, engine


@pytest.mark.parametrize(
    ("operator", "dtype"), [("DIV", np.int32), ("FLOOR_DIV", np.int32), ("DIV", np.uint8)]
)
def test_integer_division_by_zero_is_an_error(
    operator: str, dtype: type, ferrule: Ferrule, tmp_path: Path
) -> None:
    zero = 5 if dtype == np.uint8 else 0
    model = ModelWriter()
    source = model.input(dtype, [3], Quantization(1, zero) if zero else None)
    model.output(model.op(operator, [source, source]))
    inputs = save_numbered(tmp_path, "input", [np.array([1, 2, zero], dtype)])
    result = ferrule.call("run", model.save(tmp_path / "model.tflite"), *inputs)
    assert result.returncode == 2
    assert f"operator 0 ({operator})" in result.stderr
    assert "divided by zero" in result.stderr


def conv(
    image: TensorType, weights: np.ndarray, quantization: Quantization | None = None, **options: int
) -> Callable[[ModelWriter], int]:
    def add(model: ModelWriter) -> int:
        source = model.input(image.dtype, image.shape, image.quantization)
        operands = [source, model.constant(weights, quantization)]
        return model.op("CONV_2D", operands, **{"padding": VALID, **UNIT_STRIDE, **options})

    return add


def on_inputs(operator: str, *types: TensorType, **options: int) -> Callable[[ModelWriter], int]:
    def add(model: ModelWriter) -> int:
        inputs = [model.input(t.dtype, t.shape, t.quantization) for t in types]
        return model.op(operator, inputs, **options)

    return add


def floats(*shape: int) -> TensorType:
    return TensorType(np.float32, shape)


IMAGE = (1, 4, 4, 2)
INT8_IMAGE = TensorType(np.int8, IMAGE, Quantization(1))
FLOAT_FILTER, INT8_FILTER = np.ones((2, 3, 3, 2), np.float32), np.ones((2, 3, 3, 2), np.int8)

REFUSED = {
    "float filter": (3, "(quantized int8, float32)", conv(INT8_IMAGE, FLOAT_FILTER)),
    "int16 zero point": (
        3,
        "int16 inputs have a zero point of 5",
        conv(TensorType(np.int16, IMAGE, Quantization(1, 5)), INT8_FILTER, Quantization(1)),
    ),
    "no scale": (3, "unquantized int8", conv(INT8_IMAGE, INT8_FILTER)),
    "weight zero point": (3, "zero point of 4", conv(INT8_IMAGE, INT8_FILTER, Quantization(1, 4))),
    "scale axis": (2, "along axis 3", conv(INT8_IMAGE, INT8_FILTER, Quantization([1, 2], 0, 3))),
    "zero stride": (2, "stride 0", conv(floats(*IMAGE), FLOAT_FILTER, stride_w=0)),
    "wide window": (2, "width of 5", conv(floats(*IMAGE), FLOAT_FILTER, dilation_w_factor=2)),
    "channels": (2, "[1, 4, 4, 3]", conv(floats(1, 4, 4, 3), FLOAT_FILTER)),
    "broadcast": (2, "[2, 3] and [2]", on_inputs("ADD", floats(2, 3), floats(2))),
    "rows": (2, "rows of 4", on_inputs("FULLY_CONNECTED", floats(2, 3), floats(5, 4))),
    "bias": (2, "5 output", on_inputs("FULLY_CONNECTED", floats(4), floats(5, 4), floats(4))),
    "depth": (2, "[2, 3] cannot", on_inputs("BATCH_MATMUL", floats(2, 3), floats(2, 3))),
    "softmax scale": (3, "1/256", on_inputs("SOFTMAX", INT8_IMAGE, beta=1)),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_with_the_cause(name: str, ferrule: Ferrule, tmp_path: Path) -> None:
    exit_code, cause, add = REFUSED[name]
    model = ModelWriter()
    model.output(add(model))
    path = model.save(tmp_path / "model.tflite")
    result = ferrule.call("run", path, *["zeros"] * len(model.graph.inputs))
    assert result.returncode == exit_code, result.stderr
    assert cause in result.stderr
