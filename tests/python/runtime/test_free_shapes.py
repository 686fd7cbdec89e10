"""One program serves calls of any shapes, and no result depends on the calls before it."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import ferrule
from formats.onnx.models import check, load, noise, oracle, parse
from harness import Ferrule
from runtime.random_graphs import CHANNELS, random_graph

BATCHES = (0, 1, 1, 1, 2, 3, 9)
LENGTHS = (0, 1, 2, 3, 4, 5, 8, 13, 31, 32, 47, 70)

Outcome = list[np.ndarray] | None


def outcome(call: Callable[[np.ndarray], list[np.ndarray]], x: np.ndarray) -> Outcome:
    """None for shapes that the graph cannot take, such as a row shorter than a filter."""
    try:
        return call(x)
    except ferrule.Error:
        return None


def bits(results: Outcome) -> list[tuple[tuple[int, ...], bytes]] | None:
    return results and [(result.shape, result.tobytes()) for result in results]


def random_inputs(seed: int, count: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    shapes = [(rng.choice(BATCHES), rng.choice(LENGTHS)) for _ in range(count)]
    return [noise(*shape, CHANNELS, seed=i) for i, shape in enumerate([*shapes, *shapes[:2]])]


def run_fresh(model: ferrule.Model, x: np.ndarray) -> list[np.ndarray]:
    return model.compile(threads=1, shapes={"x": x.shape})(x)


def check_sequence(seed: int) -> int:
    """Returns how many calls also matched ONNX Runtime."""
    proto, rounds_to_integers = random_graph(seed)
    model = load(proto)
    program = model.compile(threads=1 + seed % 2)
    matched = 0
    for x in random_inputs(seed, 10):
        results = outcome(program, x)
        assert bits(results) == bits(outcome(partial(run_fresh, model), x)), (seed, x.shape)
        # ONNX Runtime is no oracle for empty tensors, on which it may crash.
        if results and not rounds_to_integers and x.size and all(y.size for y in results):
            for result, wanted in zip(results, oracle(proto, x), strict=True):
                np.testing.assert_allclose(
                    result, wanted, rtol=1e-3, atol=1e-3, err_msg=f"{seed} {x.shape}", strict=True
                )
            matched += 1
    return matched


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_random_graphs_give_the_bits_of_a_fresh_program(first: int) -> None:
    assert sum(map(check_sequence, range(first, first + 20))) > 80


@pytest.mark.full(target="seeds")
@pytest.mark.parametrize("first", range(1000, 3000, 100))
def test_more_random_graphs(first: int) -> None:
    assert sum(map(check_sequence, range(first, first + 100))) > 400


@pytest.mark.parametrize("seed", range(10))
def test_threads_with_shapes_of_their_own_share_a_program(seed: int) -> None:
    model, inputs = load(random_graph(seed)[0]), random_inputs(seed, 40)
    expected = [bits(outcome(partial(run_fresh, model), x)) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(partial(outcome, model.compile(threads=1)), inputs)
        assert list(map(bits, results)) == expected


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def test_the_memory_of_the_largest_call_can_be_given_back() -> None:
    text = """g (float[N] x) => (float y) <int64[1] one = {1}> {
        column = Unsqueeze(x, one)  square = Sub(x, column)  ordered = Softmax<axis = 0>(square)
        y = ReduceSum<keepdims = 0>(ordered) }"""
    program = load(parse(text)).compile(threads=1)
    execution = program.start()
    for runner in (program, execution):
        runner(noise(5000))  # The square takes 100 MB.
        (total,) = runner(noise(7))
        before = resident_megabytes()
        runner.release_memory()
        assert resident_megabytes() < before - 90
        assert runner(noise(7)) == [total] == [pytest.approx(7)]
    execution.release_memory()
    assert execution.output(0) == total


@pytest.mark.parametrize("mask", ["Add(scaled, bias)", "Where(keep, scaled, lowest)"])
def test_attention_fuses_with_pytorchs_guard_against_empty_rows(mask: str) -> None:
    text = f"""g (float[B, 2, N, 8] q, float[B, 2, 8, N] k, float[B, 2, N, 8] v, bool[N, N] keep)
            => (float[B, 2, N, 8] y) <float scale = {{0.35}}, float zero = {{0}}> {{
        scores = MatMul(q, k)  scaled = Mul(scores, scale)
        hide = Not(keep)  bias = Where(hide, lowest, zero)  masked = {mask}
        weights = Softmax<axis = -1>(masked)
        is_nan = IsNaN(weights)  safe = Where(is_nan, zero, weights)
        y = MatMul(safe, v) }}"""
    model = parse(text, weights={"lowest": np.array(-np.inf, np.float32)})
    # The first query sees no key at all.
    runs = [
        [noise(2, 2, n, 8), noise(2, 2, 8, n), noise(2, 2, n, 8, seed=1), np.tri(n, k=-1) > 0]
        for n in (5, 33)
    ]
    check(model, *runs)
    (row,) = ferrule.bench(load(model), runs[0], runs=1, warmup=0, profile=True).results
    assert {"MatMul", "Softmax", "IsNaN"} <= set(row.steps[-1].types)


def test_bench_times_a_stream_of_lengths(tmp_path: Path) -> None:
    command = Ferrule.locate()
    model = random_graph(3)[0]
    calls = [[noise(1, n, CHANNELS)] for n in (40, 41, 42)]
    report = ferrule.bench(load(model), calls[0], runs=1, warmup=0, stream=calls)
    assert "3 new shapes" in str(report)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    flags = ("bench", tmp_path / "model.onnx", "--runs", 1, "--vary")
    stream = command.json(*flags, "1=40:60:5")["results"][0]["stream"]
    assert stream["calls"] == 5
    assert 0 < stream["bind_ms"] <= stream["max_bind_ms"] < 5 * stream["new_ms"]
    assert "median bind" in command.succeed(*flags, "x:1=40:41")
    assert "no input leaves it free" in command.call(*flags, "2=1:3").stderr
    assert "such as 1=8:64" in command.call(*flags, "8:64").stderr
