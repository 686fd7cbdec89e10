"""The operators of .tflite files, in the types that the converter writes."""

# Each operator has keyword options of its own types, which the builders pass on as they are.
# ruff: noqa: ANN401

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.sweep.case import Case, Inputs, Shape, Values
from formats.tflite.writer import (
    SAME,
    VALID,
    ModelWriter,
    Quantization,
    TensorType,
    tensor_type_code,
)

IMAGE = (1, 56, 56, 64)
SMALL_IMAGE = (1, 28, 28, 64)
TOKENS = (1, 128, 384)
CLASS_MAP = (1, 129, 129, 21)
BOXES = (1, 8400, 4)

INT64 = tensor_type_code("int64")
FLOAT = "float32"
BYTES = "int8 uint8"
USUAL = "float32 int8 uint8 int16"
INDICES = "int32 int64"

_STEPS = {"int8": Quantization(0.03, -3), "uint8": Quantization(0.03, 125)}
_STEPS["int16"] = Quantization(0.0004)


class Model(Values):
    """Writes one operator on data of `dtype`. "hybrid" is float data with int8 weights."""

    def __init__(self, operator: str, dtype: str) -> None:
        super().__init__()
        self.operator, self.is_hybrid = operator, dtype == "hybrid"
        self.dtype = FLOAT if self.is_hybrid else dtype
        self.writer = ModelWriter()
        self.inputs: Inputs = []

    def input(self, shape: Shape, dtype: str = "", span: tuple[float, float] | None = None) -> int:
        dtype = dtype or self.dtype
        self.inputs.append(self.draw(dtype, shape, span))
        return int(self.writer.input(dtype, shape, _STEPS.get(dtype)))

    def positive(self, shape: Shape) -> int:
        spans = {"int8": (1, 128), "uint8": (130, 256), "int16": (100, 8000)}
        return self.input(shape, span=spans.get(self.dtype, (1, 4)))

    def constant(self, shape: Shape) -> int:
        return int(self.writer.constant(self.draw(self.dtype, shape), _STEPS.get(self.dtype)))

    def ints(self, values: ArrayLike) -> int:
        return int(self.writer.integers(values))

    def layer(self, shape: Shape, axis: int = 0) -> list[int]:
        """Weights whose output channels lie along `axis`, and their bias."""
        channels = shape[axis]
        if self.dtype == FLOAT and not self.is_hybrid:
            return [self.constant(shape), self.constant([channels])]
        is_legacy = self.dtype == "uint8"
        scales = np.full(1 if is_legacy else channels, 0.0005)
        steps = Quantization(scales, 131 if is_legacy else 0, axis)
        weights = self.writer.constant(self.draw("uint8" if is_legacy else "int8", shape), steps)
        if self.is_hybrid:
            return [weights, self.constant([channels])]
        bias = self.draw("int64" if self.dtype == "int16" else "int32", [channels])
        steps = Quantization(scales * _STEPS[self.dtype].scale)
        return [weights, self.writer.constant(bias, steps)]

    def finish(
        self, inputs: list[int], shape: Shape, dtype: str = "", count: int = 1, **options: Any
    ) -> None:
        """LiteRT hands an operator to XNNPACK only if its results' shapes are declared."""
        dtype = dtype or self.dtype
        result = TensorType(dtype, shape, options.pop("steps", _STEPS.get(dtype)))
        self.writer.output(
            *self.writer.multi_op(self.operator, inputs, [result] * count, **options)
        )


Builder = Callable[[Model], None]
_ROWS: list[tuple[str, str, str, Builder]] = []


def row(operators: str, dtypes: str, build: Builder, mode: str = "") -> None:
    _ROWS.append((operators, dtypes, mode, build))


def rescaled(model: Model) -> Quantization | None:
    steps = _STEPS.get(model.dtype)
    return steps and Quantization(steps.scale * 1.7, steps.zero_point)


def unit_range(model: Model, low: int = 0) -> Quantization | None:
    """The quantization that LiteRT prescribes for results in [low, 1]."""
    if model.dtype == "int16":
        return Quantization(2**-15)
    middle = {"int8": 0, "uint8": 128}.get(model.dtype)
    return None if middle is None else Quantization((1 - low) / 256, middle - 128 * (1 + low))


def unary(m: Model, **options: Any) -> None:
    m.finish([m.input(IMAGE)], IMAGE, **options)


def binary(m: Model, right: Shape = IMAGE, dtype: str = "") -> None:
    m.finish([m.input(IMAGE), m.positive(right)], IMAGE, dtype)


