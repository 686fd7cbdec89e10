"""Real models, on every backend, against LiteRT's reference kernels run live."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from benchmarks.models import HYBRID_TOLERANCE, TRAINED_TOLERANCE, mismatch
from formats.tflite.litert import Oracle
from harness import CORE_MODELS, EXTENDED_MODELS, Ferrule, load_numbered
from models.checks import check_cpu_backend, convolutions_on_fallback


@dataclass(frozen=True)
class Sample:
    model: Path
    inputs: list[np.ndarray]
    expected: list[np.ndarray]

    def mismatch(self, ferrule: Ferrule, *flags: object) -> str | None:
        outputs = ferrule.run(self.model, self.inputs, *flags)
        return mismatch(outputs, self.expected, TRAINED_TOLERANCE)


@pytest.fixture(scope="module", params=CORE_MODELS)
def core(request: pytest.FixtureRequest, corpus: Path, litert: Oracle) -> Sample:
    model = corpus / request.param / "model.tflite"
    inputs = load_numbered(model.parent, "input")
    return Sample(model, inputs, litert.run(model.read_bytes(), inputs))


def test_reference_backend_matches_litert(ferrule: Ferrule, core: Sample) -> None:
    assert core.mismatch(ferrule, "--backend", "reference") is None


def test_cpu_backend_matches_litert(ferrule: Ferrule, core: Sample, isas: list[str]) -> None:
    check_cpu_backend(ferrule, core.model, core.inputs, core.expected, TRAINED_TOLERANCE, isas)


def test_unoptimized_plan_matches_litert(ferrule: Ferrule, core: Sample) -> None:
    assert core.mismatch(ferrule, "--no-optimize") is None


def test_no_convolution_is_on_the_fallback(ferrule: Ferrule, core: Sample) -> None:
    assert convolutions_on_fallback(ferrule, core.model) == []


@pytest.mark.parametrize("name", EXTENDED_MODELS)
def test_extended_model_matches_litert(
    ferrule: Ferrule, corpus: Path, litert: Oracle, isas: list[str], name: str
) -> None:
    model = corpus / name / "model.tflite"
    inputs = load_numbered(model.parent, "input")
    if name == "selfie_segmentation_fp16":  # LiteRT's reference lacks its custom operator.
        expected = load_numbered(model.parent, "expected")
    else:
        expected = litert.run(model.read_bytes(), inputs)
    tolerance = HYBRID_TOLERANCE if name.endswith("hybrid") else TRAINED_TOLERANCE
    for flags in (["--backend", "reference"], ["--no-optimize"]):
        assert mismatch(ferrule.run(model, inputs, *flags), expected, tolerance) is None, flags
    check_cpu_backend(ferrule, model, inputs, expected, tolerance, isas)


@pytest.mark.parametrize("name", [name for name in EXTENDED_MODELS if "int16" not in name])
def test_extended_model_keeps_its_heavy_operators_off_the_fallback(
    ferrule: Ferrule, corpus: Path, name: str
) -> None:
    model = corpus / name / "model.tflite"
    (row,) = ferrule.json("bench", model, "--warmup", 0, "--runs", 1, "--profile")["results"]
    slow = {kind for s in row["steps"] if s["macs"] and s["fallback_reason"] for kind in s["types"]}
    assert slow <= {"TFLite_Detection_PostProcess"}  # A search, with nothing to vectorize.


@pytest.mark.parametrize("name", EXTENDED_MODELS)
def test_diff_passes_an_extended_model(ferrule: Ferrule, corpus: Path, name: str) -> None:
    inputs = sorted((corpus / name).glob("input_*.npy"))
    report = ferrule.json("diff", corpus / name / "model.tflite", *inputs)
    assert report["ok"], report["verdict"]


@pytest.mark.parametrize(
    ("photo", "label"),
    [
        ("bird", "chickadee"),
        ("burger", "cheeseburger"),
        ("cat", "Egyptian cat"),
        ("grace_hopper", "military uniform"),
        ("hot_dog", "hotdog"),
    ],
)
def test_mobilenet_names_the_photo(ferrule: Ferrule, corpus: Path, photo: str, label: str) -> None:
    model, images = corpus / "mobilenet_v2_224_int8/model.tflite", corpus / "images"
    labels = images / "imagenet_labels.txt"
    text = ferrule.succeed("run", model, images / f"{photo}.jpg", "--labels", labels, "--top", 1)
    assert label in text
