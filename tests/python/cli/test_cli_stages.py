"""Stopping, resuming and fetching."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from numpy.testing import assert_allclose, assert_array_equal

from formats.tflite.litert import Oracle
from formats.tflite.writer import ModelWriter, TensorType
from harness import Ferrule, load_numbered

from .support import EXAMPLE_MODEL, refusal

# How many stops to try; None for all. BlazeFace adds weights that operators compute.
STOPS = {
    "resnet8_float32": None,
    "resnet8_int8": None,
    "deeplab_v3_257_float32": 6,
    "movenet_lightning_int8": 10,
    "blazeface_fp16": 4,
}


@pytest.fixture(scope="module")
def litert() -> Iterator[Oracle]:
    oracle = Oracle()
    yield oracle
    oracle.close()


def assert_matches(actual: np.ndarray, expected: np.ndarray, what: str) -> None:
    """Integers exactly, and floats within 1e-4 of the tensor's peak."""
    if expected.dtype.kind == "f":
        bound = 1e-4 * np.abs(expected).max()
        assert_allclose(actual, expected, rtol=0, atol=bound, err_msg=what, strict=True)
    else:
        assert_array_equal(actual, expected, err_msg=what, strict=True)


def expose_every_result(model: Path) -> tuple[bytes, list[str]]:
    """A twin that returns all operators' results, and the files that --fetch gives them."""
    twin = schema.ModelT.InitFromPackedBuf(model.read_bytes())
    graph = twin.subgraphs[0]
    results = {
        f"op_{k}_{n}.npy" if n else f"op_{k}.npy": int(tensor)
        for k, operator in enumerate(graph.operators)
        for n, tensor in enumerate(operator.outputs)
    }
    graph.outputs = list(results.values())
    builder = flatbuffers.Builder()
    builder.Finish(twin.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output()), list(results)


@pytest.mark.parametrize("name", STOPS)
def test_stop_and_resume_equals_a_full_run(
    ferrule: Ferrule, corpus: Path, tmp_path: Path, name: str
) -> None:
    model, image = corpus / name / "model.tflite", corpus / name / "input_0.npy"
    expected = ferrule.run(model, [np.load(image)])
    stops = np.arange(len(ferrule.json("inspect", model)["operators"]) + 1)
    if STOPS[name]:
        stops = np.random.default_rng(0).choice(stops, STOPS[name], replace=False)
    for k in stops:
        state, out = tmp_path / f"state_{k}", tmp_path / f"out_{k}"
        ferrule.succeed("run", model, image, "--to", k, "--output", state)
        ferrule.succeed("run", model, "--from", k, "--resume", state, "--output", out)
        for actual, whole in zip(load_numbered(out, "output"), expected, strict=True):
            assert_matches(actual, whole, f"stop at {k}")


@pytest.mark.parametrize("name", STOPS)
def test_every_fetch_matches_litert(
    ferrule: Ferrule, corpus: Path, litert: Oracle, tmp_path: Path, name: str
) -> None:
    model, image = corpus / name / "model.tflite", corpus / name / "input_0.npy"
    twin, files = expose_every_result(model)
    expected = dict(zip(files, litert.run(twin, [np.load(image)]), strict=True))
    ferrule.succeed("run", model, image, "--fetch", "all", "--output", tmp_path / "all")
    assert {path.name for path in tmp_path.glob("all/op_*")} == set(files)
    for file, tensor in expected.items():
        assert_matches(np.load(tmp_path / "all" / file), tensor, file)
    shutil.rmtree(tmp_path / "all")

    # One at a time, the rest of the model stays fused and shares its memory.
    if STOPS[name]:
        files = np.random.default_rng(0).choice(files, STOPS[name], replace=False)
    for file in files:
        tensor = Path(file).stem.removeprefix("op_").replace("_", ":")
        ferrule.succeed("run", model, image, "--fetch", tensor, "--output", tmp_path)
        assert_matches(np.load(tmp_path / file), expected[file], f"{file} alone")


@pytest.fixture
def model(tmp_path: Path) -> Path:
    """0: t1 = |x|;  1: t3, t4 = halves of t1;  2: t5 = t3 * t4;  3: t6 = t5 + t3."""
    writer = ModelWriter()
    magnitude = writer.op("ABS", [writer.input(np.float32, (2,), name="x")])
    halves = [TensorType(np.float32, (1,))] * 2
    left, right = writer.multi_op("SPLIT", [writer.integers(0), magnitude], halves, num_splits=2)
    writer.output(writer.op("ADD", [writer.op("MUL", [left, right]), left]))
    writer.graph.tensors[right].name = "../right"
    return writer.save(tmp_path / "model.tflite")


def saved(folder: Path) -> dict[str, list[float]]:
    return {path.stem: np.load(path).tolist() for path in folder.iterdir()}


