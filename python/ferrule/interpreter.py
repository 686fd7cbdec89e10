"""Takes the place of `ai_edge_litert.interpreter`, `tflite_runtime.interpreter` and `tf.lite`."""

import enum
import io
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NoReturn

from ferrule import _native
from ferrule._arrays import Array, ArrayLike, as_array
from ferrule._details import Details, StoredSignature, StoredTensor, tensor_details
from ferrule._errors import Error, FileError, InvalidInputError, UnsupportedError
from ferrule._model import CustomOperators, Model
from ferrule._program import CompileOptions

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]


class OpResolverType(enum.Enum):
    """`BUILTIN_REF` selects Ferrule's reference backend, and the others its cpu backend."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(
    library: str | os.PathLike[str], options: Mapping[str, object] | None = None
) -> NoReturn:
    """Refuse, with an error that is both a `ValueError` and an `OSError`.

    LiteRT raises one of the two for a delegate that it cannot load, so a script that then goes on
    without the delegate does so here too.
    """
    del options
    raise io.UnsupportedOperation(
        f"Ferrule cannot use LiteRT's delegates, such as {os.fspath(library)!r}; leave them out"
    )


class Interpreter:
    """Runs a .tflite file with the methods, dictionary keys and tensor indices of LiteRT's.

    Where LiteRT would return stale or uninitialised data, this raises. As in LiteRT, allocating and
    running fail with RuntimeError, and the rest with ValueError. It serves one thread at a time; a
    `Program` serves any number.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | bytearray | memoryview | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: enum.Enum = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        custom_operators: CustomOperators | None = None,
    ) -> None:
        """Load a model from its path or its content. It runs on one thread unless told otherwise.

        `experimental_preserve_all_tensors` lets `get_tensor` read intermediate tensors. The
        keywords that tune delegates have no effect. `custom_operators` are as in `ferrule.load`.
        """
        if experimental_delegates:
            raise ValueError("Ferrule cannot use LiteRT's delegates; leave them out")
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise ValueError(f"num_threads must be an int of 1 or more, not {num_threads!r}")
        # By value, so that LiteRT's own enum works too.
        resolver = OpResolverType(experimental_op_resolver_type.value)
        backend = "reference" if resolver is OpResolverType.BUILTIN_REF else "cpu"
        # It keeps the custom operators alive.
        self._model = _load(model_path, model_content, custom_operators)
        self._handle = _native.Interpreter(
            self._model._handle,
            CompileOptions(backend, num_threads or 1),
            bool(experimental_preserve_all_tensors),
        )
        signatures = (StoredSignature(*fields).sorted() for fields in self._handle.signatures())
        self._signatures = {signature.key: signature for signature in signatures}
        _, self._inputs, self._outputs = self._handle.ports(0)
        self._compresses_zero_points = experimental_compress_quantization_zero_points

    @property
    def experimental_compress_quantization_zero_points(self) -> bool:
        """Whether the details give a zero point once where all channels share it."""
        return self._compresses_zero_points

    def allocate_tensors(self) -> None:
        """Prepare to run. Call it before setting inputs, and again after resizing one."""
        self._allocate(0)

    def get_input_details(self) -> list[Details]:
        """The index, name, shape, type and quantization of each input."""
        return [self._details(0, index) for index in self._inputs]

    def get_output_details(self) -> list[Details]:
        """The index, name, shape, type and quantization of each output."""
        return [self._details(0, index) for index in self._outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        """The details of each tensor in the file. LiteRT lists its own scratch tensors too."""
        count, _, _ = self._handle.ports(subgraph_index)
        return [self._details(subgraph_index, index) for index in range(count)]

    def num_subgraphs(self) -> int:
        """How many graphs the file has."""
        return self._handle.graph_count()

    def resize_tensor_input(
        self, input_index: int, tensor_size: Sequence[int] | Array, strict: bool = False
    ) -> None:
        """Give an input another shape. With `strict`, only dimensions that are free may change."""
        shape = [int(dimension) for dimension in tensor_size]
        if min(shape, default=0) < 0:
            raise ValueError(f"tensor {input_index} cannot have the shape {shape}")
        try:
            self._handle.resize(0, int(input_index), shape, bool(strict))
        except InvalidInputError as error:
            raise RuntimeError(str(error)) from error

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copy `value` into an input or a variable, whose type and shape it must have."""
        self._handle.write(0, int(tensor_index), value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of a tensor. Raises ValueError unless its value follows from the inputs."""
        try:
            return self._handle.read(subgraph_index, int(tensor_index))
        except UnsupportedError as error:
            raise ValueError(
                f"{error} (experimental_preserve_all_tensors=True keeps all)"
            ) from error

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a writable view of an input, or a copy of any other tensor."""
        return partial(self._view, int(tensor_index))

    def invoke(self) -> None:
        """Run the model. Other Python threads run meanwhile."""
        try:
            self._handle.invoke(0)
        except Error as error:
            raise RuntimeError(str(error)) from error

    def reset_all_variables(self) -> None:
        """Put all state, resource variables included, back as it was before the first run."""
        self._handle.reset_variables()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of the "inputs" and "outputs" of each signature."""
        return {
            name: {"inputs": list(signature.inputs), "outputs": list(signature.outputs)}
            for name, signature in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """A function that runs a signature. The key may be left out when there is only one."""
        if signature_key is None and len(self._signatures) == 1:
            (signature_key,) = self._signatures
        if signature_key is None or signature_key not in self._signatures:
            raise ValueError(
                f"the signature key is {signature_key!r}; the model has {list(self._signatures)}"
            )
        return SignatureRunner(self, self._signatures[signature_key])

    def _details(self, graph: int, index: int) -> Details:
        return tensor_details(self._handle, graph, index, self._compresses_zero_points)

    def _allocate(self, graph: int) -> None:
        try:
            self._handle.allocate(graph)
        except Error as error:
            raise RuntimeError(str(error)) from error

    def _view(self, index: int) -> Array:
        """An input's own memory, or else a copy. A copy is read-only where a write might matter."""
        if (memory := self._handle.input_memory(0, index)) is not None:
            tensor = StoredTensor(*self._handle.describe(0, index))
            return memory.view(tensor.dtype).reshape(tensor.shape)
        array = self.get_tensor(index)
        array.flags.writeable = index in self._outputs
        return array


class SignatureRunner:
    """Runs one signature. The runners of an interpreter share its variables."""

    def __init__(self, interpreter: Interpreter, signature: StoredSignature) -> None:
        self._interpreter = interpreter
        self._signature = signature

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, Array]:
        """Resize the inputs to the arrays that are given, run, and return the outputs by name."""
        _, graph, tensors, outputs = self._signature
        if inputs.keys() != tensors.keys():
            raise ValueError(f"the signature takes {list(tensors)}, and was given {list(inputs)}")
        handle = self._interpreter._handle
        arrays = {tensors[name]: as_array(value) for name, value in inputs.items()}
        for index, array in arrays.items():
            handle.resize(graph, index, array.shape, False)
        self._interpreter._allocate(graph)
        for index, array in arrays.items():
            handle.write(graph, index, array)
        try:
            handle.invoke(graph)
        except Error as error:
            raise RuntimeError(str(error)) from error
        return {name: handle.read(graph, index) for name, index in outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        """The details of each input, by its name in the signature."""
        return self._details(self._signature.inputs)

    def get_output_details(self) -> dict[str, Details]:
        """The details of each output, by its name in the signature."""
        return self._details(self._signature.outputs)

    def _details(self, ports: dict[str, int]) -> dict[str, Details]:
        graph = self._signature.graph
        return {name: self._interpreter._details(graph, index) for name, index in ports.items()}


def _load(
    path: str | os.PathLike[str] | None,
    content: bytes | bytearray | memoryview | None,
    custom_operators: CustomOperators | None,
) -> Model:
    if path and content:
        raise ValueError("give model_path or model_content, not both")
    source = os.fsdecode(path) if path else content
    if not source:
        raise ValueError("give model_path or model_content")
    try:
        return Model(source, custom_operators)
    except FileError as error:
        raise ValueError(str(error)) from error
