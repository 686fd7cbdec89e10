"""Every operator, with random attributes, sizes and types, against LiteRT's reference kernels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from harness import Ferrule
from oracle import arithmetic_cases, movement_cases, window_cases  # noqa: F401 - fill GENERATORS
from oracle.case import GENERATORS, Case
from oracle.engines import Engines
from oracle.litert import Oracle, OracleError
from oracle.writer import ModelWriter

OPERATORS = sorted(GENERATORS)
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
                results = litert.run(alone.model.to_bytes(), alone.inputs)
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
    if np.issubdtype(expected.dtype, np.floating):
        tolerances = case.relative_tolerance, case.absolute_tolerance
        np.testing.assert_allclose(actual, expected, *tolerances, err_msg=label)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=label)


@pytest.mark.parametrize("operator", OPERATORS)
def test_equals_litert(operator: str, litert: Oracle, engines: Engines) -> None:
    Batch.write(operator, range(SEEDS_PER_MODEL), litert).check(engines)


@pytest.mark.full
@pytest.mark.parametrize("operator", OPERATORS)
def test_equals_litert_on_many_more_seeds(operator: str, litert: Oracle, engines: Engines) -> None:
    for first in range(SEEDS_PER_MODEL, 20 * SEEDS_PER_MODEL, SEEDS_PER_MODEL):
        seeds = range(first, first + SEEDS_PER_MODEL)
        Batch.write(operator, seeds, litert).check(engines)


def test_every_imported_operator_has_cases(ferrule: Ferrule, tmp_path: Path) -> None:
    """The others must be unknown to the importer, which would find that they lack operands."""
    others = [name for name in vars(schema.BuiltinOperator) if name.isupper()]
    others = [name for name in others if name not in GENERATORS]
    model = ModelWriter()
    source = model.input(np.float32, [1])
    for name in others:
        model.output(model.op(name, [], model.types[source]))
    report = ferrule.json("inspect", model.save(tmp_path / "model.tflite"))
    refused = {entry["index"] for entry in report["unsupported"]}
    assert [name for index, name in enumerate(others) if index not in refused] == []
