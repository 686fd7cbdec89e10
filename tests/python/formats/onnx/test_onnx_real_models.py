"""The trained models of `make onnx-models`, against ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import ferrule
from formats.onnx.models import noise, oracle
from harness import ROOT

pytestmark = pytest.mark.full(target="onnx")


def find(name: str) -> Path:
    folder = Path(os.environ.get("FERRULE_ONNX_MODELS") or ROOT / "build/onnx-models")
    path = folder / f"{name}.onnx"
    if not path.is_file():
        pytest.fail(f"{path} does not exist: run `make onnx-models`, or set FERRULE_ONNX_MODELS")
    return path


def check_runs(name: str, *runs: list[np.ndarray]) -> None:
    """One program serves all the shapes."""
    path = find(name)
    program = ferrule.load(path).compile()
    for inputs in runs:
        for result, expected in zip(program(*inputs), oracle(path, *inputs), strict=True):
            peak = np.abs(expected).max()
            assert np.ptp(expected) > peak / 2 > 0.1, "a flat output would hide errors"
            np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4 * peak, strict=True)


def printed_page(height: int, width: int) -> np.ndarray:
    """Lines of dark text on white, in -1..1."""
    page = Image.new("RGB", (width, height), "white")
    for top in range(4, height - 40, 56):
        ImageDraw.Draw(page).text((8, top), "Ferrule reads 3 formats", "black", font_size=30)
    return np.asarray(page, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "dinov2_small"])
def test_image_models(name: str) -> None:
    check_runs(name, [noise(1, 3, 224, 224)], [noise(2, 3, 224, 224, seed=1)])


def test_sentence_encoder() -> None:
    runs = []
    for batch, length in ((1, 7), (2, 40), (1, 128)):
        tokens = np.random.default_rng(length).integers(1000, 30000, (batch, length))
        mask = np.ones_like(tokens)
        mask[1:, length // 2 :] = 0
        runs.append([tokens, mask, np.zeros_like(tokens)])
    check_runs("minilm", *runs)


def test_text_detector() -> None:
    check_runs("ppocr_det", [printed_page(160, 384)], [printed_page(352, 480)])


def test_text_recogniser() -> None:
    check_runs("ppocr_rec", [printed_page(48, 320)], [printed_page(48, 504)])
