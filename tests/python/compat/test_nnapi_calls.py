"""NNAPI's functions, called directly: each way to compute, and the codes for wrong calls."""

import ctypes
import mmap
import os
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p

import numpy as np
import pytest

from compat.nnapi_client import NNAPI

OK, NULL, BAD_DATA, OP_FAILED, BAD_STATE, TOO_SMALL = 0, 3, 4, 5, 6, 8
FLOAT, INT, TENSOR, INTS, BYTES, BOOL = 0, 1, 3, 4, 5, 6
ADD, AVERAGE_POOL, CONV, RELU, RNN, SOFTMAX = 0, 1, 3, 19, 24, 25
BATCH_TO_SPACE, MEAN, CAST, ROI_ALIGN = 29, 31, 45, 81


class OperandType(ctypes.Structure):
    _fields_ = (
        *(("type", ctypes.c_int32), ("rank", c_uint32), ("dimensions", ctypes.POINTER(c_uint32))),
        *(("scale", ctypes.c_float), ("zero_point", ctypes.c_int32)),
    )


def call(name: str, *arguments: object) -> int:
    return getattr(ctypes.CDLL(str(NNAPI)), f"ANeuralNetworks{name}")(*arguments)


def make(name: str, *arguments: object) -> c_void_p:
    """Call a function whose last argument receives a handle."""
    handle = c_void_p()
    assert call(name, *arguments, byref(handle)) == OK
    return handle


def numbers(values: Sequence[int]) -> tuple[int, ctypes.Array]:
    return len(values), (c_uint32 * len(values))(*values)


def typed(kind: int, shape: Sequence[int] = (), scale: float = 0, zero_point: int = 0) -> object:
    return byref(OperandType(kind, *numbers(shape), scale, zero_point))


def memory_of(array: np.ndarray) -> tuple[c_void_p, c_size_t]:
    return c_void_p(array.ctypes.data), c_size_t(array.nbytes)


def devices() -> dict[str, c_void_p]:
    count = c_uint32()
    assert call("_getDeviceCount", byref(count)) == OK
    handles = [make("_getDevice", index) for index in range(count.value)]
    return {ctypes.string_at(make("Device_getName", each)).decode(): each for each in handles}


class Network:
    def __init__(self) -> None:
        self.handle = make("Model_create")
        self.count = 0
        self.values: list[np.ndarray] = []

    def operand(self, kind: int, shape: Sequence[int] = ()) -> int:
        assert call("Model_addOperand", self.handle, typed(kind, shape)) == OK
        self.count += 1
        return self.count - 1

    def constant(self, value: object) -> int:
        kinds = {bool: (BOOL, bool), int: (INT, np.int32), float: (FLOAT, np.float32)}
        kind, dtype = kinds.get(type(value)) or (INTS if value.dtype == np.int32 else TENSOR, None)
        self.values.append(np.asarray(value, dtype))
        index = self.operand(kind, self.values[-1].shape)
        assert call("Model_setOperandValue", self.handle, index, *memory_of(self.values[-1])) == OK
        return index

    def add(self, code: int, inputs: Sequence[int], outputs: Sequence[int]) -> int:
        return call("Model_addOperation", self.handle, code, *numbers(inputs), *numbers(outputs))

    def finish(self, inputs: Sequence[int], outputs: Sequence[int]) -> int:
        ports = *numbers(inputs), *numbers(outputs)
        assert call("Model_identifyInputsAndOutputs", self.handle, *ports) == OK
        return call("Model_finish", self.handle)

    def compile(self, device: str = "ferrule-cpu") -> c_void_p:
        compilation = make("Compilation_createForDevices", self.handle, byref(devices()[device]), 1)
        assert call("Compilation_finish", compilation) == OK
        return compilation


def doubler(shape: Sequence[int] = (2, 2)) -> Network:
    """relu(x + x), with its operations in the reverse of the order in which they run."""
    net = Network()
    x, total, y = (net.operand(TENSOR, shape) for _ in range(3))
    assert net.add(RELU, [total], [y]) == net.add(ADD, [x, x, net.constant(0)], [total]) == OK
    assert net.finish([x], [y]) == OK
    return net


