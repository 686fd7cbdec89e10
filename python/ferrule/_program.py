"""Compiled models, and runs of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias

from ferrule import _native
from ferrule._arrays import Array, ArrayLike
from ferrule._errors import InvalidArgumentError, InvalidInputError
from ferrule._specs import TensorRef, TensorSpec, make_spec, native_reference, position_of
from ferrule._values import Value, from_tensor, is_optional, is_plain, to_tensor

if TYPE_CHECKING:
    from ferrule._model import Model

Shapes: TypeAlias = Mapping[str, Sequence[int]]
State: TypeAlias = Literal["keep", "reset"]
Inputs: TypeAlias = Sequence[ArrayLike] | Mapping[str, ArrayLike] | Array


@dataclass(frozen=True)
class CompileOptions:
    """C++'s CompileOptions, and `state`. The native module reads the fields by name."""

    backend: str = "cpu"
    threads: int = 0
    isa: str = ""
    signature: str = ""
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    state: State | None = None
    optimize: bool = True
    fallback: bool = True
    max_memory: int = 0
    max_iterations: int = 10_000_000
    assign: tuple[tuple[str, str], ...] = ()
    device: str = ""
    precision: str = "fp32"
    keep_fp32: tuple[str, ...] = ()
    cache_dir: bytes = b""
    seed: int | None = None
    backend_options: tuple[tuple[str, str], ...] = ()


