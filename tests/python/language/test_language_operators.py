"""Block-quantized layers and attention with a cache, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import ferrule
from formats.onnx.layer_cases import Dice, Layer
from formats.onnx.models import assert_same, check, load, noise, oracle, parse
from formats.onnx.version_cases import Call
from language.decoders import decoder, inputs_for


def check_call(
    kind: str, inputs: list[np.ndarray | None], outputs: int = 1, **attributes: object
) -> None:
    call = Call("", f"com.microsoft.{kind}", 21, inputs, attributes, outputs)
    check(call.model(), call.arrays)


@pytest.mark.parametrize("seed", range(36))
def test_block_quantized_products(seed: int, isas: list[str]) -> None:
    dice, rng = Dice(seed), np.random.default_rng(seed)
    bits, level, block = (2, 4, 8)[seed % 3], (0, 4)[seed % 2], dice.pick(32, 64, 128)
    # ONNX Runtime quantizes the input only where it has a kernel for that.
    level, block = (0, dice.pick(16, block)) if bits == 2 or level == 0 else (level, block)
    columns, depth = dice.number(1, 90), dice.pick(block, 3 * block, 2 * block + 7)
    blocks = -(-depth // block)
    zero_points = rng.integers(0, 256, (columns, -(-blocks * bits // 8)), np.uint8)
    weights = [
        rng.integers(0, 256, (columns, blocks, block * bits // 8), np.uint8),
        noise(columns, blocks) / 2**bits / 8,
        dice.pick(None, zero_points),
        None,
        dice.maybe(columns),
    ]
    attributes = {
        "K": depth,
        "N": columns,
        "bits": bits,
        "block_size": block,
        "accuracy_level": level,
    }
    model = Layer(
        "MatMulNBits", [[1, 1, depth], [2, 13, depth]], weights, attributes, domain="com.microsoft"
    ).model()
    for x in (noise(1, 1, depth), noise(2, 13, depth)):
        expected = oracle(model, x)
        for options in (
            {"backend": "reference"},
            *({"isa": isa, "fallback": False} for isa in isas),
        ):
            assert_same(load(model).compile(**options)(x), expected)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("element", "bits"),
    [
        *((TensorProto.UINT8, bits) for bits in (2, 4, 8)),
        (TensorProto.INT4, 4),
        (TensorProto.UINT4, 4),
    ],
)
def test_block_quantized_embeddings(element: int, bits: int, has_zero_points: bool) -> None:
    text = f"""g (int64[n, 2] ids) => (y) {{ y = com.microsoft.GatherBlockQuantized
        <bits = {bits}, block_size = 16> (table, ids, scales{", zeros" * has_zero_points}) }}"""
    model, rng = parse(text, 21, {"scales": noise(9, 4)}), np.random.default_rng(0)
    codes_in_element = 8 // bits if element == TensorProto.UINT8 else 1
    for name, count in [("table", 64), ("zeros", 4)][: 1 + has_zero_points]:
        shape = (9, count // codes_in_element)
        model.graph.initializer.append(
            helper.make_tensor(name, element, shape, rng.bytes(9 * count * bits // 8), raw=True)
        )
    check(model, [np.array([[0, 8], [-1, 3]])])
    with pytest.raises(ferrule.InvalidInputError, match="outside the table"):
        load(model).compile()(np.array([[0, 9]]))


GROUPED = {
    "plain": {},
    "rotary": {"do_rotary": 1},
    "interleaved": {"do_rotary": 1, "rotary_interleaved": 1},
    "window": {"local_window_size": 4},
    "softcap": {"softcap": 1.5, "scale": 0.5},
    "smooth": {"smooth_softmax": 1},
    "bidirectional": {"causal": 0},
    "positions": {"do_rotary": 1},
    "bias": {},
    "sinks": {},
}


@pytest.mark.parametrize(("batch", "past", "new"), [(2, 0, 20), (2, 150, 1), (1, 7, 19), (1, 7, 2)])
@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("form", GROUPED)
def test_grouped_attention(form: str, is_packed: bool, batch: int, past: int, new: int) -> None:
    total, attributes = past + new, GROUPED[form]
    parts = [noise(batch, new, heads * 32, seed=i) for i, heads in enumerate((6, 2, 2))]
    inputs: list[np.ndarray | None] = [np.concatenate(parts, 2), None, None] if is_packed else parts
    inputs += [noise(batch, 2, past, 32, seed=seed) for seed in (3, 4)]
    inputs += [np.full(batch, total - 1, np.int32), np.array(total, np.int32), *[None] * 9]
    if "do_rotary" in attributes:
        inputs[7:9] = (turn(noise(200, 8 if is_packed else 16)) for turn in (np.cos, np.sin))
    further = {
        "positions": {9: np.arange(batch * new).reshape(batch, new) + 3},
        "bias": {10: noise(1, 6, new, total)},
        "sinks": {11: noise(6)},
    }
    for position, value in further.get(form, {}).items():
        inputs[position] = value
    check_call("GroupQueryAttention", inputs, 3, num_heads=6, kv_num_heads=2, **attributes)


@pytest.mark.parametrize("is_packed", [False, True])
def test_normalized_queries_and_keys(is_packed: bool) -> None:
    """ONNX Runtime normalizes them only on a GPU, so NumPy does that for it."""
    q, k, v = (noise(1, 5, 32, seed=seed) for seed in range(3))
    gains = noise(16), noise(16, seed=1)
    rest = [
        None,
        None,
        np.int32([4]),
        np.array(5, np.int32),
        np.cos(noise(5, 8)),
        np.sin(noise(5, 8)),
    ]

    def call(*inputs: np.ndarray | None) -> Call:
        attributes = {"num_heads": 2, "kv_num_heads": 2, "do_rotary": 1}
        return Call("", "com.microsoft.GroupQueryAttention", 21, list(inputs), attributes, 3)

    def normalized(x: np.ndarray, gain: np.ndarray) -> np.ndarray:
        heads = x.reshape(-1, 16)
        return (heads / np.sqrt((heads**2).mean(1, keepdims=True) + 1e-6) * gain).reshape(x.shape)

    parts = [np.concatenate([q, k, v], 2), None, None] if is_packed else [q, k, v]
    ours, theirs = (
        call(*parts, *rest, *[None] * 5, *gains),
        call(*map(normalized, (q, k), gains), v, *rest),
    )
    assert_same(load(ours.model()).compile()(*ours.arrays), oracle(theirs.model(), *theirs.arrays))


@pytest.mark.parametrize(
    ("last", "total", "words"),
    [
        (9, 6, "length does not fit"),
        (-1, 6, "length does not fit"),
        (8, 9, "length does not fit"),
        (5, 6, "outside the rotary"),
    ],
)
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_lengths_that_do_not_fit_are_errors(
    last: int, total: int, words: str, backend: str
) -> None:
    x, past, table = noise(1, 1, 16), noise(1, 1, 5, 16), noise(5, 8)
    inputs = [x, x, x, past, past, np.int32([last]), np.array(total, np.int32), table, table]
    call = Call(
        "",
        "com.microsoft.GroupQueryAttention",
        21,
        inputs,
        {"num_heads": 1, "kv_num_heads": 1, "do_rotary": 1},
        3,
    )
    with pytest.raises(ferrule.InvalidInputError, match=words):
        load(call.model()).compile(backend)(*inputs)


def test_a_window_cache_works_until_it_would_evict() -> None:
    def call(last: int) -> Call:
        x, past = noise(1, 1, 16), noise(1, 1, 6, 16)
        inputs = [x, x, x, past, past, np.int32([last]), np.array(last + 1, np.int32)]
        attributes = {
            "num_heads": 1,
            "kv_num_heads": 1,
            "local_window_size": 3,
            "sliding_window_cache": 1,
        }
        return Call("", "com.microsoft.GroupQueryAttention", 21, inputs, attributes, 3)

    check(call(5).model(), call(5).arrays)
    with pytest.raises(ferrule.UnsupportedError, match="room for all the tokens"):
        load(call(6).model()).compile()(*call(6).arrays)


@pytest.mark.parametrize("new", [1, 4])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_other_attentions_with_a_past(new: int, unidirectional: int) -> None:
    parts, past = [noise(2, new, 24, seed=seed) for seed in range(3)], noise(2, 2, 3, 5, 8)
    attributes = {"num_heads": 3, "unidirectional": unidirectional}
    check_call("MultiHeadAttention", [*parts, None, None, None, *past], 3, **attributes)
    check_call("Attention", [parts[0], noise(24, 72) / 5, noise(72), None, past], 2, **attributes)


@pytest.mark.parametrize("positions", [np.array([2]), np.array([[4, 0, 1], [2, 2, 5]])])
@pytest.mark.parametrize("shape", [(2, 3, 32), (2, 4, 3, 8)])
@pytest.mark.parametrize(
    "attributes", [{}, {"interleaved": 1}, {"num_heads": 4, "rotary_embedding_dim": 4}]
)
def test_rotary_embedding(
    positions: np.ndarray, shape: tuple[int, ...], attributes: dict[str, int]
) -> None:
    angles = noise(6, attributes.get("rotary_embedding_dim", 8) // 2)
    check_call(
        "RotaryEmbedding", [noise(*shape), positions, np.cos(angles), np.sin(angles)], **attributes
    )


@pytest.mark.parametrize("is_fused", [True, False])
def test_a_whole_decoder(is_fused: bool) -> None:
    model = decoder(is_fused=is_fused)
    prompt = inputs_for(list(range(30)))
    check(model, prompt, inputs_for([7], oracle(model, *prompt)[1:]))


@pytest.mark.parametrize("accuracy_level", [0, 4])
def test_bits_do_not_depend_on_threads_and_diff_finds_no_fault(accuracy_level: int) -> None:
    model = load(decoder(accuracy_level=accuracy_level))
    prompt = inputs_for(list(range(200)))
    alone, shared = (model.compile(threads=threads) for threads in (1, 2))
    for inputs in (prompt, inputs_for([7], alone(*prompt)[1:])):
        for ours, theirs in zip(alone(*inputs), shared(*inputs), strict=True):
            np.testing.assert_array_equal(ours, theirs)
        assert ferrule.diff(model, inputs).ok


def in_float(model: onnx.ModelProto) -> onnx.ModelProto:
    weights = {weight.name: numpy_helper.to_array(weight) for weight in model.graph.initializer}
    for node in (node for node in model.graph.node if node.op_type == "MatMulNBits"):
        x, packed, scales = node.input
        codes = np.stack([weights[packed] & 15, weights[packed] >> 4], -1).reshape(
            *weights[scales].shape, -1
        )
        values = ((codes - np.float32(8)) * weights[scales][..., None]).reshape(len(codes), -1)
        model.graph.initializer.append(numpy_helper.from_array(values.T, f"{packed}_float"))
        node.CopyFrom(helper.make_node("MatMul", [x, f"{packed}_float"], node.output))
    return model


def test_diff_names_the_layer_that_quantization_broke() -> None:
    model, twin, inputs = (
        load(in_float(decoder())),
        decoder(accuracy_level=4),
        inputs_for([4, 2, 7]),
    )
    assert ferrule.diff(model, inputs, candidate=load(twin)).ok
    (scales,) = (weight for weight in twin.graph.initializer if weight.name == "down1_scales")
    scales.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scales) * 3, scales.name))
    report = ferrule.diff(model, inputs, candidate=load(twin))
    assert twin.graph.node[report.first_bad_op].output == ["down1"]


def test_a_run_stops_and_resumes_inside_a_decoder() -> None:
    program, inputs = load(decoder()).compile(), inputs_for([3, 1, 4])
    expected = program(*inputs)
    for stop in range(1, program.operator_count, 3):
        execution = program.start(*inputs)
        execution.run_to(stop)
        assert_same(execution.run_from(stop), expected)


@pytest.mark.parametrize("queries", [2, 30])
def test_masks_whose_last_keys_are_unused(queries: int) -> None:
    text = """g (float[2, n, 8] q, float[2, 8, 200] k, float[2, 200, 8] v,
                 float[n, 200] mask) => (y) {
        scores = MatMul (q, k)  masked = Add (scores, mask)
        p = Softmax (masked)  y = MatMul (p, v) }"""
    for masked, first_row in ((-np.inf, 3), (-3e38, 0), (-3e38, 199), (-3.0, 3)):
        mask = np.full((queries, 200), masked, np.float32)
        mask[0, :first_row] = mask[1:, 2:9] = 0
        check(parse(text), [noise(2, queries, 8), noise(2, 8, 200), noise(2, 200, 8), mask])


def test_weights_that_fit_bfloat16_take_half_the_memory_for_the_same_bits(isas: list[str]) -> None:
    text = "g (float[1, n, 300] x) => (y) { y = MatMul (x, w) }"
    narrow = (noise(300, 530).view(np.uint32) & 0xFFFF0000).view(np.float32)
    wide = narrow.copy()
    wide[-1, -1] = 1 + 2**-20
    for isa in isas:
        ours, theirs = (
            load(parse(text, weights={"w": w})).compile(isa=isa) for w in (narrow, wide)
        )
        assert ours.weight_bytes < 0.51 * theirs.weight_bytes
        for x in (noise(1, 1, 300), noise(1, 20, 300)):
            np.testing.assert_array_equal(ours(x)[0][..., :-1], theirs(x)[0][..., :-1])
            np.testing.assert_allclose(theirs(x)[0], x.astype(float) @ wide, atol=1e-4)
