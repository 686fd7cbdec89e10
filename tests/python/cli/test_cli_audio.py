"""Recordings as inputs: formats, sample rates, lengths and windows."""

import struct
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from formats.onnx.models import parse
from formats.tflite.writer import Quantization
from harness import Ferrule

from .media import SOUND_FORMATS, encoded_sound, running_sum, tone
from .metadata_writer import metadata, sampled_at, save_with
from .support import Probe, identity, refusal, result_of

Probes = Callable[..., Probe]

RATE = ("--rate", 16000)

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
    assert_array_equal(probe(np.float32, (1, 40, 1)).read(path, *RATE).ravel(), MONO)


@pytest.mark.parametrize("length", [160, 0xFFFFFFFF], ids=["saved", "piped"])
def test_float_samples_after_another_chunk(probe: Probes, tmp_path: Path, length: int) -> None:
    header = struct.pack("<4s4sIHHIIHH", b"WAVE", b"fmt ", 16, 3, 1, 8000, 32000, 4, 32)
    header += b"JUNK\2\0\0\0ab" + struct.pack("<4sI", b"data", length)
    start = struct.pack("<4sI", b"RIFF", min(len(header) + length, 0xFFFFFFFF))
    (tmp_path / "a").write_bytes(start + header + MONO.astype("<f4").tobytes())
    assert_array_equal(probe(np.float32, (40,)).read(tmp_path / "a", "--rate", 8000), MONO)


def test_channels_and_types(probe: Probes, tmp_path: Path) -> None:
    path = save_wav(tmp_path / "a.wav", STEREO)
    assert_array_equal(probe(np.float32, (1, 40)).read(path, *RATE)[0], STEREO.mean(axis=1))
    assert_array_equal(probe(np.float32, (1, 40, 2)).read(path, *RATE)[0], STEREO)
    assert_array_equal(probe(np.float32, (1, 2, 40)).read(path, *RATE)[0], STEREO.T)
    assert_array_equal(probe(np.int16, (40, 2)).read(path, *RATE), STEREO * 32768)
    assert_array_equal(
        probe(np.int8, (40, 2), Quantization(1 / 128)).read(path, *RATE), STEREO * 128
    )
    assert "has 2 channels" in probe(np.float32, (40, 3)).refusal(path, *RATE)
    assert "spectrogram" in probe(np.float32, (1, 49, 10, 1)).refusal(path, *RATE)


def test_partial_and_endless_recordings(probe: Probes, tmp_path: Path) -> None:
    path, samples = save_wav(tmp_path / "a.wav", MONO, 1), probe(np.float32, (40,))
    whole = path.read_bytes()
    for size, words in (
        (20, "cannot be decoded"),
        (50, "cut short"),
        (len(whole) - 1, "cut short"),
    ):
        path.write_bytes(whole[:size])
        assert words in samples.refusal(path, *RATE)
    size = 2**28 + 2
    with path.open("wb") as file:
        file.write(b"RIFF" + struct.pack("<I", size + 36) + whole[8:40] + struct.pack("<I", size))
        file.truncate(size + 44)
    assert "over the limit of 268435456 samples" in samples.refusal(path, *RATE)


