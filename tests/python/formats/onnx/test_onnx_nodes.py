"""The onnx package's node tests: each passes or is refused, and the docs say how many pass."""

import dataclasses
import functools
import re

import numpy as np
import pytest
from onnx import defs, helper

import ferrule
from formats.onnx.node_cases import (
    INEXACT,
    RANDOM,
    NodeCase,
    Outcome,
    Variant,
    judge,
    node_cases,
    numeric_cases,
    with_constants,
    with_free_axes,
    with_unknown_rank,
)
from harness import ROOT


@functools.cache
def verdicts() -> list[tuple[NodeCase, Outcome, str]]:
    return [(case, *judge(case)) for case in node_cases()]


def test_no_node_test_gets_a_wrong_answer() -> None:
    wrong = {
        case.name: why
        for case, outcome, why in verdicts()
        if outcome is Outcome.WRONG
        and not RANDOM & {node.op_type for node in case.model.graph.node}
    }

    assert wrong.keys() == INEXACT, wrong


@pytest.mark.parametrize("name", sorted(INEXACT))
def test_inverse_transform_is_nearer_than_the_stored_one(name: str) -> None:
    (case,) = (case for case in node_cases() if case.name == name)
    spectrum = case.inputs[0].astype(np.float64)
    exact = np.fft.ifft(spectrum[..., 0] + 1j * spectrum[..., 1], axis=1)
    expected = np.stack([exact.real, exact.imag], -1).astype(np.float32)
    assert not np.allclose(expected, case.outputs[0], case.rtol, case.atol)
    assert judge(dataclasses.replace(case, outputs=[expected])) == (Outcome.PASSED, "")


def test_the_docs_give_the_counts() -> None:
    counted = [(case, outcome) for case, outcome, _ in verdicts() if case.counts]
    plain = [(case, outcome) for case, outcome in counted if case.has_numpy_types]
    measured = [
        (sum(outcome is Outcome.PASSED for _, outcome in group), len(group))
        for group in (counted, plain)
    ]
    page = (ROOT / "docs/formats.md").read_text()
    stated = [(int(a), int(b)) for a, b in re.findall(r"\| (\d+) of (\d+) \(", page)]
    assert stated == measured
    assert measured[0][0] >= 0.85 * measured[0][1]


@pytest.mark.parametrize("variant", [with_constants, with_free_axes, with_unknown_rank])
def test_other_ways_to_write_the_node_tests(variant: Variant) -> None:
    results = {case.name: judge(case, variant) for case in numeric_cases()}
    if variant is with_unknown_rank:
        # An operand of unknown rank is taken for a matrix, and the run refuses a vector.
        assert "must each have at least 2 axes" in results.pop("test_matmul_1d_3d")[1]
    assert not {name: why for name, (outcome, why) in results.items() if outcome is Outcome.WRONG}
    passed = sum(outcome is Outcome.PASSED for outcome, _ in results.values())
    assert passed >= 0.9 * len(results)


@pytest.mark.full(target="onnx")
@pytest.mark.parametrize("options", [{"backend": "reference"}, {"optimize": False}])
def test_node_tests_without_kernels_or_passes(options: dict[str, object]) -> None:
    passing = [case for case, outcome, _ in verdicts() if outcome is Outcome.PASSED]
    results = {case.name: judge(case, **options) for case in passing}
    wrong = {name: why for name, (got, why) in results.items() if got is not Outcome.PASSED}
    # Without the passes, each of its nodes rounds to half. Two results then end two steps from
    # the stored ones, where the case allows one part in a thousand.
    rounded = {"test_attention_4d_causal_fp16_expanded"} if "optimize" in options else set()
    assert wrong.keys() == rounded, wrong


def is_missing(operator: str) -> bool:
    graph = helper.make_graph([helper.make_node(operator, [], ["y"])], "g", [], [])
    try:
        ferrule.load(helper.make_model(graph).SerializeToString())
    except ferrule.Error as error:
        return str(error).endswith("it is not implemented")
    return False


def test_the_docs_list_the_missing_operators() -> None:
    page = (ROOT / "docs/formats.md").read_text()
    table = page.split("except these:")[1].split("\n\n")[1]
    names = {schema.name for schema in defs.get_all_schemas() if schema.domain == ""}
    assert set(re.findall(r"`(\w+)`", table)) == set(filter(is_missing, names))
