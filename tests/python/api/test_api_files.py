"""A model's files may be overwritten or truncated while its programs live."""

import os
import pickle
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import ferrule
from formats.onnx import models
from formats.tflite.writer import ModelWriter

ROWS, WIDTH = 4096, 256
IDS = np.array([[0, 4095, 2000]], np.int32)


def table(offset: int) -> np.ndarray:
    """Row i holds i + offset."""
    return np.repeat(np.arange(offset, ROWS + offset, dtype=np.float32)[:, None], WIDTH, axis=1)


def tflite_model(path: Path, offset: int, free_length: bool) -> None:
    """Looks up rows, which are read in each run, and sums them with weights that are packed."""
    model = ModelWriter()
    ids = model.input(np.int32, IDS.shape, name="ids")
    if free_length:
        model.graph.tensors[ids].shapeSignature = [1, -1]
    rows = model.op("GATHER", [model.constant(table(offset)), ids])
    weights = model.constant(np.full((512, WIDTH), 1 + offset, np.float32))
    model.output(model.op("FULLY_CONNECTED", [rows, weights, None]))
    model.save(path)


def onnx_model(path: Path, offset: int, free_length: bool) -> None:
    """The same, with its weights in a second file."""
    text = f"""g (int32[1, {"n" if free_length else 3}] ids) => (float[1, ?, 512] y) {{
        rows = Gather(table, ids)
        y = MatMul(rows, w) }}"""
    weights = {"table": table(offset), "w": np.full((WIDTH, 512), 1 + offset, np.float32)}
    model = models.parse(text, weights=weights)
    onnx.save(model, path, save_as_external_data=True, location="weights")


def assert_sums(program: ferrule.Program, ids: np.ndarray) -> None:
    (sums,) = program(ids)
    assert_array_equal(sums.reshape(-1, 512), np.broadcast_to(ids.T * WIDTH, (ids.size, 512)))


def overwrite(path: Path, other: Path) -> None:
    shutil.copy2(other, path)


def truncate(path: Path, _other: Path) -> None:
    os.truncate(path, 0)


class Files:
    """A model, and another of the same size with other weights."""

    def __init__(self, folder: Path, write: Callable[..., None], free_length: bool) -> None:
        self.path, self.other = folder / "own/model", folder / "other/model"
        for offset, path in enumerate((self.path, self.other)):
            path.parent.mkdir()
            write(path, offset, free_length)

    def change(self, how: Callable[[Path, Path], None]) -> None:
        for path in self.path.parent.iterdir():
            how(path, self.other.parent / path.name)


@pytest.mark.parametrize("how", [overwrite, truncate])
@pytest.mark.parametrize("write", [tflite_model, onnx_model])
@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("free_length", [False, True])
def test_a_compiled_program_is_unaffected(
    tmp_path: Path,
    how: Callable[[Path, Path], None],
    write: Callable[..., None],
    backend: str,
    free_length: bool,
) -> None:
    files = Files(tmp_path, write, free_length)
    program = ferrule.load(files.path).compile(backend)
    files.change(how)
    assert_sums(program, IDS)
    if free_length:
        assert_sums(program, np.arange(0, ROWS, 41, dtype=np.int32)[None])


@pytest.mark.parametrize("how", [overwrite, truncate])
def test_what_must_read_the_file_again_says_that_it_changed(
    tmp_path: Path, how: Callable[[Path, Path], None]
) -> None:
    files = Files(tmp_path, tflite_model, free_length=False)
    model = ferrule.load(files.path)
    program = model.compile()
    files.change(how)
    for action in (
        model.compile,
        lambda: pickle.dumps(program),
        lambda: ferrule.diff(program, [IDS]),
    ):
        with pytest.raises(ferrule.FileError, match=r"model.* has changed since it was loaded"):
            action()
    assert_sums(program, IDS)
    assert_sums(program.resized({"ids": (1, 6)}), np.tile(IDS, 2))


def test_a_file_that_is_renamed_over_the_model_changes_nothing(tmp_path: Path) -> None:
    files = Files(tmp_path, tflite_model, free_length=False)
    model = ferrule.load(files.path)
    files.other.replace(files.path)
    assert_sums(model.compile(), IDS)


def test_running_from_the_mapping_reads_the_file_itself(tmp_path: Path) -> None:
    files = Files(tmp_path, tflite_model, free_length=True)
    program = ferrule.load(files.path, run_from_mapping=True).compile()
    assert_sums(program, IDS)
    with files.path.open("r+b") as file:
        file.write(files.other.read_bytes())
    assert program(IDS)[0].flat[0] == WIDTH
