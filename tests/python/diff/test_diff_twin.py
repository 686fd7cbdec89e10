"""`ferrule diff --candidate`, with edited and with quantized twins."""

from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from diff_support import (
    FLOAT_MODEL,
    INT8_MODEL,
    SNEAKER,
    diff,
    edit_model,
    operand,
    result,
    with_status,
)

import ferrule as api
from formats.tflite.writer import ModelWriter, Quantization, TensorType
from harness import Ferrule


def test_a_model_is_its_own_twin(ferrule: Ferrule) -> None:
    report = diff(ferrule, INT8_MODEL, "--candidate", INT8_MODEL)
    assert with_status(report, "ok") == list(range(15))
    assert report["ranking"] == []


@pytest.mark.parametrize("op", [0, 4, 10, 13])
def test_an_edited_weight_is_named(ferrule: Ferrule, tmp_path: Path, op: int) -> None:
    def edit(model: schema.ModelT) -> None:
        model.buffers[operand(model, op, 2).buffer].data.view(np.float32)[3] += 5
        for tensor in model.subgraphs[0].tensors:
            tensor.name = b""

    twin = edit_model(FLOAT_MODEL, tmp_path / "twin.tflite", edit)
    report = diff(ferrule, FLOAT_MODEL, "--candidate", twin, "--reduce", tmp_path / "bug")
    assert (report["cause"], with_status(report, "fail")) == ("operator", [op])
    assert report["ops"][op]["isolated_error"] == pytest.approx(5, abs=1e-4)
    assert report["ops"][op]["worst"]["index"][-1] == 3
    assert (report["reproducer"]["begin"], report["reproducer"]["end"]) == (op, op + 1)


def test_reordered_operators_still_match(ferrule: Ferrule, tmp_path: Path) -> None:
    def swap(model: schema.ModelT) -> None:
        ops = model.subgraphs[0].operators
        ops[4:7] = [ops[5], ops[6], ops[4]]

    twin = edit_model(FLOAT_MODEL, tmp_path / "twin.tflite", swap)
    report = diff(ferrule, FLOAT_MODEL, "--candidate", twin)
    assert with_status(report, "ok") == list(range(15))
    assert "operator 6" in report["ops"][4]["note"]


def test_a_twin_that_ignores_its_input_fails(ferrule: Ferrule, tmp_path: Path) -> None:
    for name in ("honest", "deaf"):
        model = ModelWriter()
        x = model.input(np.float32, (4,))
        model.output(model.op("ABS", [x if name == "honest" else model.constant(np.ones(4, "f4"))]))
        model.save(tmp_path / name)
    assert not diff(ferrule, tmp_path / "honest", "--candidate", tmp_path / "deaf")["ok"]


def test_a_sound_quantization_passes_and_is_ranked(ferrule: Ferrule) -> None:
    report = diff(ferrule, FLOAT_MODEL, *SNEAKER, "--candidate", INT8_MODEL)
    assert report["ok"], report["verdict"]
    assert sorted(report["ranking"]) == list(range(15))
    errors = [report["ops"][k]["quantization"]["output_error"] for k in report["ranking"]]
    assert errors == sorted(errors, reverse=True)


@pytest.mark.parametrize(("op", "factor"), [(3, 1 / 20), (7, 100), (11, 1 / 20)])
def test_a_bad_scale_is_blamed_on_its_operator(
    ferrule: Ferrule, tmp_path: Path, op: int, factor: float
) -> None:
    def edit(model: schema.ModelT) -> None:
        result(model, op).quantization.scale *= np.float32(factor)
        graph = model.subgraphs[0]
        for index, reader in enumerate(graph.operators):
            if reader.inputs[0] == graph.operators[op].outputs[0] and len(reader.inputs) == 3:
                bias = operand(model, index, 2)
                bias.quantization.scale *= np.float32(factor)
                values = model.buffers[bias.buffer].data.view(np.int32)
                values[:] = np.round(values / factor)

    twin = edit_model(INT8_MODEL, tmp_path / "twin.tflite", edit)
    report = diff(ferrule, FLOAT_MODEL, *SNEAKER, "--candidate", twin)
    assert report["ranking"][0] == report["first_bad_op"] == op, report["verdict"]
    loss = report["ops"][op]["quantization"]
    assert loss["saturated"] > 0.1 if factor < 1 else loss["levels"] <= 4


def test_the_figures_by_hand(ferrule: Ferrule, tmp_path: Path) -> None:
    """RELU into steps of 1 that end at 255, between a QUANTIZE and a DEQUANTIZE."""
    original = ModelWriter()
    original.output(original.op("RELU", [original.input(np.float32, (4,))]))
    twin = ModelWriter()
    x = twin.input(np.float32, (4,))
    x = twin.op("QUANTIZE", [x], TensorType(np.int8, (4,), Quantization(4, 0)))
    x = twin.op("RELU", [x], TensorType(np.int8, (4,), Quantization(1, -128)))
    twin.output(twin.op("DEQUANTIZE", [x], TensorType(np.float32, (4,))))
    np.save(tmp_path / "x.npy", np.float32([-8, 0, 300, 400]))

    paths = original.save(tmp_path / "original"), twin.save(tmp_path / "twin")
    (op,) = diff(ferrule, paths[0], tmp_path / "x.npy", "--candidate", paths[1])["ops"]
    assert (op["status"], op["isolated_error"]) == ("fail", 145)
    assert op["quantization"] == {
        "output_error": pytest.approx(145 / 400),
        "snr_db": pytest.approx(10 * np.log10(500**2 / (45**2 + 145**2))),
        "saturated": 0.5,
        "levels": 2,
    }


def test_an_input_outside_the_calibration_is_blamed(ferrule: Ferrule) -> None:
    report = diff(ferrule, FLOAT_MODEL, "uniform:0:255", "--candidate", INT8_MODEL)
    assert report["cause"] == "input", report["verdict"]


def test_resnet8_matches_its_quantized_twin(ferrule: Ferrule, corpus: Path) -> None:
    folder = corpus / "resnet8_float32"
    twin = corpus / "resnet8_int8/model.tflite"
    report = diff(ferrule, folder / "model.tflite", folder / "input_0.npy", "--candidate", twin)
    assert report["ok"], report["verdict"]
    assert with_status(report, "untested") == []


@pytest.mark.full(target="tools")
def test_close_classes_raise_no_alarm_among_many_samples(corpus: Path) -> None:
    """On two of these, sound noise moves a probability by over a third of the largest."""
    samples = np.load(corpus / "eval/cifar10/samples.npy")[:80, None].astype(np.float32)
    model, twin = (corpus / f"resnet8_{kind}/model.tflite" for kind in ("float32", "int8"))
    report = api.diff(model, samples=samples, candidate=twin)
    assert report.ok, report.verdict
