"""Photos as inputs, against Pillow."""

import struct
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageOps

from formats.tflite.writer import Quantization
from harness import Ferrule

from .media import LFS_POINTER
from .support import Probe, identity, refusal, result_of

Probes = Callable[..., Probe]

HEIGHT, WIDTH = 23, 37
SHAPE = (1, HEIGHT, WIDTH, 3)
PIXELS = np.random.default_rng(0).integers(0, 256, SHAPE[1:], np.uint8)
PHOTO = Image.fromarray(PIXELS)

# Pillow brings its own libjpeg, and versions may round the inverse transform differently.
JPEG_STEPS = 2

# Where each pass of an interlaced PNG starts, and its steps: y, x, down, across.
ADAM7 = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2),
         (1, 0, 2, 1))  # fmt: skip


def png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_file(samples: np.ndarray, interlaced: bool = False, trailer: bytes = b"") -> bytes:
    """Writes the kinds of PNG that Pillow cannot. `trailer` is chunks to put after the pixels."""
    height, width, channels = samples.shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBxx?", width, height, 8 * samples.itemsize, colour_type, interlaced)
    passes = [samples[y::dy, x::dx] for y, x, dy, dx in ADAM7] if interlaced else [samples]
    rows = b"".join(b"\0" + row.tobytes() for part in passes for row in part)
    chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", zlib.compress(rows)) + trailer
    return b"\x89PNG\r\n\x1a\n" + chunks + png_chunk(b"IEND", b"")


def orientation_tag(orientation: int, endian: str = ">") -> Image.Exif:
    exif = Image.Exif()
    exif.endian = endian
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def laid_over(image: Image.Image, background: str = "white") -> np.ndarray:
    canvas = Image.new("RGBA", image.size, background)
    return np.asarray(Image.alpha_composite(canvas, image.convert("RGBA")).convert("RGB"))


def assert_decodes_like_pillow(probe: Probes, path: Path) -> None:
    with Image.open(path) as image:
        steps = JPEG_STEPS if image.format == "JPEG" else 0
        expected = laid_over(ImageOps.exif_transpose(image))[None]
    assert_allclose(probe(np.uint8, expected.shape).read(path).astype(int), expected, atol=steps)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("JPEG", mode) for mode in ("RGB", "L", "CMYK")]
    + [("PNG", mode) for mode in ("RGB", "L", "1", "P", "LA", "RGBA")]
    + [("BMP", mode) for mode in ("RGB", "L", "1", "P", "RGBA")]
    + [("WEBP", mode) for mode in ("RGB", "RGBA")],
)
def test_colour_modes(probe: Probes, tmp_path: Path, kind: str, mode: str) -> None:
    image = PHOTO.convert(mode)
    if mode.endswith("A"):
        image.putalpha(PHOTO.getchannel("G"))
    if mode == "CMYK":  # The conversion alone leaves the black channel empty.
        image = Image.merge("CMYK", (*image.split()[:3], PHOTO.getchannel("G")))
    image.save(tmp_path / "misnamed.png", kind)
    assert_decodes_like_pillow(probe, tmp_path / "misnamed.png")


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(
    ("name", "endian"), [("a.jpg", "<"), ("a.jpg", ">"), ("a.png", ">"), ("a.webp", "<")]
)
def test_exif_orientation(
    probe: Probes, tmp_path: Path, name: str, endian: str, orientation: int
) -> None:
    PHOTO.save(tmp_path / name, exif=orientation_tag(orientation, endian))
    assert_decodes_like_pillow(probe, tmp_path / name)


def test_png_orientation_after_the_pixels(probe: Probes, tmp_path: Path) -> None:
    exif = png_chunk(b"eXIf", orientation_tag(6).tobytes().removeprefix(b"Exif\0\0"))
    (tmp_path / "a.png").write_bytes(png_file(np.rot90(PIXELS), trailer=exif))
    assert_array_equal(probe(np.uint8, SHAPE).read(tmp_path / "a.png")[0], PIXELS)


def test_lossless_and_animated_webp(probe: Probes, tmp_path: Path) -> None:
    for frames in ([], [ImageOps.invert(PHOTO)]):
        PHOTO.save(tmp_path / "a.webp", lossless=True, save_all=True, append_images=frames)
        assert_array_equal(probe(np.uint8, SHAPE).read(tmp_path / "a.webp")[0], PIXELS)