row("ABS NEG SQUARE CEIL FLOOR ROUND SIGN SIN COS ELU EXP GELU HARD_SWISH", FLOAT, unary)
row("RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1", "float32 int8", unary)
row("ABS EXP", "int8 int16", unary)
row("ELU GELU HARD_SWISH", "int8", unary)
row("RELU RELU6", "int16", unary)
row("LOGICAL_NOT", "bool", unary)
row("LEAKY_RELU", USUAL, partial(unary, alpha=0.1))
row("LOG SQRT RSQRT", "float32 int8 int16", lambda m: m.finish([m.positive(IMAGE)], IMAGE))
row("LOGISTIC", USUAL, lambda m: unary(m, steps=unit_range(m)))
row("TANH", USUAL, lambda m: unary(m, steps=unit_range(m, -1)))
row("FAKE_QUANT", FLOAT, partial(unary, min=-1.0, max=2.0, num_bits=8))
row(
    "QUANTIZE", "int8 uint8 int16", lambda m: m.finish([m.input(IMAGE, FLOAT)], IMAGE), "from float"
)
row("QUANTIZE", "int8 uint8 int16", lambda m: unary(m, steps=rescaled(m)), "rescaled")
row("QUANTIZE", "uint8 int16", partial(unary, dtype="int8"), "to int8")
row("QUANTIZE", "int8", partial(unary, dtype="int16"), "to int16")
row("DEQUANTIZE", "int8 uint8 int16 float16", partial(unary, dtype=FLOAT))
row("CAST", "bool uint8 int32 int64 float16", partial(unary, dtype=FLOAT), "to float32")
row("CAST", "bool float32 int64", partial(unary, dtype="int32"), "to int32")
row("CAST", "float32 int32", partial(unary, dtype="int64"), "to int64")
row("CAST", "float32 int32", partial(unary, dtype="bool"), "to bool")
row("CAST", FLOAT, partial(unary, dtype="float16"), "to float16")

row("ADD SUB MUL MAXIMUM MINIMUM", f"{USUAL} {INDICES}", binary)
row("ADD MUL", f"{USUAL} int32", partial(binary, right=[64]), "by channel")
row("ADD MUL MAXIMUM", f"{USUAL} int32", partial(binary, right=[]), "with a scalar")
row("MUL", USUAL, partial(binary, right=[1, 56, 56, 1]), "by pixel")
row("MUL", FLOAT, lambda m: m.finish([m.input(BOXES), m.input([1, 8400, 1])], BOXES), "short rows")
row("SQUARED_DIFFERENCE", "float32 int8", binary)
row("DIV", "float32 int32 uint8", binary)
row("POW ATAN2", FLOAT, lambda m: m.finish([m.positive(IMAGE), m.input(IMAGE)], IMAGE))
row("FLOOR_DIV FLOOR_MOD", "float32 int32", binary)
row("BITWISE_XOR RIGHT_SHIFT", "int32", binary)
row(
    "PRELU", f"float32 {BYTES}", lambda m: m.finish([m.input(IMAGE), m.constant([1, 1, 64])], IMAGE)
)
row("LOGICAL_AND LOGICAL_OR", "bool", binary)
row("ADD_N", FLOAT, lambda m: m.finish([m.input(IMAGE) for _ in range(3)], IMAGE))
row(
    "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL",
    f"float32 int8 {INDICES}",
    partial(binary, dtype="bool"),
)
row("GREATER", "float32 int8", partial(binary, right=[], dtype="bool"), "with a scalar")
row(
    "SELECT SELECT_V2",
    f"float32 int8 {INDICES}",
    lambda m: m.finish([m.input(IMAGE, "bool"), m.input(IMAGE), m.input(IMAGE)], IMAGE),
)


def reduction(m: Model, shape: Shape, axes: list[int]) -> None:
    result = [1 if axis in axes else size for axis, size in enumerate(shape)]
    m.finish([m.input(shape), m.ints(axes)], result, keep_dims=True)


for _mode, _shape, _axes in [
    ("over pixels", IMAGE, [1, 2]),
    ("over channels", IMAGE, [3]),
    ("over 21 classes", CLASS_MAP, [3]),
    ("over tokens", TOKENS, [1]),
]:
    _build = partial(reduction, shape=_shape, axes=_axes)
    row("MEAN SUM REDUCE_MAX", "float32 int8 int16", _build, _mode)
    row("REDUCE_MIN REDUCE_PROD", FLOAT, _build, _mode)
    row("SUM REDUCE_MAX", "int32", _build, _mode)
    row("REDUCE_ALL REDUCE_ANY", "bool", _build, _mode)