class Program:
    """A model compiled for a backend, as `Model.compile` returns it. Any thread may call it.

    A pickle of it holds the model and the options, and is compiled again where it is loaded. It
    holds no state.
    """

    def __init__(
        self, model: Model, options: CompileOptions, handle: _native.Program | None = None
    ) -> None:
        self._model = model
        self._options = options
        self._handle = handle or model._handle.compile(options)
        self._inputs = tuple(map(make_spec, self._handle.inputs()))
        self._outputs = tuple(map(make_spec, self._handle.outputs()))
        self._names = dict.fromkeys(spec.name for spec in self._inputs).keys()
        self._is_plain = all(map(is_plain, self._inputs + self._outputs))
        self._with_overrides: dict[frozenset[str], Program] = {}
        # pop() and append() are atomic, so there is no lock for a fork to leave held.
        self._idle: list[_native.Execution] = []
        self._carries_state = model.has_state and options.state != "reset"
        self._stream: _native.Execution | None = None
        self._goes_on: _native.Execution | None = None  # `_stream`, if it keeps its state.
        self._has_run = False

    def __call__(self, /, *inputs: Value, **named: Value) -> list[Value]:
        """Run the model, and return its outputs as new arrays, in the order of `outputs`.

        Inputs go by position or by name. Each must have exactly the input's type, and its shape
        apart from the axes that the file leaves free. Nothing may write to them during the call.

        If the model `has_state`, the `state` given to `compile` says where a second call starts.
        Its `default_inputs` may be given by name. A port's `type` says where a value is no array.
        """
        if not inputs and len(named) == len(self._inputs) and named.keys() == self._names:
            inputs = tuple(map(named.__getitem__, self._names))  # Several microseconds quicker.
        elif named or len(inputs) != len(self._inputs):
            if overrides := [
                spec.name for spec in self._model.default_inputs if spec.name in named
            ]:
                return self.overriding(overrides)(*inputs, **named)
            inputs = _in_order(inputs, named, self._inputs)
        if self._goes_on is not None:
            return self._goes_on.call(inputs, True)
        if self._carries_state:
            return self._call_with_state(inputs)
        if not self._is_plain:
            inputs = tuple(map(to_tensor, inputs, self._inputs))
        try:
            execution = self._idle.pop()
        except IndexError:
            execution = _native.Execution(self._handle, [], False, {})
        outputs = execution.call(inputs, False)
        self._idle.append(execution)
        return outputs if self._is_plain else list(map(from_tensor, outputs, self._outputs))

    def _call_with_state(self, inputs: tuple[ArrayLike, ...]) -> list[Array]:
        keeps = self._options.state == "keep"
        if self._has_run and not keeps:
            raise InvalidArgumentError(
                "this model carries state from one run to the next, so say what a second call"
                ' means: compile it with state="keep" to go on from the call before, as for a'
                ' stream, or with state="reset" to start each call afresh'
            )
        if self._stream is None:
            self._stream = _native.Execution(self._handle, [], False, {})
            self._goes_on = self._stream if keeps else None
        outputs = self._stream.call(inputs, keeps)
        self._has_run = True
        return outputs

    def reset_variables(self) -> None:
        """Make the next call start as the first did."""
        if self._stream is not None:
            self._stream.reset_variables()
        self._has_run = False

    def release_memory(self) -> None:
        """Give back the memory that the largest calls so far have left for later ones."""
        with suppress(IndexError):  # Another thread may take the last one.
            while True:
                self._idle.pop().release_memory()
        if self._stream is not None:
            self._stream.release_memory()

    def start(
        self,
        /,
        *inputs: ArrayLike,
        keep: Iterable[TensorRef] = (),
        keep_all: bool = False,
        carry: Mapping[str, str] | None = None,
        **named: ArrayLike,
    ) -> Execution:
        """Make an execution, with copies of all the inputs or with none, that has not run yet.

        `keep` names tensors to fetch after a run, and `keep_all` keeps every operator's outputs.
        Keeping a tensor prevents fusion across it and reuse of its memory.

        `carry` maps outputs to the inputs that they become in the next run, as a decoder's cache
        does. They move over, without a copy, when an input is next set or a run starts.
        """
        execution = Execution(
            self, [keep] if isinstance(keep, str) else keep, keep_all, carry or {}
        )
        if inputs or named:
            execution._set_inputs(inputs, named)
        return execution

    def resized(self, shapes: Shapes) -> Program:
        """The program for other shapes of some inputs, by name. It shares weights and threads.

        Raises, naming the operator, when the model cannot take those shapes.
        """
        changed = {name: tuple(shape) for name, shape in shapes.items()}
        options = replace(self._options, shapes=self._options.shapes | changed)
        return Program(self._model, options, self._handle.resized(changed))

    def overriding(self, names: Iterable[str]) -> Program:
        """The program in which these `default_inputs` of the model follow the other inputs.

        It is compiled once for each set of names, and has weights of its own.
        """
        key = frozenset(names)
        if key not in self._with_overrides:
            self._with_overrides[key] = Program(self._model.overriding(key), self._options)
        return self._with_overrides[key]

    @property
    def model(self) -> Model:
        """The model that it was compiled from."""
        return self._model

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        """What a call takes."""
        return self._inputs

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        """What a call returns."""
        return self._outputs

    @property
    def operator_count(self) -> int:
        """How many operators the file gives the graph that it runs."""
        return self._handle.operator_count()

    @property
    def backend(self) -> str:
        """The backend in use."""
        return self._options.backend

    @property
    def threads(self) -> int:
        """How many threads one run may use."""
        return self._handle.threads()

    @property
    def isa(self) -> str:
        """The instruction set in use, or the name of the GPU."""
        return self._handle.isa()

    @property
    def fallback_ops(self) -> list[int]:
        """The operators that run on another backend than the program's own."""
        return self._handle.fallback_ops()

    @property
    def weight_bytes(self) -> int:
        """Bytes of constants that a run reads, as the backend stores them."""
        return self._handle.weight_bytes()

    @property
    def arena_bytes(self) -> int:
        """Bytes that each execution needs for the tensors between inputs and outputs."""
        return self._handle.arena_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self._model, self._options)

    def __repr__(self) -> str:
        return f"<ferrule.Program on {self.backend}, {self.isa}, threads={self.threads}>"


