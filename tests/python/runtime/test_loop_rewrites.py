"""Loops as converters write recurrent layers, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import ferrule
from formats.onnx.models import assert_same, check, load, noise, oracle, parse

WIDTH = 24
WEIGHTS = {name: noise(WIDTH, WIDTH, seed=i) / 5 for i, name in enumerate(("w", "r"))}

# tf2onnx passes the weights through the loop's state.
RECURRENT = """g (float[T, B, 24] x, float[B, 24] first, int64 n)
        => (float[B, 24] last, float[24, 24] same_w, float[N, B, 24] all)
    <int64[1] zero = {0}> {
    last, same_w, same_r, all = Loop(n, "", first, w, r) <body = b (int64 i, bool go,
            float[B, 24] h, float[24, 24] own_w, float[24, 24] own_r)
            => (bool more, float[B, 24] next, float[24, 24] next_w, float[24, 24] next_r,
                float[B, 24] row) {
        STEP
        turned = Transpose(own_r)
        from_input = MatMul(step, own_w)
        from_state = MatMul(h, turned)
        sum = Add(from_input, from_state)
        next = Tanh(sum)
        row = Identity(next)  more = Identity(go)  next_r = Identity(own_r)
        next_w = NEXT_W }> }"""
STEPS = {
    "gathered": "step = Gather(x, i)",
    "squeezed": "at = Unsqueeze(i, zero)  one = Gather(x, at)  step = Squeeze(one, zero)",
    "invariant": "step = Neg(first)",
}


def recurrent(step: str, next_w: str = "Identity(own_w)") -> onnx.ModelProto:
    return parse(RECURRENT.replace("STEP", STEPS[step]).replace("NEXT_W", next_w), weights=WEIGHTS)


def inputs(length: int, batch: int, turns: int) -> list[np.ndarray]:
    return [noise(length, batch, WIDTH), noise(batch, WIDTH, seed=1), np.array(turns)]


def macs_outside_loops(model: onnx.ModelProto, given: list[np.ndarray]) -> int:
    (row,) = ferrule.bench(load(model), given, runs=1, warmup=0, profile=True).results
    return sum(step.macs for step in row.steps)


@pytest.mark.parametrize("step", STEPS)
def test_products_that_do_not_depend_on_the_state_leave_the_loop(step: str) -> None:
    check(recurrent(step), inputs(5, 2, 5), inputs(1, 1, 1), inputs(9, 3, 4), inputs(5, 1, 5))
    rows = 2 if step == "invariant" else 5 * 2
    assert macs_outside_loops(recurrent(step), inputs(5, 2, 5)) == rows * WIDTH * WIDTH
    assert ferrule.diff(load(recurrent(step)).compile(), inputs(5, 2, 5)).ok


def test_a_product_with_weights_that_change_stays_in_the_loop() -> None:
    model = recurrent("gathered", next_w="Neg(own_w)")
    check(model, inputs(5, 2, 5))
    assert macs_outside_loops(model, inputs(5, 2, 5)) == 0


def test_no_turns_over_no_steps() -> None:
    given = inputs(0, 2, 0)
    last, same_w, _ = load(recurrent("gathered")).compile()(*given)
    assert_same([last, same_w], [given[1], WEIGHTS["w"]])


def test_a_fed_weight_reaches_the_body() -> None:
    model, given = recurrent("gathered"), inputs(5, 2, 5)
    execution = load(model).compile().start(*given)
    execution.feed("r", WEIGHTS["w"])
    model.graph.initializer[-1].raw_data = WEIGHTS["w"].tobytes()
    assert_same(execution.run(), oracle(model, *given))
