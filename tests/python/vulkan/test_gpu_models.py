"""Whole models on the vulkan backend, against LiteRT's reference kernels run live."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tokenizers import Tokenizer

from benchmarks.models import (
    TRAINED_TOLERANCE,
    Model,
    load_arrays,
    mismatch,
    numbered_files,
    prepare_case,
)
from benchmarks.zoo import NETWORKS
from examples.transcribe import log_mel
from ferrule import processing
from formats.onnx.test_onnx_real_models import find
from formats.tflite.litert import Oracle
from harness import CORE_MODELS, EXTENDED_MODELS, ROOT, load_numbered, save_numbered
from language.test_real_language_models import MODELS, RECORDINGS
from vulkan.support import FP16, VULKAN, ValidatedFerrule

# A software GPU compiles each pipeline slowly, so only these run every day.
SMALL = ("anomaly_autoencoder_int8", "dtln_stage1_float32", "kws_dscnn_int8", "resnet8")
QUANTIZED = [name for name in CORE_MODELS if name.endswith("int8")]
# They have 16-bit layers, control flow or detection post-processing.
PARTLY_ON_THE_GPU = ("kws_dscnn_int16x8", "ocr_bilstm_while_hybrid", "ssd_mobilenet_v1_uint8")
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
    assert distance(gpu, litert, corpus / name / "model.tflite", 0, "--no-fallback") is None


@pytest.mark.full(target="gpu")
@pytest.mark.parametrize("name", NETWORKS)
def test_full_size_network_runs_whole(gpu: ValidatedFerrule, name: str) -> None:
    zoo = Path(os.environ.get("FERRULE_ZOO") or ROOT / "build/zoo").resolve()
    case = prepare_case(Model(zoo / f"{name}_f32.tflite"), zoo / "reference")
    outputs = gpu.run(case.model.path, load_arrays(case.folder, "input"), *VULKAN, "--no-fallback")
    assert mismatch(outputs, load_arrays(case.folder, "expected"), case.model.tolerance) is None


@pytest.mark.full(target="gpu")
@pytest.mark.parametrize("name", CORE_MODELS + EXTENDED_MODELS)
def test_diff_passes_the_corpus(gpu: ValidatedFerrule, corpus: Path, name: str) -> None:
    inputs = numbered_files(corpus / name, "input")
    flags = () if name in PARTLY_ON_THE_GPU else ("--no-fallback",)
    assert gpu.json("diff", corpus / name / "model.tflite", *inputs, *VULKAN, *flags)["ok"]


def check_whole(gpu: ValidatedFerrule, model: Path, inputs: list[np.ndarray], folder: Path) -> None:
    files = save_numbered(folder, "input", inputs)
    assert gpu.json("diff", model, *files, *VULKAN, "--no-fallback")["ok"]


@pytest.mark.full(target="gpu")
def test_diff_passes_minilm(gpu: ValidatedFerrule, tmp_path: Path) -> None:
    tokenizer = Tokenizer.from_file(str(MODELS / "packages/minilm/tokenizer.json"))
    tokenizer.enable_padding()
    texts = tokenizer.encode_batch(["A cat sleeps.", "The board runs the model on its own GPU."])
    fields = ("ids", "attention_mask", "type_ids")
    inputs = [np.array([getattr(text, field) for text in texts]) for field in fields]
    check_whole(gpu, find("minilm"), inputs, tmp_path)


@pytest.mark.full(target="gpu")
def test_diff_passes_dinov2(gpu: ValidatedFerrule, corpus: Path, tmp_path: Path) -> None:
    photo = np.asarray(Image.open(corpus / "images/cat.jpg").resize((224, 224)), np.float32)
    pixels = (photo.transpose(2, 0, 1)[None] / 255 - 0.45) / 0.225
    check_whole(gpu, find("dinov2_small"), [pixels], tmp_path)


@pytest.mark.full(target="gpu")
def test_diff_passes_whispers_encoder(gpu: ValidatedFerrule, tmp_path: Path) -> None:
    recording = processing.read_audio(RECORDINGS / "sense_and_sensibility_01_austen_64kb-0880.wav")
    spectrum = log_mel(recording.samples.ravel(), 80)
    check_whole(gpu, MODELS / "packages/whisper/encoder_model.onnx", [spectrum], tmp_path)


def test_fp16_keeps_resnet8_within_a_point(gpu: ValidatedFerrule, corpus: Path) -> None:
    model, samples = corpus / "resnet8_float32/model.tflite", corpus / "eval/cifar10"
    report = gpu.json("eval", model, samples, "--backend", "cpu,vulkan", *FP16[2:], "--no-fallback")
    single, half = report["results"]
    assert single["top1"] > 0.8
    assert 100 * abs(half["top1_correct"] - single["top1_correct"]) <= report["scored"]
