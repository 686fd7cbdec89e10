"""libtensorflowlite_c.so, beside the real library."""

import ctypes
import subprocess
import threading
from collections.abc import Callable, Iterator
from ctypes import byref, c_int
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from api import support
from api.support import X
from compat.c_client import (
    LIBRARIES,
    ClientError,
    Interpreter,
    Tensor,
    ferrule_library,
    ints,
    memory_of,
    real_library,
)
from formats.tflite.litert import corpus_mismatch
from formats.tflite.writer import ModelWriter, TensorType
from harness import CORE_MODELS, EXTENDED_MODELS, load_numbered

OK, ERROR, CANCELLED = 0, 1, 8
AFFINE = (X + 1) * 2 - 3
Start = Callable[..., Interpreter]


@pytest.fixture(params=["ferrule", "real"])
def either(request: pytest.FixtureRequest) -> Iterator[Start]:
    """A test that takes this holds for both libraries, so the real one is its oracle."""
    yield from starter(ferrule_library() if request.param == "ferrule" else real_library())


@pytest.fixture
def ours() -> Iterator[Start]:
    yield from starter(ferrule_library())


def starter(lite: ctypes.CDLL) -> Iterator[Start]:
    made = []

    def start(model: bytes, configure: Callable[..., object] | None = None) -> Interpreter:
        made.append(Interpreter(lite, model, configure and (lambda o: configure(lite, o))))
        return made[-1]

    yield start
    for interpreter in made:
        interpreter.Delete()


def fields(tensor: Tensor) -> tuple[object, ...]:
    affine = tensor.quantization.contents if tensor.quantization_type == 1 else None
    return (
        *(tensor.type, tensor.shape, tensor.scale, tensor.zero_point, tensor.bytes, tensor.name),
        *(tensor.buffer_handle, tensor.is_stale, tensor.is_variable, ints(tensor.signature)),
        affine and (ints(affine.scales), ints(affine.zero_points), affine.axis),
    )


@pytest.mark.parametrize("name", CORE_MODELS + EXTENDED_MODELS)
def test_the_corpus_is_right(corpus: Path, ours: Start, name: str) -> None:
    folder = corpus / name
    actual = ours((folder / "model.tflite").read_bytes()).call(load_numbered(folder, "input"))
    assert corpus_mismatch(folder, actual) is None


def test_the_structs_are_those_of_the_real_library(ours: Start) -> None:
    model = support.INT8_MODEL.read_bytes()
    interpreter = ours(model)
    with Interpreter(real_library(), model) as real:
        index = constants = 0
        while pointer := interpreter.GetTensor(index):
            tensor, expected = pointer.contents, real.GetTensor(index).contents
            assert fields(tensor) == fields(expected)
            assert tensor.allocation_type == expected.allocation_type
            if expected.allocation_type == 1:
                assert_array_equal(tensor.view(), expected.view())
                constants += 1
            index += 1
        assert constants > 10


def test_pointers_stay_valid_across_runs_and_allocations(either: Start) -> None:
    interpreter = either(support.affine())
    given, result = interpreter.input(), interpreter.output()
    assert given.data is None
    assert interpreter.AllocateTensors() == OK
    source, target = given.view(), result.view()
    for scale in (1, 3):
        source[...] = X * scale
        assert interpreter.resize(0, X.shape) == OK
        assert interpreter.AllocateTensors() == OK
        assert interpreter.Invoke() == OK
        assert_array_equal(target, (X * scale + 1) * 2 - 3)

    assert interpreter.resize(0, [500, 3]) == OK
    assert (given.shape, given.bytes) == ([500, 3], 6000)
    assert interpreter.Invoke() == ERROR
    assert interpreter.AllocateTensors() == OK
    given.view()[...] = 1
    assert interpreter.Invoke() == OK
    assert_array_equal(result.view(), np.ones((500, 3)))


def test_outputs_can_be_fed_back_one_by_one(either: Start) -> None:
    interpreter = either(support.three_outputs())
    interpreter.call([X, X + 1])
    for position in (0, 1):
        interpreter.input(position).view()[...] = interpreter.copy_out(interpreter.output(position))
    assert interpreter.Invoke() == OK
    assert_array_equal(interpreter.output(2).view(), -(2 * X + 1))


