"""The custom operators that Ferrule has.

LiteRT's reference has a kernel only for TFLite_Detection_PostProcess. Convolution2DTransposeBias is
compared with its TRANSPOSE_CONV, and MediaPipe's pools with NumPy.
"""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest
from flatbuffers import flexbuffers

from formats.tflite.engines import Engines
from formats.tflite.litert import Oracle
from formats.tflite.writer import SAME, VALID, Activation, ModelWriter, Quantization, TensorType
from harness import Ferrule

FLOAT = TensorType(np.float32)
DETECTION = "TFLite_Detection_PostProcess"
DETECTION_OPTIONS = {
    **{"num_classes": 1, "max_detections": 3, "max_classes_per_detection": 1},
    **{"nms_score_threshold": 0.25, "nms_iou_threshold": 0.5},
    **{"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0},
}


def add_custom(
    model: ModelWriter,
    name: str,
    inputs: Sequence[int],
    results: Sequence[TensorType],
    options: bytes,
) -> list[int]:
    """Add a custom operator whose results are outputs of the model."""
    outputs = model.custom_op(name, inputs, results, options)
    model.output(*outputs)
    return outputs


def raw_options(padding: int, *fields: int) -> bytes:
    """LiteRT's C structs number the paddings from 1."""
    return struct.pack(f"<{1 + len(fields)}i", padding + 1, *fields)


def add_random_detector(model: ModelWriter, seed: int) -> tuple[list[np.ndarray], dict]:
    """Returns its inputs and its options."""
    rng = np.random.default_rng(seed)
    anchors, classes, per_detection = (int(rng.integers(1, top)) for top in (80, 6, 4))
    options = DETECTION_OPTIONS | {
        "num_classes": classes,
        "max_detections": int(rng.integers(1, 15)),
        "max_classes_per_detection": per_detection,
        "nms_score_threshold": float(rng.choice([0, 0.5, 0.875])),
        "nms_iou_threshold": float(rng.choice([0.1, 0.3, 0.6, 1])),
    }
    if seed % 2:
        options |= {"use_regular_nms": True, "detections_per_class": int(rng.integers(1, 6))}
    # Boxes share scores, but the classes of one box do not: LiteRT leaves their order open.
    levels = np.tile(np.arange(0, 256, 32), (1, anchors, 1))
    stored = [
        rng.integers(0, 256, (1, anchors, rng.choice([4, 6]))),
        rng.permuted(levels, axis=2)[..., : classes + rng.integers(2)],
        rng.integers(0, 256, (anchors, 4)),
    ]
    steps = [Quantization(0.03, 131), Quantization(1 / 256), Quantization(0.004)]
    if seed % 4 < 2:
        arrays = [array.astype(np.uint8) for array in stored]
    else:
        pairs = zip(stored, steps, strict=True)
        arrays, steps = [np.float32((x - q.zero_point) * q.scale) for x, q in pairs], [None] * 3
    inputs = [model.input(x.dtype, x.shape, q) for x, q in zip(arrays, steps, strict=True)]
    add_custom(model, DETECTION, inputs, [FLOAT] * 4, flexbuffers.Dumps(options))
    return arrays, options


def written_rows(options: dict, count: int) -> np.ndarray:
    """LiteRT leaves garbage in the other rows of a detector's outputs."""
    per_detection = options["max_classes_per_detection"]
    rows = np.arange(options["max_detections"] * per_detection)
    if options.get("use_regular_nms"):
        return rows < count
    return (rows // per_detection < count) & (rows % per_detection < options["num_classes"])


def test_detection_equals_litert(litert: Oracle, engines: Engines) -> None:
    model = ModelWriter()
    detectors = [add_random_detector(model, seed) for seed in range(96)]
    inputs = [array for arrays, _ in detectors for array in arrays]
    expected = litert.run(model.to_bytes(), inputs)
    for seed, (_, options) in enumerate(detectors):
        *lists, count = expected[4 * seed : 4 * seed + 4]
        for rows in lists:
            rows[0, ~written_rows(options, count[0])] = 0
    assert sum(count[0] for count in expected[3::4]) > 300
    for engine, outputs in engines.run(model, inputs):
        for index, (actual, wanted) in enumerate(zip(outputs, expected, strict=True)):
            label = f"{engine}, seed {index // 4}, output {index % 4}"
            np.testing.assert_array_equal(actual, wanted, label, strict=True)


def detector(options: bytes, anchors: int = 2) -> ModelWriter:
    model = ModelWriter()
    shapes = [(1, anchors, 4), (1, anchors, 1), (anchors, 4)]
    add_custom(model, DETECTION, [model.input(np.float32, s) for s in shapes], [FLOAT] * 4, options)
    return model


def test_a_nan_score_detects_nothing(engines: Engines) -> None:
    anchors = np.float32([[1, 1, 2, 2], [5, 5, 2, 4]])
    inputs = [np.zeros((1, 2, 4), np.float32), np.float32([[[np.nan], [0.5]]]), anchors]
    boxes = [4, 3, 6, 7] + [0] * 8
    engines.expect(
        detector(flexbuffers.Dumps(DETECTION_OPTIONS)), inputs, boxes, [0] * 3, [0.5, 0, 0], [1]
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (b"", "FlexBuffer"),
        (flexbuffers.Dumps([1, 2]), "FlexBuffer"),
        (flexbuffers.Dumps(DETECTION_OPTIONS)[40:], "FlexBuffer"),
        (flexbuffers.Dumps({}), "num_classes is missing"),
        (flexbuffers.Dumps(DETECTION_OPTIONS | {"y_scale": "ten"}), "y_scale"),
        (flexbuffers.Dumps(DETECTION_OPTIONS | {"max_detections": 2**40}), "out of range"),
        (flexbuffers.Dumps(DETECTION_OPTIONS | {"max_detections": -1}), "at least 0"),
        (flexbuffers.Dumps(DETECTION_OPTIONS | {"num_classes": 2}), "2 or one more"),
        (flexbuffers.Dumps(DETECTION_OPTIONS | {"nms_iou_threshold": 0.0}), "threshold"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_detection_options(
    options: bytes, cause: str, ferrule: Ferrule, tmp_path: Path
) -> None:
    result = ferrule.call("inspect", detector(options).save(tmp_path / "model.tflite"))
    assert result.returncode == 2
    assert cause in result.stderr


def test_damaged_detection_options_never_crash(ferrule: Ferrule, tmp_path: Path) -> None:
    """The keys come first; the offsets, widths and types are in the last hundred bytes."""
    rng, codes = np.random.default_rng(0), set()
    for _ in range(40):
        options = bytearray(flexbuffers.Dumps(DETECTION_OPTIONS))
        options[-rng.integers(1, 100)] = rng.integers(256)
        path = detector(options).save(tmp_path / "model.tflite")
        codes.add(ferrule.call("inspect", path).returncode)
    assert codes == {0, 2}


def test_transpose_conv_with_bias_equals_the_builtin(litert: Oracle, engines: Engines) -> None:
    """Small whole numbers, whose sums are exact."""
    rng = np.random.default_rng(0)
    custom, builtin, images = ModelWriter(), ModelWriter(), []
    for padding in [SAME, VALID] * 16:
        size, kernel, stride = rng.integers(1, [[6], [5], [4]], (3, 2))
        images.append(np.float32(rng.integers(-4, 5, (2, *size, 3))))
        weights, bias = (np.float32(rng.integers(-4, 5, s)) for s in [(5, *kernel, 3), 5])
        # Each of the `stride` sizes that the forward convolution maps to the image's.
        large = (size - 1) * stride + (1 if padding == SAME else kernel) + rng.integers(stride)
        result = TensorType(np.float32, (2, *large, 5))

        image = custom.input(np.float32, images[-1].shape)
        operands = [image, custom.constant(weights), custom.constant(bias)]
        options = raw_options(padding, stride[1], stride[0])
        add_custom(custom, "Convolution2DTransposeBias", operands, [result], options)

        image = builtin.input(np.float32, images[-1].shape)
        shape = builtin.integers(result.shape)
        operands = [shape, builtin.constant(weights), image, builtin.constant(bias)]
        window = {"padding": padding, "stride_h": stride[0], "stride_w": stride[1]}
        builtin.output(builtin.op("TRANSPOSE_CONV", operands, result, **window))
    engines.expect(custom, images, *litert.run(builtin.to_bytes(), images))


def pool_with_taps(
    image: np.ndarray, kernel: np.ndarray, stride: np.ndarray, padding: int
) -> tuple[np.ndarray, np.ndarray]:
    if padding == SAME:
        size = np.array(image.shape[1:3])
        total = np.maximum((size - 1) // stride * stride + kernel - size, 0)
        margins = [(0, 0), *zip(total // 2, total - total // 2, strict=True), (0, 0)]
        image = np.pad(image, margins, constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(image, kernel, (1, 2))
    windows = windows[:, :: stride[0], :: stride[1]]
    windows = windows.reshape(*windows.shape[:4], -1)
    return windows.max(-1), np.float32(windows.argmax(-1)) + np.float32(0.1)


def test_max_pool_with_argmax(engines: Engines) -> None:
    rng = np.random.default_rng(0)
    model, images, expected = ModelWriter(), [], []
    for padding, activation in [(SAME, Activation.NONE), (VALID, Activation.RELU6)] * 12:
        kernel, stride, extra = rng.integers([[1], [1], [0]], [[4], [4], [6]], (3, 2))
        images.append(np.float32(rng.integers(-9, 10, (2, *(kernel + extra), 3))))
        options = raw_options(padding, *stride[::-1], *kernel[::-1], activation, 0, 0, 0, 0)
        image = model.input(np.float32, images[-1].shape)
        add_custom(model, "MaxPoolingWithArgmax2D", [image], [FLOAT] * 2, options)
        largest, taps = pool_with_taps(images[-1], kernel, stride, padding)
        expected += [largest.clip(0, 6) if activation else largest, taps]
    engines.expect(model, images, *expected)


def test_unpooling_puts_each_maximum_back(engines: Engines) -> None:
    image = np.float32(np.random.default_rng(0).permutation(2 * 4 * 9 * 5).reshape(2, 4, 9, 5) + 1)
    model, options = ModelWriter(), raw_options(SAME, 3, 2, 3, 2, 0, 0, 0, 0, 0)
    source = model.input(np.float32, image.shape)
    pooled = model.custom_op("MaxPoolingWithArgmax2D", [source], [FLOAT] * 2, options)
    add_custom(model, "MaxUnpooling2D", pooled, [FLOAT], options)
    windows = image.reshape(2, 2, 2, 3, 3, 5)
    engines.expect(model, [image], windows * (windows == windows.max((2, 4), keepdims=True)))


def unpooler(places: np.ndarray) -> ModelWriter:
    """Two batches of 1x1 pixels, to 2x2."""
    model = ModelWriter()
    operands = [model.input(np.float32, (2, 1, 1, 1)), model.constant(places.reshape(2, 1, 1, 1))]
    add_custom(model, "MaxUnpooling2D", operands, [FLOAT], raw_options(VALID, 2, 2, 2, 2, 0))
    return model


def test_unpooling_to_int32_positions(engines: Engines) -> None:
    values = np.float32([5, 7]).reshape(2, 1, 1, 1)
    engines.expect(unpooler(np.int32([3, 1])), [values], [0, 0, 0, 5, 0, 7, 0, 0])


@pytest.mark.parametrize("places", [np.int32([0, 4]), np.float32([0, 4]), np.float32([-1, 0])])
def test_unpooling_refuses_a_bad_index(
    places: np.ndarray, ferrule: Ferrule, tmp_path: Path
) -> None:
    result = ferrule.call("run", unpooler(places).save(tmp_path / "model.tflite"), "zeros")
    assert result.returncode == 2
    assert "an index is outside" in result.stderr


@pytest.mark.parametrize(
    "name", ["Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D"]
)
def test_a_short_struct_is_refused(name: str, ferrule: Ferrule, tmp_path: Path) -> None:
    model = ModelWriter()
    add_custom(model, name, [model.input(np.float32, (1, 2, 2, 1))], [FLOAT], raw_options(SAME, 1))
    result = ferrule.call("inspect", model.save(tmp_path / "model.tflite"))
    assert result.returncode == 2
    assert "its options have 8 bytes" in result.stderr
