"""ferrule.processing. The tests of the command line compare the decoders with Pillow."""

import pickle
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

import ferrule
from cli.media import encoded_sound, running_sum, tone
from cli.support import identity
from ferrule import Quantization, TensorSpec, processing
from ferrule.processing import Mapping, Normalization
from formats.onnx.models import load, parse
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


def pillow_forms() -> dict[str, tuple[Image.Image, str, dict[str, object]]]:
    """Images that Pillow's plain conversion to RGB gets wrong, and how each is saved."""
    photo, exif = Image.fromarray(PIXELS), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    deep = Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 256 + PIXELS[..., 1])
    rgba = Image.fromarray(np.dstack([PIXELS, PIXELS[..., ::-1][..., 0]]))
    return {
        "turned": (photo, "PNG", {"exif": exif}),
        "turned webp": (photo, "WEBP", {"exif": exif, "lossless": True}),
        "16 bits": (deep, "PNG", {}),
        "16 bits, turned, keyed": (
            deep,
            "PNG",
            {"exif": exif, "transparency": deep.getpixel((0, 0))},
        ),
        "RGBA": (rgba, "PNG", {}),
        "LA": (rgba.convert("LA"), "PNG", {}),
        "palette": (photo.convert("P"), "PNG", {"transparency": bytes(range(256))}),
        "keyed": (photo, "PNG", {"transparency": photo.getpixel((0, 0))}),
        "1": (photo.convert("1"), "PNG", {"exif": exif}),
    }


@pytest.mark.parametrize("form", pillow_forms())
def test_a_pillow_image_is_read_as_its_file_is(tmp_path: Path, form: str) -> None:
    image, kind, options = pillow_forms()[form]
    image.save(path := tmp_path / "image", kind, **options)
    target = spec(np.uint8, 16, 16, 3)
    with Image.open(path) as opened:
        for keywords in ({}, {"background": (10, 200, 30)}):
            expected = processing.prepare_image(path, target, **keywords).array
            assert_array_equal(processing.prepare_image(opened, target, **keywords).array, expected)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
@pytest.mark.parametrize("xmp", [b'<a tiff:Orientation="6"/>', b"<tiff:Orientation>6</a>"])
def test_an_orientation_in_xmp_counts(tmp_path: Path, kind: str, xmp: bytes) -> None:
    Image.fromarray(PIXELS).save(path := tmp_path / "image", kind, xmp=xmp)
    with Image.open(path) as opened:
        assert_array_equal(processing.read_image(path), np.rot90(np.asarray(opened), -1))
        assert_array_equal(processing.to_grey(opened), processing.to_grey(path))


def test_12_bits_stored_in_16_are_refused(tmp_path: Path) -> None:
    image = Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 16)
    image.save(path := tmp_path / "image.png")
    for source in (image, path):
        with pytest.raises(ferrule.InvalidInputError, match="no value over 4095"):
            processing.to_grey(source)


def test_a_float_recording_on_the_scale_of_integers_is_refused() -> None:
    program = ferrule.load(identity(np.float32, (4,)).to_bytes()).compile()
    samples = np.float32([0, 1.5, -0.25, 0])
    assert_array_equal(
        processing.prepare_audio((samples, 8000), program, sample_rate=8000), samples
    )
    with pytest.raises(ferrule.InvalidInputError, match="not from -1 to 1"):
        processing.prepare_audio((samples * 20000, 8000), program, sample_rate=8000)


def test_pillow_modes_that_no_file_here_has() -> None:
    photo = Image.fromarray(PIXELS)
    assert_array_equal(processing.resize(photo.convert("CMYK"), 20, 12), PIXELS)
    grey = np.asarray(photo.convert("L"))
    deep = Image.frombytes("I;16B", (20, 12), (grey.astype(">u2") * 257).astype(">u2").tobytes())
    for image in (photo.convert("L").convert("I"), photo.convert("L").convert("F"), deep):
        assert_array_equal(processing.to_grey(image)[..., 0], grey)
    for values in (np.float32(grey / 255), np.int32(grey) * 257, np.float32(grey) - 128):
        with pytest.raises(ferrule.InvalidInputError, match="its white is not known"):
            processing.to_grey(Image.fromarray(values))


def test_a_drawing_on_nothing(program: ferrule.Program, tmp_path: Path) -> None:
    with Image.open(BAG) as bag:
        drawing = Image.merge("LA", (Image.new("L", bag.size, 255), bag))
    drawing.save(tmp_path / "drawing.png")
    for form in (drawing, tmp_path / "drawing.png"):
        with pytest.raises(ferrule.InvalidInputError, match="blank"):
            processing.classify(program, form)
        assert processing.classify(program, form, background=0) == processing.classify(program, BAG)


