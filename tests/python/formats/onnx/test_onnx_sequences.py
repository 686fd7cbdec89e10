"""Sequences and optionals, against ONNX Runtime and by hand."""

import time

import numpy as np
import pytest

import ferrule
from formats.onnx.models import check, load, noise, parse

UNBIND = """
unbind (float[2, 2] x) => (float[2] y) <int64 one = {1}> {
    columns = SplitToSequence <axis = 1, keepdims = 0> (x)
    y = SequenceAt (columns, one)
}"""

# Each turn appends a longer tensor.
PREFIXES = """
prefixes (float[n] x, int64 turns) => (seq(float[?]) all, float[?] joined, int64 count)
    <int64[1] zero = {0}, int64[1] one = {1}> {
    start = SplitToSequence (x)
    all = Loop (turns, "", start) <body = body (int64 i, bool go, seq(float[?]) before)
                                          => (bool on, seq(float[?]) after) {
        on = Identity (go)
        end = Add (i, one)
        prefix = Slice (x, zero, end)
        after = SequenceInsert (before, prefix)
    }>
    joined = ConcatFromSequence <axis = 0> (all)
    count = SequenceLength (all)
}"""

EDITS = """
edits (seq(float[?, 2]) s, float[?, 2] x, int64 at)
    => (seq(float) more, seq(float) less, float[?, 2] y) {
    more = SequenceInsert (s, x, at)
    less = SequenceErase (more, at)
    y = SequenceAt (less, at)
}"""


def integer(value: int) -> np.ndarray:
    return np.array(value, np.int64)


def test_a_list_of_fixed_length_becomes_plain_tensors() -> None:
    program = load(parse(UNBIND)).compile(fallback=False)
    assert program(np.float32([[1, 2], [3, 4]]))[0].tolist() == [2, 4]
    assert not program.outputs[0].is_dynamic


@pytest.mark.parametrize("size", ["int64 size = {1}", "int64[3] size = {1, 1, 1}"])
@pytest.mark.parametrize("length", ["3", "n"])
def test_dropping_the_axis_beside_a_size(size: str, length: str) -> None:
    text = f"""g (float[2, {length}, 4] x) => (y) <int64 at = {{1}}, {size}> {{
        parts = SplitToSequence <axis = 1, keepdims = 0> (x, size)
        y = SequenceAt (parts, at)
    }}"""
    check(parse(text), [noise(2, 3, 4)])


def test_a_loop_appends_tensors_of_growing_length() -> None:
    check(parse(PREFIXES), *([noise(n), integer(turns)] for n, turns in ((3, 2), (1, 0), (5, 7))))


def test_positions_from_either_end() -> None:
    sequence = [noise(rows, 2, seed=rows) for rows in (1, 0, 3)]
    check(parse(EDITS), *([sequence, noise(2, 2), integer(at)] for at in range(-3, 3)))


@pytest.mark.parametrize("at", [-4, 3, 4, 2**62])
def test_a_position_outside_the_sequence_is_an_error(at: int) -> None:
    with pytest.raises(ferrule.InvalidInputError):
        load(parse(EDITS)).compile()([noise(1, 2)] * 3, noise(2, 2), integer(at))


def test_a_loop_reads_and_shortens_a_sequence() -> None:
    text = """
    g (seq(float[2]) s, float[2] start) => (float[2] total, seq(float) rest) <int64 zero = {0}> {
        count = SequenceLength (s)
        total, rest = Loop (count, "", start, s) <body = body (int64 i, bool go, float[2] sum,
                seq(float) left) => (bool on, float[2] next, seq(float) shorter) {
            on = Identity (go)
            first = SequenceAt (left, zero)
            doubled = Add (sum, sum)
            next = Add (doubled, first)
            shorter = SequenceErase (left, zero)
        }>
    }"""
    check(parse(text), *([list(noise(count, 2)), noise(2)] for count in (1, 4)))


def test_branches_give_sequences_of_different_lengths() -> None:
    text = """
    g (bool way, float[n] x) => (float[?, n] y) {
        s = If (way) <
            then_branch = one () => (seq(float) a) { a = SequenceConstruct (x) },
            else_branch = two () => (seq(float) b) { m = Neg (x) b = SequenceConstruct (x, m) }>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (s)
    }"""
    check(parse(text), *([np.array(way), noise(3)] for way in (True, False)))


def test_an_optional_input_may_be_left_out() -> None:
    text = """
    g (float[2] x, optional(float[2]) bias) => (float[2] y) {
        given = OptionalHasElement (bias)
        y = If (given) <
            then_branch = with () => (float[2] a) { b = OptionalGetElement (bias) a = Add (x, b) },
            else_branch = without () => (float[2] c) { c = Identity (x) }>
    }"""
    program, x = load(parse(text)).compile(), np.float32([1, 2])
    assert [program(*given)[0].tolist() for given in ([x], [x, None], [x, x])] == [
        [1, 2],
        [1, 2],
        [2, 4],
    ]


def test_taking_an_absent_value_is_an_error() -> None:
    text = "g (optional(float[2]) x) => (float[2] y) { y = OptionalGetElement (x) }"
    with pytest.raises(ferrule.InvalidInputError):
        load(parse(text)).compile()(None)


def test_a_run_stops_between_the_operators_on_a_sequence() -> None:
    execution = load(parse(PREFIXES)).compile().start()
    execution.set_input("x", np.float32([1, 2]))
    execution.set_input("turns", integer(2))
    while execution.step():
        pass
    assert execution.output("joined").tolist() == [1, 2, 1, 1, 2]


def test_an_operator_on_tensors_refuses_a_sequence() -> None:
    with pytest.raises(ferrule.UnsupportedError, match="input 0 is a sequence"):
        load(parse("g (seq(float) s) => (float[] y) { y = Neg (s) }"))


@pytest.mark.full(target="timing")
def test_appending_takes_time_in_proportion() -> None:
    program = load(parse(PREFIXES)).compile(threads=1)

    def seconds(turns: int) -> float:
        start = time.perf_counter()
        program(noise(64), integer(turns))
        return time.perf_counter() - start

    short, long = (min(seconds(turns) for _ in range(3)) for turns in (2_000, 20_000))
    assert long < 25 * short


def test_slices_between_offsets() -> None:
    text = """
    g (float[n] x, int64[m] offsets, int64[1] i) => (float[?] y) <int64[1] one = {1}> {
        j = Add (i, one)
        k = Add (j, one)
        begin = Slice (offsets, i, j)
        end = Slice (offsets, j, k)
        y = Slice (x, begin, end)
    }"""
    (y,) = load(parse(text)).compile()(np.float32([10, 20, 30]), np.int64([0, 1, 3]), np.int64([1]))
    assert y.tolist() == [20, 30]
