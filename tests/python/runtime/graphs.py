"""Models with control flow, state and shapes that depend on data."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from formats.tflite.writer import ModelWriter, TensorType

BOOL, INDEX = TensorType(np.bool_), TensorType(np.int32)
VECTOR = TensorType(np.float32, [4])


def loop(grows: bool) -> ModelWriter:
    """Takes a count and a vector. Each turn doubles the values, or with `grows` appends them."""
    model = ModelWriter()
    condition, body = ModelWriter(model), ModelWriter(model)
    for graph in (condition, body):
        turn, count = graph.input(np.int32, []), graph.input(np.int32, [])
        values = graph.input(np.float32, [4])
    condition.output(condition.op("LESS", [turn, count], BOOL))
    doubled = body.op("ADD", [values, values])
    result = body.op("CONCATENATION", [values, doubled], axis=0) if grows else doubled
    body.output(body.op("ADD", [turn, body.integers(1)]), count, result)

    state = [model.integers(0), model.input(np.int32, []), model.input(np.float32, [4])]
    results = model.multi_op(
        "WHILE",
        state,
        [INDEX, INDEX, VECTOR],
        cond_subgraph_index=condition.index,
        body_subgraph_index=body.index,
    )
    model.output(model.op("TANH", [results[2]]), results[0])
    return model


def choice(same_shapes: bool) -> ModelWriter:
    """Takes a bool and a vector. One branch squares it; the other returns it, or joins two."""
    model = ModelWriter()
    first, second = ModelWriter(model), ModelWriter(model)
    x = first.input(np.float32, [4])
    first.output(first.op("MUL", [x, x]))
    x = second.input(np.float32, [4])
    second.output(x if same_shapes else second.op("CONCATENATION", [x, x], axis=0))
    inputs = [model.input(np.bool_, [1]), model.input(np.float32, [4])]
    result = model.op(
        "IF", inputs, VECTOR, then_subgraph_index=first.index, else_subgraph_index=second.index
    )
    model.output(model.op("RELU", [result]))
    return model


def handle(graph: ModelWriter) -> int:
    result = graph.op("VAR_HANDLE", [], INDEX, container="", shared_name="total")
    graph.graph.tensors[result].type = schema.TensorType.RESOURCE
    return result


def accumulator(initialized: bool = True) -> ModelWriter:
    """Adds its input to a variable that starts at 10, and returns the sum."""
    model = ModelWriter()
    if initialized:
        start = ModelWriter(model)
        tens = start.constant(np.full(4, 10, np.float32))
        start.multi_op("ASSIGN_VARIABLE", [handle(start), tens], [])
        model.multi_op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    total = handle(model)
    before = model.op("READ_VARIABLE", [total], VECTOR)
    after = model.op("ADD", [before, model.input(np.float32, [4])])
    model.multi_op("ASSIGN_VARIABLE", [total, after], [])
    model.output(after)
    return model


def variable_in_a_loop() -> ModelWriter:
    """A loop that passes on a variable's handle and squares the variable, which is then read."""
    model = ModelWriter()
    condition, body = ModelWriter(model), ModelWriter(model)
    for graph in (condition, body):
        turn, total = graph.input(np.int32, []), graph.input(np.int32, [])
        graph.graph.tensors[total].type = schema.TensorType.RESOURCE
    condition.output(condition.op("LESS", [turn, condition.integers(3)], BOOL))
    value = body.op("READ_VARIABLE", [total], VECTOR)
    body.multi_op("ASSIGN_VARIABLE", [total, body.op("MUL", [value, value])], [])
    body.output(body.op("ADD", [turn, body.integers(1)]), total)

    total = handle(model)
    model.multi_op("ASSIGN_VARIABLE", [total, model.op("COS", [model.input(np.float32, [4])])], [])
    options = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    _, passed = model.multi_op("WHILE", [model.integers(0), total], [INDEX, INDEX], **options)
    model.graph.tensors[passed].type = schema.TensorType.RESOURCE
    model.output(model.op("TANH", [model.op("READ_VARIABLE", [passed], VECTOR)]))
    return model


def shared_state() -> ModelWriter:
    """Two steps of one RNN cell, as two operators on one variable tensor."""
    model = ModelWriter()
    rng = np.random.default_rng(3)
    cell = [model.constant(rng.normal(size=s).astype(np.float32)) for s in ((4, 4), (4, 4), 4)]
    cell.append(model.variable(np.float32, [1, 4]))
    x = model.input(np.float32, [1, 4])
    for _ in range(2):
        x = model.op("COS", [model.op("RNN", [x, *cell], fused_activation_function=0)])
    model.output(x)
    return model


def positive_values() -> ModelWriter:
    """Takes a vector, and works on those of its values that are positive, if there are any."""
    model = ModelWriter()
    x = model.input(np.float32, [4])
    is_positive = model.op("GREATER", [x, model.constant(np.float32([0]))], BOOL)
    places = model.op("WHERE", [is_positive], TensorType(np.int64, [4, 1]))
    model.output(model.op("TANH", [model.op("GATHER_ND", [x, places])]))
    return model


def two_signatures() -> ModelWriter:
    """A loop, and as the signature "second" a graph that calls another."""
    model = loop(grows=False)
    second, branch = ModelWriter(model), ModelWriter(model)
    x = branch.input(np.float32, [4])
    branch.output(branch.op("MUL", [x, x]))
    x, way = second.input(np.float32, [4]), second.input(np.bool_, [1])
    options = {"then_subgraph_index": branch.index, "else_subgraph_index": branch.index}
    second.output(second.op("TANH", [second.op("IF", [way, x], VECTOR, **options)]))
    inputs = [schema.TensorMapT("way", way), schema.TensorMapT("x", x)]
    outputs = [schema.TensorMapT("y", *second.graph.outputs)]
    model.model.signatureDefs = [schema.SignatureDefT(inputs, outputs, "second", second.index)]
    return model


def composite() -> ModelWriter:
    """x * logistic(x), as a composite that no runtime has a kernel for."""
    model = ModelWriter()
    inner = ModelWriter(model)
    x = inner.input(np.float32, [4])
    inner.output(inner.op("MUL", [x, inner.op("LOGISTIC", [x])]))
    model.output(model.op("STABLEHLO_COMPOSITE", [model.input(np.float32, [4])]))
    options = schema.StableHLOCompositeOptionsT()
    options.name, options.decompositionSubgraphIndex = "example.swish", inner.index
    options.compositeAttributes = []
    operator = model.graph.operators[-1]
    operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    operator.builtinOptions2 = options
    return model


def dense_on_first_rows() -> ModelWriter:
    """Takes 64 rows and the size of a slice of them, which a dense layer then works on."""
    model = ModelWriter()
    rows, size = model.input(np.float32, [64, 48]), model.input(np.int32, [2])
    chosen = model.op("SLICE", [rows, model.integers([0, 0]), size])
    model.graph.tensors[chosen].shapeSignature = [-1, -1]
    weights = np.random.default_rng(1).normal(size=(40, 48)).astype(np.float32)
    dense = model.op(
        "FULLY_CONNECTED",
        [chosen, model.constant(weights), None],
        TensorType(np.float32, [64, 40]),
        keep_num_dims=False,
    )
    model.output(model.op("LOGISTIC", [dense]))
    return model
