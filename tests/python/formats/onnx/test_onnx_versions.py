"""Every version of every operator from opset 7 on, with its default attributes written out."""

import itertools
from collections.abc import Iterator

import numpy as np
import pytest
from onnx import defs, parser
from onnxruntime.capi import onnxruntime_pybind11_state as peer

from formats.onnx.models import assert_same, load, noise, oracle, parse
from formats.onnx.test_onnx_nodes import is_missing
from formats.onnx.version_cases import Call, calls_of, defaults_of, versions

PEER_ERRORS = (peer.Fail, peer.InvalidArgument, peer.InvalidGraph, peer.NotImplemented)
PEER_ERRORS += (peer.RuntimeException,)

# The forms that the docs list as refused.
REFUSED = "dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# Where ONNX Runtime departs from the standard, whose evaluator then decides.
PEER_DEPARTS = ("averagepool_1d_dilations_same", "mvn_zero_variance")
# Losses so small that both oracles round them to 0. The node tests hold their exact values.
TOO_SMALL = "sce_small_loss"
# OneHot of opset 9 gives a negative index no position. Both oracles wrap it, as later opsets do.
WRAPPED = {("test_onehot_negative_indices", 9), ("test_onehot_out_of_range_indices", 9)}

STEP = parser.parse_graph(
    """step (float[2] sum, float[2] a, float[2] b) => (float[2] next, float[2] row) {
        next = Add (sum, a)  row = Mul (next, b) }"""
)
TURN = parser.parse_graph(
    """turn (int64 i, bool go, float[2] x) => (bool on, float[2] next, float[2] row) {
        on = Identity (go)  next = Add (x, x)  row = Neg (x) }"""
)

# Operators that cannot be compared alone: they need a sequence or an optional, or they draw random
# values, which here can come out only one way. Each graph leads from float[2, 3] x to y.
ROWS = "one = Constant <value = int64 {1}> ()  rows = SplitToSequence (x)"
JOIN = "y = ConcatFromSequence <axis = 1> (s)"
HELD = "held = Optional (x)"
IN_GRAPHS = {
    "Bernoulli": "positive = Relu (x)  p = Sign (positive)  y = Bernoulli (p)",
    "Multinomial": """c = Constant <value = float {1e4}> ()  logits = Mul (x, c)
                      y = Multinomial <sample_size = 4> (logits)""",
    "RandomNormal": "y = RandomNormal <shape = [2, 3], mean = 3.0, scale = 1e-9> ()",
    "RandomNormalLike": "y = RandomNormalLike <mean = 3.0, scale = 1e-9> (x)",
    "RandomUniform": "y = RandomUniform <shape = [2, 3], low = 2.0, high = 2.000001> ()",
    "RandomUniformLike": "y = RandomUniformLike <low = 2.0, high = 2.000001> (x)",
    "ConcatFromSequence": f"{ROWS}  y = ConcatFromSequence <axis = -1, new_axis = 1> (rows)",
    "SequenceAt": f"{ROWS}  y = SequenceAt (rows, one)",
    "SequenceConstruct": f"n = Neg (x)  s = SequenceConstruct (x, n)  {JOIN}",
    "SequenceEmpty": f"none = SequenceEmpty ()  s = SequenceInsert (none, x)  {JOIN}",
    "SequenceErase": f"{ROWS}  s = SequenceErase (rows)  {JOIN}",
    "SequenceInsert": f"{ROWS}  r = SequenceAt (rows, one)  s = SequenceInsert (rows, r)  {JOIN}",
    "SequenceLength": f"{ROWS}  y = SequenceLength (rows)",
    "SequenceMap": f"""{ROWS}  s = SequenceMap (rows) <body = each (float[1, 3] a)
                                    => (float[1, 3] b) {{ b = Neg (a) }}>  {JOIN}""",
    "SplitToSequence": f"s = SplitToSequence <axis = -2> (x)  {JOIN}",
    "Optional": f"{HELD}  y = OptionalGetElement (held)",
    "OptionalGetElement": f"{HELD}  y = OptionalGetElement (held)",
    "OptionalHasElement": f"{HELD}  y = OptionalHasElement (held)",
}


