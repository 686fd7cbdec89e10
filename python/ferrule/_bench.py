"""Timing."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ferrule import _native
from ferrule._model import Model, Source
from ferrule._program import CompileOptions, Inputs, Program, input_list


@dataclass(frozen=True)
class StepProfile:
    """One kernel call: an operator, or several fused ones; or with no `ops`, a GPU's transfers."""

    ops: list[int]
    types: list[str]
    kernel: str
    fallback_reason: str
    """Why it ran on another backend than the one that was timed; empty when it did not."""
    median_ms: float
    share: float
    """Its fraction of the sum of all steps' times, from 0 to 1."""
    macs: int
    bytes: int
    """The size of its inputs, weights and outputs."""
    gflops: float
    backend: str
    """What ran it; "host" for control flow and state."""


@dataclass(frozen=True)
class FallbackOperator:
    """An operator that ran on another backend than the one that was timed."""

    index: int
    type: str
    backend: str
    reason: str


@dataclass(frozen=True)
class StreamTiming:
    """The times of calls with varying shapes, each of which is run twice in a row."""

    calls: int
    new_ms: float
    """The mean of the first runs, which meet new shapes."""
    repeat_ms: float
    """The mean of the second runs."""
    bind_ms: float
    """The median time that a first run spent on binding the program to its shapes."""
    max_bind_ms: float
    """The largest such time, which includes compiling if the shapes needed other kernels."""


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
    fallbacks: list[FallbackOperator]
    """Where each of `fallback_ops` ran, and why."""
    software_gpu: bool
    """Whether it used a GPU that the processor emulates, whose times say nothing of a real one."""
    reference_error: float | None
    """The largest difference from the reference's outputs; None when they were not checked."""
    reference_relative_error: float | None
    """`reference_error` as a share of the output's peak."""
    stream: StreamTiming | None = None


@dataclass(frozen=True)
class BenchReport:
    """What `bench` found. It prints as a table."""

    results: list[BenchResult]
    peak_rss_bytes: int
    """The most memory that this process has had resident."""

    def __str__(self) -> str:
        places = [_describe_isa(row) for row in self.results]
        width = max(12, *map(len, places))
        lines = [f"backend    threads  {'isa':<{width}}     runs  median ms     p90 ms"]
        if self.results[0].reference_error is not None:
            lines[0] += "  vs reference"
        for row, place in zip(self.results, places, strict=True):
            share = row.reference_relative_error
            lines.append(
                f"{row.backend:<10} {row.threads:>7}  {place:<{width}} {row.runs:>8}"
                f" {row.median_ms:>10.4f} {row.p90_ms:>10.4f}"
                + ("" if share is None else f" {share:>13.1e}")
            )
            if stream := row.stream:
                lines.append(
                    f"  {stream.calls} new shapes: {stream.new_ms:.4f} ms each,"
                    f" {stream.bind_ms:.4f} of it to bind, and {stream.repeat_ms:.4f} ms repeated"
                )
        return "\n".join(lines)


def _describe_isa(row: BenchResult) -> str:
    """A GPU's own name says whether it is a software one."""
    needs_label = row.software_gpu and not row.isa.endswith("(software)")
    return row.isa + (" + software GPU" if needs_label else "")


def bench(
    model: Model | Program | Source,
    inputs: Inputs | None = None,
    *,
    backend: str | Iterable[str] = (),
    threads: int | Iterable[int] = (),
    warmup: int | None = None,
    runs: int | None = None,
    profile: bool = False,
    check: bool | None = None,
    stream: Iterable[Inputs] = (),
) -> BenchReport:
    """Time a model, with one result for each backend at each thread count, and one for a GPU.

    Args:
        model: A model, its path or its bytes; or a program, whose options then apply.
        inputs: In a list, or by name; by default, the stream's first, or else random ones.
        backend: One or several; by default the program's, or "cpu".
        threads: One count or several; by default the program's, or all the processors.
        warmup: Untimed runs after the first; by default, a tenth of a second's worth.
        runs: Timed runs; by default, until the median is stable or three seconds have passed.
        profile: Also time each step, in further runs.
        check: Also run the reference, to give each result its distance from it. By default, only
            when there are several backends or a GPU.
        stream: The inputs of further calls, of varying shapes, to time after the others.
    """
    target = model if isinstance(model, Model | Program) else Model(model)
    loaded = target.model if isinstance(target, Program) else target
    calls = [input_list(call, target.inputs) for call in stream]
    results, peak_rss_bytes = _native.bench(
        loaded._handle,
        calls[0] if calls and inputs is None else input_list(inputs, target.inputs),
        target._options if isinstance(target, Program) else CompileOptions(),
        [backend] if isinstance(backend, str) else list(backend),
        list(threads) if isinstance(threads, Iterable) else [threads],
        warmup,
        runs,
        profile,
        check,
        calls,
    )
    return BenchReport([_make_result(fields) for fields in results], peak_rss_bytes)


def _make_result(fields: dict[str, Any]) -> BenchResult:
    fields["steps"] = [StepProfile(**step) for step in fields["steps"]]
    fields["fallbacks"] = [FallbackOperator(*op) for op in fields["fallbacks"]]
    if "stream" in fields:
        fields["stream"] = StreamTiming(**fields["stream"])
    return BenchResult(**fields)
