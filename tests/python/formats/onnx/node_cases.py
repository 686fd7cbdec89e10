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
# Their stored outputs are the numbers that one generator happened to draw.
RANDOM = {"Bernoulli", "RandomUniformLike"}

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
    def ports(self) -> list[onnx.ValueInfoProto]:
        return [*self.model.graph.input, *self.model.graph.output]

    @property
    def port_types(self) -> set[int]:
        return {element_type(port.type) for port in self.ports}

    @property
    def counts(self) -> bool:
        """Whether it is without text, training or chance."""
        nodes = self.model.graph.node
        return not (
            TensorProto.STRING in self.port_types
            or any(node.op_type in RANDOM or node.op_type == "TfIdfVectorizer" for node in nodes)
            or any("training" in text for text in [self.name, *(node.domain for node in nodes)])
        )

    @property
    def has_numpy_types(self) -> bool:
        return self.port_types <= NUMPY_TYPES


def element_type(declared: onnx.TypeProto) -> int:
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return element_type(getattr(declared, kind).elem_type)
    return declared.tensor_type.elem_type


def as_value(given: object) -> object:
    if isinstance(given, list):
        return list(map(as_value, given))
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


Variant = Callable[[NodeCase], onnx.ModelProto | bytes]


def assert_matches(result: Any, expected: Any, case: NodeCase) -> None:  # noqa: ANN401
    assert type(result) is type(expected), f"{type(result)} is not {type(expected)}"
    if isinstance(expected, list):
        assert len(result) == len(expected)
        for element, wanted in zip(result, expected, strict=True):
            assert_matches(element, wanted, case)
    elif expected is not None and expected.dtype.kind in "fc":
        np.testing.assert_allclose(result, expected, rtol=case.rtol, atol=case.atol, strict=True)
    else:
        np.testing.assert_array_equal(result, expected, strict=True)


def judge(case: NodeCase, variant: Variant = as_written, **options: Any) -> tuple[Outcome, str]:  # noqa: ANN401
    """Run a case, and hold it to its own tolerances."""
    try:
        model = variant(case)
        content = model if isinstance(model, bytes) else model.SerializeToString()
        program = ferrule.load(content).compile(threads=1, **options)
        assert_matches(program(*case.inputs[: len(program.inputs)]), case.outputs, case)
    except ferrule.UnsupportedError as error:
        return Outcome.REFUSED, str(error)
    except (ferrule.Error, AssertionError) as error:
        return Outcome.WRONG, str(error)
    return Outcome.PASSED, ""


def numeric_cases() -> Iterator[NodeCase]:
    """Those on plain tensors."""
    for case in node_cases():
        is_plain = all(port.type.HasField("tensor_type") for port in case.ports)
        if is_plain and case.counts and case.has_numpy_types and case.name not in INEXACT:
            yield case