def test_classify_takes_labels(program: ferrule.Program, tmp_path: Path) -> None:
    names = list("abcdefghij")
    (path := tmp_path / "labels.csv").write_text(
        "".join(f"{i},{name}\n" for i, name in enumerate(names, 1))
    )
    for labels in (names, np.array(names), dict(reversed(list(enumerate(names)))), path, str(path)):
        assert processing.classify(program, BAG, labels=labels)[0].label == "i"
    with pytest.raises(ferrule.Error, match="9 labels for 10 classes"):
        processing.classify(program, BAG, labels=names[1:])
    with pytest.raises(TypeError, match=r"'label'; the options for an image are .*normalization"):
        processing.classify(program, BAG, label=names)


def test_probabilities() -> None:
    logits = np.array([[0, np.log(3)], [5, 5]], np.float32)
    assert_allclose(processing.softmax(logits), [[0.25, 0.75], [0.5, 0.5]], rtol=1e-6)
    flat = load(parse("g (float[1, 1, 2, 1] x) => (float[1, 2] y) { y = Flatten(x) }")).compile()
    best = processing.classify(
        flat,
        np.uint8([[0, 255]]),
        probabilities=True,
        layout="nhwc",
        normalization=Normalization.to_range(0, np.log(3)),
    )
    assert [(entry.index, round(entry.score, 6)) for entry in best] == [(1, 0.75), (0, 0.25)]


def test_a_normalization_has_its_units() -> None:
    target = spec(np.float32, 12, 20, 3)
    with pytest.raises(ferrule.InvalidArgumentError, match="meant for pixels from 0 to 1"):
        processing.prepare_image(PIXELS, target, normalization=Normalization(0.5, 0.25))
    for normalization, expected in (
        (Normalization(0.5, 0.25, range=(0, 1)), (PIXELS / 255 - 0.5) / 0.25),
        (Normalization.to_range(0, 65535), PIXELS * 257.0),
    ):
        prepared = processing.prepare_image(PIXELS, target, normalization=normalization)
        assert_allclose(prepared.array, expected, rtol=1e-6)


def test_a_wrong_type_is_not_blamed_on_a_free_axis() -> None:
    text = load(parse("g (int64[N, T] ids) => (int64[N, T] y) { y = Identity(ids) }")).compile()
    with pytest.raises(ferrule.Error, match=r"is int64\[-1, -1\], and was given int32\[2, 5\]"):
        text(np.zeros((2, 5), np.int32))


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


def test_class_maps_of_planes_logits_and_numbers() -> None:
    for shape in ((1, 21, 16, 16), (1, 3, 8, 12)):
        planes = np.random.default_rng(0).random(shape)
        assert_array_equal(processing.class_map(planes), planes[0].argmax(0))
    assert processing.class_map([[[-4, -0.2], [0.2, 4]]]).tolist() == [[0, 0], [1, 1]]
    assert processing.class_map([[[0.0, 1.0], [2.0, 7.0]]]).tolist() == [[0, 1], [2, 7]]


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


def test_a_recording_becomes_an_input(tmp_path: Path) -> None:
    (path := tmp_path / "a.flac").write_bytes(encoded_sound("flac", tone(440, 44100, 44100), 44100))
    expected = tone(440, 16000, 16000)
    program = ferrule.load(identity(np.float32, (1, 16000)).save(tmp_path / "m")).compile()
    assert processing.input_sample_rate(program) is None
    with pytest.raises(ferrule.InvalidInputError, match="sample rate"):
        processing.prepare_audio(path, program)
    for samples in (
        processing.prepare_audio(path, program, sample_rate=16000)[0],
        processing.resample(processing.read_audio(path), 16000).samples[:, 0],
        processing.prepare_audio(
            (tone(440, 8000, 16000), 8000), program, sample_rate=16000, start=1
        )[0],
    ):
        assert_allclose(samples[2000:-2000], expected[2000:-2000], atol=1e-4)
    with pytest.raises(ferrule.InvalidInputError, match="prepare_windows"):
        processing.prepare_audio(path, program, sample_rate=22050)


def test_windows_run_on_one_execution(tmp_path: Path) -> None:
    program = ferrule.load(running_sum(2).save(tmp_path / "m")).compile()
    windows = processing.prepare_windows((np.arange(5.0), 100), program, sample_rate=100)
    stream = program.start()
    assert [stream(window)[0].tolist() for window in windows] == [[[0, 1]], [[2, 4]], [[6, 4]]]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: processing.read_image("absent.png"), "No such file"),
        (lambda: processing.read_image(b""), "not a JPEG"),
        (lambda: processing.read_wav(BAG), "not a WAV"),
        (lambda: processing.read_image(b"GIF89a"), "a GIF image"),
        (lambda: processing.read_image(BAG, background=256), "background"),
        (lambda: processing.resample((np.int16([1, 2]), 8000), 16000), "floats from -1 to 1"),
        (lambda: processing.resample((np.zeros((2, 99)), 8000), 16000), "transpose"),
        (lambda: processing.resample((np.zeros(9), 0), 16000), "0 Hz"),
        (lambda: processing.resample((np.zeros(9), 16000), 16), "a factor of 128"),
        (lambda: processing.resample((np.zeros(3_000_000), 80), 8000), "268435456 samples"),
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