def test_a_result_takes_the_shape_that_the_data_gives_it(either: Start) -> None:
    interpreter = either(support.positives())
    for flags in ([1, 0, 0, 1], [1] * 4, [0, 1, 0, 0]):
        assert_array_equal(interpreter.call([np.bool_(flags)])[0], np.argwhere(flags))


def test_ports_that_are_one_tensor(either: Start) -> None:
    model = ModelWriter()
    x = model.input(np.float32, X.shape)
    negated = model.op("NEG", [x])
    model.output(negated, x, negated, model.constant(X + 5))
    assert_array_equal(either(model.to_bytes()).call([X]), [-X, X, -X, X + 5])


def test_variables_are_read_written_and_reset(corpus: Path, either: Start) -> None:
    folder = corpus / "mnist_lstm_float32"
    (image,) = load_numbered(folder, "input")
    interpreter = either((folder / "model.tflite").read_bytes())
    (first,) = interpreter.call([image])
    assert interpreter.GetVariableTensorCount() == 2
    states = [interpreter.GetVariableTensor(i).contents.view() for i in range(2)]
    saved = [state.copy() for state in states]
    assert all(state.any() for state in saved)
    (second,) = interpreter.call([image * 0])

    assert interpreter.ResetVariableTensors() == OK
    assert not any(state.any() for state in states)
    assert_array_equal(interpreter.call([image])[0], first)
    interpreter.ResetVariableTensors()
    assert not np.allclose(interpreter.call([image * 0])[0], second)
    for state, value in zip(states, saved, strict=True):
        state[...] = value
    assert_array_equal(interpreter.call([image * 0])[0], second)


def test_signature_runners_share_variables(either: Start) -> None:
    interpreter = either(support.counter())
    lite = interpreter.lite
    keys = [interpreter.GetSignatureKey(i) for i in range(interpreter.GetSignatureCount())]
    assert keys == [b"add", b"scale"]
    assert not interpreter.GetSignatureRunner(b"other")
    results = []
    for key in (b"add", b"scale", b"add"):
        runner = interpreter.GetSignatureRunner(key)
        assert lite.TfLiteSignatureRunnerGetInputName(runner, 0) == b"x"
        assert lite.TfLiteSignatureRunnerResizeInputTensor(runner, b"x", byref(c_int(2)), 1) != OK
        assert lite.TfLiteSignatureRunnerAllocateTensors(runner) == OK
        lite.TfLiteSignatureRunnerGetInputTensor(runner, b"x").contents.view()[...] = 2
        assert lite.TfLiteSignatureRunnerInvoke(runner) == OK
        results += list(lite.TfLiteSignatureRunnerGetOutputTensor(runner, b"y").contents.view())
        lite.TfLiteSignatureRunnerDelete(runner)
    assert results == [12, 24, 14]


def test_an_xnnpack_delegate_leaves_the_tensors_allocated(ours: Start) -> None:
    delegates = []

    def add(lite: ctypes.CDLL, options: object) -> None:
        delegates.append(lite.TfLiteXNNPackDelegateCreate(None))
        lite.TfLiteInterpreterOptionsAddDelegate(options, delegates[0])

    interpreter = ours(support.affine(), add)
    interpreter.input().view()[...] = X
    assert interpreter.Invoke() == OK
    assert_array_equal(interpreter.output().view(), AFFINE)


def test_custom_allocations_may_overlap_and_keep_intermediates(ours: Start) -> None:
    interpreter = ours(support.affine())
    both, inner = X.copy(), np.zeros_like(X)
    for index, array in ((0, both), (6, both), (2, inner)):
        memory = (ctypes.c_size_t * 2)(array.ctypes.data, array.nbytes)
        assert interpreter.SetCustomAllocationForTensor(index, memory, ctypes.c_int64(1)) == OK
    assert interpreter.AllocateTensors() == OK
    assert interpreter.Invoke() == OK
    assert_array_equal([both, inner], [AFFINE, X + 1])
    interpreter.resize(0, [4, 3])
    assert interpreter.AllocateTensors() == ERROR
    assert interpreter.Invoke() == ERROR


