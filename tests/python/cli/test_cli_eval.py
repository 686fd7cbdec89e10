"""`ferrule eval`. To a model that returns its input, a sample is its own scores."""

import json
import os
import pty
import shutil
import subprocess
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from formats.onnx.models import parse
from formats.tflite.litert import Oracle
from formats.tflite.writer import Quantization
from harness import Ferrule

from .media import running_sum
from .support import EXAMPLE, EXAMPLE_MODEL, Probe, identity, refusal

Probes = Callable[..., Probe]

# Class 7 is best and class 0 worst.
RISING = np.arange(8, dtype=np.float32)


@pytest.fixture(scope="module")
def oracle() -> Iterator[Oracle]:
    started = Oracle()
    yield started
    started.close()


@pytest.fixture
def model(probe: Probes) -> Path:
    return probe(np.float32, (1, 8)).model()


def save_arrays(folder: Path, samples: object, labels: object) -> Path:
    np.save(folder / "samples.npy", samples)
    np.save(folder / "labels.npy", labels)
    return folder


def save_folders(folder: Path, best_classes: dict[str, int]) -> Path:
    for name, best in best_classes.items():
        (folder / name).mkdir(parents=True)
        np.save(folder / name / "sample.npy", np.eye(8)[best])
    return folder


def correct(ferrule: Ferrule, *args: object) -> tuple[int, int]:
    (result,) = ferrule.json("eval", *args)["results"]
    return result["top1_correct"], result["top5_correct"]


@pytest.mark.parametrize(
    ("name", "data", "flag", "convert", "percent"),
    [
        ("resnet8_float32", "cifar10", "--real-values", np.float32, 88),
        ("resnet8_int8", "cifar10", "--real-values", lambda x: np.int8(x - 128.0), 88),
        ("mnist_lstm_float32", "mnist", "--range=0:1", lambda x: np.float32(x / 255), 98),
    ],
)
def test_accuracy_is_litert_s(
    ferrule: Ferrule,
    corpus: Path,
    oracle: Oracle,
    name: str,
    data: str,
    flag: str,
    convert: Callable[[np.ndarray], np.ndarray],
    percent: int,
) -> None:
    model, folder = corpus / name / "model.tflite", corpus / "eval" / data
    samples, labels = np.load(folder / "samples.npy"), np.load(folder / "labels.npy")
    content = model.read_bytes()
    scores = np.concatenate([oracle.run(content, [convert(row[None])])[0] for row in samples])
    hits = np.argsort(-scores.astype(float), axis=1, kind="stable") == labels[:, None]
    assert hits[:, 0].sum() == percent
    assert correct(ferrule, model, folder, flag) == (percent, hits[:, :5].sum())


def test_the_report(ferrule: Ferrule, model: Path, tmp_path: Path) -> None:
    data = save_arrays(tmp_path, [RISING] * 4 + [RISING * np.nan], [7, 6, 3, 2, 7])
    args = ("eval", model, data, "--backend", "cpu,reference", "--threads", 1)
    report = ferrule.json(*args)
    assert (report["samples"], report["scored"]) == (5, 4)
    assert [entry["sample"] for entry in report["unreadable"]] == ["samples.npy[4]"]
    for backend, result in zip(("cpu", "reference"), report["results"], strict=True):
        assert (result["backend"], result["top1"], result["top5"]) == (backend, 0.25, 0.75)
        assert result["top1_changes"] == 0
        assert result["samples_per_second"] > 0
    text = ferrule.call(*args)
    assert text.stdout.splitlines()[0] == "5 samples: 4 scored, 1 unreadable"
    assert text.stdout.splitlines()[3].split()[:4] == ["reference", "1", "25.00%", "75.00%"]
    assert '"samples.npy[4]": 8 of its values are NaN' in text.stderr


@pytest.mark.parametrize("labels", [[7.0, 0.0], [[7], [0]], np.eye(8, dtype=bool)[[7, 0]]])
def test_forms_of_labels(ferrule: Ferrule, model: Path, tmp_path: Path, labels: object) -> None:
    assert correct(ferrule, model, save_arrays(tmp_path, [[RISING]] * 2, labels)) == (1, 1)


