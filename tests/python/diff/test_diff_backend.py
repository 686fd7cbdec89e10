"""`ferrule diff` against Ferrule's own backends, and its check of the inputs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from diff_support import FLOAT_MODEL, INT8_MODEL, diff, with_status

from formats.onnx.models import parse
from formats.tflite.writer import ModelWriter
from harness import CORE_MODELS, Ferrule

SMALL_MODELS = (
    "anomaly_autoencoder_int8",
    "blazeface_fp16",
    "dtln_stage1_float32",
    "face_landmark_fp16",
    "kws_dscnn_int8",
    "mobilenet_v1_025_224_float32",
    "resnet8_float32",
    "resnet8_int8",
    "vww_mobilenet_int8",
)

# A child's peak memory starts at its parent's, so this small program stands between it and pytest.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


@pytest.mark.parametrize(
    ("name", "trials"),
    [
        *((name, 2) for name in SMALL_MODELS),
        *(pytest.param(name, 20, marks=pytest.mark.full(target="tools")) for name in CORE_MODELS),
    ],
)
def test_cpu_raises_no_alarm(ferrule: Ferrule, corpus: Path, name: str, trials: int) -> None:
    report = diff(ferrule, corpus / name / "model.tflite", "--trials", trials)
    assert (report["ok"], report["cause"], report["first_bad_op"]) == (True, None, None), report[
        "verdict"
    ]
    assert with_status(report, "ok")


def test_every_instruction_set_passes(ferrule: Ferrule, isas: list[str]) -> None:
    for isa in isas:
        for model in (FLOAT_MODEL, INT8_MODEL):
            report = diff(ferrule, model, "--isa", isa, "--threads", 2)
            assert report["ok"], report["verdict"]
            assert f"({isa}, 2 threads)" in report["verdict"]


def test_the_report_lists_every_operator(ferrule: Ferrule) -> None:
    report = diff(ferrule, INT8_MODEL)
    assert [op["index"] for op in report["ops"]] == list(range(15))
    assert [op["type"] for op in report["ops"]][-3:] == ["MEAN", "FULLY_CONNECTED", "SOFTMAX"]
    assert {(op["isolated_error"], op["cumulative_error"]) for op in report["ops"]} == {(0, 0)}
    assert ferrule.succeed("diff", INT8_MODEL).endswith(report["verdict"] + "\n")


def test_the_reference_as_candidate_says_how_little_that_shows(ferrule: Ferrule) -> None:
    report = diff(ferrule, FLOAT_MODEL, "--backend", "reference")
    assert report["ok"]
    assert "checks only its memory plan" in report["verdict"]


def test_deeplab_is_quick_and_holds_only_live_tensors(ferrule: Ferrule, corpus: Path) -> None:
    model = corpus / "deeplab_v3_257_float32/model.tflite"
    command = [sys.executable, "-c", MEASURE, ferrule.path, "diff", model, "--threads", "1"]
    seconds, peak_kib = map(float, subprocess.check_output(command).split()[-2:])
    assert seconds < 15
    # One side's tensors alone add up to 54 MiB.
    assert peak_kib < 48 * 1024


def test_swapped_bytes_are_blamed_on_the_input(
    ferrule: Ferrule, corpus: Path, tmp_path: Path
) -> None:
    np.linspace(-5, 5, 257 * 257 * 3).astype(">f4").tofile(tmp_path / "ramp.raw")
    report = diff(ferrule, corpus / "deeplab_v3_257_float32/model.tflite", tmp_path / "ramp.raw")
    assert (report["cause"], report["first_bad_op"]) == ("input", None)
    assert "runs from -5 to 5: check the byte order" in report["verdict"]


def test_swapped_whole_numbers_show_as_denormals(ferrule: Ferrule, tmp_path: Path) -> None:
    (np.arange(28 * 28) % 100).astype(">f4").tofile(tmp_path / "pixels.raw")
    report = diff(ferrule, FLOAT_MODEL, tmp_path / "pixels.raw")
    assert report["cause"] == "input"
    assert "byte order" in report["verdict"]


@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "1 NaN"), (-np.inf, "1 infinite"), (1e30, "1 huge"), (1e-40, None)]
)
def test_one_odd_value(ferrule: Ferrule, tmp_path: Path, value: float, word: str | None) -> None:
    image = np.random.default_rng(0).random((1, 28, 28, 1), np.float32)
    image[0, 3, 4] = value
    np.save(tmp_path / "image.npy", image)
    report = diff(ferrule, FLOAT_MODEL, tmp_path / "image.npy")
    assert report["cause"] == ("input" if word else None)
    assert (word or "PASS") in report["verdict"]
    assert "byte order" not in report["verdict"]


def test_a_nan_that_the_model_makes_is_pointed_out(ferrule: Ferrule, tmp_path: Path) -> None:
    model = ModelWriter()
    model.output(model.op("SQRT", [model.op("ABS", [model.input(np.float32, (4,))])]))
    model.output(model.op("SQRT", [0]))
    report = diff(ferrule, model.save(tmp_path / "roots.tflite"), "ramp:-2:2")
    assert report["ok"]
    assert "gives a NaN or an infinity, first at operator 2" in report["verdict"]


def test_a_pass_saves_no_reproducer(ferrule: Ferrule, tmp_path: Path) -> None:
    assert diff(ferrule, INT8_MODEL, "--reduce", tmp_path / "bug")["reproducer"] is None
    assert not (tmp_path / "bug").exists()


@pytest.mark.parametrize(
    "flags",
    [
        ["--trials", "0"],
        ["--atol=-1"],
        ["--rtol", "nan"],
        ["--timeout", "5"],
        ["--runner", " "],
        ["--runner", "python 'unclosed"],
        ["--runner", "./no-such-program"],
        ["--runner", "true", "--backend", "reference"],
        ["--runner", "true", "--candidate", INT8_MODEL],
        ["--candidate", "no-such-model.tflite"],
        ["--html", os.devnull + "/report.html"],
    ],
    ids=lambda flags: " ".join(map(str, flags[:3])),
)
def test_bad_usage_exits_with_2(ferrule: Ferrule, flags: list[object]) -> None:
    result = ferrule.call("diff", FLOAT_MODEL, *flags)
    assert result.returncode == 2
    assert result.stderr


@pytest.mark.parametrize(
    "call", ["Gather(a, indices)", "Gather(a, chosen)", "Pad(a, pads)", "Tile(a, repeats)"]
)
def test_the_references_own_code_is_untested(call: str, ferrule: Ferrule, tmp_path: Path) -> None:
    weights = {"indices": [2, 0, -1], "pads": [1, 0, 0, 2], "repeats": [2, 3]}
    text = f"g (float[3, 4] x, int64[2] chosen) => (float[H, W] y) {{ a = Abs(x) y = {call} }}"
    model = parse(text, weights={name: np.int64(value) for name, value in weights.items()})
    onnx.save(model, tmp_path / "model.onnx")
    report = diff(ferrule, tmp_path / "model.onnx", "random", "zeros")
    assert [op["status"] for op in report["ops"]] == ["ok", "untested"]
    assert re.search(r"Not tested, since .*: 1 operator \(1\)", report["verdict"])
