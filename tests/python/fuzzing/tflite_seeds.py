"""Small .tflite files, from the writers of the other tests."""

import copy
from collections.abc import Iterator

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from formats.loading.samples import small_network
from formats.tflite import test_builtin_custom_operators as custom
from formats.tflite.case import Case
from formats.tflite.compact import PACKED_RANGES, packed, sparse
from formats.tflite.test_random_operators import OPERATORS
from formats.tflite.writer import SAME, Activation, ModelWriter, Quantization, TensorType
from runtime import graphs

FLOATS = TensorType(np.float32)
CASES_PER_OPERATOR = 16


def to_bytes(model: schema.ModelT) -> bytes:
    """With the fields that have their default value, since a mutation cannot add one."""
    builder = flatbuffers.Builder()
    builder.ForceDefaults(True)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def size_of(case: Case) -> int:
    buffers = [buffer.data for buffer in case.model.model.buffers[1:]]
    return sum(array.nbytes for array in [*case.inputs, *buffers])


def smallest_cases(operator: str) -> list[Case]:
    """One for each combination of types."""
    cases = sorted((Case(operator, seed) for seed in range(CASES_PER_OPERATOR)), key=size_of)
    smallest: dict[frozenset[int], Case] = {}
    for case in cases:
        smallest.setdefault(frozenset(tensor.type for tensor in case.model.graph.tensors), case)
    return list(smallest.values())


def without_weights(model: schema.ModelT) -> schema.ModelT:
    """Weights become inputs, whose dimensions can change without a buffer to contradict them."""
    model = copy.deepcopy(model)
    graph = model.subgraphs[0]
    for index, tensor in enumerate(graph.tensors):
        if tensor.buffer and not tensor.sparsity:
            model.buffers[tensor.buffer].data, tensor.buffer = None, 0
            graph.inputs.append(index)
    return model


def fused_block(dtype: type) -> ModelWriter:
    """An inverted residual block, which the cpu backend runs as one step."""
    steps = Quantization(0.05, -3) if dtype == np.int8 else None
    model = ModelWriter()

    def layer(name: str, source: int, shape: tuple[int, ...], **options: object) -> int:
        values = np.resize(np.arange(-3, 4), shape).astype(dtype)
        weights = model.constant(values, steps and Quantization(0.02))
        return model.op(name, [source, weights, None], stride_h=1, stride_w=1, **options)

    image = model.input(dtype, (1, 9, 9, 3), steps)
    wide = layer("CONV_2D", image, (5, 3, 3, 3), fused_activation_function=Activation.RELU6)
    padded = model.op("PAD", [wide, model.integers([[0, 0], [1, 1], [1, 1], [0, 0]])])
    mixed = layer("DEPTHWISE_CONV_2D", padded, (1, 3, 3, 5), padding=1, depth_multiplier=1)
    narrow = layer("CONV_2D", model.op("HARD_SWISH", [mixed]), (3, 1, 1, 5))
    model.output(model.op("RELU", [model.op("ADD", [narrow, image])]))
    return model


def compact_weights() -> Iterator[ModelWriter]:
    matrix = np.array([[0, 0, 1, 1], [0, 0, 0, 0], [1, 0, 1, 1]], np.int8)
    for name in PACKED_RANGES:
        model = ModelWriter()
        model.output(model.op("DEQUANTIZE", [packed(model, matrix, name, Quantization(2))], FLOATS))
        yield model
    for blocks, index_type in [({1: 2}, np.int32), (None, np.uint8), ({0: 1, 1: 2}, np.uint16)]:
        model = ModelWriter()
        stored = sparse(model, np.float32(matrix), [1], blocks=blocks, index_type=index_type)
        rows = model.input(np.float32, (1, 4))
        model.output(model.op("FULLY_CONNECTED", [rows, model.op("DENSIFY", [stored]), None]))
        yield model


def custom_operators() -> Iterator[ModelWriter]:
    for extra in ({}, {"use_regular_nms": True, "detections_per_class": 2}):
        yield custom.detector(flexbuffers.Dumps(custom.DETECTION_OPTIONS | extra), anchors=5)
    image, pool = (1, 5, 5, 3), custom.raw_options(SAME, 2, 2, 2, 2, 0, 0, 0, 0, 0)
    for name, shapes, results, options in [
        ("Convolution2DTransposeBias", [image, (2, 3, 3, 3), [2]], 1, pool[:12]),
        ("MaxPoolingWithArgmax2D", [image], 2, pool),
        ("MaxUnpooling2D", [image, image], 1, pool),
    ]:
        model = ModelWriter()
        inputs = [model.input(np.float32, shape) for shape in shapes]
        custom.add_custom(model, name, inputs, [FLOATS] * results, options)
        yield model


def with_signature(model: ModelWriter) -> ModelWriter:
    def ports(tensors: list[int]) -> list[schema.TensorMapT]:
        return [schema.TensorMapT(f"p{tensor}", tensor) for tensor in tensors]

    graph = model.graph
    model.model.signatureDefs = [
        schema.SignatureDefT(ports(graph.inputs), ports(graph.outputs), "s")
    ]
    return model


def whole_models() -> Iterator[ModelWriter]:
    for flag in (False, True):
        yield from (graphs.loop(flag), graphs.choice(flag))
    yield from (graphs.accumulator(), graphs.composite(), graphs.dense_on_first_rows())
    yield from (with_signature(small_network()), fused_block(np.float32), fused_block(np.int8))
    yield from compact_weights()
    yield from custom_operators()


def seeds() -> Iterator[bytes]:
    for writer in whole_models():
        yield to_bytes(writer.model)
    for operator in OPERATORS:
        cases = smallest_cases(operator)
        yield from (to_bytes(case.model.model) for case in cases)
        yield to_bytes(without_weights(cases[0].model.model))