@pytest.mark.parametrize(
    ("samples", "labels", "words"),
    [
        ([RISING], [8], "classes are 0 to 7"),
        ([RISING], [-1], "classes are 0 to 7"),
        ([RISING], [0.5], "classes are 0 to 7"),
        ([RISING], [1, 2], "there are 1 samples"),
        ([RISING], [RISING], "not one 1 among zeros"),
        ([RISING[:5]], [1], "none of the 1 samples"),
        (np.zeros((0, 8)), [], "a row for each sample"),
    ],
)
def test_arrays_that_do_not_fit(
    ferrule: Ferrule, model: Path, tmp_path: Path, samples: object, labels: object, words: str
) -> None:
    assert words in refusal(ferrule, "eval", model, save_arrays(tmp_path, samples, labels))


@pytest.mark.parametrize("kind", ["int8", "float32"])
def test_photos_in_folders_or_in_an_array(ferrule: Ferrule, tmp_path: Path, kind: str) -> None:
    model, photos = EXAMPLE / f"resnet_{kind}.tflite", tmp_path / "mes vêtements"
    names = ("trouser", "dress", "sneaker", "bag", "ankle_boot")
    for name in names:
        (photos / name / "more").mkdir(parents=True)
        shutil.copy(EXAMPLE / f"images/{name}.png", photos / name / "more/é 1.png")
    shutil.copy(EXAMPLE / "images/bag.png", photos / "dress/misfiled.png")
    (photos / "bag/.DS_Store").write_text("hidden")
    (photos / "bag/cut.png").write_bytes((EXAMPLE / "images/bag.png").read_bytes()[:100])
    (photos / "bag/gone.png").symlink_to("nowhere")
    (photos / "bag/loop").symlink_to(photos)

    result = ferrule.call("eval", model, photos, "--json")
    report = json.loads(result.stdout)
    assert (report["samples"], report["scored"], report["results"][0]["top1_correct"]) == (9, 6, 5)
    unreadable = [entry["sample"] for entry in report["unreadable"]]
    assert unreadable == [str(photos / "bag" / name) for name in ("cut.png", "gone.png", "loop")]
    assert all(name in result.stderr for name in unreadable)

    pixels = [np.asarray(Image.open(EXAMPLE / f"images/{name}.png")) for name in names]
    assert correct(ferrule, model, save_arrays(tmp_path, pixels, [1, 3, 7, 8, 9])) == (5, 5)


def test_how_folders_name_their_classes(ferrule: Ferrule, model: Path, tmp_path: Path) -> None:
    (labels := tmp_path / "labels.txt").write_text(
        "T-shirt/top\ntabby, tabby cat\n猫\ncrane\ncrane\nBank\nbank\n1\n", encoding="utf-8"
    )
    named = {"t_shirt_top": 0, "Tabby cat": 1, "猫": 2, "4": 4, "bank": 6, "1": 7}
    assert correct(ferrule, model, save_folders(tmp_path / "a", named), "--labels", labels)[0] == 6
    assert correct(ferrule, model, save_folders(tmp_path / "b", {"07": 7, "2": 2}))[0] == 2
    in_order = save_folders(tmp_path / "c", {name: i for i, name in enumerate("Zabcdefg")})
    assert correct(ferrule, model, in_order)[0] == 8
    assert "sorted order" in ferrule.call("eval", model, in_order).stderr

    for index, (names, words) in enumerate(
        ((["crane"], "class 3 or 4"), (["dog"], "not named after a class"), (["2", "猫"], "both"))
    ):
        data = save_folders(tmp_path / f"bad{index}", dict.fromkeys(names, 0))
        assert words in refusal(ferrule, "eval", model, data, "--labels", labels)
    assert "not named after a class" in refusal(ferrule, "eval", model, tmp_path / "bad1")


