"""The example's matrix unit, in simulation, against LiteRT's reference kernels."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ferrule as package
from formats.tflite.litert import interpret
from formats.tflite.writer import ModelWriter, Quantization, TensorType
from harness import ROOT, Ferrule, load_numbered

pytestmark = pytest.mark.full(target="accelerator")

LIBRARY = ROOT / "build/accelerator/libfpga_backend.so"


def test_resnet_has_the_reference_bits_also_after_a_stop(corpus: Path) -> None:
    model = corpus / "resnet8_int8/model.tflite"
    inputs = load_numbered(model.parent, "input")
    expected = interpret(model.read_bytes(), inputs, reference=True)
    loaded = package.load(model)
    program = loaded.compile(LIBRARY)
    layers = {
        i for i, name in enumerate(loaded.operators) if name in ("CONV_2D", "FULLY_CONNECTED")
    }
    assert len(layers) == 10
    assert not layers & set(program.fallback_ops)
    np.testing.assert_array_equal(program(*inputs), expected)
    execution = program.start(*inputs)
    execution.run_to(10)
    np.testing.assert_array_equal(execution.run_from(10), expected)


def test_a_stop_folder_resumes(ferrule: Ferrule, corpus: Path, tmp_path: Path) -> None:
    model = corpus / "resnet8_int8/model.tflite"
    inputs = load_numbered(model.parent, "input")
    common = ["run", model, "--backend", LIBRARY]
    ferrule.succeed(
        *common, model.parent / "input_0.npy", "--to", 10, "--output", tmp_path / "stop"
    )
    ferrule.succeed(
        *common, "--from", 10, "--resume", tmp_path / "stop", "--output", tmp_path / "end"
    )
    np.testing.assert_array_equal(
        load_numbered(tmp_path / "end", "output"),
        interpret(model.read_bytes(), inputs, reference=True),
    )


def test_diff_names_the_planted_fault(ferrule: Ferrule, corpus: Path) -> None:
    model = corpus / "resnet8_int8/model.tflite"
    common = ["diff", model, model.parent / "input_0.npy", "--backend", LIBRARY]
    assert ferrule.json(*common)["ok"]
    report = json.loads(ferrule.call(*common, "--backend-option", "fault=1", "--json").stdout)
    culprit = report["ops"][report["first_bad_op"]]
    assert (report["cause"], culprit["type"], culprit["isolated_error"]) == (
        "operator",
        "CONV_2D",
        1,
    )
    assert culprit["worst"]["index"][-1] % 8 == 5


def test_it_conforms_only_without_the_fault(ferrule: Ferrule, tmp_path: Path) -> None:
    common = ["conform", "--backend", LIBRARY, "--only", "int8", "--output", tmp_path]
    assert sum(row["passed"] for row in ferrule.json(*common, "--cases", 20)["cases"]) > 100
    assert ferrule.call(*common, "--backend-option", "fault=1").returncode == 1


def test_the_commands_of_its_page(tmp_path: Path) -> None:
    page = (ROOT / "examples/accelerator/README.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace(
        "make build accelerator", ""
    )
    (tmp_path / "build").mkdir()
    for name in ("examples", "build/release", "build/accelerator"):
        (tmp_path / name).symlink_to(ROOT / name)
    # A command after `!` must fail, which `set -e` alone would not check.
    script = re.sub(r"(?m)^! (.*)", r"\1 && exit 1 || test $? = 1", script)
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True, capture_output=True)


def test_a_product_that_a_double_rounds_up_to_a_tie(tmp_path: Path) -> None:
    """The double nearest to 1/6 is below it, and yet 3 times that rounds to exactly one half."""
    model = ModelWriter()
    x = model.input(np.int8, [4, 1], Quantization(1.0, 0))
    weights = model.constant(np.ones([1, 1], np.int8), Quantization(1.0, 0))
    result = TensorType(np.int8, [4, 1], Quantization(6.0, 0))
    model.output(model.op("FULLY_CONNECTED", [x, weights, None], result))
    program = package.load(model.save(tmp_path / "model.tflite")).compile(LIBRARY, fallback=False)
    assert program(np.array([[2], [3], [-3], [9]], np.int8))[0].ravel().tolist() == [0, 1, -1, 2]
