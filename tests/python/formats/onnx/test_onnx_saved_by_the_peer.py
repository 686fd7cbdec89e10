"""Files that ONNX Runtime's optimiser and quantizer write."""

import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic

import ferrule
from formats.onnx.classical_cases import classical_cases
from formats.onnx.models import assert_same, check, load, noise, oracle, parse, saved_by_peer
from formats.onnx.node_cases import Outcome, judge, numeric_cases, with_constants
from formats.onnx.test_onnx_sequences import PREFIXES

LEVELS = onnxruntime.GraphOptimizationLevel
NETWORK = parse(
    """
    network (float[n, 16, 9, 9] x) => (float[n, 10] y) {
        c = Conv <pads = [1, 1, 1, 1]> (x, filter, bias)
        r = Relu (c)
        p = GlobalAveragePool (r)
        f = Flatten (p)
        d = MatMul (f, dense)
        y = Softmax (d)
    }""",
    weights={"filter": noise(32, 16, 3, 3) / 9, "bias": noise(32), "dense": noise(32, 10) / 4},
)
X = noise(2, 16, 9, 9)


@pytest.mark.parametrize("level", [LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_EXTENDED])
def test_an_ort_file_gives_the_output_of_its_original(tmp_path: Path, level: object) -> None:
    path = tmp_path / "network.ort"
    path.write_bytes(content := saved_by_peer(NETWORK, ".ort", level))
    models = [ferrule.load(path), ferrule.load(path, run_from_mapping=True), ferrule.load(content)]
    for model in [*models, pickle.loads(pickle.dumps(models[0]))]:
        assert model.inputs[0].type.shape == ("n", 16, 9, 9)
        assert_same(model.compile()(X), oracle(NETWORK, X))


