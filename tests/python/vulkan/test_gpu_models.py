"""Whole models on the vulkan backend, against LiteRT's reference kernels run live."""

import os
from pathlib import Path

import pytest

from benchmarks.models import TRAINED_TOLERANCE, Model, load_arrays, mismatch, prepare_case
from benchmarks.zoo import NETWORKS
from formats.tflite.litert import Oracle
from harness import CORE_MODELS, EXTENDED_MODELS, ROOT, load_numbered
from vulkan.support import FP16, VULKAN, ValidatedFerrule

# A software GPU compiles each pipeline slowly, so only these run every day.
SMALL = ("anomaly_autoencoder_int8", "dtln_stage1_float32", "kws_dscnn_int8", "resnet8")
QUANTIZED = [name for name in CORE_MODELS if name.endswith("int8")]
FLOAT = [name for name in CORE_MODELS if name not in QUANTIZED]


def by_size(names: list[str]) -> list[object]:
    return [
        n if n.startswith(SMALL) else pytest.param(n, marks=pytest.mark.full(target="gpu"))
        for n in names
    ]


def distance(
    gpu: ValidatedFerrule, litert: Oracle, model: Path, tolerance: float, *flags: str
) -> str | None:
    inputs = load_numbered(model.parent, "input")
    outputs = gpu.run(model, inputs, *VULKAN, *flags)
    return mismatch(outputs, litert.run(model.read_bytes(), inputs), tolerance)


@pytest.mark.parametrize("name", by_size(FLOAT))
def test_float_model_runs_whole(
    gpu: ValidatedFerrule, litert: Oracle, corpus: Path, name: str
) -> None:
    model = corpus / name / "model.tflite"
    assert distance(gpu, litert, model, TRAINED_TOLERANCE, "--no-fallback") is None


@pytest.mark.parametrize("name", by_size(QUANTIZED))
def test_quantized_model_has_the_references_bits(
    gpu: ValidatedFerrule, litert: Oracle, corpus: Path, name: str
) -> None:
    assert distance(gpu, litert, corpus / name / "model.tflite", 0) is None


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_model_keeps_its_convolutions_on_the_gpu(
    gpu: ValidatedFerrule, corpus: Path, name: str
) -> None:
    backends = gpu.json("inspect", corpus / name / "model.tflite")["backends"]
    (vulkan,) = (backend for backend in backends if backend["name"] == "vulkan")
    assert [op for op in vulkan["fallback"] if "CONV" in op["type"]] == []


@pytest.mark.full(target="gpu")
@pytest.mark.parametrize("name", NETWORKS)
def test_full_size_network_runs_whole(gpu: ValidatedFerrule, name: str) -> None:
    zoo = Path(os.environ.get("FERRULE_ZOO") or ROOT / "build/zoo").resolve()
    case = prepare_case(Model(zoo / f"{name}_f32.tflite"), zoo / "reference")
    outputs = gpu.run(case.model.path, load_arrays(case.folder, "input"), *VULKAN, "--no-fallback")
    assert mismatch(outputs, load_arrays(case.folder, "expected"), case.model.tolerance) is None


@pytest.mark.full(target="gpu")
@pytest.mark.parametrize(
    "name", [n for n in EXTENDED_MODELS if n.startswith(("mnist", "ocr", "t"))]
)
def test_diff_passes_a_model_with_state_or_subgraphs(
    gpu: ValidatedFerrule, corpus: Path, name: str
) -> None:
    inputs = sorted((corpus / name).glob("input_*.npy"))
    assert gpu.json("diff", corpus / name / "model.tflite", *inputs, *VULKAN)["ok"]


def test_fp16_keeps_resnet8_within_a_point(gpu: ValidatedFerrule, corpus: Path) -> None:
    model, samples = corpus / "resnet8_float32/model.tflite", corpus / "eval/cifar10"
    report = gpu.json("eval", model, samples, "--backend", "cpu,vulkan", *FP16[2:], "--no-fallback")
    single, half = report["results"]
    assert single["top1"] > 0.8
    assert 100 * abs(half["top1_correct"] - single["top1_correct"]) <= report["scored"]
