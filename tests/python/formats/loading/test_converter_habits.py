"""Files with the oddities that converters write give the result of their plain twins."""

from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from formats.loading.samples import add_one, small_network
from formats.tflite.writer import ModelWriter, Quantization, TensorType
from harness import Ferrule

X = np.array([1, 2, 3], np.float32)


def run(ferrule: Ferrule, model: ModelWriter, folder: Path, x: np.ndarray = X) -> list[object]:
    return ferrule.run(model.save(folder / "model.tflite"), [x])[0].tolist()


def test_quantization_without_meaning(ferrule: Ferrule, tmp_path: Path) -> None:
    model = ModelWriter()
    x = model.input(np.float32, (3,), Quantization(0.5, 7))
    integers = model.op("CAST", [x], TensorType(np.int32, (), Quantization(0.0)))
    model.output(model.op("ADD", [integers, model.constant(np.int32([10]), Quantization(0.0))]))
    assert run(ferrule, model, tmp_path) == [11, 12, 13]


def test_odd_quantization_of_weights(ferrule: Ferrule, tmp_path: Path) -> None:
    image = np.arange(72, dtype=np.int8).reshape(1, 6, 6, 2) % 11
    model = small_network()
    plain = run(ferrule, model, tmp_path, image)
    _, weights, bias = (model.graph.tensors[i] for i in model.graph.operators[1].inputs)
    weights.quantization.zeroPoint = [0]
    bias.quantization.quantizedDimension = 3
    bias.quantization.scale = [5e-4, 0.0, 15e-4]
    assert run(ferrule, model, tmp_path, image) == plain


def test_an_input_that_comes_with_values(ferrule: Ferrule, tmp_path: Path) -> None:
    model = add_one()
    model.graph.tensors[0].buffer = 1
    assert run(ferrule, model, tmp_path) == [2, 3, 4]


def test_a_code_in_the_old_field_only(ferrule: Ferrule, tmp_path: Path) -> None:
    model = add_one()
    model.model.operatorCodes[0].deprecatedBuiltinCode = schema.BuiltinOperator.SUB
    assert run(ferrule, model, tmp_path) == [0, 1, 2]


@pytest.mark.parametrize("second_input", [None, [[9, 9]]])
def test_reshape_by_its_options(ferrule: Ferrule, tmp_path: Path, second_input: object) -> None:
    model = ModelWriter()
    inputs = [model.input(np.float32, (3,))]
    inputs += [model.integers(second_input)] if second_input else []
    model.output(model.op("RESHAPE", inputs, new_shape=[-1, 1]))
    assert run(ferrule, model, tmp_path) == [[1], [2], [3]]


def test_reshape_by_a_result_of_undeclared_rank(ferrule: Ferrule, tmp_path: Path) -> None:
    model = ModelWriter()
    x = model.input(np.float32, (3,))
    dimensions = model.op("PACK", [model.integers(3), model.integers(1)], values_count=2)
    model.output(model.op("RESHAPE", [x, dimensions]))
    assert run(ferrule, model, tmp_path) == [[1], [2], [3]]


@pytest.mark.parametrize("by_options", [True, False])
def test_reshape_to_a_scalar(ferrule: Ferrule, tmp_path: Path, by_options: bool) -> None:
    model = ModelWriter()
    x = model.input(np.float32, (1,))
    if by_options:
        model.output(model.op("RESHAPE", [x], new_shape=[0]))
    else:
        model.output(model.op("RESHAPE", [x, model.integers([])]))
    assert run(ferrule, model, tmp_path, X[:1]) == 1


@pytest.mark.parametrize("offset", [4096, 4099, 2**31 + 64, 2**32 + 64])
def test_weights_after_the_flatbuffer(ferrule: Ferrule, tmp_path: Path, offset: int) -> None:
    model = add_one()
    vars(model.model.buffers[1]).update(data=None, offset=offset, size=12)
    path = model.save(tmp_path / "model.tflite")
    with path.open("r+b") as file:
        file.seek(offset)  # The gap takes no room on the disk.
        file.write((X * 10).tobytes())
    assert ferrule.run(path, [X])[0].tolist() == [11, 22, 33]
    path.unlink()


def test_free_dimensions_are_reported(ferrule: Ferrule, tmp_path: Path) -> None:
    model = ModelWriter()
    model.output(model.op("RELU", [model.input(np.float32, (1, 3))]))
    model.graph.tensors[0].shapeSignature = [-1, 3]
    report = ferrule.json("inspect", model.save(tmp_path / "model.tflite"))
    assert report["inputs"][0]["shape"] == [-1, 3]


def test_a_signature_chooses_its_subgraph(ferrule: Ferrule, tmp_path: Path) -> None:
    model = add_one()
    other = ModelWriter()
    x = other.input(np.float32, (3,))
    other.output(other.op("ADD", [x, x]))
    model.model.subgraphs.append(other.graph)
    inputs, outputs = [schema.TensorMapT("x", x)], [schema.TensorMapT("y", *other.graph.outputs)]
    model.model.signatureDefs = [schema.SignatureDefT(inputs, outputs, "double", 1)]
    path = model.save(tmp_path / "model.tflite")
    assert ferrule.run(path, [X])[0].tolist() == [2, 3, 4]
    assert ferrule.run(path, [X], "--signature", "double")[0].tolist() == [2, 4, 6]