def test_diff_gives_a_runner_parts_of_an_ort_file() -> None:
    def run(content: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        session = onnxruntime.InferenceSession(content)
        feed = dict(zip((port.name for port in session.get_inputs()), inputs, strict=True))
        is_bad = any(port.name == "y" for port in session.get_outputs())
        return [result + is_bad for result in session.run(None, feed)]

    report = ferrule.diff(saved_by_peer(NETWORK, ".ort"), [X], runner=run)
    assert (report.runner_error, report.first_bad_op) == (None, 5)


def test_subgraphs_and_trees_in_ort_files() -> None:
    trees = classical_cases()[0]
    for model, inputs in ((parse(PREFIXES), [noise(3), np.array(2)]), (trees.model, [trees.rows])):
        assert_same(
            ferrule.load(saved_by_peer(model, ".ort")).compile()(*inputs), oracle(model, *inputs)
        )


def test_node_tests_as_ort_files() -> None:
    """The peer writes out every attribute that has a default, so none of those may be refused."""
    results = {}
    for case in numeric_cases():
        if "_expanded" in case.name or judge(case, with_constants)[0] is not Outcome.PASSED:
            continue
        try:
            content = saved_by_peer(with_constants(case), ".ort")
        except Exception:  # The peer lacks many types, and the newest operators.
            continue
        results[case.name] = judge(case, lambda _, content=content: content)
    assert not {name: why for name, (got, why) in results.items() if got is not Outcome.PASSED}
    assert len(results) > 700


def test_a_cut_ort_file_is_refused() -> None:
    content = saved_by_peer(NETWORK, ".ort")
    with pytest.raises(ferrule.InvalidModelError, match="truncated"):
        ferrule.load(content[: len(content) // 2])


def test_a_file_for_one_processor_says_how_to_save_it_again() -> None:
    model = parse(
        "g (float[1, 8, 2, 2] x) => (float[] y) { y = com.microsoft.nchwc.ReorderInput (x) }"
    )
    model.opset_import.add(domain="com.microsoft.nchwc", version=1)
    with pytest.raises(ferrule.UnsupportedError, match=r"one processor.*ORT_ENABLE_EXTENDED"):
        load(model)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("batch", [1, 3])
def test_dynamically_quantized_lstm(
    tmp_path: Path, per_channel: bool, weight_type: QuantType, batch: int
) -> None:
    text = """g (float[t, n, 24] x)
        => (float[t, 2, n, 40] y, float[2, n, 40] h, float[2, n, 40] c) {
        y, h, c = LSTM <hidden_size = 40, direction = "bidirectional"> (x, w, r, b) }"""
    weights = {
        "w": noise(2, 160, 24) / 5,
        "r": noise(2, 160, 40, seed=1) / 6,
        "b": noise(2, 320) / 3,
    }
    original, path = parse(text, weights=weights), tmp_path / "quantized.onnx"
    # With the whole range, the peer's sums saturate on processors without VNNI.
    quantize_dynamic(
        original, path, per_channel=per_channel, weight_type=weight_type, reduce_range=True
    )
    assert [node.op_type for node in onnx.load(path).graph.node] == ["DynamicQuantizeLSTM"]
    x = noise(12, batch, 24)
    exact = oracle(parse(text, weights=weights), x)
    for backend in ("cpu", "reference"):
        results = ferrule.load(path).compile(backend=backend)(x)
        for result, peers, wanted in zip(results, oracle(path, x), exact, strict=True):
            # Each rounding that falls the other way changes all later steps a little.
            assert np.std(result - peers) < np.std(peers - wanted) / 2
            assert np.std(result - wanted) < np.std(peers - wanted) * 1.1


def test_quantized_attention() -> None:
    text = """g (uint8[1, t, 16] x, int32[1] lengths) => (float[1, t, 16] y)
        <float xs = {0.02}, float ws = {0.01}, uint8 xz = {120}, int8 wz = {0}> {
        y = com.microsoft.QAttention <num_heads = 2> (x, w, b, xs, ws, lengths, xz, wz) }"""
    rng = np.random.default_rng(0)
    model = parse(text, weights={"w": rng.integers(-60, 60, (16, 48), np.int8), "b": noise(48)})
    check(model, [rng.integers(0, 256, (1, 7, 16), np.uint8), np.int32([5])])


def test_quantized_embeddings() -> None:
    text = """g (int32[1, t] ids, int32[1, t] kinds, int32[1, t] mask)
        => (float[1, t, 8] y, int32[1] n)
        <float s = {0.02}, float t = {0.01}, uint8 z = {120}, uint8 u = {3}> {
        y, n = com.microsoft.QEmbedLayerNormalization <epsilon = 0.00001>
            (ids, kinds, words, places,
            segments, gain, bias, mask, s, t, s, t, s, z, u, z, u, z) }"""
    rng = np.random.default_rng(0)
    shapes = {"words": (20, 8), "places": (9, 8), "segments": (2, 8), "gain": 8, "bias": 8}
    weights = {name: rng.integers(0, 256, shape, np.uint8) for name, shape in shapes.items()}
    check(parse(text, weights=weights), list(np.int32([[[3, 19, 0]], [[0, 1, 1]], [[1, 1, 0]]])))


def test_quantized_layers_with_channels_last() -> None:
    text = """g (uint8[1, 8, 8, 4] x) => (uint8[1, 3, 3, 6] y)
        <float s = {0.02}, float t = {0.11}, uint8 z = {120}, int8 wz = {0}> {
        c = com.microsoft.QLinearConv <channels_last = 1> (x, s, z, w, s, wz, t, z)
        y = com.microsoft.NhwcMaxPool <kernel_shape = [2, 2], strides = [2, 2]> (c) }"""
    rng = np.random.default_rng(0)
    model = parse(text, weights={"w": rng.integers(-60, 60, (6, 4, 3, 3), np.int8)})
    check(model, [rng.integers(0, 256, (1, 8, 8, 4), np.uint8)])


def test_bfloat16_weights() -> None:
    text = """g (float[n, 8] x, int64[2] ids) => (float[n, 5] y, float[2, 5] rows) {
        wide = Cast <to = 1> (w)
        y = MatMul (x, wide)
        picked = Gather (w, ids)
        rows = Cast <to = 1> (picked)
    }"""
    w, x = noise(8, 5).astype(ml_dtypes.bfloat16), noise(3, 8, seed=1)
    results = load(parse(text, weights={"w": w})).compile()(x, np.int64([7, 0]))
    assert_same(results, [x @ w.astype(np.float32), w.astype(np.float32)[[7, 0]]])
