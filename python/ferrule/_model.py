"""Loading and compiling."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from ferrule import _native
from ferrule._arrays import Array, ArrayLike
from ferrule._errors import InvalidArgumentError
from ferrule._program import CompileOptions, Program, Shapes, State
from ferrule._specs import TensorSpec, make_spec

Compute: TypeAlias = Callable[[list[Array], bytes], Sequence[ArrayLike]]
Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
Operators: TypeAlias = str | int | range


class CustomOperator(NamedTuple):
    """An operator of the application's own. What its functions raise reaches the caller.

    Both also get the bytes that the file stores with each use of it, usually a FlexBuffer.
    """

    compute: Compute
    """From the inputs to a list of outputs, of the types that the file declares."""
    output_shapes: Callable[[list[tuple[int, ...]], bytes], Sequence[Sequence[int]]] | None = None
    """From the inputs' shapes to the outputs'. Without it, those are known only during a run."""


CustomOperators: TypeAlias = Mapping[str, CustomOperator | Compute]


class Provenance(NamedTuple):
    """What an ONNX file says of itself."""

    producer: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int | None


class Model:
    """A validated graph with its weights, as `load` returns it. It never changes.

    A pickle of it holds the file's bytes and the custom operators.
    """

    def __init__(
        self,
        source: Source,
        custom_operators: CustomOperators | None = None,
        run_from_mapping: bool = False,
    ) -> None:
        # The native model only borrows these, so whatever can run it must keep this object.
        self._custom_operators = {
            name: _as_custom_operator(name, custom)
            for name, custom in (custom_operators or {}).items()
        }
        self._run_from_mapping = bool(run_from_mapping)
        self._overrides: frozenset[str] = frozenset()
        if isinstance(source, bytes | bytearray | memoryview):
            self._handle = _native.Model.load_bytes(source, self._custom_operators)
        else:
            self._handle = _native.Model.load_file(
                os.fsencode(source), self._custom_operators, self._run_from_mapping
            )

    @cached_property
    def inputs(self) -> tuple[TensorSpec, ...]:
        """The inputs of the main graph."""
        return tuple(map(make_spec, self._handle.inputs()))

    @cached_property
    def outputs(self) -> tuple[TensorSpec, ...]:
        """The outputs of the main graph."""
        return tuple(map(make_spec, self._handle.outputs()))

    @cached_property
    def default_inputs(self) -> tuple[TensorSpec, ...]:
        """The inputs for which an ONNX file has a value. They are not among `inputs`."""
        return tuple(map(make_spec, self._handle.default_inputs()))

    def overriding(self, names: Iterable[str]) -> "Model":
        """The model in which these `default_inputs` follow the other inputs."""
        model = Model.__new__(Model)
        model._custom_operators = self._custom_operators
        model._run_from_mapping = self._run_from_mapping
        model._overrides = self._overrides.union(names)
        model._handle = self._handle.with_overrides(
            list(model._overrides), self._custom_operators, self._run_from_mapping
        )
        return model

    @property
    def operators(self) -> list[str]:
        """The type of each operator of the main graph, as the file names it."""
        return self._handle.operators()

    @property
    def signatures(self) -> list[str]:
        """The names that `compile` takes as its `signature`."""
        return self._handle.signatures()

    @property
    def metadata(self) -> dict[str, str]:
        """The texts that the file stores by key, which are ONNX's `metadata_props`."""
        return self._handle.metadata()

    @property
    def provenance(self) -> Provenance:
        """The producer, version and descriptions that an ONNX file gives."""
        return Provenance(*self._handle.provenance())

    @cached_property
    def has_state(self) -> bool:
        """Whether a run leaves values, such as the state of an LSTM, that the next run reads."""
        return self._handle.has_state()

    def compile(
        self,
        backend: str | os.PathLike[str] = "cpu",
        *,
        backend_options: Mapping[str, object] | None = None,
        threads: int | None = None,
        isa: str | None = None,
        signature: str | None = None,
        shapes: Shapes | None = None,
        state: State | None = None,
        optimize: bool = True,
        fallback: bool = True,
        max_memory: int | None = None,
        max_iterations: int = CompileOptions.max_iterations,
        assign: Mapping[Any, str | os.PathLike[str]] | None = None,
        device: int | str | None = None,
        precision: Literal["fp32", "fp16"] = "fp32",
        keep_fp32: Operators | Iterable[Operators] = (),
        cache_dir: str | os.PathLike[str] | None = None,
        seed: int | None = None,
    ) -> Program:
        """Prepare the model to run.

        Args:
            backend: One of `devices().backends`, or the path of a backend's library.
            backend_options: For a backend from a library, which gets each value as text.
            threads: By default, the processors that affinity and quota allow.
            isa: One of `devices().isas`; by default the best.
            signature: One of `signatures`, to run in place of the main graph. The inputs and
                outputs then have its names and order.
            shapes: Input shapes to use in place of the file's, by input name.
            state: What a call of the program does in a model that `has_state`: "keep" goes on from
                the call before, as for a stream, and "reset" starts afresh. Without it, a second
                call is refused.
            optimize: False runs each operator as a step of its own, in memory of its own.
            fallback: False refuses operators that the backend lacks, which otherwise run on the
                next of "cpu" and "reference" that has them.
            max_memory: The most bytes that the computed and packed constants, or the tensors of
                one execution, may take.
            max_iterations: The most iterations that the model's loops may take in one run.
            assign: From operators to the backend that is to run them. Name them by a type as the
                file spells it, by a number or by a `range`. The last entry for an operator holds.
            device: A position in `devices().gpus`, or a part of a name; by default a real GPU.
            precision: How a GPU stores floats. It adds up in float32 either way.
            keep_fp32: Operators, named as for `assign`, whose results stay float32.
            cache_dir: A folder in which to keep compiled GPU pipelines between starts.
            seed: Makes random operators repeatable: the n-th run always draws the same numbers.
        """
        if state not in (None, "keep", "reset"):
            raise InvalidArgumentError(f'state must be "keep" or "reset", not {state!r}')
        kept = (
            keep_fp32
            if isinstance(keep_fp32, Iterable) and not isinstance(keep_fp32, str)
            else [keep_fp32]
        )
        options = CompileOptions(
            backend=_backend_name(backend),
            backend_options=tuple(
                (key, str(value)) for key, value in (backend_options or {}).items()
            ),
            threads=threads or 0,
            isa=isa or "",
            signature=signature or "",
            shapes={name: tuple(shape) for name, shape in (shapes or {}).items()},
            state=state,
            optimize=bool(optimize),
            fallback=bool(fallback),
            max_memory=max_memory or 0,
            max_iterations=max_iterations,
            assign=tuple(
                (_selector(ops), _backend_name(name)) for ops, name in (assign or {}).items()
            ),
            device="" if device is None else str(device),
            precision=precision,
            keep_fp32=tuple(map(_selector, kept)),
            cache_dir=os.fsencode(cache_dir or ""),
            seed=None if seed is None else operator.index(seed) % 2**64,
        )
        return Program(self, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._handle.content(), self._custom_operators, self._overrides)

    def __repr__(self) -> str:
        return f"<ferrule.Model of {len(self.operators)} operators>"


