""".npz files as inputs."""

import io
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from formats.tflite.writer import ModelWriter
from harness import Ferrule

from .support import Probe, refusal, result_of

Probes = Callable[..., Probe]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_one_array_needs_no_name(probe: Probes, tmp_path: Path, save: Callable[..., None]) -> None:
    array = np.asfortranarray(np.arange(600_000).reshape(1000, 600).astype(">f4"))
    save(tmp_path / "a.npz", anything=array)
    assert_array_equal(probe(np.float32, (1, 1000, 600)).read(tmp_path / "a.npz")[0], array)


def test_one_archive_for_several_inputs(ferrule: Ferrule, tmp_path: Path) -> None:
    writer = ModelWriter()
    left, right = (writer.input(np.float32, (1,), name=name) for name in ("é/a:0", "b"))
    writer.output(writer.op("SUB", [left, right]))
    model, path = writer.save(tmp_path / "sub.tflite"), tmp_path / "in puts.npz"

    np.savez(path, b=[2], other=[9], **{"é/a:0": [5]})
    assert result_of(ferrule, model, path) == 3
    assert result_of(ferrule, model, path, "b=zeros") == 5
    assert "leaves none" in refusal(ferrule, "run", model, path, "zeros")
    np.savez(path, [7], [1])
    assert result_of(ferrule, model, path) == 6
    np.savez(path, b=[2])
    assert result_of(ferrule, model, path, "zeros") == -2
    np.savez(path, p=[1], q=[2])
    assert 'no array named "é/a:0", only "p", "q"' in refusal(ferrule, "run", model, path, "zeros")


def test_archives_that_cannot_be_used(probe: Probes, tmp_path: Path) -> None:
    floats, path, buffer = probe(np.float32, (2,)), tmp_path / "a.npz", io.BytesIO()
    np.savez_compressed(buffer, x=np.ones(2))
    whole = buffer.getvalue()
    entry = whole.rindex(b"PK\1\2")

    def with_field(offset: int, value: int) -> bytes:
        return whole[: entry + offset] + struct.pack("<I", value) + whole[entry + offset + 4 :]

    for content, words in (
        (whole[:-10], "cut short"),
        (with_field(16, 1), "CRC"),
        (with_field(24, 4_000_000_000), "over the limit"),
        (with_field(24, 60_000_000), "cannot unzip"),
        (with_field(24, 10), "cannot unzip"),
    ):
        path.write_bytes(content)
        assert words in floats.refusal(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "no arrays")
    assert "holds no array" in floats.refusal(path)
    np.savez(path, x=np.array([{}, {}]))
    assert "Python objects" in floats.refusal(path)
