#!/usr/bin/env python3
"""Runs an .onnx file on ONNX Runtime, for `ferrule diff --runner`.

It needs NumPy and the `onnxruntime` package. Examples:

    ferrule diff model.onnx --runner 'python3 runners/onnxruntime_runner.py --optimization none'
    ferrule diff model.onnx --runner 'python3 runners/onnxruntime_runner.py --provider CUDA'
"""

import argparse
import os
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort

LEVELS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
SUFFIX = "ExecutionProvider"


def key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--optimization", choices=LEVELS, default="all", help="default: all, as in ONNX Runtime"
    )
    # ONNX Runtime would fall back to the CPU for any other, and the comparison would pass.
    parser.add_argument(
        "--provider",
        type=lambda name: name.removesuffix(SUFFIX),
        choices=[name.removesuffix(SUFFIX) for name in ort.get_available_providers()],
        default="CPU",
    )
    parser.add_argument(
        "--provider-option", metavar="KEY=VALUE", type=key_and_value, action="append", default=[]
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("model", type=Path)
    parser.add_argument("input_dir", type=Path, help="holds input_<i>.npy")
    parser.add_argument("output_dir", type=Path, help="receives output_<i>.npy")
    return parser.parse_args()


def make_session(arguments: argparse.Namespace) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.graph_optimization_level = LEVELS[arguments.optimization]
    options.intra_op_num_threads = arguments.threads
    provider = arguments.provider + SUFFIX
    session = ort.InferenceSession(
        str(arguments.model), options, [(provider, dict(arguments.provider_option))]
    )
    if provider not in session.get_providers():
        raise SystemExit(f"{provider} did not start")
    session.disable_fallback()
    return session


def main() -> None:
    ort.disable_telemetry_events()
    arguments = parse_arguments()
    session = make_session(arguments)
    inputs = {
        port.name: np.load(arguments.input_dir / f"input_{index}.npy")
        for index, port in enumerate(session.get_inputs())
    }
    for index, value in enumerate(session.run(None, inputs)):
        np.save(arguments.output_dir / f"output_{index}.npy", value)


if __name__ == "__main__":
    main()