@pytest.mark.parametrize(
    ("label", "folder"),
    [
        ("résumé", unicodedata.normalize("NFD", "résumé")),
        (unicodedata.normalize("NFD", "고양이"), "고양이"),
        ("Кот", "кот"),
        ("Straße", "STRASSE"),
        ("l\u2019été\u00a0chaud", "L'Été_chaud"),
        ("\uff34\uff36", "tv"),
        ("n01440764 tench, Tinca tinca", "n01440764"),
        ("7 cat", "7_cat"),
    ],
)
def test_folders_match_in_any_unicode_form(
    ferrule: Ferrule, model: Path, tmp_path: Path, label: str, folder: str
) -> None:
    prefix = {"n": "n0000000{} ", "7": "{} "}.get(label[0], "")
    names = [prefix.format(i) + name for i, name in enumerate(["resume", "код", *"abcde"])]
    (labels := tmp_path / "labels.txt").write_text("\n".join([*names, label]), encoding="utf-8")
    data = save_folders(tmp_path / "data", {folder: 7, "resume": 0})
    assert correct(ferrule, model, data, "--labels", labels)[0] == 2


@pytest.mark.parametrize("text", ["1,cat\n2,dog\n0,bird\n", "1 cat\n2 dog\n0 bird\n"])
def test_numbered_labels_give_a_perfect_model_its_due(
    ferrule: Ferrule, probe: Probes, tmp_path: Path, text: str
) -> None:
    (labels := tmp_path / "labels.csv").write_text(text)
    for best, name in enumerate(("bird", "cat", "dog")):
        (tmp_path / "data" / name).mkdir(parents=True)
        np.save(tmp_path / "data" / name / "sample.npy", np.eye(3)[best])
    model = probe(np.float32, (1, 3)).model()
    assert correct(ferrule, model, tmp_path / "data", "--labels", labels)[0] == 3


@pytest.mark.parametrize(
    "folders",
    [{"1": 0, "2": 1}, {"2": 1, "3": 2}, {"0": 0, "2": 2}, {"001_A+": 0, "A-": 1}],
    ids=str,
)
def test_numbered_folders_follow_labels_that_count_from_1(
    ferrule: Ferrule, probe: Probes, tmp_path: Path, folders: dict[str, int]
) -> None:
    (labels := tmp_path / "labels.csv").write_text("1,A+\n2,A-\n3,B\n")
    (tmp_path / "data/__MACOSX").mkdir(parents=True)
    for name, best in folders.items():
        (tmp_path / "data" / name).mkdir()
        np.save(tmp_path / "data" / name / "sample.npy", np.eye(3)[best])
    model = probe(np.float32, (1, 3)).model()
    assert correct(ferrule, model, tmp_path / "data", "--labels", labels)[0] == 2


def test_a_twin_is_scored_beside_the_model(ferrule: Ferrule, model: Path, tmp_path: Path) -> None:
    # In steps of 1, the twin cannot tell 0.6 from 0.9, and takes the first.
    twin = identity(np.int8, (1, 8), Quantization(1)).save(tmp_path / "twin.tflite")
    close = [0.6, 0.9, 0, 0, 0, 0, 0, 0]
    data = save_arrays(tmp_path, [RISING, RISING, RISING, close], [7, 7, 0, 1])
    args = ("eval", model, data, "--candidate", twin)
    results = ferrule.json(*args, "--backend", "cpu,reference")["results"]
    assert [(row["model"], row["top1"], row["agreement"]) for row in results] == (
        [(str(model), 0.75, 1)] * 2 + [(str(twin), 0.5, 0.75)] * 2
    )
    assert ferrule.succeed(*args).split()[-2:] == ["1", "75.00%"]
    identity(np.float32, (1, 9)).save(twin)
    assert "8 classes, and the candidate 1 and 9" in refusal(ferrule, *args)


