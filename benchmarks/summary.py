"""Boils the results down to the few measures that Ferrule has targets for."""

from collections.abc import Callable, Iterable
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.results import FERRULE, LITERT, ONNXRUNTIME, Group, ModelResult, Results, Timing

TINY_MODEL_MS = 0.05
LARGE_MODEL_MS = 5.0
# A peer this far behind has left its fast path, and would inflate a mean.
RATIO_CAP = 3.0
THREAD_GAIN = 1.75
ARENA_EXCESS = 1.1


class Outcome(NamedTuple):
    text: str
    met: bool


class Measure(NamedTuple):
    title: str
    target: str
    # At a thread count. None when the results hold nothing to judge it by.
    judge: Callable[[Results, int], Outcome | None]


def mean_at_least(ratios: Iterable[float | None], target: float) -> Outcome | None:
    known = [ratio for ratio in ratios if ratio]
    if not known:
        return None
    mean = geometric_mean(known)
    return Outcome(f"{mean:.2f}x over {len(known)}", mean >= target)


def each_holds(checks: list[tuple[float, str, bool]], worst: tuple[float, str, bool]) -> Outcome:
    held = sum(holds for _, _, holds in checks)
    return Outcome(
        f"{held} of {len(checks)}; worst {worst[0]:.2f}x, {worst[1]}", held == len(checks)
    )


def every_model(results: Results, threads: int) -> Outcome | None:
    checks = []
    for model in results.models:
        if litert := model.timing(LITERT, threads):
            ratio = model.ratio([LITERT], threads) or 0.0  # Not running at all is a loss.
            checks.append((ratio, model.name, ratio >= (0.95 if litert.ms < TINY_MODEL_MS else 1)))
    return each_holds(checks, min(checks)) if checks else None


def float_models(results: Results) -> list[ModelResult]:
    return [model for model in results.models if not model.quantized]


def float_against_litert(results: Results, threads: int) -> Outcome | None:
    return mean_at_least((model.ratio([LITERT], threads) for model in float_models(results)), 1.3)


def quantized_ratios(results: Results, threads: int) -> list[float]:
    ratios = (model.ratio([LITERT], threads) for model in results.models if model.quantized)
    return [ratio for ratio in ratios if ratio]


def quantized_capped(results: Results, threads: int) -> Outcome | None:
    return mean_at_least((min(r, RATIO_CAP) for r in quantized_ratios(results, threads)), 1.5)


def quantized_below_cap(results: Results, threads: int) -> Outcome | None:
    return mean_at_least((r for r in quantized_ratios(results, threads) if r <= RATIO_CAP), 1.5)


def float_against_fastest(results: Results, threads: int) -> Outcome | None:
    ratios = (model.ratio(results.peers, threads) for model in float_models(results))
    return mean_at_least(ratios, 1.15)


def resnet50_against_fastest(results: Results, threads: int) -> Outcome | None:
    ratios = {model.name: model.ratio(results.peers, threads) for model in results.models}
    ratio = ratios.get("resnet50_f32")
    return Outcome(f"{ratio:.2f}x", ratio >= 1.2) if ratio else None


def outputs_agree(results: Results, threads: int) -> Outcome | None:
    timings = [model.timing(FERRULE, threads) for model in results.models]
    agreeing = sum(timing is not None and not timing.mismatch for timing in timings)
    return Outcome(f"{agreeing} of {len(timings)}", agreeing == len(timings))


def thread_gain(results: Results, threads: int) -> Outcome | None:
    checks = []
    for model in results.models:
        alone, gain = model.timing(FERRULE, 1), model.thread_gain(FERRULE)
        if threads == 2 and alone and gain and alone.ms > LARGE_MODEL_MS:
            target = min(THREAD_GAIN, model.thread_gain(LITERT) or THREAD_GAIN)
            checks.append((gain, model.name, gain >= target))
    return each_holds(checks, min(checks)) if checks else None


def cost_against_litert(
    cost: Callable[[Timing], float],
) -> Callable[[Results, int], Outcome | None]:
    def judge(results: Results, threads: int) -> Outcome | None:
        pairs = [(m.timing(FERRULE, threads), m.timing(LITERT, threads)) for m in results.models]
        ratios = (cost(peer) / cost(ours) for ours, peer in pairs if ours and peer and cost(ours))
        return mean_at_least(ratios, 1.0)

    return judge


def arena_excess(results: Results, threads: int) -> Outcome | None:
    excesses = [(m.arena_bytes / m.live_bytes, m.name) for m in results.models if m.live_bytes]
    checks = [(excess, name, excess <= ARENA_EXCESS) for excess, name in excesses]
    return each_holds(checks, max(checks)) if checks and threads == 1 else None


MEASURES = (
    Measure("every model, against LiteRT", "1.0x (0.95x under 50 µs)", every_model),
    Measure("float models, against LiteRT", "1.3x", float_against_litert),
    Measure("8-bit models, against LiteRT, each capped at 3x", "1.5x", quantized_capped),
    Measure("the same, leaving out those above 3x", "1.5x", quantized_below_cap),
    Measure("float models, against the fastest peer on each", "1.15x", float_against_fastest),
    Measure("float ResNet-50, against the fastest peer", "1.2x", resnet50_against_fastest),
    Measure("outputs agree with the reference kernels", "all", outputs_agree),
    Measure("two threads against one, models over 5 ms", "1.75x, or LiteRT's gain", thread_gain),
    Measure(
        "load, compile and first run, against LiteRT",
        "1.0x",
        cost_against_litert(lambda timing: timing.startup_ms),
    ),
    Measure(
        "peak memory above the idle process, against LiteRT",
        "1.0x",
        cost_against_litert(lambda timing: timing.memory_bytes),
    ),
    Measure("arena over the largest set of live tensors", "at most 1.1x", arena_excess),
)


def ratios_against(peer: str, results: Results, threads: int) -> list[tuple[float, str]]:
    """Not running at all is a loss."""
    models = [model for model in results.models if model.timing(peer, threads)]
    return [(model.ratio([peer], threads) or 0.0, model.name) for model in models]


def group_mean(title: str, peer: str, group: Group, target: float) -> Measure:
    def judge(results: Results, threads: int) -> Outcome | None:
        ratios = ratios_against(peer, results.only(group), threads)
        return mean_at_least((ratio for ratio, _ in ratios), target)

    return Measure(title, f"{target}x", judge)


def worst_model(peer: str, target: float) -> Measure:
    def judge(results: Results, threads: int) -> Outcome | None:
        checks = [(r, name, r >= target) for r, name in ratios_against(peer, results, threads)]
        return each_holds(checks, min(checks)) if checks else None

    return Measure("every model", f"{target}x", judge)


EXTENDED_MEASURES = (
    group_mean("against LiteRT", LITERT, "extended", 1.0),
    worst_model(LITERT, 0.7),
    Measure("outputs agree with the reference kernels", "all", outputs_agree),
)

ONNX_MEASURES = (
    group_mean("convolutional models, against ONNX Runtime", ONNXRUNTIME, "onnx", 1.15),
    group_mean("transformers, against ONNX Runtime", ONNXRUNTIME, "onnx transformer", 1.0),
    worst_model(ONNXRUNTIME, 0.9),
    Measure("outputs agree with ONNX Runtime", "all", outputs_agree),
)
