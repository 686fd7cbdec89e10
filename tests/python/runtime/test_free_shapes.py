"""One program serves calls of any shapes, and no result depends on the calls before it."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import ferrule
from formats.onnx.models import load, noise, oracle, parse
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
    with open("/proc/self/statm") as counts:  # noqa: PTH123
        return int(counts.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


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
