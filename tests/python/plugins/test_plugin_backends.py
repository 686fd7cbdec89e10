"""A backend in a library of its own, with every tool, and failing in each way."""

import json
import pickle
import shlex
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ferrule
from formats.tflite.writer import ModelWriter
from harness import ROOT, Ferrule

Build = Callable[..., Path]

X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)
# Operator 2 is the only one that the backend refuses.
EXPECTED = -np.maximum(np.square(-np.maximum(X, 0)), 0)


@pytest.fixture(scope="module")
def build(tmp_path_factory: pytest.TempPathFactory) -> Build:
    def build(*macros: str) -> Path:
        library = tmp_path_factory.mktemp("backend") / "libtoy.so"
        flags = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-shared", "-fPIC"]
        source = Path(__file__).with_name("relu_backend.c")
        defines = [f"-D{macro}" for macro in macros]
        subprocess.run(
            ["cc", *flags, *defines, "-I", ROOT / "include", source, "-o", library], check=True
        )
        return library

    return build


@pytest.fixture(scope="module")
def library(build: Build) -> Path:
    return build()


@pytest.fixture(scope="module")
def command() -> Ferrule:
    return Ferrule.locate()


@pytest.fixture
def model(tmp_path: Path) -> Path:
    writer = ModelWriter()
    tensor = writer.input(np.float32, X.shape, name="x")
    for name in ("RELU", "NEG", "SQUARE", "RELU", "NEG"):
        tensor = writer.op(name, [tensor])
    writer.output(tensor)
    return writer.save(tmp_path / "model.tflite")


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]])
def test_runs_with_a_fallback(
    command: Ferrule, library: Path, model: Path, flags: list[str]
) -> None:
    (result,) = command.run(model, [X], "--backend", library, *flags)
    np.testing.assert_array_equal(result, EXPECTED)


def test_inspect_and_bench_say_what_ran_where(command: Ferrule, library: Path, model: Path) -> None:
    first = command.json("inspect", model, "--backend", library)["backends"][0]
    assert (first["name"], first["isa"]) == (str(library), "toy")
    assert "only relu and neg" in json.dumps(first["fallback"])
    (row,) = command.json("bench", model, "--backend", library, "--runs", 2, "--profile")["results"]
    assert row["fallback_ops"] == [2]
    assert {step["backend"] for step in row["steps"]} == {str(library), "cpu"}
    refused = command.call("run", model, "zeros", "--backend", library, "--no-fallback")
    assert refused.returncode == 3
    assert "only relu and neg" in refused.stderr


def test_assigned_operators_alone_go_there(library: Path, model: Path) -> None:
    program = ferrule.load(model).compile(assign={4: library}, backend_options={"fault": "neg"})
    np.testing.assert_array_equal(program(X)[0], EXPECTED + 1)


def test_stops_fetches_and_feeds(library: Path, model: Path) -> None:
    execution = ferrule.load(model).compile(library).start(X)
    execution.run_to(1)
    np.testing.assert_array_equal(execution.fetch(0), np.maximum(X, 0))
    execution.feed(0, np.full_like(X, 3))
    execution.run_from(1)
    np.testing.assert_array_equal(execution.output(0), np.full_like(X, -9))


def test_other_shapes_threads_and_pickles(library: Path, model: Path) -> None:
    program = pickle.loads(pickle.dumps(ferrule.load(model).compile(library, shapes={"x": (2, 4)})))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: program(n * X[1:])[0], [1, 2] * 200))
    np.testing.assert_array_equal(results, [EXPECTED[1:], 4 * EXPECTED[1:]] * 200)


@pytest.mark.parametrize("macros", [[], ["FUSES_ROUNDINGS=true"]])
@pytest.mark.parametrize(
    ("fault", "causes"), [("", [None]), ("neg", ["operator"]), ("joined", ["fusion", "memory"])]
)
def test_diff_finds_a_fault(
    command: Ferrule,
    build: Build,
    model: Path,
    macros: list[str],
    fault: str,
    causes: list[str | None],
) -> None:
    flags = ["--backend", build(*macros), "--backend-option", f"fault={fault}"]
    result = command.call("diff", model, *flags, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"]) == ((1, False) if fault else (0, True))
    assert report["cause"] in causes
    assert fault != "neg" or report["first_bad_op"] == 1


@pytest.mark.parametrize(
    ("macro", "option", "code", "message"),
    [
        (
            "VERSION=99",
            "fault=",
            3,
            "is for version 99 of the interface, and this Ferrule has version 1",
        ),
        ("ferrule_backend_entry=other", "fault=", 2, "does not export ferrule_backend_entry"),
        ("LACKS_RUN", "fault=", 2, "leaves `run` NULL"),
        ("PLAIN", "speed=9", 3, "failed to start: no such option\\x1b[2J"),
        ("PLAIN", "fault=compile", 3, "from operator 0 (RELU) on: the bitstream is missing"),
        ("PLAIN", "fault=run", 3, "failed to run: the board is on fire"),
        ("PLAIN", "fault", 2, "is not of the form KEY=VALUE"),
    ],
)
def test_errors_name_their_cause(
    command: Ferrule, build: Build, model: Path, macro: str, option: str, code: int, message: str
) -> None:
    result = command.call(
        "run", model, "zeros", "--backend", build(macro), "--backend-option", option
    )
    assert result.returncode == code
    assert message in result.stderr


def test_only_the_named_file_is_loaded(command: Ferrule, library: Path, model: Path) -> None:
    def run(name: str, folder: Path) -> subprocess.CompletedProcess[str]:
        variables = {"LD_LIBRARY_PATH": str(library.parent)}
        return command.call("run", model, "zeros", "--backend", name, cwd=folder, env=variables)

    assert run("libtoy.so", library.parent).returncode == 0
    assert "cannot load the backend" in run("libtoy.so", model.parent).stderr
    assert "there is no backend called" in run("toy", library.parent).stderr
    assert "cannot load the backend" in run(str(model), model.parent).stderr


def test_conform_passes_a_right_backend(command: Ferrule, library: Path) -> None:
    rows = {
        row["name"]: row
        for row in command.json("conform", "--backend", library, "--cases", 2)["cases"]
    }
    assert (rows["neg_real"]["passed"], rows["relu_real"]["passed"]) == (2, 2)
    assert (rows["relu_int8"]["refused"], rows["relu_int8"]["refusal"]) == (2, "only float32")
    assert command.call("conform", "--backend", library, "--only", "softmax").returncode == 3


def test_conform_saves_a_failure_that_repeats(
    command: Ferrule, library: Path, tmp_path: Path
) -> None:
    flags = ["--backend", library, "--backend-option", "fault=neg", "--only", "neg_real"]
    result = command.call("conform", *flags, "--cases", 3, cwd=tmp_path)
    assert (result.returncode, "0 passed and 3 failed" in result.stdout) == (1, True)
    folders = sorted((tmp_path / "conform-failures").iterdir())
    assert len(folders) == 3
    x, expected, actual = (
        np.load(folders[1] / f"{name}.npy") for name in ("input_0", "expected_1", "actual_1")
    )
    np.testing.assert_array_equal([expected, actual], [-x, 1 - x])
    text = (folders[1] / "case.txt").read_text()
    again = shlex.split(text.partition("To run it again: ")[2].splitlines()[0])
    repeated = command.call(*again[1:], "--output", tmp_path / "again")
    assert repeated.returncode == 1
    assert (tmp_path / "again" / folders[1].name / "case.txt").read_text() == text


def test_conform_passes_the_cpu_backend(command: Ferrule) -> None:
    assert command.json("conform", "--cases", 1)["ok"]
