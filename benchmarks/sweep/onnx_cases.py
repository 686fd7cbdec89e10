"""The operators of ONNX files, in the types and modes that exporters write."""

# Each operator has keyword options of its own types, which the builders pass on as they are.
# ruff: noqa: ANN401

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from benchmarks.sweep.case import Case, Inputs, Shape, Values

IMAGE = (1, 64, 56, 56)
SMALL_IMAGE = (1, 64, 28, 28)
TOKENS = (1, 128, 384)
SCORES = (1, 6, 128, 128)
CLASS_MAP = (1, 21, 129, 129)
SIGNAL = (1, 64, 2000)

FLOAT = "float32"
FLOATS = "float32 float16"
NUMBERS = "float32 float16 int64"


class Model(Values):
    """Writes one operator on data of `dtype`."""

    def __init__(self, operator: str, dtype: str) -> None:
        super().__init__()
        self.operator, self.dtype = operator, dtype
        self.inputs: Inputs = []
        self.graph = helper.make_graph([], "sweep", [], [])

    def input(self, shape: Shape, dtype: str = "", span: tuple[float, float] | None = None) -> str:
        return self.fed(self.draw(dtype or self.dtype, shape, span))

    def fed(self, value: np.ndarray) -> str:
        self.inputs.append(value)
        name, code = f"x{len(self.inputs)}", helper.np_dtype_to_tensor_dtype(value.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, code, value.shape))
        return name

    def constant(self, value: ArrayLike, dtype: str = "int64") -> str:
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def weights(self, *shape: int, dtype: str = "") -> str:
        dtype = dtype or self.dtype
        span = (0.01, 0.1) if "float" in dtype else None
        return self.constant(self.draw(dtype, shape, span), dtype)

    def steps(self, dtype: str = "") -> list[str]:
        """A scale and a zero point."""
        return [self.constant(0.03, FLOAT), self.constant(0, dtype or self.dtype)]

    def finish(self, inputs: list[str], count: int = 1, **attributes: Any) -> None:
        outputs = [f"y{i}" for i in range(count)]
        self.graph.node.append(helper.make_node(self.operator, inputs, outputs, **attributes))
        self.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))


Builder = Callable[[Model], None]
_ROWS: list[tuple[str, str, str, Builder]] = []


def row(operators: str, dtypes: str, build: Builder, mode: str = "") -> None:
    _ROWS.append((operators, dtypes, mode, build))


def on(shape: Shape, *constants: ArrayLike, **attributes: Any) -> Builder:
    """An operator of one input, and of int64 constants."""
    return lambda m: m.finish([m.input(shape), *map(m.constant, constants)], **attributes)


def within(low: float, high: float) -> Builder:
    return lambda m: m.finish([m.input(IMAGE, span=(low, high))])


def pair(right: Shape = IMAGE, **attributes: Any) -> Builder:
    return lambda m: m.finish([m.input(IMAGE), m.input(right, span=(1, 4))], **attributes)


def layer(shape: Shape, *weights: Shape, **attributes: Any) -> Builder:
    return lambda m: m.finish([m.input(shape), *(m.weights(*w) for w in weights)], **attributes)


row("Relu Sigmoid Tanh Erf Gelu HardSwish LeakyRelu Exp Neg Abs", FLOATS, on(IMAGE))
row("Ceil Floor Round Sign Sin Cos Tan Atan Sinh Cosh Asinh IsNaN IsInf Identity", FLOAT, on(IMAGE))
row("Elu Selu Celu HardSigmoid Mish Softplus Softsign ThresholdedRelu Shrink", FLOAT, on(IMAGE))
row("Log Sqrt Reciprocal Acosh", FLOAT, within(1, 4))
row("Asin Acos Atanh", FLOAT, within(-1, 1))
row("Neg Abs", "int64", on(IMAGE))
row("Not", "bool", on(IMAGE))
row(
    "Clip", NUMBERS, lambda m: m.finish([m.input(IMAGE), *(m.constant(v, m.dtype) for v in (0, 2))])
)
row("Cast", "bool uint8 int32 int64 float16 float64", on(IMAGE, to=TensorProto.FLOAT), "to float32")
row("Cast", "bool float32 int32", on(IMAGE, to=TensorProto.INT64), "to int64")
row("Cast", "float32 int64", on(IMAGE, to=TensorProto.BOOL), "to bool")
row("Cast", "float32 int64", on(IMAGE, to=TensorProto.INT32), "to int32")
row("Cast", FLOAT, on(IMAGE, to=TensorProto.FLOAT16), "to float16")
row(
    "Cast",
    FLOAT,
    lambda m: m.finish([m.input(IMAGE, span=(0, 255))], to=TensorProto.UINT8),
    "to uint8",
)

