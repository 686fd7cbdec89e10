"""Where ONNX Runtime defines an operator or settles what ONNX leaves open, Ferrule follows it."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import external_data_helper, helper

import ferrule
from formats.onnx.models import assert_same, check, load, noise, oracle, parse
from formats.onnx.version_cases import Call

ONE, ZERO = np.array(1, np.float32), np.array(0, np.uint8)


def call(kind: str, *inputs: np.ndarray | None, opset: int = 17, **attributes: Any) -> Call:  # noqa: ANN401
    return Call("", kind, opset, list(inputs), attributes)


def check_call(given: Call) -> None:
    """With the shapes fixed, and with every axis of the first input free."""
    model = given.model()
    check(model, given.arrays)
    for axis, dimension in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
        dimension.dim_param = f"free_{axis}"
    check(model, given.arrays)


def test_a_lone_causal_query_sees_every_key() -> None:
    zeros = np.zeros((1, 5, 5), np.float32)
    operands = zeros[:, :1], zeros, np.eye(5, dtype=np.float32)[None]
    given = call("com.microsoft.MultiHeadAttention", *operands, num_heads=1, unidirectional=1)
    np.testing.assert_allclose(load(given.model()).compile()(*operands)[0], np.full((1, 1, 5), 0.2))


LENGTHS = [(1, 5), (2, 5), (3, 5), (4, 4), (5, 2)]


@pytest.mark.parametrize(("queries", "keys"), LENGTHS)
@pytest.mark.parametrize("has_heads", [False, True], ids=["packed", "by head"])
def test_causal_multi_head_attention(queries: int, keys: int, has_heads: bool) -> None:
    shape = (2, 2, keys, 4) if has_heads else (2, keys, 8)
    operands = noise(2, queries, 8), noise(*shape, seed=1), noise(*shape, seed=2), noise(24)
    ends = np.int32([keys, keys - 1])
    masks = None, ends, np.int32([*ends, *[0] * 6]), np.int32(np.arange(keys) < ends[:, None])
    for mask, bias in itertools.product(masks, (None, noise(2, 2, queries, keys))):
        kind = "com.microsoft.MultiHeadAttention"
        check_call(call(kind, *operands, mask, bias, num_heads=2, unidirectional=1))


@pytest.mark.parametrize(("queries", "keys"), LENGTHS)
@pytest.mark.parametrize("past", [0, 3])
def test_causal_standard_attention(queries: int, keys: int, past: int) -> None:
    inputs = [noise(2, 2, queries, 4), noise(2, 2, keys, 4, seed=1), noise(2, 2, keys, 4, seed=2)]
    cache = [None, noise(2, 2, past, 4, seed=3), noise(2, 2, past, 4, seed=4)] if past else []
    given = Call("", "Attention", 23, inputs + cache, {"is_causal": 1}, 3 if past else 1)
    assert_same(load(given.model()).compile()(*given.arrays), given.by_definition())
    # ONNX Runtime takes a lone query after a cache for the last position, even among several new
    # keys. This operator is ONNX's own, and its definition counts from the cache's end.
    if queries > 1 or not past:
        check_call(given)


@pytest.mark.parametrize("queries", [1, 2, 3])
def test_causal_standard_attention_on_a_padded_cache(queries: int) -> None:
    inputs = noise(2, 2, queries, 4), noise(2, 2, 6, 4, seed=1), noise(2, 2, 6, 4, seed=2)
    check_call(
        call("Attention", *inputs, None, None, None, np.int64([5, 3]), opset=24, is_causal=1)
    )


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", [[4, 2], [4, 3, 0, 1], [3, 2, 0, 4, 8, 0, 4, 8]], ids=len)
def test_attention_masks_by_positions(mask: list[int], unidirectional: int) -> None:
    operands = noise(2, 4, 8), noise(8, 24, seed=1) / 3, noise(24), np.int32(mask)
    unused = {"do_rotary": 0, "rotary_embedding_dim": 32, "past_present_share_buffer": 0}
    kind = "com.microsoft.Attention"
    check_call(call(kind, *operands, num_heads=2, unidirectional=unidirectional, **unused))


def test_an_attention_mask_of_another_length_is_refused() -> None:
    operands = noise(2, 4, 8), noise(8, 24), noise(24), np.int32([4, 4, 4])
    with pytest.raises(ferrule.Error, match="Attention"):
        load(call("com.microsoft.Attention", *operands, num_heads=2).model()).compile()(*operands)


@pytest.mark.parametrize(
    "window",
    [
        {},
        {"auto_pad": "VALID"},
        {"auto_pad": "SAME_UPPER"},
        {"pads": [1, 1, 1, 1]},
        {"pads": [0, 0, 1, 1], "strides": [3, 3]},
        {"pads": [2, 1, 2, 0], "strides": [3, 4]},
        {"kernel_shape": [1, 3]},
        {"kernel_shape": [3], "strides": [2]},
        {"kernel_shape": [3, 1, 3], "strides": [2, 2, 2]},
    ],
    ids=str,
)
def test_quantized_average_divides_by_the_whole_window(window: dict[str, Any]) -> None:
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1} | window
    image = np.full([4] * (2 + len(window["kernel_shape"])), 90, np.uint8)
    for counts, last in itertools.product((0, 1), repeat=2):
        options = window | {"count_include_pad": counts, "channels_last": last}
        check_call(call("com.microsoft.QLinearAveragePool", image, ONE, ZERO, ONE, ZERO, **options))


def test_quantized_softmax_of_an_old_opset_joins_axes() -> None:
    x = np.arange(24, dtype=np.uint8).reshape(2, 3, 4) % 7
    scales = {"one": ONE, "step": ONE / 256, "zero": ZERO}
    text = """g (uint8[2, 3, 4] x) => (uint8[2, 3, 4] y) {
        y = com.microsoft.QLinearSoftmax <axis = 1, opset = 11> (x, one, zero, step, zero) }"""
    model = parse(text, weights=scales)
    np.testing.assert_allclose(
        np.int32(load(model).compile()(x)), np.int32(oracle(model, x)), atol=1
    )


ACTIVATIONS = {
    **{name: [] for name in ("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign")},
    **{name: ["alpha"] for name in ("Celu", "Elu", "LeakyRelu", "ThresholdedRelu")},
    **{name: ["alpha", "beta"] for name in ("HardSigmoid", "ParametricSoftplus", "ScaledTanh")},
    "Selu": ["alpha", "gamma"],
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_fused_gemm(name: str) -> None:
    parameters = {f"activation_{key}": 0.3 + i for i, key in enumerate(ACTIVATIONS[name])}
    operands = noise(3, 4), noise(4, 5, seed=1), noise(5)
    check_call(call("com.microsoft.FusedGemm", *operands, activation=name, **parameters))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *((name, {}) for name in ("Relu", "Sigmoid", "Tanh")),
        ("LeakyRelu", {"activation_params": [0.3]}),
        *(
            (name, {"activation_params": [0.3, 0.7]})
            for name in ("Clip", "HardSigmoid", "HardSwish")
        ),
    ],
)
def test_fused_conv(name: str, parameters: dict[str, Any]) -> None:
    operands = noise(1, 2, 4, 4), noise(3, 2, 2, 2, seed=1), noise(3)
    check_call(call("com.microsoft.FusedConv", *operands, activation=name, **parameters))


IMAGE = noise(2, 3, 4, 5)
EXPERIMENTAL = [
    call("Affine", IMAGE, alpha=0.3, beta=2.0, opset=8),
    call("DynamicSlice", IMAGE, np.int64([1]), np.int64([-1]), np.int64([3]), opset=9),
    call("ImageScaler", IMAGE, scale=0.3, bias=[1.0, 2.0, 3.0], opset=8),
    call("MeanVarianceNormalization", IMAGE, across_channels=1, opset=8),
    call("MeanVarianceNormalization", IMAGE, normalize_variance=0, opset=8),
    call("ParametricSoftplus", IMAGE, alpha=0.3, beta=2.0, opset=8),
    call("ScaledTanh", IMAGE, alpha=0.3, beta=2.0, opset=8),
]


@pytest.mark.parametrize("given", EXPERIMENTAL, ids=lambda given: given.type)
def test_operators_that_were_experimental(given: Call) -> None:
    check_call(given)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("height", [0, 4])
def test_resize_to_nothing(mode: str, height: int) -> None:
    text = f"""g (float[1, 2, {height}, 4] x) => (float[1, 2, h, w] y)
        <float[4] scales = {{1, 1, 0.1, 2}}> {{ y = Resize <mode = "{mode}"> (x, "", scales) }}"""
    check(parse(text), [noise(1, 2, height, 4)])


def test_old_nearest_resize_rounds_up_where_a_computed_scale_shrinks() -> None:
    check_call(call("Resize", noise(1, 2, 7, 9), np.float32([1, 1, 0.6, 1.7]), opset=10))


@pytest.mark.parametrize("shape", [(2, 0), (0, 2)])
def test_quantizing_along_an_empty_tensor(shape: tuple[int, int]) -> None:
    weights = {"scale": np.ones(shape[1], np.float32), "zero": np.ones(shape[1], np.uint8)}
    text = f"""g (float{list(shape)} x) => (uint8[a, b] q, float[a, b] y) {{
        q = QuantizeLinear (x, scale, zero)  y = DequantizeLinear (q, scale, zero) }}"""
    check(parse(text, weights=weights), [noise(*shape)])


@pytest.mark.parametrize(("groups", "depth", "channels"), [(1, 3, 6), (6, 1, 3)])
def test_free_channels_must_fit_the_groups(groups: int, depth: int, channels: int) -> None:
    text = (
        f"g (float[1, c, 4, 4] x) => (float[1, 6, 4, 4] y) {{ y = Conv <group = {groups}> (x, w) }}"
    )
    model = parse(text, weights={"w": noise(6, depth, 1, 1)})
    check(model, [noise(1, groups * depth, 4, 4)])
    with pytest.raises(ferrule.Error, match=f"{channels} channels"):
        load(model).compile()(noise(1, channels, 4, 4))


def test_external_data_of_length_0_has_the_size_of_its_tensor(tmp_path: Path) -> None:
    model = parse("g (float[3] x) => (float[3] y) { y = Add (x, w) }", weights={"w": noise(3)})
    (weight,) = model.graph.initializer
    (tmp_path / "data").write_bytes(bytes(8) + weight.raw_data + bytes(4))
    external_data_helper.set_external_data(weight, "data", offset=8, length=0)
    weight.ClearField("raw_data")
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())
    assert_same(ferrule.load(path).compile()(noise(3)), oracle(path, noise(3)))


@pytest.mark.parametrize("versions", [(11, 13), (13, 11)], ids=str)
@pytest.mark.parametrize("domains", [("", ""), ("", "ai.onnx"), ("ai.onnx", "")], ids=str)
@pytest.mark.parametrize("in_function", [False, True], ids=["graph", "function"])
def test_the_highest_import_of_a_domain_counts(
    versions: tuple[int, int], domains: tuple[str, str], in_function: bool
) -> None:
    """From opset 13 on, Softmax works along the last axis alone. The rule is that of onnx.proto."""
    body = "local.soft" if in_function else "Softmax"
    model = parse(
        f"""g (float[2, 3, 4] x) => (float[2, 3, 4] y) {{ y = {body} (x) }}
        <domain: "local", opset_import: ["" : 13]> soft (x) => (y) {{ y = Softmax (x) }}""",
        13,
    )
    owner: onnx.FunctionProto | onnx.ModelProto = model.functions[0] if in_function else model
    del owner.opset_import[0]
    owner.opset_import.extend(map(helper.make_opsetid, domains, versions))
    powers = np.exp(noise(2, 3, 4))
    assert_same(load(model).compile()(noise(2, 3, 4)), [powers / powers.sum(-1, keepdims=True)])
