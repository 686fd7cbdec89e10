"""Turns a list of layers into a .tflite file. The numbers are those of that format's schema."""

from collections.abc import Sequence

import numpy as np

from benchmarks.gpu.flatbuffer import Table, serialize
from benchmarks.gpu.networks import Add, Classifier, Conv, Layer, MaxPool

# Each operator's code, and the type of its options.
OPERATORS = {
    "ADD": (0, 11),
    "CONV_2D": (3, 1),
    "DEPTHWISE_CONV_2D": (4, 2),
    "FULLY_CONNECTED": (9, 8),
    "MAX_POOL_2D": (17, 5),
    "PAD": (34, 22),
    "MEAN": (40, 27),
}
ACTIVATIONS = {"none": 0, "relu": 1, "relu6": 3}
TYPES = {"float32": 0, "int32": 2}
SAME, VALID = 0, 1


def to_tflite(layers: Sequence[Layer], image_size: int) -> bytes:
    graph = _Graph()
    values = [graph.tensor((1, image_size, image_size, 3))]
    for layer in layers:
        x = values[layer.source]
        match layer:
            case Conv():
                values.append(graph.conv(x, layer))
            case Add():
                operands, activation = [x, values[layer.shortcut]], ACTIVATIONS[layer.activation]
                values.append(graph.op("ADD", operands, graph.shapes[x], [activation]))
            case MaxPool():
                shape = graph.strided(x, 2, graph.shapes[x][3])
                values.append(
                    graph.op("MAX_POOL_2D", [graph.pad(x, 1)], shape, [VALID, 2, 2, 3, 3])
                )
            case Classifier():
                mean = graph.op("MEAN", [x, _integers([1, 2])], (1, graph.shapes[x][3]))
                shape = (1, layer.bias.size)
                values.append(graph.op("FULLY_CONNECTED", [mean, layer.weights, layer.bias], shape))
    codes: list[Table] = [{0: code, 3: code} for code, _ in OPERATORS.values()]
    ends = _integers(values[:1]), _integers(values[-1:])
    subgraph: Table = {0: graph.tensors, 1: ends[0], 2: ends[1], 3: graph.operators}
    return serialize({0: 3, 1: codes, 2: [subgraph], 4: graph.buffers}, b"TFL3")


def _integers(values: Sequence[int] | Sequence[Sequence[int]]) -> np.ndarray:
    return np.array(values, "<i4")


class _Graph:
    def __init__(self) -> None:
        self.tensors: list[Table] = []
        self.shapes: list[tuple[int, ...]] = []
        self.operators: list[Table] = []
        self.buffers: list[Table] = [{}]

    def tensor(self, shape: tuple[int, ...]) -> int:
        self.tensors.append({0: _integers(shape), 3: f"t{len(self.tensors)}"})
        self.shapes.append(shape)
        return len(self.tensors) - 1

    def constant(self, value: np.ndarray) -> int:
        index = self.tensor(value.shape)
        self.tensors[index] |= {1: TYPES[value.dtype.name], 2: len(self.buffers)}
        self.buffers.append({0: np.frombuffer(value.tobytes(), np.uint8)})
        return index

    def op(
        self,
        name: str,
        inputs: Sequence[int | np.ndarray],
        shape: tuple[int, ...],
        options: Sequence[int] = (),
    ) -> int:
        """An array among `inputs` becomes a constant. `options` are in the schema's order."""
        operands = [x if isinstance(x, int) else self.constant(x) for x in inputs]
        result = self.tensor(shape)
        self.operators.append(
            {
                0: list(OPERATORS).index(name),
                1: _integers(operands),
                2: _integers([result]),
                3: OPERATORS[name][1],
                4: dict(enumerate(options)),
            }
        )
        return result

    def strided(self, x: int, stride: int, channels: int) -> tuple[int, ...]:
        size = -(-self.shapes[x][1] // stride)
        return 1, size, size, channels

    def pad(self, x: int, margin: int) -> int:
        _, size, _, channels = self.shapes[x]
        margins = _integers([[0, 0], [margin, margin], [margin, margin], [0, 0]])
        return self.op("PAD", [x, margins], (1, size + 2 * margin, size + 2 * margin, channels))

    def conv(self, x: int, layer: Conv) -> int:
        shape = self.strided(x, layer.stride, layer.bias.size)
        margin, padding = layer.weights.shape[1] // 2, SAME
        if margin and layer.stride > 1:  # SAME would pad one side more than the other.
            x, padding = self.pad(x, margin), VALID
        window, activation = [padding, layer.stride, layer.stride], ACTIVATIONS[layer.activation]
        if not layer.depthwise:
            return self.op("CONV_2D", [x, layer.weights, layer.bias], shape, [*window, activation])
        weights = layer.weights.transpose(3, 1, 2, 0)
        options = [*window, 1, activation]
        return self.op("DEPTHWISE_CONV_2D", [x, weights, layer.bias], shape, options)
