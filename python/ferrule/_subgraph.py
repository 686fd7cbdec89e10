"""The state of one of a file's graphs, which an Interpreter and its signature runners share."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from ferrule._arrays import Array, ArrayLike, as_array
from ferrule._details import RESOURCE, Details, StoredGraph
from ferrule._errors import Error
from ferrule._program import Execution, Program, Shapes
from ferrule._specs import make_spec


class Subgraph:
    """Tensors go by the file's numbers. Runs read the inputs in place, from `_buffers`.

    As in LiteRT, allocating and running fail with RuntimeError, and the rest with ValueError.
    """

    def __init__(
        self, stored: StoredGraph, compile_for: Callable[[Shapes], Program], keep_all: bool
    ) -> None:
        self.stored = stored
        self.execution: Execution | None = None
        self._compile_for = compile_for
        self._keep_all = keep_all
        self._first_program: Program | None = None
        self._shapes = {index: tuple(stored.tensors[index].shape) for index in stored.inputs}
        self._is_allocated = False
        self._operator_count = 0
        self._buffers: dict[int, Array] = {}
        self._positions: dict[int, int] = {}
        self._unset: set[int] = set()
        self._unset_in_last_run: set[int] = set()
        self._readable: set[int] = set()
        self._last_read: Array | None = None

    def details(self, index: int) -> Details:
        return self.stored.tensors[index].details(index, self._shape_of(index))

    def resize(self, index: int, shape: Sequence[int], strict: bool) -> None:
        self._check_input(index, "resized")
        tensor = self.stored.tensors[index]
        new = tuple(int(dimension) for dimension in shape)
        signature = tensor.shape_signature or list(self._shapes[index])
        if min(new, default=0) < 0:
            raise ValueError(f"{self._describe(index)} cannot have the shape {list(new)}")
        if strict and not _fits(new, signature):
            raise RuntimeError(
                f"{self._describe(index)} cannot be resized to {list(new)}: with strict=True, only "
                f"the dimensions that are -1 in {signature} may change"
            )
        if new != self._shapes[index]:
            self._shapes[index] = new
            self._is_allocated = False

    def allocate(self, names: dict[int, str], variables_of: Execution | None) -> None:
        """`names` are those by which the program knows its inputs."""
        if self._is_allocated:
            return
        try:
            execution = self._program(names).start(keep_all=self._keep_all)
            if variables_of is not None:
                execution.share_variables(variables_of)
            # As in LiteRT, a resize clears recurrent state and leaves resource variables alone.
            if self.execution and any(tensor.is_variable for tensor in self.stored.tensors):
                execution.reset_variables()
            self._bind_inputs(execution)
        except Error as error:
            raise RuntimeError(str(error)) from error
        self.execution = execution
        self._operator_count = execution.program.operator_count
        self._is_allocated = True

    def set(self, index: int, value: ArrayLike) -> None:
        if index not in self._shapes:
            self._check_input(index, "set")
        execution = self._allocated(ValueError)
        array = value if type(value) is np.ndarray else as_array(value)
        buffer = self._buffers[index]
        if array.dtype != buffer.dtype or array.shape != buffer.shape:
            remedy = "convert it" if array.shape == buffer.shape else "see resize_tensor_input()"
            raise ValueError(
                f"{self._describe(index)} is {buffer.dtype}{list(buffer.shape)}, and was given "
                f"{array.dtype}{list(array.shape)}; {remedy}"
            )
        # Binding rewinds, which outdates the results. A script that feeds outputs back as state,
        # one by one, has yet to read the others.
        if value is not self._last_read:
            execution._handle.bind_input(self._positions[index], buffer)
        buffer[...] = array
        self._unset.discard(index)

    def view(self, index: int) -> Array:
        """An input's own memory, or else a copy. A copy is read-only where a write might matter."""
        self._allocated(ValueError)
        if index in self._buffers:
            self._unset.discard(index)
            return self._buffers[index].view()
        array = self.get(index)
        array.flags.writeable = index in self.stored.outputs
        return array

    def get(self, index: int) -> Array:
        if index not in self._readable:
            self._check_readable(index)
        execution = self._allocated(ValueError)
        unset = self._unset & {index} if index in self._buffers else self._unset_in_last_run
        if unset:
            raise ValueError(
                f"{self._describe(index)} has no meaningful value: the input "
                f"{self._describe(min(unset))} was never set"
            )
        if index in self._buffers:
            return self._buffers[index].copy()
        try:
            self._last_read = execution._handle.fetch(index)
        except Error as error:
            if execution.position < execution.program.operator_count:
                raise ValueError(f"{error}; call invoke() first") from error
            remedy = "" if self._keep_all else " (experimental_preserve_all_tensors=True keeps all)"
            raise ValueError(f"{error}{remedy}") from error
        return self._last_read

    def invoke(self) -> None:
        execution = self._allocated(RuntimeError)
        self._last_read = None
        self._unset_in_last_run = self._unset.copy()
        try:
            execution._handle.run_from(0, self._operator_count)
        except Error as error:
            raise RuntimeError(str(error)) from error

    def _program(self, names: dict[int, str]) -> Program:
        """Compiles once. Later shapes share the packed weights of the first."""
        if self._first_program is None:
            known = {index: tuple(self.stored.tensors[index].shape) for index in names}
        else:
            known = {spec.id: spec.shape for spec in self._first_program.inputs}
        changed = {names[i]: self._shapes[i] for i in names if self._shapes[i] != known[i]}
        if self._first_program is None:
            self._first_program = self._compile_for(changed)
            return self._first_program
        return self._first_program.resized(changed) if changed else self._first_program

    def _bind_inputs(self, execution: Execution) -> None:
        for position, spec in enumerate(execution.program.inputs):
            if spec.id not in self._buffers or self._buffers[spec.id].shape != spec.shape:
                self._buffers[spec.id] = np.zeros(spec.shape, spec.dtype)
                self._unset.add(spec.id)
            self._positions[spec.id] = position
            self._shapes[spec.id] = spec.shape
            execution._handle.bind_input(position, self._buffers[spec.id])

    def _shape_of(self, index: int) -> Sequence[int]:
        if index in self._shapes:
            return self._shapes[index]
        tensor = self.stored.tensors[index]
        if self.execution is not None and tensor.type != RESOURCE:
            with suppress(Error):  # A dynamic tensor has a shape only while it has a value.
                spec = make_spec(self.execution._handle.describe(index))
                return self.execution.fetch(spec).shape if spec.is_dynamic else spec.shape
        return tensor.shape

    def _allocated(self, error: type[Exception]) -> Execution:
        if self.execution is None or not self._is_allocated:
            raise error("call allocate_tensors() first, and again after resize_tensor_input()")
        return self.execution

    def _describe(self, index: int) -> str:
        return f"tensor {index} ({self.stored.tensors[index].name!r})"

    def _check_index(self, index: int) -> None:
        if not 0 <= index < len(self.stored.tensors):
            raise ValueError(
                f"there is no tensor {index}: the graph has {len(self.stored.tensors)}"
            )

    def _check_readable(self, index: int) -> None:
        self._check_index(index)
        if self.stored.tensors[index].is_variable or self.stored.tensors[index].type == RESOURCE:
            raise ValueError(f"{self._describe(index)} is a variable, which only operators read")
        self._readable.add(index)

    def _check_input(self, index: int, verb: str) -> None:
        self._check_index(index)
        if index not in self._shapes:
            raise ValueError(
                f"{self._describe(index)} cannot be {verb}: the inputs are {self.stored.inputs}"
            )


def _fits(shape: Sequence[int], signature: Sequence[int]) -> bool:
    pairs = zip(shape, signature, strict=False)
    return len(shape) == len(signature) and all(
        fixed in (-1, dimension) for dimension, fixed in pairs
    )
