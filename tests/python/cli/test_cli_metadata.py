"""The normalisation and the labels inside a model file."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from formats.tflite.writer import ModelWriter, Quantization
from harness import Ferrule

from .metadata_writer import (
    AXIS_LABELS,
    VALUE_LABELS,
    VOCABULARY,
    labelled,
    metadata,
    normalized,
    save_with,
)
from .support import EXAMPLE, identity, refusal, result_of

PIXELS = np.arange(16 * 16 * 3).reshape(16, 16, 3).astype(np.uint8)
SHAPE = (1, *PIXELS.shape)
ENGLISH = labelled(("en.txt", AXIS_LABELS, "en"))


@pytest.fixture
def photo(tmp_path: Path) -> Path:
    Image.fromarray(PIXELS).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def ranked_labels(ferrule: Ferrule, model: Path, *args: object) -> list[str | None]:
    return [entry["label"] for entry in ferrule.json("run", model, *args)["outputs"][0]["top"]]


def test_the_cat_needs_no_flags(ferrule: Ferrule, corpus: Path) -> None:
    model = corpus / "mobilenet_v2_224_uint8/model.tflite"
    assert (
        "Egyptian cat" in ferrule.succeed("run", model, corpus / "images/cat.jpg").splitlines()[1]
    )


def test_every_corpus_model_with_labels_has_them_read(ferrule: Ferrule, corpus: Path) -> None:
    models = [path for path in corpus.glob("*/model.tflite") if zipfile.is_zipfile(path)]
    assert len(models) == 3
    for model in models:
        with zipfile.ZipFile(model) as archive:
            lines = archive.read("imagenet_labels.txt").decode().splitlines()
        top = ferrule.json("run", model, corpus / "images/bird.jpg", "--top", 2000)["outputs"][0]
        assert top["top"][0]["label"] == "chickadee"
        assert {entry["index"]: entry["label"] for entry in top["top"]} == dict(enumerate(lines))


@pytest.mark.parametrize("kind", ["int8", "float32"])
def test_the_examples_need_no_flags_on_any_path(
    ferrule: Ferrule, tmp_path: Path, kind: str
) -> None:
    (folder := tmp_path / "Mes modèles 模型").mkdir()
    model = Path(shutil.copy(EXAMPLE / f"resnet_{kind}.tflite", folder / "réseau 1.tflite"))
    image = shutil.copy(EXAMPLE / "images/ankle_boot.png", folder / "bottine d'été.png")
    assert ranked_labels(ferrule, model, image)[0] == "Ankle boot"
    assert_array_equal(
        result_of(ferrule, model, image), result_of(ferrule, model, image, "--range=0:1")
    )
    for command in (("bench", "--runs", 1), ("diff",)):
        ferrule.succeed(*command, model, image)


@pytest.mark.parametrize(("mean", "std"), [([127.5], [127.5]), ([1, 2, 3], [4]), ([0], [1, 2, 4])])
def test_normalisation(ferrule: Ferrule, photo: Path, mean: list[float], std: list[float]) -> None:
    described = metadata([normalized(mean, std)])
    expected = (PIXELS - np.array(mean)) / std
    model = save_with(identity(np.float32, SHAPE), photo.with_name("a.tflite"), described)
    assert_allclose(result_of(ferrule, model, photo)[0], expected, rtol=1e-7)
    assert_array_equal(result_of(ferrule, model, photo, "--range=0:255")[0], PIXELS)
    model = save_with(identity(np.float32, (1, 3, 16, 16)), model, described)
    assert_allclose(result_of(ferrule, model, photo)[0], expected.transpose(2, 0, 1), rtol=1e-7)


@pytest.mark.parametrize(
    ("dtype", "quantization", "expected"),
    [
        (np.uint8, Quantization(1 / 128, 128), PIXELS),
        (np.int8, Quantization(1 / 127.5, -1), PIXELS - 128.0),
        (np.uint8, None, PIXELS),
        (np.int8, Quantization(1 / 50, 3), np.round((PIXELS / 127.5 - 1) * 50) + 3),
    ],
)
def test_normalisation_of_8_bit_inputs(
    ferrule: Ferrule,
    photo: Path,
    dtype: type,
    quantization: Quantization | None,
    expected: np.ndarray,
) -> None:
    writer, described = (
        identity(dtype, SHAPE, quantization),
        metadata([normalized([127.5], [127.5])]),
    )
    model = save_with(writer, photo.with_name("a.tflite"), described)
    assert_array_equal(result_of(ferrule, model, photo)[0], expected)


def test_locales(ferrule: Ferrule, tmp_path: Path) -> None:
    files = {
        "words": "?",
        "en": "\ufeffcat\r\ndog",
        "br": "gato\ncão\n",
        "pt": "g\nc",
        "ja": "猫\n犬",
    }
    output = labelled(
        ("words", VOCABULARY, "fr"),
        ("en", AXIS_LABELS, "en"),
        ("br", AXIS_LABELS, "pt-BR"),
        ("pt", AXIS_LABELS, "pt-PT"),
        ("ja", AXIS_LABELS, "ja"),
    )
    model = save_with(identity(np.float32, (1, 2)), tmp_path / "m", metadata([], [output]), files)
    assert ranked_labels(ferrule, model, "zeros") == ["cat", "dog"]
    for locale, first in (("ja", "猫"), ("pt_pt", "g"), ("pt", "gato"), ("en-GB", "cat")):
        assert ranked_labels(ferrule, model, "zeros", "--locale", locale)[0] == first
    assert '"pt-br", "pt-pt", "ja"' in refusal(ferrule, "run", model, "zeros", "--locale", "fr")
    (tmp_path / "own.txt").write_text("a\nb\n")
    assert ranked_labels(ferrule, model, "zeros", "--labels", tmp_path / "own.txt") == ["a", "b"]


def test_each_output_has_its_own_labels(ferrule: Ferrule, tmp_path: Path) -> None:
    writer = ModelWriter()
    x = writer.input(np.float32, (1, 2))
    results = [writer.op("RELU", [x]) for _ in range(4)]
    writer.output(*reversed(results))
    kinds = (("a", AXIS_LABELS), ("b", AXIS_LABELS), ("a", VALUE_LABELS), ("long", AXIS_LABELS))
    described = metadata([], [labelled((name, kind, "")) for name, kind in kinds])
    files = {"a": "a0\na1", "b": "b0\nb1", "long": "1\n2\n3"}
    args = ("run", save_with(writer, tmp_path / "m", described, files), "zeros")
    outputs = ferrule.json(*args)["outputs"]
    assert [output.get("top", [{}])[0].get("label") for output in outputs] == [
        "a0",
        "b0",
        None,
        None,
    ]
    assert "3 labels are not used" in ferrule.call(*args).stderr


@pytest.mark.parametrize(
    "buffer",
    [
        b"",
        b"not a FlatBuffer at all",
        metadata([normalized([0], [1])])[:-8],
        metadata([normalized([0], [1])] * 2),
        metadata([normalized([0], [0])]),
        metadata([normalized([], [1])]),
        metadata([normalized([np.nan], [1])]),
        metadata([normalized([1, 2], [1, 2, 3])]),
    ],
    ids=range(8),
)
def test_damaged_normalisation_matters_only_to_images(
    ferrule: Ferrule, photo: Path, buffer: bytes
) -> None:
    model = save_with(identity(np.float32, SHAPE), photo.with_name("a.tflite"), buffer)
    for args in (("zeros",), (photo, "--range=0:1")):
        result = ferrule.call("run", model, *args)
        assert (result.returncode, result.stderr) == (0, "")
    message = refusal(ferrule, "run", model, photo)
    assert "metadata is damaged" in message
    assert "--range" in message


@pytest.mark.parametrize("damage", ["no archive", "no member", "cut", "checksum", "huge"])
def test_damaged_labels_leave_the_scores(ferrule: Ferrule, tmp_path: Path, damage: str) -> None:
    files = {"no archive": {}, "no member": {"de.txt": "a"}, "huge": {"en.txt": "a" * 17_000_000}}
    members = files.get(damage, {"en.txt": "cat\ndog\n"})
    model = save_with(
        identity(np.float32, (1, 2)), tmp_path / "m", metadata([], [ENGLISH]), members
    )
    content = bytearray(model.read_bytes())
    if damage == "cut":
        del content[-30:]
    if damage == "checksum":
        content[content.rindex(b"PK\1\2") + 16] ^= 1
    model.write_bytes(content)

    result = ferrule.call("run", model, "ramp:3:5")
    assert result.returncode == 0
    assert "values  3, 4" in result.stdout
    assert 'labels, "en.txt", cannot be read' in result.stderr
    assert "metadata is damaged" in refusal(ferrule, "run", model, "zeros", "--locale", "en")
    (tmp_path / "own.txt").write_text("a\nb\n")
    assert ferrule.call("run", model, "zeros", "--labels", tmp_path / "own.txt").stderr == ""
