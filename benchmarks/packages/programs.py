"""Uses one package as its own manual shows, and saves the answers.

Nothing here knows of Ferrule. Each program imports its package itself, as that is part of its time.
"""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.packages import samples

MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

Answers = list[object]
"""Texts, labels and integers must be equal on both runtimes, and float arrays close."""


def rapidocr(models: Path) -> Answers:
    from rapidocr import RapidOCR

    reader = RapidOCR()
    results = [reader(page) for page in samples.pages()]
    return [part for result in results for part in (result.txts, np.array(result.scores))]


def fastembed(models: Path) -> Answers:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), 384)
    model = TextEmbedding(MINILM, specific_model_path=str(models / "minilm"))
    texts = samples.sentences(60)
    return [*model.embed(texts, batch_size=16), *(next(iter(model.query_embed(q))) for q in texts)]


def piper_tts(models: Path) -> Answers:
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(models / "piper" / VOICE)
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    chunks = voice.synthesize(" ".join(samples.sentences(3)), without_noise)
    return [chunk.audio_float_array for chunk in chunks]


def silero_vad(models: Path) -> Answers:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, audio = load_silero_vad(onnx=True), torch.from_numpy(samples.speech_with_pauses())
    return [get_speech_timestamps(audio, model), model.audio_forward(audio, 16000).numpy()]


def optimum_classifier(models: Path) -> Answers:
    from optimum.onnxruntime import ORTModelForSequenceClassification
    from transformers import AutoTokenizer

    tokenize = AutoTokenizer.from_pretrained(models / "distilbert")
    model = ORTModelForSequenceClassification.from_pretrained(models / "distilbert")
    texts = samples.sentences(30)
    return [model(**tokenize(text, return_tensors="pt")).logits.numpy() for text in texts]


def optimum_generator(models: Path) -> Answers:
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(models / "distilgpt2")
    model = ORTModelForCausalLM.from_pretrained(models / "distilgpt2")
    prompts = [tokenizer(text, return_tensors="pt") for text in samples.sentences(2)]
    return [tokenizer.decode(model.generate(**prompt, max_new_tokens=30)[0]) for prompt in prompts]


def optimum_whisper(models: Path) -> Answers:
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    processor = AutoProcessor.from_pretrained(models / "whisper")
    model = ORTModelForSpeechSeq2Seq.from_pretrained(models / "whisper")
    clips = samples.recordings()[:2]
    features = [processor(clip, sampling_rate=16000, return_tensors="pt") for clip in clips]
    return [processor.batch_decode(model.generate(**given, language="en")) for given in features]


def magika(models: Path) -> Answers:
    from magika import Magika

    files = sorted(samples.ROOT.glob("*/[a-m]*.*"))[:100] + samples.photos()
    results = Magika().identify_paths(files)
    return [[str(result.dl.label) for result in results], np.array([r.score for r in results])]


def nudenet(models: Path) -> Answers:
    from nudenet import NudeDetector

    detector = NudeDetector()
    faces = [found for photo in samples.photos() for found in detector.detect(str(photo))]
    return [[(face["class"], face["box"]) for face in faces], np.array([f["score"] for f in faces])]


def rapid_layout(models: Path) -> Answers:
    from rapid_layout import RapidLayout

    results = list(map(RapidLayout(), map(str, samples.pages())))
    return [part for result in results for part in (result.class_names, np.array(result.boxes))]


def faster_whisper(models: Path) -> Answers:
    """Only its voice detector is an ONNX model."""
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    options = VadOptions(min_silence_duration_ms=300)
    return [get_speech_timestamps(samples.speech_with_pauses(), options)]


def skl2onnx(models: Path) -> Answers:
    import onnxruntime

    answers: Answers = []
    rows = np.load(models / "estimators/rows.npy")
    for path in sorted(models.glob("estimators/*.onnx")):
        session = onnxruntime.InferenceSession(path)
        for part in [rows, *rows[:200, None]]:
            first, *chances = session.run(None, {"X": part})
            answers += [first, *(np.array([[*row.values()] for row in maps]) for maps in chances)]
    return answers


PROGRAMS: dict[str, Callable[[Path], Answers]] = {
    program.__name__: program
    for program in (
        rapidocr,
        fastembed,
        piper_tts,
        silero_vad,
        optimum_classifier,
        optimum_generator,
        optimum_whisper,
        magika,
        nudenet,
        rapid_layout,
        faster_whisper,
        skl2onnx,
    )
}

if __name__ == "__main__":
    name, models, output = sys.argv[1:]
    answers = PROGRAMS[name](Path(models))
    Path(output).write_bytes(pickle.dumps((sys.modules["onnxruntime"].__name__, answers)))
