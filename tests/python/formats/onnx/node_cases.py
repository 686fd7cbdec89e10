"""The backend node tests of the onnx package, and other ways to write the same models."""

import enum
import functools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import ferrule

NUMPY_TYPES = {*range(TensorProto.FLOAT, TensorProto.COMPLEX128 + 1)} - {TensorProto.STRING}
RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform"} | {
    "RandomUniformLike"
}


# Their stored outputs come from a float32 FFT, and are further from the exact transform than their
# own tolerance allows. They do not count as passed, and have a test of their own.
INEXACT = {"test_dft_inverse", "test_dft_inverse_opset19"}


class Outcome(enum.Enum):
    PASSED = "passed"
    REFUSED = "refused"
    WRONG = "wrong"


@dataclass(frozen=True)
class NodeCase:
    name: str
    model: onnx.ModelProto
    inputs: list[Any]
    outputs: list[Any]
    rtol: float
    atol: float

    @property
    def port_types(self) -> set[int]:
        """The element types of the inputs and outputs; 0 for one that is not a tensor."""
        graph = self.model.graph
        return {port.type.tensor_type.elem_type for port in [*graph.input, *graph.output]}

    @property
    def counts(self) -> bool:
        """Whether it is on numeric tensors in the default domain, without training or chance."""
        nodes = self.model.graph.node
        return not (
            self.port_types & {TensorProto.UNDEFINED, TensorProto.STRING}
            or any(node.domain not in ("", "ai.onnx") or node.op_type in RANDOM for node in nodes)
            or "training" in self.name
        )

    @property
    def has_numpy_types(self) -> bool:
        return self.port_types <= NUMPY_TYPES


def as_value(given: object) -> object:
    if isinstance(given, TensorProto):
        return numpy_helper.to_array(given)
    return np.asarray(given) if isinstance(given, np.generic) else given


@functools.cache
def node_cases() -> list[NodeCase]:
    with warnings.catch_warnings(action="ignore"):  # Some overflow on purpose.
        collected = collect_testcases(None)
    cases = []
    for case in collected:
        for inputs, outputs in case.data_sets:
            values = [list(map(as_value, given)) for given in (inputs, outputs)]
            cases.append(NodeCase(case.name, case.model, *values, case.rtol, case.atol))
    return cases


def as_written(case: NodeCase) -> onnx.ModelProto:
    return case.model


def with_constants(case: NodeCase) -> onnx.ModelProto:
    """Every input but the first is a weight, as exporters write axes, shapes and filters."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for port, value in list(zip(model.graph.input, case.inputs, strict=True))[1:]:
        model.graph.initializer.append(numpy_helper.from_array(value, port.name))
    return model


def with_free_axes(case: NodeCase) -> onnx.ModelProto:
    """Likewise, and every dimension of the first input and of the outputs is left free."""
    model = with_constants(case)
    for port in [*model.graph.input[:1], *model.graph.output]:
        for axis, dimension in enumerate(port.type.tensor_type.shape.dim):
            dimension.dim_param = f"{port.name}_{axis}"
    return model


def with_unknown_rank(case: NodeCase) -> onnx.ModelProto:
    """Likewise, and not even their ranks are given."""
    model = with_constants(case)
    for port in [*model.graph.input[:1], *model.graph.output]:
        port.type.tensor_type.ClearField("shape")
    return model


Variant = Callable[[NodeCase], onnx.ModelProto]


def judge(case: NodeCase, variant: Variant = as_written, **options: Any) -> tuple[Outcome, str]:  # noqa: ANN401
    """Run a case, and hold it to its own tolerances."""
    try:
        program = ferrule.load(variant(case).SerializeToString()).compile(threads=1, **options)
        results = program(*case.inputs[: len(program.inputs)])
        for result, expected in zip(results, case.outputs, strict=True):
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape), (
                f"{result.dtype}{result.shape} is not {expected.dtype}{expected.shape}"
            )
            if result.dtype.kind in "fc":
                np.testing.assert_allclose(result, expected, rtol=case.rtol, atol=case.atol)
            else:
                np.testing.assert_array_equal(result, expected)
    except ferrule.UnsupportedError as error:
        return Outcome.REFUSED, str(error)
    except (ferrule.Error, AssertionError) as error:
        return Outcome.WRONG, str(error)
    return Outcome.PASSED, ""


def numeric_cases() -> Iterator[NodeCase]:
    return (
        case
        for case in node_cases()
        if case.counts and case.has_numpy_types and case.name not in INEXACT
    )
