"""Files that bend the format's rules, and that LiteRT runs all the same."""

import numpy as np
import pytest

import ferrule
from formats.tflite.engines import Engines
from formats.tflite.litert import Oracle
from formats.tflite.writer import VALID, ModelWriter, Quantization, TensorType

WINDOW = {"padding": VALID, "stride_h": 1, "stride_w": 1}
WINDOW |= {"dilation_h_factor": 1, "dilation_w_factor": 1}
# The weights' shape, their axis of output channels, and the options.
LAYERS = {
    "CONV_2D": ((3, 1, 1, 3), 0, WINDOW),
    "DEPTHWISE_CONV_2D": ((1, 1, 1, 3), 3, WINDOW | {"depth_multiplier": 1}),
    "FULLY_CONNECTED": ((3, 3), 0, {"keep_num_dims": True}),
}


ZERO_SCALES = [
    (operator, dtype, scales)
    for operator in LAYERS
    for dtype in (np.int8, np.float32)
    for scales in ([0.02, 0, 0.01], [0, 0, 0], [0])
    # LiteRT's dynamic-range depthwise layer needs a scale for each channel.
    if (operator, dtype, len(scales)) != ("DEPTHWISE_CONV_2D", np.float32, 1)
]


@pytest.mark.parametrize(("operator", "dtype", "scales"), ZERO_SCALES, ids=str)
def test_weight_channels_of_scale_0(
    operator: str, dtype: type, scales: list[float], engines: Engines, litert: Oracle
) -> None:
    shape, axis, options = LAYERS[operator]
    is_quantized = dtype == np.int8
    image = (np.arange(12).reshape(1, 2, 2, 3) * 9 - 40).astype(dtype)
    values = (np.arange(np.prod(shape)).reshape(shape) * 11 - 30).astype(np.int8)
    model = ModelWriter()
    x = model.input(dtype, image.shape, Quantization(0.5, 3) if is_quantized else None)
    weights = model.constant(values, Quantization(scales, axis=axis))
    if is_quantized:
        bias = model.constant(np.int32([50, 60, 70]), Quantization(np.multiply(scales, 0.5)))
    else:
        bias = model.constant(np.float32([1, 2, 3]))
    result = TensorType(dtype, image.shape, Quantization(0.4, -5) if is_quantized else None)
    model.output(model.op(operator, [x, weights, bias], result, **options))
    engines.expect(model, [image], *litert.run(model.to_bytes(), [image]), tolerance=1e-5)


def test_a_buffer_longer_than_its_tensor(engines: Engines, litert: Oracle) -> None:
    x = np.float32([1, 2, 3])
    model = ModelWriter()
    padded = model.constant(np.float32([10, 20, 30, 40]))
    model.graph.tensors[padded].shape = [3]
    model.output(model.op("ADD", [model.input(np.float32, (3,)), padded]))
    engines.expect(model, [x], *litert.run(model.to_bytes(), [x]))


@pytest.mark.parametrize("size", [[1, 2], [3, 4], [9, 13]], ids=str)
def test_nearest_resize_with_both_flags(size: list[int], engines: Engines, litert: Oracle) -> None:
    image = np.arange(35, dtype=np.float32).reshape(1, 5, 7, 1)
    model = ModelWriter()
    inputs = [model.input(np.float32, image.shape), model.integers(size)]
    flags = {"align_corners": True, "half_pixel_centers": True}
    model.output(model.op("RESIZE_NEAREST_NEIGHBOR", inputs, **flags))
    engines.expect(model, [image], *litert.run(model.to_bytes(), [image]))


def test_inputs_of_one_name_are_resized_each_by_itself() -> None:
    model = ModelWriter()
    parts = [model.input(np.float32, (1, 3), name="x") for _ in range(2)]
    for part in parts:
        model.graph.tensors[part].shapeSignature = [-1, 3]
    model.output(model.op("CONCATENATION", parts, axis=1))
    inputs = [np.ones((2, 3), np.float32)] * 2
    assert ferrule.diff(ferrule.load(model.to_bytes()), inputs).ok
    assert ferrule.bench(model.to_bytes(), inputs, warmup=0, runs=1).results
