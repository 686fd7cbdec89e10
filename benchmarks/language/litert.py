"""Generates with litert-torch's exports on Ferrule and on LiteRT, and compares tokens and speed."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tokenizers import Tokenizer

import ferrule
from benchmarks import tables
from benchmarks.packages.samples import sentences

PREFILL, PROMPT_TOKENS, CACHE_TOKENS, NEW_TOKENS = "prefill_128", 128, 512, 64

Arrays = dict[str, np.ndarray]
Step = Callable[[int, int], np.ndarray]
"""Gives the logits after a token at a position."""
Prefill = Callable[[list[int]], Step]


def inputs_for(tokens: list[int], first: int) -> Arrays:
    positions = np.arange(first, first + len(tokens), dtype=np.int32)
    is_seen = np.arange(CACHE_TOKENS) <= positions[:, None]
    mask = np.where(is_seen, np.float32(0), np.float32(-np.inf))
    return {
        "tokens": np.array([tokens], np.int32),
        "input_pos": positions,
        "mask": mask[None, None],
    }


def open_ferrule(path: Path, threads: int) -> Prefill:
    model = ferrule.load(path)
    prompt, decode = (
        model.compile(signature=name, threads=threads) for name in (PREFILL, "decode")
    )
    empty = {spec.name: np.zeros(spec.shape, spec.dtype) for spec in prompt.outputs}
    execution = decode.start(carry={name: name for name in empty})

    def step(token: int, position: int) -> np.ndarray:
        for name, value in inputs_for([token], position).items():
            execution.set_input(name, value)
        execution.run_to(decode.operator_count)
        return np.asarray(execution.output("logits"))

    def prefill(tokens: list[int]) -> Step:
        for name, cache in zip(empty, prompt(**empty, **inputs_for(tokens, 0)), strict=True):
            execution.set_input(name, cache)
        return step

    return prefill


def open_litert(path: Path, threads: int, kernels: OpResolverType = OpResolverType.AUTO) -> Prefill:
    interpreter = Interpreter(str(path), num_threads=threads, experimental_op_resolver_type=kernels)
    prompt, decode = map(interpreter.get_signature_runner, (PREFILL, "decode"))
    empty = {
        name: np.zeros(port["shape"], port["dtype"])
        for name, port in prompt.get_output_details().items()
    }
    caches: Arrays = {}

    def step(token: int, position: int) -> np.ndarray:
        caches.update(decode(**caches, **inputs_for([token], position)))
        return caches.pop("logits")

    def prefill(tokens: list[int]) -> Step:
        caches.update(prompt(**empty, **inputs_for(tokens, 0)))
        return step

    return prefill


def prompt_beside(path: Path) -> list[int]:
    """One token more than the prefill takes."""
    tokenizer = Tokenizer.from_file(str(path.with_name("tokenizer.json")))
    return list(tokenizer.encode(" ".join(sentences(20))).ids[: PROMPT_TOKENS + 1])


def likeliest(step: Step, token: int) -> Iterator[int]:
    for position in range(PROMPT_TOKENS, PROMPT_TOKENS + NEW_TOKENS):
        token = int(step(token, position).argmax())
        yield token


def speeds(prefill: Prefill, prompt: list[int]) -> tuple[float, float]:
    time.sleep(0.2)  # Until the other runtime's threads have stopped spinning.
    start = time.perf_counter()
    step = prefill(prompt[:-1])
    middle = time.perf_counter()
    count = len(list(likeliest(step, prompt[-1])))
    return PROMPT_TOKENS / (middle - start), count / (time.perf_counter() - middle)


def agreements(ours: Prefill, theirs: Prefill, prompt: list[int]) -> int:
    """At how many positions of the peer's reply Ferrule would choose the same token."""
    reply = list(likeliest(theirs(prompt[:-1]), prompt[-1]))
    step, given = ours(prompt[:-1]), [prompt[-1], *reply]
    return sum(
        int(step(given[i], PROMPT_TOKENS + i).argmax()) == token for i, token in enumerate(reply)
    )


def measure(path: Path, threads: int, rounds: int) -> list[str]:
    ours, theirs, prompt = (
        open_ferrule(path, threads),
        open_litert(path, threads),
        prompt_beside(path),
    )
    same = agreements(ours, theirs, prompt)
    turns = [[speeds(runtime, prompt) for runtime in (ours, theirs)] for _ in range(rounds)]
    cells = [
        [f"{tables.number(own)} / {tables.number(peer)}", tables.ratio_cell(own / peer)]
        for own, peer in np.median(turns, axis=0).T
    ]
    return [path.name, str(threads), *cells[0], *cells[1], f"{same} of {NEW_TOKENS}"]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.language.litert", description=__doc__
    )
    parser.add_argument("models", type=Path, nargs="+", help="what prepare_litert.py writes")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    args = parser.parse_args()
    header = [
        "file",
        "threads",
        "prompt tokens a second, Ferrule / LiteRT",
        "ratio",
        "new tokens a second",
        "ratio",
        "same tokens",
    ]
    print(
        tables.table(
            header,
            [measure(path, threads, args.rounds) for path in args.models for threads in (1, 2)],
        )
    )


if __name__ == "__main__":
    main()
