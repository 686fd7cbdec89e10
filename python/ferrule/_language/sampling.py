"""Chooses the next token from a model's logits."""

import math
import operator

import numpy as np

from ferrule._arrays import Array
from ferrule._errors import InvalidArgumentError, InvalidModelError
from ferrule._language.folder import Sampling


class Sampler:
    def __init__(self, sampling: Sampling, seed: int | None) -> None:
        if not 0 <= sampling.temperature < math.inf:
            raise InvalidArgumentError(f"the temperature is {sampling.temperature}; give 0 or more")
        if operator.index(sampling.top_k) < 0:
            raise InvalidArgumentError(
                f"top_k is {sampling.top_k}; give 1 or more, or 0 for no limit"
            )
        if not 0 < sampling.top_p <= 1:
            raise InvalidArgumentError(
                f"top_p is {sampling.top_p}; give more than 0, and at most 1"
            )
        self._sampling = sampling
        self._random = np.random.default_rng(None if seed is None else operator.index(seed) % 2**64)

    def choose(self, logits: Array) -> int:
        best = int(logits.argmax())
        if not math.isfinite(logits[best]):
            raise InvalidModelError(
                "the model's logits are not finite; `ferrule diff` can find the layer"
            )
        if self._sampling.temperature == 0:
            return best
        tokens, weights = self._candidates(logits, logits[best])
        ends = np.cumsum(weights)
        return int(tokens[np.searchsorted(ends, self._random.random() * ends[-1], "right")])

    def _candidates(self, logits: Array, peak: float) -> tuple[Array, Array]:
        """The tokens that may be drawn, and their unnormalized probabilities."""
        top_k, top_p = self._sampling.top_k, self._sampling.top_p
        tokens = np.arange(len(logits))
        if 0 < top_k < len(logits):
            tokens = np.flatnonzero(logits >= np.partition(logits, -top_k)[-top_k])
        with np.errstate(over="ignore"):
            weights = np.exp(
                (logits[tokens].astype(np.float64) - peak) / self._sampling.temperature
            )
        if top_p == 1:
            return tokens, weights
        total = weights.sum()
        # The lighter ones together weigh less than the tail that is cut, so they need no sorting.
        heavy = np.flatnonzero(weights >= (1 - top_p) * total / len(weights))
        order = heavy[np.argsort(-weights[heavy], kind="stable")]
        kept = order[: np.searchsorted(np.cumsum(weights[order]), top_p * total) + 1]
        return tokens[kept], weights[kept]
