"""Transcribes a recording with Whisper, 30 seconds at a time. It needs `tokenizers`.

optimum-cli export onnx --model openai/whisper-tiny whisper
python3 examples/transcribe.py whisper speech.wav
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt
from tokenizers import Tokenizer

import ferrule

Floats = npt.NDArray[np.float32]

SAMPLE_RATE = 16000
WINDOW_SAMPLES = 30 * SAMPLE_RATE
FRAME, HOP = 400, 160
MOST_TOKENS = 440


def mel_filters(count: int) -> Floats:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, or 15 mel."""
    growth = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / growth, count + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * growth))
    bins = np.fft.rfftfreq(FRAME, 1 / SAMPLE_RATE)
    triangles = [np.interp(bins, corners[i : i + 3], [0, 1, 0]) for i in range(count)]
    return np.asarray(triangles * (2 / (corners[2:] - corners[:-2]))[:, None], np.float32)


def log_mel(samples: Floats, bands: int) -> Floats:
    padded = np.pad(np.pad(samples, (0, WINDOW_SAMPLES - len(samples))), FRAME // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[:-1:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters(bands) @ power.T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)[None]


class Whisper:
    def __init__(self, folder: Path, language: str) -> None:
        self.encoder, self.first_step, self.next_step = (
            ferrule.load(folder / f"{name}_model.onnx").compile()
            for name in ("encoder", "decoder", "decoder_with_past")
        )
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.config = json.loads((folder / "generation_config.json").read_text())
        task = [f"<|{language}|>", "<|transcribe|>"] if self.config.get("is_multilingual") else []
        self.prompt = list(
            map(self.tokenizer.token_to_id, ["<|startoftranscript|>", *task, "<|notimestamps|>"])
        )
        if None in self.prompt:
            raise SystemExit(f"the model has no language {language!r}")

    def transcribe(self, samples: Floats) -> str:
        (heard,) = self.encoder(log_mel(samples, self.encoder.inputs[0].shape[1]))
        return str(self.tokenizer.decode(list(self.decode(heard))))

    def decode(self, heard: Floats) -> Iterator[int]:
        logits, *caches = self.first_step(np.array([self.prompt]), heard)
        # The decoder's own cache grows with each token. That of the recording is set once.
        carry = {spec.name: past_of(spec) for spec in self.next_step.outputs[1:]}
        execution = self.next_step.start(carry=carry)
        for spec, cache in zip(self.first_step.outputs[1:], caches, strict=True):
            execution.set_input(past_of(spec), cache)
        for _ in range(MOST_TOKENS):
            logits[0, -1, self.config["suppress_tokens"]] = -np.inf
            token = int(logits[0, -1].argmax())
            if token == self.config["eos_token_id"]:
                return
            yield token
            execution.set_input("input_ids", np.array([[token]]))
            execution.run_to(self.next_step.operator_count)
            logits = execution.output("logits")


def past_of(present: ferrule.TensorSpec) -> str:
    return present.name.replace("present", "past_key_values")


def main() -> None:
    parser = argparse.ArgumentParser(description="Transcribes a recording with Whisper.")
    parser.add_argument("folder", type=Path, help="what Optimum exported")
    parser.add_argument("recording", type=Path)
    parser.add_argument("--language", default="en", help="default: en")
    args = parser.parse_args()
    whisper = Whisper(args.folder, args.language)
    audio = ferrule.processing.resample(ferrule.processing.read_audio(args.recording), SAMPLE_RATE)
    samples = audio.samples.mean(axis=1)
    # Whisper invents words for a last window that is nearly empty.
    for start in range(0, len(samples) - SAMPLE_RATE // 10, WINDOW_SAMPLES):
        print(whisper.transcribe(samples[start : start + WINDOW_SAMPLES]).strip())


if __name__ == "__main__":
    try:
        main()
    except ferrule.Error as error:
        raise SystemExit(f"error: {error}") from None
