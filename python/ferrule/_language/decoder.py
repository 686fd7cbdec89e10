"""Runs a decoder on tokens, and keeps their keys and values from call to call."""

import itertools
import operator
import threading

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
        # The shapes of a token's step, whose plan is then ready.
        capacity = _CACHE_STEP if self._is_in_place else 2
        shapes = {spec.name: _cache_shape(spec, folder, capacity) for spec in self._caches.values()}
        shapes |= {
            spec.name: self._value_of(spec, [0] * 3, range(2, 3)).shape for _, spec in self._inputs
        }
        self.program = model.compile(threads=threads, shapes=shapes)
        self._switches = _length_switches(model) if self._is_in_place else []
        carry = {output: spec.name for output, spec in self._caches.items()}
        self._execution = self.program.start(keep=self._switches, carry=carry)
        # What the cache holds, under which values of the switches, and the length of its arrays.
        self._tokens: list[int] = []
        self._switched: list[bool] = []
        self._capacity = 0

    def logits_after(self, tokens: list[int], expected_length: int) -> Array:
        """Those for the token that follows. Only the tokens that the cache lacks are run."""
        with self._lock:
            kept = min(_common_length(self._tokens, tokens), len(tokens) - 1)
            self._tokens = []  # A run that fails leaves no cache.
            self._run_from(kept, tokens, expected_length)
            switched = [bool(self._execution.fetch(op).any()) for op in self._switches]
            if kept > 0 and switched != self._switched:
                self._run_from(0, tokens, expected_length)
            self._tokens, self._switched = tokens.copy(), switched
            logits: Array = self._execution.output(self._logits)
            return logits.reshape(-1)

    def _run_from(self, kept: int, tokens: list[int], expected_length: int) -> None:
        last = len(tokens) - 1
        for first in [*range(kept, last, _MOST_TOKENS_IN_A_RUN), last]:
            piece = range(
                first, min(first + _MOST_TOKENS_IN_A_RUN, last) if first < last else last + 1
            )
            for position, spec in self._inputs:
                self._execution.set_input(position, self._value_of(spec, tokens, piece))
            if first == kept:
                self._fit_cache(kept, len(tokens), expected_length)
            self._execution.run_to(
                self._execution.carry_stop if first < last else self.program.operator_count
            )
        if not self._is_in_place:
            self._capacity = len(tokens)

    def _fit_cache(self, kept: int, length: int, expected_length: int) -> None:
        """Keeps its first tokens. In place, it needs room for all; otherwise it must have none."""
        if kept > 0 and (length <= self._capacity if self._is_in_place else kept == self._capacity):
            return
        room = _round_up(max(length, expected_length, kept * 3 // 2))
        self._capacity = room if self._is_in_place else kept
        for spec in self._caches.values():
            cache = np.zeros(_cache_shape(spec, self._folder, self._capacity), spec.dtype)
            if kept > 0:
                cache[:, :, :kept] = self._execution.fetch(spec)[:, :, :kept]
            self._execution.set_input(spec.name, cache)

    def _value_of(self, spec: TensorSpec, tokens: list[int], piece: range) -> Array:
        if spec.name == "attention_mask":
            # Where it can, a piece shows the whole prompt's length, as one run of it would.
            mask = np.zeros((1, len(tokens) if self._is_in_place else piece.stop), spec.dtype)
            mask[0, : piece.stop] = 1
            return mask
        if spec.name == "use_cache_branch":
            return np.array([piece.start > 0])
        values = tokens[piece.start : piece.stop] if spec.name == "input_ids" else piece
        return np.array([values], spec.dtype)


def _length_switches(model: Model) -> list[int]:
    """The operators by which a model with LongRoPE chooses its rotary table for the total length.

    Keys that were made with one table are of no use with the other.
    """
    pairs = enumerate(itertools.pairwise(model.operators))
    return [op for op, kinds in pairs if kinds == ("Greater", "If")]


def _round_up(length: int) -> int:
    return -(-length // _CACHE_STEP) * _CACHE_STEP


def _common_length(a: list[int], b: list[int]) -> int:
    if a == b[: len(a)]:  # The usual case, which this tells far sooner.
        return len(a)
    return sum(itertools.takewhile(bool, map(operator.eq, a, b)))
