"""A runner's integer kernels, which it uses only for whole QDQ groups, and near ties."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import saturating_runner
from diff_support import diff, python_command
from onnx_twins import detector, named, pictures, position, quantize, save

import ferrule as api
from formats.onnx.models import noise, oracle, parse
from harness import Ferrule, load_numbered

LAYERS = """
layers (float[1, 16, 12, 12] x) => (float[1, 16, 12, 12] y) {
    near = Tanh(x)
    first = Conv(near, w0)
    second = Conv(first, w1)
    third = Conv(second, w2)
    y = Add(third, first)
}"""
X = noise(1, 16, 12, 12)


def layers(folder: Path, *, saturates: bool) -> Path:
    """A pair can saturate only if both weights are large, so the first layer has every other 0."""
    weights = {f"w{i}": np.sign(noise(16, 16, 1, 1, seed=i)) / 4 for i in range(3)}
    weights["w0"][:, ::2] = 0
    model = save(named(parse(LAYERS, opset=21, weights=weights)), folder)
    return quantize(model, [{"x": X}], reduce_range=not saturates)


def optimised(content: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def test_the_first_convolution_that_saturates_fails(ferrule: Ferrule, tmp_path: Path) -> None:
    model = layers(tmp_path, saturates=True)
    np.save(tmp_path / "x.npy", X)
    runner = python_command(saturating_runner.__file__)
    report = diff(
        ferrule, model, tmp_path / "x.npy", "--runner", runner, "--reduce", tmp_path / "bug"
    )
    assert (report["cause"], report["first_bad_op"]) == ("operator", position(model, "/second"))
    assert "near tie" not in report["verdict"]

    content = (tmp_path / "bug/model.onnx").read_bytes()
    reproducer = onnx.load_from_string(content)
    types = sorted(node.op_type for node in reproducer.graph.node)
    assert types == ["Conv", "DequantizeLinear", "DequantizeLinear", "QuantizeLinear"]
    given, (expected,) = (load_numbered(tmp_path / "bug", part) for part in ("input", "expected"))
    np.testing.assert_allclose(oracle(reproducer, *given)[0], expected, atol=1)
    assert np.abs(saturating_runner.run(content, given)[0].astype(int) - expected).max() > 5


def test_sums_that_fit_pass(tmp_path: Path) -> None:
    report = api.diff(layers(tmp_path, saturates=False), [X], runner=saturating_runner.run)
    assert report.ok, report.verdict


def test_the_integer_kernels_of_onnx_runtime_pass(tmp_path: Path) -> None:
    twin = quantize(save(detector("columns"), tmp_path), pictures(4))
    report = api.diff(twin, samples=pictures(4), runner=optimised)
    assert report.ok, report.verdict
    assert {op.status for op in report.ops if op.type in ("Conv", "Sigmoid", "Concat")} == {"ok"}


def test_a_member_that_is_wrong_by_itself_takes_the_blame(tmp_path: Path) -> None:
    model = layers(tmp_path, saturates=False)

    def runner(content: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        submodel = onnx.load_from_string(content)
        for node in submodel.graph.node:
            if node.name == "second_QuantizeLinear":
                node.input[1] = "wrong"
                submodel.graph.initializer.append(
                    onnx.numpy_helper.from_array(np.array(1, np.float32), "wrong")
                )
        return oracle(submodel, *inputs)

    report = api.diff(model, [X], runner=runner)
    assert report.first_bad_op == position(model, "second_QuantizeLinear"), report.verdict


@pytest.mark.parametrize(("error", "passes"), [(0, True), (20, False)])
def test_a_near_tie_excuses_only_an_error_of_its_own_size(error: float, passes: bool) -> None:
    """The runner's product is a bit low, which tips a tie. Its fused form adds `error` too."""
    text = "g (float[4] x) => (float[4] y) { a = Mul(x, w) b = Round(a) y = Neg(b) }"
    weights = {"w": np.float32([1.5, 30.2, 40.1, 50.3])}

    def runner(content: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        submodel = onnx.load_from_string(content)
        for weight in submodel.graph.initializer:
            lower = np.nextafter(weights["w"], np.float32(0))
            weight.CopyFrom(onnx.numpy_helper.from_array(lower, "w"))
        outputs = oracle(submodel, *inputs)
        is_fused = len(submodel.graph.node) > 1 and [o.name for o in submodel.graph.output] == ["y"]
        return [outputs[0] + np.float32(error)] if is_fused else outputs

    model = parse(text, weights=weights).SerializeToString()
    report = api.diff(model, [np.ones(4, np.float32)], runner=runner)
    assert (report.ok, "near tie" in report.verdict) == (passes, passes), report.verdict


def test_a_fusion_that_spoils_only_the_scores_fails() -> None:
    def runner(content: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        submodel = onnx.load_from_string(content)
        outputs = oracle(submodel, *inputs)
        if len(submodel.graph.node) > 1 and [o.name for o in submodel.graph.output] == ["y"]:
            outputs[0][:, 4:] /= 2
        return outputs

    report = api.diff(detector().SerializeToString(), pictures(1)[0], runner=runner)
    assert report.cause == "fusion", report.verdict
