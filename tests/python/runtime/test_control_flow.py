"""IF, WHILE, variables and shapes that depend on data, against LiteRT's reference kernels."""

from pathlib import Path

import numpy as np
import pytest

from formats.tflite.engines import Engines
from formats.tflite.litert import Oracle
from formats.tflite.writer import ModelWriter
from harness import Ferrule, load_numbered, save_numbered
from runtime import graphs

VALUES = np.array([0.01, -0.02, 0.03, -0.04], np.float32)
ROWS = np.random.default_rng(2).normal(size=(64, 48)).astype(np.float32)

CASES = {
    **{
        f"loop of {iterations}, grows={grows}": (graphs.loop(grows), [np.int32(iterations), VALUES])
        for iterations in (0, 1, 5)
        for grows in (False, True)
    },
    **{
        f"choice of {way}, same={same}": (graphs.choice(same), [np.array([way]), VALUES])
        for way in (False, True)
        for same in (False, True)
    },
    **{
        f"dense on {count} rows": (graphs.dense_on_first_rows(), [ROWS, np.int32([count, 48])])
        for count in (1, 50)
    },
    "variable": (graphs.accumulator(), [VALUES]),
    "variable in a loop": (graphs.variable_in_a_loop(), [VALUES * 10]),
    "shared state": (graphs.shared_state(), [VALUES[None]]),
    "some positive": (graphs.positive_values(), [VALUES]),
    "none positive": (graphs.positive_values(), [-np.abs(VALUES)]),
    "composite": (graphs.composite(), [VALUES]),
}
each_case = pytest.mark.parametrize(("model", "inputs"), CASES.values(), ids=CASES)


@each_case
def test_equals_litert(
    model: ModelWriter, inputs: list[np.ndarray], litert: Oracle, engines: Engines
) -> None:
    expected = litert.run(model.to_bytes(), [np.asarray(x) for x in inputs])
    for engine, outputs in engines.run(model, inputs):
        for actual, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, atol=1e-5, err_msg=engine, strict=True)


@each_case
def test_diff_and_bench_follow_it(
    model: ModelWriter, inputs: list[np.ndarray], ferrule: Ferrule, tmp_path: Path
) -> None:
    arguments = [model.save(tmp_path / "model.tflite"), *save_numbered(tmp_path, "input", inputs)]
    assert ferrule.json("diff", *arguments)["ok"]
    (row,) = ferrule.json("bench", *arguments, "--runs", 2, "--profile")["results"]
    last = len(model.model.subgraphs[0].operators) - 1
    assert last in row["steps"][-1]["ops"]


def test_steps_after_a_shape_that_depends_on_data_are_fused(
    ferrule: Ferrule, tmp_path: Path
) -> None:
    model = graphs.dense_on_first_rows().save(tmp_path / "model.tflite")
    files = save_numbered(tmp_path, "input", [ROWS, np.int32([7, 48])])
    (row,) = ferrule.json("bench", model, *files, "--runs", 2, "--profile")["results"]
    assert row["steps"][-1]["types"] == ["FULLY_CONNECTED", "LOGISTIC"]


def test_a_run_stops_and_resumes_at_a_dynamic_tensor(ferrule: Ferrule, tmp_path: Path) -> None:
    model = graphs.dense_on_first_rows().save(tmp_path / "model.tflite")
    inputs = [ROWS, np.int32([7, 48])]
    files = save_numbered(tmp_path, "input", inputs)
    ferrule.succeed("run", model, *files, "--to", 1, "--output", tmp_path / "stop")
    (chosen,) = (tmp_path / "stop").glob("tensor_*.npy")
    np.testing.assert_array_equal(np.load(chosen), ROWS[:7])
    ferrule.succeed("run", model, "--from", 1, "--resume", chosen.parent, "--output", tmp_path)
    np.testing.assert_array_equal(load_numbered(tmp_path, "output"), ferrule.run(model, inputs))


def refusal(
    ferrule: Ferrule, folder: Path, model: ModelWriter, inputs: list[np.ndarray], *flags: object
) -> str:
    files = save_numbered(folder, "input", inputs)
    result = ferrule.call("run", model.save(folder / "model.tflite"), *files, *flags)
    assert result.returncode == 2, result.stderr
    return result.stderr


def test_a_loop_ends_at_the_limit_on_iterations(ferrule: Ferrule, tmp_path: Path) -> None:
    model = graphs.loop(grows=False)
    message = refusal(ferrule, tmp_path, model, [np.int32(101), VALUES], "--max-iterations", 100)
    assert "operator 0 (WHILE)" in message
    assert "more than 100 iterations" in message
    path = tmp_path / "model.tflite"
    assert ferrule.run(path, [np.int32(100), VALUES], "--max-iterations", 100)[1] == 100


def test_a_growing_loop_ends_at_the_limit_on_memory(ferrule: Ferrule, tmp_path: Path) -> None:
    model, inputs = graphs.loop(grows=True), [np.int32(60), VALUES]
    assert "the limit on memory" in refusal(ferrule, tmp_path, model, inputs, "--max-memory", "1M")


def test_a_slice_past_the_end_names_its_operator(ferrule: Ferrule, tmp_path: Path) -> None:
    message = refusal(ferrule, tmp_path, graphs.dense_on_first_rows(), [ROWS, np.int32([65, 48])])
    assert "operator 0 (SLICE)" in message


def test_a_variable_cannot_be_read_before_it_is_set(ferrule: Ferrule, tmp_path: Path) -> None:
    model = graphs.accumulator(initialized=False)
    assert '"total" is read before' in refusal(ferrule, tmp_path, model, [VALUES])


@pytest.mark.parametrize(("target", "words"), [(0, "inputs, not 3"), (9, "there are 3")])
def test_a_call_must_fit_its_graph(
    ferrule: Ferrule, tmp_path: Path, target: int, words: str
) -> None:
    model = graphs.loop(grows=False)
    model.graph.operators[0].builtinOptions.bodySubgraphIndex = target
    assert words in refusal(ferrule, tmp_path, model, [np.int32(1), VALUES])


def test_recursion_is_refused(ferrule: Ferrule, tmp_path: Path) -> None:
    model = graphs.composite()
    model.graph.operators[0].builtinOptions2.decompositionSubgraphIndex = 0
    assert "calls itself" in refusal(ferrule, tmp_path, model, [VALUES])


@pytest.mark.parametrize(
    ("name", "shape", "words"),
    [
        ("resnet8_float32", "1x64x64x3", ["(RESHAPE)", "[4, 64]", "[1, 64]"]),
        ("deeplab_v3_257_float32", "1x513x513x3", ["operator", "65, 65", "33, 33"]),
    ],
)
def test_a_resize_cannot_change_what_a_model_means(
    ferrule: Ferrule, corpus: Path, name: str, shape: str, words: list[str]
) -> None:
    result = ferrule.call("run", corpus / name / "model.tflite", "random", "--shape", f"0={shape}")
    assert result.returncode == 2
    assert [word for word in words if word not in result.stderr] == []