@pytest.mark.parametrize("kind", SOUND_FORMATS)
def test_compressed_recordings(ferrule: Ferrule, tmp_path: Path, kind: str) -> None:
    stereo = np.stack([tone(440, 16000, 32000), tone(660, 16000, 32000)], axis=1)
    (path := tmp_path / "misnamed.wav").write_bytes(whole := encoded_sound(kind, stereo, 16000))
    model = save_with(
        identity(np.float32, stereo.shape), tmp_path / "m", metadata([sampled_at(16000)])
    )
    error = result_of(ferrule, model, path) - stereo
    # The tones have an amplitude of 0.5, and a shift by one frame would give an error of 0.06.
    assert np.sqrt(np.mean(error**2)) < (2**-15 if kind == "flac" else 0.02)
    for size in (len(whole) * 3 // 4, len(whole) - 200):
        path.write_bytes(whole[:size])
        # The MP3 decoder may print a warning of its own first.
        result = ferrule.call("run", model, path)
        assert (result.returncode, "cut short" in result.stderr) == (2, True)


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100, 48000])
@pytest.mark.parametrize("source", ["flag", "tflite", "onnx"])
def test_a_recording_is_resampled(ferrule: Ferrule, tmp_path: Path, rate: int, source: str) -> None:
    # Left in, the second tone would come back as one of 6 kHz.
    sound = tone(440, rate, rate) + (tone(10000, rate, rate) / 2 if rate > 20000 else 0)
    path, model = save_wav(tmp_path / "a.wav", sound, 4, rate), tmp_path / "model"
    if source == "onnx":
        graph = parse("g (float[16000] x) => (float[16000] y) { y = Identity(x) }")
        onnx.helper.set_model_props(graph, {"sample_rate": "16000"})
        model.write_bytes(graph.SerializeToString())
    else:
        described = metadata([sampled_at(16000)] if source == "tflite" else [])
        save_with(identity(np.float32, (16000,)), model, described)
    samples = result_of(ferrule, model, path, *(RATE if source == "flag" else ()))
    assert_allclose(samples[2000:-2000], tone(440, 16000, 16000)[2000:-2000], atol=1e-4)


def test_an_unknown_rate_is_refused(ferrule: Ferrule, probe: Probes, tmp_path: Path) -> None:
    path, model = save_wav(tmp_path / "a.wav", MONO), probe(np.float32, (40,)).model()
    for command in ("run", "bench", "diff"):
        assert "Give it with --rate" in refusal(ferrule, command, model, path)


def test_basic_pitch_hears_the_note(ferrule: Ferrule, corpus: Path, tmp_path: Path) -> None:
    model = corpus / "basic_pitch_float32/model.tflite"
    path = save_wav(tmp_path / "a.wav", tone(440, 44100, 2 * 43844), rate=44100)
    assert "--rate" in refusal(ferrule, "run", model, path)
    ferrule.succeed("run", model, path, "--rate", 22050, "--output", tmp_path)
    lowest_key = 21
    assert np.load(tmp_path / "output_1.npy")[0].mean(axis=0).argmax() + lowest_key == 69


def test_a_longer_recording_is_refused(probe: Probes, tmp_path: Path) -> None:
    path, samples = save_wav(tmp_path / "a.wav", MONO), probe(np.float32, (30,))
    message = samples.refusal(path, *RATE)
    assert "--start" in message
    assert "--windows" in message
    assert_array_equal(samples.read(path, *RATE, "--start", 0), MONO[:30])
    assert_array_equal(samples.read(path, *RATE, "--start", 8 / 16000), MONO[8:38])
    assert "not within" in samples.refusal(path, *RATE, "--start", 1)


def test_a_longer_recording_is_refused_at_the_models_rate(ferrule: Ferrule, tmp_path: Path) -> None:
    model = save_with(identity(np.float32, (30,)), tmp_path / "m", metadata([sampled_at(16000)]))
    assert "40 frames" in refusal(ferrule, "run", model, save_wav(tmp_path / "a.wav", MONO))


def test_a_shorter_recording_is_followed_by_silence(
    ferrule: Ferrule, probe: Probes, tmp_path: Path
) -> None:
    path, samples = save_wav(tmp_path / "a.wav", MONO), probe(np.float32, (50,))
    assert_array_equal(samples.read(path, *RATE), np.pad(MONO, (0, 10)))
    assert "silence" in ferrule.call("run", samples.model(), path, *RATE).stderr


