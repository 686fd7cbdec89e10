"""ferrule.processing. The tests of the command line compare the decoders with Pillow."""

import pickle
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import ferrule
from ferrule import Quantization, TensorSpec, processing
from ferrule.processing import Mapping, Normalization
from harness import ROOT

EXAMPLE = ROOT / "examples/fashion_mnist"
BAG = EXAMPLE / "images/bag.png"
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)


@pytest.fixture(scope="module", params=["int8", "float32"])
def program(request: pytest.FixtureRequest) -> ferrule.Program:
    return ferrule.load((EXAMPLE / f"resnet_{request.param}.tflite").read_bytes()).compile()


def spec(dtype: type, *shape: int, quantization: Quantization | None = None) -> TensorSpec:
    return TensorSpec(0, "x", np.dtype(dtype), shape, shape, quantization, False)


def test_every_form_of_an_image_gives_the_same_answer(program: ferrule.Program) -> None:
    expected = processing.classify(program, BAG)
    assert (expected[0].label, expected[0].index, len(expected)) == ("Bag", 8, 5)
    with Image.open(BAG) as image:
        grey = np.asarray(image)
        palette = Image.frombytes("P", image.size, (255 - grey).tobytes())
        palette.putpalette([level for level in range(255, -1, -1) for _ in range(3)])
        for form in (str(BAG), BAG.read_bytes(), image, palette, grey, np.asfortranarray(grey)):
            assert processing.classify(program, form) == expected


def test_the_steps_of_classify(program: ferrule.Program) -> None:
    (scores,) = program(processing.prepare_image(BAG, program).array)
    labels = processing.output_labels(program)
    assert labels == processing.read_labels(EXAMPLE / "labels.txt")
    assert processing.input_normalization(program) == Normalization((0,), (255,))
    best = processing.top_classes(scores, 5, labels, program.outputs[0].quantization)
    assert best == processing.classify(program, BAG)
    assert 0.5 < best[0].score <= 1


def test_the_cat(corpus: Path) -> None:
    program = ferrule.load(corpus / "mobilenet_v2_224_uint8/model.tflite").compile()
    assert processing.classify(program, corpus / "images/cat.jpg")[0].label == "Egyptian cat"


def test_values() -> None:
    normalized = processing.normalize(PIXELS, Normalization([1, 2, 3], 4))
    assert_array_equal(normalized, np.float32((PIXELS - [1.0, 2, 3]) / 4), strict=True)
    rows = Quantization((0.5, 2.0), (0, 100), axis=0)
    steps = processing.quantize([[0.25, -0.25], [3, 99]], np.int8, rows)
    assert_array_equal(steps, np.array([[1, -1], [102, 127]], np.int8), strict=True)
    assert processing.dequantize(steps, rows).tolist() == [[0.5, -0.5], [4, 54]]
    assert processing.cast([500.1, 4.9, -3, np.nan], np.uint8).tolist() == [255, 4, 0, 0]


def test_prepare_for_a_spec() -> None:
    planes, _ = processing.prepare_image(
        PIXELS,
        spec(np.float16, 1, 3, 12, 20),
        bgr=True,
        normalization=Normalization.to_range(-1, 1),
    )
    assert_array_equal(planes[0], np.float16(PIXELS / 127.5 - 1).transpose(2, 0, 1)[::-1])
    grey = PIXELS[..., :1]
    tripled = processing.prepare_image(grey, spec(np.uint8, 12, 20, 3), bgr=True).array
    assert_array_equal(tripled, grey.repeat(3, axis=2))
    by_channel = spec(np.uint8, 12, 20, 3, quantization=Quantization((1, 3, 5), (0, 0, 0), 2))
    steps = processing.prepare_image(PIXELS, by_channel, normalization=Normalization()).array
    assert_array_equal(steps, np.round(PIXELS / [1, 3, 5]))
    assert_array_equal(processing.to_grey(PIXELS)[..., 0], Image.fromarray(PIXELS).convert("L"))