row("Add Sub Mul Div Max Min", f"{NUMBERS} int32", pair())
row("Add Mul Div", NUMBERS, pair([64, 1, 1]), "by channel")
row("Add Mul Div", NUMBERS, pair([]), "with a scalar")
row("Sum Mean", FLOAT, pair())
row("Mod", "int64", pair())
row("Mod", FLOAT, pair(fmod=1))
row("And Or Xor", "bool", pair())
row("BitwiseAnd BitwiseOr BitwiseXor", "int32", pair())
row("Equal Greater GreaterOrEqual Less LessOrEqual", "float32 int64", pair())
row("Equal Greater", "float32 int64", pair([]), "with a scalar")
row("PRelu", FLOATS, layer(IMAGE, [64, 1, 1]))
for _power in (2, 3, 0.5, 0.3):
    row(
        "Pow",
        FLOAT,
        lambda m, p=_power: m.finish([m.input(IMAGE, span=(0, 4)), m.constant(p, FLOAT)]),  # type: ignore[misc]
        f"to the power of {_power}",
    )
row("Where", NUMBERS, lambda m: m.finish([m.input(IMAGE, "bool"), m.input(IMAGE), m.input([])]))

REDUCTIONS = "ReduceMean ReduceSum ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare"
row(f"{REDUCTIONS} ReduceProd ReduceLogSumExp", FLOAT, on(TOKENS, [2]), "last axis")
row(REDUCTIONS, FLOAT, on(IMAGE, [1]), "channels")
row(REDUCTIONS, FLOAT, on(IMAGE, [2, 3]), "pixels")
row("ReduceMean ReduceSum ReduceMax", FLOAT, on(IMAGE), "all axes")
row("ReduceSum ReduceMax", "int64 float16", on(TOKENS, [2]), "last axis")
row("ArgMax ArgMin", FLOAT, on(CLASS_MAP, axis=1), "21 planes")
row("ArgMax", FLOATS, on([40, 6625], axis=1), "last axis")
row("TopK", FLOAT, on([1, 50_000], [100], count=2), "one row")
row("TopK", FLOAT, on([128, 384], [5], count=2), "many rows")
row("CumSum", "float32 int64", on(TOKENS, 2))
row("Softmax LogSoftmax", FLOATS, on(SCORES))
row("Softmax LogSoftmax", FLOAT, on(CLASS_MAP, axis=1), "21 planes")
row("Softmax", FLOAT, on([1, 4, 16, 8400], axis=2), "inner axis")
row("Hardmax LpNormalization", FLOAT, on(TOKENS))
row("LayerNormalization", FLOATS, layer(TOKENS, [384], [384]))
row("InstanceNormalization", FLOATS, layer(IMAGE, [64], [64]))
row("GroupNormalization", FLOAT, layer(IMAGE, [64], [64], num_groups=8))
row("BatchNormalization", FLOATS, layer(IMAGE, *[[64]] * 4))
row("LRN", FLOAT, on(IMAGE, size=5))

