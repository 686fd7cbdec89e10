"""Runs one stream on one runtime, in a process of its own, and answers with one line of JSON.

Both runtimes are called from Python, as an application would call them. Each call is made twice:
at a length that is new to the runtime, and again at once.
"""

import argparse
import importlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.models import save_arrays
from benchmarks.streams import STREAMS, Inputs
from benchmarks.worker import peak_rss_bytes, reset_peak_rss

Call = Callable[[Inputs], list[np.ndarray]]


def open_ferrule(model: Path, threads: int) -> Call:
    import ferrule

    program = ferrule.load(model).compile(threads=threads)
    return lambda inputs: program(**inputs)


def open_onnxruntime(model: Path, threads: int) -> Call:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, inputs))


RUNTIMES = {"ferrule": open_ferrule, "onnxruntime": open_onnxruntime}


def milliseconds(call: Call, inputs: Inputs) -> float:
    start = time.perf_counter()
    call(inputs)
    return (time.perf_counter() - start) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=RUNTIMES)
    parser.add_argument("stream", choices=STREAMS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("output_dir", type=Path, help="gets the outputs of the last call")
    args = parser.parse_args()

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    importlib.import_module(args.runtime)  # Its libraries are no part of a model's memory.
    stream, rng = STREAMS[args.stream], np.random.default_rng(0)
    warm_up, *timed = (stream.inputs(rng, length) for length in stream.lengths)
    reset_peak_rss()
    idle_bytes = peak_rss_bytes()

    call = RUNTIMES[args.runtime](args.folder / stream.model, args.threads)
    call(warm_up)
    new_ms, repeat_ms = np.mean([[milliseconds(call, x) for _ in range(2)] for x in timed], axis=0)
    memory_bytes = peak_rss_bytes() - idle_bytes
    save_arrays(args.output_dir, "output", call(timed[-1]))
    print(json.dumps({"new_ms": new_ms, "repeat_ms": repeat_ms, "memory_bytes": memory_bytes}))


if __name__ == "__main__":
    main()