def prepared(
    compilation: c_void_p, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]
) -> c_void_p:
    execution = make("Execution_create", compilation)
    for index, array in enumerate(inputs):
        assert (
            call(
                "Execution_setInput",
                execution,
                index,
                typed(TENSOR, array.shape),
                *memory_of(array),
            )
            == OK
        )
    for index, array in enumerate(outputs):
        assert call("Execution_setOutput", execution, index, None, *memory_of(array)) == OK
    return execution


X = np.float32([[1, -2], [3, 4]])
Y = [[2, 0], [6, 8]]


@pytest.mark.parametrize("device", ["ferrule-cpu", "nnapi-reference"])
@pytest.mark.parametrize("way", ["blocking", "asynchronous", "burst"])
def test_each_way_to_compute(device: str, way: str) -> None:
    net = doubler()
    compilation, y = net.compile(device), np.zeros_like(X)
    call("Model_free", net.handle)
    execution = prepared(compilation, [X], [y])
    assert call("Execution_setMeasureTiming", execution, True) == OK
    if way == "asynchronous":
        event = make("Execution_startCompute", execution)
        assert call("Event_wait", event) == call("Event_wait", event) == OK
        call("Event_free", event)
    elif way == "burst":
        assert (
            call("Execution_burstCompute", execution, make("Burst_create", doubler().compile()))
            == BAD_DATA
        )
        assert call("Execution_burstCompute", execution, make("Burst_create", compilation)) == OK
    else:
        assert call("Execution_compute", execution) == OK
    assert y.tolist() == Y
    duration = c_uint64()
    assert call("Execution_getDuration", execution, 0, byref(duration)) == OK
    assert 0 < duration.value < 10**10
    assert call("Execution_compute", execution) == BAD_STATE


def test_shared_memory_and_a_fence() -> None:
    file = os.memfd_create("tensors")
    os.write(file, X.tobytes() + bytes(X.nbytes))
    both = mmap.PROT_READ | mmap.PROT_WRITE
    memory, constant = (
        make("Memory_createFromFd", c_size_t(32), each, file, c_size_t(0))
        for each in (both, mmap.PROT_READ)
    )
    assert (
        call("Memory_createFromFd", c_size_t(33), both, file, c_size_t(0), byref(c_void_p()))
        == BAD_DATA
    )
    execution = make("Execution_create", doubler().compile())

    def place(role: str, handle: c_void_p, offset: int) -> int:
        return call(
            f"Execution_set{role}FromMemory",
            execution,
            0,
            None,
            handle,
            c_size_t(offset),
            c_size_t(16),
        )

    assert place("Output", constant, 16) == place("Output", memory, 20) == BAD_DATA
    assert place("Input", constant, 0) == place("Output", memory, 16) == OK
    call("Memory_free", memory)
    reader, writer = os.pipe()
    fence = make("Event_createFromSyncFenceFd", reader)
    event = make("Execution_startComputeWithDependencies", execution, byref(fence), 1, c_uint64(0))
    assert call("Execution_getOutputOperandRank", execution, 0, byref(c_uint32())) == BAD_STATE
    os.write(writer, b"!")
    assert call("Event_wait", event) == OK
    assert np.frombuffer(os.pread(file, 16, 16), np.float32).reshape(2, 2).tolist() == Y


