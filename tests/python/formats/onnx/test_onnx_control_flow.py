"""If, Loop, Scan and functions, against ONNX Runtime."""

import numpy as np
import pytest

import ferrule
from formats.onnx.models import check, load, noise, parse

BRANCH = """g (float[N, 3] x, bool c) => (float[M, 3] y) <float[3] w = {1, 2, 3}> {
    e = Exp(x)
    y = If(c) <then_branch = a () => (float[N, 3] p) { p = Mul(e, w) },
               else_branch = b () => (float[M, 3] q) { q = Concat<axis = 0>(x, e) }> }"""

LOOP = """g (float[N] x, int64 n) => (float[M] grown, float[N] sum, float[T, N] rows)
    <float limit = {40}> {
    step = Abs(x)
    grown, sum, rows = Loop(n, "", x, x) <body = b (int64 i, bool go, float[K] list, float[N] total)
            => (bool more, float[L] longer, float[N] next, float[N] row) {
        longer = Concat<axis = 0>(list, step)
        f = Cast<to = 1>(i)
        row = Mul(step, f)
        next = Add(total, row)
        peak = ReduceMax<keepdims = 0>(next)
        more = Less(peak, limit) }> }"""

FUNCTIONS = """g (float[N] x) => (float[N] y, float[N] z) {
    t = local.Twice<slope = 0.5>(x)
    y = local.Leak(t)
    z = local.Leak(t, x) }
    <domain: "local", opset_import: ["" : 17, "local" : 1]>
    Twice <slope> (a) => (c) { b = local.Leak<slope: float = @slope>(a)  c = Add(b, b) }
    <domain: "local", opset_import: ["" : 17]>
    Leak <slope: float = 0.25> (a, unused) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""


def test_branches_capture_results_inputs_and_weights() -> None:
    check(parse(BRANCH), *([noise(n, 3), np.array(c)] for n in (1, 4) for c in (True, False)))


def test_branch_on_a_free_dimension_gives_either_rank() -> None:
    model = parse(
        """g (float[N, K] x) => (float y) <int64 one = {1}, int64[1] axis = {1}> {
            s = Shape(x)  k = Gather(s, one)  c = Equal(k, one)
            t = If(c) <then_branch = a () => (float[N] p) { p = Squeeze(x, axis) },
                       else_branch = b () => (float[N, K] q) { q = Identity(x) }>
            y = Relu(t) }"""
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    check(model, [noise(3, 1)], [noise(3, 2)])
    (output,) = load(model).compile(shapes={"x": (3, 2)}).outputs
    assert (output.shape, output.is_dynamic) == ((3, 2), False)


def test_layers_follow_a_branch_that_gives_either_rank() -> None:
    """PyTorch exports squeeze() of a free axis as such a branch."""
    model = parse(
        """g (float[N, 4, K] x) => (float y, float z) <int64 two = {2}, int64 one = {1},
                int64[1] last = {-1}, int64[1] first = {0}> {
            s = Shape(x)  k = Gather(s, two)  c = Equal(k, one)
            t = If(c) <then_branch = a () => (float[N, 4] p) { p = Squeeze(x, last) },
                       else_branch = b () => (float[N, 4, K] q) { q = Identity(x) }>
            u = Softmax<axis = 1>(t)
            y = Transpose(u)
            steps = If(c) <then_branch = d () => (float[1, N, 4] r) { r = Unsqueeze(t, first) },
                           else_branch = e () => (float[N, K, 4] v) {
                               v = Transpose<perm = [0, 2, 1]>(t) }>
            z = LSTM<hidden_size = 4>(steps, w, w) }""",
        weights={"w": noise(1, 16, 4)},
    )
    for port in model.graph.output:
        port.type.tensor_type.ClearField("shape")
    check(model, [noise(3, 4, 1)], [noise(3, 4, 2)], [noise(1, 4, 1)])


def test_loop_grows_carries_stacks_and_stops() -> None:
    check(parse(LOOP), *([noise(size), np.array(n)] for size in (2, 5) for n in (1, 3, 1000)))


def test_loop_of_no_turns() -> None:
    grown, total, rows = load(parse(LOOP.replace("N", "2"))).compile()(noise(2), np.array(0))
    assert grown.tolist() == total.tolist() == noise(2).tolist()
    assert rows.shape == (0, 2)


def test_endless_loop_meets_the_limit() -> None:
    program = load(parse(LOOP)).compile(max_iterations=50)
    with pytest.raises(ferrule.OverLimitError, match="50 iterations"):
        program(np.zeros(1, np.float32), np.array(2**62))


def test_inner_graph_captures_from_two_levels_out() -> None:
    model = parse(
        """g (float[N] x) => (float[N] y) <int64 n = {4}, int64 two = {2}> {
            e = Tanh(x)
            y = Loop(n, "", x) <body = b (int64 i, bool go, float[N] v) => (bool on, float[N] w) {
                on = Identity(go)
                c = Less(i, two)
                w = If(c) <then_branch = t () => (float[N] p) { p = Add(v, e) },
                           else_branch = f () => (float[N] q) { q = Mul(v, x) }> }> }"""
    )
    check(model, [noise(1)], [noise(7)])


def test_scan_along_any_axis_in_either_direction() -> None:
    model = parse(
        """g (float[3] h, float[3, T] x) => (float[3] last, float[3, T] all) {
            last, all = Scan(h, x) <num_scan_inputs = 1, scan_input_axes = [1],
                scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
                body = b (float[3] s, float[3] v) => (float[3] t, float[3] u) {
                    m = Mul(s, v)  t = Tanh(m)  u = Add(t, v) }> }"""
    )
    check(model, *([noise(3), noise(3, turns)] for turns in (1, 6)))


def test_functions_take_attributes_and_stay_one_operator() -> None:
    model = load(parse(FUNCTIONS))
    assert list(model.operators) == ["local.Twice", "local.Leak", "local.Leak"]
    y, z = model.compile()(np.float32([-8, 3]))
    assert y.tolist() == z.tolist() == [-2, 6]


def test_recursion_is_refused() -> None:
    model = parse(
        """g (float[1] x) => (float[1] y) { y = local.F(x) }
        <domain: "local", opset_import: ["local" : 1]> F (a) => (b) { b = local.F(a) }"""
    )
    with pytest.raises(ferrule.InvalidModelError, match="calls itself"):
        load(model)


def test_functions_that_double_at_each_level_are_refused() -> None:
    header = '<domain: "local", opset_import: ["" : 17, "local" : 1]>'
    text = "g (float[1] x) => (float[1] y) { y = local.F0(x) }"
    for level in range(30):
        inner = f"local.F{level + 1}" if level < 29 else "Identity"
        text += f"{header} F{level} (a) => (c) {{ b = {inner}(a)  c = {inner}(b) }}"
    with pytest.raises(ferrule.OverLimitError):
        load(parse(text))


def test_a_loop_changes_the_rank_of_what_it_carries() -> None:
    """An accumulator that starts as a scalar, and a copy of it that is an iteration behind."""
    text = """g (float[n, 2, 3] x, int64 turns) => (total, last) <float zero = {0}> {
        total, last = Loop (turns, "", zero, zero)
            <body = body (int64 i, bool go, sum, before) => (bool on, more, same) {
            on = Identity (go)
            row = Gather (x, i)
            more = Add (sum, row)
            same = Identity (sum)
        }>
    }"""
    check(parse(text), *([noise(4, 2, 3), np.array(turns)] for turns in (3, 0, 1, 4)))
