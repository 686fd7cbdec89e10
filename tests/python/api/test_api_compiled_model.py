"""The same scripts, run with LiteRT's CompiledModel and with Ferrule's."""

from collections.abc import Callable
from types import ModuleType

import numpy as np
import pytest
from ai_edge_litert import compiled_model as litert
from numpy.testing import assert_allclose, assert_array_equal

from api import support
from api.support import X
from ferrule import compiled_model as ours

each_module = pytest.mark.parametrize("module", [ours, litert], ids=["ferrule", "litert"])


@pytest.mark.parametrize(
    "content",
    [support.three_outputs(), support.counter(), support.INT8_MODEL.read_bytes()],
    ids=range(3),
)
def test_the_descriptions_are_equal(content: bytes) -> None:
    def describe(module: ModuleType) -> object:
        model = module.CompiledModel.from_buffer(content)
        key = model.get_signature_by_index(model.get_num_signatures() - 1)["key"]
        position = model.get_signature_index(key)
        return [
            model.get_signature_list(),
            model.get_signature_index("other"),
            model.get_input_tensor_details(key),
            model.get_output_tensor_details(key),
            model.get_input_buffer_requirements(0, position)["buffer_size"],
            [each.get_tensor_details() for each in model.create_input_buffers(position)],
        ]

    assert describe(ours) == describe(litert)


@each_module
def test_a_picture_is_classified(module: ModuleType) -> None:
    options = module.Options(cpu_options=module.CpuOptions(num_threads=2))
    with module.CompiledModel.from_file(str(support.FLOAT_MODEL), options=options) as model:
        inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        inputs[0].write(support.picture(support.EXAMPLE / "images/sneaker.png"))
        model.run_by_index(0, inputs, outputs)
        assert outputs[0].read(10, np.float32).argmax() == 7


@each_module
def test_buffers_go_by_name_and_can_change_sides(module: ModuleType) -> None:
    model = module.CompiledModel.from_buffer(support.three_outputs())
    a, b = (model.create_input_buffer_by_name("serve", name) for name in "ab")
    outputs = {
        name: model.create_output_buffer_by_name("serve", name)
        for name in ("total", "difference", "product")
    }
    a.write(X)
    b.write(X + 1)
    model.run_by_name("serve", {"a": a, "b": b}, outputs)
    model.run_by_name("serve", {"a": outputs["total"], "b": b}, outputs | {"total": a})
    assert_array_equal(a.read(6, np.float32), (3 * X + 2).ravel())
    assert_array_equal(outputs["difference"].read(6, np.float32), X.ravel())


@each_module
def test_resizing(module: ModuleType) -> None:
    model = module.CompiledModel.from_buffer(support.affine(free_rows=True))
    with pytest.raises(RuntimeError):
        model.resize_input_tensor(0, [2, 4])
    model.resize_input_tensor(0, [5, 3])
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0].write(np.arange(15, dtype=np.float32))
    model.run_by_index(0, inputs, outputs)
    assert_array_equal(outputs[0].read(15, np.float32), np.arange(15) * 2 - 1)


def test_host_memory_is_used_in_place_even_on_both_sides() -> None:
    array = X.copy()
    buffer = ours.TensorBuffer.create_from_host_memory(array)
    ours.CompiledModel.from_buffer(support.affine()).run_by_index(0, [buffer], [buffer])
    assert_array_equal(array, X * 2 - 1)


def test_a_result_whose_shape_depends_on_the_data() -> None:
    model = ours.CompiledModel.from_buffer(support.positives())
    (flags,) = model.create_input_buffers(0)
    flags.write(np.bool_([0, 1, 1, 0]))
    result = ours.TensorBuffer.create_from_host_memory(np.zeros(3, np.int64))
    model.run_by_index(0, [flags], [result])
    assert result.read(2, np.int64).tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="holds 2 values"):
        result.read(3, np.int64)
    flags.write(np.ones(4, np.bool_))
    with pytest.raises(RuntimeError, match="takes 32 bytes"):
        model.run_by_index(0, [flags], [result])
    with pytest.raises(RuntimeError, match="no value"):
        result.read(2, np.int64)


def test_the_gpu() -> None:
    model = ours.CompiledModel.from_buffer(support.affine(), ours.HardwareAccelerator.GPU)
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0].write(X)
    model.run_by_index(0, inputs, outputs)
    assert_allclose(outputs[0].read(6, np.float32), (X * 2 - 1).ravel())
    assert model.is_fully_accelerated()


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda m, i, o: i[0].write(X.astype(np.int32)), ValueError),
        (lambda m, i, o: i[0].read(6, np.int32), ValueError),
        (lambda m, i, o: i[0].write(np.zeros(7, np.float32)), RuntimeError),
        (lambda m, i, o: o[0].read(6, np.float32), RuntimeError),
        (lambda m, i, o: m.run_by_index(0, [], o), RuntimeError),
        (lambda m, i, o: m.run_by_index(1, i, o), RuntimeError),
        (lambda m, i, o: [i[0].destroy(), m.run_by_index(0, i, o)], ValueError),
        (lambda m, i, o: [m.close(), m.run_by_index(0, i, o)], RuntimeError),
        (
            lambda m, i, o: [m.resize_input_tensor(0, [9], 0, False), m.run_by_index(0, i, o)],
            RuntimeError,
        ),
        (lambda m, i, o: m.from_file("missing.tflite"), RuntimeError),
        (
            lambda m, i, o: m.from_file(support.INT8_MODEL, ours.HardwareAccelerator.NPU),
            RuntimeError,
        ),
    ],
)
def test_mistakes_raise(mistake: Callable[..., object], error: type[Exception]) -> None:
    model = ours.CompiledModel.from_buffer(support.affine())
    with pytest.raises(error):
        mistake(model, model.create_input_buffers(0), model.create_output_buffers(0))
