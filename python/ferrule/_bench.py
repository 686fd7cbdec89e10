"""Timing."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ferrule import _native
from ferrule._model import Model, Source
from ferrule._program import CompileOptions, Inputs, Program, input_list


@dataclass(frozen=True)
class StepProfile:
    """One kernel call: an operator, or several fused ones."""

    ops: list[int]
    types: list[str]
    kernel: str
    fallback_reason: str
    """Why it ran on the reference in place of the backend; empty when it did not."""
    median_ms: float
    share: float
    """Of the sum of all steps' times, from 0 to 1."""
    macs: int
    bytes: int
    """The size of its inputs, weights and outputs."""
    gflops: float


@dataclass(frozen=True)
class BenchResult:
    """The timing of one backend at one thread count."""

    backend: str
    threads: int
    isa: str
    runs: int
    load_ms: float
    """Parsing and validating the model's bytes."""
    compile_ms: float
    first_ms: float
    """The first run, which also sets up the arena and the threads."""
    min_ms: float
    median_ms: float
    mean_ms: float
    p90_ms: float
    p99_ms: float
    weight_bytes: int
    arena_bytes: int
    live_bytes: int
    """The most bytes that the arena's tensors hold at one time."""
    fallback_ops: list[int]
    outputs_finite: bool
    """False when an output holds NaN or infinity, which can change the speed."""
    steps: list[StepProfile]
    """Empty without `profile`."""


@dataclass(frozen=True)
class BenchReport:
    """What `bench` found. It prints as a table."""

    results: list[BenchResult]
    peak_rss_bytes: int
    """The most memory that this process has had resident."""

    def __str__(self) -> str:
        lines = ["backend    threads  isa              runs  median ms     p90 ms"]
        lines += [
            f"{row.backend:<10} {row.threads:>7}  {row.isa:<12} {row.runs:>8}"
            f" {row.median_ms:>10.4f} {row.p90_ms:>10.4f}"
            for row in self.results
        ]
        return "\n".join(lines)


def bench(
    model: Model | Program | Source,
    inputs: Inputs | None = None,
    *,
    backend: str | Iterable[str] = (),
    threads: int | Iterable[int] = (),
    warmup: int | None = None,
    runs: int | None = None,
    profile: bool = False,
) -> BenchReport:
    """Time a model, with one result for each backend at each thread count.

    Args:
        model: A model, its path or its bytes; or a program, whose options then apply.
        inputs: In a list, or by name; by default, random ones.
        backend: One or several; by default the program's, or "cpu".
        threads: One count or several; by default the program's, or all the processors.
        warmup: Untimed runs after the first; by default, a tenth of a second's worth.
        runs: Timed runs; by default, until the median is stable or three seconds have passed.
        profile: Also time each step, in further runs.
    """
    target = model if isinstance(model, Model | Program) else Model(model)
    loaded = target.model if isinstance(target, Program) else target
    results, peak_rss_bytes = _native.bench(
        loaded._handle,
        input_list(inputs, target.inputs),
        target._options if isinstance(target, Program) else CompileOptions(),
        [backend] if isinstance(backend, str) else list(backend),
        list(threads) if isinstance(threads, Iterable) else [threads],
        warmup,
        runs,
        profile,
    )
    return BenchReport([_make_result(**fields) for fields in results], peak_rss_bytes)


def _make_result(steps: list[dict[str, Any]], **fields: Any) -> BenchResult:  # noqa: ANN401
    return BenchResult(steps=[StepProfile(**step) for step in steps], **fields)