def test_a_png_with_many_text_chunks(probe: Probes, tmp_path: Path) -> None:
    texts = b"".join(png_chunk(b"tEXt", b"key%d\0text" % i) for i in range(1200))
    plain, header_end = png_file(PIXELS), 33
    for content in (
        plain[:header_end] + texts + plain[header_end:],
        png_file(PIXELS, trailer=texts),
    ):
        (tmp_path / "a.png").write_bytes(content)
        assert_array_equal(probe(np.uint8, SHAPE).read(tmp_path / "a.png")[0], PIXELS)


def save_drawing(path: Path, ink: int, kind: str) -> np.ndarray:
    """Strokes of `ink` on a transparent ground of the same colour. Returns where they are."""
    strokes = PIXELS[..., 0] > 128
    rgba = np.dstack([np.full_like(PIXELS, ink), strokes * np.uint8(255)])
    if kind == "palette":
        image = Image.frombytes("P", (WIDTH, HEIGHT), strokes.astype(np.uint8).tobytes())
        image.putpalette([ink] * 6)
        image.save(path, "PNG", transparency=0)
    elif kind == "colour key":
        Image.fromarray(np.where(strokes, ink, 77).astype(np.uint8)).save(
            path, "PNG", transparency=77
        )
    elif kind == "BMP":
        header = struct.pack(
            "<IiiHHI20x4I", 56, WIDTH, -HEIGHT, 1, 32, 3, 0xFF, 0xFF00, 0xFF0000, 0xFF000000
        )
        path.write_bytes(struct.pack("<2s8xI", b"BM", 70) + header + rgba.tobytes())
    else:
        Image.fromarray(rgba).save(path, kind, lossless=True)
    return strokes[..., None]


@pytest.mark.parametrize("kind", ["PNG", "palette", "colour key", "WEBP", "BMP"])
def test_a_drawing_is_laid_over_the_background(probe: Probes, tmp_path: Path, kind: str) -> None:
    pixels, path = probe(np.uint8, SHAPE), tmp_path / "drawing"
    strokes = save_drawing(path, 0, kind)
    assert_array_equal(pixels.read(path)[0], np.where(strokes, 0, [255] * 3))
    for text, colour in (("10,20,30", [10, 20, 30]), ("#0a141E", [10, 20, 30]), ("99", [99] * 3)):
        assert_array_equal(pixels.read(path, "--background", text)[0], np.where(strokes, 0, colour))
    assert "blank" in pixels.refusal(path, "--background", "black")
    save_drawing(path, 255, kind)
    assert "Choose another with --background" in pixels.refusal(path)
    assert_array_equal(
        pixels.read(path, "--background", "black")[0], np.where(strokes, 255, [0] * 3)
    )


def test_blank_images(probe: Probes, tmp_path: Path) -> None:
    pixels, path = probe(np.uint8, SHAPE), tmp_path / "a.png"
    Image.new("RGBA", (4, 4), "white").save(path)
    assert pixels.read(path).min() == 255
    assert "R,G,B" in pixels.refusal(path, "--background", "1,2")
    Image.new("RGBA", (4, 4)).save(path)
    assert "all of it is transparent" in pixels.refusal(path)


@pytest.mark.parametrize("kind", ["GIF", "TIFF", "AVIF", "HEIC", "M4A"])
def test_formats_that_are_not_read_are_named(probe: Probes, tmp_path: Path, kind: str) -> None:
    path = tmp_path / "a.jpg"
    if kind in ("GIF", "TIFF"):
        PHOTO.save(path, kind)
    else:
        path.write_bytes(
            b"\0\0\0\x18ftyp" + {"M4A": "M4A "}.get(kind, kind.lower()).encode() + bytes(40)
        )
    message = probe(np.uint8, SHAPE).refusal(path, code=3)
    assert kind in message.split(": it is")[1]
    assert "convert it to" in message


