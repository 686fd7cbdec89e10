"""Quantization blame on outputs of mixed scales, and the list of nodes that cures a twin."""

import ast
from pathlib import Path

import numpy as np
import onnx
import pytest
from diff_support import diff
from onnx import numpy_helper
from onnx_twins import (
    LAYOUTS,
    detector,
    named,
    pictures,
    position,
    quantize,
    save,
    save_sample,
    scores_in,
)

import ferrule as api
from formats.onnx.models import noise, oracle, parse
from formats.tflite.writer import ModelWriter, Quantization, TensorType
from harness import Ferrule

SAMPLES = pictures(4)
SEVERITY = ["ok", "warn", "fail"]


def printed_list(verdict: str) -> list[str]:
    keyword, _, names = verdict.splitlines()[-1].partition("=")
    assert keyword == "nodes_to_exclude", verdict
    return ast.literal_eval(names)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_lost_scores_fail_and_the_advice_brings_them_back(
    layout: str, form: str, ferrule: Ferrule, tmp_path: Path
) -> None:
    model = save(detector(layout), tmp_path)
    sample, x = save_sample(SAMPLES[0], tmp_path / "x"), SAMPLES[0]["x"]
    twin = quantize(model, SAMPLES, form)
    expected = scores_in(oracle(model, x)[0], layout)
    assert (expected > 0.5).any()
    assert not scores_in(oracle(twin, x)[0], layout).any()

    report = diff(ferrule, model, sample, "--candidate", twin)
    culprit = f"/{LAYOUTS[layout][2]}"
    assert report["cause"] == "operator", report["verdict"]
    assert report["first_bad_op"] == report["ranking"][0] == position(model, culprit)
    names = printed_list(report["verdict"])
    assert names == report["nodes_to_exclude"]
    assert culprit in names
    assert len(names) <= 2

    twin = quantize(model, SAMPLES, form, nodes_to_exclude=names)
    np.testing.assert_allclose(scores_in(oracle(twin, x)[0], layout), expected, atol=0.06)
    report = diff(ferrule, model, sample, "--candidate", twin)
    assert (report["ok"], report["nodes_to_exclude"]) == (True, []), report["verdict"]


def test_a_picture_of_nothing_tells_a_sound_twin_from_a_blind_one(
    ferrule: Ferrule, tmp_path: Path
) -> None:
    """Its scores are under 0.001, which both twins round to 0."""
    model = save(detector(b_class=np.float32([-7, -7, -7])), tmp_path)
    calibration = [{"x": 2 * sample["x"]} for sample in SAMPLES]
    empty = save_sample({"x": np.zeros((1, 3, 8, 8), np.float32)}, tmp_path / "x")
    report = diff(ferrule, model, empty, "--candidate", quantize(model, calibration))
    assert report["nodes_to_exclude"] == ["/y"], report["verdict"]
    twin = quantize(model, calibration, nodes_to_exclude=["/y"])
    assert diff(ferrule, model, empty, "--candidate", twin)["ok"]


def test_a_wrong_weight_behind_the_scores_is_found(ferrule: Ferrule, tmp_path: Path) -> None:
    model = save(detector(), tmp_path)
    twin = onnx.load(quantize(model, SAMPLES, nodes_to_exclude=["/y"]))
    (scale,) = (w for w in twin.graph.initializer if w.name == "w_class_scale")
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) / 2, scale.name))
    onnx.save(twin, tmp_path / "twin.onnx")
    sample = save_sample(SAMPLES[0], tmp_path / "x")
    report = diff(ferrule, model, sample, "--candidate", tmp_path / "twin.onnx")
    assert report["first_bad_op"] == position(model, "/class_map"), report["verdict"]
    assert report["nodes_to_exclude"] == ["/class_map"]


ATTENTION = """
attention (float[1, 8, 16] x, float[1, 1, 8] mask) => (float[1, 8, 16] y) {
    q = MatMul(x, wq)
    k = Transpose <perm = [0, 2, 1]> (x)
    products = MatMul(q, k)
    masked = Add(products, mask)
    shares = Softmax(masked)
    mixed = MatMul(shares, x)
    small = Mul(mixed, gain)
    y = Add(small, x)
}"""


