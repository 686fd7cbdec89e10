"""Streams of calls in which each has a new length, as text, speech and OCR applications make."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Inputs = dict[str, np.ndarray]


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


def shuffled(lengths: range) -> list[int]:
    return [lengths[i] for i in np.random.default_rng(0).permutation(len(lengths))]


STREAMS = {
    "minilm": Stream("minilm.onnx", sentence, shuffled(range(4, 65))),
    "minilm_quantized": Stream("streams/minilm_quantized.onnx", sentence, shuffled(range(4, 65))),
    "ppocr_rec": Stream("ppocr_rec.onnx", text_line, shuffled(range(56, 464, 8))),
    "ppocr_det": Stream("ppocr_det.onnx", page, shuffled(range(288, 512, 32))),
    "kokoro": Stream("streams/kokoro.onnx", phonemes, (6, 12, 20)),
}
