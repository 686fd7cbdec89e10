"""The pictures, text and speech that the packages are given."""

import importlib.metadata
import os
import wave
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
# Readings from LibriVox, in Debian's pocketsphinx-testdata.
RECORDINGS = Path("/usr/share/pocketsphinx/test/data/librivox")
SAMPLE_RATE = 16000


def package_file(package: str, name: str) -> Path:
    return Path(str(importlib.metadata.distribution(package).locate_file(name)))


def photos() -> list[Path]:
    portrait = package_file("scikit-image", "skimage/data/astronaut.png")
    return [portrait, *sorted(Path(os.environ["FERRULE_CORPUS"]).glob("images/*.jpg"))]


def pages() -> list[Path]:
    scan = package_file("scikit-image", "skimage/data/page.png")
    return [scan, ROOT / "docs/images/diff-report.png"]


def sentences(count: int) -> list[str]:
    """From a licence, whose text every Debian system has and nobody edits."""
    words = Path("/usr/share/common-licenses/GPL-3").read_text().split("Preamble")[1].split()
    return [f"{sentence}." for sentence in " ".join(words).split(". ")[:count]]


def recordings() -> list[np.ndarray]:
    found = []
    for path in sorted(RECORDINGS.glob("*.wav")):
        with wave.open(str(path)) as file:
            samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        found.append(samples.astype(np.float32) / 32768)
    return found


def speech_with_pauses() -> np.ndarray:
    """About two minutes."""
    return np.concatenate([np.pad(clip, (0, SAMPLE_RATE)) for clip in recordings()] * 4)
