"""Runs a Python program, unedited, with Ferrule in place of ONNX Runtime."""

import runpy
import sys
from pathlib import Path

from ferrule.onnxruntime import install

USAGE = """usage: python -m ferrule.onnxruntime SCRIPT [ARGUMENT...]
       python -m ferrule.onnxruntime -m MODULE [ARGUMENT...]"""


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__, USAGE, sep="\n\n")
        return 0
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or not (is_module or Path(sys.argv[0]).exists()):
        print(f"there is no file {sys.argv[0]!r}" if sys.argv else USAGE, file=sys.stderr)
        return 2
    install()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return 0
    if not sys.flags.safe_path:  # As for `python SCRIPT`, its folder replaces the working one.
        sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    runpy.run_path(sys.argv[0], run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main())
