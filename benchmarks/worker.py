"""Runs one peer on one model, in a process of its own.

Loads the model, runs it once, saves its outputs and answers with one line of JSON. Then, for each
number of seconds that it reads, it times runs for that long and answers with their median.
"""

import argparse
import functools
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.models import load_arrays, save_arrays


class Session(NamedTuple):
    """A model with its inputs in place, so that `invoke` does nothing but run it."""

    invoke: Callable[[], object]
    outputs: Callable[[], list[np.ndarray]]


def open_litert(model: Path, inputs: list[np.ndarray], threads: int) -> Session:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(model), num_threads=threads)  # XNNPACK is on by default.
    interpreter.allocate_tensors()
    for tensor, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(tensor["index"], array)
    outputs = [tensor["index"] for tensor in interpreter.get_output_details()]
    return Session(interpreter.invoke, lambda: [interpreter.get_tensor(i) for i in outputs])


def to_onnx_form(array: np.ndarray, change: str | None) -> np.ndarray:
    """Make the change that to_onnx.py recorded for an input."""
    if change == "nchw":
        return array.transpose(0, 3, 1, 2).copy()
    return (array.astype(np.int16) + 128).astype(np.uint8) if change == "uint8" else array


def from_onnx_form(array: np.ndarray, change: str | None) -> np.ndarray:
    if change == "nchw":
        return array.transpose(0, 2, 3, 1)
    return (array.astype(np.int16) - 128).astype(np.int8) if change == "uint8" else array


def open_onnxruntime(model: Path, inputs: list[np.ndarray], threads: int) -> Session:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    changes = session.get_modelmeta().custom_metadata_map
    binding = session.io_binding()
    for tensor, array in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_cpu_input(tensor.name, to_onnx_form(array, changes.get(tensor.name)))
    names = [tensor.name for tensor in session.get_outputs()]
    for name in names:
        binding.bind_output(name)

    def outputs() -> list[np.ndarray]:
        return list(map(from_onnx_form, binding.copy_outputs_to_cpu(), map(changes.get, names)))

    return Session(functools.partial(session.run_with_iobinding, binding), outputs)


def open_openvino(model: Path, inputs: list[np.ndarray], threads: int) -> Session:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # The default is 16 bits on processors that have them.
    }
    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({index: list(array.shape) for index, array in enumerate(inputs)})
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    for tensor, array in zip(request.input_tensors, inputs, strict=True):
        tensor.data[...] = array
    invoke = functools.partial(request.infer, share_outputs=True)
    return Session(invoke, lambda: [tensor.data for tensor in request.output_tensors])


class Peer(NamedTuple):
    package: str
    module: str
    open: Callable[[Path, list[np.ndarray], int], Session]


PEERS = {
    "litert": Peer("ai-edge-litert", "ai_edge_litert.interpreter", open_litert),
    "onnxruntime": Peer("onnxruntime", "onnxruntime", open_onnxruntime),
    "openvino": Peer("openvino", "openvino", open_openvino),
}


def peak_rss_bytes() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM:"))


def reset_peak_rss() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def median_ms(invoke: Callable[[], object], seconds: float) -> float:
    invoke()  # Refills the caches after another runtime's turn.
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        invoke()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("input_dir", type=Path)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("threads", type=int)
    args = parser.parse_args()

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    peer = PEERS[args.peer]
    importlib.import_module(peer.module)  # Importing is no part of loading a model.
    inputs = load_arrays(args.input_dir, "input")
    reset_peak_rss()
    idle_bytes = peak_rss_bytes()

    start = time.perf_counter()
    session = peer.open(args.model, inputs, args.threads)
    session.invoke()
    startup_ms = (time.perf_counter() - start) * 1e3
    memory_bytes = peak_rss_bytes() - idle_bytes
    save_arrays(args.output_dir, "output", session.outputs())
    print(json.dumps({"startup_ms": startup_ms, "memory_bytes": memory_bytes}), flush=True)

    for line in sys.stdin:
        print(json.dumps({"median_ms": median_ms(session.invoke, float(line))}), flush=True)


if __name__ == "__main__":
    main()
