"""Usage, exit codes, labels, and what `run` and `inspect` print."""

import json
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from formats.tflite.writer import SAME, ModelWriter, Quantization, TensorType
from harness import ROOT, Ferrule

from .support import EXAMPLE, EXAMPLE_MODEL, Probe, refusal

Probes = Callable[..., Probe]

HOSTILE_NAME = b'../../x\x1b[2J\n"<script>\xc2\x9b\xff\xe2\x80\xae\x7f\xe2\x80'


def conv_model(path: Path) -> Path:
    """A convolution and a ReLU, with a free batch axis and a signature."""
    writer = ModelWriter()
    image = writer.input(np.float32, (1, 6, 6, 2), name="image")
    writer.graph.tensors[image].shapeSignature = [-1, 6, 6, 2]
    weights = writer.constant(np.ones((5, 3, 3, 2), np.float32))
    bias = writer.constant(np.ones(5, np.float32))
    result = TensorType(np.float32, (1, 6, 6, 5))
    conv = writer.op(
        "CONV_2D", [image, weights, bias], result, padding=SAME, stride_h=1, stride_w=1
    )
    writer.output(writer.op("RELU", [conv]))
    signature = schema.SignatureDefT()
    signature.signatureKey = "serve"
    signature.inputs, signature.outputs = [schema.TensorMapT()], [schema.TensorMapT()]
    signature.inputs[0].name, signature.inputs[0].tensorIndex = "photo", image
    signature.outputs[0].name, signature.outputs[0].tensorIndex = "map", writer.graph.outputs[0]
    writer.model.signatureDefs = [signature]
    return writer.save(path)


@pytest.mark.parametrize("command", ["inspect", "run", "bench"])
def test_help_has_examples_and_every_flag_is_in_the_manual(ferrule: Ferrule, command: str) -> None:
    text = ferrule.succeed(command, "--help")
    assert f"\n  ferrule {command} model.tflite" in text
    flags = set(re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE))
    assert "--backend" in flags
    assert flags <= set(re.findall(r"--[a-z-]+", (ROOT / "docs/command-line.md").read_text()))


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--frobnicate"], 2, "--frobnicate"),
        (["--backend", "gpu"], 2, '"gpu"'),
        (["--assign", "LSTM=reference"], 2, '"LSTM"'),
        (["--precision", "fp16"], 3, "fp16"),
        (["--precision", "int4"], 2, "fp32"),
        (["--isa", "mmx"], 2, '"mmx"'),
        (["--threads", "0"], 2, "--threads"),
        (["--threads", "two"], 2, "--threads"),
        (["--threads"], 2, "--threads"),
        (["--shape", "1x2"], 2, "NAME="),
        (["--shape", "nobody=1x2"], 2, '"nobody"'),
        (["--signature", "absent"], 2, '"absent"'),
    ],
)
@pytest.mark.parametrize("command", ["inspect", "run", "bench"])
def test_bad_flags(ferrule: Ferrule, command: str, flags: list[str], code: int, words: str) -> None:
    inputs = ["zeros"] if command == "run" else []
    assert words in refusal(ferrule, command, EXAMPLE_MODEL, *inputs, *flags, code=code)


@pytest.mark.parametrize("command", ["inspect", "run", "bench"])
def test_bad_models(ferrule: Ferrule, tmp_path: Path, command: str) -> None:
    (tmp_path / "half.tflite").write_bytes(EXAMPLE_MODEL.read_bytes()[:40000])
    for model in (tmp_path / "absent.tflite", tmp_path / "half.tflite", EXAMPLE / "labels.txt"):
        assert model.name in refusal(ferrule, command, model)
    assert "MODEL" in refusal(ferrule, command)


@pytest.mark.parametrize(
    ("args", "code"),
    [
        ([], "invalid_argument"),
        (["walk"], "invalid_argument"),
        (["run", "absent.tflite"], "io"),
        (["run", EXAMPLE / "labels.txt"], "invalid_model"),
        (["run", EXAMPLE_MODEL, EXAMPLE / "labels.txt"], "invalid_input"),
    ],
)
def test_errors_in_json(ferrule: Ferrule, args: list[object], code: str) -> None:
    result = ferrule.call(*args, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["schema"], report["error"]["code"]) == (2, 1, code)
    assert report["error"]["message"] in result.stderr


