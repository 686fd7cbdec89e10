"""Layers with state: what the random cases cannot show, and operands that must be refused."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

from formats.tflite.case import Case
from formats.tflite.cases.recurrent import HYBRID_LSTM_TOLERANCE, TOLERANCE
from formats.tflite.engines import Engines
from formats.tflite.litert import Oracle
from formats.tflite.writer import Activation, ModelWriter, Quantization, TensorType
from harness import Ferrule


@pytest.mark.parametrize("operator", ["LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"])
def test_hybrid_lstms_mostly_quantize_to_the_same_steps(
    operator: str, litert: Oracle, ferrule: Ferrule, tmp_path: Path
) -> None:
    """Their tolerance allows for a value that tips into the next step. That must be rare, or the
    tolerance would also hide a state that is quantized in the wrong way, or not at all."""
    model, inputs, expected = ModelWriter(), [], []
    for seed in range(1, 120, 6):  # Hybrid, whether an operator has two kinds of numbers or three.
        inputs += Case(operator, seed, model).inputs
        alone = Case(operator, seed, for_oracle=True)
        assert alone.absolute_tolerance == HYBRID_LSTM_TOLERANCE
        expected += litert.run(alone.model.to_bytes(), alone.inputs)
    outputs = ferrule.run(model.save(tmp_path / "model.tflite"), inputs)
    close = [np.allclose(a, b, 0, TOLERANCE) for a, b in zip(outputs, expected, strict=True)]
    assert np.mean(close) >= 0.9


@dataclass
class Lstm:
    """A batch-major LSTM with 2 cells over rows of 3, whose weights are all 0, to be edited."""

    is_integer: bool = False
    steps: int = 2
    model: ModelWriter = field(default_factory=ModelWriter)
    operator: str = "UNIDIRECTIONAL_SEQUENCE_LSTM"

    def __post_init__(self) -> None:
        self.options = {"fused_activation_function": Activation.TANH}
        self.operands = [self.model.input(*self.typed(np.int8, [1, self.steps, 3]))]
        self.operands += [self.zeros(np.int8, [2, width]) for width in (3, 2) for _ in range(4)]
        self.operands += [None] * 3 + [self.zeros(np.int32, [2]) for _ in range(4)] + [None] * 2
        self.operands += [self.model.variable(*self.typed(t, [1, 2])) for t in (np.int8, np.int16)]
        self.intermediates = [TensorType(*self.typed(np.int8, [0]))] * 5 * self.is_integer

    def typed(self, integer: type, shape: list[int]) -> tuple[type, list[int], Quantization | None]:
        return (
            (integer, shape, Quantization(2**-10)) if self.is_integer else (np.float32, shape, None)
        )

    def zeros(self, integer: type, shape: list[int]) -> int:
        dtype, _, quantization = self.typed(integer, shape)
        return self.model.constant(np.zeros(shape, dtype), quantization)

    def put(self, position: int, tensor: int | None) -> None:
        self.operands[position] = tensor

    def finish(self) -> ModelWriter:
        result = TensorType(*self.typed(np.int8, []))
        self.model.output(
            *self.model.multi_op(
                self.operator, self.operands, [result], 1, self.intermediates, **self.options
            )
        )
        return self.model


def test_lstm_without_an_activation(engines: Engines) -> None:
    """LiteRT then reads stale memory. By hand: each gate is 1/2 and the candidates are 2 and -8, so
    the cells go to 1 and -4, then to 1.5 and -6, and half of that comes out."""
    lstm = Lstm()
    lstm.options["fused_activation_function"] = Activation.NONE
    lstm.put(14, lstm.model.constant(np.array([2, -8], np.float32)))
    engines.expect(lstm.finish(), [np.ones((1, 2, 3), np.float32)], [0.5, -2, 0.75, -3])


def test_projection_wider_than_the_cells(engines: Engines) -> None:
    """LiteRT overruns a buffer. By hand: half of the cells, 1 and 4, comes out and is projected."""
    lstm = Lstm(steps=1)
    lstm.options["fused_activation_function"] = Activation.RELU
    lstm.operands[5:9] = [lstm.zeros(np.int8, [2, 3])] * 4
    lstm.put(14, lstm.model.constant(np.array([2, 8], np.float32)))
    lstm.put(16, lstm.model.constant(np.array([[1, 0], [0, 1], [2, 3]], np.float32)))
    lstm.put(18, lstm.model.variable(np.float32, [1, 3]))
    engines.expect(lstm.finish(), [np.ones((1, 1, 3), np.float32)], [0.5, 2, 7])


def test_an_empty_sequence_leaves_the_state_alone(engines: Engines) -> None:
    lstm = Lstm()
    lstm.options["fused_activation_function"] = Activation.RELU
    lstm.put(14, lstm.model.constant(np.array([2, 8], np.float32)))
    inputs = [np.ones((1, steps, 3), np.float32) for steps in (2, 0, 1)]
    lstm.finish()
    for values in inputs[1:]:
        lstm.put(0, lstm.model.input(np.float32, values.shape))
        lstm.finish()
    engines.expect(lstm.model, inputs, [0.5, 2, 0.75, 3], [], [0.875, 3.5])


def project_with_peepholes(lstm: Lstm) -> None:
    lstm.operands[5:9] = [lstm.zeros(np.int8, [2, 1])] * 4
    lstm.operands[9:12] = [lstm.zeros(np.int16, [2])] * 3
    lstm.put(16, lstm.zeros(np.int8, [1, 2]))
    lstm.put(18, lstm.model.variable(*lstm.typed(np.int8, [1, 1])))


def use_the_basic_kernel(lstm: Lstm) -> None:
    lstm.operator = "LSTM"
    lstm.options["kernel_type"] = 1


INVALID, UNSUPPORTED = 2, 3
Refusals = dict[str, tuple[int, Callable[[Lstm], object]]]
FLOAT_REFUSALS: Refusals = {
    "input 18 holds its state": (INVALID, lambda m: m.put(18, m.zeros(np.int8, [1, 2]))),
    "not its state": (UNSUPPORTED, lambda m: m.put(13, m.model.variable(np.float32, [2]))),
    "19 inputs": (INVALID, lambda m: m.operands.pop()),
    "lacks the forget gate's bias": (INVALID, lambda m: m.put(13, None)),
    "has the input gate's recurrent weights": (INVALID, lambda m: m.put(1, None)),
    "lacks the input gate's peephole": (INVALID, lambda m: m.put(10, m.zeros(np.int8, [2]))),
    "has the projection bias": (INVALID, lambda m: m.put(17, m.zeros(np.int8, [2]))),
    "output gate's input weights is [2, 4] and must be [2, 3]": (
        INVALID,
        lambda m: m.put(4, m.zeros(np.int8, [2, 4])),
    ),
    "cell state is [2, 2] and must be [1, 2]": (
        INVALID,
        lambda m: m.put(19, m.model.variable(np.float32, [2, 2])),
    ),
    "not implemented from": (
        UNSUPPORTED,
        lambda m: m.put(2, m.model.constant(np.zeros((2, 3), np.int8), Quantization(1))),
    ),
    "neither may be negative": (INVALID, lambda m: m.options.update(cell_clip=-1)),
    "neither tanh nor": (
        UNSUPPORTED,
        lambda m: m.options.update(fused_activation_function=Activation.SIGN_BIT),
    ),
    "diagonal": (UNSUPPORTED, lambda m: m.options.update(diagonal_recurrent_tensors=True)),
    "BASIC": (UNSUPPORTED, use_the_basic_kernel),
}
INTEGER_REFUSALS: Refusals = {
    "5 intermediate tensors": (INVALID, lambda m: m.intermediates.pop()),
    "8-bit gates": (UNSUPPORTED, lambda m: m.intermediates.extend(m.intermediates[:1] * 7)),
    "only with tanh": (
        UNSUPPORTED,
        lambda m: m.options.update(fused_activation_function=Activation.RELU),
    ),
    "power of two from 2^-15 to 2^-9": (
        UNSUPPORTED,
        lambda m: m.put(19, m.model.variable(np.int16, [1, 2], Quantization(2**-8))),
    ),
    "zero point of 3": (
        UNSUPPORTED,
        lambda m: m.put(2, m.model.constant(np.zeros((2, 3), np.int8), Quantization(1, 3))),
    ),
    "peepholes and a projection": (UNSUPPORTED, project_with_peepholes),
}


@pytest.mark.parametrize("cause", [*FLOAT_REFUSALS, *INTEGER_REFUSALS])
def test_refuses_with_the_cause(cause: str, ferrule: Ferrule, tmp_path: Path) -> None:
    exit_code, edit = (FLOAT_REFUSALS | INTEGER_REFUSALS)[cause]
    lstm = Lstm(is_integer=cause in INTEGER_REFUSALS)
    edit(lstm)
    result = ferrule.call("run", lstm.finish().save(tmp_path / "model.tflite"), "zeros")
    assert result.returncode == exit_code, result.stderr
    assert cause in result.stderr