def written_by_hand(schema: defs.OpSchema, opset: int) -> Iterator[Call]:
    """The forms that no node test has."""

    def call(*inputs: np.ndarray | None, outputs: int = 1, **attributes: object) -> Call:
        given = defaults_of(schema) | attributes
        return Call("by hand", schema.name, opset, list(inputs), given, outputs)

    image, scales = noise(2, 4, 5, 6), np.float32([1, 1, 1.5, 2])
    match schema.name, opset:
        case "BatchNormalization", 7:
            statistics = (np.abs(noise(4, 5, 6, seed=seed)) + 0.1 for seed in range(4))
            yield call(image, *statistics, spatial=0)
        case "GroupNormalization", 18:
            yield call(image, noise(2), noise(2, seed=1), num_groups=2)
        case "Loop", _:
            yield call(np.array(3), np.array(True), noise(2), outputs=2, body=TURN)
        case "Resize", 10:
            yield call(image, scales)
            yield call(image, scales / np.float32([1, 1, 2, 1]), mode="linear")
        case "Scan", 8:
            operands = noise(3, 2), noise(3, 4, 2, seed=1), noise(3, 4, 2, seed=2)
            for lengths in (None, np.int64([4, 1, 3])):
                yield call(
                    lengths, *operands, outputs=2, body=STEP, num_scan_inputs=2, directions=[0, 1]
                )
        case "Upsample", 7:
            yield call(image, scales=scales.tolist(), mode="linear")


def expected_of(call: Call) -> list[np.ndarray] | None:
    """None where neither ONNX Runtime nor the evaluator has an answer."""
    try:
        if not any(part in call.name for part in PEER_DEPARTS):
            return oracle(call.model(), *call.arrays)
    except PEER_ERRORS as error:
        # Any other error says that the call is not valid in this version.
        if not any(word in str(error) for word in ("NOT_IMPLEMENTED", "opset", "deprecated")):
            return None
    try:
        return call.by_definition()
    except (NotImplementedError, RuntimeError, TypeError, ValueError):
        return None


def checked_calls(schema: defs.OpSchema, opset: int) -> Iterator[tuple[Call, list[np.ndarray]]]:
    for call in itertools.chain(written_by_hand(schema, opset), calls_of(schema, opset)):
        is_left_out = (call.name, opset) in WRAPPED or any(
            part in call.name for part in (REFUSED, TOO_SMALL)
        )
        if not is_left_out and (expected := expected_of(call)) is not None:
            yield call, expected


def assert_agree(result: np.ndarray, wanted: np.ndarray, label: str) -> None:
    if wanted.dtype.kind != "f":
        np.testing.assert_array_equal(result, wanted, label, strict=True)
        return
    # ONNX Runtime writes the lowest finite number for a masked score.
    wanted = np.where(np.isneginf(result) & (wanted == np.finfo(wanted.dtype).min), result, wanted)
    share = 2e-3 if wanted.dtype == np.float16 else 1e-5
    peak = np.abs(wanted[np.isfinite(wanted)], dtype=np.float64).max(initial=0)
    np.testing.assert_allclose(result, wanted, share, share * peak, err_msg=label, strict=True)


def is_removed(schema: defs.OpSchema) -> bool:
    """`onnx.defs` lists the opset that removed Scatter, or Upsample, as a version of it."""
    return schema.deprecated and defs.get_schema(schema.name).deprecated


def each_version(*, in_graphs: bool) -> pytest.MarkDecorator:
    cases = [
        pytest.param(schema, opset, id=f"{schema.name}-{opset}")
        for schema, opset in sorted(versions(), key=lambda pair: (pair[0].name, pair[1]))
        if not (is_missing(schema.name) or is_removed(schema))
        and (schema.name in IN_GRAPHS) == in_graphs
    ]
    return pytest.mark.parametrize(("schema", "opset"), cases)


@each_version(in_graphs=False)
def test_version(schema: defs.OpSchema, opset: int) -> None:
    calls = list(checked_calls(schema, opset))
    assert calls, "no call covers this version"
    for call, expected in calls:
        results = load(call.model()).compile(threads=1)(*call.arrays)
        for result, wanted in zip(results, expected, strict=True):
            assert_agree(result, np.asarray(wanted), call.name)


@each_version(in_graphs=True)
def test_version_in_a_graph(schema: defs.OpSchema, opset: int) -> None:
    text, x = f"g (float[2, 3] x) => (y) {{ {IN_GRAPHS[schema.name]} }}", noise(2, 3)
    # ONNX Runtime lacks some of the later versions, which only add types.
    expected = oracle(parse(text, 18), x)
    if schema.name == "Bernoulli":  # ONNX Runtime takes the input for the chance of a 0.
        expected = [(x > 0).astype(np.float32)]
    assert_same(load(parse(text, opset)).compile(threads=1)(x), expected)