def test_outputs_that_cannot_be_written(ferrule: Ferrule, tmp_path: Path) -> None:
    (tmp_path / "file").touch()
    message = refusal(ferrule, "run", EXAMPLE_MODEL, "zeros", "--output", tmp_path / "file")
    assert "cannot create the folder" in message
    with (tmp_path / "file").open() as read_only:
        assert subprocess.run([ferrule.path, "devices"], stdout=read_only).returncode == 2


def test_devices_lists_what_runs(ferrule: Ferrule) -> None:
    devices = ferrule.json("devices")
    assert set(devices["backends"]) - {"vulkan"} == {"cpu", "reference"}
    assert ("vulkan" in devices["backends"]) == bool(devices["gpus"])
    for isa in devices["isas"]:
        assert ferrule.json("inspect", EXAMPLE_MODEL, "--isa", isa)["backends"][0]["isa"] == isa
    foreign = "avx2" if "neon" in devices["isas"] else "neon"
    assert foreign in refusal(ferrule, "run", EXAMPLE_MODEL, "zeros", "--isa", foreign, code=3)


def test_run_shows_real_values(ferrule: Ferrule, probe: Probes) -> None:
    model = probe(np.int8, (1, 12), Quantization(0.5, 3)).model()
    assert ferrule.succeed("run", model, "ramp:-1:5").splitlines() == [
        'output 0 "x": int8[1, 12], scale 0.5, zero point 3',
        "  range   -1 to 4.5",
        "  values  -1, -0.5, 0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, ...",
    ]


def test_non_finite_values(ferrule: Ferrule, probe: Probes, tmp_path: Path) -> None:
    np.save(tmp_path / "x.npy", [np.nan, np.inf, -np.inf, 1])
    result = ferrule.call("run", probe(np.float32, (4,)).model(), tmp_path / "x.npy", "--json")
    (output,) = json.loads(result.stdout)["outputs"]
    assert (output["values"], output["non_finite"]) == (["nan", "inf", "-inf", 1], 3)
    assert result.returncode == 0
    assert 'warning: output 0 "x" is not finite: 3 of its 4' in result.stderr


@pytest.mark.parametrize(
    "text", ["café\n猫\nsea lion\n", "\ufeffcafé\r\n猫\r\nsea lion", "café \n猫\nsea lion\n\n\n"]
)
def test_labels(ferrule: Ferrule, probe: Probes, tmp_path: Path, text: str) -> None:
    (labels := tmp_path / "my labels.txt").write_bytes(text.encode())
    args = ("run", probe(np.float32, (1, 3)).model(), "ramp:3:0", "--labels", labels)
    top = ferrule.json(*args)["outputs"][0]["top"]
    assert [(row["label"], row["score"]) for row in top] == [
        ("café", 3),
        ("猫", 2),
        ("sea lion", 1),
    ]
    lines = ferrule.succeed(*args, "--top", 2).splitlines()
    assert lines[1:] == ["  3  café (class 0)", "  2  猫 (class 1)"]


def test_labels_that_do_not_fit(probe: Probes, tmp_path: Path) -> None:
    scores, labels = probe(np.float32, (1, 3)), tmp_path / "labels.txt"
    for content, words in (
        (b"cat\ndog\n", "has 2 labels"),
        (b"bat\ncat\ndog\neel\n", "has 4 labels"),
        (b"\n", "no labels"),
        (b"\n" * 2_000_000, "over the limit"),
        ("cat\ndog\neel".encode("utf-16"), "UTF-8"),
    ):
        labels.write_bytes(content)
        assert words in scores.refusal("zeros", "--labels", labels)


def test_top_classes_of_a_batch_without_labels(ferrule: Ferrule, probe: Probes) -> None:
    report = ferrule.json("run", probe(np.float32, (2, 3)).model(), "ramp:0:6", "--top", 1)
    assert report["outputs"][0]["top"] == [
        {"row": 0, "index": 2, "label": None, "score": 2},
        {"row": 1, "index": 2, "label": None, "score": 5},
    ]


