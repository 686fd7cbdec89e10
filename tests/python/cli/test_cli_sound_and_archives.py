"""WAV and .npz files as inputs."""

import io
import struct
import wave
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from formats.tflite.writer import ModelWriter, Quantization
from harness import Ferrule

from .metadata_writer import metadata, sampled_at, save_with
from .support import Probe, identity, refusal, result_of

Probes = Callable[..., Probe]

# Every sample format holds these exactly.
STEREO = np.random.default_rng(0).integers(-128, 128, (40, 2)) / 128
MONO = STEREO[:, 0]


def save_wav(path: Path, samples: np.ndarray, width: int = 2, rate: int = 16000) -> Path:
    words = (samples * 2**31).astype("<i4").reshape(-1, 1).view(np.uint8)[:, 4 - width :]
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.size // len(samples), width, rate, 0, "NONE", ""))
        file.writeframes((words ^ 0x80 if width == 1 else words).tobytes())
    return path


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_pcm_widths(probe: Probes, tmp_path: Path, width: int) -> None:
    path = save_wav(tmp_path / "a.wav", MONO, width)
    assert_array_equal(probe(np.float32, (1, 40, 1)).read(path).ravel(), MONO)


@pytest.mark.parametrize("length", [160, 0xFFFFFFFF], ids=["saved", "piped"])
def test_float_samples_after_another_chunk(probe: Probes, tmp_path: Path, length: int) -> None:
    header = struct.pack("<4s4sIHHIIHH", b"WAVE", b"fmt ", 16, 3, 1, 8000, 32000, 4, 32)
    header += b"JUNK\2\0\0\0ab" + struct.pack("<4sI", b"data", length)
    start = struct.pack("<4sI", b"RIFF", min(len(header) + length, 0xFFFFFFFF))
    (tmp_path / "a").write_bytes(start + header + MONO.astype("<f4").tobytes())
    assert_array_equal(probe(np.float32, (40,)).read(tmp_path / "a"), MONO)


def test_channels_and_types(probe: Probes, tmp_path: Path) -> None:
    path = save_wav(tmp_path / "a.wav", STEREO)
    assert_array_equal(probe(np.float32, (1, 40)).read(path)[0], STEREO.mean(axis=1))
    assert_array_equal(probe(np.float32, (1, 40, 2)).read(path)[0], STEREO)
    assert_array_equal(probe(np.float32, (1, 2, 40)).read(path)[0], STEREO.T)
    assert_array_equal(probe(np.int16, (40, 2)).read(path), STEREO * 32768)
    assert_array_equal(probe(np.int8, (40, 2), Quantization(1 / 128)).read(path), STEREO * 128)
    assert "has 2 channels" in probe(np.float32, (40, 3)).refusal(path)
    assert "spectrogram" in probe(np.float32, (1, 49, 10, 1)).refusal(path)


@pytest.mark.parametrize(("frames", "words"), [(30, "left out"), (50, "silence")])
def test_another_length_is_fitted_with_a_warning(
    ferrule: Ferrule, probe: Probes, tmp_path: Path, frames: int, words: str
) -> None:
    path, samples = save_wav(tmp_path / "a.wav", MONO), probe(np.float32, (frames,))
    assert_array_equal(samples.read(path), np.pad(MONO, (0, 10))[:frames])
    assert words in ferrule.call("run", samples.model(), path).stderr


def test_a_free_length_must_be_chosen(ferrule: Ferrule, tmp_path: Path) -> None:
    writer, path = identity(np.float32, (1,)), save_wav(tmp_path / "a.wav", MONO)
    writer.graph.tensors[0].shapeSignature = [-1]
    model = writer.save(tmp_path / "free.tflite")
    assert "--shape. The recording has 40 frames" in refusal(ferrule, "run", model, path)
    assert_array_equal(result_of(ferrule, model, path, "--shape", "x=40"), MONO)


def test_the_sample_rate_must_be_the_models(ferrule: Ferrule, tmp_path: Path) -> None:
    model = save_with(identity(np.float32, (40,)), tmp_path / "m", metadata([sampled_at(16000)]))
    assert_array_equal(result_of(ferrule, model, save_wav(tmp_path / "a.wav", MONO)), MONO)
    wrong = save_wav(tmp_path / "a.wav", MONO, rate=44100)
    assert "44100 Hz; resample it to the model's 16000 Hz" in refusal(ferrule, "run", model, wrong)


def test_partial_and_endless_recordings(probe: Probes, tmp_path: Path) -> None:
    path, samples = save_wav(tmp_path / "a.wav", MONO, 1), probe(np.float32, (40,))
    whole = path.read_bytes()
    for size, words in (
        (20, "cannot be decoded"),
        (50, "cut short"),
        (len(whole) - 1, "cut short"),
    ):
        path.write_bytes(whole[:size])
        assert words in samples.refusal(path)
    size = 2**28 + 2
    with path.open("wb") as file:
        file.write(b"RIFF" + struct.pack("<I", size + 36) + whole[8:40] + struct.pack("<I", size))
        file.truncate(size + 44)
    assert "over the limit of 268435456 samples" in samples.refusal(path)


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
