"""What the node tests leave out, against ONNX Runtime: older opsets, and free axes of any size."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import ferrule
from formats.onnx.models import check, load, noise, parse

SHAPES = [(1, 4, 3, 5), (2, 4, 6, 4), (3, 4, 7, 9)]

# The opset, and the nodes from `x`, float[N, 4, H, W], to `y`. Those in <> are weights.
FORMULAS = {
    "clip attributes": (9, "y = Clip<min = -0.5, max = 0.25>(x)"),
    "clip above only": (9, "y = Clip<max = 0.25>(x)"),
    "relu6": (11, "<float a = {0}, float b = {6}> s = Mul(x, b) y = Clip(s, a, b)"),
    "dropout": (9, "y, mask = Dropout<ratio = 0.5>(x)"),
    "flatten": (9, "y = Flatten<axis = 2>(x)"),
    "pad attributes": (9, "y = Pad<pads = [0, 1, 2, 0, 0, 0, 1, 3], value = 1.5>(x)"),
    "pad crops": (11, "<int64[8] p = {0, -1, 2, -1, 0, 1, -2, 0}> y = Pad(x, p)"),
    "pad reflect": (9, 'y = Pad<pads = [0, 0, 2, 1, 0, 0, 1, 2], mode = "reflect">(x)'),
    "pad edge": (11, '<int64[8] p = {0, 0, 4, 0, 0, 0, 1, 2}> y = Pad<mode = "edge">(x, p)'),
    "pad wrap": (
        19,
        '<int64[2] p = {2, 1}, int64[1] a = {-1}> y = Pad<mode = "wrap">(x, p, "", a)',
    ),
    "slice attributes": (9, "y = Slice<starts = [1, -3], ends = [1000, -1], axes = [2, 3]>(x)"),
    "slice backwards": (
        13,
        "<int64[2] b = {-100, 100}, int64[2] e = {-1000, 0}, int64[2] a = {2, -1},"
        " int64[2] s = {-1, -2}> y = Slice(x, b, e, a, s)",
    ),
    "split attribute": (11, "a, y = Split<axis = 1, split = [1, 3]>(x)"),
    "split unevenly": (18, "a, y = Split<axis = 3, num_outputs = 2>(x)"),
    "squeeze attributes": (11, "u = Unsqueeze<axes = [-1, 1]>(x) y = Squeeze<axes = [1]>(u)"),
    "top k attribute": (9, "y, i = TopK<k = 2, axis = 2>(x)"),
    "smallest k": (11, "<int64[1] k = {3}> v, i = TopK<largest = 0>(x, k) y = Cast<to = 1>(i)"),
    "reduce attribute": (11, "y = ReduceSum<axes = [0, -1], keepdims = 0>(x)"),
    "reduce all": (13, "y = ReduceL2(x)"),
    "log sum exp": (13, "y = ReduceLogSumExp<axes = [2], keepdims = 0>(x)"),
    "arg max": (13, "i = ArgMax<axis = -2, select_last_index = 1>(x) y = Cast<to = 1>(i)"),
    "reshape with zeros": (9, "<int64[3] s = {0, -1, 2}> y = Reshape(x, s)"),
    "reshape by shape": (
        13,
        "<int64 i = {-1}, int64[1] z = {0}, int64[1] m = {-1}> s = Shape(x) w = Gather(s, i)"
        " l = Unsqueeze(w, z) t = Concat<axis = 0>(z, l, m) y = Reshape(x, t)",
    ),
    "expand": (13, "s = Shape(x) m = ReduceMax<axes = [0, 2]>(x) y = Expand(m, s)"),
    "tile": (13, "<int64[4] c = {2, 1, 1, 3}> y = Tile(x, c)"),
    "gather from the end": (13, "<int32[2, 1] i = {-1, 1}> y = Gather<axis = 3>(x, i)"),
    "gather and scatter elements": (
        16,
        "i = ArgMin<axis = 2>(x) g = GatherElements<axis = 2>(x, i)"
        ' y = ScatterElements<axis = 2, reduction = "mul">(x, i, g)',
    ),
    "positions": (
        13,
        "<int64 a = {0}, int64 b = {1}, int64 c = {3}> s = Shape(x) w = Gather(s, c)"
        " r = Range(a, w, b) f = Cast<to = 1>(r) y = Add(x, f)",
    ),
    "empty range": (13, "<float a = {3}, float b = {1}, float c = {0.5}> y = Range(a, b, c)"),
    "triangle": (14, "<int64 k = {1}> y = Trilu<upper = 0>(x, k)"),
    "pixel shuffle": (11, 'y = DepthToSpace<blocksize = 2, mode = "CRD">(x)'),
    "powers": (13, "<float a = {2}, float b = {3}> p = Pow(x, a) y = Pow(p, b)"),
    "masked": (
        13,
        "<float z = {0}> m = Greater(x, z) i = NonZero(m) t = Transpose(i) y = GatherND(x, t)",
    ),
    "double": (13, "d = Cast<to = 11>(x) e = Exp(d) s = Sub(e, d) y = Cast<to = 1>(s)"),
    "runtime's gelu": (13, "g = com.microsoft.FastGelu(x) y = com.microsoft.Gelu(g)"),
}


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("free", [True, False], ids=["free", "fixed"])
def test_formula(name: str, free: bool) -> None:
    opset, text = FORMULAS[name]
    weights, nodes = text.split("> ", 1) if text.startswith("<") else ("", text)
    shape = "N, 4, H, W" if free else ", ".join(map(str, SHAPES[1]))
    model = parse(
        f"g (float[{shape}] x) => (float y) {weights and weights + '>'} {{ {nodes} }}", opset
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    check(model, *([noise(*shape)] for shape in (SHAPES if free else SHAPES[1:2])))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
def test_integers_of_any_size(dtype: type[np.integer]) -> None:
    limits = np.iinfo(dtype)
    a, b = np.random.default_rng(1).integers(limits.min, limits.max, (2, 64), dtype)
    b = b >> np.arange(64, dtype=dtype) % (limits.bits - 4) | 2
    name = np.dtype(dtype).name
    ports = ", ".join(f"{name}[64] {port}" for port in "pqrst")
    model = parse(
        f"""g ({name}[64] a, {name}[64] b) => ({ports}, bool[64] u) {{
            p = Mod(a, b)  q = Div(a, b)  r = Max(a, b)  s = Mul(a, b)  t = BitwiseAnd(a, b)
            u = Less(a, b) }}""",
        18,
    )
    check(model, [a, b])


@pytest.mark.parametrize("seed", range(4))
def test_suppression_of_random_boxes(seed: int) -> None:
    model = parse(
        f"""g (float[B, N, 4] boxes, float[B, C, N] scores) => (int64[K, 3] y)
            <int64[1] most = {{9}}, float[1] overlap = {{0.2}}, float[1] least = {{0.1}}>
            {{ y = NonMaxSuppression<center_point_box = {seed % 2}>(
                   boxes, scores, most, overlap, least) }}"""
    )
    check(model, [np.abs(noise(2, 40, 4, seed=seed)), noise(2, 3, 40, seed=seed + 9)])


def test_index_outside_its_axis_is_an_error() -> None:
    for operator in ("Gather", "GatherElements"):
        model = parse(f"g (float[3] x, int64[1] i) => (float[1] y) {{ y = {operator}(x, i) }}")
        program = load(model).compile()
        for index in (3, -4):
            with pytest.raises(ferrule.InvalidInputError, match="index is outside"):
                program(noise(3), np.int64([index]))


def test_sparse_weights_are_expanded() -> None:
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { t = Add(x, v) y = Add(t, w) }")
    for name, shape, places in (("v", [2], [1, 5]), ("w", [2, 2], [0, 0, 1, 1])):
        values = helper.make_tensor(name, TensorProto.FLOAT, [2], [3, 4])
        indices = helper.make_tensor("", TensorProto.INT64, shape, places)
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    (y,) = load(model).compile()(np.zeros((2, 3), np.float32))
    assert y.tolist() == [[3, 3, 0], [0, 4, 4]]


def test_four_bit_weights_are_for_casts_only() -> None:
    weight = helper.make_tensor("w", TensorProto.INT4, [3], [-8, 7, -1])
    model = parse("g () => (float[3] y) { y = Cast<to = 1>(w) }", 21)
    model.graph.initializer.append(weight)
    assert load(model).compile()()[0].tolist() == [-8, 7, -1]
    model = parse("g (float[3] x) => (float[3] y) { q = CastLike(x, w) y = Cast<to = 1>(q) }", 21)
    model.graph.initializer.append(weight)
    with pytest.raises(ferrule.UnsupportedError, match="int4"):
        load(model)
