"""Runs a decoder on tokens, and keeps their keys and values from call to call."""

import itertools
import operator
import threading
from collections.abc import Sequence

import numpy as np

from ferrule._arrays import Array
from ferrule._errors import InvalidModelError, UnsupportedError
from ferrule._language.folder import Folder
from ferrule._model import Model
from ferrule._specs import TensorSpec

_PAST, _PRESENT = "past_key_values.", "present."
_PLAIN_INPUTS = ("input_ids", "attention_mask", "position_ids", "use_cache_branch")
# A longer piece of a prompt is no faster, and takes more memory.
_MOST_TOKENS_IN_A_RUN = 144
# A cache that is updated in place is copied only when it grows, which it does in such steps.
_CACHE_STEP = 128


def _cache_shape(spec: TensorSpec, folder: Folder, length: int) -> tuple[int, ...]:
    if len(spec.shape) != 4 or spec.shape_signature[2] >= 0:
        raise UnsupportedError(f"the cache {spec.name!r} is not [batch, heads, any length, width]")
    _, heads, _, width = spec.shape_signature
    sizes = heads if heads > 0 else folder.key_heads, width if width > 0 else folder.head_width
    if not (sizes[0] and sizes[1]):
        raise InvalidModelError(f"no file gives the heads and the width of {spec.name!r}")
    return 1, sizes[0], length, sizes[1]


def _check_ports(model: Model) -> None:
    inputs, outputs = ([spec.name for spec in specs] for specs in (model.inputs, model.outputs))
    if "input_ids" not in inputs or "logits" not in outputs:
        raise UnsupportedError(
            "a language model needs the input 'input_ids' and the output 'logits'"
        )
    if not any(name.startswith(_PAST) for name in inputs):
        raise UnsupportedError(
            "the model has no cache; export it with the task text-generation-with-past"
        )
    for name in inputs:
        is_carried = name.startswith(_PAST) and name.replace(_PAST, _PRESENT) in outputs
        if not is_carried and name not in _PLAIN_INPUTS:
            raise UnsupportedError(f"LanguageModel cannot tell what to give the input {name!r}")


class Decoder:
    def __init__(self, model: Model, folder: Folder, threads: int | None) -> None:
        _check_ports(model)
        self._folder = folder
        self._is_in_place = folder.takes_long_cache and any(
            "GroupQueryAttention" in kind for kind in model.operators
        )
        self._caches = {
            spec.name.replace(_PAST, _PRESENT): spec
            for spec in model.inputs
            if spec.name.startswith(_PAST)
        }
        self._inputs = [
            (i, spec) for i, spec in enumerate(model.inputs) if spec.name in _PLAIN_INPUTS
        ]
        self._logits = [spec.name for spec in model.outputs].index("logits")
        self._lock = threading.Lock()
        self._capacity = _CACHE_STEP
        # The shapes of a token's step, whose plan is then ready.
        past = self._capacity if self._is_in_place else 2
        shapes = {spec.name: _cache_shape(spec, folder, past) for spec in self._caches.values()}
        shapes |= {
            spec.name: self._value_of(spec, past - self._is_in_place, [0]).shape
            for _, spec in self._inputs
        }
        self.program = model.compile(threads=threads, shapes=shapes)
        self._execution = self.program.start(
            carry={output: spec.name for output, spec in self._caches.items()}
        )
        # Those that the cache holds; None before it is set, and while a run may leave it half done.
        self._tokens: list[int] | None = None

    def logits_after(self, tokens: list[int], expected_length: int) -> Array:
        """Those for the token that follows. Only the tokens that the cache lacks are run."""
        with self._lock:
            held, self._tokens = self._tokens or [], None
            kept = min(_common_length(held, tokens), len(tokens) - 1)
            self._shorten_cache(len(held), kept, max(expected_length, len(tokens)))
            if len(tokens) > self._capacity:
                self._capacity = _round_up(max(expected_length, len(tokens) * 3 // 2))
            for first in range(kept, len(tokens) - 1, _MOST_TOKENS_IN_A_RUN):
                piece = tokens[first : min(first + _MOST_TOKENS_IN_A_RUN, len(tokens) - 1)]
                self._run(first, piece, self._execution.carry_stop)
            self._run(len(tokens) - 1, tokens[-1:], self.program.operator_count)
            self._tokens = tokens.copy()
            logits: Array = self._execution.output(self._logits)
            return logits.reshape(-1)

    def _shorten_cache(self, held: int, kept: int, room: int) -> None:
        if kept == 0:
            self._capacity = _round_up(room)
            length = self._capacity if self._is_in_place else 0
            for spec in self._caches.values():
                empty = np.zeros(_cache_shape(spec, self._folder, length), spec.dtype)
                self._execution.set_input(spec.name, empty)
        elif kept < held and not self._is_in_place:
            caches = [self._execution.output(name)[:, :, :kept] for name in self._caches]
            for spec, cache in zip(self._caches.values(), caches, strict=True):
                self._execution.set_input(spec.name, cache)

    def _run(self, past: int, tokens: Sequence[int], stop: int) -> None:
        for position, spec in self._inputs:
            self._execution.set_input(position, self._value_of(spec, past, tokens))
        self._execution.run_to(stop)

    def _value_of(self, spec: TensorSpec, past: int, tokens: Sequence[int]) -> Array:
        total = past + len(tokens)
        if spec.name == "attention_mask":
            mask = np.zeros((1, self._capacity if self._is_in_place else total), spec.dtype)
            mask[0, :total] = 1
            return mask
        if spec.name == "use_cache_branch":
            return np.array([past > 0])
        return np.array([tokens if spec.name == "input_ids" else range(past, total)], spec.dtype)


def _round_up(length: int) -> int:
    return -(-length // _CACHE_STEP) * _CACHE_STEP


def _common_length(a: list[int], b: list[int]) -> int:
    if a == b[: len(a)]:  # The usual case, which this tells far sooner.
        return len(a)
    return sum(itertools.takewhile(bool, map(operator.eq, a, b)))
