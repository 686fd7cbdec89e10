"""Drives Ferrule and its peers through one interface, each in a process of its own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.models import Case

ROOT = Path(__file__).resolve().parents[1]


class RunError(Exception):
    """A runtime could not run a model."""


class Startup(NamedTuple):
    startup_ms: float
    memory_bytes: int


def call_ferrule(binary: Path, *args: object) -> dict[str, Any]:
    result = subprocess.run([binary, *map(str, args), "--json"], capture_output=True, text=True)
    if result.returncode != 0:
        raise RunError(result.stderr.strip() or f"exit code {result.returncode}")
    return dict(json.loads(result.stdout))


class Runtime(ABC):
    """Keeps a worker, suspended between its turns so that its idle threads cannot spin."""

    _process: subprocess.Popen[str]
    _log: Path

    def __init__(self, case: Case, threads: int) -> None:
        self._case, self._threads = case, threads
        self._cleanup = contextlib.ExitStack()

    @abstractmethod
    def start(self, output_dir: Path) -> Startup:
        """Load the model, run it once, and write output_<i>.npy."""

    def median_ms(self, seconds: float) -> float:
        """Time runs for about that long."""
        self._process.send_signal(signal.SIGCONT)
        print(seconds, file=self._process.stdin, flush=True)
        return float(self._answer()["median_ms"])

    def close(self) -> None:
        self._cleanup.close()

    def _launch(self, command: list[object], output_dir: Path) -> dict[str, Any]:
        self._log = output_dir / "worker.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                list(map(str, command)),
                cwd=ROOT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self._cleanup.enter_context(self._process)
        self._cleanup.callback(self._process.kill)
        answer = self._answer()
        if self._threads == 1:
            self._confine_to_one_core()
        return answer

    def _confine_to_one_core(self) -> None:
        """The same for every runtime: a virtual machine's cores differ in speed for seconds."""
        core = max(os.sched_getaffinity(0))
        for thread in Path(f"/proc/{self._process.pid}/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), {core})

    def _answer(self) -> dict[str, Any]:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            code = self._process.wait()
            messages = self._log.read_text(errors="replace").strip().splitlines()
            raise RunError(messages[-1] if code > 0 and messages else f"exit code {code}")
        self._process.send_signal(signal.SIGSTOP)
        return dict(json.loads(line))


class FerruleRuntime(Runtime):
    def __init__(self, binary: Path, case: Case, threads: int, isa: str) -> None:
        super().__init__(case, threads)
        self._binary, self._isa = binary, isa
        self._args = [case.model.path, *case.input_files, "--threads", threads]
        self._args += ["--isa", isa] if isa else []

    def bench(self, *flags: object) -> dict[str, Any]:
        """The one row of `ferrule bench`, with the keys that describe the process."""
        report = call_ferrule(self._binary, "bench", *self._args, *flags)
        (row,) = report.pop("results")
        return {**report, **row}

    def start(self, output_dir: Path) -> Startup:
        call_ferrule(self._binary, "run", *self._args, "--output", output_dir)
        row = self.bench("--warmup", 0, "--runs", 1)
        worker = self._binary.resolve().with_name("ferrule_worker")
        model, inputs = self._case.model.path.resolve(), self._case.input_files
        self._launch([worker, model, self._threads, self._isa, *inputs], output_dir)
        return Startup(
            row["load_ms"] + row["compile_ms"] + row["first_ms"],
            row["peak_rss_bytes"] - row["idle_rss_bytes"],
        )


class PeerRuntime(Runtime):
    def __init__(self, peer: str, case: Case, threads: int) -> None:
        super().__init__(case, threads)
        self._peer = peer

    def start(self, output_dir: Path) -> Startup:
        args = [self._peer, self._model(), self._case.folder, output_dir, self._threads]
        worker = [sys.executable, "-m", "benchmarks.worker"]
        return Startup(**self._launch([*worker, *args], output_dir))

    def _model(self) -> Path:
        if self._peer != "onnxruntime" or self._case.model.is_onnx:
            return self._case.model.path
        twin = onnx_twin(self._case)
        if not twin.exists():
            raise RunError(twin.with_suffix(".error").read_text())
        return twin


def onnx_twin(case: Case) -> Path:
    return case.folder / "model.onnx"


def make_onnx_twins(cases: list[Case], python: Path) -> None:
    """Convert the models that were never tried, in one process since TensorFlow starts slowly."""
    files: list[Path] = []
    for case in cases:
        twin = onnx_twin(case)
        tried = twin.exists() or twin.with_suffix(".error").exists()
        if case.model.group == "core" and not tried:
            files += [case.model.path, twin]
    if files:
        print(f"Converting {len(files) // 2} models to ONNX", file=sys.stderr)
        command = [python.absolute(), Path(__file__).with_name("to_onnx.py"), *files]
        subprocess.run(command, stdout=sys.stderr, check=True)
