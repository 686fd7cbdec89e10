"""Outputs that become the next run's inputs, and arrays that calls share with the engine."""

import numpy as np
import pytest

import ferrule
from formats.onnx.models import assert_same, load, noise, oracle, parse
from language.decoders import SMALL, decoder, inputs_for

SUMS = parse(
    """sums (float[n] x, float[n] total, float[k] log) => (float[n] more, float[m] longer) {
        more = Add (x, total)
        longer = Concat <axis = 0> (log, x)
    }"""
)
CACHES = {
    f"present.{i}.{part}": f"past_key_values.{i}.{part}"
    for i in range(SMALL.layers)
    for part in ("key", "value")
}


def start_sums() -> ferrule.Execution:
    inputs = np.float32([1, 2]), np.float32([10, 20]), np.float32([])
    return load(SUMS).compile().start(*inputs, carry={"more": "total", "longer": "log"})


def test_each_run_takes_the_last_one_s_outputs() -> None:
    execution = start_sums()
    assert [execution.run()[0].tolist() for _ in range(3)] == [[11, 22], [12, 24], [13, 26]]
    execution.set_input("x", np.float32([5, 5]))
    execution.release_memory()
    assert [array.tolist() for array in execution.run()] == [[18, 31], [1, 2, 1, 2, 1, 2, 5, 5]]


@pytest.mark.parametrize("give", ["set_input", "feed"])
def test_a_given_value_replaces_the_carried_one(give: str) -> None:
    execution = start_sums()
    execution.run()
    getattr(execution, give)("total", np.float32([0, 0]))
    assert [array.tolist() for array in execution.run()] == [[1, 2], [1, 2, 1, 2]]


def test_nothing_is_carried_from_a_run_that_stopped_early() -> None:
    execution = start_sums()
    execution.run_to(1)
    assert execution.run()[0].tolist() == [11, 22]


@pytest.mark.parametrize(
    ("carry", "words"),
    [
        ({"less": "total"}, 'no output called "less"'),
        ({"more": "sum"}, 'no input called "sum"'),
        ({"more": "total", "longer": "total"}, "carried twice"),
    ],
)
def test_what_cannot_be_carried_is_refused(carry: dict[str, str], words: str) -> None:
    with pytest.raises(ferrule.InvalidArgumentError, match=words):
        load(SUMS).compile().start(carry=carry)


def give_tokens(execution: ferrule.Execution, tokens: list[int], past: int) -> None:
    execution.set_input("input_ids", np.array([tokens]))
    execution.set_input("attention_mask", np.ones((1, past + len(tokens)), np.int64))


def start_decoder(capacity: int, **options: object) -> ferrule.Execution:
    caches = [np.zeros((1, SMALL.key_heads, capacity, SMALL.width), np.float32)] * len(CACHES)
    return load(decoder()).compile(**options).start(*inputs_for([0], caches), carry=CACHES)


@pytest.mark.parametrize("options", [{}, {"optimize": False}, {"backend": "reference"}])
@pytest.mark.parametrize("capacity", [0, 6, 40])
def test_a_cache_of_any_capacity(capacity: int, options: dict[str, object]) -> None:
    tokens = [5, 9, 2, 6, 5, 3, 5, 8, 9]
    (expected, *_) = oracle(decoder(), *inputs_for(tokens))
    execution = start_decoder(capacity, **options)
    give_tokens(execution, tokens[:4], 0)
    execution.run_to(execution.carry_stop)
    for past in range(4, len(tokens)):
        give_tokens(execution, [tokens[past]], past)
        assert_same(execution.run()[:1], [expected[:, past : past + 1]])
        execution.release_memory() if past == 6 else None


def test_a_cache_that_was_updated_in_place_is_never_read_stale() -> None:
    execution = start_decoder(40)
    give_tokens(execution, [1, 2], 0)
    execution.run()
    with pytest.raises(ferrule.InvalidArgumentError, match="has not been set"):
        execution.fetch("past_key_values.0.key")
    give_tokens(execution, [SMALL.vocabulary], 2)
    with pytest.raises(ferrule.InvalidInputError, match="outside the table"):
        execution.run()
    give_tokens(execution, [3], 2)
    with pytest.raises(ferrule.InvalidInputError, match="has not been set"):
        execution.run()


def test_large_arrays_of_a_call_stay_the_caller_s() -> None:
    program = load(SUMS).compile()
    calls = [[noise(n, seed=n), noise(n), noise(n + 1)] for n in (9000, 9000, 8000, 300_000, 9000)]
    copies = [[array.copy() for array in call] for call in calls]
    results = [program(*call) for call in calls]
    results[0][0][:] = 0
    del program
    for (x, total, log), call, result in list(zip(copies, calls, results, strict=True))[1:]:
        assert_same([*call, *result], [x, total, log, x + total, np.concatenate([log, x])])