def test_memory_from_a_descriptor_joins_two_executions() -> None:
    compilation = doubler().compile()
    descriptor = make("MemoryDesc_create")
    assert call("MemoryDesc_finish", descriptor) == BAD_DATA
    for role in ("Input", "Output"):
        assert (
            call(f"MemoryDesc_add{role}Role", descriptor, compilation, 0, ctypes.c_float(1)) == OK
        )
    assert call("MemoryDesc_finish", descriptor) == OK
    whole = 0, None, make("Memory_createFromDesc", descriptor), c_size_t(0), c_size_t(0)
    y = np.zeros_like(X)
    early, second, first = (
        prepared(compilation, *ports) for ports in (([], [y]), ([], [y]), ([X], []))
    )
    assert (
        call("Execution_setInputFromMemory", early, *whole)
        == call("Execution_setInputFromMemory", second, *whole)
        == OK
    )
    assert call("Execution_setOutputFromMemory", first, *whole) == OK
    assert [call("Execution_compute", each) for each in (early, first, second)] == [
        OP_FAILED,
        OK,
        OK,
    ]
    assert y.tolist() == [[4, 0], [12, 16]]


@pytest.mark.parametrize("declared", [(0, 2), ()])
def test_dimensions_that_an_execution_gives(declared: tuple[int, ...]) -> None:
    compilation = doubler(declared).compile()
    for rows, code in ((2, OK), (1, OK), (5, TOO_SMALL), (3, OK)):
        x, y = np.ones((rows, 2), np.float32), np.zeros(6, np.float32)
        execution = prepared(compilation, [x], [y])
        dimensions = (c_uint32 * 2)()
        assert call("Execution_compute", execution) == code
        assert call("Execution_getOutputOperandDimensions", execution, 0, dimensions) == code
        assert (list(dimensions), y.sum()) == ([rows, 2], 4 * rows * (code == OK))


def run_one(code: int, x: np.ndarray, constants: Sequence[object], shape: Sequence[int]) -> list:
    net = Network()
    source, result = net.operand(TENSOR, x.shape), net.operand(TENSOR, shape)
    assert net.add(code, [source, *map(net.constant, constants)], [result]) == OK
    assert net.finish([source], [result]) == OK
    y = np.zeros(shape, np.float32)
    assert call("Execution_compute", prepared(net.compile(), [x], [y])) == OK
    return y.tolist()


def test_forms_that_other_clients_use() -> None:
    ones, bias = np.ones((1, 1, 2, 2), np.float32), np.float32([100])
    planes = np.float32([[[[1, 2]], [[10, 20]]]])
    # Channels first, with one column of padding on the left.
    assert run_one(CONV, planes, [ones, bias, 1, 0, 0, 0, 1, 1, 0, True], (1, 1, 1, 2)) == [
        [[[111, 133]]]
    ]
    row = np.float32([1, 3, 8]).reshape(1, 1, 3, 1)
    assert run_one(AVERAGE_POOL, row, [1, 1, 0, 0, 1, 1, 3, 1, 0], (1, 1, 3, 1)) == [
        [[[2], [4], [5.5]]]
    ]
    assert run_one(MEAN, X, [np.int32([0, 1]), 0], (1,)) == [1.5]
    assert (
        run_one(BATCH_TO_SPACE, row.reshape(3, 1, 1, 1), [np.int32([1, 3])], (1, 1, 3, 1))
        == row.tolist()
    )


def test_a_cast() -> None:
    net = Network()
    x, y = net.operand(TENSOR, (2, 2)), net.operand(INTS, (2, 2))
    assert net.add(CAST, [x], [y]) == net.finish([x], [y]) == OK
    halves, result = X / 2, np.zeros((2, 2), np.int32)
    assert call("Execution_compute", prepared(net.compile(), [halves], [result])) == OK
    assert result.tolist() == [[0, -1], [1, 2]]


def test_a_recurrent_cell_takes_and_gives_its_state() -> None:
    net = Network()
    x, state, new_state, y = (net.operand(TENSOR, (1, 1)) for _ in range(4))
    weights = [net.constant(np.float32(each)) for each in ([[2]], [[10]], [1])]
    assert net.add(RNN, [x, *weights, state, net.constant(0)], [new_state, y]) == OK
    assert net.finish([x, state], [new_state, y]) == OK
    outputs = [np.zeros((1, 1), np.float32) for _ in range(2)]
    inputs = [np.float32([[3]]), np.float32([[5]])]
    assert call("Execution_compute", prepared(net.compile(), inputs, outputs)) == OK
    assert np.ravel(outputs).tolist() == [57, 57]