def test_a_twin_without_metadata_gets_the_models(ferrule: Ferrule, tmp_path: Path) -> None:
    model, twin = EXAMPLE / "resnet_float32.tflite", tmp_path / "twin.tflite"
    twin.write_bytes(model.read_bytes().replace(b"TFLITE_METADATA", b"TFLITE_NOTHING_"))
    for name in ("bag", "dress", "sneaker"):
        (tmp_path / "data" / name).mkdir(parents=True)
        shutil.copy(EXAMPLE / f"images/{name}.png", tmp_path / "data" / name)
    for candidate in (twin, EXAMPLE_MODEL):
        results = ferrule.json("eval", model, tmp_path / "data", "--candidate", candidate)[
            "results"
        ]
        assert [row["top1"] for row in results] == [1, 1]


def test_several_inputs_with_free_axes(ferrule: Ferrule, tmp_path: Path) -> None:
    def save(name: str, inputs: str) -> Path:
        graph = f"""g ({inputs}) => (float[N, 8] scores) {{
            axes = Constant<value_ints = [1]>()
            masked = Mul(values, mask)  scores = ReduceSum<keepdims = 0>(masked, axes)
        }}"""
        onnx.save(parse(graph), tmp_path / name)
        return tmp_path / name

    model = save("a.onnx", "float[N, T, 8] values, float[N, T, 1] mask")
    twin = save("b.onnx", "float[N, T, 1] mask, float[N, T, 8] values")
    values, mask = np.eye(8)[[[1, 2], [3, 4], [5, 6]]], np.eye(2)[[0, 1, 1], :, None]
    (arrays := tmp_path / "arrays").mkdir()
    np.save(arrays / "labels.npy", [1, 4, 5])
    for named, unnamed in (({"mask": mask, "values": values}, ()), ({}, (values, mask))):
        np.savez(arrays / "samples.npz", *unnamed, **named)
        results = ferrule.json("eval", model, arrays, "--candidate", twin)["results"]
        assert [row["top1_correct"] for row in results] == [2, 2]
    np.savez(arrays / "samples.npz", mask=mask[:2], values=values)
    assert "3 and 2 rows" in refusal(ferrule, "eval", model, arrays)
    np.savez(arrays / "samples.npz", values=values)
    assert 'no array named "mask"' in refusal(ferrule, "eval", model, arrays)

    for best, length in ((1, 1), (6, 3)):
        (folder := tmp_path / "folders" / str(best)).mkdir(parents=True)
        np.savez(folder / "a.npz", values=np.eye(8)[[best] * length], mask=np.ones((length, 1)))
    assert correct(ferrule, model, tmp_path / "folders")[0] == 2
    assert "an array for each input" in refusal(
        ferrule, "eval", model, save_folders(tmp_path / "npy", {"1": 1})
    )


def test_each_sample_starts_from_the_first_state(ferrule: Ferrule, tmp_path: Path) -> None:
    data = save_arrays(tmp_path, [100 * RISING, -RISING], [7, 0])
    assert correct(ferrule, running_sum(8).save(tmp_path / "sum.tflite"), data) == (2, 2)


def test_what_cannot_be_evaluated(ferrule: Ferrule, probe: Probes, tmp_path: Path) -> None:
    assert "No such file" in refusal(ferrule, "eval", EXAMPLE_MODEL, tmp_path / "absent")
    assert "holds no samples" in refusal(ferrule, "eval", EXAMPLE_MODEL, EXAMPLE / "images")
    data = save_arrays(tmp_path, [RISING], [0])
    assert "two or more classes" in refusal(
        ferrule, "eval", probe(np.float32, (1, 1)).model(), data
    )
    assert "for pixels" in refusal(ferrule, "eval", EXAMPLE_MODEL, data, "--range=0:1")


def test_the_progress_bar_is_for_terminals(ferrule: Ferrule, model: Path, tmp_path: Path) -> None:
    args = ["eval", model, save_arrays(tmp_path, [RISING] * 2, [7, 7])]
    assert ferrule.call(*args).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([ferrule.path, *args], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"[###############               ] 1/2" in shown
