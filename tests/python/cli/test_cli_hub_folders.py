"""ONNX models in a folder with the configuration that `transformers` saves."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import ferrule as package
from ferrule import processing
from formats.onnx.models import parse
from harness import ROOT, Ferrule

from .media import encoded_sound, tone
from .support import refusal, result_of

PIXELS = np.random.default_rng(0).integers(0, 256, (41, 67, 3), np.uint8)
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]
NORMALIZED = {"image_mean": MEAN, "image_std": STD}
FREE_IMAGE = "g (float[N, C, H, W] x) => (float[N, C, H, W] y) { y = Identity(x) }"
CHANNEL_MEANS = """g (float[N, 3, H, W] x) => (float[N, 3] logits) {
    logits = ReduceMean<axes = [2, 3], keepdims = 0>(x)
}"""


@pytest.fixture
def photo(tmp_path: Path) -> Path:
    Image.fromarray(PIXELS).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def save_folder(folder: Path, graph: str, file: str = "model.onnx", **files: object) -> Path:
    """Returns the model's path. Each keyword is a JSON file."""
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(parse(graph), folder / file)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder / file


def framed(
    scaled: tuple[int, int], resample: int, crop: tuple[int, int] | None = None
) -> np.ndarray:
    """The photo's planes, resized width first and then cropped. Sizes are (width, height)."""
    rows = Image.fromarray(PIXELS).resize((scaled[0], len(PIXELS)), resample)
    width, height = crop or scaled
    left, top = (scaled[0] - width) // 2, (scaled[1] - height) // 2
    return np.asarray(rows.resize(scaled, resample).crop((left, top, left + width, top + height)))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"size": 16}, framed((16, 16), 2)),
        ({"size": {"height": 12, "width": 20}, "resample": 3}, framed((20, 12), 3)),
        (
            {
                "feature_extractor_type": "ConvNextFeatureExtractor",
                "size": 16,
                "crop_pct": 0.875,
                "resample": 3,
            },
            framed((29, 18), 3, (16, 16)),
        ),
        (
            {
                "image_processor_type": "ConvNextImageProcessor",
                "size": {"shortest_edge": 384},
                "crop_pct": 0.875,
            },
            framed((384, 384), 3),
        ),
        (
            {"feature_extractor_type": "CLIPFeatureExtractor", "size": 21, "crop_size": 16},
            framed((34, 21), 2, (16, 16)),
        ),
        (
            {"size": {"shortest_edge": 21}, "crop_size": {"height": 10, "width": 15}},
            framed((34, 21), 2, (15, 10)),
        ),
        ({"size": 20, "crop_size": 15, "do_center_crop": True}, framed((20, 20), 2, (15, 15))),
        ({"size": 12, "crop_size": 15}, framed((12, 12), 2, (15, 15))),
        ({"size": 20, "crop_size": 15, "do_center_crop": False}, framed((20, 20), 2)),
        ({"size": {"shortest_edge": 20}, "do_pad": True}, framed((32, 20), 2)),
        ({"size": {"shortest_edge": 20, "longest_edge": 25}}, framed((25, 15), 2)),
        ({"size": 16, "do_flip_channel_order": True}, framed((16, 16), 2)[..., ::-1]),
    ],
    ids=range(12),
)
def test_size_and_crop(
    ferrule: Ferrule, photo: Path, settings: dict[str, object], expected: np.ndarray
) -> None:
    model = save_folder(photo.parent, FREE_IMAGE, preprocessor_config=NORMALIZED | settings)
    planes = ((expected / 255 - MEAN) / STD).transpose(2, 0, 1)[None]
    assert_allclose(result_of(ferrule, model, photo), planes, atol=1e-6)
    array, _ = processing.prepare_image(photo, package.load(model).compile())
    assert_allclose(array, planes, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"do_normalize": False}, PIXELS / 255),
        ({"do_normalize": False, "do_rescale": False}, PIXELS),
        (
            {"do_normalize": False, "rescale_factor": 1 / 127.5, "rescale_offset": True},
            PIXELS / 127.5 - 1,
        ),
        ({"image_mean": 0.5, "image_std": 0.5, "include_top": True}, (PIXELS / 255 - 0.5) / 0.25),
    ],
)
def test_rescaling(
    ferrule: Ferrule, photo: Path, settings: dict[str, object], expected: np.ndarray
) -> None:
    model = save_folder(photo.parent, FREE_IMAGE, preprocessor_config={"size": [41, 67]} | settings)
    assert_allclose(result_of(ferrule, model, photo)[0], expected.transpose(2, 0, 1), atol=1e-6)


