"""Takes the place of `ai_edge_litert.interpreter`, `tflite_runtime.interpreter` and `tf.lite`."""

import enum
import os
from collections.abc import Callable, Sequence
from functools import partial

from ferrule._arrays import Array, ArrayLike, as_array
from ferrule._details import Details, StoredSignature, read_tflite
from ferrule._errors import FileError
from ferrule._model import CustomOperators, Model
from ferrule._program import Execution, Program, Shapes
from ferrule._subgraph import Subgraph

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner"]


class OpResolverType(enum.Enum):
    """`BUILTIN_REF` selects Ferrule's reference backend, and the others its cpu backend."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Interpreter:
    """Runs a .tflite file with the methods, dictionary keys and tensor indices of LiteRT's.

    Where LiteRT would return stale or uninitialised data, this raises. It serves one thread at a
    time; a `Program` serves any number.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | bytearray | memoryview | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: enum.Enum = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        *,
        custom_operators: CustomOperators | None = None,
    ) -> None:
        """Load a model from its path or its content. It runs on one thread unless told otherwise.

        `experimental_preserve_all_tensors` lets `get_tensor` read intermediate tensors.
        `custom_operators` are as in `ferrule.load`.
        """
        if experimental_delegates:
            raise ValueError("Ferrule cannot use LiteRT's delegates; leave them out")
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise ValueError(f"num_threads must be an int of 1 or more, not {num_threads!r}")
        # By value, so that LiteRT's own enum works too.
        resolver = OpResolverType(experimental_op_resolver_type.value)
        backend = "reference" if resolver is OpResolverType.BUILTIN_REF else "cpu"
        model = _load(model_path, model_content, custom_operators)
        graphs, self._signatures = read_tflite(model)

        # The main graph runs as it is, and any other through the first signature that leads to it.
        self._entries = {
            signature.graph: name for name, signature in reversed(self._signatures.items())
        } | {0: ""}
        compile_graph = partial(_compile, model, backend, num_threads or 1)
        self._graphs = [
            Subgraph(
                stored,
                partial(compile_graph, self._entries.get(index)),
                experimental_preserve_all_tensors,
            )
            for index, stored in enumerate(graphs)
        ]
        self._main = self._graphs[0]

    def allocate_tensors(self) -> None:
        """Prepare to run. Call it before setting inputs, and again after resizing one."""
        self._allocate(0)

    def get_input_details(self) -> list[Details]:
        """The index, name, shape, type and quantization of each input."""
        return [self._main.details(index) for index in self._main.stored.inputs]

    def get_output_details(self) -> list[Details]:
        """The index, name, shape, type and quantization of each output."""
        return [self._main.details(index) for index in self._main.stored.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        """The details of each tensor in the file. LiteRT lists its own scratch tensors too."""
        graph = self._graph(subgraph_index)
        return [graph.details(index) for index in range(len(graph.stored.tensors))]

    def num_subgraphs(self) -> int:
        """How many graphs the file has."""
        return len(self._graphs)

    def resize_tensor_input(
        self, input_index: int, tensor_size: Sequence[int] | Array, strict: bool = False
    ) -> None:
        """Give an input another shape. With `strict`, only dimensions that are free may change."""
        self._main.resize(int(input_index), list(tensor_size), strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copy `value`, which must have exactly the input's type and shape, into an input."""
        self._main.set(int(tensor_index), value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of a tensor. Raises ValueError unless its value follows from the inputs."""
        graph = self._graph(subgraph_index) if subgraph_index else self._main
        return graph.get(int(tensor_index))

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a writable view of an input, or a copy of any other tensor."""
        return partial(self._main.view, int(tensor_index))

    def invoke(self) -> None:
        """Run the model. Other Python threads run meanwhile."""
        self._main.invoke()

    def reset_all_variables(self) -> None:
        """Put all state, resource variables included, back as it was before the first run."""
        if execution := self._any_execution():
            execution.reset_variables()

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

    def _graph(self, index: int) -> Subgraph:
        if not 0 <= index < len(self._graphs):
            raise ValueError(f"there is no subgraph {index}: the model has {len(self._graphs)}")
        return self._graphs[index]

    def _any_execution(self) -> Execution | None:
        """Any graph's execution. All share their variables, so it does not matter which."""
        return next((graph.execution for graph in self._graphs if graph.execution), None)

    def _allocate(self, index: int) -> None:
        graph = self._graphs[index]
        if entry := self._entries[index]:
            names = {tensor: name for name, tensor in self._signatures[entry].inputs.items()}
        else:
            names = _input_names(graph)
        graph.allocate(names, self._any_execution())


class SignatureRunner:
    """Runs one signature. The runners of an interpreter share its variables."""

    def __init__(self, interpreter: Interpreter, signature: StoredSignature) -> None:
        self._interpreter = interpreter
        self._signature = signature
        self._graph = interpreter._graphs[signature.graph]

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, Array]:
        """Resize the inputs to the arrays that are given, run, and return the outputs by name."""
        tensors = self._signature.inputs
        if inputs.keys() != tensors.keys():
            raise ValueError(f"the signature takes {list(tensors)}, and was given {list(inputs)}")
        arrays = {tensors[name]: as_array(value) for name, value in inputs.items()}
        for index, array in arrays.items():
            self._graph.resize(index, array.shape, strict=False)
        self._interpreter._allocate(self._signature.graph)
        for index, array in arrays.items():
            self._graph.set(index, array)
        self._graph.invoke()
        return {name: self._graph.get(index) for name, index in self._signature.outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        """The details of each input, by its name in the signature."""
        return {name: self._graph.details(i) for name, i in self._signature.inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        """The details of each output, by its name in the signature."""
        return {name: self._graph.details(i) for name, i in self._signature.outputs.items()}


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


def _compile(
    model: Model, backend: str, threads: int, signature: str | None, shapes: Shapes
) -> Program:
    return model.compile(backend, threads=threads, signature=signature, shapes=shapes)


def _input_names(graph: Subgraph) -> dict[int, str]:
    """Inputs whose names do not tell them apart, as in a stripped file, go by position."""
    inputs = graph.stored.inputs
    names = [graph.stored.tensors[index].name for index in inputs]
    return {
        index: name if names.count(name) == 1 else str(position)
        for position, (index, name) in enumerate(zip(inputs, names, strict=True))
    }
