"""Small models whose results can be worked out by hand."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import DTypeLike
from PIL import Image

from formats.tflite.writer import ModelWriter, TensorType
from harness import ROOT

EXAMPLE = ROOT / "examples/fashion_mnist"
FLOAT_MODEL = EXAMPLE / "resnet_float32.tflite"
INT8_MODEL = EXAMPLE / "resnet_int8.tflite"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def picture(path: Path) -> np.ndarray:
    """An example picture as the float model takes it."""
    return np.asarray(Image.open(path), np.float32).reshape(1, 28, 28, 1) / 255


def add_signature(
    graph: ModelWriter, key: str, inputs: dict[str, int], outputs: dict[str, int]
) -> None:
    def ports(tensors: dict[str, int]) -> list[schema.TensorMapT]:
        return [schema.TensorMapT(name, index) for name, index in tensors.items()]

    signature = schema.SignatureDefT(ports(inputs), ports(outputs), key, graph.index)
    graph.model.signatureDefs = [*(graph.model.signatureDefs or []), signature]


def affine(shape: Sequence[int] = (2, 3), free_rows: bool = False) -> bytes:
    """(x + 1) * 2 - 3, as three operators."""
    model = ModelWriter()
    value = model.input(np.float32, shape, name="x")
    for name, operand in (("ADD", 1), ("MUL", 2), ("SUB", 3)):
        value = model.op(name, [value, model.constant(np.array([operand], np.float32))])
    model.output(value)
    model.graph.tensors[value].name = "y"
    if free_rows:
        for index in (0, value):
            model.graph.tensors[index].shapeSignature = [-1, *shape[1:]]
    return model.to_bytes()


def identity(dtype: DTypeLike, shape: Sequence[int]) -> bytes:
    model = ModelWriter()
    model.output(model.op("RESHAPE", [model.input(dtype, shape), model.integers(shape)]))
    return model.to_bytes()


def three_outputs(names: tuple[str, str] = ("first", "second")) -> bytes:
    """The orders of its tensors, outputs, signature and sorted names all differ."""
    model = ModelWriter()
    a, b = (model.input(np.float32, (2, 3), name=name) for name in names)
    total, difference, product = (model.op(name, [a, b]) for name in ("ADD", "SUB", "MUL"))
    model.output(difference, total, product)
    outputs = {"product": product, "difference": difference, "total": total}
    add_signature(model, "serve", {"b": b, "a": a}, outputs)
    return model.to_bytes()


def counter(assigns: bool = True) -> bytes:
    """The signature "add" adds x to a variable that starts at 10; "scale" multiplies x by it."""
    add = ModelWriter()
    scale, start = ModelWriter(add), ModelWriter(add)

    def handle(graph: ModelWriter) -> int:
        index = graph.multi_op("VAR_HANDLE", [], [TensorType(np.int32)], shared_name="total")[0]
        graph.graph.tensors[index].type = schema.TensorType.RESOURCE
        return index

    def assign(graph: ModelWriter, variable: int, value: int) -> None:
        graph.multi_op("ASSIGN_VARIABLE", [variable, value], [])

    assign(start, handle(start), start.constant(np.array([10], np.float32)))
    for graph, key, operator in ((add, "add", "ADD"), (scale, "scale", "MUL")):
        x = graph.input(np.float32, (1,))
        graph.multi_op("CALL_ONCE", [], [], init_subgraph_index=start.index)
        variable = handle(graph)
        value = graph.op("READ_VARIABLE", [variable], TensorType(np.float32, (1,)))
        result = graph.op(operator, [x, value])
        if graph is add and assigns:
            assign(graph, variable, result)
        graph.output(result)
        add_signature(graph, key, {"x": x}, {"y": result})
    return add.to_bytes()


def positives() -> bytes:
    """The positions of the true ones among four flags."""
    model = ModelWriter()
    model.output(model.op("WHERE", [model.input(np.bool_, [4])], TensorType(np.int64, [1, 1])))
    return model.to_bytes()


def with_custom_operator(options: bytes = b"") -> bytes:
    """Mine(x) + 1."""
    model = ModelWriter()
    result = model.op("CUSTOM", [model.input(np.float32, (2, 3))])
    model.model.operatorCodes[0].customCode = "Mine"
    model.graph.operators[0].customOptions = list(options)
    model.output(model.op("ADD", [result, model.constant(np.ones(1, np.float32))]))
    return model.to_bytes()


def slow() -> bytes:
    """A thousand short steps, which together take the reference backend half a minute or more."""
    model = ModelWriter()
    value = model.input(np.float32, (512, 256))
    weights = model.constant(np.eye(256, dtype=np.float32))
    for _ in range(1000):
        value = model.op("FULLY_CONNECTED", [value, weights, None])
    model.output(value)
    return model.to_bytes()


SLOW_INPUT = np.ones((512, 256), np.float32)
