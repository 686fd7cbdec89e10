"""Classifies pictures on a Dask cluster. It needs `dask[distributed]` and Pillow.

python3 examples/dask_classify.py examples/fashion_mnist/images/*.png
"""

import sys
from pathlib import Path

import numpy as np
from distributed import Client
from PIL import Image

import ferrule

EXAMPLE = Path(__file__).parent / "fashion_mnist"


def classify(path: str, program: ferrule.Program) -> int:
    with Image.open(path) as picture:
        pixels = np.asarray(picture.convert("L").resize((28, 28)), np.float32) / 255
    (scores,) = program(pixels.reshape(1, 28, 28, 1))
    return int(scores.argmax())


def main() -> None:
    paths = sys.argv[1:]
    labels = (EXAMPLE / "labels.txt").read_text(encoding="utf-8").splitlines()
    # The cluster supplies the parallelism, so each run keeps to one thread.
    program = ferrule.load(EXAMPLE / "resnet_float32.tflite").compile(threads=1)
    cluster = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 2}
    with Client(**cluster) as client:  # type: ignore[no-untyped-call]
        # Each worker gets the program once, compiles it for its own processor, and shares it
        # between its threads.
        shared = client.scatter(program, broadcast=True)
        classes = client.gather(client.map(classify, paths, program=shared))
    for path, best in zip(paths, classes, strict=True):
        print(f"{path}: {labels[best]}")


if __name__ == "__main__":
    main()
