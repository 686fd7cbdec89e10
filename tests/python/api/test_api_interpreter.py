"""The same scripts, run with LiteRT's Interpreter and with Ferrule's."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from numpy.testing import assert_array_equal

import ferrule
from api import support
from api.support import X
from benchmarks.models import mismatch
from formats.tflite import compact
from formats.tflite.writer import ModelWriter, Quantization, TensorType
from harness import CORE_MODELS, EXTENDED_MODELS, load_numbered

Interpreter = litert.Interpreter | ferrule.Interpreter
ONE = np.ones(1, np.float32)


def both(content: bytes, **options: object) -> tuple[ferrule.Interpreter, litert.Interpreter]:
    reference = litert.OpResolverType.BUILTIN_REF
    return (
        ferrule.Interpreter(model_content=content, **options),
        litert.Interpreter(
            model_content=content, experimental_op_resolver_type=reference, **options
        ),
    )


def plain(value: object) -> object:
    """A form for `==` that also tells apart types, and orders of keys."""
    if isinstance(value, dict):
        return [(key, plain(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tolist()
    return type(value), value


def assert_same(content: bytes, script: Callable[[Any], object], **options: object) -> None:
    ours, theirs = both(content, **options)
    assert plain(script(ours)) == plain(script(theirs))


def details(interpreter: Interpreter, content: bytes) -> object:
    # LiteRT appends scratch tensors to those of the file.
    count = schema.Model.GetRootAs(content).Subgraphs(0).TensorsLength()
    return [
        interpreter.get_input_details(),
        interpreter.get_output_details(),
        interpreter.get_signature_list(),
        interpreter.num_subgraphs(),
        *interpreter.get_tensor_details()[:count],
    ]


def run(interpreter: Interpreter, *inputs: np.ndarray) -> list[np.ndarray]:
    interpreter.allocate_tensors()
    for port, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(port["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


@pytest.mark.parametrize("name", CORE_MODELS)
def test_core_models_have_equal_details_and_matching_outputs(corpus: Path, name: str) -> None:
    content = (corpus / name / "model.tflite").read_bytes()
    inputs = load_numbered(corpus / name, "input")
    ours, theirs = both(content, num_threads=2)
    assert plain(details(ours, content)) == plain(details(theirs, content))
    assert mismatch(run(ours, *inputs), run(theirs, *inputs), 1e-4) is None
    assert plain(details(ours, content)) == plain(details(theirs, content))


@pytest.mark.parametrize("name", EXTENDED_MODELS)
def test_extended_models_have_equal_details(corpus: Path, name: str) -> None:
    content = (corpus / name / "model.tflite").read_bytes()
    ours, theirs = ferrule.Interpreter(None, content), litert.Interpreter(None, content)
    assert plain(details(ours, content)) == plain(details(theirs, content))
    for interpreter in (ours, theirs):
        run(interpreter, *load_numbered(corpus / name, "input"))
    assert plain(ours.get_output_details()) == plain(theirs.get_output_details())


def test_an_lstm_keeps_its_state_until_it_is_reset(corpus: Path) -> None:
    folder = corpus / "mnist_lstm_float32"
    (image,) = load_numbered(folder, "input")

    def script(interpreter: Interpreter) -> list[np.ndarray]:
        results = run(interpreter, image) + run(interpreter, image * 0)
        interpreter.reset_all_variables()
        return results + run(interpreter, image * 0)

    ours, theirs = map(script, both((folder / "model.tflite").read_bytes()))
    assert mismatch(ours, theirs, 1e-4) is None
    assert not np.array_equal(ours[1], ours[2])


def test_signature_outputs_go_by_name() -> None:
    def script(interpreter: Interpreter) -> object:
        runner = interpreter.get_signature_runner()
        small, large = runner(a=X, b=X + 5), runner(b=np.tile(X, (2, 1)), a=X[:1])
        assert_array_equal(small["product"], X * (X + 5))
        ports = [runner.get_input_details(), runner.get_output_details()]
        return [small, large, ports, interpreter.get_signature_list(), interpreter.get_tensor(2)]

    assert_same(support.three_outputs(), script)


def test_signature_runners_share_variables_across_resizes() -> None:
    def script(interpreter: Interpreter) -> object:
        add, scale = map(interpreter.get_signature_runner, ("add", "scale"))
        results = [add(x=ONE), add(x=ONE), scale(x=ONE * 2), scale(x=X[0]), add(x=ONE)]
        assert [result["y"].tolist() for result in results] == [[11], [12], [24], [0, 12, 24], [13]]
        return [results, interpreter.get_signature_list(), scale.get_output_details()]

    assert_same(support.counter(), script)


def test_reset_all_variables_includes_resource_variables() -> None:
    interpreter = ferrule.Interpreter(model_content=support.counter())
    assert [run(interpreter, ONE)[0].item() for _ in range(2)] == [11, 12]
    interpreter.reset_all_variables()
    assert run(interpreter, ONE)[0] == 11
    with pytest.raises(ValueError, match="is a variable"):
        interpreter.get_tensor(1)


@pytest.mark.parametrize(
    ("shape", "strict"), [((5, 3), True), ((5, 3), False), ((1, 7), False), ((4,), False)]
)
def test_resize(shape: tuple[int, ...], strict: bool) -> None:
    content = support.affine(free_rows=True)

    def script(interpreter: Interpreter) -> object:
        seen = [run(interpreter, X)]
        for value in (np.ones(shape, np.float32), X):
            interpreter.resize_tensor_input(0, value.shape, strict=strict)
            seen += [interpreter.get_input_details(), run(interpreter, value)]
            seen.append(details(interpreter, content))
        return seen

    assert_same(content, script)


def test_resize_tells_apart_inputs_of_one_name() -> None:
    def script(interpreter: Interpreter) -> object:
        interpreter.resize_tensor_input(1, [1, 3])
        return run(interpreter, X, X[1:])

    assert_same(support.three_outputs(("same", "same")), script)


def test_tensor_gives_a_writable_input() -> None:
    def script(interpreter: Interpreter) -> object:
        given, result = interpreter.tensor(0), interpreter.tensor(6)
        interpreter.allocate_tensors()
        seen = []
        for value in (X, X * 3):
            given()[...] = value
            interpreter.invoke()
            seen += [result().copy(), interpreter.get_tensor(0)]
        return seen

    assert_same(support.affine(), script)


def test_preserve_all_tensors() -> None:
    def script(interpreter: Interpreter) -> object:
        run(interpreter, X)
        return [interpreter.get_tensor(index) for index in range(7)]

    assert_same(support.affine(), script, experimental_preserve_all_tensors=True)


def test_an_output_can_be_fed_back_before_the_others_are_read() -> None:
    def script(interpreter: Interpreter) -> object:
        run(interpreter, X, X + 1)
        for state, result in ((0, 2), (1, 3)):
            interpreter.set_tensor(state, interpreter.get_tensor(result))
        interpreter.invoke()
        return interpreter.get_tensor(4)

    assert_same(support.three_outputs(), script)


def test_stale_and_uninitialised_tensors_are_refused() -> None:
    interpreter = ferrule.Interpreter(model_content=support.affine())
    interpreter.allocate_tensors()
    with pytest.raises(ValueError, match=r"invoke\(\) first"):
        interpreter.get_tensor(6)
    interpreter.invoke()  # Scripts warm up like this.
    with pytest.raises(ValueError, match="never set"):
        interpreter.get_tensor(6)
    run(interpreter, X)
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        interpreter.get_tensor(2)
    interpreter.set_tensor(0, X + 1)
    with pytest.raises(ValueError, match=r"invoke\(\) first"):
        interpreter.get_tensor(6)


def test_the_newer_keywords() -> None:
    content = support.INT8_MODEL.read_bytes()
    names = "disable_delegate_clustering default_delegate_latest_features "
    names += "compress_quantization_zero_points disable_delegate_node_fusion "
    names += "force_delegate_node_profiling"
    keywords = {f"experimental_{name}": True for name in names.split()}
    assert_same(content, lambda interpreter: details(interpreter, content), **keywords)


@pytest.mark.parametrize("error", [ValueError, OSError])
def test_a_script_can_go_on_without_its_delegate(error: type[Exception]) -> None:
    with pytest.raises(error, match="libedgetpu"):
        ferrule.interpreter.load_delegate("libedgetpu.so.1", {"device": "usb"})


def test_inputs_that_need_not_be_set() -> None:
    model = ModelWriter()
    x, _unread, measured, stored, late = (model.input(np.float32, (2, 3)) for _ in range(5))
    model.graph.tensors[stored].buffer = model.graph.tensors[model.constant(X + 7)].buffer
    shape = model.op(
        "SHAPE", [measured], TensorType(np.int32, [2]), out_type=schema.TensorType.INT32
    )
    total = model.op("ADD", [x, stored])
    model.output(total, shape, model.op("ADD", [total, late]))

    def script(interpreter: Interpreter) -> object:
        interpreter.allocate_tensors()
        interpreter.set_tensor(x, X)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in (total, shape, stored)]

    assert_same(model.to_bytes(), script)
    interpreter = ferrule.Interpreter(model_content=model.to_bytes())
    assert_array_equal(script(interpreter)[0], 2 * X + 7)
    with pytest.raises(ValueError, match=f"tensor {late} .* was never set"):
        interpreter.get_tensor(model.graph.outputs[2])


def test_an_unset_input_spoils_what_reads_it_through_a_variable() -> None:
    model = ModelWriter()
    handle = model.multi_op("VAR_HANDLE", [], [TensorType(np.int32)], shared_name="v")[0]
    model.graph.tensors[handle].type = schema.TensorType.RESOURCE
    model.multi_op("ASSIGN_VARIABLE", [handle, model.input(np.float32, (1,))], [])
    model.output(model.op("READ_VARIABLE", [handle], TensorType(np.float32, (1,))))
    interpreter = ferrule.Interpreter(model_content=model.to_bytes())
    interpreter.allocate_tensors()
    interpreter.invoke()
    with pytest.raises(ValueError, match="never set"):
        interpreter.get_tensor(model.graph.outputs[0])


def test_weights_are_read_before_allocation() -> None:
    assert_same(support.affine(), lambda each: [each.get_tensor(index) for index in (1, 3, 5)])


def test_variables_are_read_and_set(corpus: Path) -> None:
    folder = corpus / "mnist_lstm_float32"
    (image,) = load_numbered(folder, "input")
    states = (2, 17)

    def script(interpreter: Interpreter) -> list[np.ndarray]:
        run(interpreter, image)
        seen = [interpreter.get_tensor(index) for index in states]
        for index, value in zip(states, seen, strict=True):
            interpreter.set_tensor(index, -value)
        return seen + run(interpreter, image * 0) + [interpreter.get_tensor(states[0])]

    ours, theirs = map(script, both((folder / "model.tflite").read_bytes()))
    assert mismatch(ours, theirs, 1e-4) is None


def test_block_sizes_are_in_the_details() -> None:
    model = ModelWriter()
    values = np.arange(256).reshape(4, 64) % 15 - 7
    weights = compact.blockwise(model, values, "INT4", np.float16([[1, 2], [3, 4], [5, 6], [7, 8]]))
    x = model.input(np.float32, (1, 64))
    model.output(model.op("FULLY_CONNECTED", [x, weights, None], TensorType(np.float32, (1, 4))))
    assert_same(model.to_bytes(), lambda each: each.get_tensor_details()[weights])


def test_a_quantized_sum_whose_type_the_file_leaves_out() -> None:
    model = ModelWriter()
    x = model.input(np.uint8, (3,), Quantization(0.5))
    twice = model.op("ADD", [x, x], TensorType(np.float32, (3,), Quantization(0.5)))
    model.output(model.op("ADD", [twice, x], model.types[x]))
    for interpreter in both(model.to_bytes()):
        assert run(interpreter, np.uint8([1, 3, 100]))[0].tolist() == [3, 9, 255]


def test_a_failed_allocation_can_be_mended() -> None:
    def script(interpreter: Interpreter) -> object:
        run(interpreter, X, X)
        with pytest.raises(RuntimeError):
            resize_beyond_broadcasting(interpreter)
        interpreter.resize_tensor_input(0, [1, 3])
        return run(interpreter, X[:1], X)

    assert_same(support.three_outputs(), script)


def resize_and_invoke(interpreter: Interpreter) -> None:
    interpreter.resize_tensor_input(0, [4, 3])
    interpreter.invoke()


def resize_beyond_broadcasting(interpreter: Interpreter) -> None:
    interpreter.resize_tensor_input(0, [2, 4])
    interpreter.allocate_tensors()


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda i: i.set_tensor(0, X.astype(np.float64)), ValueError),
        (lambda i: i.set_tensor(0, X[0]), ValueError),
        (lambda i: i.set_tensor(99, X), ValueError),
        (lambda i: i.get_tensor(-1), ValueError),
        (lambda i: i.get_tensor_details(1), ValueError),
        (lambda i: i.get_signature_runner("other"), ValueError),
        (lambda i: i.get_signature_runner()(a=X), ValueError),
        (lambda i: i.resize_tensor_input(0, [4, 3], strict=True), RuntimeError),
        (resize_and_invoke, RuntimeError),
        (resize_beyond_broadcasting, RuntimeError),
        (lambda i: type(i)(), ValueError),
        (lambda i: type(i)(model_path="missing.tflite"), ValueError),
        (lambda i: type(i)(model_content=b"not a model at all"), ValueError),
        (lambda i: type(i)(str(support.INT8_MODEL), num_threads=0), ValueError),
    ],
)
def test_mistakes_raise_what_litert_raises(
    mistake: Callable[[Any], object], error: type[Exception]
) -> None:
    for interpreter in both(support.three_outputs()):
        interpreter.allocate_tensors()
        with pytest.raises(error):
            mistake(interpreter)
