"""Writes results as Markdown. Bold marks a loss or a missed target."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from benchmarks.results import FERRULE, LITERT, TITLES, Ceilings, ModelResult, Results
from benchmarks.summary import EXTENDED_MEASURES, MEASURES, ONNX_MEASURES, Measure, Outcome

NOTHING = "-"
INEXACT = "†"


def escape(text: str) -> str:
    """Keep a name or a message as plain text on one line."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    return re.sub(r"[\\`*<>\[\]|&]", r"\\\g<0>", printable)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def threads_title(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def number(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def ratio_cell(ratio: float | None) -> str:
    if ratio is None:
        return NOTHING
    return f"{ratio:.2f}x" if ratio >= 1 else f"**{ratio:.2f}x**"


def outcome_cell(outcome: Outcome | None) -> str:
    if outcome is None:
        return NOTHING
    return escape(outcome.text) if outcome.met else f"**missed: {escape(outcome.text)}**"


def summary_table(results: Results, measures: Sequence[Measure]) -> str:
    rows = (
        [title, target, *(outcome_cell(judge(results, threads)) for threads in results.threads)]
        for title, target, judge in measures
    )
    return table(["measure", "target", *map(threads_title, results.threads)], rows)


def time_cell(model: ModelResult, runtime: str, threads: int) -> str:
    timing = model.timing(runtime, threads)
    return number(timing.ms) + (INEXACT if timing.mismatch else "") if timing else "failed"


def time_table(results: Results, threads: int) -> str:
    header = ["model", *(f"{TITLES[runtime]}, ms" for runtime in results.versions)]
    header += [f"against {TITLES[peer]}" for peer in results.peers]
    rows = (
        [
            escape(model.name),
            *(time_cell(model, runtime, threads) for runtime in results.versions),
            *(ratio_cell(model.ratio([peer], threads)) for peer in results.peers),
        ]
        for model in results.models
    )
    return table(header, rows)


def cost_table(results: Results) -> str:
    def both(model: ModelResult) -> Iterator[tuple[str, str, str]]:
        for runtime in (FERRULE, LITERT):
            timing, gain = model.timing(runtime, results.threads[0]), model.thread_gain(runtime)
            yield (
                f"{gain:.2f}x" if gain else NOTHING,
                number(timing.startup_ms) if timing else NOTHING,
                number(timing.memory_bytes / 1e6) if timing else NOTHING,
            )

    header = ["model", "gain from 2 threads", "load, compile and first run, ms", "peak memory, MB"]
    rows = (
        [
            escape(model.name),
            *(" / ".join(pair) for pair in zip(*both(model), strict=True)),
            f"{model.arena_bytes / model.live_bytes:.2f}x" if model.live_bytes else NOTHING,
        ]
        for model in results.models
    )
    return table([*header, "arena over live tensors"], rows)


def ceiling_table(results: Results, ceilings: Ceilings) -> str:
    threads = results.threads[0]

    def compute_cell(model: ModelResult, runtime: str) -> str:
        if not (timing := model.timing(runtime, threads)):
            return NOTHING
        return f"{ceilings.compute_share(model.macs, model.quantized, timing.ms, threads):.0%}"

    rows = (
        [
            escape(model.name),
            number(model.macs / 1e6),
            *(compute_cell(model, runtime) for runtime in results.versions),
            f"{ceilings.memory_share(model.weight_bytes, ours.ms):.0%}",
        ]
        for model in results.models
        if (ours := model.timing(FERRULE, threads))
    )
    titles = (TITLES[runtime] for runtime in results.versions)
    return table(["model", "MMAC", *titles, "Ferrule's weights, share of bandwidth"], rows)


def ceilings_sentence(ceilings: Ceilings) -> str:
    return (
        f"One core reaches {ceilings.float_gflops:.0f} GFLOP/s in float32, "
        f"{ceilings.int8_gops:.0f} GOP/s in exact int8 and {ceilings.memory_gb_per_s:.0f} GB/s "
        "from memory. Work is counted as for direct convolution, so Winograd, a saturating int8 "
        "instruction or data that stays in cache can pass 100%."
    )


def remarks(results: Results) -> list[str]:
    """Each failure and mismatch, once however many thread counts share it."""
    lines = {
        (model.name, timing.runtime): f"- {escape(model.name)}, {TITLES[timing.runtime]}: "
        + escape(timing.failure or timing.mismatch or "")
        for model in results.models
        for timing in reversed(model.timings)
        if timing.failure or timing.mismatch
    }
    return [lines[key] for key in sorted(lines)]


def one_peer_table(results: Results) -> str:
    """Every thread count in one table, for a group that has at most one peer."""

    def cells(model: ModelResult, threads: int) -> list[str]:
        times = (time_cell(model, runtime, threads) for runtime in results.versions)
        return [" / ".join(times), ratio_cell(model.ratio(results.peers, threads))]

    names = " / ".join(TITLES[runtime] for runtime in results.versions)
    header = [c for n in results.threads for c in (f"{names} at {threads_title(n)}, ms", "ratio")]
    rows = (
        [escape(model.name), *(cell for n in results.threads for cell in cells(model, n))]
        for model in results.models
    )
    return table(["model", *header], rows)


def core_sections(results: Results) -> list[str]:
    parts = [summary_table(results, MEASURES)]
    for threads in results.threads:
        parts += [f"## Time at {threads_title(threads)}", time_table(results, threads)]
    first = threads_title(results.threads[0])
    parts += [f"## Scaling, and costs at {first}: Ferrule / LiteRT", cost_table(results)]
    if ceilings := results.ceilings:
        heading = f"## Share of the arithmetic ceiling at {first}"
        parts += [heading, ceilings_sentence(ceilings), ceiling_table(results, ceilings)]
    return parts


def report(results: Results) -> str:
    versions = ", ".join(f"{TITLES[name]} {version}" for name, version in results.versions.items())
    parts = [
        "## Summary",
        f"{results.processor}; {versions}. Medians of {results.rounds} interleaved rounds of "
        f"{results.seconds:g} s. A ratio is the peer's time or memory over Ferrule's, so Ferrule "
        'wins above 1x; "over N" is a geometric mean over N models. Bold marks a loss. '
        "The peers' times include one call from Python.",
    ]
    if (core := results.only("core")).models:
        parts += core_sections(core)
    for title, part, measures in (
        ("State, control flow and rarer types", results.only("extended"), EXTENDED_MEASURES),
        ("ONNX models", results.only("onnx", "onnx transformer"), ONNX_MEASURES),
    ):
        if part.models:
            parts += [f"## {title}", summary_table(part, measures), one_peer_table(part)]
    if lines := remarks(results):
        parts += [
            f"## Failures, and outputs that leave the reference ({INEXACT})",
            "\n".join(lines),
        ]
    return "\n\n".join(parts)


def step_table(steps: list[dict[str, Any]], quantized: bool, threads: int, peak: Ceilings) -> str:
    """The steps of `ferrule bench --profile`, with how near each comes to the ceilings."""
    total = sum(step["median_ms"] for step in steps)
    rows = (
        [
            " ".join(map(str, step["ops"])),
            escape(step["kernel"]),
            number(step["median_ms"] * 1e3),
            f"{step['median_ms'] / total:.1%}",
            f"{peak.compute_share(step['macs'], quantized, step['median_ms'], threads):.0%}",
            f"{peak.memory_share(step['bytes'], step['median_ms']):.0%}",
        ]
        for step in steps
        if step["median_ms"] > 0
    )
    header = ["operators", "kernel", "µs", "of the run", "of arithmetic", "of bandwidth"]
    return table(header, rows)
