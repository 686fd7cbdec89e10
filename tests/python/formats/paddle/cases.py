"""Operators in the forms that Paddle gives them, each with its result in NumPy.

A case gets a writer, its one input, and a value for that. The file leaves batch, height and width
free, so a case must write the same model whatever the value.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from formats.paddle.writer import Setting, Variable, Writer

DECLARED = (-1, 4, -1, -1)
SHAPES = [(2, 4, 5, 7), (1, 4, 8, 6)]

Results = Iterator[tuple[Variable, np.ndarray]]
Case = Callable[[Writer, Variable, np.ndarray], Results]
# By name, and whether it is written as JSON.
CASES: dict[tuple[str, bool], Case] = {}


def protobuf_case(function: Case) -> Case:
    CASES[function.__name__, False] = function
    return function


def case(function: Case) -> Case:
    CASES[function.__name__, True] = function
    return protobuf_case(function)


def sample(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).uniform(-2, 2, shape).astype(np.float32)


def build(
    key: tuple[str, bool], value: np.ndarray, declared: tuple | None = None, **options: bool
) -> tuple[Writer, list]:
    model = Writer(is_json=key[1], **options)
    results = list(CASES[key](model, model.input(declared or DECLARED), value))
    model.outputs = [variable for variable, _ in results]
    return model, [expected for _, expected in results]


def sigmoid(v: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-v))


def windows(v: np.ndarray, size: tuple, strides: tuple, pads: tuple, fill: float) -> np.ndarray:
    padded = np.pad(v, [(0, 0), (0, 0), pads[:2], pads[2:]], constant_values=fill)
    return sliding_window_view(padded, size, (2, 3))[:, :, :: strides[0], :: strides[1]]


def dimension_of(m: Writer, x: Variable, axis: int) -> Variable:
    shape = m.op("shape", {"Input": x}, dtype="int32")
    cut = {"Input": shape, "starts": Setting([axis]), "ends": Setting([axis + 1])}
    return m.op("slice", cut, {"axes": [0], "decrease_axis": [0]}, dtype="int32")


@case
def activations(m: Writer, x: Variable, v: np.ndarray) -> Results:
    of_x, slopes = {"X": x}, sample(4)
    yield m.op("hard_swish|hardswish", of_x), v * np.clip(v + 3, 0, 6) / 6
    gate = {"slope": 0.4, "offset": 0.3}
    yield m.op("hard_sigmoid|hardsigmoid", of_x, gate), np.clip(0.4 * v + 0.3, 0, 1)
    yield m.op("swish", of_x), v * sigmoid(v)
    yield m.op("gelu", of_x), v * (1 + np.vectorize(math.erf)(v / math.sqrt(2))) / 2
    yield m.op("leaky_relu", of_x, {"alpha|negative_slope": 0.3}), np.maximum(v, 0.3 * v)
    prelu = m.op("prelu", {"X": x, "Alpha": slopes}, {"mode": "channel"})
    yield prelu, np.where(v > 0, v, v * slopes[:, None, None])
    yield m.op("softmax", of_x, {"axis": 1}), np.exp(v) / np.exp(v).sum(1, keepdims=True)


@case
def scaling(m: Writer, x: Variable, v: np.ndarray) -> Results:
    for after, expected in ((True, 3 * v + 2), (False, 3 * (v + 2))):
        attributes = {"bias": 2.0, "bias_after_scale": after}
        yield m.op("scale", {"X": x, "scale": Setting(3.0)}, attributes), expected
    for mode, expected in (("downgrade_in_infer", 0.75 * v), ("upscale_in_train", v)):
        inputs = {"X": x, "Seed": None, "dropout_prob": Setting(0.25)}
        yield m.op("dropout", inputs, {"dropout_implementation|mode": mode}), expected
    yield m.op("clip", {"X": x, "min": Setting(-math.inf), "max": Setting(0.5)}), np.minimum(v, 0.5)


@case
def convolutions(m: Writer, x: Variable, v: np.ndarray) -> Results:
    w, depthwise, spread = sample(3, 4, 3, 2), sample(4, 1, 3, 3), sample(4, 2, 2, 2)
    attributes = {"strides": [2, 1], "paddings": [0, 1, 2, 1]}
    expected = np.einsum("nchwij,mcij->nmhw", windows(v, (3, 2), (2, 1), (0, 1, 2, 1), 0), w)
    yield m.op("conv2d", {"Input": x, "Filter": w}, attributes, "Output"), expected

    # With SAME, Paddle drops the dilation.
    attributes = {"groups": 4, "padding_algorithm": "SAME", "dilations": [2, 2]}
    expected = (windows(v, (3, 3), (1, 1), (1, 1, 1, 1), 0) * depthwise[:, None]).sum((4, 5))
    inputs = {"Input": x, "Filter": depthwise}
    yield m.op("depthwise_conv2d", inputs, attributes, "Output"), expected

    n, _, height, width = v.shape
    expected = np.einsum("nchw,cmij->nmhiwj", v, spread).reshape(n, 2, 2 * height, 2 * width)
    inputs = {"Input": x, "Filter": spread, "output_size": Setting([])}
    yield m.op("conv2d_transpose", inputs, {"strides": [2, 2]}, "Output"), expected


@case
def pools(m: Writer, x: Variable, v: np.ndarray) -> Results:
    def pool(kind: str, size: list[int], **attributes: object) -> Variable:
        return m.op(
            "pool2d", {"X": x, "ksize": Setting(size)}, {"pooling_type": kind, **attributes}
        )

    sliding = {"strides": [2, 2], "paddings": [1, 1]}
    seen = windows(v, (3, 3), (2, 2), (1, 1, 1, 1), np.nan)
    yield pool("max", [3, 3], **sliding), np.nanmax(seen, (4, 5))
    yield pool("avg", [3, 3], **sliding), np.nanmean(seen, (4, 5))
    yield pool("avg", [3, 3], **sliding, exclusive=False), np.nansum(seen, (4, 5)) / 9
    seen = windows(v, (2, 2), (2, 2), (0, 1, 0, 1), np.nan)
    yield pool("avg", [2, 2], strides=[2, 2], ceil_mode=True), np.nanmean(seen, (4, 5))
    yield pool("max", [2, 2], global_pooling=True), v.max((2, 3), keepdims=True)
    width = v.shape[3]
    parts = [v[..., i * width // 4 : math.ceil((i + 1) * width / 4)] for i in range(4)]
    expected = np.concatenate([part.mean((2, 3), keepdims=True) for part in parts], 3)
    yield pool("avg", [1, 4], adaptive=True), expected


def resized(v: np.ndarray, size: tuple[int, int], source: Callable[..., np.ndarray]) -> np.ndarray:
    """Linear interpolation at `source(positions, input dimension, output dimension)`."""
    for axis, count in zip((2, 3), size, strict=True):
        places = source(np.arange(count), v.shape[axis], count)
        known = np.arange(v.shape[axis])
        v = np.apply_along_axis(lambda row, p=places, k=known: np.interp(p, k, row), axis, v)
    return v


@case
def resizing(m: Writer, x: Variable, v: np.ndarray) -> Results:
    def resize(method: str, sizes: list | None = None, **attributes: object) -> Variable:
        inputs = {"X": x, "OutSize": None, "SizeTensor": sizes, "Scale": None}
        return m.op(f"{method}_interp_v2|{method}_interp", inputs, attributes)

    height, width = v.shape[2:]
    yield resize("nearest", scale=[2.0, 3.0], align_corners=False), v.repeat(2, 2).repeat(3, 3)
    # In float32, 41 * (2 / 82) is just under 1.
    pair = m.op("slice", {"Input": x, "starts": Setting([0]), "ends": Setting([2])}, {"axes": [2]})
    attributes = {"out_h": 82, "out_w": 1, "align_corners": False}
    tall = m.op("nearest_interp_v2|nearest_interp", {"X": pair}, attributes)
    yield tall, v[:, :, :2, :1].repeat([42, 40], 2)
    yield resize("bilinear", scale=[1.05, 1.05], align_corners=False), v
    corners = resized(v, (4, 9), lambda i, n, count: i * (n - 1) / (count - 1))
    yield resize("bilinear", out_h=4, out_w=9, align_corners=True), corners
    stepped = resized(v, (int(height * 2.5), int(width * 2.5)), lambda i, *_: i / 2.5)
    yield resize("bilinear", scale=[2.5, 2.5], align_corners=False, align_mode=1), stepped
    swapped = [dimension_of(m, x, 3), dimension_of(m, x, 2)]
    centres = resized(v, (width, height), lambda i, n, count: (i + 0.5) * n / count - 0.5)
    yield resize("bilinear", swapped, align_corners=False, align_mode=0), centres


@case
def normalizations(m: Writer, x: Variable, v: np.ndarray) -> Results:
    mean, variance, scale, bias = (sample(4, 1, 1, seed=i) for i in range(4))
    given = {"Mean": mean, "Variance": variance**2, "Scale": scale, "Bias": bias}
    inputs = {"X": x} | {slot: array.ravel() for slot, array in given.items()}
    norm = m.op("batch_norm|batch_norm_", inputs, {"epsilon": 0.001, "is_test": True}, "Y")
    yield norm, (v - mean) / np.sqrt(variance**2 + 0.001) * scale + bias

    last = m.op("transpose2|transpose", {"X": x}, {"axis|perm": [0, 2, 3, 1]})
    inputs = {"X": last, "Scale": scale.ravel(), "Bias": bias.ravel()}
    standard = (v - v.mean(1, keepdims=True)) / np.sqrt(v.var(1, keepdims=True) + 0.01)
    norm = m.op("layer_norm", inputs, {"begin_norm_axis": 3, "epsilon": 0.01}, "Y")
    yield norm, (standard * scale + bias).transpose(0, 2, 3, 1)


@case
def shapes(m: Writer, x: Variable, v: np.ndarray) -> Results:
    n, _, height, width = v.shape
    yield m.op("reshape2|reshape", {"X": x, "shape": Setting([0, -1, 2])}), v.reshape(n, -1, 2)
    parts = [m.constant(np.int32(0)), dimension_of(m, x, 3), m.constant(np.int32(-1))]
    listed = m.op("stack", {"X": parts}, {"axis": 0}, "Y", "int32") if m.is_json else parts
    yield m.op("reshape2|reshape", {"X": x, "ShapeTensor": listed}), v.reshape(n, width, -1)
    flat = m.op("flatten_contiguous_range|flatten", {"X": x}, {"start_axis": 1, "stop_axis": 2})
    yield flat, v.reshape(n, 4 * height, width)
    declared = {"Out": Variable("wide", shape=(-1, 1, 1, 4, -1, -1, 1))}
    wide = m.op("unsqueeze2|unsqueeze", {"X": x, "axes": Setting([1, 1, -1])}, {}, declared)
    yield wide, v[:, None, None, ..., None]
    yield m.op("squeeze2|squeeze", {"X": wide, "axes": Setting([2, 3, -1])}), v[:, None]
    tiled = m.op("tile", {"X": x, "repeat_times": Setting([2, 1, 3])})
    yield tiled, np.tile(v, (2, 1, 3))


@case
def movement(m: Writer, x: Variable, v: np.ndarray) -> Results:
    cut = {"Input": x, "starts": Setting([-1, 1]), "ends": Setting([2**31 - 1, -1])}
    yield m.op("slice", cut, {"axes": [1, 3], "decrease_axis": [1]}), v[:, -1, :, 1:-1]
    cut = {"Input": x, "starts": Setting([4]), "ends": Setting([0]), "strides": Setting([-2])}
    yield m.op("strided_slice", cut, {"axes": [2]}), v[:, :, 4:0:-2]
    parts = [m.temporary(suffix=i) for i in "ab"]
    m.op("split", {"X": x, "sections": Setting([-1, 1]), "axis": Setting(1)}, {}, {"Out": parts})
    yield m.op("concat", {"X": parts[::-1], "axis": Setting(1)}), np.roll(v, 1, 1)
    padded = m.op(
        "pad", {"X": x, "pad_value": Setting(0.5)}, {"paddings": [0, 0, 1, 0, 0, 2, 3, 1]}
    )
    yield padded, np.pad(v, [(0, 0), (1, 0), (0, 2), (3, 1)], constant_values=0.5)


@case
def reductions(m: Writer, x: Variable, v: np.ndarray) -> Results:
    mean = m.op("reduce_mean|mean", {"X": x, "dim": Setting([1, -1])}, {"keep_dim|keepdim": True})
    yield mean, v.mean((1, 3), keepdims=True)
    # "sum" is another operator in each form.
    yield m.op("reduce_sum|sum", {"X": x, "dim": Setting([])}), v.sum()
    yield m.op("sum|add_n", {"X": [x, x, x]}), 3 * v
    attributes = {"dtype": m.dtype("int32")}
    yield m.op("arg_max|argmax", {"X": x, "axis": Setting(1)}, attributes), np.int32(v.argmax(1))


def lstm(steps: np.ndarray, w: np.ndarray, r: np.ndarray, *biases: np.ndarray) -> np.ndarray:
    hidden = cell = np.zeros((steps.shape[1], r.shape[1]))
    outputs = []
    for step in steps:
        i, f, g, o = np.split(step @ w.T + hidden @ r.T + sum(biases), 4, axis=1)
        cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
        hidden = sigmoid(o) * np.tanh(cell)
        outputs.append(hidden)
    return np.stack(outputs)


@case
def recurrent(m: Writer, x: Variable, v: np.ndarray) -> Results:
    rows = m.op("reduce_max|max", {"X": x, "dim": Setting([2])})
    steps = m.op("transpose2|transpose", {"X": rows}, {"axis|perm": [2, 0, 1]})
    attributes = {"shape": [2, -1, 3], "output_dim_idx": 1, "dtype": m.dtype("float32")}
    zeros = m.op("fill_constant_batch_size_like|full_batch_size_like", {"Input": x}, attributes)
    weights = [sample(12, width, seed=i) for i, width in enumerate((4, 3, 4, 3))]
    biases = [sample(12, seed=i) for i in range(4)]
    inputs = {"Input": steps, "PreState": [zeros, zeros], "WeightList": weights + biases}
    result = m.op("rnn", inputs, {"mode": "LSTM", "is_bidirec": True, "num_layers": 1})
    sequence = v.max(2).transpose(2, 0, 1)
    forward = lstm(sequence, *weights[:2], *biases[:2])
    backward = lstm(sequence[::-1], *weights[2:], *biases[2:])[::-1]
    yield result, np.concatenate([forward, backward], 2)


@protobuf_case
def first_arithmetic(m: Writer, x: Variable, v: np.ndarray) -> Results:
    """The forms of Paddle 1."""
    bias, w = sample(4), sample(4, 3)
    yield m.op("elementwise_add", {"X": x, "Y": bias}, {"axis": 1}), v + bias[:, None, None]
    yield m.op("elementwise_sub", {"X": bias, "Y": x}, {"axis": 1}), bias[:, None, None] - v
    row = m.op("reduce_max", {"X": x}, {"dim": [2, 3]})
    yield m.op("elementwise_mul", {"X": x, "Y": row}, {"axis": 0}), v * v.max((2, 3), keepdims=True)
    last = m.op("transpose2", {"X": x}, {"axis": [0, 2, 3, 1]})
    product = v.transpose(0, 2, 3, 1) @ w
    yield m.op("mul", {"X": last, "Y": w}, {"x_num_col_dims": 3}), product
    attributes = {"in_num_col_dims": 3, "activation_type": "relu"}
    dense = m.op("fc", {"Input": last, "W": w, "Bias": bias[:3]}, attributes)
    yield dense, np.maximum(product + bias[:3], 0)
    square = m.op("matmul", {"X": x, "Y": x}, {"transpose_Y": True, "alpha": 0.5})
    yield square, v @ v.swapaxes(2, 3) / 2
    attributes = {"threshold": 2.0, "scale": 4.0, "offset": 1.0}
    yield m.op("hard_swish", {"X": x}, attributes), v * np.clip(v + 1, 0, 2) / 4


@protobuf_case
def first_movement(m: Writer, x: Variable, v: np.ndarray) -> Results:
    n, _, height, width = v.shape
    # Unlike the second version, the first steps by the ratio of the sizes.
    stepped = resized(v, (int(height * 2.5), int(width * 2.5)), lambda i, n, count: i * n / count)
    yield m.op("bilinear_interp", {"X": x}, {"scale": 2.5, "align_corners": False}), stepped
    for mode, numpy_mode in (("edge", "edge"), ("reflect", "reflect")):
        padded = m.op("pad2d", {"X": x}, {"paddings": [1, 0, 2, 3], "mode": mode})
        yield padded, np.pad(v, [(0, 0), (0, 0), (1, 0), (2, 3)], numpy_mode)
    yield m.op("flatten2", {"X": x}, {"axis": 2}), v.reshape(4 * n, -1)
    yield m.op("shuffle_channel", {"X": x}, {"group": 2}), v[:, [0, 2, 1, 3]]
    # A number that a float32 cannot hold, and an attribute that a variable stands in for.
    attributes = {"shape": [1], "dtype": m.dtype("int64"), "value": 2.0**40}
    large = m.op("fill_constant", {}, attributes | {"str_value": str(2**40 + 1)}, dtype="int64")
    yield m.op("assign", {"X": large}, dtype="int64"), np.int64([2**40 + 1])
    yield m.op("reduce_min", {"X": x}, {"dim": m.constant(np.int64([2]))}), v.min(2)
    # It had no scalars.
    one = {"Out": Variable("one", shape=(1,))}
    yield m.op("reduce_max", {"X": x}, {"reduce_all": True}, one), v.max().reshape(1)


def small_network(is_json: bool, **options: bool) -> tuple[Writer, np.ndarray, list[np.ndarray]]:
    """A model, an input, and the result of each of its four operators."""
    m = Writer(is_json, **options)
    v, w, bias = sample(1, 2, 4, 4), sample(3, 2, 1, 1), sample(3, 1, 1)
    y = m.op("conv2d", {"Input": m.input(v.shape), "Filter": w}, {"strides": [1, 1]}, "Output")
    y = m.op("elementwise_add|add", {"X": y, "Y": bias})
    y = m.op("relu", {"X": y})
    m.outputs = [m.op("reshape2|reshape", {"X": y, "shape": Setting([0, -1])})]
    product = np.einsum("nchw,mc->nmhw", v, w[..., 0, 0])
    active = np.maximum(product + bias, 0)
    return m, v, [product, product + bias, active, active.reshape(1, -1)]
