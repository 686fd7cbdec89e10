"""Writes small ONNX models, and compares Ferrule with ONNX Runtime on them."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

import ferrule

OTHER_DOMAINS = '"local" : 1, "com.microsoft" : 1, "ai.onnx.ml" : 3'


def parse(
    text: str, opset: int = 17, weights: Mapping[str, np.ndarray] | None = None
) -> onnx.ModelProto:
    """A model from a graph, and any functions, in ONNX's text form."""
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}, {OTHER_DOMAINS}]>\n{text}'
    )
    for name, value in (weights or {}).items():
        model.graph.initializer.append(numpy_helper.from_array(value, name))
    return model


def load(model: onnx.ModelProto) -> ferrule.Model:
    return ferrule.load(model.SerializeToString())


def noise(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def oracle(model: onnx.ModelProto | Path, *inputs: np.ndarray) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def saved_by_peer(
    model: onnx.ModelProto,
    suffix: str,
    level: object = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
) -> bytes:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = level
    with tempfile.NamedTemporaryFile(suffix=suffix) as file:
        options.optimized_model_filepath = file.name
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return file.read()


def assert_same(results: list[Any], expected: list[Any]) -> None:
    for result, wanted in zip(results, expected, strict=True):
        assert type(result) is type(wanted)
        if isinstance(wanted, list):
            assert_same(result, wanted)
        elif isinstance(wanted, dict):
            assert result == pytest.approx(wanted, abs=1e-5)
        elif wanted is not None and wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(result, wanted, strict=True)


def check(model: onnx.ModelProto, *runs: list[np.ndarray]) -> None:
    """Each backend has one program for all the runs, whatever their shapes."""
    expected = [oracle(model, *inputs) for inputs in runs]
    for backend, optimize in (("cpu", True), ("cpu", False), ("reference", True)):
        program = load(model).compile(backend=backend, optimize=optimize, threads=1)
        for inputs, wanted in zip(runs, expected, strict=True):
            assert_same(program(*inputs), wanted)
