"""A .tflite decoder's signatures share their weights, and update their cache in place."""

from pathlib import Path

import numpy as np
import pytest

import ferrule
from api.support import add_signature
from benchmarks.worker import peak_rss_bytes, reset_peak_rss
from formats.tflite.compact import blockwise
from formats.tflite.writer import ModelWriter, TensorType


def test_signatures_hold_one_narrow_copy_of_their_weights(tmp_path: Path) -> None:
    values = np.random.default_rng(0).integers(-8, 8, (8192, 8192), np.int8)
    prompt = ModelWriter()
    token = ModelWriter(prompt)
    weights = blockwise(prompt, values, "INT4", np.full((8192, 256), 0.5, np.float16))
    token.graph.tensors += prompt.graph.tensors
    token.types += prompt.types
    for graph, key, rows in ((prompt, "prefill", 8), (token, "decode", 1)):
        x = graph.input(np.float32, (rows, 8192))
        graph.output(y := graph.op("FULLY_CONNECTED", [x, weights, None]))
        add_signature(graph, key, {"x": x}, {"y": y})
    path = prompt.save(tmp_path / "model.tflite")
    expected = values.sum(1) * 0.5

    def resident_bytes() -> int:
        reset_peak_rss()
        return peak_rss_bytes()

    model = ferrule.load(path)
    programs = [model.compile(signature="prefill")]
    before = resident_bytes()
    programs.append(model.compile(signature="decode"))
    assert resident_bytes() - before < values.size / 8
    assert programs[1].weight_bytes < values.size * 0.6
    del programs[0]
    np.testing.assert_allclose(
        programs[0](np.ones((1, 8192), np.float32))[0][0], expected, atol=0.05
    )


@pytest.mark.parametrize("old_is_read", [False, True])
def test_a_carried_cache_is_updated_in_place_unless_its_old_value_is_read(
    old_is_read: bool,
) -> None:
    model = ModelWriter()
    cache, row, at = (
        model.input(np.float32, (3, 2)),
        model.input(np.float32, (1, 2)),
        model.input(np.int32, (2,)),
    )
    updated = model.op("DYNAMIC_UPDATE_SLICE", [cache, row, at], TensorType(np.float32))
    change = model.op("SUB", [updated, cache if old_is_read else row])
    model.output(updated, change)
    add_signature(
        model,
        "decode",
        {"cache": cache, "row": row, "at": at},
        {"cache": updated, "change": change},
    )
    execution = (
        ferrule.load(model.to_bytes()).compile(signature="decode").start(carry={"cache": "cache"})
    )
    expected = np.zeros((3, 2), np.float32)
    execution.set_input("cache", expected)
    for position in (2, 0, 1):
        old, expected[position] = expected.copy(), position + 1
        execution.set_input("row", expected[None, position])
        execution.set_input("at", np.int32([position, 0]))
        results = execution.run()
        np.testing.assert_array_equal(
            results, [expected, expected - (old if old_is_read else position + 1)]
        )
    if not old_is_read:
        with pytest.raises(ferrule.InvalidArgumentError, match="has not been set"):
            execution.fetch(execution.program.inputs[0])
