"""Export Hugging Face models with their configuration, and record what `transformers` answers.

Each gets a folder as the hub lays it out, which the tests run on photos and recordings with no
flag. `expected/` in it holds what the model's own processor made of each sample, and the answers.
"""

import argparse
import json
import shutil
import subprocess
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image

OPSET = 17
SENTENCE = "the little girl went to the market to buy some bread and milk"
# Resamplers differ just below 8 kHz, and a synthetic voice is hard enough for the model that this
# can change a letter. Without that band, the recordings at both rates hold the same sound.
HIGHEST_HERTZ = 7_800


class Logits(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """A `transformers` model that returns its logits as a plain tensor."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return self.model(values).logits


def export(model: torch.nn.Module, example: torch.Tensor, name: str, path: Path) -> None:
    """Export with every axis free, the channels too, as Optimum does."""
    path.parent.mkdir(exist_ok=True)
    torch.onnx.export(
        Logits(model).eval(),
        (example,),
        path,
        input_names=[name],
        output_names=["logits"],
        dynamic_axes={name: list(range(example.ndim))},
        opset_version=OPSET,
        dynamo=False,
    )


def copy_from_hub(repository: str, folder: Path, *names: str) -> None:
    for name in ("config.json", "preprocessor_config.json", *names):
        shutil.copyfile(hf_hub_download(repository, name), folder / name)


def classifier(repository: str, file: str, folder: Path, photos: list[Path]) -> None:
    copy_from_hub(repository, folder)
    model = transformers.AutoModelForImageClassification.from_pretrained(
        repository, use_kernels=False
    )
    processor = transformers.AutoImageProcessor.from_pretrained(repository, backend="pil")
    answers = {}
    for photo in photos:
        pixels = processor(Image.open(photo), return_tensors="pt").pixel_values
        np.save(folder / "expected" / photo.stem, pixels.numpy())
        with torch.no_grad():
            probability, index = model(pixels).logits[0].softmax(0).max(0)
        answers[photo.name] = model.config.id2label[index.item()], probability.item()
    (folder / "expected/answers.json").write_text(json.dumps(answers))
    export(model, pixels, "pixel_values", folder / file)


def save_speech(folder: Path, rate: int) -> np.ndarray:
    """Write the sentence at `rate`, resampled by a Fourier transform, and return its samples."""
    path = folder / f"speech_{rate}.wav"
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, SENTENCE], check=True)
    with wave.open(str(path)) as spoken:
        samples = np.frombuffer(spoken.readframes(spoken.getnframes()), "<i2")
        seconds = len(samples) / spoken.getframerate()
    length = round(seconds * rate)
    spectrum = np.fft.rfft(samples)[: int(seconds * HIGHEST_HERTZ)]
    pcm = (np.fft.irfft(spectrum, length) * 0.8 * length / len(samples)).astype("<i2")
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(pcm.tobytes())
    return np.asarray(pcm / 32768, np.float32)


def recogniser(repository: str, folder: Path) -> None:
    copy_from_hub(repository, folder, "vocab.json")
    model = transformers.AutoModelForCTC.from_pretrained(repository, use_kernels=False)
    processor = transformers.AutoProcessor.from_pretrained(repository)
    save_speech(folder / "expected", 44_100)
    speech = save_speech(folder / "expected", 16_000)
    values = processor(audio=speech, sampling_rate=16_000, return_tensors="pt").input_values
    np.save(folder / "expected/speech", values.numpy())
    with torch.no_grad():
        (transcript,) = processor.batch_decode(model(values).logits.argmax(-1))
    (folder / "expected/transcript.txt").write_text(transcript)
    export(model, values, "input_values", folder / "model.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the folders go; those there are kept")
    parser.add_argument("photos", type=Path, help="a folder of JPEG files to classify")
    arguments = parser.parse_args()
    photos = sorted(arguments.photos.glob("*.jpg"))
    if not photos:
        parser.error(f"{arguments.photos} has no .jpg file")
    # The Makefile looks for the last one.
    makers: dict[str, Callable[[Path], None]] = {
        "resnet-50": lambda to: classifier("microsoft/resnet-50", "model.onnx", to, photos),
        "vit": lambda to: classifier("google/vit-base-patch16-224", "onnx/model.onnx", to, photos),
        "wav2vec2": lambda to: recogniser("facebook/wav2vec2-base-960h", to),
    }
    for name, make in makers.items():
        folder = arguments.folder / name
        if not folder.exists():
            unfinished = folder.with_suffix(".part")
            (unfinished / "expected").mkdir(parents=True, exist_ok=True)
            make(unfinished)
            unfinished.replace(folder)
            print(folder)


if __name__ == "__main__":
    main()
