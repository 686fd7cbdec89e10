"""A model past a limit is refused by name, in a process with no room to allocate first."""

from collections.abc import Callable
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from formats.loading.samples import add_one, limited
from formats.tflite.writer import SAME, ModelWriter, Quantization, TensorType
from harness import Ferrule

ROOM = 128 << 20


def refusal(ferrule: Ferrule, path: Path, *flags: object) -> str:
    result = ferrule.call("run", path, "zeros", *flags, preexec_fn=limited(AS=ROOM))
    assert result.returncode in (2, 3), result.stderr
    return result.stderr


def one_operator(name: str, *shapes: list[int], **options: object) -> ModelWriter:
    model = ModelWriter()
    model.output(model.op(name, [model.input(np.float32, shape) for shape in shapes], **options))
    return model


def nested(depth: int) -> ModelWriter:
    """So many graphs, each of which calls the next."""
    model = ModelWriter()
    graphs = [model, *(ModelWriter(model) for _ in range(depth - 1))]
    for graph in graphs:
        flag = result = graph.input(np.bool_, [1])
        if (callee := graph.index + 1) < depth:
            result = graph.op(
                "IF", [flag, flag], then_subgraph_index=callee, else_subgraph_index=callee
            )
        graph.output(result)
    return model


def with_states(count: int, size: int) -> ModelWriter:
    model = add_one()
    for _ in range(count):
        model.output(model.op("RELU", [model.variable(np.int8, [size], Quantization(1, 5))]))
    return model


WINDOW = {"padding": SAME, "stride_h": 1, "stride_w": 1}
PAST_A_LIMIT: dict[str, Callable[[], ModelWriter]] = {
    "over 8 axes": lambda: one_operator("ABS", [1] * 9),
    f"over the limit of {2**40} elements": lambda: one_operator("ABS", [2**20, 2**20, 2]),
    "over the limit of 4 GiB": lambda: one_operator("ADD", [2**15, 1], [2**15 + 1]),
    "2^42 multiply": lambda: one_operator("BATCH_MATMUL", [2**14, 2**15], [2**15, 2**14]),
    "2^36": lambda: one_operator(
        "MAX_POOL_2D", [1, 1024, 1024, 1], filter_height=512, filter_width=512, **WINDOW
    ),
    "more than 32 deep": lambda: nested(33),
    "limit of 64 MiB": lambda: with_states(100, 2**23),
}


@pytest.mark.parametrize("clue", PAST_A_LIMIT)
def test_past_a_limit(ferrule: Ferrule, tmp_path: Path, clue: str) -> None:
    assert clue in refusal(ferrule, PAST_A_LIMIT[clue]().save(tmp_path / "model.tflite"))


def test_at_a_limit(ferrule: Ferrule, tmp_path: Path) -> None:
    for model in (one_operator("ABS", [1] * 8), nested(32), with_states(8, 2**23)):
        ferrule.succeed("inspect", model.save(tmp_path / "model.tflite"))


def with_many(part: str, count: int) -> bytes:
    """All are one empty table, so that the file is small and quickly written."""
    builder = flatbuffers.Builder()
    builder.StartObject(0)
    empty = builder.EndObject()
    # Each offset counts from its own place, and the builder writes backwards.
    gap = builder.Offset() - empty
    many = builder.CreateNumpyVector(np.arange(count, 0, -1, dtype=np.uint32) * 4 + gap)
    if part != "subgraphs":
        schema.SubGraphStart(builder)
        getattr(schema, f"SubGraphAdd{part.title()}")(builder, many)
        graph = schema.SubGraphEnd(builder)
        schema.ModelStartSubgraphsVector(builder, 1)
        builder.PrependUOffsetTRelative(graph)
        many = builder.EndVector()
    schema.ModelStart(builder)
    schema.ModelAddVersion(builder, 3)
    schema.ModelAddSubgraphs(builder, many)
    builder.Finish(schema.ModelEnd(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


@pytest.mark.parametrize(
    ("part", "limit"), [("operators", 500_000), ("tensors", 1_000_000), ("subgraphs", 100_000)]
)
def test_too_many(ferrule: Ferrule, tmp_path: Path, part: str, limit: int) -> None:
    path = tmp_path / "model.tflite"
    path.write_bytes(with_many(part, limit + 1))
    assert f"{limit + 1} {part}, which is over the limit of {limit}" in refusal(ferrule, path)


def gigabyte_of(place: str) -> ModelWriter:
    model = ModelWriter()
    shape = [2**14, 2**14]
    large = model.input(np.float32, shape if place == "input" else [1])
    if place != "input":
        source = model.constant(np.ones(1, np.float32)) if place == "constant" else large
        large = model.op("BROADCAST_TO", [source, model.integers(shape)])
    total = model.op("SUM", [large, model.integers([0, 1])], TensorType(np.float32))
    model.output(large if place == "output" else total)
    return model


@pytest.mark.parametrize("place", ["input", "constant", "arena", "output"])
def test_max_memory_is_checked_first(ferrule: Ferrule, tmp_path: Path, place: str) -> None:
    path = gigabyte_of(place).save(tmp_path / "model.tflite")
    assert "limit on memory" in refusal(ferrule, path, "--max-memory", "100M")
    assert "out of memory" in refusal(ferrule, path)
