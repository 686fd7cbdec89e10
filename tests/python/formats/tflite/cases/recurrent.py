"""Random layers with state: RNN, LSTM and SVDF, with float, hybrid and integer arithmetic.

Each case runs its operator several times on the same variables, so that it sees the state too.
Hybrid layers that amplify a flipped rounding are in test_hybrid_feedback.py.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from formats.tflite.case import CHANNEL_COUNTS, Case, generates
from formats.tflite.writer import Activation, Quantization, TensorType

FLOAT, HYBRID, INTEGER = "float", "hybrid", "integer"
WIDTHS = CHANNEL_COUNTS[:15]
RECTIFIERS = (Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1)
ACTIVATIONS = (*RECTIFIERS, Activation.TANH, Activation.TANH)
# The weights keep values near 1, so these are shares of the peak, as for whole models.
TOLERANCE = 1e-5
# The last bit of a tanh or a logistic can tip a value of the state into the next of its 255 steps.
HYBRID_LSTM_TOLERANCE = 2e-3

Operands = list[int | None]


@dataclass
class Layer:
    """The choices that every layer with state makes, and the operands that follow from them."""

    case: Case
    numbers: str
    options: dict[str, object] = field(default_factory=dict)
    # Set where LiteRT gets only one layout right. It is then given that one, between transposes.
    oracle_is_time_major: bool | None = None
    # An LSTM as converters usually write it, which the cpu backend has a kernel for. It has tanh,
    # constant weights for four gates and nothing optional, and would be rare by chance.
    is_plain: bool = False

    def __post_init__(self) -> None:
        case = self.case
        self.model = case.model
        self.batches, self.width = case.between(1, 3), case.pick(WIDTHS)
        self.steps = case.between(1, 5)
        if "SEQUENCE" in case.operator:
            self.options["time_major"] = case.chance(0.5)
        self.options["asymmetric_quantize_inputs"] = case.chance(0.5)
        self.dtype = np.int8 if self.numbers == INTEGER else np.float32
        self.input_quantization = case.quantization(self.dtype, 0.015)
        # Old files call signed weights uint8.
        self.is_old = self.numbers == HYBRID and case.chance(0.2)
        case.absolute_tolerance = case.relative_tolerance = TOLERANCE

    def quantized(self, real: np.ndarray, dtype: DTypeLike, scale: float) -> int:
        limit = np.iinfo(dtype).max
        stored = np.round(real / scale).clip(-limit, limit).astype(dtype)
        return self.model.constant(
            stored.view(np.uint8) if self.is_old else stored, Quantization(scale)
        )

    def weights(self, shape: Sequence[int], peak: float, integer: DTypeLike = np.int8) -> int:
        """`integer` is their type in an integer layer."""
        real = self.case.rng.uniform(-peak, peak, shape)
        if self.numbers == FLOAT:
            add = self.model.constant if self.is_plain else self.case.weights
            return add(real.astype(np.float32))
        dtype = integer if self.numbers == INTEGER else np.int8
        return self.quantized(real, dtype, self.case.scale(peak / np.iinfo(dtype).max))

    def matrix(self, rows: int, columns: int, gain: float = 1) -> int:
        return self.weights([rows, columns], gain / math.sqrt(columns))

    def vector(self, count: int, integer: DTypeLike, near: float) -> int:
        """Values that only an integer layer quantizes, with a scale near the one given."""
        real = self.case.rng.uniform(-1, 1, count)
        if self.numbers == INTEGER:
            return self.quantized(real, integer, self.case.scale(near))
        return self.model.constant(real.astype(np.float32))

    def bias(self, count: int, scale: float = 1) -> int:
        """`scale` is that of the integer sums that it joins."""
        return self.vector(count, np.int32, max(scale, 1e-6))

    def state(self, width: int, dtype: DTypeLike, quantization: Quantization | None) -> int:
        if self.numbers == INTEGER:
            return self.model.variable(dtype, [self.batches, width], quantization)
        return self.model.variable(np.float32, [self.batches, width])

    def run(
        self,
        operands: Operands,
        sequences: dict[int, int],
        results: Sequence[TensorType],
        times: int = 2,
        intermediates: Sequence[TensorType] = (),
    ) -> None:
        """`sequences` has the width of each operand that takes new values every time."""
        case, options = self.case, dict(self.options)
        is_time_major = options.get("time_major")
        turns = case.for_oracle and self.oracle_is_time_major not in (None, is_time_major)
        if turns:
            options["time_major"] = not is_time_major
        rows = [] if is_time_major is None else [self.steps]
        rows.insert(1 if is_time_major else 0, self.batches)

        def turn(tensor: int) -> int:
            if not turns:
                return tensor
            return self.model.op("TRANSPOSE", [tensor, self.model.integers([1, 0, 2])])

        for _ in range(times):
            for position, width in sequences.items():
                values = case.values(self.dtype, [*rows, width])
                if self.dtype == np.float32:
                    values = values / 2 * (not case.chance(0.1))
                operands[position] = turn(case.feed(values, self.input_quantization))
            outputs = self.model.multi_op(
                case.operator, operands, results, intermediates=intermediates, **options
            )
            outputs = [turn(output) for output in outputs]
            case.outputs += outputs
            self.model.output(*outputs)
        types = [None if index is None else self.model.types[index] for index in operands]
        case.description = f"{case.operator} seed {case.seed}, {self.numbers}: {options}, {types}"


def simple_layer(case: Case) -> Layer:
    layer = Layer(case, case.in_turn([FLOAT, HYBRID]))
    # Without tanh a hybrid state has LiteRT's bits, and so is quantized to the same steps.
    activations = RECTIFIERS if layer.numbers == HYBRID else ACTIVATIONS
    layer.options["fused_activation_function"] = case.pick([*activations, Activation.NONE])
    return layer


def simple_cell(layer: Layer, cells: int) -> Operands:
    weights = [layer.matrix(cells, layer.width), layer.matrix(cells, cells)]
    return [*weights, layer.bias(cells), layer.state(cells, np.float32, None)]


@generates("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(case: Case) -> None:
    layer = simple_layer(case)
    operands = [None, *simple_cell(layer, case.pick(WIDTHS))]
    layer.run(operands, {0: layer.width}, [TensorType(np.float32)])


def auxiliary_input(layer: Layer) -> tuple[int | None, bool]:
    """Its width, and whether it has weights. Without, it is the backward direction's input."""
    case = layer.case
    return case.pick([(None, False), (layer.width, False), (case.pick(WIDTHS), True)])


