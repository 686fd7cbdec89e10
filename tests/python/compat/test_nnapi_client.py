"""Ferrule's NNAPI under a real client."""

import re
from pathlib import Path

import numpy as np
import pytest

import ferrule
from benchmarks.models import TRAINED_TOLERANCE, mismatch
from compat.c_client import ClientError
from compat.nnapi_client import run_client
from formats.tflite.case import Case
from formats.tflite.litert import interpret
from formats.tflite.test_random_operators import compare
from harness import CORE_MODELS, load_numbered


@pytest.mark.parametrize("name", CORE_MODELS)
def test_the_core_corpus_agrees_with_the_client_alone(corpus: Path, name: str) -> None:
    model = (corpus / name / "model.tflite").read_bytes()
    inputs = load_numbered(corpus / name, "input")
    (alone,) = run_client(model, [inputs], uses_nnapi=False).results
    (first, second), has_delegated = run_client(model, [inputs, inputs], uses_nnapi=True)
    assert has_delegated
    assert mismatch(second, first, 0) is None
    if "float" in name or "fp16" in name:
        assert mismatch(first, alone, TRAINED_TOLERANCE) is None
        return
    # The client's own 8-bit kernels round differently from its reference. NNAPI may be no further
    # from them than that.
    exact = interpret(model, inputs, reference=True)
    for got, own, wanted in zip(first, alone, exact, strict=True):
        assert np.abs(got - own.astype(float)).max() <= np.abs(wanted - own.astype(float)).max()


@pytest.mark.parametrize("name", ["resnet8_float32", "mobilenet_v1_025_224_float32"])
def test_the_work_reaches_ferrule(
    corpus: Path, name: str, capfd: pytest.CaptureFixture[str]
) -> None:
    """The last bits of a float result show whose kernels made it."""
    model = (corpus / name / "model.tflite").read_bytes()
    inputs = load_numbered(corpus / name, "input")
    (own,) = ferrule.load(model).compile()(*inputs)
    ((through,),), ((alone,),) = (
        run_client(model, [inputs], uses).results for uses in (True, False)
    )
    assert through.tobytes() == own.tobytes() != alone.tobytes()
    assert "Ferrule's NNAPI" not in capfd.readouterr().err


EMITTED = [
    *(
        "ABS",
        "ADD",
        "ARG_MAX",
        "ARG_MIN",
        "AVERAGE_POOL_2D",
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        "CONCATENATION",
        "CONV_2D",
    ),
    *(
        "DEPTHWISE_CONV_2D",
        "DEPTH_TO_SPACE",
        "DEQUANTIZE",
        "DIV",
        "ELU",
        "EMBEDDING_LOOKUP",
        "EQUAL",
        "EXP",
        "EXPAND_DIMS",
        "FILL",
        "FLOOR",
    ),
    *(
        "FULLY_CONNECTED",
        "GATHER",
        "GREATER",
        "GREATER_EQUAL",
        "HARD_SWISH",
        "HASHTABLE_LOOKUP",
        "L2_NORMALIZATION",
        "L2_POOL_2D",
        "LEAKY_RELU",
        "LESS",
        "LESS_EQUAL",
    ),
    *(
        "LOCAL_RESPONSE_NORMALIZATION",
        "LOG",
        "LOGICAL_AND",
        "LOGICAL_NOT",
        "LOGICAL_OR",
        "LOGISTIC",
        "LOG_SOFTMAX",
        "LSTM",
        "MAXIMUM",
    ),
    *(
        "MAX_POOL_2D",
        "MEAN",
        "MINIMUM",
        "MUL",
        "NEG",
        "NOT_EQUAL",
        "PACK",
        "PAD",
        "PADV2",
        "POW",
        "PRELU",
        "QUANTIZE",
        "REDUCE_ANY",
        "REDUCE_MAX",
    ),
    *(
        "REDUCE_MIN",
        "REDUCE_PROD",
        "RELU",
        "RELU6",
        "RELU_N1_TO_1",
        "RESHAPE",
        "RESIZE_BILINEAR",
        "RESIZE_NEAREST_NEIGHBOR",
        "RNN",
        "RSQRT",
        "SELECT",
    ),
    *(
        "SIN",
        "SLICE",
        "SOFTMAX",
        "SPACE_TO_BATCH_ND",
        "SPACE_TO_DEPTH",
        "SPLIT",
        "SPLIT_V",
        "SQRT",
        "SQUARED_DIFFERENCE",
        "SQUEEZE",
        "STRIDED_SLICE",
        "SUB",
        "SUM",
        "SVDF",
    ),
    *(
        "TANH",
        "TILE",
        "TOPK_V2",
        "TRANSPOSE",
        "TRANSPOSE_CONV",
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        "UNPACK",
    ),
]
# The client expresses these by several operations, which each round.
DECOMPOSED = ("MEAN", "QUANTIZE", "SUM")


def is_ordinary(case: Case) -> bool:
    """The cases have all types under version 1 of an operator, which misleads the client."""
    types = case.model.types
    dtypes = {np.dtype(each.dtype).name for each in types}
    is_quantized = any(each.quantization for each in types)
    changes_type = case.operator in ("QUANTIZE", "DEQUANTIZE")
    return (
        dtypes <= {"float32", "int32", "bool", "int8", "uint8"}
        and not (is_quantized and "float32" in dtypes and not changes_type)
        # The client would round the difference to 8 bits before it squares it.
        and not (is_quantized and case.operator == "SQUARED_DIFFERENCE")
        # The client's own kernels crash on some of the others.
        and all(
            array.ndim <= 4 and array.size > 0 and (array.ndim > 0 or case.operator == "FILL")
            for array in case.inputs
        )
        and all(0 not in each.shape for each in types)
        and all(
            np.size(each.quantization.zero_point) == 1 or not np.any(each.quantization.zero_point)
            for each in types
            if each.quantization
        )
        and not re.search(
            r"(batch_dims|ellipsis_mask|new_axis_mask|offset)': [^0F]", case.description
        )
    )


def keep_first_use(case: Case) -> None:
    """A recurrent case uses its state twice in one call, which the client does not pass on."""
    graph = case.model.graph
    variables = {index for index, tensor in enumerate(graph.tensors) if tensor.isVariable}
    uses = [index for index, op in enumerate(graph.operators) if variables & set(op.inputs)]
    if uses:
        graph.operators = graph.operators[: uses[0] + 1]
        graph.outputs = list(graph.operators[-1].outputs)


@pytest.mark.parametrize("operator", EMITTED)
def test_each_operation_that_the_client_emits(operator: str) -> None:
    delegated = 0
    for case in filter(is_ordinary, (Case(operator, seed, for_oracle=True) for seed in range(96))):
        keep_first_use(case)
        expected = interpret(case.model.to_bytes(), case.inputs, case.has_reference_kernel)
        for output, result in zip(case.model.graph.outputs, expected, strict=True):
            case.model.graph.tensors[output].shape = list(result.shape)
        try:
            (outputs,), has_delegated = run_client(case.model.to_bytes(), [case.inputs], True)
        except ClientError:
            continue
        if not has_delegated:
            continue
        delegated += 1
        for actual, wanted in zip(outputs, expected, strict=True):
            if operator in DECOMPOSED and wanted.dtype.itemsize == 1:
                np.testing.assert_allclose(
                    actual.astype(int), wanted, 0, 1, err_msg=case.description
                )
            else:
                compare(actual, wanted, case, case.description)
    assert delegated > 0
