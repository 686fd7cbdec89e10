"""Time each operator alone, on Ferrule and on the runtime whose format it is in."""

import argparse
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import ferrule
from benchmarks import tables
from benchmarks.sweep import onnx_cases, tflite_cases
from benchmarks.sweep.case import Case
from benchmarks.worker import PEERS, median_ms

TURN_SECONDS = 0.002
# Smaller differences are those of the calls from Python.
LEAST_DIFFERENCE_MS = 0.003


class Result(NamedTuple):
    case: Case
    ferrule_ms: float
    peer_ms: float
    is_on_reference: bool

    @property
    def ratio(self) -> float:
        return self.ferrule_ms / self.peer_ms

    def is_over(self, limit: float) -> bool:
        return self.ratio > limit and self.ferrule_ms - self.peer_ms > LEAST_DIFFERENCE_MS


def rerun(execution: ferrule.Execution) -> Callable[[], None]:
    """Like the peers' calls, this copies no input and no output."""
    end = execution.program.operator_count

    def run() -> None:
        execution.run_to(0)
        execution.run_to(end)

    return run


def measure(case: Case, peer: str, args: argparse.Namespace) -> Result:
    content, inputs = case.make()
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content)
        session = PEERS[peer].open(Path(file.name), inputs, 1)
    program = ferrule.load(content).compile(threads=1, isa=args.isa)
    runs = (rerun(program.start(*inputs)), session.invoke)
    rounds = [[median_ms(run, TURN_SECONDS) for run in runs] for _ in range(args.rounds)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return Result(case, ours, theirs, bool(program.fallback_ops))


def report(results: list[Result], limit: float) -> str:
    slow = sorted((r for r in results if r.is_over(limit)), key=lambda r: -r.ratio)
    rows = [
        [
            r.case.operator,
            r.case.form,
            f"{r.ferrule_ms * 1e3:.0f} / {r.peer_ms * 1e3:.0f}",
            f"{r.ratio:.1f}",
            "reference" if r.is_on_reference else "cpu",
        ]
        for r in slow
    ]
    titles = ["operator", "form", "Ferrule / peer, µs", "times the peer's", "backend"]
    mean = statistics.geometric_mean(r.ratio for r in results)
    return (
        f"{tables.table(titles, rows)}\n\n{len(slow)} of {len(results)} cases take over {limit}"
        f" times the peer's time. The geometric mean of all is {mean:.2f} times."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", metavar="REGEX", help="only the cases that match")
    add("--over", type=float, default=1.5, help="list those over this ratio; default: 1.5")
    add("--rounds", type=int, default=5, help="turns for each runtime; default: 5")
    add("--isa", help="the instruction set for Ferrule; the peers choose their own")
    args = parser.parse_args()

    results = []
    for peer, cases in [("litert", tflite_cases.cases()), ("onnxruntime", onnx_cases.cases())]:
        for case in cases:
            if not re.search(args.pattern, case.name):
                continue
            try:
                results.append(measure(case, peer, args))
            except Exception as error:  # Each runtime has exception types of its own.
                print(f"Left out {case.name}: {str(error)[:200]!r}", file=sys.stderr)
    print(report(results, args.over) if results else "No case matches.")


if __name__ == "__main__":
    main()
