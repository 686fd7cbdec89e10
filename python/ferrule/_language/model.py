"""LanguageModel, which joins a folder's tokenizer, its decoder and a sampler."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any, TypedDict, Unpack

from ferrule._errors import InvalidArgumentError, InvalidInputError
from ferrule._language.decoder import Decoder
from ferrule._language.folder import Folder, Sampling
from ferrule._language.sampling import Sampler
from ferrule._language.text import Messages, Tokenizer
from ferrule._model import load
from ferrule._program import Program

# The cache has room for this many new tokens at first.
_USUAL_REPLY = 256
_SAMPLING = ("temperature", "top_k", "top_p")


class GenerationOptions(TypedDict, total=False):
    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    seed: int | None
    stop_tokens: Iterable[int | str] | int | None


@dataclass
class Usage:
    """What a reply has taken so far."""

    prompt_tokens: int = 0
    prompt_seconds: float = 0
    """Until the first new token was chosen."""
    new_tokens: int = 0
    new_seconds: float = 0
    """For the new tokens after the first."""
    ended_by: str | None = None
    """"stop_token", "max_tokens" or "context"; None while the reply goes on."""


class LanguageModel:
    """Generates text with a folder from onnxruntime-genai's builder or from Optimum.

    It keeps the cache of the last text, so a prompt that goes on from there costs only its new
    tokens. `generate`, `chat` and `generate_tokens` take these options:

        max_tokens: By default, until a stop token or the end of the context.
        temperature: 0 takes the likeliest token. This and the next two are by default the folder's.
        top_k: Draws among this many of the likeliest tokens; 0 for all.
        top_p: Draws among the likeliest tokens that together have this probability.
        seed: Makes the draws repeatable.
        stop_tokens: Texts or numbers of tokens that end the reply, besides the model's own.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, threads: int | None = None, file: str | None = None
    ) -> None:
        """`file` chooses among several models in the folder, as in "onnx/model_q4.onnx"."""
        self._folder = Folder(Path(folder))
        self._tokenizer = Tokenizer(self._folder)
        self._decoder = Decoder(load(self._folder.model_file(file)), self._folder, threads)
        self.context_length = self._folder.context_length
        """The most tokens that a prompt and its reply may have; None if the folder does not say."""
        self.usage = Usage()
        """That of the latest reply."""

    @property
    def program(self) -> Program:
        """The compiled decoder, for `diff`, `bench` and stops."""
        return self._decoder.program

    def generate(self, prompt: str, **options: Unpack[GenerationOptions]) -> Iterator[str]:
        """Yield the text that follows `prompt`, piece by piece."""
        if not isinstance(prompt, str):
            raise InvalidInputError(f"a prompt is a text, and not {type(prompt).__name__}")
        tokens = self._tokenizer.encode(prompt)
        return self._tokenizer.stream(tokens, self.generate_tokens(tokens, **options))

    def chat(self, messages: Messages, **options: Unpack[GenerationOptions]) -> Iterator[str]:
        """Yield the assistant's reply to messages such as {"role": "user", "content": "Hello"}."""
        tokens = self._tokenizer.encode_chat(messages)
        return self._tokenizer.stream([], self.generate_tokens(tokens, **options))

    def generate_tokens(
        self, prompt: Iterable[int], **options: Unpack[GenerationOptions]
    ) -> Iterator[int]:
        """As `generate`, on the numbers of tokens. A stop token is not yielded."""
        if unknown := options.keys() - GenerationOptions.__annotations__.keys():
            raise TypeError(f"there is no option {unknown.pop()!r}")
        tokens, most = list(map(self._tokenizer.token, prompt)), options.get("max_tokens")
        self._check_lengths(len(tokens), most)
        sampler = Sampler(self._sampling(options), options.get("seed"))
        return self._continue(tokens, most, sampler, self._stop_tokens(options.get("stop_tokens")))

    def _sampling(self, options: GenerationOptions) -> Sampling:
        given: dict[str, Any] = {
            key: value for key, value in options.items() if key in _SAMPLING and value is not None
        }
        usual = self._folder.sampling
        if given and usual.temperature == 0:  # Limits on the draws mean that there are draws.
            usual = replace(usual, temperature=1)
        return replace(usual, **given)

    def _check_lengths(self, prompt: int, most: int | None) -> None:
        if prompt == 0:
            raise InvalidInputError("the prompt is empty")
        if self.context_length is not None and prompt >= self.context_length:
            raise InvalidInputError(
                f"the prompt has {prompt} tokens, which leaves no room in the model's context"
                f" of {self.context_length}"
            )
        if most is not None and most < 0:
            raise InvalidArgumentError(f"max_tokens is {most}; give 0 or more")

    def _stop_tokens(self, given: Iterable[int | str] | int | None) -> set[int]:
        if given is None:
            return self._tokenizer.end_tokens
        listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        return set(map(self._tokenizer.token, listed)) | self._tokenizer.end_tokens

    def _continue(
        self, tokens: list[int], most: int | None, sampler: Sampler, stops: set[int]
    ) -> Iterator[int]:
        usage = self.usage = Usage(len(tokens))
        expected_length = len(tokens) + min(_USUAL_REPLY, most or _USUAL_REPLY)
        while (most is None or usage.new_tokens < most) and len(tokens) != self.context_length:
            start = perf_counter()
            token = sampler.choose(self._decoder.logits_after(tokens, expected_length))
            if token in stops:
                usage.ended_by = "stop_token"
                return
            if usage.new_tokens == 0:
                usage.prompt_seconds = perf_counter() - start
            else:
                usage.new_seconds += perf_counter() - start
            usage.new_tokens += 1
            tokens.append(token)
            yield token
        usage.ended_by = "context" if len(tokens) == self.context_length else "max_tokens"
