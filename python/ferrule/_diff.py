"""Checking a candidate against the reference, operator by operator."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeAlias

from ferrule import _native
from ferrule._arrays import Array, ArrayLike, as_array
from ferrule._errors import InvalidArgumentError
from ferrule._model import Model, Source
from ferrule._program import Inputs, Program, input_list

Runner: TypeAlias = Callable[[bytes, list[Array]], Sequence[ArrayLike]]


@dataclass(frozen=True)
class WorstElement:
    """The element that is furthest off, among those beyond their bound if there are any."""

    tensor: str
    index: tuple[int, ...]
    expected: float
    actual: float
    bound: float


@dataclass(frozen=True)
class QuantizationLoss:
    """What quantizing one operator costs."""

    output_error: float
    """The largest change in a part of an output, against its peak, when only it is quantized."""
    snr_db: float
    saturated: float
    """The share of its result's values that are clipped."""
    levels: int
    """How many distinct values its result takes."""


@dataclass(frozen=True)
class OperatorDiff:
    """Errors are largest absolute differences, in steps for a quantized tensor."""

    index: int
    type: str
    status: Literal["untested", "ok", "warn", "fail"]
    isolated_error: float | None
    """When both sides are given the same inputs."""
    cumulative_error: float | None
    """When each side runs from the model's inputs."""
    note: str
    """What ran it, or why it was not tested."""
    worst: WorstElement | None = None
    quantization: QuantizationLoss | None = None
    subgraph: int | None = None
    """For a failing operator that calls subgraphs: the one that holds the first fault."""
    inner_op: int | None = None
    """The operator in that subgraph."""
    name: str = ""
    """The file's name for the node, if it has one."""


@dataclass(frozen=True)
class DiffReport:
    """What `diff` found. It prints as its verdict, and is true when it is `ok`."""

    ok: bool
    first_bad_op: int | None
    verdict: str
    ops: list[OperatorDiff]
    """One for each of the file's operators."""
    cause: Literal["input", "operator", "fusion", "memory", "drift"] | None = None
    runner_error: str | None = None
    """Why the runner gave no usable result, if it did not."""
    keep_fp32: list[int] = field(default_factory=list)
    """When it fails in fp16: the operators to add to `compile(keep_fp32=...)`."""
    nodes_to_exclude: list[str] = field(default_factory=list)
    """When a quantized twin fails: what its quantizer must leave in float. For a .tflite model
    these are LiteRT's `denylisted_nodes`. If it is empty, the verdict says why."""
    failing_sample: int | None = None
    """The position in `samples` of the one that shows the fault."""

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.verdict


def diff(
    model: Model | Program | Source,
    inputs: Inputs | None = None,
    *,
    samples: Iterable[Inputs] | None = None,
    backend: str | None = None,
    runner: Runner | None = None,
    candidate: Model | Source | None = None,
    trials: int = 1,
    seed: int = 0,
    atol: float | None = None,
    rtol: float | None = None,
) -> DiffReport:
    """Check a backend, another runtime or an edited model against the reference backend.

    Args:
        model: A model, its path or its bytes; or a program, whose options then apply.
        inputs: In a list, or by name; by default each trial gets random ones, from `seed`.
        samples: Several sets of inputs, in place of `inputs`. Findings hold across all of them.
        backend: The backend to check; by default the program's, or "cpu".
        runner: Another runtime to check: a function from the bytes of a model file and a list of
            inputs to a list of outputs. It gets the whole model and submodels of it. An
            `Exception` that it raises becomes the report's `runner_error`.
        candidate: An edited or quantized version of the model to check.
        trials: How many times to compare, on each sample.
        seed: Seeds the random inputs.
        atol: With or without `rtol`, replaces the derived bounds by atol + rtol * |expected|.
        rtol: The relative part of that tolerance; it can be given without `atol`.
    """
    if runner is not None and not callable(runner):
        raise InvalidArgumentError("the runner must be a function of a model's bytes and inputs")
    if backend and (runner or isinstance(model, Program)):
        raise InvalidArgumentError("a backend goes with neither a runner nor a compiled program")
    if isinstance(model, Program):
        program = model
    else:
        program = _loaded(model).compile(backend or ("reference" if runner else "cpu"))
    twin = None if candidate is None else _loaded(candidate)
    if isinstance(samples, Mapping):
        raise InvalidArgumentError("samples are a list, with the inputs of one run in each item")
    sample_list = [] if samples is None else [input_list(s, program.inputs) for s in samples]
    if samples is not None and not sample_list:
        raise InvalidArgumentError("the list of samples is empty")
    fields = _native.diff(
        program._handle,
        input_list(inputs, program.inputs),
        sample_list,
        partial(_call_runner, runner) if runner else None,
        twin._handle if twin else None,
        trials,
        seed,
        atol,
        rtol,
    )
    ops = [_make_operator(op) for op in fields.pop("ops")]
    return DiffReport(ops=ops, **fields)


def _loaded(model: Model | Source) -> Model:
    return model if isinstance(model, Model) else Model(model)


def _call_runner(runner: Runner, model: bytes, inputs: list[Array]) -> list[Array] | str:
    try:
        return [as_array(output) for output in runner(model, inputs)]
    except Exception as error:
        return f"it raised {error!r}"


def _make_operator(fields: dict[str, Any]) -> OperatorDiff:
    for name, kind in (("worst", WorstElement), ("quantization", QuantizationLoss)):
        if name in fields:
            fields[name] = kind(**fields[name])
    return OperatorDiff(**fields)
