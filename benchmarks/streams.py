"""Streams of calls in which each has a new length, as text, speech and OCR applications make."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Inputs = dict[str, np.ndarray]

PROMPT_TOKENS = 32
DECODED_LENGTHS = (8, *range(PROMPT_TOKENS, 97))
FRAME_FEATURES = 80


class Stream(NamedTuple):
    model: str
    """Its file, under the folder that make_onnx_models.py fills."""
    inputs: Callable[[np.random.Generator, int], Inputs]
    """The inputs of a call of that length."""
    lengths: Sequence[int]
    """The first is a warm-up, which is not timed."""


def sentence(rng: np.random.Generator, tokens: int) -> Inputs:
    ids = rng.integers(1000, 30000, (1, tokens))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}


def text_line(rng: np.random.Generator, width: int) -> Inputs:
    return {"x": rng.uniform(-1, 1, (1, 3, 48, width)).astype(np.float32)}


def page(rng: np.random.Generator, width: int) -> Inputs:
    return {"x": rng.uniform(-1, 1, (1, 3, width + 160, width)).astype(np.float32)}


def phonemes(rng: np.random.Generator, tokens: int) -> Inputs:
    return {
        "input_ids": np.pad(rng.integers(43, 69, (1, tokens - 2)), ((0, 0), (1, 1))),
        "style": rng.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


def piper_phonemes(rng: np.random.Generator, tokens: int) -> Inputs:
    """A pad follows each phoneme. The noise is drawn, but scaled to 0, so that outputs compare."""
    ids = rng.integers(14, 60, (1, tokens)) * (np.arange(tokens) % 2 == 0)
    scales = np.array([0, 1, 0], np.float32)
    return {"input": ids, "input_lengths": np.array([tokens]), "scales": scales}


def audio_chunk(rng: np.random.Generator, samples: int) -> Inputs:
    return {
        "input": rng.normal(0, 0.1, (1, samples)).astype(np.float32),
        "state": rng.uniform(-1, 1, (2, 1, 128)).astype(np.float32),
        "sr": np.array(16000),
    }


def decoder_call(rng: np.random.Generator, past: int, new: int) -> Inputs:
    """For SmolLM2-135M, which has 30 layers with 3 heads of keys and values."""
    return {
        "input_ids": rng.integers(1000, 30000, (1, new)),
        "attention_mask": np.ones((1, past + new), np.int64),
        "position_ids": np.arange(past, past + new)[None],
        **{
            f"past_key_values.{layer}.{part}": rng.standard_normal((1, 3, past, 64), np.float32)
            for layer in range(30)
            for part in ("key", "value")
        },
    }


def prompt_or_token(rng: np.random.Generator, total: int) -> Inputs:
    past = 0 if total == PROMPT_TOKENS else total - 1
    return decoder_call(rng, past, total - past)


def without_positions(rng: np.random.Generator, total: int) -> Inputs:
    """onnxruntime-genai's builder derives them from the mask."""
    return {
        name: value for name, value in prompt_or_token(rng, total).items() if name != "position_ids"
    }


def frames(rng: np.random.Generator, count: int) -> Inputs:
    return {"frames": rng.standard_normal((1, count, FRAME_FEATURES), np.float32)}


def shuffled(lengths: range) -> list[int]:
    return [lengths[i] for i in np.random.default_rng(0).permutation(len(lengths))]


STREAMS = {
    "minilm": Stream("minilm.onnx", sentence, shuffled(range(4, 65))),
    "minilm_quantized": Stream("streams/minilm_quantized.onnx", sentence, shuffled(range(4, 65))),
    "ppocr_rec": Stream("ppocr_rec.onnx", text_line, shuffled(range(56, 464, 8))),
    "ppocr_det": Stream("ppocr_det.onnx", page, shuffled(range(288, 512, 32))),
    "kokoro": Stream("streams/kokoro.onnx", phonemes, (6, 12, 20)),
    "kokoro_quantized": Stream("streams/kokoro_quantized.onnx", phonemes, (12, 20, 55, 35)),
    "piper": Stream("streams/piper.onnx", piper_phonemes, shuffled(range(21, 141, 20))),
    "silero": Stream("streams/silero.onnx", audio_chunk, [576] * 1000),
    "smollm2": Stream("streams/smollm2.onnx", prompt_or_token, DECODED_LENGTHS),
    "smollm2_fp32": Stream("language/fp32/model.onnx", without_positions, DECODED_LENGTHS),
    "smollm2_int4": Stream("language/int4/model.onnx", without_positions, DECODED_LENGTHS),
    "keras_lstm": Stream("streams/keras_lstm.onnx", frames, shuffled(range(20, 220, 4))),
}