class Execution:
    """The tensors, variables and position of one run, as `Program.start` returns it.

    Operators are numbered as in the model file, and ranges are half-open. A tensor that is read is
    a copy, and is either right or refused. A second thread that uses it during a run is refused.
    """

    def __init__(
        self, program: Program, keep: Iterable[TensorRef], keep_all: bool, carry: Mapping[str, str]
    ) -> None:
        self._program = program
        references = [native_reference(tensor) for tensor in keep]
        self._handle = _native.Execution(program._handle, references, bool(keep_all), dict(carry))

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> list[Array]:
        """Set all the inputs and `run`. Variables keep the values that the run before left."""
        program = self._program
        if program._is_plain and not named and len(inputs) == len(program._inputs):
            return self._handle.run_on_copies(inputs)  # Several microseconds quicker.
        self._set_inputs(inputs, named)
        return self.run()

    @property
    def program(self) -> Program:
        """The program that it runs."""
        return self._program

    @property
    def position(self) -> int:
        """The number of the next operator to run."""
        return self._handle.position()

    @property
    def carry_stop(self) -> int:
        """The first stop at which the carried outputs are computed and their inputs done with."""
        return self._handle.carry_stop()

    def set_input(self, port: int | str, value: ArrayLike) -> None:
        """Copy an input, given by position or by name, and rewind to operator 0."""
        specs = self._program.inputs
        position = position_of(port, specs, "input")
        self._handle.set_input(
            position, to_tensor(value, specs[position]) if position in range(len(specs)) else value
        )

    def run(self) -> list[Array]:
        """Run every operator, and return the outputs."""
        return self.run_from(0)

    def run_to(self, stop: int) -> None:
        """Stop when operators [0, stop) have run and no later one.

        It goes on from `position` when that is not past `stop`, and starts again otherwise.
        """
        self._handle.run_to(stop)

    def run_from(self, start: int, stop: int | None = None) -> list[Array]:
        """Run operators [start, stop), or to the end. Return the outputs there, else no arrays.

        What they need from earlier operators must be left by a stop at `start`, or be fed.
        """
        end = self._program.operator_count
        self._handle.run_from(start, end if stop is None else stop)
        outputs = self._handle.outputs() if stop in (None, end) else []
        return list(map(from_tensor, outputs, self._program.outputs))

    def step(self) -> bool:
        """Run the operator at `position`. At the end, do nothing and return False."""
        return self._handle.step()

    def output(self, port: int | str) -> Value:
        """An output, by position or by name. Its operator must have run since inputs were set."""
        position = position_of(port, self._program.outputs, "output")
        return from_tensor(self._handle.output(position), self._program.outputs[position])

    def fetch(self, tensor: TensorRef) -> Array:
        """An input, an output, a constant, a kept tensor, or one that later operators need."""
        return self._handle.fetch(native_reference(tensor))

    def feed(self, tensor: TensorRef, value: ArrayLike) -> None:
        """Replace a tensor for the operators that are yet to run."""
        self._handle.feed(native_reference(tensor), value)

    def describe(self, tensor: TensorRef) -> TensorSpec:
        """The name, type, shape and quantization of any tensor."""
        return make_spec(self._handle.describe(native_reference(tensor)))

    def live_tensors(self, stop: int) -> list[TensorSpec]:
        """What `run_from(stop)` needs: the inputs and earlier results that are still to be read."""
        return [make_spec(fields) for fields in self._handle.live_tensors(stop)]

    def cancel(self) -> None:
        """From any thread, make the run in progress, or else the next, raise `CancelledError`."""
        self._handle.cancel()

    def reset_variables(self) -> None:
        """Put variables, such as the state of an LSTM, back as they were before the first run."""
        self._handle.reset_variables()

    def release_memory(self) -> None:
        """Give back the memory of the largest run. Variables and readable tensors stay."""
        self._handle.release_memory()

    def share_variables(self, other: Execution) -> None:
        """From now on use the variables of `other`, an execution of the same `Model`."""
        self._handle.share_variables(other._handle)

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Execution cannot be pickled or copied; pickle its Program")

    def _set_inputs(self, inputs: Sequence[ArrayLike], named: Mapping[str, ArrayLike]) -> None:
        for position, value in enumerate(_in_order(inputs, named, self._program.inputs)):
            self.set_input(position, value)


def input_list(inputs: Inputs | None, specs: Sequence[TensorSpec]) -> list[ArrayLike]:
    """The inputs of `bench` and `diff`. A lone array is the only input, and not a list of rows."""
    if inputs is None:
        return []
    if isinstance(inputs, Mapping):
        values = _in_order((), inputs, specs)
    else:
        values = _in_order(inputs if isinstance(inputs, Sequence) else [inputs], {}, specs)
    return list(map(to_tensor, values, specs))


def _in_order(
    inputs: Sequence[ArrayLike], named: Mapping[str, ArrayLike], specs: Sequence[TensorSpec]
) -> tuple[ArrayLike, ...]:
    given: dict[int, Value] = dict(enumerate(inputs))
    positions = {spec.name: i for i, spec in reversed(list(enumerate(specs)))} if named else {}
    for name, value in named.items():
        position = positions[name] if name in positions else position_of(name, specs, "input")
        if position in given:
            raise InvalidInputError(f"the input {name!r} was given by position and by name")
        given[position] = value
    given = {i: None for i, spec in enumerate(specs) if is_optional(spec)} | given
    if len(given) != len(specs):
        names = [spec.name for spec in specs]
        raise InvalidInputError(f"the model's inputs are {names}, and it was given {len(given)}")
    return tuple(given[position] for position in range(len(given)))