row("Conv", FLOATS, layer(IMAGE, [64, 64, 1, 1], [64]), "1x1")
row("Conv", FLOATS, layer(IMAGE, [64, 64, 3, 3], pads=[1] * 4), "3x3")
row("Conv", FLOATS, layer(IMAGE, [64, 1, 3, 3], pads=[1] * 4, group=64), "depthwise 3x3")
row("Conv", FLOAT, layer(IMAGE, [64, 1, 7, 7], pads=[3] * 4, group=64), "depthwise 7x7")
row("Conv", FLOAT, layer(IMAGE, [64, 8, 3, 3], pads=[1] * 4, group=8), "8 groups")
row("Conv", FLOAT, layer(SIGNAL, [64, 64, 5], pads=[4, 4], dilations=[2]), "1-D dilated")
row("Conv", FLOAT, layer(SIGNAL, [64, 1, 31], pads=[15, 15], group=64), "1-D depthwise")
row("Conv", FLOAT, layer([1, 1, 16_000], [258, 1, 256], strides=[128]), "1-D filter bank")
row("Conv", FLOAT, layer([1, 16, 8, 28, 28], [32, 16, 3, 3, 3], pads=[1] * 6), "3-D")
row(
    "Conv",
    FLOAT,
    lambda m: m.finish([m.input(SMALL_IMAGE), m.input([64, 64, 3, 3])]),
    "computed weights",
)
row("ConvTranspose", FLOATS, layer(SMALL_IMAGE, [64, 64, 4, 4], pads=[1] * 4, strides=[2, 2]))
row(
    "ConvTranspose", FLOAT, layer(SMALL_IMAGE, [64, 1, 4, 4], strides=[2, 2], group=64), "depthwise"
)
row("ConvTranspose", FLOAT, layer([1, 64, 250], [64, 32, 16], strides=[8]), "1-D")
row("MatMul Gemm", FLOATS, layer([128, 384], [384, 768]), "128 rows")
row("MatMul", FLOATS, layer([1, 1024], [1024, 4096]), "1 row")
row(
    "MatMul", FLOATS, lambda m: m.finish([m.input([6, 128, 64]), m.input([6, 64, 128])]), "computed"
)
row("Einsum", FLOAT, lambda m: m.finish([m.input([128, 6, 64])] * 2, equation="qhd,khd->hqk"))
row("LSTM", FLOATS, layer([100, 1, 128], [1, 512, 128], [1, 512, 128], hidden_size=128))
row("GRU", FLOAT, layer([100, 1, 128], [1, 384, 128], [1, 384, 128], hidden_size=128))
row("RNN", FLOAT, layer([100, 1, 128], [1, 128, 128], [1, 128, 128], hidden_size=128))
row("MaxPool AveragePool", FLOATS, on(IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
row("MaxPool", FLOAT, on([1, 128, 20, 20], kernel_shape=[5, 5], pads=[2] * 4), "5x5")
row("MaxPool", FLOAT, on(IMAGE, kernel_shape=[2, 2], strides=[2, 2], count=2), "with indices")
row("MaxPool AveragePool", FLOAT, on(SIGNAL, kernel_shape=[4], strides=[4]), "1-D")
row("LpPool", FLOAT, on(IMAGE, kernel_shape=[2, 2], strides=[2, 2]))
row("GlobalAveragePool GlobalMaxPool", FLOAT, on(IMAGE))


def resize(shape: Shape, result: Shape, **attributes: Any) -> Builder:
    return lambda m: m.finish([m.input(shape), "", "", m.constant(result)], **attributes)


def sample(**attributes: Any) -> Builder:
    grid = (1, 56, 56, 2)
    return lambda m: m.finish([m.input(IMAGE), m.input(grid, span=(-1.1, 1.1))], **attributes)


def align(**attributes: Any) -> Builder:
    def build(m: Model) -> None:
        corners = m.draw(m.dtype, [100, 2], (0, 30))
        boxes = np.hstack([corners, corners + m.draw(m.dtype, [100, 2], (4, 25))])
        inputs = [m.input([1, 256, 56, 56]), m.fed(boxes), m.fed(np.zeros(100, "int64"))]
        m.finish(inputs, output_height=7, output_width=7, **attributes)

    return build


def suppression(m: Model) -> None:
    inputs = [m.input([1, 8400, 4], span=(0, 1)), m.input([1, 10, 8400], span=(0, 1))]
    m.finish([*inputs, m.constant([100]), m.constant([0.5], FLOAT), m.constant([0.9], FLOAT)])


PHOTO = (1, 3, 480, 640)
row("Resize", "float32 float16 uint8", resize(SMALL_IMAGE, IMAGE, mode="nearest"), "nearest")
row("Resize", FLOATS, resize(SMALL_IMAGE, IMAGE, mode="linear"), "linear")
row("Resize", FLOAT, resize([1, 21, 33, 33], [1, 21, 257, 257], mode="linear"), "linear, classes")
row("Resize", FLOAT, resize(SMALL_IMAGE, IMAGE, mode="cubic"), "cubic")
row("Resize", FLOAT, resize(PHOTO, [1, 3, 224, 224], mode="linear", antialias=1), "antialiased")
row("Resize", FLOAT, resize(SIGNAL, [1, 64, 4000], mode="linear"), "1-D linear")
row("Resize", FLOAT, resize(SIGNAL, [1, 64, 4000], mode="nearest"), "1-D nearest")
row("Resize", FLOAT, resize([1, 8, 16, 16, 16], [1, 8, 32, 32, 32], mode="linear"), "3-D linear")
row("GridSample", FLOAT, sample(mode="linear"), "linear")
row("GridSample", FLOAT, sample(mode="linear", padding_mode="border", align_corners=1), "border")
row("GridSample", FLOAT, sample(mode="nearest"), "nearest")
row("GridSample", FLOAT, sample(mode="cubic"), "cubic")
row("RoiAlign", FLOAT, align(sampling_ratio=2), "2 samples")
row("RoiAlign", FLOAT, align(sampling_ratio=0), "adaptive")
row("NonMaxSuppression", FLOAT, suppression)
row("AffineGrid", FLOAT, on([1, 2, 3], [1, 3, 224, 224]))
row("STFT", FLOAT, lambda m: m.finish([m.input([1, 16_000, 1]), m.constant(160), m.weights(400)]))
row("DFT", FLOAT, on([98, 512, 1], onesided=1))


def indexed(shape: Shape, indices: Shape, *more: Shape, **attributes: Any) -> Builder:
    span = (0, shape[attributes.get("axis", 0)])
    return lambda m: m.finish(
        [m.input(shape), m.input(indices, "int64", span), *map(m.input, more)], **attributes
    )


BORDER = [0, 0, 1, 1] * 2
row("Reshape", FLOAT, on(IMAGE, [64, -1]))
row("Transpose", FLOATS, on(IMAGE, perm=[0, 2, 3, 1]))
row("Transpose", FLOAT, on([1, 128, 6, 64], perm=[0, 2, 3, 1]), "heads")
row("Concat", FLOAT, pair(axis=1))
row("Split", FLOAT, on([128, 1152], axis=1, num_outputs=3, count=3))
row("Slice", FLOAT, on(IMAGE, [0, 0], [56, 56], [2, 3], [2, 2]), "every other")
row("Slice", FLOAT, on(TOKENS, [-1], [-1000], [2], [-1]), "reversed")
row("Pad", FLOAT, on(IMAGE, BORDER))
row("Pad", FLOAT, on(IMAGE, BORDER, mode="reflect"), "reflect")
row("Pad", FLOAT, on(IMAGE, BORDER, mode="edge"), "edge")
row("Expand", "float32 bool", on([1, 1, 1, 128], SCORES))
row("Tile", FLOAT, on([1, 64, 1, 1], [1, 1, 56, 56]))
row("DepthToSpace", FLOAT, on(IMAGE, blocksize=2, mode="CRD"))
row("SpaceToDepth", FLOAT, on(IMAGE, blocksize=2))
row("Trilu", "float32 bool", on([512, 512]))
row("Gather", FLOAT, indexed([4000, 384], [1, 128]))
row("Gather", FLOAT, indexed(TOKENS, [384], axis=2), "last axis")
row("GatherElements", FLOAT, indexed(TOKENS, TOKENS, axis=2))
row("GatherND", FLOAT, indexed([56, 56, 64], [3136, 2]))
row("ScatterElements", FLOAT, indexed(TOKENS, TOKENS, TOKENS, axis=2, reduction="add"))
row("ScatterND", FLOAT, indexed([3136, 64], [512, 1], [512, 64], reduction="add"))
row(
    "OneHot",
    "int64",
    lambda m: m.finish([m.input([512]), m.constant(256), m.constant([0, 1], FLOAT)]),
)
row("NonZero", "bool", on([128, 384]))
row("Compress", FLOAT, lambda m: m.finish([m.input([8400, 84]), m.input([8400], "bool")], axis=0))


def quantized_layer(shape: Shape, weights: Shape, **attributes: Any) -> Builder:
    def build(m: Model) -> None:
        filters = [m.weights(*weights, dtype="int8"), *m.steps("int8")]
        m.finish([m.input(shape), *m.steps(), *filters, *m.steps()], **attributes)

    return build


row("QuantizeLinear", "int8 uint8 int16", lambda m: m.finish([m.input(IMAGE, FLOAT), *m.steps()]))
row("DequantizeLinear", "int8 uint8 int16", lambda m: m.finish([m.input(IMAGE), *m.steps()]))
row("DynamicQuantizeLinear", FLOAT, on(TOKENS, count=3))
row("QLinearConv", "uint8", quantized_layer(IMAGE, [64, 64, 3, 3]))
row("QLinearMatMul", "uint8", quantized_layer([128, 384], [384, 768]))
row(
    "MatMulInteger",
    "uint8",
    lambda m: m.finish([m.input([128, 384]), m.weights(384, 768, dtype="int8")]),
)
row("ConvInteger", "uint8", layer(IMAGE, [64, 64, 3, 3]))


def write(operator: str, dtype: str, build: Builder) -> tuple[bytes, Inputs]:
    model = Model(operator, dtype)
    build(model)
    opsets = [helper.make_opsetid("", 21)]
    proto = helper.make_model(model.graph, opset_imports=opsets, ir_version=10)
    return proto.SerializeToString(), model.inputs


def cases() -> Iterator[Case]:
    for operators, dtypes, mode, build in _ROWS:
        for operator in operators.split():
            for dtype in dtypes.split():
                form = f"{dtype}, {mode}" if mode else dtype
                yield Case(operator, form, partial(write, operator, dtype, build))
