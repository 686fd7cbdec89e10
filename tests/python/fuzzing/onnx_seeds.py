"""Small ONNX files for the model fuzzer."""

from collections.abc import Iterator

from formats.onnx.models import parse
from formats.onnx.node_cases import NodeCase, numeric_cases, with_constants, with_free_axes
from formats.onnx.test_onnx_control_flow import BRANCH, FUNCTIONS, LOOP

LARGEST = 4096


def seeds() -> Iterator[bytes]:
    for text in (BRANCH, FUNCTIONS, LOOP):
        yield parse(text).SerializeToString()
    # For each operator, the small test that sets the most attributes.
    chosen: dict[str, NodeCase] = {}
    single = [case for case in numeric_cases() if len(case.model.graph.node) == 1]
    for case in sorted(single, key=lambda case: len(case.model.graph.node[0].attribute)):
        if case.model.ByteSize() + sum(value.nbytes for value in case.inputs[1:]) < LARGEST:
            chosen[case.model.graph.node[0].op_type] = case
    for case in chosen.values():
        yield with_constants(case).SerializeToString()
        yield with_free_axes(case).SerializeToString()