def load(
    source: Source,
    *,
    custom_operators: CustomOperators | None = None,
    run_from_mapping: bool = False,
) -> Model:
    """Read a model from a path or from bytes.

    If the file is overwritten later, compiled programs go on working, and what would have to read
    it again raises `FileError`. With `run_from_mapping`, weights that are rarely read take no
    memory, and the file must not be changed in place. Bytes are copied.
    `custom_operators` go by the names that the file gives them; a bare function is a `compute`.

    Raises:
        FileError: The file cannot be read.
        InvalidModelError: It is damaged, or is no model.
        UnsupportedError: It has operators that Ferrule cannot run. The message lists them all.
    """
    return Model(source, custom_operators, run_from_mapping)


def _restore(content: bytes, custom_operators: CustomOperators, overrides: frozenset[str]) -> Model:
    model = Model(content, custom_operators)
    return model.overriding(overrides) if overrides else model


def _as_custom_operator(name: str, custom: CustomOperator | Compute) -> CustomOperator:
    result = custom if isinstance(custom, CustomOperator) else CustomOperator(custom)
    if not callable(result.compute):
        raise InvalidArgumentError(f"the custom operator {name!r} must be a function")
    return result


def _backend_name(backend: str | os.PathLike[str]) -> str:
    """A path object is a library, even where its text could be a backend's name."""
    return os.fspath(Path(backend).absolute()) if isinstance(backend, os.PathLike) else backend


def _selector(operators: Operators) -> str:
    return ",".join(map(str, operators)) if isinstance(operators, range) else str(operators)


@dataclass(frozen=True)
class Gpu:
    """A device that the "vulkan" backend can use."""

    name: str
    kind: Literal["discrete", "integrated", "virtual", "software", "other"]
    """A software one is an emulation on the processor."""
    api_version: str
    fp16: bool
    unified_memory: bool
    memory_bytes: int


@dataclass(frozen=True)
class Devices:
    """What this build can use on this machine."""

    backends: list[str]
    isas: list[str]
    """Instruction sets, from the plainest to the best."""
    gpus: list[Gpu] = field(default_factory=list)


def devices() -> Devices:
    """List the backends, instruction sets and GPUs that `Model.compile` takes here."""
    backends, isas, gpus = _native.devices()
    return Devices(backends, isas, [Gpu(*fields) for fields in gpus])