@pytest.mark.parametrize("name", ["a.jpg", "a.npy", "a.bin"])
def test_a_git_lfs_pointer_is_named(probe: Probes, tmp_path: Path, name: str) -> None:
    (tmp_path / name).write_bytes(LFS_POINTER)
    assert "git lfs pull" in probe(np.uint8, (len(LFS_POINTER),)).refusal(tmp_path / name)


def test_jpeg_twins(probe: Probes, tmp_path: Path) -> None:
    PHOTO.save(tmp_path / "plain.jpg")
    PHOTO.save(tmp_path / "progressive.jpg", progressive=True)
    plain = (tmp_path / "plain.jpg").read_bytes()
    (tmp_path / "motion.jpg").write_bytes(plain + b"a video that a phone appended")
    (tmp_path / "padded.jpg").write_bytes(plain.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1))
    pixels = probe(np.uint8, SHAPE)
    expected = pixels.read(tmp_path / "plain.jpg")
    for name in ("progressive.jpg", "motion.jpg", "padded.jpg"):
        assert_array_equal(pixels.read(tmp_path / name), expected)


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png(probe: Probes, tmp_path: Path, channels: int, interlaced: bool) -> None:
    samples = PIXELS[..., [0, 1, 2, 0][:channels]].astype(int) * 257
    (tmp_path / "a.png").write_bytes(png_file(samples.astype(">u2"), interlaced))
    expected = laid_over(Image.fromarray((samples // 257).astype(np.uint8).squeeze()))
    assert_array_equal(probe(np.uint8, SHAPE).read(tmp_path / "a.png")[0], expected)


@pytest.mark.parametrize(
    ("depth", "masks"), [(16, ()), (16, (0xF800, 0x7E0, 0x1F)), (32, (0xFF0000, 0xFF00, 0xFF))]
)
def test_top_down_bmp_with_bit_fields(
    probe: Probes, tmp_path: Path, depth: int, masks: tuple[int, ...]
) -> None:
    header = struct.pack("<IiiHHI20x", 40, 6, -4, 1, depth, 3 if masks else 0)
    header += struct.pack(f"<{len(masks)}I", *masks)
    start = struct.pack("<2s8xI", b"BM", 14 + len(header))
    (tmp_path / "a.bmp").write_bytes(start + header + PIXELS.tobytes()[: 6 * 4 * depth // 8])
    assert_decodes_like_pillow(probe, tmp_path / "a.bmp")


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("size", [(1, 1), (7, 5), (WIDTH, 9), (36, 24), (100, 4), (224, 224)])
def test_resize_gives_pillows_pixels(
    probe: Probes, tmp_path: Path, size: tuple[int, int], mode: str
) -> None:
    PHOTO.save(tmp_path / "a.png")
    photo, bilinear = PHOTO.convert(mode), Image.Resampling.BILINEAR
    rows_first = np.atleast_3d(photo.resize((size[0], HEIGHT), bilinear).resize(size, bilinear))
    resized = probe(np.uint8, (1, *rows_first.shape)).read(tmp_path / "a.png")[0]
    assert_array_equal(resized, rows_first)
    # Left to itself, Pillow may resize the columns first, which rounds differently.
    assert_allclose(resized.astype(int), np.atleast_3d(photo.resize(size, bilinear)), atol=1)


@pytest.mark.parametrize("size", [(1, 1), (7, 5), (WIDTH, 9), (36, 24), (100, 4), (224, 224)])
def test_bicubic_gives_pillows_pixels(probe: Probes, tmp_path: Path, size: tuple[int, int]) -> None:
    PHOTO.save(path := tmp_path / "a.png")
    bicubic = Image.Resampling.BICUBIC
    expected = np.asarray(PHOTO.resize((size[0], HEIGHT), bicubic).resize(size, bicubic))
    assert_array_equal(probe(np.uint8, expected.shape).read(path, "--resize", "bicubic"), expected)


def test_layouts(probe: Probes, tmp_path: Path) -> None:
    PHOTO.save(path := tmp_path / "a.png")
    assert_array_equal(probe(np.uint8, SHAPE[1:]).read(path), PIXELS)
    assert_array_equal(probe(np.uint8, (1, HEIGHT, WIDTH)).read(path)[0], PHOTO.convert("L"))
    planes = probe(np.uint8, (1, 3, HEIGHT, WIDTH)).read(path)
    assert_array_equal(planes[0], PIXELS.transpose(2, 0, 1))
    for shape in ((1, 640), (2, 8, 8, 3), (1, 8, 8, 4)):
        assert "not the shape of one image" in probe(np.uint8, shape).refusal(path)


def test_channel_order_and_layout_flags(probe: Probes, tmp_path: Path) -> None:
    cube = PIXELS[:3, :3]
    Image.fromarray(cube).save(path := tmp_path / "a.png")
    pixels = probe(np.uint8, (1, 3, 3, 3))
    assert_array_equal(pixels.read(path)[0], cube)
    assert_array_equal(pixels.read(path, "--bgr")[0], cube[..., ::-1])
    assert_array_equal(pixels.read(path, "--layout", "nchw")[0], cube.transpose(2, 0, 1))
    assert "[1, 3, height, width]" in probe(np.uint8, SHAPE).refusal(path, "--layout", "nchw")


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_quarter_turns(probe: Probes, tmp_path: Path, turns: int) -> None:
    PHOTO.save(path := tmp_path / "a.png")
    expected = np.rot90(PIXELS, turns)
    assert_array_equal(probe(np.uint8, expected.shape).read(path, "--rotate", 90 * turns), expected)


def test_fits(probe: Probes, tmp_path: Path) -> None:
    PHOTO.save(path := tmp_path / "a.png")
    cropped = probe(np.uint8, (HEIGHT, HEIGHT, 3)).read(path, "--fit", "crop")
    assert_array_equal(cropped, PIXELS[:, 7:30])
    half = probe(np.uint8, (11, 11, 3)).read(path, "--fit", "crop", "--crop-fraction", 0.48)
    assert_array_equal(half, PIXELS[6:17, 13:24])
    boxed = probe(np.uint8, (WIDTH, WIDTH, 3)).read(path, "--fit", "letterbox", "--fill", 114)
    assert_array_equal(boxed, np.pad(PIXELS, ((7, 7), (0, 0), (0, 0)), constant_values=114))
    assert '"crop"' in probe(np.uint8, SHAPE).refusal(path, "--crop-fraction", 0.5)
    assert "stretch|crop|letterbox" in probe(np.uint8, SHAPE).refusal(path, "--fit", "cover")


# Odd sizes, so that no centre of a new pixel lies on the edge between two old ones.
@pytest.mark.parametrize("size", [(7, 5), (111, 69), (51, 9)])
def test_nearest_gives_pillows_pixels(probe: Probes, tmp_path: Path, size: tuple[int, int]) -> None:
    PHOTO.save(path := tmp_path / "a.png")
    expected = np.asarray(PHOTO.resize(size, Image.Resampling.NEAREST))
    assert_array_equal(probe(np.uint8, expected.shape).read(path, "--resize", "nearest"), expected)


def test_mean_and_deviation(probe: Probes, tmp_path: Path) -> None:
    PHOTO.save(path := tmp_path / "a.png")
    flags = ("--mean", "10,20,30", "--std", "2")
    expected = ((PIXELS[..., ::-1] - [10.0, 20, 30]) / 2).transpose(2, 0, 1)
    assert_array_equal(probe(np.float32, expected.shape).read(path, *flags, "--bgr"), expected)
    assert "for 1 channel" in probe(np.float32, (9, 9, 1)).refusal(path, *flags)
    assert "deviation of 0" in probe(np.float32, SHAPE).refusal(path, "--std", 0)


IMAGENET = ("--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225")


def test_mean_and_deviation_combine_with_a_range(probe: Probes, tmp_path: Path) -> None:
    PHOTO.save(path := tmp_path / "a.png")
    floats = probe(np.float32, SHAPE)
    expected = (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    for flags in ((*IMAGENET, "--range=0:1"), ("--range=0:1", *IMAGENET)):
        assert_allclose(floats.read(path, *flags)[0], expected, atol=1e-6)
    assert_array_equal(floats.read(path, "--range=0:255", "--std", 0.5)[0], PIXELS * 2.0)
    assert " ".join(("--range=0:1", *IMAGENET)) in floats.refusal(path)


def test_mean_and_deviation_in_the_wrong_unit_are_refused(probe: Probes, tmp_path: Path) -> None:
    PHOTO.save(path := tmp_path / "a.png")
    floats = probe(np.float32, SHAPE)
    for flags in (IMAGENET, IMAGENET[:2], IMAGENET[2:]):
        assert "Add --range=0:1" in floats.refusal(path, *flags)
    assert "leave out the range" in floats.refusal(path, "--range=0:1", "--mean", 127.5)


@pytest.mark.parametrize(
    ("quantization", "wrong", "right"),
    [
        (Quantization(1 / 255, 0), "0:255", "0:1"),
        (Quantization(1 / 255, 0), "-1:1", "0:1"),
        (None, "0:1", "0:255"),
    ],
)
def test_a_range_that_an_8_bit_input_cannot_hold_is_refused(
    probe: Probes, tmp_path: Path, quantization: Quantization | None, wrong: str, right: str
) -> None:
    PHOTO.save(path := tmp_path / "a.png")
    pixels = probe(np.uint8, SHAPE, quantization)
    assert "levels would be merged" in pixels.refusal(path, f"--range={wrong}")
    assert_array_equal(pixels.read(path, f"--range={right}")[0], PIXELS)


def test_a_free_size_must_be_chosen(ferrule: Ferrule, tmp_path: Path) -> None:
    PHOTO.save(path := tmp_path / "a.png")
    writer = identity(np.uint8, (1, 1, 1, 3))
    writer.graph.tensors[0].shapeSignature = [-1, -1, -1, 3]
    model = writer.save(tmp_path / "free.tflite")
    assert "--shape" in refusal(ferrule, "run", model, path)
    assert_array_equal(
        result_of(ferrule, model, path, "--shape", f"x=1x{HEIGHT}x{WIDTH}x3")[0], PIXELS
    )


def test_pixel_ranges(probe: Probes, tmp_path: Path) -> None:
    PHOTO.save(path := tmp_path / "a.png")
    floats = probe(np.float32, SHAPE)
    assert "--range=-1:1" in floats.refusal(path)
    assert "LO:HI" in floats.refusal(path, "--range=1")
    assert_allclose(floats.read(path, "--range=-1:1")[0], PIXELS / 127.5 - 1, atol=1e-7)
    assert_array_equal(floats.read(path, "--range", "-128:127")[0], PIXELS - 128.0)
    quantized = probe(np.int8, SHAPE, Quantization(2, -100))
    assert_array_equal(quantized.read(path)[0], PIXELS - 128.0)
    assert_array_equal(quantized.read(path, "--range=0:255")[0], np.ceil(PIXELS / 2) - 100)


@pytest.mark.parametrize(
    ("kind", "progressive"),
    [("JPEG", False), ("JPEG", True), ("PNG", False), ("BMP", False), ("WEBP", False)],
)
def test_partial_files(probe: Probes, tmp_path: Path, kind: str, progressive: bool) -> None:
    PHOTO.save(path := tmp_path / "photo", kind, progressive=progressive)
    whole = path.read_bytes()
    for size in (12, 30, len(whole) // 2, len(whole) - 20):
        path.write_bytes(whole[:size])
        assert "cut short" in probe(np.uint8, SHAPE).refusal(path)


def test_a_jpeg_that_lacks_a_piece_is_not_painted_over(probe: Probes, tmp_path: Path) -> None:
    PHOTO.save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:-200] + b"\xff\xd9")
    assert "cannot be decoded" in probe(np.uint8, SHAPE).refusal(path)


def test_the_pixel_limit(probe: Probes, tmp_path: Path) -> None:
    PHOTO.save(path := tmp_path / "a.jpg")
    sizes = struct.pack(">HH", HEIGHT, WIDTH), struct.pack(">HH", 60000, 60000)
    path.write_bytes(path.read_bytes().replace(*sizes, 1))
    assert "60000x60000 is over the limit" in probe(np.uint8, SHAPE).refusal(path)


def test_the_bird_is_a_chickadee(ferrule: Ferrule, corpus: Path) -> None:
    model, images = corpus / "mobilenet_v2_224_int8/model.tflite", corpus / "images"
    text = ferrule.succeed(
        "run", model, images / "bird.jpg", "--labels", images / "imagenet_labels.txt"
    )
    assert "chickadee" in text.splitlines()[1]
