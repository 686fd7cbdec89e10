"""Folders and lists of samples, and the names of nodes in each kind of report."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from diff_support import EXAMPLE, FLOAT_MODEL, INT8_MODEL, diff
from onnx_twins import detector, named, pictures, quantize, save, save_sample

import ferrule as api
from formats.onnx.models import parse
from harness import Ferrule


def sums(operator: str) -> onnx.ModelProto:
    """With Abs or with Relu, which agree while a - b is positive."""
    text = f"g (float[N] a, float[N] b) => (float[N] y) {{ c = Sub(a, b) y = {operator}(c) }}"
    return named(parse(text))


SAMPLES = [
    {"b": np.float32([1, 2]), "a": np.float32([3, 4])},
    {"b": np.float32([1, 1, 9]), "a": np.float32([2, 2, 2])},
    {"b": np.float32([0]), "a": np.float32([5])},
]


@pytest.fixture
def pair(tmp_path: Path) -> tuple[object, ...]:
    onnx.save(sums("Relu"), tmp_path / "twin.onnx")
    return save(sums("Abs"), tmp_path), "--candidate", tmp_path / "twin.onnx"


def test_one_bad_sample_fails_a_folder(
    ferrule: Ferrule, tmp_path: Path, pair: tuple[object, ...]
) -> None:
    folder = tmp_path / "samples"
    paths = [save_sample(s, folder / f"class {i}/sample") for i, s in enumerate(SAMPLES)]
    (folder / "labels.txt").write_text("cat\n")
    (folder / ".DS_Store").write_bytes(b"\0")
    report = diff(ferrule, *pair, folder, "--reduce", tmp_path / "bug")
    assert (report["first_bad_op"], report["failing_sample"]) == (1, str(paths[1]))
    assert report["ops"][1]["isolated_error"] == 7
    assert str(paths[1]) in report["verdict"]
    assert np.load(tmp_path / "bug/input_0.npy").tolist() == [1, 1, -7]
    paths[1].unlink()
    assert "1 trial of 2 samples" in diff(ferrule, *pair, folder)["verdict"]


def test_folders_for_two_inputs_pair_up_by_name(
    ferrule: Ferrule, tmp_path: Path, pair: tuple[object, ...]
) -> None:
    for name in "ab":
        (tmp_path / name).mkdir()
        for i, sample in enumerate(SAMPLES):
            np.save(tmp_path / name / f"{i}.npy", sample[name])
    folders = f"b={tmp_path / 'b'}", f"a={tmp_path / 'a'}"
    assert diff(ferrule, *pair, *folders)["ops"][1]["isolated_error"] == 7
    (tmp_path / "a/1.npy").unlink()
    assert '1.npy" has no file of the same name' in ferrule.call("diff", *pair, *folders).stderr


def test_a_folder_without_usable_samples_is_refused(ferrule: Ferrule, tmp_path: Path) -> None:
    assert "holds no samples" in ferrule.call("diff", FLOAT_MODEL, tmp_path).stderr
    (tmp_path / "photo.xyz").write_text("?")
    result = ferrule.call("diff", FLOAT_MODEL, tmp_path)
    assert result.returncode > 1
    assert "photo.xyz" in result.stderr


def test_a_folder_of_photos_gives_the_worst_of_each(ferrule: Ferrule) -> None:
    def errors(source: Path) -> list[float]:
        report = diff(ferrule, FLOAT_MODEL, source, "--range=0:1", "--candidate", INT8_MODEL)
        assert report["ok"], report["verdict"]
        return [op["quantization"]["output_error"] for op in report["ops"]]

    each = [errors(photo) for photo in (EXAMPLE / "images").glob("*.png")]
    assert len(each) > 1
    assert errors(EXAMPLE / "images") == np.max(each, axis=0).tolist()


def test_a_list_of_samples_in_python() -> None:
    model, twin = (sums(operator).SerializeToString() for operator in ("Abs", "Relu"))
    report = api.diff(model, samples=SAMPLES, candidate=twin)
    assert (report.first_bad_op, report.failing_sample) == (1, 1)
    assert api.diff(model, samples=SAMPLES[::2], candidate=twin).ok
    assert api.diff(model, samples=SAMPLES).ok
    for options in ({"samples": []}, {"samples": SAMPLES, "inputs": SAMPLES[0]}):
        with pytest.raises(api.InvalidArgumentError):
            api.diff(model, **options)


def test_every_report_shows_names_as_text(ferrule: Ferrule, tmp_path: Path) -> None:
    name, shown = '<b>"join"\x1b', r"<b>\"join\"\x1b"
    graph = detector()
    graph.graph.node[-1].name = name
    model = save(graph, tmp_path)
    twin, sample = quantize(model, pictures(2)), save_sample(pictures(1)[0], tmp_path / "x")
    arguments = model, sample, "--candidate", twin

    assert diff(ferrule, *arguments)["ops"][-1]["name"] == name
    report = api.diff(model, samples=pictures(2), candidate=twin)
    assert (report.ops[-1].name, report.nodes_to_exclude) == (name, [name])
    text = ferrule.call("diff", *arguments, "--html", tmp_path / "report.html").stdout
    assert text.count("/class_map  ") == 2
    assert text.endswith(f'nodes_to_exclude=["{shown}"]\n')
    page = (tmp_path / "report.html").read_text()
    assert "/class_map" in page
    assert "<b>" not in page
    assert "\x1b" not in text + page