@pytest.mark.parametrize("turns", range(-1, 4))
@pytest.mark.parametrize("fit", ["stretch", "crop", "letterbox"])
def test_points_go_back_to_where_their_pixels_came_from(fit: str, turns: int) -> None:
    # Each pixel holds its own x and y, and a bar is black.
    y, x = np.indices((37, 61))
    source = np.stack([x, y, np.ones_like(x)], axis=-1).astype(np.uint8)
    options = {"fit": fit, "quarter_turns": turns, "interpolation": "nearest"}
    pixels, mapping = processing.prepare_image(source, spec(np.uint8, 24, 30, 3), **options)
    assert_array_equal(pixels, processing.resize(source, 30, 24, **options))

    centres = np.stack(np.indices((24, 30))[::-1], axis=-1) + 0.5
    points = pickle.loads(pickle.dumps(mapping)).to_source(centres)
    inside = ((points > 0) & (points < (61, 37))).all(axis=-1)
    assert_array_equal(inside, pixels[..., 2] == 1)
    assert inside.all() == (fit != "letterbox")
    assert_allclose(points[inside], pixels[inside][:, :2] + 0.5, rtol=0, atol=0.5 + 1e-9)
    assert_allclose(mapping.from_source(points), centres)


def test_boxes() -> None:
    # Turned, the 200x100 source is 100x200, and lies at x = 25 to 75 at half its size.
    mapping = Mapping(200, 100, 100, 100, fit="letterbox", quarter_turns=1)
    assert mapping.boxes_to_source([25, 0, 35, 5]).tolist() == [190, 0, 200, 20]
    as_detected = mapping.boxes_to_source([[[0, 0.25, 0.05, 0.35]]], fractions=True, yx=True)
    assert_allclose(as_detected, [[[0, 190, 20, 200]]])
    assert mapping.boxes_to_source(np.zeros((0, 4))).shape == (0, 4)


def test_class_maps() -> None:
    scores = np.random.default_rng(0).random((1, 4, 5, 6), np.float32)
    assert_array_equal(processing.class_map(scores), scores[0].argmax(-1))
    assert_array_equal(processing.class_map(scores, layout="nchw"), scores[0].argmax(0))
    for plane in (scores[..., :1], scores[..., 0], scores[None, ..., 0]):
        assert_array_equal(processing.class_map(plane), scores[0, ..., 0] > 0.5)
    steps = np.array([[[100, 200], [3, 129]]], np.uint8)
    assert processing.class_map(steps).tolist() == [[100, 200], [3, 129]]
    assert processing.class_map(steps, Quantization((1 / 256,), (0,))).tolist() == [[0, 1], [0, 1]]


def test_a_mask_is_drawn_and_saved(tmp_path: Path) -> None:
    drawn = processing.draw_mask(PIXELS, [[0, 1]], Mapping(20, 12, 8, 8))
    assert_array_equal(drawn[:, :10], PIXELS[:, :10])
    assert_array_equal(drawn[:, 10:], (PIXELS[:, 10:] + [255, 0, 0]) // 2)
    for image in (drawn, drawn[..., 0]):
        processing.write_png(tmp_path / "masque é.png", image)
        with Image.open(tmp_path / "masque é.png") as saved:
            assert_array_equal(saved, image)


def test_wav(tmp_path: Path) -> None:
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.array([16384, -32768], "<i2").tobytes())
    samples, rate = processing.read_wav(tmp_path / "a.wav")
    assert (samples.tolist(), rate) == ([[0.5, -1]], 8000)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: processing.read_image("absent.png"), "No such file"),
        (lambda: processing.read_image(b""), "not a JPEG"),
        (lambda: processing.read_wav(BAG), "not a WAV"),
        (lambda: processing.resize(PIXELS / 255, 2, 2), "uint8"),
        (lambda: processing.resize(PIXELS, 0, 2), "empty"),
        (lambda: processing.resize(PIXELS, 60000, 60000), "over the limit"),
        (lambda: processing.resize(PIXELS, 2, 2, fit="cover"), "letterbox"),
        (lambda: processing.resize(PIXELS, 2, 2, fill=256), "fill"),
        (lambda: processing.prepare_image(PIXELS, spec(np.float32, 2, 2, 3)), "pixel range"),
        (lambda: processing.normalize(PIXELS, Normalization([1, 2])), "3 channels"),
        (lambda: processing.dequantize([[1]], Quantization((1, 2), (0, 0))), "scales"),
        (lambda: processing.top_classes([1, 2], labels=["a"]), "1 labels for 2 classes"),
        (lambda: processing.top_classes(PIXELS), "score per class"),
        (lambda: processing.draw_mask(PIXELS, [[1]], Mapping(5, 5, 2, 2)), "20x12"),
        (lambda: Mapping(5, 5, 2, 2).to_source([1, 2, 3]), "2 coordinates"),
    ],
)
def test_refusals(call: Callable[[], object], words: str) -> None:
    with pytest.raises(ferrule.Error, match=words):
        call()