def test_devices_say_truly_what_they_support() -> None:
    net = Network()
    x, last, first, pooled = (net.operand(TENSOR, (2, 3)) for _ in range(4))
    for axis, result in ((1, last), (0, first)):
        assert net.add(SOFTMAX, [x, net.constant(1.0), net.constant(axis)], [result]) == OK
    assert net.add(ROI_ALIGN, [x], [pooled]) == OK
    device, supported = devices()["ferrule-cpu"], (ctypes.c_bool * 3)()
    query = "Model_getSupportedOperationsForDevices", net.handle, byref(device), 1, supported
    assert call(*query) == BAD_STATE
    assert net.finish([x], [last, first, pooled]) == call(*query) == OK
    assert list(supported) == [True, False, False]
    compilation = make("Compilation_create", net.handle)
    assert [call("Compilation_finish", compilation) for _ in range(2)] == [BAD_DATA, BAD_STATE]
    level = ctypes.c_int64()
    assert (call("Device_getFeatureLevel", device, byref(level)), level.value) == (OK, 30)


def test_wrong_calls_on_a_model() -> None:
    net = Network()
    x, y, z = (net.operand(TENSOR, (2,)) for _ in range(3))
    assert (
        call("Model_create", None)
        == call("Model_addOperand", net.handle, None)
        == call("Model_finish", None)
        == NULL
    )
    wrong = [
        typed(99),
        typed(-1),
        typed(INT, (1,)),
        typed(BYTES, (1,)),
        typed(BYTES, (1,), 1, 256),
        typed(TENSOR, (2**16, 2**16)),
    ]
    assert {call("Model_addOperand", net.handle, each) for each in wrong} == {BAD_DATA}
    assert call("Model_setOperandValue", net.handle, z, *memory_of(X)) == BAD_DATA
    assert call("Model_setOperandValue", net.handle, -1, *memory_of(X[0])) == BAD_DATA
    calls = [
        (999, [x], [y]),
        (RELU, [77], [y]),
        (RELU, [x, x], [y]),
        (ADD, [x, x, x], [y]),
        (RELU, [x], [net.operand(INTS, (2,))]),
    ]
    assert {net.add(*each) for each in calls} == {BAD_DATA}
    assert call("Compilation_create", net.handle, byref(c_void_p())) == BAD_STATE
    assert net.add(RELU, [z], [y]) == net.add(RELU, [y], [z]) == OK
    assert net.finish([x], [y]) == BAD_DATA  # The two form a cycle.
    finished = doubler()
    assert (
        call("Model_addOperand", finished.handle, typed(INT))
        == call("Model_finish", finished.handle)
        == BAD_STATE
    )


def test_wrong_calls_on_a_compilation_and_an_execution() -> None:
    compilation = make("Compilation_create", doubler().handle)
    assert call("Execution_create", compilation, byref(c_void_p())) == BAD_STATE
    assert (
        call("Compilation_setPreference", compilation, 3)
        == call("Compilation_setTimeout", compilation, c_uint64(1))
        == BAD_DATA
    )
    assert call("Compilation_finish", compilation) == OK
    assert call("Compilation_setPreference", compilation, 0) == BAD_STATE
    execution = make("Execution_create", compilation)
    wrong = [
        (1, None, *memory_of(X)),
        (0, None, *memory_of(X[0])),
        (0, typed(INTS, (2, 2)), *memory_of(X)),
        (0, typed(TENSOR, (4, 1)), *memory_of(X)),
    ]
    assert {call("Execution_setInput", execution, *each) for each in wrong} == {BAD_DATA}
    assert call("Execution_setInput", execution, 0, None, None, c_size_t(16)) == NULL
    assert (
        call("Execution_compute", execution)
        == call("Execution_setMeasureTiming", execution, True)
        == BAD_DATA
    )
    assert call("Execution_compute", None) == call("Event_wait", None) == NULL
    assert call("_getDevice", 99, byref(c_void_p())) == BAD_DATA
