"""Runners, twins and reproducers for ONNX models, with ONNX Runtime as the other side."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import pytest
from diff_support import diff, python_command, with_status
from onnx import numpy_helper
from onnxruntime import quantization

import ferrule as api
from formats.onnx.models import noise, oracle, parse
from harness import ROOT, Ferrule, load_numbered, save_numbered

RUNNER = ROOT / "runners/onnxruntime_runner.py"

NETWORK = """
network (float[N, 3, H, W] x) => (float[N, 10] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, w0, b0)
    b = Relu(a)
    c = Conv <strides = [2, 2]> (b, w1)
    d = Sigmoid(c)
    e = GlobalAveragePool(d)
    batch = Shape <end = 1> (x)
    rest = Constant <value = int64[1] {-1}> ()
    shape = Concat <axis = 0> (batch, rest)
    f = Reshape(e, shape)
    y = MatMul(f, w2)
}"""
BRANCH = """
branch (bool way, float[4] x) => (float[4] y) {
    k = Constant <value = float {3}> ()
    a = Cos(x)
    b = If <
        then_branch = first () => (float[4] t) { s = Mul(a, k) t = Add(s, w) },
        else_branch = second () => (float[4] e) { e = Neg(a) }
    > (way)
    y = Sigmoid(b)
}"""
DECIDED_BRANCH = """
decided (float[4] x) => (float[4] y) {
    way = Constant <value = bool {1}> ()
    a = Cos(x)
    b = If <
        then_branch = first () => (float[4] t) { t = Mul(x, w) },
        else_branch = second () => (float[4] e) { e = Neg(a) }
    > (way)
    y = Sigmoid(b)
}"""
LOOP = """
loop (int64 turns, float[4] x) => (float[4] y, float[T, 4] all) {
    a = Cos(x)
    go = Constant <value = bool {1}> ()
    last, all = Loop <body = turn (int64 i, bool on, float[4] v) => (bool still, float[4] next,
                                                                     float[4] seen) {
        still = Identity(on)
        next = Mul(v, a)
        seen = Add(v, w)
    }> (turns, go, x)
    y = Sigmoid(last)
}"""
SELECTION = """
selection (float[4] x) => (float[K] y) {
    keep = Greater(x, w)
    some = Compress(x, keep)
    square = local.Square(some)
    y = Sigmoid(square)
}
<domain: "local", opset_import: ["" : 17]>
Square (v) => (r) { r = Mul(v, v) }
"""
LAYERS = {
    "w0": noise(8, 3, 3, 3) / 5,
    "b0": noise(8, seed=1) / 5,
    "w1": noise(16, 8, 3, 3, seed=2) / 8,
    "w2": noise(16, 10, seed=3),
}
X, W = noise(4, seed=5), {"w": noise(4, seed=5) + np.float32([1, -1, -1, 1])}
CASES = {
    "network": (parse(NETWORK, weights=LAYERS), [noise(2, 3, 9, 12)]),
    "branch": (parse(BRANCH, weights=W), [np.array(True), X]),
    "decided branch": (parse(DECIDED_BRANCH, weights=W), [X]),
    "loop": (parse(LOOP, weights=W), [np.array(3), X]),
    "selection": (parse(SELECTION, weights=W), [X]),
}


def all_nodes(nodes: list[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def edited(content: bytes, old: str = "", new: str = "") -> onnx.ModelProto:
    """With one kind of operator swapped for another, wherever it is."""
    model = onnx.load_from_string(content)
    for node in all_nodes([*model.graph.node, *(n for f in model.functions for n in f.node)]):
        if node.op_type == old:
            node.op_type = new
    return model


def candidate(way: str, content: bytes, *swap: str) -> dict[str, object]:
    if way == "candidate":
        return {way: edited(content, *swap).SerializeToString()}
    return {way: lambda submodel, inputs: oracle(edited(submodel, *swap), *inputs)}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("way", ["runner", "candidate"])
def test_a_sound_candidate_passes(case: str, way: str) -> None:
    content, inputs = CASES[case][0].SerializeToString(), CASES[case][1]
    report = api.diff(content, inputs, **candidate(way, content))
    assert report.ok, report.verdict
    assert {op.type for op in report.ops if op.status != "ok"} <= {"Constant", "Shape", "Concat"}


@pytest.mark.parametrize(
    ("case", "swap", "culprit"),
    [
        ("network", ("Sigmoid", "Tanh"), 3),
        ("network", ("GlobalAveragePool", "GlobalMaxPool"), 4),
        ("branch", ("Mul", "Div"), 2),
        ("branch", ("Sigmoid", "Tanh"), 3),
        ("decided branch", ("Mul", "Div"), 2),
        ("loop", ("Add", "Sub"), 2),
        ("selection", ("Mul", "Add"), 2),
    ],
)
@pytest.mark.parametrize("way", ["runner", "candidate"])
def test_a_planted_fault_is_found(case: str, swap: tuple[str, str], culprit: int, way: str) -> None:
    content, inputs = CASES[case][0].SerializeToString(), CASES[case][1]
    report = api.diff(content, inputs, **candidate(way, content, *swap))
    assert (report.cause, report.first_bad_op) == ("operator", culprit), report.verdict
    assert [op.index for op in report.ops if op.status == "fail"] == [culprit]


@pytest.mark.parametrize(
    "call",
    ["BatchNormalization(x, c, c, c, v)", "Celu(x)", "Sigmoid(x)", "LayerNormalization(x, g)"],
)
def test_other_formulas_pass_and_a_small_fault_does_not(call: str) -> None:
    weights = {"c": noise(16) * 2, "v": np.abs(noise(16, seed=2)) + 0.1, "g": noise(32)}
    model = parse(f"g (float[2,16,16,32] x) => (float[2,16,16,32] y) {{ y = {call} }}", 17, weights)
    content, inputs = model.SerializeToString(), [noise(2, 16, 16, 32) * 6]
    report = api.diff(content, inputs, **candidate("runner", content))
    assert report.ok, report.verdict

    def off(submodel: bytes, given: list[np.ndarray]) -> list[np.ndarray]:
        return [y * np.float32(1.00002) for y in oracle(edited(submodel), *given)]

    assert api.diff(content, inputs, runner=off).first_bad_op == 0


def test_an_edited_weight_is_found_in_a_twin() -> None:
    model, inputs = CASES["network"]
    twin = parse(NETWORK, weights=LAYERS | {"w1": LAYERS["w1"] * np.float32(1.001)})
    report = api.diff(model.SerializeToString(), inputs, candidate=twin.SerializeToString())
    assert [op.index for op in report.ops if op.status == "fail"] == [2]


def save_with_external_data(model: onnx.ModelProto, folder: Path) -> Path:
    copy = onnx.load_from_string(model.SerializeToString())
    onnx.save(copy, folder / "model.onnx", save_as_external_data=True, size_threshold=0)
    return folder / "model.onnx"


def test_the_shipped_runner_gets_external_data(ferrule: Ferrule, tmp_path: Path) -> None:
    model = save_with_external_data(CASES["network"][0], tmp_path)
    assert model.stat().st_size < LAYERS["w1"].nbytes
    report = diff(ferrule, model, "--shape", "x=2x3x9x12", "--runner", python_command(RUNNER))
    assert with_status(report, "ok") == [0, 1, 2, 3, 4, 8, 9], report["verdict"]


def test_a_missing_provider_fails_the_runner(ferrule: Ferrule, tmp_path: Path) -> None:
    onnx.save(CASES["selection"][0], tmp_path / "model.onnx")
    command = python_command(RUNNER, "--provider", "Abacus")
    assert "Abacus" in diff(ferrule, tmp_path / "model.onnx", "--runner", command)["runner_error"]


FAULTY_RUNNER = f"""
import runpy, sys
from pathlib import Path
path = Path(sys.argv[-3])
assert path.suffix == ".onnx"
old, new = (sys.argv.pop(1).encode() for _ in range(2))
path.write_bytes(path.read_bytes().replace(old, new))
runpy.run_path({str(RUNNER)!r}, run_name="__main__")
"""


@pytest.mark.parametrize(
    ("case", "swap", "operators"),
    [("branch", ("Mul", "Div"), ["If"]), ("loop", ("Add", "Sub"), ["Constant", "Loop"])],
)
def test_a_reproducer_stands_alone(
    case: str, swap: tuple[str, str], operators: list[str], ferrule: Ferrule, tmp_path: Path
) -> None:
    model, inputs = CASES[case]
    (tmp_path / "runner.py").write_text(FAULTY_RUNNER)
    files = [save_with_external_data(model, tmp_path), *save_numbered(tmp_path, "input", inputs)]
    command = python_command(tmp_path / "runner.py", *swap)
    report = diff(ferrule, *files, "--runner", command, "--reduce", tmp_path / "bug")
    assert report["reproducer"]["model"] == str(tmp_path / "bug/model.onnx")
    content = (tmp_path / "bug/model.onnx").read_bytes()
    submodel = onnx.load_from_string(content)
    assert [node.op_type for node in submodel.graph.node if node.op_type in operators] == operators
    assert "Sigmoid" not in [node.op_type for node in submodel.graph.node]
    given, expected = (load_numbered(tmp_path / "bug", part) for part in ("input", "expected"))
    np.testing.assert_allclose(oracle(submodel, *given)[-1], expected[-1], atol=1e-6)
    assert not np.allclose(oracle(edited(content, *swap), *given)[-1], expected[-1], atol=1e-3)


def test_submodels_of_an_old_unsorted_file_are_valid() -> None:
    model = onnx.load_from_string(CASES["network"][0].SerializeToString())
    model.ir_version = 3
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(w.name, w.data_type, w.dims)
        for w in model.graph.initializer
    )
    model.graph.node.reverse()
    submodels = []

    def record(submodel: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        submodels.append(submodel)
        return oracle(edited(submodel, "Sigmoid", "Tanh"), *inputs)

    report = api.diff(model.SerializeToString(), CASES["network"][1], runner=record)
    assert report.ops[report.first_bad_op].type == "Sigmoid"
    assert len(submodels) == 3
    for submodel in submodels[1:]:
        onnx.checker.check_model(submodel, full_check=True)


class Samples(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self.samples = iter([{"x": x} for x in CASES["network"][1]])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.samples, None)


def quantize(form: str, folder: Path) -> onnx.ModelProto:
    """By ONNX Runtime's own tool."""
    onnx.save(CASES["network"][0], folder / "float.onnx")
    paths = folder / "float.onnx", folder / "twin.onnx"
    # With signed weights, ONNX Runtime's sums saturate on processors without VNNI.
    unsigned = quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(*paths, weight_type=unsigned)
    else:
        types = {"activation_type": unsigned, "weight_type": unsigned}
        quantization.quantize_static(*paths, Samples(), quantization.QuantFormat[form], **types)
    return onnx.load(paths[1])


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantized_forms(form: str, tmp_path: Path) -> None:
    content, inputs = CASES["network"][0].SerializeToString(), CASES["network"][1]
    twin = quantize(form, tmp_path)
    report = api.diff(twin.SerializeToString(), inputs, **candidate("runner", b""))
    assert report.ok, report.verdict

    report = api.diff(content, inputs, candidate=twin.SerializeToString())
    assert report.ok, report.verdict
    for layer in (0, 2, 9):
        assert 25 < report.ops[layer].quantization.snr_db < 70, layer

    (scale,) = (w for w in twin.graph.initializer if w.name == "w1_scale")
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * 8, scale.name))
    report = api.diff(content, inputs, candidate=twin.SerializeToString())
    assert (report.cause, report.first_bad_op) == ("operator", 2), report.verdict