def test_flags_come_before_the_configuration(ferrule: Ferrule, photo: Path) -> None:
    settings = NORMALIZED | {"size": {"shortest_edge": 20}, "crop_size": 16, "resample": 3}
    model = save_folder(photo.parent, FREE_IMAGE, preprocessor_config=settings)
    for flags, expected in (
        ((), framed((32, 20), 3, (16, 16))),
        (("--resize", "bilinear"), framed((32, 20), 2, (16, 16))),
        (("--fit", "stretch"), framed((16, 16), 3)),
        (("--shape", "x=1x3x8x8"), framed((16, 10), 3, (8, 8))),
    ):
        planes = result_of(ferrule, model, photo, "--range=0:255", *flags)
        assert_array_equal(planes[0], expected.transpose(2, 0, 1))
    _, mapping = processing.prepare_image(photo, package.load(model).compile())
    assert_allclose(mapping.to_source([[0, 0], [16, 16]]), [[67 / 4, 4.1], [67 * 3 / 4, 36.9]])


@pytest.mark.parametrize("file", ["model.onnx", "other.onnx", "onnx/model.onnx"])
def test_a_folder_needs_no_flags(ferrule: Ferrule, tmp_path: Path, file: str) -> None:
    config = {"id2label": {"2": "blue", "0": "red", "1": "green"}}
    settings = {"size": 8, "image_mean": -1, "image_std": 1}
    model = save_folder(
        folder := tmp_path / "hub", CHANNEL_MEANS, file, config=config, preprocessor_config=settings
    )
    if model.name == "model.onnx":
        model.with_name("model_quantized.onnx").write_text("another model")
    (data := tmp_path / "data/Blue").mkdir(parents=True)
    Image.new("RGB", (5, 9), "blue").save(photo := data / "photo.png")
    for place in (folder, model):
        best = ferrule.json("run", place, photo, "--probabilities")["outputs"][0]["top"][0]
        assert (best["label"], best["score"]) == ("blue", pytest.approx(np.e / (np.e + 2)))
        assert processing.classify(package.load(place).compile(), photo)[0].label == "blue"
    assert "blue" in ferrule.call("run", model.name, photo, cwd=model.parent).stdout
    assert ferrule.json("eval", folder, data.parent)["results"][0]["top1"] == 1
    for command in (
        ("inspect", folder),
        ("bench", folder, photo, "--runs", 1),
        ("diff", folder, photo),
    ):
        ferrule.succeed(*command)

    config["problem_type"] = "multi_label_classification"
    save_folder(folder, CHANNEL_MEANS, file, config=config)
    best = ferrule.json("run", folder, photo, "--probabilities")["outputs"][0]["top"][0]
    assert best["score"] == pytest.approx(1 / (1 + np.exp(-2)))


