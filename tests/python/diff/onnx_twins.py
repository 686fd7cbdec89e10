"""Small ONNX models, and their twins as ONNX Runtime's own quantizer makes them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from formats.onnx.models import noise, parse

Sample = dict[str, np.ndarray]

ANCHORS = 64
HEAD_WEIGHTS = {
    "w": noise(16, 3, 3, 3) / 5,
    "w_box": noise(4, 16, 1, 1, seed=1) / 8,
    "w_class": noise(3, 16, 1, 1, seed=2) / 3,
    "b_class": np.float32([-1.5, -1.5, -1.5]),
    "pixels": np.float32(640),
    "rows_of_4": np.int64([1, 4, ANCHORS]),
    "rows_of_3": np.int64([1, 3, ANCHORS]),
}
HEAD = """
    sums = Conv <pads = [1, 1, 1, 1]> (x, w)
    features = Relu(sums)
    box_map = Conv(features, w_box)
    class_map = Conv(features, w_class, b_class)
    box_rows = Reshape(box_map, rows_of_4)
    logits = Reshape(class_map, rows_of_3)
    units = Sigmoid(box_rows)
    scores = Sigmoid(logits)
"""
JOINED = "boxes = Mul(units, pixels)  joined = Concat <axis = 1> (boxes, scores)"
# Each has the shape of y, the nodes that make it, and the node that loses the scores.
LAYOUTS = {
    "rows": ("1, 7, 64", "boxes = Mul(units, pixels) y = Concat <axis = 1> (boxes, scores)", "y"),
    "columns": ("1, 64, 7", f"{JOINED} y = Transpose <perm = [0, 2, 1]> (joined)", "joined"),
    "flat": ("1, 448", f"{JOINED} y = Flatten(joined)", "joined"),
    "scaled last": (
        "1, 7, 64",
        """joined = Concat <axis = 1> (units, scores)
        sizes = Constant <value = float[7, 1] {640, 640, 640, 640, 1, 1, 1}> ()
        y = Mul(joined, sizes)""",
        "y",
    ),
}


def named(model: onnx.ModelProto) -> onnx.ModelProto:
    """Each node is called after its result: `y` comes from "/y"."""
    for node in model.graph.node:
        node.name = f"/{node.output[0]}"
    return model


def detector(layout: str = "rows", **weights: np.ndarray) -> onnx.ModelProto:
    """Four rows of boxes from 0 to 640, and three of scores from 0 to 1, in one output."""
    shape, tail, _ = LAYOUTS[layout]
    text = f"detector (float[1, 3, 8, 8] x) => (float[{shape}] y) {{ {HEAD} {tail} }}"
    return named(parse(text, weights=HEAD_WEIGHTS | weights))


def scores_in(output: np.ndarray, layout: str = "rows") -> np.ndarray:
    rows = output.transpose(0, 2, 1) if layout == "columns" else output
    return rows.reshape(7, ANCHORS)[4:]


def pictures(count: int) -> list[Sample]:
    return [{"x": noise(1, 3, 8, 8, seed=10 + i)} for i in range(count)]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Sample | None:
        return next(self.samples, None)


def quantize(model: Path, samples: Sequence[Sample], form: str = "QDQ", **options: object) -> Path:
    """Weights take 7 bits unless told otherwise, so that no processor's sums saturate."""
    twin = model.with_name("twin.onnx")
    options = {"per_channel": True, "reduce_range": True} | options
    if form == "dynamic":
        quantization.quantize_dynamic(model, twin, **options)
    else:
        quantization.quantize_static(
            model,
            twin,
            Calibration(samples),
            quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8,
            **options,
        )
    return twin


def save(model: onnx.ModelProto, folder: Path) -> Path:
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def save_sample(sample: Mapping[str, np.ndarray], path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **sample)
    return path.with_suffix(".npz")


def position(model: Path, name: str) -> int:
    return [node.name for node in onnx.load(model).graph.node].index(name)