def test_hostile_text_stays_text(ferrule: Ferrule, tmp_path: Path) -> None:
    writer = ModelWriter()
    writer.output(writer.op("ABS", [writer.input(np.float32, (1,))]))
    for tensor in writer.graph.tensors:
        tensor.name = HOSTILE_NAME
    model, labels = writer.save(tmp_path / "model.tflite"), tmp_path / "labels.txt"
    labels.write_bytes(HOSTILE_NAME.replace(b"\n", b"").decode(errors="replace").encode())
    folder = tmp_path / "a/b/out"
    for args in (
        ("inspect", model),
        ("run", model),
        ("run", model, "zeros", "--labels", labels, "--fetch", "all", "--output", folder),
        ("run", model, "zeros", "--<script>\x1b[2J"),
    ):
        result = ferrule.call(*args)  # Decoding is strict, so invalid UTF-8 fails here.
        text = result.stdout + result.stderr
        assert "<script>" in text
        assert text.replace("\n", "").isprintable()
        assert ferrule.call(*args, "--json").stdout.isascii()
    name = ferrule.json("inspect", model)["inputs"][0]["name"]
    assert name == HOSTILE_NAME.decode(errors="replace")
    assert set(tmp_path.rglob("*.npy")) == {folder / "output_0.npy", folder / "op_0.npy"}


def test_inspect(ferrule: Ferrule, tmp_path: Path) -> None:
    model = conv_model(tmp_path / "model.tflite")
    report = ferrule.json("inspect", model, "--backend", "reference")
    (image,) = report["inputs"]
    assert (report["format"], report["unsupported"]) == ("tflite", [])
    assert (image["name"], image["dtype"]) == ("image", "float32")
    assert (image["shape"], image["concrete_shape"]) == ([-1, 6, 6, 2], [1, 6, 6, 2])
    assert [(op["index"], op["type"]) for op in report["operators"]] == [
        (0, "CONV_2D"),
        (1, "RELU"),
    ]
    assert report["macs"] == 6 * 6 * 5 * 3 * 3 * 2
    assert report["weight_bytes"] == 4 * (5 * 3 * 3 * 2 + 5)
    assert report["arena_bytes"] >= report["live_bytes"] >= 4 * 6 * 6 * 5
    assert [backend["name"] for backend in report["backends"]][:2] == ["reference", "cpu"]
    assert "float32[-1, 6, 6, 2]" in ferrule.succeed("inspect", model)


def test_shapes_and_signatures(ferrule: Ferrule, tmp_path: Path) -> None:
    model = conv_model(tmp_path / "model.tflite")
    flags = ("--signature", "serve", "--shape", "photo=3x6x6x2")
    assert ferrule.json("inspect", model, *flags)["macs"] == 3 * 6 * 6 * 5 * 3 * 3 * 2
    (output,) = ferrule.json("run", model, *flags, "photo=zeros")["outputs"]
    assert (output["name"], output["shape"]) == ("map", [3, 6, 6, 5])
    np.save(tmp_path / "three.npy", np.zeros((3, 6, 6, 2)))
    assert "--shape" in refusal(ferrule, "run", model, tmp_path / "three.npy")


def test_a_fallback_is_named_everywhere(ferrule: Ferrule, tmp_path: Path) -> None:
    writer = ModelWriter()
    rows = writer.op("RELU", [writer.input(np.float32, (4, 2))])
    unpackable_weights = writer.input(np.float32, (2, 2))
    writer.output(writer.op("FULLY_CONNECTED", [rows, unpackable_weights, None]))
    model = writer.save(tmp_path / "model.tflite")
    (fallback,) = ferrule.json("inspect", model)["backends"][0]["fallback"]
    assert (fallback["index"], fallback["type"]) == (1, "FULLY_CONNECTED")
    assert f"FULLY_CONNECTED (1): {fallback['reason']}" in ferrule.succeed("inspect", model)
    assert ferrule.json("bench", model, "--runs", 1)["results"][0]["fallback_ops"] == [1]
    assert "operators 1" in ferrule.succeed("bench", model, "--runs", 1)
    assert "FULLY_CONNECTED" in refusal(ferrule, "bench", model, "--no-fallback", code=3)


def test_inspect_describes_a_model_that_cannot_run(ferrule: Ferrule, tmp_path: Path) -> None:
    writer = ModelWriter()
    value = writer.input(np.float32, (2,))
    for name in ("LSH_PROJECTION", "RELU", "SKIP_GRAM"):
        value = writer.op(name, [value])
    writer.output(value)
    model = writer.save(tmp_path / "model.tflite")
    result = ferrule.call("inspect", model, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, len(report["operators"]), report["arena_bytes"]) == (3, 3, None)
    listed = [(op["index"], op["type"]) for op in report["unsupported"]]
    assert listed == [(0, "LSH_PROJECTION"), (2, "SKIP_GRAM")]
    assert result.stderr.count("operator ") == 2
    assert "RELU" in ferrule.call("inspect", model).stdout
    assert "SKIP_GRAM" in refusal(ferrule, "run", model, "zeros", code=3)