@pytest.mark.parametrize("signature", [[-1], [-1, -1], [1, -1, 1]])
def test_a_free_length_takes_the_whole_recording(
    ferrule: Ferrule, tmp_path: Path, signature: list[int]
) -> None:
    writer, path = identity(np.float32, [1] * len(signature)), save_wav(tmp_path / "a.wav", MONO)
    writer.graph.tensors[0].shapeSignature = signature
    model = save_with(writer, tmp_path / "free.tflite", metadata([sampled_at(16000)]))
    assert_array_equal(result_of(ferrule, model, path).ravel(), MONO)
    assert result_of(ferrule, model, path, "--rate", 8000).size == 20
    shape = "x".join(
        "30" if i == min(1, len(signature) - 1) else "1" for i in range(len(signature))
    )
    assert "--start" in refusal(ferrule, "run", model, path, "--shape", f"x={shape}")


def test_windows_carry_variables(ferrule: Ferrule, tmp_path: Path) -> None:
    model, path = running_sum(16).save(tmp_path / "sum.tflite"), save_wav(tmp_path / "a.wav", MONO)
    expected = np.pad(MONO, (0, 8)).reshape(3, 1, 16).cumsum(axis=0)
    assert_array_equal(result_of(ferrule, model, path, *RATE, "--windows"), expected)
    runs = ferrule.json("run", model, path, *RATE, "--windows", "--start", 0.001)["runs"]
    assert [run["start"] for run in runs] == [0.001, 0.002]
    # Each recording starts from the first state.
    twice = result_of(ferrule, model, path, path, *RATE, "--windows")
    assert_array_equal(twice, np.concatenate([expected, expected]))
    assert "a.wav at 0.002 s" in ferrule.succeed("run", model, path, *RATE, "--windows")
    assert "one recording" in refusal(ferrule, "run", model, "zeros", "--windows")
    assert "for one run" in refusal(ferrule, "run", model, path, *RATE, "--windows", "--to", 1)


def test_windows_carry_a_state_that_is_an_input(ferrule: Ferrule, tmp_path: Path) -> None:
    path, model = save_wav(tmp_path / "a.wav", MONO), tmp_path / "model.onnx"
    onnx.save(
        parse("""g (float[1, 1] total, float[1, 10] chunk, float gain) => (float[1, 1] next) {
            scaled = Mul(chunk, gain)  sum = ReduceSum(scaled)  next = Add(total, sum)
        }"""),
        model,
    )
    args = (f"chunk={path}", "gain=ramp:2:3", *RATE, "--windows")
    sums = 2 * MONO.reshape(4, 10).sum(axis=1)
    assert_array_equal(result_of(ferrule, model, *args).ravel(), sums.cumsum())
    assert '"gain" is missing' in refusal(ferrule, "run", model, args[0], *args[2:])
    args = ("total=ramp:5:6", *args)
    assert "--carry" in refusal(ferrule, "run", model, *args)
    carried = result_of(ferrule, model, *args, "--carry", "total=next")
    assert_array_equal(carried.ravel(), 5 + sums.cumsum())
    assert_array_equal(result_of(ferrule, model, *args, "--carry", "total=").ravel(), 5 + sums)
    assert "not INPUT=OUTPUT" in refusal(ferrule, "run", model, *args, "--carry", "total=last")


def test_two_states_of_one_shape_must_be_paired(ferrule: Ferrule, tmp_path: Path) -> None:
    path, model = save_wav(tmp_path / "a.wav", MONO), tmp_path / "model.onnx"
    onnx.save(
        parse("""g (float[10] x, float[1] h, float[1] c) => (float[1] cn, float[1] hn) {
            sum = ReduceSum(x)  hn = Add(h, sum)  cn = Sub(c, sum)
        }"""),
        model,
    )
    args = (path, *RATE, "--windows")
    assert "--carry" in refusal(ferrule, "run", model, *args)
    carried = result_of(ferrule, model, *args, "--carry", "h=hn")
    assert_array_equal(carried.ravel(), -MONO.reshape(4, 10).sum(axis=1).cumsum())
