"""Special values and bad data. LiteRT has no answer to most, so those are worked out by hand."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest

from formats.tflite.engines import Engines
from formats.tflite.litert import Oracle
from formats.tflite.writer import ModelWriter, Quantization, TensorType
from harness import Ferrule, save_numbered


def one_operator(
    operator: str,
    inputs: Sequence[np.ndarray],
    constants: Sequence[object] = (),
    quantization: Quantization | None = None,
    result: TensorType | None = None,
    **options: object,
) -> ModelWriter:
    model = ModelWriter()
    operands = [model.input(value.dtype, value.shape, quantization) for value in inputs]
    operands += [model.integers(constant) for constant in constants]
    model.output(model.op(operator, operands, result, **options))
    return model


@pytest.mark.parametrize("operator", ["LOGISTIC", "TANH"])
def test_int16_sigmoids_equal_litert_on_every_value(
    operator: str, litert: Oracle, engines: Engines
) -> None:
    """The scale reaches past the end of the table, which Ferrule computes and LiteRT stores."""
    inputs = [np.arange(-32768, 32768).astype(np.int16)]
    result = TensorType(np.int16, inputs[0].shape, Quantization(1 / 32768))
    model = one_operator(operator, inputs, [], Quantization(11 / 32768), result)
    engines.expect(model, inputs, *litert.run(model.to_bytes(), inputs))


def test_integers_wrap(engines: Engines) -> None:
    low = -(2**31)
    model = ModelWriter()
    a, b = model.input(np.int32, [3]), model.input(np.int32, [3])
    model.output(
        model.op("NEG", [a]),
        model.op("FLOOR_MOD", [a, model.integers(-1)]),
        model.op("POW", [a, b]),
        model.op("SQUARED_DIFFERENCE", [a, b]),
        model.op("CUMSUM", [a, model.integers(0)]),
    )
    inputs = [np.array([low, -3, 2], np.int32), np.array([1, 21, 65538], np.int32)]
    power = (-3) ** 21 + 2 * 2**32
    expected = [low, 3, -2], [0, 0, 0], [low, power, 0], [1, 576, 0], [low, -low - 3, -low - 1]
    engines.expect(model, inputs, *expected)


def test_nan_passes_through(engines: Engines) -> None:
    model = ModelWriter()
    x = model.input(np.float32, [2])
    names = ("SIGN", "ROUND", "ELU", "GELU", "RELU_0_TO_1", "RELU_N1_TO_1")
    model.output(*(model.op(name, [x]) for name in names))
    model.output(model.op("FAKE_QUANT", [x], min=0.0, max=6.0, num_bits=8))
    model.output(model.op("REDUCE_MIN", [x, model.integers(0)]))
    model.output(model.op("UNSORTED_SEGMENT_MAX", [x, model.integers([0, 0]), model.integers(1)]))
    inputs = [np.array([0, np.nan], np.float32)]
    engines.expect(model, inputs, *[[0, np.nan]] * 7, np.nan, np.nan)


def test_reductions_of_nothing(engines: Engines) -> None:
    model = ModelWriter()
    x, axis, ids = model.input(np.float32, [0, 2]), model.integers(0), model.input(np.int32, [0])
    flags = model.op("LESS", [x, x], TensorType(np.bool_))
    model.output(
        model.op("REDUCE_PROD", [x, axis]),
        model.op("REDUCE_MIN", [x, axis]),
        model.op("REDUCE_ALL", [flags, axis]),
        model.op("REDUCE_ANY", [flags, axis]),
        model.op("UNSORTED_SEGMENT_PROD", [x, ids, model.integers(1)]),
        model.op("CUMSUM", [x, axis]),
        model.op("SELECT", [flags, x, x], model.types[x]),
    )
    inputs = [np.zeros([0, 2], np.float32), np.zeros(0, np.int32)]
    engines.expect(model, inputs, [1, 1], [np.inf] * 2, [1, 1], [0, 0], [1, 1], [], [])


def test_sorted_segments_may_skip_an_id(engines: Engines) -> None:
    inputs = [np.array([1, 2, 4], np.int32)]
    engines.expect(one_operator("SEGMENT_SUM", inputs, [[1, 1, 3]]), inputs, [0, 3, 0, 4])


def test_int16_mean_whose_sum_leaves_int32(engines: Engines) -> None:
    inputs = [np.tile(np.array([29000, 31000], np.int16), 50000)]
    engines.expect(one_operator("MEAN", inputs, [0], Quantization(0.01)), inputs, 30000)


def test_coarse_scales_compare_real_values(engines: Engines) -> None:
    model = ModelWriter()
    a, b = (model.input(np.int8, [3], q) for q in (Quantization(2, 1), Quantization(3)))
    model.output(*(model.op(name, [a, b], TensorType(np.bool_)) for name in ("EQUAL", "LESS")))
    inputs = [np.array([3, 4, 5], np.int8), np.array([2, 2, 2], np.int8)]  # 4, 6 and 8 against 6.
    engines.expect(model, inputs, [0, 1, 0], [1, 0, 0])


def test_quantized_exp_saturates(engines: Engines) -> None:
    inputs = [np.array([0, 2, 30, 127], np.int8)]
    engines.expect(one_operator("EXP", inputs, [], Quantization(1)), inputs, [1, 7, 127, 127])


INTS, FLOATS = np.array([2, 0, -1], np.int32), np.ones(3, np.float32)
INT8S, INT16S = INTS.astype(np.int8), INTS.astype(np.int16)
REFUSED = {
    "zero divisor": (2, "divided by zero", "FLOOR_MOD", [INTS, INTS], {}),
    "negative power": (2, "negative power", "POW", [INTS, INTS], {}),
    "negative root": (2, "negative input", "RSQRT", [INT8S], {"quantization": Quantization(1)}),
    "segment id": (2, "past the last", "UNSORTED_SEGMENT_SUM", [FLOATS, INTS], {"constants": [2]}),
    "segment count": (2, "number of", "UNSORTED_SEGMENT_SUM", [FLOATS, INTS], {"constants": [-1]}),
    "segment order": (2, "must be sorted", "SEGMENT_SUM", [FLOATS], {"constants": [[0, 2, 1]]}),
    "segment shape": (2, "[2] do not number", "SEGMENT_SUM", [FLOATS], {"constants": [[0, 1]]}),
    "axis": (2, "axis is outside", "CUMSUM", [FLOATS], {"constants": [1]}),
    "terms": (2, "[3] and [2]", "ADD_N", [FLOATS, FLOATS[:2]], {}),
    "rows": (2, "cannot select", "SELECT", [INTS[:2] > 0, INTS > 0, INTS > 0], {}),
    "boundaries": (2, "ascending", "BUCKETIZE", [INTS], {"boundaries": [2.0, 1.0]}),
    "bits": (2, "40 bits", "FAKE_QUANT", [FLOATS], {"max": 1.0, "num_bits": 40}),
    "range": (2, "is empty", "FAKE_QUANT", [FLOATS], {"num_bits": 8}),
    "narrow range": (3, "narrow range", "FAKE_QUANT", [FLOATS], {"narrow_range": True}),
    "zero point": (3, "zero point 5", "RELU", [INT16S], {"quantization": Quantization(1, 5)}),
    "tanh scale": (3, "1/32768", "TANH", [INT16S], {"quantization": Quantization(1)}),
    "type": (3, "(float32, float32)", "BITWISE_XOR", [FLOATS, FLOATS], {}),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_with_the_cause(name: str, ferrule: Ferrule, tmp_path: Path) -> None:
    exit_code, cause, operator, inputs, options = REFUSED[name]
    path = one_operator(operator, inputs, **options).save(tmp_path / "model.tflite")
    result = ferrule.call("run", path, *save_numbered(tmp_path, "input", inputs))
    assert result.returncode == exit_code, result.stderr
    assert cause in result.stderr
