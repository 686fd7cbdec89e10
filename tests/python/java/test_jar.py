"""ferrule.jar: the JUnit tests of tests/java, the corpus, and the example."""

import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from api import support
from formats.tflite.litert import corpus_mismatch, corpus_reference
from formats.tflite.writer import ModelWriter, Quantization, TensorType
from harness import CORE_MODELS, EXTENDED_MODELS, ROOT, TIMEOUT_SECONDS, Ferrule, load_numbered
from systems.support import lay_out, read_outputs

JAR = Ferrule.locate().path.parents[1] / "java/ferrule.jar"
TEST_JARS = [f"/usr/share/java/{name}.jar" for name in ("junit4", "truth", "guava")]
NAMES = CORE_MODELS + EXTENDED_MODELS
Java = Callable[..., str]


@pytest.fixture(scope="module")
def java(tmp_path_factory: pytest.TempPathFactory) -> Java:
    classes = tmp_path_factory.mktemp("classes")
    path = ["-cp", os.pathsep.join(map(str, [JAR, classes, *TEST_JARS]))]
    sources = [*ROOT.glob("tests/java/*.java"), *ROOT.glob("examples/java/*.java")]
    flags = ["--release", "8", "-Xlint:all,-options,-path,-classfile", "-Werror"]
    subprocess.run(["javac", *flags, *path, "-d", classes, *sources], check=True)

    def run(*arguments: object) -> str:
        command = ["java", *path, *map(str, arguments)]
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def each_type() -> bytes:
    model = ModelWriter()
    for dtype in (np.int32, np.int64, np.int16, np.uint8, np.int8, np.bool_):
        value = model.input(dtype, [2], Quantization(0.5, -3) if dtype == np.int8 else None)
        model.output(model.op("RESHAPE", [value, model.integers([2])]))
    model.graph.tensors[0].name = "\N{GRINNING FACE}\0".encode() + b"\xff"
    return model.to_bytes()


def endless() -> bytes:
    """A loop of slow steps, for as long as its input is positive."""
    model = ModelWriter()
    condition, body = ModelWriter(model), ModelWriter(model)
    flag, load = TensorType(np.float32, [1]), TensorType(np.float32, [256, 256])
    for graph in (condition, body):
        graph.input(flag.dtype, flag.shape)
        graph.input(load.dtype, load.shape)
    zero = condition.constant(np.zeros(1, np.float32))
    condition.output(condition.op("GREATER", [0, zero], TensorType(np.bool_, [1])))
    body.output(0, body.op("BATCH_MATMUL", [1, 1]))
    start = [
        model.op("RESHAPE", [model.input(flag.dtype, flag.shape), model.integers([1])]),
        model.constant(np.zeros(load.shape, np.float32)),
    ]
    subgraphs = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    model.output(*model.multi_op("WHILE", start, [flag, load], **subgraphs))
    return model.to_bytes()


@pytest.mark.parametrize("name", ["InterpreterTest", "TensorBufferTest"])
def test_junit(java: Java, tmp_path: Path, name: str) -> None:
    makers = (support.affine, support.counter, support.three_outputs, support.positives, endless)
    for make in (*makers, each_type):
        (tmp_path / f"{make.__name__}.tflite").write_bytes(make())
    printed = java("-Xcheck:jni", f"-Dmodels={tmp_path}", "org.junit.runner.JUnitCore", name)
    assert re.search(r"OK \([1-9]", printed)
    assert "WARNING" not in printed


def lay_out_corpus(corpus: Path, folder: Path) -> list[Path]:
    return [
        lay_out(
            corpus / name / "model.tflite", load_numbered(corpus / name, "input"), folder / name
        )
        for name in NAMES
    ]


def test_the_corpus_is_right(java: Java, corpus: Path, tmp_path: Path) -> None:
    java("RunModels", *lay_out_corpus(corpus, tmp_path))
    for name in NAMES:
        actual = read_outputs(tmp_path / name, corpus_reference(corpus / name))
        assert corpus_mismatch(corpus / name, actual) is None, name


@pytest.mark.full(target="timing")
def test_a_call_adds_under_5_percent(java: Java, corpus: Path, tmp_path: Path) -> None:
    printed = java("-Dseconds=1", "RunModels", *lay_out_corpus(corpus, tmp_path))
    times = dict(zip(NAMES, np.float64(printed.split()).reshape(-1, 2), strict=True))
    ratios = {name: whole / engine for name, (whole, engine) in times.items() if engine > 1}
    assert ratios
    assert max(ratios.values()) <= 1.05, ratios


def test_the_example_compares_the_backends(java: Java) -> None:
    printed = java("CompareBackends", support.INT8_MODEL)
    assert re.fullmatch(
        r"processor: [\d.]+ ms\nGPU: [\d.]+ ms\noutput 0: differs by up to 0.00, .*\n", printed
    )
