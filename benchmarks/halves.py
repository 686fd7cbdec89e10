"""Time float32 ONNX models beside their float16 twins, and compare the twins' errors."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import ferrule
from benchmarks import tables
from benchmarks.streams import Inputs, sentence
from benchmarks.worker import median_ms

TURN_SECONDS = 0.02


def float16_twin(path: Path) -> bytes:
    """As ONNX Runtime's converter writes it. The inputs and outputs stay float32."""
    model = OnnxModel(convert_float_to_float16(onnx.load(path), keep_io_types=True))
    model.topological_sort()
    return bytes(model.model.SerializeToString())


def seeded_inputs(program: ferrule.Program) -> Inputs:
    rng, first = np.random.default_rng(0), program.inputs[0]
    if first.name == "input_ids":
        return sentence(rng, 128)
    return {first.name: rng.standard_normal(first.shape, np.float32)}


def peer(content: bytes, threads: int) -> Callable[[Inputs], list[np.ndarray]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return partial(onnxruntime.InferenceSession(content, options).run, None)


def measure(name: str, whole: bytes, half: bytes, threads: int, rounds: int) -> list[str]:
    programs = [ferrule.load(content).compile(threads=threads) for content in (whole, half)]
    inputs = seeded_inputs(programs[0])
    runs = [*(partial(p, **inputs) for p in programs), partial(peer(half, threads), inputs)]
    times = [[median_ms(run, TURN_SECONDS) for run in runs] for _ in range(rounds)]
    whole_ms, half_ms, peer_ms = map(statistics.median, zip(*times, strict=True))
    exact = peer(whole, threads)(inputs)[0]
    errors = [np.sqrt(np.mean((run()[0] - exact) ** 2) / np.mean(exact**2)) for run in runs[1:]]
    return [
        tables.escape(name),
        str(threads),
        " / ".join(map(tables.number, (whole_ms, half_ms, peer_ms))),
        f"{statistics.median(turn[1] / turn[0] for turn in times):.2f}",
        " / ".join(f"{error:.1e}" for error in errors),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.halves", description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="image classifiers or text encoders")
    parser.add_argument("--rounds", type=int, default=15, help="default: 15")
    args = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    rows = []
    for path in args.models:
        whole, half = path.read_bytes(), float16_twin(path)
        rows += [measure(path.stem, whole, half, threads, args.rounds) for threads in (1, 2)]
    titles = [
        "model",
        "threads",
        "float32 / float16 / the peer's float16, ms",
        "float16 over float32",
    ]
    print(tables.table([*titles, "error, Ferrule / peer"], rows))


if __name__ == "__main__":
    main()
