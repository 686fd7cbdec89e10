"""Check and time the vulkan backend on a machine that is offline. docs/gpu.md has the steps."""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.gpu.bundle import bundle
from benchmarks.gpu.networks import NETWORKS, Layer
from benchmarks.gpu.to_tflite import to_tflite

ROOT = Path(__file__).resolve().parents[2]
BUILT = ROOT / "build/release/bin/ferrule"
EXAMPLES = sorted((ROOT / "examples/fashion_mnist").glob("*.tflite"))
# How far an untrained network in fp32 may be from the reference, as a share of its peak.
TOLERANCE = 1e-3
WANTED_SPEEDUP = 7
ONE_THREAD, GPU, EAGER = "cpu, 1 thread", "vulkan fp32", "PyTorch eager"


class CommandError(Exception):
    """The command could not do what was asked, as opposed to finding a difference."""


@dataclass(frozen=True)
class Row:
    name: str
    median_ms: float
    error: float
    """From the reference, as a share of the output's peak."""


@dataclass
class Report:
    gpu: str = ""
    software_gpu: bool = False
    checks: list[tuple[str, bool]] = field(default_factory=list)
    timings: dict[str, list[Row]] = field(default_factory=dict)

    def record(self, what: str, passed: bool, details: str = "") -> None:
        self.checks.append((what, passed))
        print(f"{'ok  ' if passed else 'FAIL'}  {what}", flush=True)
        if not passed:
            print(details, flush=True)


@dataclass(frozen=True)
class Session:
    command: Path
    gpu_flags: list[str]
    timing_flags: list[str]
    report: Report

    def ferrule(self, *args: str | Path) -> dict[str, Any]:
        command = [self.command, *args, *self.gpu_flags, "--json"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode not in (0, 1) or not result.stdout:
            raise CommandError(
                f"`ferrule {args[0]}` ended with {result.returncode}: {result.stderr}"
            )
        return dict(json.loads(result.stdout))

    def check(self, model: Path, *flags: str | Path, precision: str = "fp32") -> None:
        found = self.ferrule("diff", model, *flags, "--backend", "vulkan", "--precision", precision)
        name = model.parent.name if model.stem == "model" else model.stem
        self.report.record(f"diff {name} in {precision}", found["ok"], found["verdict"])

    def time(self, model: Path, image: Path) -> list[Row]:
        bench = (
            "bench",
            str(model),
            str(image),
            "--threads=1",
            "--no-fallback",
            *self.timing_flags,
        )
        cpu, gpu = self.ferrule(*bench, "--backend", "cpu,vulkan")["results"]
        (half,) = self.ferrule(*bench, "--backend", "vulkan", "--precision", "fp16")["results"]
        self.report.gpu, self.report.software_gpu = gpu["isa"], gpu["software_gpu"]
        rows = {ONE_THREAD: cpu, GPU: gpu, "vulkan fp16": half}
        return [
            Row(name, row["median_ms"], float(row["reference_relative_error"]))
            for name, row in rows.items()
        ]

    def time_pytorch(self, layers: Sequence[Layer], model: Path, image: Path) -> list[Row]:
        if importlib.util.find_spec("torch") is None:
            return []
        from benchmarks.gpu.pytorch import time_pytorch

        self.ferrule("run", model, image, "--backend", "reference", "--output", model.parent)
        expected = np.load(model.parent / "output_0.npy")
        return [
            Row(name, median_ms, float(np.abs(scores - expected).max() / np.abs(expected).max()))
            for name, median_ms, scores in time_pytorch(layers, np.load(image))
        ]

    def try_network(self, name: str, image_size: int) -> None:
        layers = NETWORKS[name]()
        with tempfile.TemporaryDirectory() as folder:
            model, image = Path(folder, f"{name}.tflite"), Path(folder, "image.npy")
            model.write_bytes(to_tflite(layers, image_size))
            shape = (1, image_size, image_size, 3)
            np.save(image, np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32))
            for precision in ("fp32", "fp16"):
                self.check(model, image, "--no-fallback", precision=precision)
            rows = self.time(model, image) + self.time_pytorch(layers, model, image)
        self.report.timings[name] = rows
        for row in rows:
            if "fp16" not in row.name:
                what = f"{name} on {row.name} is within {TOLERANCE} of the reference"
                self.report.record(what, row.error <= TOLERANCE, f"It is off by {row.error:.2g}.")


def print_timings(report: Report) -> None:
    print(f"\nBatch 1, transfers included, on {report.gpu}\n")
    print("| network | runtime | median ms | against one thread | from the reference |")
    print("| --- | --- | ---: | ---: | ---: |")
    for network, rows in report.timings.items():
        for row in rows:
            times = f"{row.median_ms:.3f} | {rows[0].median_ms / row.median_ms:.2f}x"
            print(f"| {network} | {row.name} | {times} | {row.error:.1e} |")
    print()
    if report.software_gpu:
        print("The processor emulates this GPU, so its times say nothing of a real one.")
        return
    for network, rows in report.timings.items():
        ms = {row.name: row.median_ms for row in rows}
        goals = {
            f"{WANTED_SPEEDUP}x one thread": ms[ONE_THREAD] / WANTED_SPEEDUP,
            EAGER: ms.get(EAGER),
        }
        for goal, limit in goals.items():
            outcome = "not measured" if limit is None else "yes" if ms[GPU] <= limit else "NO"
            print(f"{network} in fp32 is faster than {goal}: {outcome}")


def run(args: argparse.Namespace) -> int:
    report = Report()
    session = Session(
        args.ferrule.resolve(),
        ["--device", args.device] if args.device else [],
        ["--warmup", "1", "--runs", str(args.runs)] if args.runs else [],
        report,
    )
    for model in [*EXAMPLES, *args.models]:
        session.check(model, "--trials", "3")
    for name in args.network or NETWORKS:
        session.try_network(name, args.image_size)
    print_timings(report)
    if args.json:
        args.json.write_text(json.dumps(asdict(report), indent=1))
    return 0 if all(passed for _, passed in report.checks) else 1


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.gpu", description=__doc__)
    steps = parser.add_subparsers(dest="step", required=True)
    packing = steps.add_parser("bundle", help="copy the command and its libraries to a folder")
    packing.add_argument("folder", type=Path)
    running = steps.add_parser("run", help="generate the networks, check them and time them")
    running.add_argument("models", nargs="*", type=Path, help="further models to check")
    running.add_argument("--device", help="a GPU's number, or part of its name")
    running.add_argument("--network", action="append", choices=NETWORKS, help="default: all")
    running.add_argument("--image-size", type=int, default=224)
    running.add_argument("--runs", type=int, help="default: until the median is stable")
    running.add_argument("--json", type=Path, help="also write the results there")
    for step in (packing, running):
        step.add_argument("--ferrule", type=Path, default=BUILT, help="default: the release build")
    args = parser.parse_args()
    try:
        if args.step == "run":
            return run(args)
        size = bundle(args.ferrule, args.folder)
    except (CommandError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"{args.folder / 'ferrule'} is ready to travel, with {size / 2**20:.1f} MiB in all.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
