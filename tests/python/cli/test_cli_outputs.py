"""Outputs that are probabilities, masks, complex, of several photos, or of a dynamic shape."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageColor

from formats.tflite.litert import Oracle
from formats.tflite.writer import ModelWriter, TensorType
from harness import Ferrule

from .support import EXAMPLE, EXAMPLE_MODEL, Probe, refusal

Probes = Callable[..., Probe]


@pytest.mark.parametrize("shape", [(1, 8, 8, 3), (1, 3, 8, 8)])
@pytest.mark.parametrize("flags", [(), ("--fit", "letterbox", "--rotate", 90), ("--fit", "crop")])
def test_a_mask_lies_where_its_pixels_came_from(
    ferrule: Ferrule, probe: Probes, tmp_path: Path, shape: tuple[int, ...], flags: tuple[str, ...]
) -> None:
    # To a model that returns its input, a pixel's class is its brightest channel.
    truth = np.random.default_rng(0).integers(0, 3, (4, 8)).repeat(4, 0).repeat(4, 1)
    pixels = (np.eye(3)[truth] * 200).astype(np.uint8)
    Image.fromarray(pixels).save(photo := tmp_path / "photo.png")
    (labels := tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")
    args = (photo, "--resize", "nearest", "--labels", labels, "--mask", tmp_path / "mask.png")
    mask = ferrule.json("run", probe(np.uint8, shape).model(), *args, *flags)["mask"]

    if "crop" in flags:
        truth[:, :8] = truth[:, 24:] = 0
    expected = pixels.astype(int)
    for entry in mask["classes"]:
        assert entry["label"] == ("red", "green", "blue")[entry["index"]]
        if entry["index"] > 0:
            where = truth == entry["index"]
            expected[where] = (expected[where] + ImageColor.getrgb(entry["color"])) // 2
    assert len({entry["color"] for entry in mask["classes"]}) == 3
    with Image.open(mask["file"]) as drawn:
        assert_array_equal(drawn, expected)


def test_deeplab_finds_the_cat(ferrule: Ferrule, corpus: Path, tmp_path: Path) -> None:
    model, photo = corpus / "deeplab_v3_257_float32/model.tflite", corpus / "images/cat.jpg"
    mask = ferrule.json("run", model, photo, "--range=-1:1", "--mask", tmp_path / "m.png")["mask"]
    with Image.open(photo) as image, Image.open(mask["file"]) as drawn:
        assert drawn.size == image.size
        bilinear = Image.Resampling.BILINEAR
        pixels = image.resize((257, image.height), bilinear).resize((257, 257), bilinear)
    oracle = Oracle()
    (scores,) = oracle.run(model.read_bytes(), [np.float32(np.asarray(pixels) / 127.5 - 1)[None]])
    oracle.close()
    shares = {entry["index"]: entry["share"] for entry in mask["classes"]}
    cat = 8
    assert shares[cat] > 0.2
    assert shares[cat] == pytest.approx(np.mean(scores.argmax(-1) == cat), abs=1e-4)


def test_masks_that_cannot_be_drawn(ferrule: Ferrule, probe: Probes, tmp_path: Path) -> None:
    flags = ("--mask", tmp_path / "mask.png")
    assert "photo" in probe(np.uint8, (1, 8, 8, 3)).refusal("zeros", *flags)
    assert "not [1, 10]" in refusal(
        ferrule, "run", EXAMPLE_MODEL, EXAMPLE / "images/bag.png", *flags
    )
    assert not (tmp_path / "mask.png").exists()


def top_scores(ferrule: Ferrule, *args: object) -> list[float]:
    return [entry["score"] for entry in ferrule.json("run", *args)["outputs"][0]["top"]]


def test_probabilities(ferrule: Ferrule, probe: Probes, tmp_path: Path) -> None:
    powers = np.exp([2.0, 1, 0])
    args = ("ramp:1000:1003", "--probabilities")
    assert_allclose(
        top_scores(ferrule, probe(np.float32, (1, 3)).model(), *args),
        powers / powers.sum(),
        rtol=1e-6,
    )
    one_logit = probe(np.int32, (1, 1)).model()
    assert top_scores(ferrule, one_logit, "zeros", "--probabilities") == [0.5]
    assert "0.5" in ferrule.succeed("run", one_logit, "zeros", "--probabilities")
    assert "--probabilities needs" in probe(np.float32, (1, 2, 2)).refusal(*args)

    writer = ModelWriter()
    writer.output(writer.op("LOGISTIC", [writer.input(np.float32, (1, 3))]))
    sigmoid = writer.save(tmp_path / "sigmoid.tflite")
    for done in ((sigmoid, "ramp:0:3"), (EXAMPLE_MODEL, EXAMPLE / "images/dress.png")):
        assert top_scores(ferrule, *done, "--probabilities") == top_scores(
            ferrule, *done, "--top", 5
        )


def test_several_photos(ferrule: Ferrule, tmp_path: Path) -> None:
    photos = [EXAMPLE / f"images/{name}.png" for name in ("bag", "dress", "sneaker")]
    runs = ferrule.json("run", EXAMPLE_MODEL, *photos, "--output", tmp_path)["runs"]
    assert [run["input"] for run in runs] == list(map(str, photos))
    assert [run["outputs"][0]["top"][0]["label"] for run in runs] == ["Bag", "Dress", "Sneaker"]
    assert np.load(tmp_path / "output_0.npy").argmax(axis=-1).tolist() == [[8], [3], [7]]
    lines = ferrule.succeed("run", EXAMPLE_MODEL, *photos, "--top", 1).splitlines()
    assert lines[::3] == list(map(str, photos))
    assert "for one run" in refusal(
        ferrule, "run", EXAMPLE_MODEL, *photos, "--mask", tmp_path / "m"
    )

    result = ferrule.call("run", EXAMPLE_MODEL, photos[0], "absent.png", "--output", tmp_path)
    assert (result.returncode, "absent.png" in result.stderr) == (2, True)
    assert len(np.load(tmp_path / "output_0.npy")) == 3


def test_complex_values(ferrule: Ferrule, probe: Probes, tmp_path: Path) -> None:
    numbers, values = probe(np.complex64, (3,)), np.array([3 - 4j, 0.5j, 1], np.complex64)
    saved = numbers.read(values)
    assert (saved.dtype, saved.tolist()) == (values.dtype, values.tolist())
    args = ("run", numbers.model(), tmp_path / "array.npy")
    assert "range   0.5 to 5 in magnitude\n  values  3-4j, 0+0.5j, 1+0j\n" in ferrule.succeed(*args)
    assert ferrule.json(*args)["outputs"][0]["values"] == [[3, -4], [0, 0.5], [1, 0]]
    assert "--top needs" in numbers.refusal(values, "--top", 1)
    assert numbers.read(np.array([1.5, 2, 3])).tolist() == [1.5, 2, 3]
    assert "complex" in probe(np.float32, (3,)).refusal(values)


def test_shapes_that_only_the_run_tells(ferrule: Ferrule, tmp_path: Path) -> None:
    writer = ModelWriter()
    values, start, size = (
        writer.input(kind, (n,)) for kind, n in (("f4", 6), ("i4", 1), ("i4", 1))
    )
    piece = writer.op("SLICE", [values, start, size], TensorType(np.float32, (1,)))
    writer.output(writer.op("ADD", [piece, piece]))
    model, state = writer.save(tmp_path / "model.tflite"), tmp_path / "state"
    (labels := tmp_path / "labels.txt").write_text("a\nb\nc\n")
    inputs = ("ramp:0:6", "ramp:1:2", "ramp:3:4")

    report = ferrule.json("run", model, *inputs, "--fetch", 0, "--labels", labels)
    (output,), (fetched,) = report["outputs"], report["fetched"]
    assert (output["shape"], output["values"], output["top"][0]["label"]) == ([3], [2, 4, 6], "c")
    assert (fetched["shape"], fetched["values"]) == ([3], [1, 2, 3])
    assert "float32[0]" in ferrule.succeed("run", model, "zeros", "zeros", "zeros")

    ferrule.succeed("run", model, *inputs, "--to", 1, "--output", state)
    resume = ("run", model, "--from", 1, "--resume", state)
    assert ferrule.json(*resume)["outputs"][0]["values"] == [2, 4, 6]
    np.save(state / f"tensor_{piece}.npy", [5.0, 6.0])
    assert ferrule.json(*resume)["outputs"][0]["values"] == [10, 12]
