"""Weights with a scale for each block of a row.

LiteRT has the dense layer only among its default kernels, and only for int4. For the other types
the oracle is NumPy, on inputs that their quantization leaves unchanged.
"""

from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from formats.tflite.compact import PACKED_RANGES, blockwise
from formats.tflite.engines import Engines
from formats.tflite.litert import Oracle
from formats.tflite.writer import Activation, ModelWriter, TensorType
from harness import Ferrule

FLOATS = TensorType(np.float32)


def add_weights(
    model: ModelWriter, rng: np.random.Generator, name: str, scale_type: type = np.float16
) -> tuple[int, np.ndarray]:
    """The tensor and its real values."""
    rows, blocks, block = rng.integers(4, 20), rng.integers(1, 5), rng.choice([32, 64])
    low, high = PACKED_RANGES.get(name, (-127, 127))
    values = rng.integers(low, high, (rows, blocks * block), np.int8, endpoint=True)
    scales = (rng.uniform(-1, 1, (rows, blocks)) / high / 8).astype(scale_type)
    real = values * scales.astype(np.float64).repeat(block, axis=1)
    return blockwise(model, values, name, scales), real


def dense_layers(count: int) -> tuple[ModelWriter, list[np.ndarray]]:
    model, inputs = ModelWriter(), []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        weights, real = add_weights(model, rng, "INT4")
        inputs.append(np.float32(rng.normal(0.3, 1, (*rng.integers(1, 4, 2), real.shape[1]))))
        bias = model.constant(np.float32(rng.normal(size=len(real)))) if seed % 3 else None
        operands = [model.input(np.float32, inputs[-1].shape), weights, bias]
        options = {"keep_num_dims": seed % 2, "asymmetric_quantize_inputs": seed % 4 < 2}
        model.output(model.op("FULLY_CONNECTED", operands, **options))
    return model, inputs


def test_dense_layers_equal_litert(litert: Oracle, engines: Engines) -> None:
    model, inputs = dense_layers(48)
    expected = litert.run(model.to_bytes(), inputs, reference=False)
    for engine, outputs in engines.run(model, inputs):
        for actual, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, 0, 1e-5, err_msg=engine, strict=True)


@pytest.mark.parametrize("name", ["INT2", "INT4"])
def test_embeddings_equal_litert(name: str, litert: Oracle, engines: Engines) -> None:
    model, inputs = ModelWriter(), []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        table, real = add_weights(model, rng, name)
        inputs.append(rng.integers(0, len(real), 5, np.int32))
        result = TensorType(np.float32 if seed % 3 else np.float16)
        model.output(model.op("EMBEDDING_LOOKUP", [model.input(np.int32, [5]), table], result))
    engines.expect(model, inputs, *litert.run(model.to_bytes(), inputs))


@pytest.mark.parametrize("name", ["INT2", "INT4", "INT8"])
def test_what_litert_lacks_equals_numpy(name: str, engines: Engines) -> None:
    """That includes the activation, which its block-wise kernel leaves out."""
    rng = np.random.default_rng(0)
    model = ModelWriter()
    weights, real = add_weights(model, rng, name, np.float32)
    x = np.float32(rng.integers(-100, 156, (3, real.shape[1])) / 128)
    x[:, :2] = -100 / 128, 155 / 128
    operands = [model.input(np.float32, x.shape), weights, None]
    model.output(model.op("FULLY_CONNECTED", operands, fused_activation_function=Activation.RELU))
    model.output(model.op("EMBEDDING_LOOKUP", [model.integers([2, 0]), weights], FLOATS))
    engines.expect(model, [x], (x @ real.T).clip(0), real[[2, 0]], tolerance=1e-6)


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"blockSize": 0}, 2, "are not rows of blocks of 0"),
        ({"blockSize": 16}, 2, "are not rows of blocks of 16"),
        ({"scales": 99}, 2, "tensor 99, are not a constant"),
        ({"zeroPoints": 1}, 3, "have zero points"),
        ({"blockShape": [2, 16]}, 3, "blocks of several axes"),
    ],
)
def test_bad_blocks_are_refused(
    fields: dict[str, object], code: int, words: str, ferrule: Ferrule, tmp_path: Path
) -> None:
    model, _ = dense_layers(1)
    vars(model.graph.tensors[0].quantization.details).update(fields)
    result = ferrule.call("run", model.save(tmp_path / "model.tflite"), "random")
    assert (result.returncode, words in result.stderr) == (code, True), result.stderr


def test_no_other_operator_takes_blocks(ferrule: Ferrule, tmp_path: Path) -> None:
    model, _ = dense_layers(1)
    model.output(model.op("CAST", [0], FLOATS))
    other, _ = add_weights(model, np.random.default_rng(0), "INT4")
    model.graph.tensors[
        other
    ].quantization.detailsType = schema.QuantizationDetails.CustomQuantization
    model.graph.tensors[other].quantization.details = schema.CustomQuantizationT()
    model.output(model.op("CAST", [other], FLOATS))
    result = ferrule.call("run", model.save(tmp_path / "model.tflite"), "random")
    assert result.returncode == 3
    assert "only the weights of FULLY_CONNECTED" in result.stderr
    assert "has a custom" in result.stderr
