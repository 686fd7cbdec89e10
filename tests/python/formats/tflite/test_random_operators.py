"""Every operator, with random attributes, sizes and types, against LiteRT's reference kernels."""

import importlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from formats.tflite.case import GENERATORS, Case
from formats.tflite.engines import Engines
from formats.tflite.litert import Oracle, OracleError
from formats.tflite.writer import ModelWriter
from harness import Ferrule

for module in sorted(Path(__file__).parent.glob("cases/[a-z]*.py")):
    importlib.import_module(f"formats.tflite.cases.{module.stem}")  # Adds to GENERATORS.
OPERATORS = sorted(GENERATORS)
# These need more than one operator or graph, and tests/python/runtime has their cases.
STRUCTURAL_OPERATORS = [
    *("ASSIGN_VARIABLE", "CALL_ONCE", "IF", "READ_VARIABLE", "STABLEHLO_COMPOSITE"),
    *("VAR_HANDLE", "WHILE"),
]
SEEDS_PER_MODEL = 48


@dataclass
class Batch:
    """Many cases side by side in one model, since starting the command costs more than a case."""

    model: ModelWriter
    inputs: list[np.ndarray]
    # For each output of the model, its case and LiteRT's result.
    expected: list[tuple[Case, np.ndarray]]

    @classmethod
    def write(cls, operator: str, seeds: range, litert: Oracle) -> "Batch":
        model, inputs, expected = ModelWriter(), [], []
        for seed in seeds:
            case = Case(operator, seed, model)
            alone = Case(operator, seed, for_oracle=True)
            try:
                results = litert.run(
                    alone.model.to_bytes(), alone.inputs, alone.has_reference_kernel
                )
            except OracleError as error:
                pytest.fail(f"LiteRT cannot run {case.description}: {error}")
            inputs += case.inputs
            for output, result in zip(case.outputs, results, strict=True):
                model.graph.tensors[output].shape = list(result.shape)
                expected.append((case, result))
        return cls(model, inputs, expected)

    def check(self, engines: Engines) -> None:
        for engine, outputs in engines.run(self.model, self.inputs):
            for actual, (case, expected) in zip(outputs, self.expected, strict=True):
                compare(actual, expected, case, f"{engine}: {case.description}")


def compare(actual: np.ndarray, expected: np.ndarray, case: Case, label: str) -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if np.array_equal(actual, expected):
        return
    if np.issubdtype(expected.dtype, np.inexact):
        tolerances = case.relative_tolerance, case.absolute_tolerance
        np.testing.assert_allclose(actual, expected, *tolerances, err_msg=label)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=label)


@pytest.mark.parametrize("operator", OPERATORS)
def test_equals_litert(operator: str, litert: Oracle, engines: Engines) -> None:
    Batch.write(operator, range(SEEDS_PER_MODEL), litert).check(engines)


@pytest.mark.full(target="seeds")
@pytest.mark.parametrize("operator", OPERATORS)
def test_equals_litert_on_many_more_seeds(operator: str, litert: Oracle, engines: Engines) -> None:
    for first in range(SEEDS_PER_MODEL, 20 * SEEDS_PER_MODEL, SEEDS_PER_MODEL):
        seeds = range(first, first + SEEDS_PER_MODEL)
        Batch.write(operator, seeds, litert).check(engines)


RESCALING = [
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"),
    *("ADD", "SUB", "MUL", "DIV", "PRELU", "MEAN", "SUM", "QUANTIZE"),
    *("RELU6", "LEAKY_RELU", "HARD_SWISH", "TANH"),
    *("EXP", "GELU", "LOG", "SQUARED_DIFFERENCE", "RELU_0_TO_1"),
]


@pytest.mark.parametrize("operator", RESCALING)
def test_engines_agree_on_absurd_scales(operator: str, engines: Engines) -> None:
    """Multipliers that vanish, overflow the accumulator or are infinite. LiteRT aborts on some."""
    model = ModelWriter()
    cases = [Case(operator, seed, model) for seed in range(SEEDS_PER_MODEL)]
    rng = np.random.default_rng(1)
    for index, tensor in enumerate(model.graph.tensors):
        # An int16 tanh has only one output scale.
        fixed = (
            operator == "TANH"
            and index in model.graph.outputs
            and model.types[index].dtype == np.int16
        )
        if tensor.quantization and not fixed:
            reach = rng.choice([10, 25, 90])
            tensor.quantization.scale = tensor.quantization.scale * 2 ** rng.uniform(-reach, reach)
    owners = [case for case in cases for _ in case.outputs]
    (_, reference), *others = engines.run(model, [x for case in cases for x in case.inputs])
    for engine, outputs in others:
        for actual, expected, case in zip(outputs, reference, owners, strict=True):
            compare(actual, expected, case, f"{engine}: {case.description}")


def test_every_imported_operator_has_cases(ferrule: Ferrule, tmp_path: Path) -> None:
    """The others must be unknown to the importer, which would find that they lack operands."""
    others = [name for name in vars(schema.BuiltinOperator) if name.isupper()]
    others = [name for name in others if name not in {*GENERATORS, *STRUCTURAL_OPERATORS}]
    model = ModelWriter()
    source = model.input(np.float32, [1])
    for name in others:
        model.output(model.op(name, [], model.types[source]))
    result = ferrule.call("inspect", model.save(tmp_path / "model.tflite"), "--json")
    assert result.returncode == 3, f"an imported operator has no cases:\n{result.stderr}"
    refused = {entry["index"] for entry in json.loads(result.stdout)["unsupported"]}
    assert [name for index, name in enumerate(others) if index not in refused] == []
