"""Seeded ONNX graphs over [batch, length, channels], built from the layers of sequence models."""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CHANNELS = 16
TO_END = 2**62


class Writer:
    """Each method adds to the graph, and returns the name of a result."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.rounds_to_integers = False

    def name(self, value: str | np.ndarray | list[int] | int) -> str:
        if isinstance(value, str):
            return value
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def several(self, count: int, kind: str, *inputs: object, **attributes: object) -> list[str]:
        outputs = [f"t{len(self.nodes)}_{i}" for i in range(count)]
        self.nodes.append(helper.make_node(kind, map(self.name, inputs), outputs, **attributes))
        return outputs

    def op(self, kind: str, *inputs: object, **attributes: object) -> str:
        return self.several(1, kind, *inputs, **attributes)[0]

    def noise(self, *shape: int, scale: float = 0.25) -> np.ndarray:
        return self.rng.normal(0, scale, shape).astype(np.float32)

    def pick(self, *choices: object) -> object:
        return choices[self.rng.integers(len(choices))]

    def dimension(self, x: str, axis: int) -> str:
        return self.op("Gather", self.op("Shape", x), [axis])

    def positions(self, x: str) -> str:
        return self.op("Range", 0, self.op("Squeeze", self.dimension(x, 1)), 1)

    def channels_first(self, x: str, layer: Callable[[str], str]) -> str:
        return self.op("Transpose", layer(self.op("Transpose", x, perm=[0, 2, 1])), perm=[0, 2, 1])


def dense(w: Writer, x: str) -> str:
    product = w.op("Add", w.op("MatMul", x, w.noise(CHANNELS, CHANNELS)), w.noise(CHANNELS))
    return w.op(w.pick("Relu", "Tanh", "Sigmoid", "Erf"), product)


def quantized_dense(w: Writer, x: str) -> str:
    w.rounds_to_integers = True
    values, scale, zero = w.several(3, "DynamicQuantizeLinear", x)
    weights = w.rng.integers(-60, 60, (CHANNELS, CHANNELS), np.int8)
    sums = w.op("Cast", w.op("MatMulInteger", values, weights, zero), to=TensorProto.FLOAT)
    return w.op("Mul", sums, w.op("Mul", scale, np.array(0.01, np.float32)))


def residual(w: Writer, x: str) -> str:
    return w.op(w.pick("Add", "Mul", "Max"), x, w.pick(dense, attention, norm)(w, x))


def norm(w: Writer, x: str) -> str:
    return w.op("LayerNormalization", x, w.noise(CHANNELS), w.noise(CHANNELS), epsilon=0.1)


def along_length(w: Writer, x: str) -> str:
    kind = w.pick("Softmax", "CumSum", "ReduceMean", "ReduceMax")
    if kind.startswith("Reduce"):
        return w.op("Sub", x, w.op(kind, x, axes=[1]))
    return w.op(kind, x, axis=1) if kind == "Softmax" else w.op("Tanh", w.op(kind, x, 1))


def convolution(w: Writer, x: str) -> str:
    size, groups = w.pick(1, 3, 5), w.pick(1, CHANNELS)
    padding = w.pick({"pads": [size // 2] * 2}, {"auto_pad": "SAME_UPPER"}, {})
    operands = w.noise(CHANNELS, CHANNELS // groups, size, scale=0.15), w.noise(CHANNELS)
    settings = {"group": groups, "strides": [w.pick(1, 2)], **padding}
    return w.channels_first(x, lambda y: w.op("Conv", y, *operands, **settings))


def convolution_over_batch(w: Writer, x: str) -> str:
    image = w.op("Unsqueeze", w.op("Transpose", x, perm=[2, 0, 1]), [0])
    image = w.op("Conv", image, w.noise(CHANNELS, CHANNELS, 3, 3, scale=0.1), pads=[1] * 4)
    return w.op("Transpose", w.op("Squeeze", image, [0]), perm=[1, 2, 0])


def upsample(w: Writer, x: str) -> str:
    if w.pick(False, True):
        weights = w.noise(CHANNELS, CHANNELS, 4, scale=0.15)
        return w.channels_first(x, lambda y: w.op("ConvTranspose", y, weights, strides=[2]))
    scales, mode = np.float32([1, 1, 1.5]), w.pick("nearest", "linear")
    return w.channels_first(x, lambda y: w.op("Resize", y, "", scales, mode=mode))


def pool(w: Writer, x: str) -> str:
    kind, settings = w.pick("MaxPool", "AveragePool"), {"pads": [1, 1], "strides": [2]}
    return w.channels_first(x, lambda y: w.op(kind, y, kernel_shape=[3], **settings))


def attention(w: Writer, x: str) -> str:
    leading = w.dimension(x, 0), w.dimension(x, 1)

    def reshape(y: str, *trailing: int) -> str:
        return w.op("Reshape", y, w.op("Concat", *leading, list(trailing), axis=0), allowzero=1)

    def heads(*order: int) -> str:
        projected = w.op("MatMul", x, w.noise(CHANNELS, CHANNELS))
        return w.op("Transpose", reshape(projected, 2, CHANNELS // 2), perm=order)

    scores = w.op("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1))
    scores = w.op("Mul", scores, np.array(0.35, np.float32))
    if w.pick(False, True):
        is_past = w.op("LessOrEqual", w.positions(x), w.op("Unsqueeze", w.positions(x), [1]))
        mask = w.op("Where", is_past, np.zeros((), np.float32), np.array(-np.inf, np.float32))
        scores = w.op("Add", scores, mask)
    weights = w.op("Softmax", scores, axis=-1)
    if w.pick(False, True):
        weights = w.op("Where", w.op("IsNaN", weights), np.zeros((), np.float32), weights)
    mixed = w.op("MatMul", weights, heads(0, 2, 1, 3))
    return reshape(w.op("Transpose", mixed, perm=[0, 2, 1, 3]), CHANNELS)


def position_signal(w: Writer, x: str) -> str:
    steps = w.op("Cast", w.op("Unsqueeze", w.positions(x), [1]), to=TensorProto.FLOAT)
    return w.op("Add", x, w.op("Sin", w.op("Mul", steps, w.noise(CHANNELS))))


def cut(w: Writer, x: str) -> str:
    half = w.op("Div", w.dimension(x, 1), [2])
    start, end, step = w.pick(
        ([1], [TO_END], [1]), ([0], [TO_END], [2]), ([-1], [-TO_END], [-1]), (half, [40], [1])
    )
    return w.op("Slice", x, start, end, [1], step)


def lengthen(w: Writer, x: str) -> str:
    kind = w.pick("Concat", "Pad", "Tile")
    if kind == "Concat":
        return w.op(kind, x, cut(w, dense(w, x)), axis=1)
    return w.op(kind, x, [0, 2, 0, 0, 1, 0] if kind == "Pad" else [1, 2, 1])


def merge_batch(w: Writer, x: str) -> str:
    return w.op("Reshape", x, [1, -1, CHANNELS])


def keep_some(w: Writer, x: str) -> str:
    """The length then depends on the data."""
    sums = w.op("ReduceSum", x, [0, 2], keepdims=0)
    return w.op("Compress", x, w.op("Greater", sums, np.array(0.3, np.float32)), axis=1)


def lstm(w: Writer, x: str) -> str:
    weights = (w.noise(1, 4 * CHANNELS, CHANNELS) for _ in range(2))
    steps = w.op("LSTM", w.op("Transpose", x, perm=[1, 0, 2]), *weights, hidden_size=CHANNELS)
    return w.op("Transpose", w.op("Squeeze", steps, [1]), perm=[1, 0, 2])


def branch_on_length(w: Writer, x: str) -> str:
    def branch(kind: str, *inputs: str, **attributes: int) -> onnx.GraphProto:
        result = helper.make_tensor_value_info(f"{x}_{kind}", TensorProto.FLOAT, [None] * 3)
        node = helper.make_node(kind, inputs, [result.name], **attributes)
        return helper.make_graph([node], kind, [], [result])

    is_short = w.op("Less", w.dimension(x, 1), [5])
    return w.op(
        "If", is_short, then_branch=branch("Concat", x, x, axis=1), else_branch=branch("Neg", x)
    )


LAYERS = (
    *(dense, quantized_dense, residual, norm, along_length, convolution, convolution_over_batch),
    *(upsample, pool, attention, position_signal, cut, lengthen, merge_batch, keep_some, lstm),
    branch_on_length,
)


def random_graph(seed: int) -> tuple[onnx.ModelProto, bool]:
    """A model of one input, "x", and whether it rounds to integers, where runtimes may differ."""
    w = Writer(seed)
    results = ["x"]
    for _ in range(w.rng.integers(2, 7)):
        results.append(w.pick(*LAYERS)(w, results[-1]))
    outputs = dict.fromkeys([results[-1], w.pick(*results[1:])])
    graph = helper.make_graph(
        w.nodes,
        "random",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", "length", CHANNELS])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        w.weights,
    )
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), w.rounds_to_integers