def test_an_edit_between_stages_takes_effect(ferrule: Ferrule, model: Path, tmp_path: Path) -> None:
    first, second, last = tmp_path / "first", tmp_path / "second", tmp_path / "last"
    ferrule.succeed("run", model, "ramp:-3:13", "--to", 2, "--output", first)
    assert saved(first) == {"tensor_3": [3], "tensor_4": [5]}
    np.save(first / "tensor_4.npy", np.array([10], ">f8"))
    flags = ("--from", 2, "--to", 3, "--fetch", "all")
    ferrule.succeed("run", model, *flags, "--resume", first, "--output", second)
    assert saved(second) == {"tensor_3": [3], "tensor_5": [30], "op_2": [30]}
    ferrule.succeed("run", model, "--from", 3, "--resume", second, "--output", last)
    assert saved(last) == {"output_0": [33]}


def test_a_used_folder_holds_one_run(ferrule: Ferrule, model: Path, tmp_path: Path) -> None:
    out = tmp_path / "out"
    ferrule.succeed("run", model, "ramp:-3:13", "--to", 2, "--fetch", 0, "--output", out)
    ferrule.succeed("run", model, "ramp:1:5", "--to", 3, "--output", out)
    assert saved(out) == {"tensor_3": [1], "tensor_5": [3]}
    assert "tensor_4.npy" in refusal(ferrule, "run", model, "--from", 2, "--resume", out)

    ferrule.succeed("run", model, "--from", 3, "--resume", out, "--output", out)
    assert saved(out) == {"tensor_3": [1], "tensor_5": [3], "output_0": [4]}
    ferrule.succeed("run", model, "ramp:-3:13", "--output", out)
    assert saved(out) == {"output_0": [18]}


def test_the_users_own_files_are_kept(ferrule: Ferrule, model: Path, tmp_path: Path) -> None:
    (out := tmp_path / "out").mkdir()
    own = {"notes.npy": [1], "output_0.npy": [2], "tensor_4.npy": 3, "output_0.npy.~1~": [4]}
    for name, value in own.items():
        with (out / name).open("wb") as file:
            np.save(file, value)
    for _ in range(2):
        assert ferrule.call("run", model, "ramp:-3:13", "--output", out).returncode == 0
        assert {path.name: np.load(path).tolist() for path in out.iterdir()} == {
            "notes.npy": [1],
            "output_0.npy": [18],
            "output_0.npy.~1~": [4],
            "output_0.npy.~2~": [2],
            "tensor_4.npy.~1~": 3,
        }


@pytest.mark.parametrize(
    ("tensor", "file", "value"),
    [
        ("1", "op_1", [3]),
        ("1:1", "op_1_1", [5]),
        ("../right", "op_1_1", [5]),
        ("x", "tensor_0", [-3, 5]),
    ],
)
def test_fetch(
    ferrule: Ferrule, model: Path, tmp_path: Path, tensor: str, file: str, value: list[float]
) -> None:
    report = ferrule.json("run", model, "--fetch", tensor, "ramp:-3:13", "--output", tmp_path / "o")
    assert saved(tmp_path / "o") == {"output_0": [18], file: value}
    assert report["fetched"][0]["values"] == value


def test_stages_that_make_no_sense(ferrule: Ferrule, model: Path, tmp_path: Path) -> None:
    state, out = tmp_path / "state", tmp_path / "out"
    ferrule.succeed("run", model, "zeros", "--to", 2, "--output", state)
    resumed = ("--from", 2, "--resume", state)
    for args, words in (
        (("zeros", "--to", 5), "has 4 operators"),
        (("zeros", "--to", -1), "--to"),
        (("zeros", "--to", 2, "--fetch", 2), "has not run"),
        (("zeros", "--fetch", 4), "no operator 4"),
        (("zeros", "--fetch", "1:2"), "no output 2"),
        (("zeros", "--fetch", "nobody"), '"nobody"'),
        (("zeros", "--resume", state), "go together"),
        (("--from", 2), "go together"),
        (("zeros", *resumed), "takes no INPUT"),
        ((*resumed, "--to", 1), "is after"),
        ((*resumed, "--fetch", 0), "never computed"),
        (("--from", 3, "--resume", state), "tensor_5.npy"),
    ):
        assert words in refusal(ferrule, "run", model, *args, "--output", out)
    np.save(state / "tensor_3.npy", np.zeros(7))
    assert "shape [7], not [1]" in refusal(ferrule, "run", model, *resumed, "--output", out)
    assert not out.exists()


def test_a_stop_folder_of_format_version_1_resumes(ferrule: Ferrule) -> None:
    """Release 0.1.0 wrote it with `--to 13`, for the example's picture of a bag."""
    folder = Path(__file__).parent / "stop_folder_v1"
    (output,) = ferrule.json("run", EXAMPLE_MODEL, "--from", 13, "--resume", folder)["outputs"]
    assert output["values"] == [0] * 8 + [255 / 256, 0]