def test_cancelling_stops_only_the_run_in_progress(ours: Start) -> None:
    assert ours(support.affine()).Cancel() == ERROR
    interpreter = ours(
        support.slow(), lambda lite, o: lite.TfLiteInterpreterOptionsEnableCancellation(o, True)
    )
    assert interpreter.AllocateTensors() == OK
    statuses = []
    run = threading.Thread(target=lambda: statuses.append(interpreter.Invoke()))
    run.start()
    while run.is_alive():
        assert interpreter.Cancel() == OK
    assert statuses == [CANCELLED]
    with pytest.raises(ClientError):
        interpreter.copy_out(interpreter.output())
    assert interpreter.resize(0, [1, 256]) == OK
    assert_array_equal(interpreter.call([np.ones((1, 256), np.float32)])[0], np.ones((1, 256)))


def test_mistakes_are_reported(ours: Start, capfd: pytest.CaptureFixture[str]) -> None:
    interpreter = ours(support.affine())
    lite = interpreter.lite

    def refused(status: object, words: str) -> None:
        assert status == ERROR if isinstance(status, int) else not status
        assert words in capfd.readouterr().err

    def copy_in(tensor: Tensor, array: np.ndarray) -> int:
        return lite.TfLiteTensorCopyFromBuffer(byref(tensor), *memory_of(array))

    def copy_out(tensor: Tensor) -> int:
        return lite.TfLiteTensorCopyToBuffer(byref(tensor), *memory_of(X.copy()))

    refused(copy_in(interpreter.input(), X), "AllocateTensors")
    refused(interpreter.Invoke(), "not allocated")
    interpreter.AllocateTensors()
    refused(copy_in(interpreter.input(), X[0]), "has 24 bytes, and the buffer has 12")
    refused(copy_in(interpreter.GetTensor(1).contents, X[0, :1]), "is a constant")
    refused(copy_out(interpreter.output()), "no Invoke")
    interpreter.call([X])
    refused(copy_out(interpreter.GetTensor(2).contents), "custom allocation")
    refused(interpreter.GetInputTensor(1), "there is no input 1")
    refused(interpreter.resize(0, [-1]), "-1")
    refused(lite.TfLiteModelCreateFromFile(b"missing.tflite"), "missing.tflite")
    refused(lite.TfLiteModelCreate(b"not a model", ctypes.c_size_t(11)), "not a .tflite")
    assert_array_equal(interpreter.call([X])[0], AFFINE)


def test_what_cannot_run_is_refused_by_name(ours: Start, capfd: pytest.CaptureFixture[str]) -> None:
    foreign = (ctypes.c_void_p * 7)()
    for model, configure, words in (
        (support.with_custom_operator(), None, "Mine"),
        (
            support.affine(),
            lambda lite, o: lite.TfLiteInterpreterOptionsAddDelegate(o, foreign),
            "cannot use LiteRT's delegates",
        ),
        (
            support.affine(),
            lambda lite, o: lite.TfLiteInterpreterOptionsAddBuiltinOp(o, 0, foreign, 1, 1),
            "(ADD) cannot be replaced",
        ),
    ):
        with pytest.raises(ClientError):
            ours(model, configure)
        assert words in capfd.readouterr().err


@pytest.fixture(scope="module")
def operators(tmp_path_factory: pytest.TempPathFactory) -> Path:
    program = tmp_path_factory.mktemp("operators") / "operators"
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-Wl,-rpath,{LIBRARIES}"]
    source = Path(__file__).with_name("running_sum.c")
    library = LIBRARIES / "libtensorflowlite_c.so"
    subprocess.run(["cc", *flags, source, library, "-o", program], check=True)
    return program


@pytest.mark.parametrize("interface", ["operator", "registration"])
def test_each_use_of_a_custom_operator_has_its_own_state(
    operators: Path, tmp_path: Path, interface: str
) -> None:
    model = ModelWriter()
    value = model.input(np.float32, [1])
    for start in (10, 100):
        (value,) = model.custom_op("RunningSum", [value], [TensorType(np.float32)], bytes([start]))
    model.output(model.op("NEG", [value]))
    path = model.save(tmp_path / "model.tflite")
    printed = subprocess.check_output([operators, interface, path], text=True)
    # The input is [1, 2] twice. The first sum gives 11, 13 and 14, 16.
    assert_allclose(np.float32(printed.split()), [-111, -124, -138, -154, 0])
