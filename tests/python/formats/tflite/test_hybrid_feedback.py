"""Hybrid RNNs and LSTMs with tanh and full-size recurrent weights, step by step against LiteRT.

Such a layer quantizes its state at every step. Two correct tanh functions differ in the last bit,
which now and then rounds a value of the state the other way and moves the next result by 1/127 of
a weight. So Ferrule runs the whole sequence, and LiteRT takes each step from Ferrule's state.
"""

import copy
from collections.abc import Iterator

import numpy as np
import pytest

from formats.tflite.case import Case
from formats.tflite.cases.recurrent import HYBRID, TOLERANCE, WIDTHS, Layer, LstmCell, simple_cell
from formats.tflite.engines import Engines
from formats.tflite.litert import Oracle
from formats.tflite.writer import Activation, ModelWriter, TensorType

FLOATS = TensorType(np.float32)
SEEDS, STEPS = 12, 6
OPERATORS = [
    f"{kind}{cell}"
    for cell in ("RNN", "LSTM")
    for kind in ("", "UNIDIRECTIONAL_SEQUENCE_", "BIDIRECTIONAL_SEQUENCE_")
]


class Sequence:
    """One layer's weights in `model`, and its input, [steps, batches, width]."""

    def __init__(self, operator: str, seed: int, model: ModelWriter) -> None:
        case = Case(operator, seed, model, generator=lambda _: None)
        layer = Layer(case, HYBRID)
        self.operator, self.is_time_major = operator, layer.options.pop("time_major", None)
        self.options = layer.options | {"fused_activation_function": Activation.TANH}
        self.values = case.values(np.float32, [STEPS, layer.batches, layer.width]) / 2
        count = 2 if operator.startswith("BI") else 1
        # Each direction has its weights and then its states, the hidden one first.
        if operator.endswith("RNN"):
            cells = [simple_cell(layer, case.pick(WIDTHS)) for _ in range(count)]
            self.directions = [(cell[:-1], cell[-1:]) for cell in cells]
            self.operands = [*(x for cell in cells for x in cell), *[None] * 3 * (count - 1)]
            return
        first = LstmCell(layer, may_normalize=False, is_forced=True)
        cells = [first, LstmCell(layer, False, sized_like=first, is_forced=True)][:count]
        self.directions = [(cell.weights, cell.states) for cell in cells]
        self.operands = [x for part in zip(*self.directions, strict=True) for y in part for x in y]
        self.operands += [None] * 9 * (count - 1)

    def add_whole(self, model: ModelWriter) -> None:
        """Each direction gets an output, [steps, batches, cells]."""
        if self.is_time_major is None:
            steps = [self.add_step(model, x, self.operands) for x in self.values]
            model.output(model.op("PACK", steps, FLOATS, values_count=STEPS, axis=0))
            return
        order = [0, 1, 2] if self.is_time_major else [1, 0, 2]
        results = model.multi_op(
            self.operator,
            [model.constant(self.values.transpose(order)), *self.operands],
            [FLOATS] * len(self.directions),
            time_major=self.is_time_major,
            **self.options,
        )
        model.output(*(model.op("TRANSPOSE", [x, model.integers(order)]) for x in results))

    def add_step(self, model: ModelWriter, x: np.ndarray, operands: list[int | None]) -> int:
        cell = self.operator.rpartition("_")[2]
        return model.op(cell, [model.constant(x), *operands], **self.options)

    def add_forced(self, model: ModelWriter, results: Iterator[np.ndarray]) -> None:
        """The same outputs, with each step starting from the state that is among `results`."""
        for (weights, states), way in zip(self.directions, (1, -1), strict=False):
            steps = []
            for x, hidden in zip(self.values[::way], next(results)[::way], strict=True):
                steps.append(self.add_step(model, x, [*weights, *states]))
                assign(model, states[0], hidden)
            model.output(model.op("PACK", steps[::way], FLOATS, values_count=STEPS, axis=0))


def assign(model: ModelWriter, variable: int, value: np.ndarray) -> None:
    """A float RNN that passes its input on is the only way to set a variable tensor."""
    identity = np.eye(value.shape[1], dtype=np.float32)
    constants = map(model.constant, (value, identity, 0 * identity, 0 * identity[0]))
    model.op("RNN", [*constants, variable], fused_activation_function=Activation.NONE)


def check(operator: str, seeds: range, litert: Oracle, engines: Engines) -> None:
    weights = ModelWriter()
    sequences = [Sequence(operator, seed, weights) for seed in seeds]
    model = copy.deepcopy(weights)
    for sequence in sequences:
        sequence.add_whole(model)
    checked = set()
    for engine, outputs in engines.run(model, []):
        if (bits := b"".join(x.tobytes() for x in outputs)) in checked:
            continue
        checked.add(bits)
        forced, results = copy.deepcopy(weights), iter(outputs)
        for sequence in sequences:
            sequence.add_forced(forced, results)
        for actual, expected in zip(outputs, litert.run(forced.to_bytes(), []), strict=True):
            np.testing.assert_allclose(
                actual, expected, rtol=0, atol=TOLERANCE, err_msg=engine, strict=True
            )


@pytest.mark.parametrize("operator", OPERATORS)
def test_each_step_equals_litert(operator: str, litert: Oracle, engines: Engines) -> None:
    check(operator, range(SEEDS), litert, engines)


@pytest.mark.full(target="seeds")
@pytest.mark.parametrize("operator", OPERATORS)
def test_each_step_on_more_seeds(operator: str, litert: Oracle, engines: Engines) -> None:
    check(operator, range(SEEDS, 6 * SEEDS), litert, engines)
