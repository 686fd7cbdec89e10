"""What the tests of `ferrule diff` share."""

import json
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from harness import ROOT, Ferrule

EXAMPLE = ROOT / "examples/fashion_mnist"
FLOAT_MODEL = EXAMPLE / "resnet_float32.tflite"
INT8_MODEL = EXAMPLE / "resnet_int8.tflite"
SNEAKER = (EXAMPLE / "images/sneaker.png", "--range=0:1")


def diff(ferrule: Ferrule, *args: object) -> dict[str, Any]:
    """The JSON report, once the exit code is seen to agree with it."""
    result = ferrule.call("diff", *args, "--json")
    assert result.returncode in (0, 1), result.stderr
    report = json.loads(result.stdout)
    assert report["ok"] == (result.returncode == 0)
    return report


def with_status(report: dict[str, Any], status: str) -> list[int]:
    return [op["index"] for op in report["ops"] if op["status"] == status]


def python_command(*words: object) -> str:
    return shlex.join([sys.executable, *map(str, words)])


def litert(kernels: str) -> str:
    return python_command(ROOT / "runners/litert.py", "--kernels", kernels)


def edit_model(source: Path, target: Path, edit: Callable[[schema.ModelT], None]) -> Path:
    model = schema.ModelT.InitFromPackedBuf(bytearray(source.read_bytes()))
    edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    target.write_bytes(builder.Output())
    return target


def operand(model: schema.ModelT, op: int, position: int) -> schema.TensorT:
    graph = model.subgraphs[0]
    return graph.tensors[graph.operators[op].inputs[position]]


def result(model: schema.ModelT, op: int) -> schema.TensorT:
    graph = model.subgraphs[0]
    return graph.tensors[graph.operators[op].outputs[0]]
