"""Generates with one runtime, in a process of its own, and answers with one line of JSON."""

import argparse
import importlib
import itertools
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.worker import peak_rss_bytes, reset_peak_rss

NEW_TOKENS = 64

Generate = Callable[[list[int], int], Iterator[int]]
"""Yields the likeliest tokens after a prompt, this many."""


def open_ferrule(folder: Path, threads: int) -> Generate:
    import ferrule

    model = ferrule.LanguageModel(folder, threads=threads)
    return lambda prompt, count: model.generate_tokens(prompt, max_tokens=count, temperature=0)


def open_genai(folder: Path, threads: int) -> Generate:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    config.overlay(
        json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}})
    )
    model = genai.Model(config)
    tokenizer = genai.Tokenizer(model)

    def generate(prompt: list[int], count: int) -> Iterator[int]:
        assert tokenizer  # It counts as memory on both sides.
        options = genai.GeneratorParams(model)
        options.set_search_options(max_length=len(prompt) + count, do_sample=False)
        generator = genai.Generator(model, options)
        generator.append_tokens(prompt)
        while not generator.is_done():
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return generate


RUNTIMES = {"ferrule": open_ferrule, "onnxruntime_genai": open_genai}


def counting(first: int, length: int) -> list[int]:
    """A prompt that repeats, so that the model goes on and never ends its reply."""
    return list(itertools.islice(itertools.cycle(range(first, first + 16)), length))


def speeds(generate: Generate, prompt: list[int]) -> tuple[float, float]:
    """Tokens a second for the prompt, until the first new token; and for those after it."""
    start = time.perf_counter()
    first, *_, last = times = [time.perf_counter() for _ in generate(prompt, NEW_TOKENS + 1)]
    if len(times) != NEW_TOKENS + 1:
        raise RuntimeError("the model ended its reply early")
    return len(prompt) / (first - start), NEW_TOKENS / (last - first)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=RUNTIMES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("prompt_tokens", type=int)
    args = parser.parse_args()

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for library in (args.runtime, "tokenizers"):
        importlib.import_module(library)
    reset_peak_rss()
    idle_bytes = peak_rss_bytes()
    generate = RUNTIMES[args.runtime](args.folder, args.threads)
    speeds(generate, counting(1000, 16))
    # Each prompt starts differently, so that no cache serves it.
    firsts = range(2000, 2100, 100 if args.prompt_tokens > 1000 else 34)
    prompt, new = np.median(
        [speeds(generate, counting(first, args.prompt_tokens)) for first in firsts], axis=0
    )
    print(json.dumps([prompt, new, (peak_rss_bytes() - idle_bytes) / 1e6]))


if __name__ == "__main__":
    main()
