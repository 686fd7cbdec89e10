"""Random single layers, for what the onnx package's node tests leave out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

T = TypeVar("T")


@dataclass
class Layer:
    """One node. Its first input is the model's, with free dimensions, and the rest are weights."""

    type: str
    shapes: Sequence[Sequence[int]]  # Of the first input, one for each run.
    weights: Sequence[np.ndarray | None] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 21
    domain: str = ""

    def model(self) -> onnx.ModelProto:
        names = ["" if value is None else f"w{i}" for i, value in enumerate(self.weights)]
        results = [f"y{i}" for i in range(self.outputs)]
        dimensions = [
            int(seen[0]) if len(set(seen)) == 1 else f"n{axis}"
            for axis, seen in enumerate(zip(*self.shapes, strict=True))
        ]
        graph = helper.make_graph(
            [
                helper.make_node(
                    self.type, ["x", *names], results, domain=self.domain, **self.attributes
                )
            ],
            "layer",
            [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, dimensions)],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [
                numpy_helper.from_array(value, name)
                for name, value in zip(names, self.weights, strict=True)
                if value is not None
            ],
        )
        imports = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)


class Dice:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def number(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def numbers(self, count: int, low: int, high: int) -> list[int]:
        return [self.number(low, high) for _ in range(count)]

    def pick(self, *choices: T) -> T:
        return choices[self.number(0, len(choices) - 1)]

    def values(self, *shape: int) -> np.ndarray:
        return self.rng.uniform(-0.5, 0.5, shape).astype(np.float32)

    def maybe(self, *shape: int) -> np.ndarray | None:
        return self.pick(None, self.values(*shape))

    def images(self, channels: int, least: Sequence[int]) -> list[list[int]]:
        """Two shapes, whose batch and spatial dimensions mostly differ."""
        return [
            [self.number(1, 2), channels, *(n + self.number(0, 6) for n in least)] for _ in range(2)
        ]


GENERATORS: dict[str, Callable[[Dice], Layer]] = {}


def generator(function: Callable[[Dice], Layer]) -> Callable[[Dice], Layer]:
    GENERATORS[function.__name__] = function
    return function


def sliding(dice: Dice, kernel: list[int], *, dilates: bool = True) -> tuple[dict, list[int]]:
    """A window's attributes and its dimensions. ONNX Runtime has no dilated automatic padding."""
    rank = len(kernel)
    attributes: dict[str, Any] = {"strides": [dice.number(1, min(3, k + 1)) for k in kernel]}
    dilations = [1] * rank
    if dice.number(0, 2) == 0:
        attributes["auto_pad"] = dice.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        attributes["strides"] = [dice.number(1, k) for k in kernel]
    else:
        attributes["pads"] = [dice.number(0, k - 1) for k in kernel * 2]
        if dilates and dice.number(0, 1):
            dilations = attributes["dilations"] = dice.numbers(rank, 1, 2)
    return attributes, [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]


@generator
def conv(dice: Dice) -> Layer:
    kernel = dice.numbers(dice.pick(1, 2, 2, 2, 3), 1, 4)
    attributes, dimensions = sliding(dice, kernel)
    if "pads" in attributes and dice.number(0, 3) == 0:
        attributes["pads"] = dice.numbers(2 * len(kernel), 0, 5)
    groups, depth, multiplier = dice.pick(1, 1, 2, 9), dice.pick(1, 3, 8), dice.pick(1, 2, 5)
    weights = [dice.values(groups * multiplier, depth, *kernel), dice.maybe(groups * multiplier)]
    return Layer(
        "Conv", dice.images(groups * depth, dimensions), weights, attributes | {"group": groups}
    )


@generator
def conv_transpose(dice: Dice) -> Layer:
    kernel = dice.numbers(dice.pick(1, 2, 2, 2, 3), 1, 4)
    attributes, dimensions = sliding(dice, kernel)
    if "pads" in attributes:
        attributes["output_padding"] = [dice.number(0, s - 1) for s in attributes["strides"]]
    groups, depth, multiplier = dice.pick(1, 1, 3), dice.pick(1, 4), dice.pick(1, 5)
    weights = [dice.values(groups * depth, multiplier, *kernel), dice.maybe(groups * multiplier)]
    shapes = dice.images(groups * depth, dimensions)
    return Layer("ConvTranspose", shapes, weights, attributes | {"group": groups})


@generator
def conv_to_few_channels(dice: Dice) -> Layer:
    """The last layer of a vocoder or a segmenter, whose kernel has its vectors along the sums."""
    kernel = dice.numbers(dice.pick(1, 2), 1, 3)
    attributes, dimensions = sliding(dice, kernel)
    depth, count = dice.number(30, 70), dice.number(1, 6)
    weights = [dice.values(count, depth, *kernel) / 8, dice.maybe(count)]
    return Layer("Conv", dice.images(depth, dimensions), weights, attributes)


@generator
def conv_transpose_of_a_long_row(dice: Dice) -> Layer:
    stride, kernel = dice.number(1, 8), dice.number(1, 16)
    attributes = {"strides": [stride], "pads": dice.numbers(2, 0, kernel // 2)}
    shapes = [[dice.number(1, 2), 3, dice.number(230, 800)] for _ in range(2)]
    return Layer("ConvTranspose", shapes, [dice.values(3, 5, kernel), dice.maybe(5)], attributes)


@generator
def conv_transpose_to_a_size(dice: Dice) -> Layer:
    stride, kernel, length = dice.number(1, 3), dice.number(4, 6), dice.number(2, 6)
    size = (length - 1) * stride + kernel - dice.number(0, 3)
    attributes = {"strides": [stride, 1], "output_shape": [size, 5]}
    attributes |= dice.pick({}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"})
    shapes = [[1, 2, length, 5], [2, 2, length + dice.number(0, 1), 5]]
    weights = [dice.values(2, 3, kernel, 2), dice.values(3)]
    return Layer("ConvTranspose", shapes, weights, attributes)


def pool(dice: Dice, name: str, **more: int) -> Layer:
    kernel = dice.numbers(dice.pick(1, 2, 2, 2, 3), 1, 4)
    attributes, dimensions = sliding(dice, kernel)
    if "pads" in attributes:
        attributes["ceil_mode"] = dice.number(0, 1)
    shapes = dice.images(dice.pick(1, 9), dimensions)
    return Layer(name, shapes, [], attributes | more | {"kernel_shape": kernel}, opset=22)


@generator
def max_pool(dice: Dice) -> Layer:
    layer = pool(dice, "MaxPool", storage_order=dice.number(0, 1))
    layer.outputs = dice.pick(1, 1, 2)
    return layer


@generator
def average_pool(dice: Dice) -> Layer:
    layer = pool(dice, "AveragePool", count_include_pad=dice.number(0, 1))
    if layer.attributes["count_include_pad"] and "dilations" in layer.attributes:
        layer.attributes["ceil_mode"] = 0  # With it, the pool is refused.
    return layer


@generator
def lp_pool(dice: Dice) -> Layer:
    return pool(dice, "LpPool", p=dice.number(1, 3))


@generator
def resize(dice: Dice) -> Layer:
    mode = dice.pick("nearest", "nearest", "linear", "linear", "cubic")
    maps = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    attributes = {"mode": mode, "coordinate_transformation_mode": dice.pick(*maps)}
    if mode == "nearest":
        rules = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        attributes["nearest_mode"] = dice.pick(*rules)
    shapes = dice.images(dice.pick(1, 5), [4, 4])
    if dice.number(0, 1):
        scales = [1, 1, dice.pick(0.5, 1.5, 2, 3), dice.pick(0.6, 1, 2, 7)]
        return Layer("Resize", shapes, [None, np.float32(scales)], attributes)
    sizes = np.int64([dice.number(1, 3), dice.number(11, 25)])
    return Layer("Resize", shapes, [None, None, sizes], attributes | {"axes": [2, 3]})


@generator
def old_resize(dice: Dice) -> Layer:
    name, opset = dice.pick(("Upsample", 9), ("Resize", 10))
    scales = np.float32([1, 1, dice.pick(1.5, 2, 3), dice.pick(1, 2) if opset == 9 else 0.6])
    attributes = {"mode": dice.pick("nearest", "linear")}
    return Layer(name, dice.images(3, [4, 4]), [scales], attributes, opset=opset)


@generator
def grid_sample(dice: Dice) -> Layer:
    attributes = {
        "mode": dice.pick("linear", "nearest", "cubic"),
        "padding_mode": dice.pick("zeros", "border", "reflection"),
        "align_corners": dice.number(0, 1),
    }
    shapes = [[2, 3, *dice.numbers(2, 2, 6)] for _ in range(2)]
    return Layer("GridSample", shapes, [dice.values(2, 4, 5, 2) * 6], attributes)


@generator
def roi_align(dice: Dice) -> Layer:
    corners = dice.values(3, 2) * 8 + 3
    regions = np.hstack([corners, corners + (dice.values(3, 2) + 0.5) * 12])
    attributes = {
        "coordinate_transformation_mode": dice.pick("half_pixel", "output_half_pixel"),
        "output_height": dice.number(1, 3),
        "output_width": dice.number(1, 3),
        "sampling_ratio": dice.number(0, 2),
        "spatial_scale": dice.pick(0.5, 1.0),
    }
    shapes = [[2, 3, *dice.numbers(2, 5, 12)] for _ in range(2)]
    return Layer("RoiAlign", shapes, [regions, np.int64([1, 0, 1])], attributes, opset=16)


@generator
def mat_mul(dice: Dice) -> Layer:
    depth, columns = dice.number(1, 20), dice.number(1, 20)
    right = dice.pick([depth], [depth, columns], [3, depth, columns], [2, 1, depth, columns])
    batch = dice.pick([], [3], [1, 3])
    return Layer("MatMul", [[*batch, rows, depth] for rows in (1, 7)], [dice.values(*right)])


@generator
def gemm(dice: Dice) -> Layer:
    flip_left, flip_right = dice.numbers(2, 0, 1)
    attributes = {"transA": flip_left, "transB": flip_right}
    attributes |= dice.pick({}, {"alpha": 0.5}, {"beta": 2.0}, {"alpha": -1.0, "beta": 0.25})
    bias = dice.pick(None, dice.values(6), dice.values(1, 6), dice.values(1))
    weights = [dice.values(6, 9) if flip_right else dice.values(9, 6), bias]
    return Layer("Gemm", [[9, n] if flip_left else [n, 9] for n in (1, 6)], weights, attributes)


@generator
def einsum(dice: Dice) -> Layer:
    equation = dice.pick(
        "bij,jk->bik", "bhqd,hkd->bhqk", "bij,kj", "b...d,ed->b...e", "bii,i->b", "bi,j->bji",
        "bchw,nc->bnhw", "bi,ij,jk->kb", "bij,ij->bij", "...ij,jk", "bij,k->",
    )  # fmt: skip
    dimensions = {label: dice.number(2, 4) for label in "cdehijknqw."}
    first, *others = equation.split("->")[0].replace("...", ".").split(",")
    shapes = [[(dimensions | {"b": batch})[label] for label in first] for batch in (1, 3)]
    weights = [dice.values(*(dimensions[label] for label in term)) for term in others]
    return Layer("Einsum", shapes, weights, {"equation": equation})


@generator
def normalization(dice: Dice) -> Layer:
    shapes = dice.images(6, dice.pick([3], [2, 2], [2, 1, 2]))
    scale, bias, mean = (dice.values(6) for _ in range(3))
    return dice.pick(
        Layer("BatchNormalization", shapes, [scale, bias, mean, dice.values(6) + 1]),
        Layer("InstanceNormalization", shapes, [scale, bias]),
        Layer("GroupNormalization", shapes, [scale, bias], {"num_groups": 3}),
        Layer("LayerNormalization", [[1, 5, 6], [3, 2, 6]], [scale, bias], outputs=3),
        Layer("LayerNormalization", [[1, 5, 6], [3, 5, 6]], [dice.values(5, 6)], {"axis": 1}),
        Layer("RMSNormalization", [[1, 5, 6], [3, 2, 6]], [scale], opset=23),
        Layer("LpNormalization", shapes, [], {"axis": 1, "p": dice.number(1, 2)}),
        Layer("LRN", dice.images(6, [2, 2]), [], {"size": 3, "alpha": 0.3}),
    )


@generator
def softmax(dice: Dice) -> Layer:
    name, opset = dice.pick("Softmax", "LogSoftmax", "Hardmax"), dice.pick(11, 13)
    return Layer(name, dice.images(3, [2, 2]), [], {"axis": dice.number(-4, 3)}, opset=opset)


@generator
def recurrent(dice: Dice) -> Layer:
    name, gates, functions = dice.pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction = dice.pick("forward", "reverse", "bidirectional")
    count, cells, batch = 2 if direction == "bidirectional" else 1, dice.number(1, 9), 3
    attributes: dict[str, Any] = {"direction": direction, "hidden_size": cells}
    attributes |= dice.pick({}, {}, {"clip": 0.3})
    if dice.number(0, 3) == 0:
        choices = ("Relu", "Tanh", "Sigmoid", "Softsign")
        attributes["activations"] = [dice.pick(*choices) for _ in range(functions * count)]
    weights = [
        dice.values(count, gates * cells, 5),
        dice.values(count, gates * cells, cells),
        dice.maybe(count, 2 * gates * cells),
        dice.pick(None, None, np.int32(dice.numbers(batch, 1, 4))),
        dice.maybe(count, batch, cells),
    ]
    if name == "GRU":
        attributes["linear_before_reset"] = dice.number(0, 1)
    if name == "LSTM":
        attributes["input_forget"] = dice.pick(0, 0, 0, 1)
        weights += [dice.maybe(count, batch, cells), dice.maybe(count, 3 * cells)]
    shapes = [[steps, batch, 5] for steps in (4, 7)]
    return Layer(name, shapes, weights, attributes, outputs=3 if name == "LSTM" else 2)


@generator
def spectrum(dice: Dice) -> Layer:
    """Powers of two, since ONNX Runtime is less accurate at other lengths."""
    length = np.array(dice.pick(1, 4, 8, 16))
    one_sided = {"onesided": dice.number(0, 1)}
    signals = [[1, 16, 1], [2, 21, 1]]
    return dice.pick(
        Layer("DFT", signals, [length], one_sided, opset=17),
        Layer("DFT", [[1, 8, 2], [2, 16, 2]], [], {"inverse": dice.number(0, 1)}, opset=17),
        Layer("STFT", signals, [np.array(3), dice.values(int(length))], one_sided),
    )


@generator
def blocked_weights(dice: Dice) -> Layer:
    bits, depth, blocks = dice.pick(4, 8), dice.pick(40, 48), 3

    def stored(*shape: int) -> np.ndarray:
        return dice.rng.integers(0, 256, shape, np.uint8)

    zero_points = dice.pick(None, stored(5, 2 if bits == 4 else blocks))
    weights = [stored(5, blocks, 2 * bits), dice.values(5, blocks) / 2**bits, zero_points]
    attributes = {"K": depth, "N": 5, "bits": bits, "block_size": 16, "accuracy_level": 1}
    shapes = [[1, 1, depth], [2, 3, depth]]
    return Layer("MatMulNBits", shapes, weights, attributes, domain="com.microsoft")


@generator
def fused(dice: Dice) -> Layer:
    rows, images = [[2, 1, 8], [2, 5, 8]], dice.images(3, [3, 3])
    scale, bias, matrix, values = dice.values(8), dice.values(8), dice.values(8, 8), dice.values
    activation = dice.pick(
        {"activation": "Relu"},
        {"activation": "Clip", "activation_params": [-0.1, 0.2]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    )
    heads = {"num_heads": 2, "unidirectional": dice.number(0, 1)}
    mask = dice.pick(None, np.int32([3, 5]), np.int32([[1, 1, 1, 0, 0], [1, 0, 1, 1, 1]]))
    layer = dice.pick(
        Layer(dice.pick("BiasGelu", "FastGelu"), rows, [bias]),
        Layer(dice.pick("Gelu", "QuickGelu"), rows),
        Layer("FusedConv", images, [values(4, 3, 3, 3), values(4)], activation),
        Layer("FusedGemm", [[1, 8], [3, 8]], [matrix, bias], {"activation": "Relu"}),
        Layer("FusedMatMul", rows, [matrix], {"alpha": 0.5, "transB": 1}),
        Layer("SkipLayerNormalization", rows[1:], [values(2, 5, 8), scale, bias, values(8)]),
        Layer("SkipSimplifiedLayerNormalization", rows[1:], [values(2, 5, 8), scale]),
        Layer("Attention", rows[1:], [values(8, 24), values(24), mask], heads),
        Layer("MultiHeadAttention", rows[1:], [*values(2, 2, 5, 8), values(24), mask], heads),
    )
    layer.domain = "com.microsoft"
    return layer
