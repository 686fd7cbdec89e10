"""Writes the tiny streaming audio model of docs/guide.md. It needs the `onnx` package.

    python3 examples/make_beep_model.py FOLDER

The model hears a lasting 1 kHz beep. It measures that frequency in each chunk of 10 ms, and keeps a
running average as its state, so that a brief chirp does not count. The folder gets these files:

    beep.onnx  the model
    beep.wav   two seconds of noise, with a chirp at 0.3 s and a beep from 1.0 s to 1.5 s
"""

import argparse
import wave
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

SAMPLE_RATE = 16_000
CHUNK = 160
BEEP_HERTZ = 1_000

GRAPH = f"""
<ir_version: 8, opset_import: ["": 17]>
beep (float[1, {CHUNK}] chunk, float[1, 1] state)
    => (float[1, 1] probability, float[1, 1] new_state)
<float update_rate = {{0.2}}, float threshold = {{0.25}}, float sharpness = {{40}}>
{{
    spectrum = MatMul(chunk, fourier_basis)
    amplitude = ReduceL2<axes = [1]>(spectrum)
    difference = Sub(amplitude, state)
    update = Mul(difference, update_rate)
    new_state = Add(state, update)
    excess = Sub(new_state, threshold)
    logit = Mul(excess, sharpness)
    probability = Sigmoid(logit)
}}
"""


def make_model() -> onnx.ModelProto:
    model = parser.parse_model(GRAPH)
    phase = 2 * np.pi * BEEP_HERTZ * np.arange(CHUNK) / SAMPLE_RATE
    # With this scale, the length of `spectrum` is the amplitude of the tone.
    basis = np.stack([np.cos(phase), np.sin(phase)], axis=1) * 2 / CHUNK
    model.graph.initializer.append(
        numpy_helper.from_array(basis.astype(np.float32), "fourier_basis")
    )
    onnx.helper.set_model_props(model, {"sample_rate": str(SAMPLE_RATE)})
    onnx.checker.check_model(model, full_check=True)
    return model


def write_recording(path: Path) -> None:
    seconds = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
    is_chirp = (seconds >= 0.3) & (seconds < 0.32)
    is_beep = (seconds >= 1.0) & (seconds < 1.5)
    tone = 0.5 * np.sin(2 * np.pi * BEEP_HERTZ * seconds)
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, seconds.size)
    samples = noise + tone * (is_chirp | is_beep)
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(SAMPLE_RATE)
        file.writeframes((samples * 32767).astype(np.int16).tobytes())


def main() -> None:
    arguments = argparse.ArgumentParser(description="Writes a tiny streaming audio model.")
    arguments.add_argument("folder", type=Path)
    folder = arguments.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(make_model(), folder / "beep.onnx")
    write_recording(folder / "beep.wav")


if __name__ == "__main__":
    main()
