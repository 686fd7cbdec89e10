"""Run two wake word packages, unedited, on their own TensorFlow Lite and on Ferrule's library.

It fails unless both hear the same words in synthesized speech, and Ferrule is no slower.
"""

import argparse
import io
import multiprocessing
import statistics
import subprocess
import sys
import time
import wave
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

RATE = 16000
CHUNK_BYTES = 320
WORDS = ("okay_nabu", "hey_jarvis", "hey_mycroft", "alexa")
PHRASES = ("okay nahboo", "hey jarvis", "hey mycroft", "alexa", "what a lovely day it is")
VOICES = ("en-us", "en-gb", "en-us+f3")

# The number of a recording, and a word that was detected in it.
Heard = set[tuple[int, str]]
Listen = Callable[[list[bytes], Path | None], Heard]


def speak(phrase: str, voice: str) -> bytes:
    """16-bit samples, with a second of silence on each side."""
    command = ["espeak-ng", "-v", voice, "-s", "140", "--stdout", phrase]
    with wave.open(io.BytesIO(subprocess.check_output(command))) as recording:
        samples = np.frombuffer(recording.readframes(recording.getnframes()), np.int16)
        count = samples.size * RATE // recording.getframerate()
    resampled = np.fft.irfft(np.fft.rfft(samples)[: count // 2 + 1], count) * count / samples.size
    return np.pad(resampled, RATE).clip(-32768, 32767).astype(np.int16).tobytes()


def chunks(recordings: list[bytes]) -> Iterator[tuple[int, bytes]]:
    """One stream, as from a microphone, with the number of the recording that each part is from."""
    for number, audio in enumerate(recordings):
        for start in range(0, len(audio) - CHUNK_BYTES, CHUNK_BYTES):
            yield number, audio[start : start + CHUNK_BYTES]


def listen_micro(recordings: list[bytes], library: Path | None) -> Heard:
    from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model

    front = MicroWakeWordFeatures()
    models = {
        word: MicroWakeWord.from_builtin(Model(word), libtensorflowlite_c_path=library)
        for word in WORDS
    }
    return {
        (number, word)
        for number, chunk in chunks(recordings)
        for features in front.process_streaming(chunk)
        for word, model in models.items()
        if model.process_streaming(features)
    }


def listen_open(recordings: list[bytes], library: Path | None) -> Heard:
    from pyopen_wakeword import Model, OpenWakeWord, OpenWakeWordFeatures

    front = OpenWakeWordFeatures.from_builtin(libtensorflowlite_c_path=library)
    models = {
        word: OpenWakeWord.from_builtin(Model(word), libtensorflowlite_c_path=library)
        for word in WORDS
    }
    return {
        (number, word)
        for number, chunk in chunks(recordings)
        for features in front.process_streaming(chunk)
        for word, model in models.items()
        for chance in model.process_streaming(features)
        if chance > 0.5
    }


def timed(listen: Listen, recordings: list[bytes], library: Path | None) -> tuple[Heard, float]:
    """The time includes importing the package and loading the models."""
    start = time.perf_counter()
    return listen(recordings, library), time.perf_counter() - start


def compare(name: str, listen: Listen, recordings: list[bytes], library: Path, rounds: int) -> bool:
    # The packages open a library for the whole process, so each turn gets a process of its own.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        turns = [
            [pool.apply(timed, (listen, recordings, each)) for each in (library, None)]
            for _ in range(rounds)
        ]
    (ours, _), (theirs, _) = turns[0]
    seconds = [statistics.median(turn[side][1] for turn in turns) for side in (0, 1)]
    count = len(theirs)
    agreement = "the same" if ours == theirs else f"{ours}, not {theirs}"
    ratio = seconds[1] / seconds[0]
    print(f"| {name} | {seconds[0]:.3g} / {seconds[1]:.3g} | {ratio:.2f}x | {count}, {agreement} |")
    return ours == theirs and count > 0 and ratio >= 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="Ferrule's libtensorflowlite_c.so")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    recordings = [speak(phrase, voice) for phrase in PHRASES for voice in VOICES]
    print("| package | Ferrule / its own library, seconds | ratio | detections |")
    print("| --- | --- | --- | --- |")
    passed = [
        compare(name, listen, recordings, arguments.library, arguments.rounds)
        for name, listen in (("pymicro-wakeword", listen_micro), ("pyopen-wakeword", listen_open))
    ]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