def run_both_ways(layer: Layer, operands: Operands, auxiliary: int, width: int | None) -> None:
    sequences = {0: layer.width} | ({auxiliary: width} if width else {})
    results = [TensorType(np.float32)] * (1 if layer.options["merge_outputs"] else 2)
    layer.run(operands, sequences, results)


@generates("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(case: Case) -> None:
    layer = simple_layer(case)
    layer.options["merge_outputs"] = case.chance(0.5)
    cells = [case.pick(WIDTHS), case.pick(WIDTHS)]
    width, has_weights = auxiliary_input(layer)
    # Batch-major, LiteRT gives the backward direction the forward input. Time-major, it runs over a
    # hybrid sequence once for each step. And except in batch-major floats, it steps through an
    # auxiliary input by the width of the main one.
    if layer.numbers == HYBRID:
        width = layer.width if has_weights else None
        layer.oracle_is_time_major = False
    elif width:
        layer.oracle_is_time_major = not has_weights
    operands = [None, *simple_cell(layer, cells[0]), *simple_cell(layer, cells[1]), None]
    operands += [layer.matrix(count, width) if has_weights else None for count in cells]
    run_both_ways(layer, operands, 9, width)


@dataclass
class LstmCell:
    """One direction's operands, in the groups that a file has them in."""

    layer: Layer
    may_normalize: bool
    # LiteRT wants both directions of one size.
    sized_like: "LstmCell | None" = None
    # For a test that gives both sides the same state at every step, so that no rounding can flip.
    is_forced: bool = False

    def __post_init__(self) -> None:
        layer, case = self.layer, self.layer.case
        self.has_input_gate = layer.is_plain or case.chance(0.7)
        has_peepholes = not layer.is_plain and case.chance(0.4)
        self.is_normalized = self.may_normalize and not layer.is_plain and case.chance(0.4)
        # Among fewer cells, sums that happen to be close would magnify their rounding errors.
        self.cells = case.pick(WIDTHS[4:] if self.is_normalized else WIDTHS)
        self.hidden = self.cells
        may_project = not (self.is_forced or layer.is_plain)
        if may_project and case.chance(0.35) and not (has_peepholes and layer.numbers == INTEGER):
            # A wider projection of floats would overrun LiteRT's working memory.
            self.hidden = case.between(1, 33 if layer.numbers == INTEGER else self.cells)
        if self.sized_like:
            self.cells, self.hidden = self.sized_like.cells, self.sized_like.hidden
        hidden = self.hidden
        is_projected = hidden != self.cells or (may_project and case.chance(0.2))
        self.hidden_quantization = case.quantization(layer.dtype, 1 / 128)
        self.emitted_quantization = self.hidden_quantization
        if is_projected:
            self.emitted_quantization = case.quantization(layer.dtype, 1 / 128)

        # Keeps what a tipped value does, 1/127 of a weight, within the tolerance.
        self.feedback = 1 / 8 if layer.numbers == HYBRID and not self.is_forced else 1
        input_weights = self.matrices(layer.width)
        peepholes = self.each_gate(lambda: layer.weights([self.cells], 0.5, np.int16))
        del peepholes[2]
        self.norm_weights = self.each_gate(lambda: layer.vector(self.cells, np.int16, 2**-15))
        input_scale = layer.input_quantization.scale if layer.input_quantization else 1
        bias_scales = [
            case.scale_of(norm) / 1024 if self.is_normalized else case.scale_of(w) * input_scale
            for w, norm in zip(input_weights, self.norm_weights, strict=True)
            if w is not None
        ]
        biases = [None, *(layer.bias(self.cells, scale) for scale in bias_scales)][-4:]
        if not self.is_normalized:
            self.norm_weights = [None] * 4
        self.weights = [*input_weights, *self.matrices(hidden, self.feedback)]
        self.weights += peepholes if has_peepholes else [None] * 3
        self.weights += [*biases, *(self.projection(hidden) if is_projected else [None] * 2)]
        self.states = [
            layer.state(hidden, np.int8, self.hidden_quantization),
            layer.state(self.cells, np.int16, Quantization(2.0 ** case.between(-15, -9))),
        ]

    def each_gate(self, make: Callable[[], int]) -> Operands:
        return [make() if self.has_input_gate else None, make(), make(), make()]

    def matrices(self, columns: int, gain: float = 1) -> Operands:
        return self.each_gate(lambda: self.layer.matrix(self.cells, columns, gain))

    def projection(self, hidden: int) -> Operands:
        layer, case = self.layer, self.layer.case
        weights = layer.matrix(hidden, self.cells, self.feedback)
        scale = self.emitted_quantization.scale if self.emitted_quantization else 1
        has_bias = case.chance(0.6)
        return [weights, layer.bias(hidden, case.scale_of(weights) * scale) if has_bias else None]

    def intermediates(self) -> list[TensorType]:
        if self.layer.numbers != INTEGER:
            return []
        scales = [Quantization(self.layer.case.scale(2**-12)) for _ in range(4)]
        sums = [TensorType(np.int16, [0], s if self.is_normalized else None) for s in scales]
        return [*sums, TensorType(np.int8, [0], self.emitted_quantization)]


def lstm_layer(case: Case, numbers: Sequence[str]) -> Layer:
    layer = Layer(case, case.in_turn(numbers), is_plain=case.seed // len(numbers) % 8 == 7)
    if layer.numbers == HYBRID:
        case.absolute_tolerance = case.relative_tolerance = HYBRID_LSTM_TOLERANCE
    has_tanh = layer.is_plain or layer.numbers == INTEGER
    activation = Activation.TANH if has_tanh else case.pick(ACTIVATIONS)
    layer.options |= {
        "fused_activation_function": activation,
        "cell_clip": case.pick([0, 0, 0.3, 10]),
        "proj_clip": case.pick([0, 0, 0.4]),
    }
    return layer


@generates("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(case: Case) -> None:
    layer = lstm_layer(case, [FLOAT, HYBRID, INTEGER])
    cell = LstmCell(layer, may_normalize=case.chance(0.8))
    operands = [None, *cell.weights, *cell.states, *(cell.norm_weights * cell.may_normalize)]
    result = TensorType(layer.dtype, (), cell.hidden_quantization)
    times = 3 if case.operator == "LSTM" else 2
    layer.run(operands, {0: layer.width}, [result], times, cell.intermediates())


@generates("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(case: Case) -> None:
    layer = lstm_layer(case, [FLOAT, HYBRID])
    layer.options["merge_outputs"] = case.chance(0.5)
    forward = LstmCell(layer, may_normalize=False)
    backward = LstmCell(layer, may_normalize=False, sized_like=forward)
    width, has_weights = (None, False) if layer.is_plain else auxiliary_input(layer)
    operands = [None, *forward.weights, *backward.weights, *forward.states, *backward.states, None]
    for cell in (forward, backward):
        operands += cell.matrices(width) if has_weights else [None] * 4
    # Batch-major, LiteRT steps through the hidden states by the merged width, and past their end.
    if layer.options["merge_outputs"]:
        layer.oracle_is_time_major = True
    run_both_ways(layer, operands, 39, width)


@generates("SVDF")
def svdf(case: Case) -> None:
    layer = Layer(case, case.in_turn([FLOAT, HYBRID, INTEGER]))
    rank, units, memory = case.between(1, 3), case.pick(WIDTHS), case.between(1, 5)
    activation = case.pick([*ACTIVATIONS, Activation.NONE])
    layer.options["fused_activation_function"] = (
        Activation.RELU if layer.numbers == INTEGER else activation
    )
    layer.options["rank"] = rank
    features = layer.matrix(units * rank, layer.width)
    times = layer.weights([units * rank, memory], 1 / math.sqrt(rank * memory), np.int16)
    # Coarse enough that the sums fit 32 bits.
    state_scale = case.scale(2**-9)
    state = layer.state(units * rank * memory, np.int16, Quantization(state_scale))
    bias = layer.bias(units, state_scale * case.scale_of(times)) if case.chance(0.7) else None
    result = case.result(layer.dtype, 0.015)
    layer.run([None, features, times, bias, state], {0: layer.width}, [result], memory + 1)
