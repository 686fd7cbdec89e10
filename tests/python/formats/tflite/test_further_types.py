"""The types that Ferrule accepts for an operator beyond those that LiteRT has.

Their oracle is LiteRT in a type that it does have, on values that both types hold exactly. So a
float64 result is checked to the precision of float32 only.
"""

import copy
from collections.abc import Iterator

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import ferrule
from formats.tflite.case import Case
from formats.tflite.litert import Oracle
from formats.tflite.test_operator_table import DATA_INPUT
from formats.tflite.test_random_operators import OPERATORS, SEEDS_PER_MODEL
from formats.tflite.writer import Activation, ModelWriter, tensor_type_code

TYPES = [
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64", "complex64"),
]
# These work on how values are stored, so that one type cannot stand in for another.
CONVERSIONS = ("BITCAST", "CAST", "DENSIFY")
CASES_PER_TYPE = 2


def data_type(case: Case) -> int:
    operands = [index for index in case.model.graph.operators[-1].inputs if index >= 0]
    return case.model.graph.tensors[operands[DATA_INPUT.get(case.operator, 0)]].type


def retype(case: Case, dtype: str, target: str) -> tuple[ModelWriter, list[np.ndarray]]:
    """The case with its data as `dtype`, and with values that `target` can hold too."""
    model, code, rng = copy.deepcopy(case.model), data_type(case), np.random.default_rng(case.seed)
    # Quantized values keep their distance from the zero point.
    shift = 128 * (dtype == "uint8" and code == schema.TensorType.INT8)

    def convert(values: np.ndarray) -> np.ndarray:
        if code == schema.TensorType.INT8:
            return np.asarray(values.astype(int) + shift, dtype)
        if target in ("float64", "complex64"):
            return values.astype(dtype)
        return np.asarray(
            rng.integers(*((0, 2) if target == "bool" else (1, 6)), values.shape), dtype
        )

    for tensor, declared in zip(model.graph.tensors, model.types, strict=True):
        if tensor.type != code:
            continue
        tensor.type = tensor_type_code(dtype)
        if shift:
            tensor.quantization.zeroPoint = tensor.quantization.zeroPoint + shift
        if tensor.buffer:
            buffer = model.model.buffers[tensor.buffer]
            buffer.data = convert(buffer.data.view(declared.dtype)).view(np.uint8)
    options = model.graph.operators[-1].builtinOptions
    if hasattr(options, "fusedActivationFunction") and np.dtype(target).kind == "u":
        options.fusedActivationFunction = Activation.NONE  # It would see a difference that wrapped.
    inputs = [convert(x) if tensor_type_code(x.dtype) == code else x for x in case.inputs]
    return model, inputs


def starting_points(cases: list[Case], target: str) -> Iterator[tuple[Case, str]]:
    """Cases of one operator alone, with their type. In int32, indices would pass for data."""
    is_integer = np.dtype(target).kind in "iu"
    for known in ("float32", *["int16"] * is_integer, *["int8"] * (target == "uint8")):
        code = tensor_type_code(known)
        for case in cases:
            tensors = [t for t in case.model.graph.tensors if t.type == code]
            if (
                len(case.model.graph.operators) == 1
                and data_type(case) == code
                and all(bool(t.quantization) == (known == "int8") for t in tensors)
            ):
                yield case, known


def check(operator: str, litert: Oracle) -> Iterator[str]:
    """Yields each further type once it has passed."""
    cases = [Case(operator, seed, for_oracle=True) for seed in range(SEEDS_PER_MODEL)]
    covered = {data_type(case) for case in cases}
    for target in (name for name in TYPES if tensor_type_code(name) not in covered):
        tried: dict[str, int] = {}
        for case, known in starting_points(cases, target):
            tried[known] = tried.get(known, 0) + 1
            if tried[known] > CASES_PER_TYPE:
                continue
            model, inputs = retype(case, target, target)
            try:
                loaded = ferrule.load(model.to_bytes())
            except (ferrule.UnsupportedError, ferrule.InvalidModelError):
                continue
            twin, twin_inputs = retype(case, known, target)
            expected = litert.run(twin.to_bytes(), twin_inputs, case.has_reference_kernel)
            for backend in ("reference", "cpu"):
                outputs = loaded.compile(backend, threads=1)(*inputs)
                for actual, wanted in zip(outputs, expected, strict=True):
                    compare(actual, wanted, case, f"{target} on {backend}: {case.description}")
            yield target


def compare(actual: np.ndarray, wanted: np.ndarray, case: Case, label: str) -> None:
    assert actual.shape == wanted.shape, label
    if actual.dtype.kind in "fc":
        tolerances = case.relative_tolerance + 2**-22, case.absolute_tolerance
        np.testing.assert_allclose(actual, wanted, *tolerances, err_msg=label)
    else:
        shift = 128 * (wanted.dtype == np.int8 and actual.dtype == np.uint8)
        np.testing.assert_array_equal(
            actual, (wanted.astype(np.int64) + shift).astype(actual.dtype), label
        )


def test_each_further_type_equals_litert_in_a_type_that_it_has(litert: Oracle) -> None:
    operators = [name for name in OPERATORS if name not in CONVERSIONS]
    passed = {(name, dtype) for name in operators for dtype in check(name, litert)}
    assert {("GATHER", "uint64"), ("TANH", "float64"), ("ABS", "uint8")} <= passed
    assert len(passed) >= 220