def arg_max(m: Model, shape: Shape, axis: int) -> None:
    result = [size for at, size in enumerate(shape) if at != axis]
    m.finish([m.input(shape), m.ints(axis)], result, "int64", output_type=INT64)


def top_k(m: Model) -> None:
    results = [TensorType(m.dtype, [1, 100], _STEPS.get(m.dtype)), TensorType("int32", [1, 100])]
    m.writer.output(*m.writer.multi_op(m.operator, [m.input([1, 50_000]), m.ints(100)], results))


def suppression(m: Model) -> None:
    limits = [m.writer.constant(np.asarray(value, FLOAT)) for value in (0.5, 0.9)]
    inputs = [m.input([8400, 4], span=(0, 1)), m.input([8400], span=(0, 1)), m.ints(100), *limits]
    results = [TensorType("int32", [100]), TensorType("int32")]
    m.writer.output(*m.writer.multi_op(m.operator, inputs, results))


def softmax(m: Model, shape: Shape) -> None:
    m.finish([m.input(shape)], shape, beta=1.0, steps=unit_range(m))


row("ARG_MAX ARG_MIN", f"float32 {BYTES}", partial(arg_max, shape=CLASS_MAP, axis=3), "21 classes")
row("ARG_MAX", "float32 int8", partial(arg_max, shape=[1, 50_000], axis=1), "one row")
row("ARG_MAX", "float32 int8", partial(arg_max, shape=[1, 2304, 17], axis=1), "inner axis")
row("TOPK_V2", "float32 int8", top_k)
row("NON_MAX_SUPPRESSION_V4", FLOAT, suppression)
row("SOFTMAX", USUAL, partial(softmax, shape=[6, 128, 128]))
row("SOFTMAX", USUAL, partial(softmax, shape=CLASS_MAP), "21 classes")
row("SOFTMAX", "float32 int8", partial(softmax, shape=[1, 16_384, 2]), "2 classes")
row("LOG_SOFTMAX", FLOAT, lambda m: m.finish([m.input(TOKENS)], TOKENS))
row(
    "LOG_SOFTMAX",
    "int8",
    lambda m: m.finish([m.input(TOKENS)], TOKENS, steps=Quantization(1 / 16, 127)),
)
row("L2_NORMALIZATION", f"float32 {BYTES}", lambda m: unary(m, steps=unit_range(m, -1)))
row(
    "LOCAL_RESPONSE_NORMALIZATION", FLOAT, partial(unary, radius=2, bias=1.0, alpha=1e-4, beta=0.75)
)
row("CUMSUM", "float32 int32", lambda m: m.finish([m.input(TOKENS), m.ints(1)], TOKENS))


