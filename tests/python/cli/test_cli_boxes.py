"""Detectors. The small models here ignore the photo, and return boxes that are known."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageColor

import ferrule as package
from ferrule import processing
from formats.onnx.models import parse
from formats.tflite.litert import Oracle
from harness import Ferrule

from .support import EXAMPLE_MODEL, refusal, result_of

ULTRALYTICS = {"task": "detect", "imgsz": "[64, 64]", "names": "{0: 'cat', 1: \"dog's bed\"}"}
CELLS = 8 * 8 + 4 * 4 + 2 * 2
PIXELS = np.random.default_rng(0).integers(0, 256, (64, 128, 3), np.uint8)

# Left, top, right, bottom, score and class. The 128x64 photo lies from y = 16 to 48, at half size.
CANDIDATES = np.array(
    [
        [10, 20, 30, 40, 0.8, 0],
        [11, 20, 31, 40, 0.7, 0],  # Its intersection over union with the first is 0.9.
        [11, 20, 31, 40, 0.6, 1],
        [50, 10, 70, 30, 0.9, 1],  # Past two edges of the photo.
        [40, 30, 50, 40, 0.2, 0],
        [10, 0, 30, 10, 0.5, 0],  # On a bar.
    ]
)
EXPECTED = [
    ("dog's bed", 0.9, [100, 0, 128, 28]),
    ("cat", 0.8, [20, 8, 60, 48]),
    ("dog's bed", 0.6, [22, 8, 62, 48]),
]


@pytest.fixture
def photo(tmp_path: Path) -> Path:
    Image.fromarray(PIXELS).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def save_detector(folder: Path, outputs: list[np.ndarray], properties: Mapping[str, str]) -> Path:
    results = ", ".join(f"float{list(value.shape)} y{i}" for i, value in enumerate(outputs))
    body = " ".join(f"y{i} = Identity(w{i})" for i in range(len(outputs)))
    weights = {f"w{i}": np.float32(value) for i, value in enumerate(outputs)}
    model = parse(f"g (float[1, 3, 64, 64] x) => ({results}) {{ {body} }}", weights=weights)
    onnx.helper.set_model_props(model, dict(properties))
    onnx.save(model, folder / "detector.onnx")
    return folder / "detector.onnx"


def yolo_outputs(layout: str) -> list[np.ndarray]:
    corners, scores = (
        CANDIDATES[:, :4],
        np.eye(2)[CANDIDATES[:, 5].astype(int)] * CANDIDATES[:, 4:5],
    )
    boxes = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
    further = np.full((len(boxes), 3), 33)

    def padded(count: int, *columns: np.ndarray) -> np.ndarray:
        return np.pad(np.hstack(columns), ((0, count - len(columns[0])), (0, 0)))

    return {
        "v8": [padded(CELLS, boxes, scores).T[None]],
        "v8 in fractions": [padded(CELLS, boxes / 64, scores).T[None]],
        "v8 with masks": [padded(CELLS, boxes, scores, further).T[None], np.zeros((1, 3, 16, 16))],
        "v5": [padded(3 * CELLS, boxes, np.full((len(boxes), 1), 0.9), scores / 0.9)[None]],
        "pose": [padded(CELLS, boxes, scores, further).T[None]],
        "other grids": [padded(10, boxes, scores).T[None]],
        "end to end": [padded(300, np.delete(CANDIDATES, 1, axis=0))[None]],
    }[layout]


def assert_boxes(found: list[dict], expected: list[tuple]) -> None:
    assert [box["label"] for box in found] == [label for label, _, _ in expected]
    assert_allclose([box["score"] for box in found], [score for _, score, _ in expected], rtol=1e-6)
    assert_allclose([box["box"] for box in found], [box for _, _, box in expected], atol=1e-4)


@pytest.mark.parametrize(
    "layout", ["v8", "v8 in fractions", "v8 with masks", "v5", "pose", "other grids", "end to end"]
)
def test_yolo_needs_no_flags(ferrule: Ferrule, photo: Path, layout: str) -> None:
    stated = {
        "v5": {"stride": "32", "names": "['cat', \"dog's bed\"]"},
        "pose": ULTRALYTICS | {"task": "pose"},
    }
    model = save_detector(photo.parent, yolo_outputs(layout), stated.get(layout, ULTRALYTICS))
    assert_boxes(ferrule.json("run", model, photo)["boxes"], EXPECTED)
    program = package.load(model).compile()
    found = processing.detect(program, photo)
    assert_boxes([vars(box) for box in found], EXPECTED)
    array, mapping = processing.prepare_image(photo, program)
    assert processing.find_boxes(program, program(array), mapping) == found


@pytest.mark.parametrize("layout", ["v8", "v8 with masks", "v5", "other grids", "end to end"])
def test_yolo_without_metadata(ferrule: Ferrule, photo: Path, layout: str) -> None:
    model = save_detector(photo.parent, yolo_outputs(layout), {})
    (labels := photo.with_name("labels.txt")).write_text("cat\ndog's bed\n")
    args = ("run", model, photo, "--range=0:1", "--fit", "letterbox")
    assert ("boxes" in ferrule.json(*args)) == layout.startswith("v")
    assert_boxes(ferrule.json(*args, "--labels", labels, "--threshold", 0.25)["boxes"], EXPECTED)
    labels.write_text("cat\n")
    assert "1 labels" in refusal(ferrule, *args, "--labels", labels)


def test_threshold_and_overlap(ferrule: Ferrule, photo: Path) -> None:
    model = save_detector(photo.parent, yolo_outputs("v8"), ULTRALYTICS)
    for flags, scores in (
        (("--threshold", 0.85), [0.9]),
        (("--threshold", 0.1), [0.9, 0.8, 0.6, 0.2]),
        (("--overlap", 0.95), [0.9, 0.8, 0.7, 0.6]),
    ):
        boxes = ferrule.json("run", model, photo, *flags)["boxes"]
        assert [box["score"] for box in boxes] == pytest.approx(scores)
    last = ferrule.succeed("run", model, photo, "--threshold", 0.85).splitlines()[-1]
    assert last.split() == ["0.900", "100", "0", "128", "28", "dog's", "bed", "(class", "1)"]


def test_a_drawing_does_not_replace_the_photo(ferrule: Ferrule, photo: Path) -> None:
    model, before = save_detector(photo.parent, yolo_outputs("v8"), ULTRALYTICS), photo.read_bytes()
    result = ferrule.call("run", model, photo, "--boxes", photo.name, cwd=photo.parent)
    assert (result.returncode, photo.read_bytes()) == (2, before)
    assert "would replace the input" in result.stderr


def test_boxes_are_drawn(ferrule: Ferrule, photo: Path) -> None:
    model, path = (
        save_detector(photo.parent, yolo_outputs("v8"), ULTRALYTICS),
        photo.with_name("b.png"),
    )
    boxes = ferrule.json("run", model, photo, "--boxes", path)["boxes"]
    expected = PIXELS.copy()
    for box in reversed(boxes):
        left, top, right, bottom = map(round, box["box"])
        colour = ImageColor.getrgb(box["color"])
        expected[[top, bottom - 1], left:right] = expected[top:bottom, [left, right - 1]] = colour
    assert boxes[0]["color"] != boxes[1]["color"]
    with Image.open(path) as drawn:
        assert_array_equal(drawn, expected)
    found = processing.detect(package.load(model).compile(), photo)
    assert_array_equal(processing.draw_boxes(photo, found), expected)


def test_what_is_not_a_list_of_boxes(ferrule: Ferrule, photo: Path) -> None:
    flags = ("--range=0:1", "--boxes", photo.with_name("b.png"))
    assert "[1, 10], which is not" in refusal(ferrule, "run", EXAMPLE_MODEL, photo, *flags)
    for properties in ({}, ULTRALYTICS | {"task": "obb"}):
        model = save_detector(photo.parent, yolo_outputs("pose"), properties)
        assert "boxes" not in ferrule.json("run", model, photo, "--range=0:1")
        assert "upright boxes" in refusal(ferrule, "run", model, photo, *flags)
    assert "give one" in refusal(ferrule, "run", model, "zeros", *flags)


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_ultralytics_says_how_a_photo_is_prepared(ferrule: Ferrule, photo: Path, task: str) -> None:
    model = parse("g (float[N, 3, H, W] x) => (float[N, 3, H, W] y) { y = Identity(x) }")
    onnx.helper.set_model_props(model, ULTRALYTICS | {"task": task})
    onnx.save(model, path := photo.with_name("model.onnx"))
    halved = Image.fromarray(PIXELS).resize((64, 32), Image.Resampling.BILINEAR)
    boxed = np.pad(halved, ((16, 16), (0, 0), (0, 0)), constant_values=114)
    expected = boxed if task == "detect" else PIXELS[:, 32:96]
    assert_allclose(
        result_of(ferrule, path, photo)[0], expected.transpose(2, 0, 1) / 255, atol=1e-7
    )


@pytest.mark.parametrize("order", ["bcsn", "sbnc", "nscb"])
def test_ssd_outputs_in_any_order(ferrule: Ferrule, photo: Path, order: str) -> None:
    parts = {
        "b": [[[0.25, 0.5, 0.75, 1.25], [0, 0, 1, 1], [0, 0, 1, 1]]],
        "c": [[1, 0, 0]],
        "s": [[0.75, 0.4, 0.9]],
        "n": [2],
    }
    model = save_detector(photo.parent, [np.array(parts[letter]) for letter in order], {})
    assert_boxes(
        ferrule.json("run", model, photo, "--range=0:1")["boxes"], [(None, 0.75, [64, 16, 128, 48])]
    )


def test_ssd_finds_the_cat(ferrule: Ferrule, corpus: Path, tmp_path: Path) -> None:
    model, photo = corpus / "ssd_mobilenet_v1_uint8/model.tflite", corpus / "images/cat.jpg"
    with Image.open(photo) as image:
        bilinear, size = Image.Resampling.BILINEAR, image.size
        pixels = image.resize((300, image.height), bilinear).resize((300, 300), bilinear)
    oracle = Oracle()
    boxes, classes, scores, _ = oracle.run(model.read_bytes(), [np.asarray(pixels)[None]])
    oracle.close()
    assert classes[0, 0] == 16
    expected = [("cat", scores[0, 0], boxes[0, 0, [1, 0, 3, 2]].clip(0, 1) * (*size, *size))]

    # The model numbers COCO's 90 classes from 0, and label maps number them from 1.
    names, labels = ["cat" if i == 16 else f"other{i}" for i in range(90)], tmp_path / "labels.txt"
    for lines in (names, ["???", *names], [f"{i} {name}" for i, name in enumerate(names, 1)]):
        labels.write_text("\n".join(lines))
        assert_boxes(ferrule.json("run", model, photo, "--labels", labels)["boxes"], expected)
    labels.write_text("\n".join(names[:80]))
    assert "80 labels, and the detector has 90" in refusal(
        ferrule, "run", model, photo, "--labels", labels
    )
