import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, Self, TypeVar

import numpy as np

from ferrule import _native
from ferrule._arrays import Array
from ferrule._details import StoredSignature, StoredTensor
from ferrule._errors import Error
from ferrule._model import Model, Source
from ferrule.compiled_model._buffer import TensorBuffer
from ferrule.compiled_model._options import (
    Environment,
    HardwareAccelerator,
    Options,
    to_compile_options,
)

_T = TypeVar("_T")
# LiteRT's number for buffers in the processor's memory.
_HOST_MEMORY = 1


class CompiledModel:
    """Runs a .tflite file on the caller's buffers, with the methods of LiteRT's class.

    What fails raises RuntimeError. It serves one thread at a time.
    """

    def __init__(
        self,
        source: Source,
        hardware_accel: HardwareAccelerator | None,
        environment: Environment | None,
        options: Options | None,
    ) -> None:
        if options is not None and hardware_accel is not None:
            raise ValueError("give options or hardware_accel, not both")
        self.environment = environment or Environment()
        self._options = to_compile_options(
            options or Options(hardware_accel or HardwareAccelerator.CPU)
        )
        with _as_runtime_error():
            self._model: Model | None = Model(source)
            handle = _native.Interpreter(self._model._handle, self._options, False)
        self._handle: _native.Interpreter | None = handle
        self._signatures = [
            _in_graph_order(StoredSignature(*fields), handle)
            for fields in handle.signatures() or [handle.main_signature()]
        ]
        self._dtypes: dict[tuple[int, int], type] = {}

    @classmethod
    def from_file(
        cls,
        model_path: str | os.PathLike[str],
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> Self:
        """Load a model. It runs on one thread of the processor unless told otherwise."""
        return cls(model_path, hardware_accel, environment, options)

    @classmethod
    def from_buffer(
        cls,
        model_data: bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> Self:
        """`from_file`, for a copy of the file's bytes."""
        return cls(memoryview(model_data), hardware_accel, environment, options)

    def close(self) -> None:
        """Free the model."""
        self._model = self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of the "inputs" and "outputs" of each signature."""
        return {signature.key: _port_names(signature) for signature in self._signatures}

    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        """Its "key", "inputs" and "outputs"."""
        signature = self._signature_at(index)
        return {"key": signature.key, **_port_names(signature)}

    def get_num_signatures(self) -> int:
        """A file without signatures counts as having one."""
        return len(self._signatures)

    def get_signature_index(self, key: str) -> int:
        """The position of a signature, or -1."""
        return next((i for i, each in enumerate(self._signatures) if each.key == key), -1)

    def get_input_tensor_details(self, signature_key: str) -> dict[str, Any]:
        """The name, index, type and shape of each input, by its name in the signature."""
        _, graph, inputs, _ = self._signature_called(signature_key)
        return {name: self._details(graph, index) for name, index in inputs.items()}

    def get_output_tensor_details(self, signature_key: str) -> dict[str, Any]:
        """The same for each output, at the present shapes of the inputs."""
        _, graph, _, outputs = self._signature_called(signature_key)
        self._allocate(graph)
        return {name: self._details(graph, index) for name, index in outputs.items()}

    def get_input_buffer_requirements(
        self, input_index: int, signature_index: int = 0
    ) -> dict[str, Any]:
        """The "buffer_size" in bytes, and the "supported_types" of memory."""
        _, graph, inputs, _ = self._signature_at(signature_index)
        return self._requirements(graph, _item_at(list(inputs.values()), input_index, "input"))

    def get_output_buffer_requirements(
        self, output_index: int, signature_index: int = 0
    ) -> dict[str, Any]:
        """The same for an output."""
        _, graph, _, outputs = self._signature_at(signature_index)
        self._allocate(graph)
        return self._requirements(graph, _item_at(list(outputs.values()), output_index, "output"))

    def is_fully_accelerated(self) -> bool:
        """Whether the backend leaves no operator to another. It compiles the model to find out."""
        if self._model is None:
            raise RuntimeError("the model is closed")
        with _as_runtime_error():
            programs = (
                self._model.compile(self._options.backend, threads=1, signature=key)
                for key in self._model.signatures or [""]
            )
            return not any(program.fallback_ops for program in programs)

    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        """A buffer of zeros for an input."""
        _, graph, inputs, _ = self._signature_called(signature_key)
        return TensorBuffer(self._zeros(graph, _item_called(inputs, input_name, "input")))

    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        """A buffer for an output. It cannot be read until something fills it."""
        _, graph, _, outputs = self._signature_called(signature_key)
        self._allocate(graph)
        memory = self._zeros(graph, _item_called(outputs, output_name, "output"))
        return TensorBuffer(memory, is_filled=False)

    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        """A buffer for each input, in the order of `get_signature_list`."""
        key, _, inputs, _ = self._signature_at(signature_index)
        return [self.create_input_buffer_by_name(key, name) for name in inputs]

    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        """A buffer for each output, in the order of `get_signature_list`."""
        key, _, _, outputs = self._signature_at(signature_index)
        return [self.create_output_buffer_by_name(key, name) for name in outputs]

    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        """Give an input another shape. With `strict`, only dimensions that are free may change."""
        _, graph, inputs, _ = self._signature_at(signature_index)
        index = _item_at(list(inputs.values()), input_index, "input")
        with _as_runtime_error():
            self._open().resize(graph, index, list(dims), bool(strict))

    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        """`resize_input_tensor` by names. A name that is unknown raises ValueError."""
        position = self.get_signature_index(signature_key)
        if position < 0 or input_name not in self._signatures[position].inputs:
            raise ValueError(f"no signature {signature_key!r} has an input {input_name!r}")
        names = list(self._signatures[position].inputs)
        self.resize_input_tensor(names.index(input_name), dims, position, strict)

    def run_by_name(
        self,
        signature_key: str,
        input_map: Mapping[str, TensorBuffer],
        output_map: Mapping[str, TensorBuffer],
    ) -> None:
        """Run a signature. Each of its inputs and outputs needs a buffer."""
        signature = self._signature_called(signature_key)
        self._run(
            signature,
            [_item_called(input_map, name, "input buffer") for name in signature.inputs],
            [_item_called(output_map, name, "output buffer") for name in signature.outputs],
        )

    def run_by_index(
        self,
        signature_index: int,
        input_buffers: Sequence[TensorBuffer],
        output_buffers: Sequence[TensorBuffer],
    ) -> None:
        """`run_by_name`, with the buffers in the order of `get_signature_list`."""
        self._run(self._signature_at(signature_index), input_buffers, output_buffers)

    def _run(
        self,
        signature: StoredSignature,
        inputs: Sequence[TensorBuffer],
        outputs: Sequence[TensorBuffer],
    ) -> None:
        if (len(inputs), len(outputs)) != (len(signature.inputs), len(signature.outputs)):
            raise RuntimeError(
                f"the signature has {len(signature.inputs)} inputs and {len(signature.outputs)} "
                f"outputs, and was given {len(inputs)} and {len(outputs)} buffers"
            )
        graph = signature.graph
        results = list(zip(signature.outputs.values(), outputs, strict=True))
        # A tensor that is several ports lies in the first one's buffer, and is copied to the rest.
        arrays: dict[int, Array] = {}
        for index, buffer in (*zip(signature.inputs.values(), inputs, strict=True), *results):
            arrays.setdefault(index, buffer._memory(self._dtype(graph, index)))
        self._allocate(graph)
        for buffer in outputs:
            buffer._is_filled = False
        try:
            shapes = dict(zip(arrays, self._open().invoke_on(graph, arrays), strict=True))
        except Error as error:
            raise RuntimeError(str(error)) from error
        for index, buffer in results:
            if buffer._memory() is not arrays[index]:
                buffer.write(arrays[index][: prod(shapes[index])])
            buffer._shape, buffer._is_filled = shapes[index], True

    def _open(self) -> _native.Interpreter:
        if self._handle is None:
            raise RuntimeError("the model is closed")
        return self._handle

    def _allocate(self, graph: int) -> None:
        try:
            self._open().allocate(graph)
        except Error as error:
            raise RuntimeError(str(error)) from error

    def _signature_at(self, index: int) -> StoredSignature:
        return _item_at(self._signatures, index, "signature")

    def _signature_called(self, key: str) -> StoredSignature:
        return _item_called({each.key: each for each in self._signatures}, key, "signature")

    def _tensor(self, graph: int, index: int) -> StoredTensor:
        return StoredTensor(*self._open().describe(graph, index))

    def _dtype(self, graph: int, index: int) -> type:
        if (graph, index) not in self._dtypes:
            self._dtypes[graph, index] = self._tensor(graph, index).dtype
        return self._dtypes[graph, index]

    def _zeros(self, graph: int, index: int) -> Array:
        tensor = self._tensor(graph, index)
        return np.zeros(tensor.shape, tensor.dtype)

    def _details(self, graph: int, index: int) -> dict[str, Any]:
        tensor = self._tensor(graph, index)
        dtype = np.dtype(tensor.dtype).name
        return {"name": tensor.name, "index": index, "dtype": dtype, "shape": tensor.shape}

    def _requirements(self, graph: int, index: int) -> dict[str, Any]:
        tensor = self._tensor(graph, index)
        size = prod(tensor.shape) * np.dtype(tensor.dtype).itemsize
        return {"buffer_size": size, "supported_types": [_HOST_MEMORY]}


@contextmanager
def _as_runtime_error() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise RuntimeError(str(error)) from error


def _in_graph_order(signature: StoredSignature, handle: _native.Interpreter) -> StoredSignature:
    """LiteRT's CompiledModel numbers the ports as the graph does, and not as the signature."""
    _, inputs, outputs = handle.ports(signature.graph)
    return signature._replace(
        inputs=dict(sorted(signature.inputs.items(), key=lambda port: inputs.index(port[1]))),
        outputs=dict(sorted(signature.outputs.items(), key=lambda port: outputs.index(port[1]))),
    )


def _port_names(signature: StoredSignature) -> dict[str, list[str]]:
    return {"inputs": list(signature.inputs), "outputs": list(signature.outputs)}


def _item_at(items: Sequence[_T], index: int, kind: str) -> _T:
    if not 0 <= index < len(items):
        raise RuntimeError(f"there is no {kind} {index}: there are {len(items)}")
    return items[index]


def _item_called(items: Mapping[str, _T], name: str, kind: str) -> _T:
    if name not in items:
        raise RuntimeError(f"there is no {kind} called {name!r}: there are {list(items)}")
    return items[name]