def convolution(m: Model, size: int, stride: int = 1, dilation: int = 1) -> None:
    is_depthwise = m.operator == "DEPTHWISE_CONV_2D"
    layer = m.layer([1, size, size, 64], 3) if is_depthwise else m.layer([64, size, size, 64])
    options: dict[str, Any] = {"depth_multiplier": 1} if is_depthwise else {}
    m.finish(
        [m.input(IMAGE), *layer],
        [1, 56 // stride, 56 // stride, 64],
        padding=SAME,
        stride_h=stride,
        stride_w=stride,
        dilation_h_factor=dilation,
        dilation_w_factor=dilation,
        **options,
    )


def transpose_convolution(m: Model) -> None:
    weights, bias = m.layer([64, 4, 4, 64])
    inputs = [m.ints(IMAGE), weights, m.input(SMALL_IMAGE), bias]
    m.finish(inputs, IMAGE, padding=SAME, stride_h=2, stride_w=2, version=3)


def fully_connected(m: Model, rows: int) -> None:
    options = {"quantized_bias_type": INT64} if m.dtype == "int16" else {}
    m.finish([m.input([rows, 384]), *m.layer([768, 384])], [rows, 768], **options)


def pool(m: Model, size: int, stride: int) -> None:
    side = (56 - size) // stride + 1
    window: dict[str, Any] = {"filter_height": size, "filter_width": size}
    m.finish(
        [m.input(IMAGE)],
        [1, side, side, 64],
        padding=VALID,
        stride_h=stride,
        stride_w=stride,
        **window,
    )


def resize(m: Model, shape: Shape, side: int, **options: Any) -> None:
    m.finish([m.input(shape), m.ints([side, side])], [1, side, side, shape[3]], **options)


LAYERS = f"{USUAL} hybrid"
row("CONV_2D", LAYERS, partial(convolution, size=1), "1x1")
row("CONV_2D DEPTHWISE_CONV_2D", LAYERS, partial(convolution, size=3), "3x3")
row("CONV_2D DEPTHWISE_CONV_2D", LAYERS, partial(convolution, size=3, stride=2), "3x3 stride 2")
row("DEPTHWISE_CONV_2D", LAYERS, partial(convolution, size=5), "5x5")
row("DEPTHWISE_CONV_2D", LAYERS, partial(convolution, size=3, dilation=2), "3x3 dilated")
row("TRANSPOSE_CONV", LAYERS, transpose_convolution)
row("FULLY_CONNECTED", LAYERS, partial(fully_connected, rows=1), "1 row")
row("FULLY_CONNECTED", LAYERS, partial(fully_connected, rows=128), "128 rows")
row(
    "BATCH_MATMUL",
    "float32 int8 int16",
    lambda m: m.finish([m.input([6, 128, 64]), m.input([6, 64, 128])], [6, 128, 128], adj_x=False),
)
row("MAX_POOL_2D AVERAGE_POOL_2D", USUAL, partial(pool, size=2, stride=2), "2x2")
row("MAX_POOL_2D AVERAGE_POOL_2D", USUAL, partial(pool, size=3, stride=1), "3x3")
row("AVERAGE_POOL_2D", USUAL, partial(pool, size=56, stride=1), "global")
row("L2_POOL_2D", FLOAT, partial(pool, size=2, stride=2))
RESIZES = "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"
row(RESIZES, USUAL, partial(resize, shape=SMALL_IMAGE, side=56, half_pixel_centers=True), "twice")
row(RESIZES, USUAL, partial(resize, shape=[1, 33, 33, 21], side=257, align_corners=True), "classes")
row(RESIZES, f"float32 {BYTES}", partial(resize, shape=[1, 480, 640, 3], side=224), "photo")
row(RESIZES, f"float32 {BYTES}", partial(resize, shape=[1, 64, 64, 1], side=256), "mask")


def moved(m: Model, shape: Shape, operands: list[Any], result: Shape, **options: Any) -> None:
    m.finish([m.input(shape), *map(m.ints, operands)], result, **options)


def move(operators: str, shape: Shape, operands: list[Any], result: Shape, **options: Any) -> None:
    mode = options.pop("label", "")
    build = partial(moved, shape=shape, operands=operands, result=result, **options)
    row(operators, "float32 int8", build, mode)


def joined(m: Model, shape: Shape, result: Shape, **options: Any) -> None:
    m.finish([m.input(shape), m.input(shape)], result, **options)


def indexed(m: Model, shape: Shape, indices: Shape, result: Shape, **options: Any) -> None:
    span = (0, shape[options.get("axis", 0)])
    m.finish([m.input(shape), m.input(indices, "int32", span)], result, **options)


BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]
move("RESHAPE", IMAGE, [[3136, 64]], [3136, 64])
move("PAD", IMAGE, [BORDER], [1, 58, 58, 64])
move("PAD", IMAGE, [[[0, 0]] * 3 + [[0, 16]]], [1, 56, 56, 80], label="channels")
move("MIRROR_PAD", IMAGE, [BORDER], [1, 58, 58, 64], mode=0)
move("TRANSPOSE", IMAGE, [[0, 3, 1, 2]], [1, 64, 56, 56], label="to channels first")
move("TRANSPOSE", [1, 3, 224, 224], [[0, 2, 3, 1]], [1, 224, 224, 3], label="planes")
move("TRANSPOSE", [1, 224, 224, 3], [[0, 3, 1, 2]], [1, 3, 224, 224], label="to planes")
move("TRANSPOSE", [1, 128, 6, 64], [[0, 2, 1, 3]], [1, 6, 128, 64], label="heads")
move("TRANSPOSE", [3136, 2, 32], [[0, 2, 1]], [3136, 32, 2], label="channel shuffle")
move("SLICE", IMAGE, [[0, 0, 0, 16], [1, 56, 56, 32]], [1, 56, 56, 32])
move("SLICE", BOXES, [[0, 0, 2], [1, 8400, 2]], [1, 8400, 2], label="short rows")
move("STRIDED_SLICE", IMAGE, [[0] * 4, IMAGE, [1, 2, 2, 1]], SMALL_IMAGE, begin_mask=0)
move("REVERSE_V2", [1, 224, 224, 3], [[3]], [1, 224, 224, 3], label="channels")
move("REVERSE_V2", TOKENS, [[1]], TOKENS, label="time")
move("TILE", [1, 1, 1, 64], [[1, 56, 56, 1]], IMAGE)
move("BROADCAST_TO", [1, 56, 56, 1], [IMAGE], IMAGE, version=2)
move("DEPTH_TO_SPACE", IMAGE, [], [1, 112, 112, 16], block_size=2)
move("DEPTH_TO_SPACE", [1, 90, 90, 27], [], [1, 270, 270, 3], block_size=3, label="photo")
move("SPACE_TO_DEPTH", IMAGE, [], [1, 28, 28, 256], block_size=2)
move("SPACE_TO_BATCH_ND", IMAGE, [[2, 2], [[2, 2]] * 2], [4, 30, 30, 64])
move("BATCH_TO_SPACE_ND", [4, 28, 28, 64], [[2, 2], [[0, 0]] * 2], IMAGE)
move("UNPACK", BOXES, [], [1, 8400], num=4, axis=2, count=4)
move("SPLIT_V", IMAGE, [[32, 32], 3], [1, 56, 56, 32], num_splits=2, count=2)
MOVED = "float32 int8"
row(
    "SPLIT",
    MOVED,
    lambda m: m.finish([m.ints(3), m.input(IMAGE)], [1, 56, 56, 32], count=2, num_splits=2),
)
row("CONCATENATION", MOVED, partial(joined, shape=IMAGE, result=[1, 56, 56, 128], axis=3))
row("CONCATENATION", MOVED, partial(joined, shape=[1, 8400, 2], result=BOXES, axis=2), "short rows")
row(
    "CONCATENATION",
    "uint8",
    lambda m: joined(m, IMAGE, [1, 56, 56, 128], axis=3, steps=rescaled(m)),
    "rescaled",
)
row("PACK", MOVED, partial(joined, shape=[1, 8400], result=[1, 8400, 2], values_count=2, axis=2))
row("GATHER", MOVED, partial(indexed, shape=[4000, 384], indices=[1, 128], result=TOKENS, axis=0))
row("GATHER", MOVED, partial(indexed, shape=IMAGE, indices=[64], result=IMAGE, axis=3), "channels")
row("GATHER_ND", MOVED, partial(indexed, shape=[56, 56, 64], indices=[3136, 2], result=[3136, 64]))
row(
    "EMBEDDING_LOOKUP",
    FLOAT,
    lambda m: m.finish([m.input([128], "int32"), m.constant([4000, 384])], [128, 384]),
)
row(
    "SCATTER_ND",
    FLOAT,
    lambda m: m.finish(
        [m.input([512, 1], "int32"), m.input([512, 64]), m.ints([3136, 64])], [3136, 64]
    ),
)
row(
    "ONE_HOT",
    FLOAT,
    lambda m: m.finish(
        [m.input([512], "int32"), m.ints(256), m.constant([]), m.constant([])], [512, 256], axis=-1
    ),
)
row("FILL", FLOAT, lambda m: m.finish([m.ints(IMAGE), m.input([])], IMAGE))
row("WHERE", "bool", lambda m: m.finish([m.input([128, 384])], [1, 2], "int64"))
row(
    "DYNAMIC_UPDATE_SLICE",
    FLOAT,
    lambda m: m.finish([m.input(TOKENS), m.input([1, 1, 384]), m.ints([0, 5, 0])], TOKENS),
)
row("RFFT2D", FLOAT, lambda m: moved(m, [98, 1, 512], [[1, 512]], [98, 1, 257], dtype="complex64"))
row(
    "COMPLEX_ABS REAL IMAG", "complex64", lambda m: m.finish([m.input([98, 257])], [98, 257], FLOAT)
)


def write(operator: str, dtype: str, build: Builder) -> tuple[bytes, Inputs]:
    model = Model(operator, dtype)
    build(model)
    return model.writer.to_bytes(), model.inputs


def cases() -> Iterator[Case]:
    for operators, dtypes, mode, build in _ROWS:
        for operator in operators.split():
            for dtype in dtypes.split():
                form = f"{dtype}, {mode}" if mode else dtype
                yield Case(operator, form, partial(write, operator, dtype, build))