def test_the_configuration_is_found_after_a_change_of_directory(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    for name in ("first", "second"):
        save_folder(tmp_path / name, CHANNEL_MEANS, config={"id2label": dict.fromkeys("012", name)})
    monkeypatch.chdir(tmp_path / "first")
    program = package.load("model.onnx").compile()
    monkeypatch.chdir(tmp_path / "second")
    assert processing.output_labels(program) == ["first"] * 3


def test_a_folder_must_tell_its_model(ferrule: Ferrule, tmp_path: Path) -> None:
    assert "No .onnx file" in refusal(ferrule, "inspect", tmp_path)
    for name in ("encoder", "decoder"):
        save_folder(tmp_path, FREE_IMAGE, f"onnx/{name}.onnx")
    assert '"onnx/decoder.onnx", "onnx/encoder.onnx"' in refusal(ferrule, "inspect", tmp_path)


@pytest.mark.parametrize(
    ("text", "words", "code"),
    [
        ('{"size": 8,, }', "not valid JSON", 2),
        ('{"size": 0, "do_normalize": false}', "size is not a whole number", 2),
        ('{"size": 8, "image_mean": [0], "image_std": [0]}', "deviation of 0", 2),
        ('{"size": 8, "image_mean": "grey", "image_std": 1}', "image_mean is not", 2),
        ('{"size": 8}', "pixel range", 2),
        ('{"size": 8, "do_normalize": false, "resample": 1}', "its resample asks", 3),
        ('{"size": 8, "do_normalize": false, "do_pad": true}', "its do_pad asks", 3),
        ('{"size": {"longest_edge": 8}, "do_normalize": false}', "its size asks", 3),
    ],
)
def test_a_configuration_that_cannot_be_followed(
    ferrule: Ferrule, photo: Path, text: str, words: str, code: int
) -> None:
    model = save_folder(photo.parent, FREE_IMAGE)
    photo.with_name("preprocessor_config.json").write_text(text)
    assert words in refusal(ferrule, "run", model, photo, code=code)
    ferrule.succeed("run", model, photo, "--range=0:1", "--shape", "x=1x3x8x8")


def test_a_recording_is_standardized(ferrule: Ferrule, tmp_path: Path) -> None:
    settings = {"sampling_rate": 8000, "do_normalize": True, "feature_size": 1}
    graph = "g (float[N, T] x) => (float[N, T] y) { y = Identity(x) }"
    model = save_folder(tmp_path, graph, preprocessor_config=settings)
    (path := tmp_path / "a.flac").write_bytes(
        encoded_sound("flac", tone(200, 8000, 800) / 2 + 0.25, 8000)
    )
    assert_allclose(result_of(ferrule, model, path)[0], tone(200, 8000, 800) * 8**0.5, atol=1e-3)
    save_folder(tmp_path, graph, preprocessor_config=settings | {"feature_size": 80})
    assert "spectrogram" in refusal(ferrule, "run", model, path, code=3)


def test_the_transcript_of_a_ctc_model(ferrule: Ferrule, tmp_path: Path) -> None:
    # Each four samples are the logits of one step.
    graph = """g (float[1, T] x) => (float[1, S, 4] logits) {
        shape = Constant<value_ints = [1, -1, 4]>()  logits = Reshape(x, shape)
    }"""
    vocab = {"|": 0, "é": 1, "[PAD]": 2, "l": 3}
    files = {"preprocessor_config": {"sampling_rate": 8000}, "vocab": vocab}
    model = save_folder(tmp_path, graph, **files, config={"architectures": ["HubertForCTC"]})
    steps = np.eye(4)[[0, 2, 1, 1, 3, 2, 3, 3, 0, 0, 1, 0]] / 2
    (path := tmp_path / "a.flac").write_bytes(encoded_sound("flac", steps.ravel(), 8000))
    assert ferrule.succeed("run", model, path).endswith("transcript: éll é\n")
    assert processing.transcribe(package.load(model).compile(), path) == "éll é"
    save_folder(tmp_path, graph, config={"architectures": ["HubertForAudioFrameClassification"]})
    assert "transcript" not in ferrule.json("run", model, path)


def exported(name: str) -> Path:
    folder = Path(os.environ.get("FERRULE_ONNX_MODELS") or ROOT / "build/onnx-models", "hub", name)
    if not folder.is_dir():
        pytest.fail(f"{folder} does not exist: run `make onnx-models`, or set FERRULE_ONNX_MODELS")
    return folder


@pytest.mark.full(target="onnx")
@pytest.mark.parametrize("name", ["resnet-50", "vit"])
def test_photos_get_the_labels_that_transformers_gives(
    ferrule: Ferrule, corpus: Path, name: str
) -> None:
    folder = exported(name)
    answers = json.loads((folder / "expected/answers.json").read_text())
    photos = [corpus / "images" / file for file in answers]
    program = package.load(folder).compile()
    runs = ferrule.json("run", folder, *photos, "--probabilities")["runs"]
    for photo, run, (label, probability) in zip(photos, runs, answers.values(), strict=True):
        best = run["outputs"][0]["top"][0]
        assert (best["label"], best["score"]) == (label, pytest.approx(probability, abs=1e-4))
        expected = np.load(folder / "expected" / f"{photo.stem}.npy")
        assert_allclose(processing.prepare_image(photo, program).array, expected, atol=1e-6)
    assert (
        answers["cat.jpg"][0]
        in ferrule.succeed("run", folder, corpus / "images/cat.jpg").splitlines()[1]
    )


@pytest.mark.full(target="onnx")
def test_speech_at_any_rate_gets_the_transcript_that_transformers_gives(ferrule: Ferrule) -> None:
    folder = exported("wav2vec2")
    expected = (folder / "expected/transcript.txt").read_text()
    assert "LITTLE GIRL" in expected
    for rate in (16000, 44100):
        assert (
            ferrule.json("run", folder, folder / f"expected/speech_{rate}.wav")["transcript"]
            == expected
        )
    values = processing.prepare_audio(
        folder / "expected/speech_16000.wav", package.load(folder).compile()
    )
    assert_allclose(values, np.load(folder / "expected/speech.npy"), atol=1e-5)
