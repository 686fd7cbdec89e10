"""Times every runtime on one model, in interleaved rounds."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.models import Case, load_arrays, mismatch
from benchmarks.results import FERRULE, ModelResult, Timing, peers_of
from benchmarks.runtimes import FerruleRuntime, PeerRuntime, RunError, Runtime, call_ferrule


@dataclass(frozen=True)
class Settings:
    ferrule: Path
    isa: str
    peers: list[str]
    threads: list[int]
    rounds: int
    seconds: float

    def ferrule_runtime(self, case: Case, threads: int) -> FerruleRuntime:
        return FerruleRuntime(self.ferrule, case, threads, self.isa)

    def runtime(self, name: str, case: Case, threads: int) -> Runtime:
        if name == FERRULE:
            return self.ferrule_runtime(case, threads)
        return PeerRuntime(name, case, threads)


@contextlib.contextmanager
def noting_failure(timing: Timing) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        timing.failure = str(error)


def start(runtime: Runtime, timing: Timing, case: Case, output_dir: Path) -> None:
    timing.startup_ms, timing.memory_bytes = runtime.start(output_dir)
    outputs, expected = load_arrays(output_dir, "output"), load_arrays(case.folder, "expected")
    timing.mismatch = mismatch(outputs, expected, case.model.tolerance)


def count_work(result: ModelResult, case: Case, settings: Settings) -> None:
    description = call_ferrule(settings.ferrule, "inspect", case.model.path)
    result.macs, result.weight_bytes = description["macs"], description["weight_bytes"]
    row = settings.ferrule_runtime(case, 1).bench("--warmup", 0, "--runs", 1)
    result.arena_bytes, result.live_bytes = row["arena_bytes"], row["live_bytes"]


def take_turns(entries: list[tuple[Case, Timing]], settings: Settings) -> None:
    """Fill in the timings. Each has a turn in every round, so all meet the same noise."""
    with contextlib.ExitStack() as stack:
        turns = []
        for case, timing in entries:
            output_dir = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            runtime = settings.runtime(timing.runtime, case, timing.threads)
            stack.callback(runtime.close)
            with noting_failure(timing):
                start(runtime, timing, case, output_dir)
            turns.append((runtime, timing))
        for _ in range(settings.rounds):
            for runtime, timing in turns:
                if not timing.failure:
                    with noting_failure(timing):
                        timing.round_ms.append(runtime.median_ms(settings.seconds))
            turns.reverse()  # Evens out a drift in the machine's speed.


def measure(case: Case, settings: Settings) -> ModelResult:
    runtimes = [FERRULE, *peers_of(case.model.group, settings.peers)]
    timings = [Timing(name, n) for n in settings.threads for name in runtimes]
    take_turns([(case, timing) for timing in timings], settings)

    result = ModelResult(case.model.name, case.is_quantized, timings, group=case.model.group)
    if result.timing(FERRULE, settings.threads[0]):
        count_work(result, case, settings)
    return result
