#!/usr/bin/env python3
"""Runs a .tflite file on LiteRT, for `ferrule diff --runner`.

It needs NumPy and the `ai-edge-litert` package. Examples:

    ferrule diff model.tflite --runner 'python3 runners/litert.py --kernels xnnpack'
    ferrule diff model.tflite --runner 'python3 runners/litert.py --delegate libnpu.so'
"""

import argparse
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

RESOLVERS = {
    "reference": OpResolverType.BUILTIN_REF,
    "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.BUILTIN,
}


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
        "--kernels",
        choices=RESOLVERS,
        help="default: xnnpack, as in LiteRT; reference for whatever a --delegate leaves",
    )
    parser.add_argument("--delegate", metavar="LIBRARY", help="an external delegate to load")
    parser.add_argument(
        "--delegate-option", metavar="KEY=VALUE", type=key_and_value, action="append", default=[]
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("model", type=Path)
    parser.add_argument("input_dir", type=Path, help="holds input_<i>.npy")
    parser.add_argument("output_dir", type=Path, help="receives output_<i>.npy")
    arguments = parser.parse_args()
    if arguments.delegate_option and not arguments.delegate:
        parser.error("--delegate-option needs --delegate")
    return arguments


def make_interpreter(arguments: argparse.Namespace) -> Interpreter:
    delegates = []
    if arguments.delegate:
        delegates.append(load_delegate(arguments.delegate, dict(arguments.delegate_option)))
    # With the reference kernels round it, every difference that is found is the delegate's.
    kernels = arguments.kernels or ("reference" if delegates else "xnnpack")
    return Interpreter(
        model_path=str(arguments.model),
        experimental_delegates=delegates,
        experimental_op_resolver_type=RESOLVERS[kernels],
        num_threads=arguments.threads,
    )


def main() -> None:
    arguments = parse_arguments()
    interpreter = make_interpreter(arguments)
    interpreter.allocate_tensors()
    for index, details in enumerate(interpreter.get_input_details()):
        value = np.load(arguments.input_dir / f"input_{index}.npy")
        if value.size:  # LiteRT has no memory for an empty tensor, and refuses to touch one.
            interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    for index, details in enumerate(interpreter.get_output_details()):
        value = np.empty(details["shape"], details["dtype"])
        if value.size:
            value = interpreter.get_tensor(details["index"])
        np.save(arguments.output_dir / f"output_{index}.npy", value)


if __name__ == "__main__":
    main()
