"""Damaged copies of real models run or are refused, within 2 GiB and 5 seconds."""

import os
import runpy
import signal
from collections import Counter
from pathlib import Path

import pytest

from formats.loading.samples import limited
from harness import SANITIZED, Ferrule

MODELS = (
    *("anomaly_autoencoder_int8", "dtln_stage1_float32", "kws_dscnn_int8", "resnet8_float32"),
    *("kws_dscnn_hybrid", "mnist_lstm_int8", "ocr_bilstm_while_hybrid", "text_sentiment_float32"),
    *("toy_transformer_float32", "wake_word_streaming_int8"),
)
COPIES_PER_MODEL = 300
MEGABYTES, SECONDS = 2048, 5

# The sanitizer reserves terabytes of addresses, so it has to keep the limit on memory itself.
ASAN_OPTIONS = (
    f"hard_rss_limit_mb={MEGABYTES}:max_allocation_size_mb={MEGABYTES}:allocator_may_return_null=1"
)


def ending(ferrule: Ferrule, model: Path, inputs: int, sanitized: bool) -> str:
    """The time is the processor's, which a busy machine does not stretch."""
    arguments = ["run", model, *["random"] * inputs, "--threads", 1]
    if sanitized:
        result = Ferrule(SANITIZED / "ferrule").call(
            *arguments,
            env=os.environ | {"ASAN_OPTIONS": ASAN_OPTIONS},
            preexec_fn=limited(CPU=SECONDS),
        )
    else:
        result = ferrule.call(*arguments, preexec_fn=limited(CPU=SECONDS, AS=MEGABYTES << 20))
    if result.returncode == 0:
        return "ran"
    if result.returncode in (2, 3) and "error: " in result.stderr:
        return "refused"
    if result.returncode == -signal.SIGXCPU:
        return f"took over {SECONDS} s"
    return f"exit code {result.returncode}: {result.stderr[:2000]}"


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "build",
    [
        pytest.param("release", marks=pytest.mark.full(target="damage")),
        pytest.param("sanitized", marks=pytest.mark.full(target="sanitized-inputs")),
    ],
)
def test_damaged_copies(
    ferrule: Ferrule, corpus: Path, tmp_path: Path, name: str, build: str
) -> None:
    trials = runpy.run_path(str(corpus.parent / "tools/damage.py"))["trials"]
    whole, path = (corpus / name / "model.tflite").read_bytes(), tmp_path / "model.tflite"
    inputs = len(list((corpus / name).glob("input_*.npy")))
    endings = {}
    for damage in trials(whole, COPIES_PER_MODEL):
        path.write_bytes(damage.apply(whole))
        endings[damage] = ending(ferrule, path, inputs, build == "sanitized")
    counts = Counter(endings.values())
    print(name, build, dict(counts))
    assert {copy: end for copy, end in endings.items() if end not in ("ran", "refused")} == {}
    assert min(counts["ran"], counts["refused"]) > 0
