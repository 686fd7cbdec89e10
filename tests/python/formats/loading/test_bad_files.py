"""A file that is not a whole, consistent model gets one clear message and exit code 2."""

import gzip
import io
import itertools
import random
import zipfile
from collections.abc import Callable
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from formats.loading.samples import add_one, refusal, small_network
from formats.tflite.case import Case
from formats.tflite.cases import recurrent as recurrent_cases  # noqa: F401
from formats.tflite.writer import ModelWriter, Quantization
from harness import Ferrule


def test_every_truncation(ferrule: Ferrule, tmp_path: Path) -> None:
    whole = add_one().to_bytes()
    path = tmp_path / "model.tflite"
    # The file may end in zeros that only pad it.
    for size in range(len(whole.rstrip(b"\0"))):
        path.write_bytes(whole[:size])
        message = refusal(ferrule, path)
        assert ("truncated" if size else "empty") in message, size
        assert message.count("\n") == 1


def zipped() -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("model.tflite", add_one().to_bytes())
    return content.getvalue()


FOREIGN_FILES = {
    "zip": zipped(),
    "gzip": gzip.compress(add_one().to_bytes()),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(100),
    "HTML": b"\n\n<!DOCTYPE html>\n<html><body>Not Found</body></html>",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    '"what\\x1b[2J"': b"what\x1b[2J is this",
}


@pytest.mark.parametrize("clue", FOREIGN_FILES)
def test_foreign_file_is_named(ferrule: Ferrule, tmp_path: Path, clue: str) -> None:
    path = tmp_path / "model.tflite"
    path.write_bytes(FOREIGN_FILES[clue])
    message = refusal(ferrule, path)
    assert "not a .tflite model" in message
    assert clue in message


def edit(find: Callable[[ModelWriter], object], **fields: object) -> Callable[[ModelWriter], None]:
    return lambda model: vars(find(model)).update(fields)


def operator(model: ModelWriter) -> object:
    return model.graph.operators[0]


def weights(model: ModelWriter) -> object:
    return model.graph.tensors[1]


INCONSISTENCIES = {
    "operator 0 (ADD): an input is tensor 9": edit(operator, inputs=[0, 9]),
    "an output is tensor -1": edit(operator, outputs=[-1]),
    "input 1 is missing": edit(operator, inputs=[0, -1]),
    "operator 0 has type number 4": edit(operator, opcodeIndex=4),
    "not an input, a constant or an earlier result": edit(weights, buffer=0),
    "there is no buffer 7": edit(weights, buffer=7),
    "float32[4] takes 16 bytes, and its buffer has 12": edit(weights, shape=[4]),
    "negative dimension": edit(weights, shape=[-3]),
    "over the limit": edit(weights, shape=[2**31 - 1] * 3),
    "float32[2], float32[3]": edit(lambda model: model.graph.tensors[0], shape=[2]),
    "at offset 4294967296": edit(lambda m: m.model.buffers[1], data=None, offset=2**32, size=12),
    "at offset 8": edit(lambda m: m.model.buffers[1], data=None, offset=8, size=2**64 - 4),
    "no outputs": edit(lambda model: model.graph, outputs=[]),
    "no graph": edit(lambda model: model.model, subgraphs=[]),
    "format version 2": edit(lambda model: model.model, version=2),
}


@pytest.mark.parametrize("clue", INCONSISTENCIES)
def test_inconsistency_is_named(ferrule: Ferrule, tmp_path: Path, clue: str) -> None:
    model = add_one()
    INCONSISTENCIES[clue](model)
    assert clue in refusal(ferrule, model.save(tmp_path / "model.tflite"))


@pytest.mark.parametrize(
    ("quantization", "clue"),
    [
        (Quantization(float("nan")), "scale nan"),
        (Quantization(1.0, 2**40), "zero point 1099511627776"),
        (Quantization([1.0, 2.0], 0, axis=5), "2 scales along axis 5"),
    ],
)
def test_bad_quantization_is_named(
    ferrule: Ferrule, tmp_path: Path, quantization: Quantization, clue: str
) -> None:
    model = ModelWriter()
    model.output(model.op("RELU", [model.input(np.int8, (1, 2), quantization)]))
    assert clue in refusal(ferrule, model.save(tmp_path / "model.tflite"))


def test_an_intermediate_without_its_zero_point(ferrule: Ferrule, tmp_path: Path) -> None:
    cases = (Case("UNIDIRECTIONAL_SEQUENCE_LSTM", seed).model for seed in itertools.count())
    model = next(model for model in cases if model.graph.operators[-1].intermediates)
    for lstm in model.graph.operators:
        model.graph.tensors[lstm.intermediates[-1]].quantization.zeroPoint = None
    assert "1 scales and 0 zero points" in refusal(ferrule, model.save(tmp_path / "model.tflite"))


def test_shared_data_cannot_multiply(ferrule: Ferrule, tmp_path: Path) -> None:
    """10,000 tensors with one name of a megabyte would take 10 GB to load."""
    builder = flatbuffers.Builder()
    name = builder.CreateString("x" * 2**20)

    class SharedName:
        def Pack(self, builder: flatbuffers.Builder) -> int:
            schema.TensorStart(builder)
            schema.TensorAddName(builder, name)
            return schema.TensorEnd(builder)

    model = add_one()
    model.graph.tensors += [SharedName()] * 10_000
    builder.Finish(model.model.Pack(builder), file_identifier=b"TFL3")
    path = tmp_path / "model.tflite"
    path.write_bytes(builder.Output())
    assert "share data" in refusal(ferrule, path)


@pytest.mark.parametrize(
    "trials", [400, pytest.param(20_000, marks=pytest.mark.full(target="damage"))]
)
def test_damage_never_crashes(ferrule: Ferrule, tmp_path: Path, trials: int) -> None:
    whole = small_network().to_bytes()
    path = tmp_path / "model.tflite"
    exit_codes = set()
    for trial in range(trials):
        rng = random.Random(trial)
        damaged = bytearray(whole)
        for offset in rng.sample(range(len(whole)), rng.randint(1, 4)):
            damaged[offset] ^= rng.randint(1, 255)
        path.write_bytes(damaged)
        result = ferrule.call("run", path, "random", "--threads", 1, timeout=60)
        assert result.returncode in (0, 2, 3), (trial, result.stderr)
        assert result.returncode == 0 or result.stderr.strip(), trial
        exit_codes.add(result.returncode)
    # Otherwise the damage would not have got past the first check, or would have missed them all.
    assert exit_codes == {0, 2, 3}
