"""Staged runs, variables and custom operators."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ferrule
from api import support
from api.support import X

ONE = np.ones(1, np.float32)


@pytest.fixture(params=["cpu", "reference"])
def affine(request: pytest.FixtureRequest) -> ferrule.Program:
    return ferrule.load(support.affine()).compile(request.param)


def test_stop_edit_and_resume(affine: ferrule.Program) -> None:
    execution = affine.start(X, keep=[0])
    execution.run_to(2)
    assert execution.position == 2
    for reference in (1, np.int64(1), (1, 0), "1:0", "t4", execution.describe(1)):
        assert_array_equal(execution.fetch(reference), (X + 1) * 2)
    execution.feed(1, X * 10)
    assert_array_equal(execution.run_from(2)[0], X * 10 - 3)
    assert_array_equal(execution.fetch(0), X + 1)


def test_resume_in_another_execution(affine: ferrule.Program) -> None:
    first, second = affine.start(X), affine.start()
    assert first.run_from(0, 1) == []
    for spec in first.live_tensors(1):
        second.feed(spec, first.fetch(spec))
    assert_array_equal(second.run_from(1)[0], X * 2 - 1)


def test_step(affine: ferrule.Program) -> None:
    execution = affine.start(X)
    for operator, expected in enumerate([X + 1, X * 2 + 2, X * 2 - 1]):
        assert execution.step()
        assert_array_equal(execution.fetch(operator), expected)
    assert not execution.step()


def test_what_is_not_there_is_refused(affine: ferrule.Program) -> None:
    with pytest.raises(ferrule.InvalidInputError, match="not been set") as raised:
        affine.start().run()
    assert raised.value.tensor == "x"
    execution = affine.start(X)
    with pytest.raises(ValueError, match="not run yet"):
        execution.output(0)
    execution.run()
    with pytest.raises(ValueError, match="keep"):
        execution.fetch(0)
    for reference in (3, -1, 2**40, (0, 1), "nothing", 0.5):
        with pytest.raises(ferrule.InvalidArgumentError):
            execution.fetch(reference)


def test_an_execution_copies_its_inputs(affine: ferrule.Program) -> None:
    given = X.copy()
    execution = affine.start(given)
    given[:] = 0
    assert_array_equal(execution.run()[0], X * 2 - 1)


@pytest.mark.parametrize(("state", "totals"), [("reset", [11, 11, 11]), ("keep", [11, 12, 13])])
def test_calls_of_a_program_treat_state_as_told(state: str, totals: list[int]) -> None:
    program = ferrule.load(support.counter()).compile(state=state)
    assert [program(ONE)[0].item() for _ in range(3)] == totals
    program.reset_variables()
    assert program(ONE)[0].item() == 11


def test_a_second_call_is_refused_until_state_is_chosen() -> None:
    model = ferrule.load(support.counter())
    program = model.compile()
    with pytest.raises(ferrule.InvalidInputError):
        program(X)
    assert program(ONE)[0].item() == 11
    with pytest.raises(ferrule.InvalidArgumentError, match=r'state="keep".*state="reset"'):
        program(ONE)
    with pytest.raises(ferrule.InvalidArgumentError, match="not 'kept'"):
        model.compile(state="kept")


def test_only_what_runs_change_counts_as_state() -> None:
    assert ferrule.load(support.counter()).has_state
    assert not ferrule.load(support.affine()).has_state
    program = ferrule.load(support.counter(assigns=False)).compile()
    assert not program.model.has_state
    assert [program(ONE)[0].item() for _ in range(2)] == [11, 11]


def test_executions_carry_reset_and_share_variables() -> None:
    model = ferrule.load(support.counter())
    add, scale = (model.compile(signature=key).start() for key in ("add", "scale"))
    assert [add(ONE)[0].item() for _ in range(3)] == [11, 12, 13]
    assert scale(ONE * 2)[0] == 20
    scale.share_variables(add)
    assert scale(ONE * 2)[0] == 26
    add.reset_variables()
    assert add(ONE)[0] == 11


@pytest.mark.parametrize("output_shapes", [None, lambda shapes, _: [shapes[0][::-1]]])
def test_custom_operator(output_shapes: object) -> None:
    kept = []

    def compute(inputs: list[np.ndarray], options: bytes) -> list[np.ndarray]:
        kept.append(inputs[0])
        return [inputs[0].T * options[1]]

    custom = {"Mine": ferrule.CustomOperator(compute, output_shapes)}
    program = ferrule.load(support.with_custom_operator(b"\0\7"), custom_operators=custom).compile()
    assert program.outputs[0].is_dynamic == (output_shapes is None)
    for x in (X, X * 2):
        assert_array_equal(program(x)[0], x.T * 7 + 1, strict=True)
    assert_array_equal(kept, [X, X * 2])


def test_a_custom_operators_exception_reaches_the_caller() -> None:
    def compute(inputs: list[np.ndarray], _: bytes) -> list[np.ndarray]:
        return [inputs[0] * (1 / float(inputs[0].max()))]

    model = ferrule.load(support.with_custom_operator(), custom_operators={"Mine": compute})
    execution = model.compile().start()
    with pytest.raises(ZeroDivisionError):
        execution(X * 0)
    assert_allclose(execution(X)[0], X / 5 + 1, rtol=1e-6)


@pytest.mark.parametrize("result", [[], [X, X], [X.astype(np.int32)], [None]])
def test_a_custom_operators_wrong_result_is_refused(result: list[object]) -> None:
    custom = {"Mine": lambda *_: result}
    with pytest.raises(ferrule.Error):
        ferrule.load(support.with_custom_operator(), custom_operators=custom).compile()(X)


def test_a_custom_operator_lives_as_long_as_it_can_run() -> None:
    class Owner:
        def __init__(self) -> None:
            custom = {"Mine": self.compute}
            self.model = ferrule.load(support.with_custom_operator(), custom_operators=custom)

        def compute(self, inputs: list[np.ndarray], _: bytes) -> list[np.ndarray]:
            return inputs

    owner = Owner()
    execution, alive = owner.model.compile().start(X), weakref.ref(owner)
    del owner
    gc.collect()
    assert_array_equal(execution.run()[0], X + 1)
    del execution
    gc.collect()
    assert alive() is None
