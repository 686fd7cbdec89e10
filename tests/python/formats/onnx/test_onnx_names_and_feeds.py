"""The names and metadata of an ONNX file, and feeding what the importer may have built in."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule as package
from formats.onnx.models import load, parse
from harness import Ferrule


def test_metadata_and_node_names(ferrule: Ferrule, tmp_path: Path) -> None:
    model = parse("g (float[1] x) => (float[1] y) { t = Abs(x) y = Neg(t) }")
    model.graph.node[0].name = "/head/\x1b[2JAbs"
    metadata = {"task": "detect", "names": "{0: 'кот'}" * 20, "": ""}
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path := tmp_path / "model.onnx")

    assert package.load(path).metadata == metadata
    report = ferrule.json("inspect", path)
    assert report["metadata"] == metadata
    assert [op["name"] for op in report["operators"]] == ["/head/\x1b[2JAbs", ""]
    text = ferrule.succeed("inspect", path)
    assert r'"/head/\x1b[2JAbs"' in text
    assert '"detect"' in text


QDQ = """g (float[1, 2] x) => (float[1, 2] y) {
    scale = Constant<value = float {0.5}>()
    zero = Constant<value = int8 {0}>()
    q = QuantizeLinear(x, scale, zero)
    dq = DequantizeLinear(q, scale, zero)
    weights = DequantizeLinear(stored, scale, zero)
    sums = MatMul(dq, weights)
    r = QuantizeLinear(sums, scale, zero)
    y = DequantizeLinear(r, scale, zero) }"""
STORED = np.array([[2, 0], [0, 4]], np.int8)
X = np.array([[1, 3]], np.float32)


@pytest.fixture(params=[("cpu", True), ("cpu", False), ("reference", True)], ids=str)
def qdq(request: pytest.FixtureRequest) -> package.Execution:
    backend, optimize = request.param
    model = load(parse(QDQ, weights={"stored": STORED}))
    return model.compile(backend, optimize=optimize).start(X)


def test_feeding_dequantized_weights_is_refused(qdq: package.Execution) -> None:
    qdq.run_to(5)
    with pytest.raises(package.UnsupportedError, match=r"operator 5 \(MatMul\) took its value"):
        qdq.feed("weights", np.zeros((2, 2), np.float32))
    qdq.feed("weights", STORED.astype(np.float32) / 2)  # As a resumed run does.
    assert qdq.run_from(5)[0].tolist() == [[1, 6]]


def test_feeding_the_stored_weights_takes_effect(qdq: package.Execution) -> None:
    qdq.feed("stored", STORED * 2)
    assert qdq.run()[0].tolist() == [[2, 12]]


def test_feeding_a_scale_is_refused(qdq: package.Execution) -> None:
    qdq.run_to(2)
    with pytest.raises(package.UnsupportedError, match=r"\(QuantizeLinear\) took its value"):
        qdq.feed("scale", np.array(1, np.float32))


@pytest.mark.parametrize("size", [2, 100])
def test_feeding_a_weight_that_a_subgraph_captures_is_refused(size: int) -> None:
    text = """g (float[N] x, bool c) => (float[N] y, float[N] z) {
        z = MatMul(x, w)
        y = If(c) <then_branch = a () => (float[N] p) { p = MatMul(x, w) },
                   else_branch = b () => (float[N] q) { q = Neg(x) }> }"""
    weights = {"w": np.ones((size, size), np.float32)}
    program = load(parse(text, weights=weights)).compile()
    execution = program.start(weights["w"][0], np.array(True))
    with pytest.raises(package.UnsupportedError, match=r"\(If\) took its value"):
        execution.feed("w", 2 * weights["w"])


def test_feeding_what_a_built_in_constant_is_made_from_is_refused() -> None:
    text = """g (float[2] x) => (int8[2] y) {
        scale = Abs(raw)
        y = QuantizeLinear(x, scale, zero) }"""
    weights = {"raw": np.array(-0.5, np.float32), "zero": np.array(0, np.int8)}
    execution = load(parse(text, weights=weights)).compile().start(X[0])
    with pytest.raises(package.UnsupportedError, match="took its value"):
        execution.feed("raw", np.array(2, np.float32))
