"""Small .onnx and .ort files for the model fuzzer."""

import contextlib
from collections.abc import Iterator

import numpy as np
import onnx

from formats.onnx.classical_cases import classical_cases
from formats.onnx.models import parse, saved_by_peer
from formats.onnx.node_cases import NodeCase, numeric_cases, with_constants, with_free_axes
from formats.onnx.test_onnx_control_flow import BRANCH, FUNCTIONS, LOOP
from formats.onnx.test_onnx_random import NOISY
from formats.onnx.test_onnx_sequences import EDITS, PREFIXES, UNBIND
from language.decoders import Sizes, decoder

LARGEST = 4096


def with_fixed_inputs(model: onnx.ModelProto) -> onnx.ModelProto:
    """Two new tokens after one, with the lengths as constants, so that any data runs."""
    sizes = {"batch": 1, "new": 2, "all": 3, "past_key_values_length": 1, "head_width": 16}
    for axis in (axis for port in model.graph.input for axis in port.type.tensor_type.shape.dim):
        axis.dim_value = sizes.get(axis.dim_param, axis.dim_value)
    for name, value in {"attention_mask": [[1, 1, 1]], "input_ids": [[4, 0]]}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(value), name))
    return model


def models() -> Iterator[onnx.ModelProto]:
    yield from map(parse, (BRANCH, FUNCTIONS, LOOP, NOISY, EDITS, PREFIXES, UNBIND))
    yield from {case.name.split("-")[0]: case.model for case in classical_cases()}.values()
    for level in (0, 4):
        sizes = Sizes(layers=1, heads=2, key_heads=1, inner=32, vocabulary=5, context=4)
        yield with_fixed_inputs(decoder(sizes, accuracy_level=level))
    # For each operator, the small test that sets the most attributes.
    chosen: dict[str, NodeCase] = {}
    single = [case for case in numeric_cases() if len(case.model.graph.node) == 1]
    for case in sorted(single, key=lambda case: len(case.model.graph.node[0].attribute)):
        if case.model.ByteSize() + sum(value.nbytes for value in case.inputs[1:]) < LARGEST:
            chosen[case.model.graph.node[0].op_type] = case
    for case in chosen.values():
        yield with_constants(case)
        yield with_free_axes(case)


def seeds() -> Iterator[bytes]:
    return (model.SerializeToString() for model in models())


def ort_seeds() -> Iterator[bytes]:
    for model in models():
        with contextlib.suppress(Exception):  # ONNX Runtime lacks some operators and types.
            yield saved_by_peer(model, ".ort")
