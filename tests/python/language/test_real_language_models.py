"""SmolLM2, DistilGPT-2 and Whisper from their exporters, and a decoder of a billion weights."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import OpResolverType
from tokenizers import Tokenizer

import ferrule
from benchmarks.language import litert
from benchmarks.packages.samples import RECORDINGS, sentences
from harness import ROOT
from language.decoders import Sizes, write_folder

pytestmark = pytest.mark.full(target="language")

MODELS = Path(os.environ.get("FERRULE_ONNX_MODELS") or ROOT / "build/onnx-models")
SMOLLM2 = MODELS / "language"

# Prints the peak memory of generating, without that of the tokenizer.
MEASURE = """
import sys
from pathlib import Path
from benchmarks.worker import peak_rss_bytes, reset_peak_rss
from ferrule._language.model import Decoder, Folder, load

reset_peak_rss()
idle, folder = peak_rss_bytes(), Folder(Path(sys.argv[1]))
decoder = Decoder(load(folder.model_file(None)), folder, 2)
for length in range(256, 321):
    decoder.logits_after(list(range(length)), 320)
print(peak_rss_bytes() - idle)
"""


def python(*arguments: object) -> str:
    environment = os.environ | {"PYTHONPATH": str(Path(ferrule.__file__).parents[1])}
    return subprocess.check_output(
        [sys.executable, *map(str, arguments)], env=environment, cwd=ROOT, text=True
    )


@pytest.mark.parametrize("export", ["builder", "pytorch"])
def test_greedy_text_is_that_of_transformers(export: str, tmp_path: Path) -> None:
    expected = json.loads((SMOLLM2 / "expected.json").read_text())
    if export == "pytorch":
        shutil.copytree(
            SMOLLM2 / "source",
            tmp_path,
            ignore=shutil.ignore_patterns("*.safetensors"),
            dirs_exist_ok=True,
        )
        (tmp_path / "model.onnx").symlink_to((MODELS / "streams/smollm2.onnx").resolve())
    model = ferrule.LanguageModel(SMOLLM2 / "fp32" if export == "builder" else tmp_path)
    options = {"max_tokens": expected["max_tokens"], "temperature": 0}
    for prompt, text in expected["texts"].items():
        assert "".join(model.generate(prompt, **options)) == text
    assert "".join(model.chat(expected["conversation"], **options)) == expected["reply"]


def without_past(session: onnxruntime.InferenceSession, tokens: list[int]) -> dict[str, np.ndarray]:
    plain = {
        "input_ids": tokens,
        "attention_mask": [1] * len(tokens),
        "position_ids": range(len(tokens)),
    }
    return {
        port.name: np.array([plain[port.name]])
        if port.name in plain
        else np.zeros((1, port.shape[1], 0, 64), np.float32)
        for port in session.get_inputs()
    }


def test_an_optimum_folder() -> None:
    folder = MODELS / "packages/distilgpt2"
    session, tokens = onnxruntime.InferenceSession(folder / "model.onnx"), [464, 3139, 286]
    reply = list(ferrule.LanguageModel(folder).generate_tokens(tokens, max_tokens=20))
    (logits,) = session.run(["logits"], without_past(session, tokens + reply))
    assert reply == logits[0, 2:22].argmax(1).tolist()


def test_perplexity_at_4_bits_is_the_peer_s() -> None:
    path = SMOLLM2 / "int4/model.onnx"
    text = " ".join(sentences(80))
    tokens = Tokenizer.from_file(str(path.with_name("tokenizer.json"))).encode(text).ids[:2000]
    session = onnxruntime.InferenceSession(path)
    inputs = without_past(session, tokens)

    def perplexity(logits: np.ndarray) -> float:
        chosen = logits[0, np.arange(len(tokens) - 1), tokens[1:]]
        return np.exp((np.logaddexp.reduce(logits[0, :-1], 1) - chosen).mean())

    ours, theirs = (
        perplexity(ferrule.load(path).compile()(**inputs)[0]),
        perplexity(session.run(["logits"], inputs)[0]),
    )
    print(f"perplexity over {len(tokens)} tokens: {ours:.3f} against {theirs:.3f}")
    assert ours == pytest.approx(theirs, rel=0.01)


@pytest.mark.parametrize("name", ["smollm2", "billion"])
def test_memory_is_the_file_and_the_cache(name: str, tmp_path: Path) -> None:
    folder, values_per_token = SMOLLM2 / "int4", 30 * 2 * 3 * 64
    if name == "billion":
        sizes = Sizes(layers=24, heads=32, key_heads=8, width=64, inner=8192, vocabulary=32000)
        folder, values_per_token = write_folder(tmp_path, sizes, accuracy_level=4), 24 * 2 * 8 * 64
    file_bytes = sum(path.stat().st_size for path in folder.glob("model.onnx*"))
    peak, cache_bytes = int(python("-c", MEASURE, folder)), 320 * values_per_token * 4
    print(f"{name}: a peak of {peak:,} for a file of {file_bytes:,} and a cache of {cache_bytes:,}")
    assert peak <= 1.2 * file_bytes + cache_bytes


def test_a_litert_torch_export_gives_litert_s_tokens() -> None:
    path = SMOLLM2 / "litert/model.tflite"
    runtimes = litert.open_ferrule(path, 2), litert.open_litert(path, 2)
    assert litert.agreements(*runtimes, litert.prompt_beside(path)) == litert.NEW_TOKENS


# XNNPACK quantizes rows asymmetrically, which is finer, even where the file says not to. Ferrule
# follows the file, as LiteRT's own kernels do.
@pytest.mark.parametrize(
    ("name", "kernels"),
    [
        ("model_quantized", OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES),
        ("model_int4", OpResolverType.AUTO),
    ],
)
def test_a_quantized_export_is_as_good_as_on_litert(name: str, kernels: OpResolverType) -> None:
    """A rounding that flips changes later ones, so both are held against the float model."""
    path, prompt = (
        SMOLLM2 / f"litert/{name}.tflite",
        litert.prompt_beside(SMOLLM2 / "litert/model.tflite"),
    )

    def logits(prefill: litert.Prefill) -> np.ndarray:
        step = prefill(prompt[:-1])
        return np.array(
            [step(token, litert.PROMPT_TOKENS + i) for i, token in enumerate(prompt[:64])]
        )

    exact = logits(litert.open_litert(path.with_name("model.tflite"), 2))
    runtimes = litert.open_ferrule(path, 2), litert.open_litert(path, 2, kernels)
    ours, theirs = ((logits(runtime) - exact).std(-1).mean() for runtime in runtimes)
    print(f"{name}: logits are off by {ours:.3f} against {theirs:.3f}")
    assert ours <= 1.1 * theirs


def test_the_whisper_example() -> None:
    recording = RECORDINGS / "sense_and_sensibility_01_austen_64kb-0880.wav"
    text = python("examples/transcribe.py", MODELS / "packages/whisper", recording)
    # The words of the recordings' own transcription file.
    assert text.lower().replace("-", " ").strip(" .\n") == "he was not an ill disposed young man"