@pytest.mark.parametrize("gain", [0.1, 1])
@pytest.mark.parametrize("masked", [-1e4, -1e30])
def test_a_mask_does_not_hide_what_it_wipes_out(
    masked: float, gain: float, ferrule: Ferrule, tmp_path: Path
) -> None:
    weights = {"wq": noise(16, 16) / 10, "gain": np.float32(gain)}
    model = save(named(parse(ATTENTION, weights=weights)), tmp_path)
    inputs = {"x": noise(1, 8, 16, seed=1), "mask": np.float32([[[0] * 6 + [masked] * 2]])}
    sample = save_sample(inputs, tmp_path / "x")
    report = diff(ferrule, model, sample, "--candidate", quantize(model, [inputs]))
    ranked = [report["ops"][k] for k in report["ranking"]]
    assert (ranked[0]["index"], ranked[0]["status"]) == (position(model, "/masked"), "fail")
    assert ranked[0]["quantization"]["snr_db"] < 3
    severities = [SEVERITY.index(op["status"]) for op in ranked]
    assert severities == sorted(severities, reverse=True)

    # The softmax would have the sum rounded for its own input.
    assert report["nodes_to_exclude"] == ["/masked", "/shares"]
    twin = quantize(model, [inputs], nodes_to_exclude=report["nodes_to_exclude"])
    results = [oracle(path, *inputs.values())[0] for path in (twin, model)]
    np.testing.assert_allclose(*results, atol=0.15)
    assert diff(ferrule, model, sample, "--candidate", twin)["ok"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_infinite_mask_is_left_in_float_with_all_that_touches_it(tmp_path: Path) -> None:
    """The quantizer gives it an infinite scale, which makes NaNs of it."""
    text = ATTENTION.replace("float[1, 1, 8] mask", "bool[1, 1, 8] kept").replace(
        "masked = Add", "mask = Where(kept, zero, lowest) masked = Add"
    )
    weights = {"wq": noise(16, 16) / 10, "gain": np.float32(1), "zero": np.float32(0)}
    model = save(named(parse(text, weights=weights | {"lowest": np.float32(-np.inf)})), tmp_path)
    inputs = {"x": noise(1, 8, 16, seed=1), "kept": np.array([[[True] * 6 + [False] * 2]])}
    report = api.diff(model, inputs, candidate=quantize(model, [inputs]))
    assert report.nodes_to_exclude == ["/mask", "/masked", "/shares"], report.verdict
    twin = quantize(model, [inputs], nodes_to_exclude=report.nodes_to_exclude)
    results = [oracle(path, *inputs.values())[0] for path in (twin, model)]
    np.testing.assert_allclose(*results, atol=0.15)


def test_a_dynamic_twin_gets_the_name_that_its_quantizer_uses(tmp_path: Path) -> None:
    """One huge feature, which the second layer ignores, takes all of the range of its input."""
    text = """layers (float[4, 8] x) => (float[4, 8] y) {
        wide = Gemm(x, w0, b0)
        y = Gemm(wide, w1, b1)
    }"""
    weights = {"w0": noise(8, 8), "w1": noise(8, 8, seed=1), "b1": noise(8)}
    weights["b0"] = np.float32([5000] + [0] * 7)
    weights["w1"][0] = 0
    model, x = save(named(parse(text, weights=weights)), tmp_path), noise(4, 8, seed=2)
    report = api.diff(model, [x], candidate=quantize(model, [], "dynamic"))
    assert report.nodes_to_exclude == ["/y_MatMul"], report.verdict
    twin = quantize(model, [], "dynamic", nodes_to_exclude=report.nodes_to_exclude)
    np.testing.assert_allclose(oracle(twin, x)[0], oracle(model, x)[0], atol=0.5)


def test_nodes_without_names_get_no_list(tmp_path: Path) -> None:
    nameless = detector()
    for node in nameless.graph.node:
        node.name = ""
    model = save(nameless, tmp_path)
    report = api.diff(model, SAMPLES[0], candidate=quantize(model, SAMPLES))
    assert (report.ok, report.nodes_to_exclude) == (False, [])
    assert "Their numbers are 9." in report.verdict
    assert "Name the float model's nodes" in report.verdict


def test_a_twin_that_no_list_cures_says_so(tmp_path: Path) -> None:
    text = "g (float[1, 3, 8, 8] x) => (float[1, 4, 6, 6] y) { a = Conv(x, w) y = Sin(a) }"
    model = save(named(parse(text, weights={"w": noise(4, 3, 3, 3) / 5})), tmp_path)
    twin = onnx.load(quantize(model, SAMPLES))
    next(node for node in twin.graph.node if node.op_type == "Sin").op_type = "Cos"
    report = api.diff(model, SAMPLES[0], candidate=twin.SerializeToString())
    assert (report.first_bad_op, report.nodes_to_exclude) == (1, [])
    assert report.verdict.endswith("No list of nodes to exclude brings the outputs back.")


def test_a_tflite_join_that_rescales_its_scores_is_blamed(ferrule: Ferrule, tmp_path: Path) -> None:
    def int8(scale: float, zero_point: int, columns: int = 8) -> TensorType:
        return TensorType(np.int8, (1, columns), Quantization(scale, zero_point))

    original, twin = ModelWriter(), ModelWriter()
    boxes, logits = (original.input(np.float32, (1, 8)) for _ in range(2))
    original.output(
        original.op("CONCATENATION", [boxes, original.op("LOGISTIC", [logits])], axis=1)
    )
    boxes, logits = (twin.input(np.float32, (1, 8)) for _ in range(2))
    scores = twin.op(
        "LOGISTIC", [twin.op("QUANTIZE", [logits], int8(0.05, 0))], int8(1 / 256, -128)
    )
    parts = [twin.op("QUANTIZE", [part], int8(2.5, -128)) for part in (boxes, scores)]
    joined = twin.op("CONCATENATION", parts, int8(2.5, -128, 16), axis=1)
    twin.output(twin.op("DEQUANTIZE", [joined], TensorType(np.float32, (1, 16))))
    paths = original.save(tmp_path / "original"), twin.save(tmp_path / "twin")

    report = diff(ferrule, paths[0], "ramp:0:630", "ramp:-4:4", "--candidate", paths[1])
    assert report["first_bad_op"] == 1, report["verdict"]
    assert report["nodes_to_exclude"] == [api.load(paths[0]).outputs[0].name]
    assert report["verdict"].splitlines()[-1].startswith("denylisted_nodes=[")


def test_classes_are_judged_by_their_logits(ferrule: Ferrule, tmp_path: Path) -> None:
    """The twin picks class 98 for 99, which is no small error."""
    text = """g (float[1, 8] x) => (int64[1, 1] y) {
        logits = MatMul(x, w)
        y = ArgMax <axis = 1> (logits)
    }"""
    x, w = noise(1, 8), noise(8, 100, seed=1) / 10
    w[:, 99] = x
    model = save(named(parse(text, weights={"w": w})), tmp_path)
    sample = save_sample({"x": x}, tmp_path / "x")
    assert diff(ferrule, model, sample, "--candidate", quantize(model, [{"x": x}]))["ok"]

    (tmp_path / "other").mkdir()
    swapped = named(parse(text, weights={"w": w[:, [*range(98), 99, 98]]}))
    twin = quantize(save(swapped, tmp_path / "other"), [{"x": x}])
    assert diff(ferrule, model, sample, "--candidate", twin)["first_bad_op"] == 0


@pytest.mark.parametrize(("factor", "passes"), [(1, True), (1.05, False)])
def test_a_float16_twin_is_held_to_float16(
    factor: float, passes: bool, ferrule: Ferrule, tmp_path: Path
) -> None:
    w, paths = noise(16, 16), []
    for nodes, weight in (
        ("y = MatMul(x, w)", w),
        ("wide = Cast <to = 1> (w) y = MatMul(x, wide)", (factor * w).astype(np.float16)),
    ):
        paths.append(tmp_path / f"{weight.dtype}.onnx")
        text = f"g (float[4, 16] x) => (float[4, 16] y) {{ {nodes} }}"
        onnx.save(parse(text, weights={"w": weight}), paths[-1])
    assert diff(ferrule, paths[0], "--candidate", paths[1])["ok"] == passes


@pytest.mark.parametrize(("last", "passes"), [(0, True), (1, False)])
def test_padded_tokens_do_not_count(last: int, passes: bool, tmp_path: Path) -> None:
    """Only the last token has the feature whose weights the twin has lost."""
    text = """g (float[1, 3, 8] x, int64[1, 3] attention_mask) => (float[1, 3, 8] y) {
        y = MatMul(x, w)
    }"""
    x, w = noise(1, 3, 8), noise(8, 8, seed=1)
    x[0, :, 0] = 0, 0, 4
    lost = w.copy()
    lost[0] = 0
    twin = quantize(save(named(parse(text, weights={"w": lost})), tmp_path), [], "dynamic")
    model = parse(text, weights={"w": w}).SerializeToString()
    assert api.diff(model, [x, np.int64([[1, 1, last]])], candidate=twin).ok == passes


def test_a_dead_channel_is_no_part(tmp_path: Path) -> None:
    w = noise(16, 16)
    w[:, 5] /= 1000
    text = "g (float[8, 16] x) => (float[8, 16] y) { y = MatMul(x, w) }"
    model, sample = (
        save(named(parse(text, weights={"w": w})), tmp_path),
        {"x": noise(8, 16, seed=1)},
    )
    assert api.diff(model, sample, candidate=quantize(model, [sample])).ok


@pytest.mark.parametrize(("size", "small"), [(3, 2), (8, 4), (256, 128)])
def test_a_vector_that_loses_its_small_values_fails(tmp_path: Path, size: int, small: int) -> None:
    weights = 1 + np.abs(noise(size, 4))
    weights[:-small] *= 3000
    text = f"g (float[1, 4] x) => (float[1, {size}] y) {{ y = Gemm <transB = 1> (x, w) }}"
    model = save(named(parse(text, weights={"w": weights})), tmp_path)
    samples = [{"x": np.abs(noise(1, 4, seed=seed))} for seed in range(4)]
    twin = quantize(model, samples)
    assert not oracle(twin, samples[0]["x"])[0][0, -small:].any()
    assert not api.diff(model, samples[0], candidate=twin).ok


def test_a_twins_inputs_are_paired_by_name() -> None:
    model, twin = (
        api.load(parse(f"g ({inputs}) => (float[2] y) {{ y = Sub(a, b) }}").SerializeToString())
        for inputs in ("float[2] a, float[2] b", "float[2] b, float[2] a")
    )
    assert api.diff(model, [noise(2), noise(2, seed=1)], candidate=twin).ok
