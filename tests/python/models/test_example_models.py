"""The committed Fashion-MNIST example, which needs no corpus."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.models import TRAINED_TOLERANCE, mismatch
from formats.tflite.litert import Oracle
from harness import ROOT, Ferrule
from models.checks import check_cpu_backend

EXAMPLE = ROOT / "examples/fashion_mnist"
PICTURES = {
    "ankle_boot": "Ankle boot",
    "bag": "Bag",
    "dress": "Dress",
    "sneaker": "Sneaker",
    "trouser": "Trouser",
}


@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize(("kind", "flags"), [("int8", []), ("float32", ["--range=0:1"])])
def test_example_names_the_picture(
    ferrule: Ferrule, kind: str, flags: list[str], picture: str
) -> None:
    model, labels = EXAMPLE / f"resnet_{kind}.tflite", EXAMPLE / "labels.txt"
    image = EXAMPLE / f"images/{picture}.png"
    text = ferrule.succeed("run", model, image, "--labels", labels, "--top", 1, *flags)
    printed = [label for label in labels.read_text().splitlines() if label in text]
    assert printed == [PICTURES[picture]]


def blend_of_two_classes() -> np.ndarray:
    """Pixels that the model is unsure of, since a saturated softmax would hide errors."""
    paths: list[Path] = [EXAMPLE / f"images/{name}.png" for name in ("sneaker", "ankle_boot")]
    return np.mean([np.asarray(Image.open(path)) for path in paths], axis=0).reshape(1, 28, 28, 1)


@pytest.mark.parametrize("kind", ["int8", "float32"])
def test_example_matches_litert(
    ferrule: Ferrule, litert: Oracle, isas: list[str], kind: str
) -> None:
    model, pixels = EXAMPLE / f"resnet_{kind}.tflite", blend_of_two_classes()
    inputs = [(pixels - 128 if kind == "int8" else pixels / 255).astype(kind)]
    expected = litert.run(model.read_bytes(), inputs)
    assert len(set(expected[0].flat)) > 2
    outputs = ferrule.run(model, inputs, "--backend", "reference")
    assert mismatch(outputs, expected, TRAINED_TOLERANCE) is None
    check_cpu_backend(ferrule, model, inputs, expected, TRAINED_TOLERANCE, isas)
