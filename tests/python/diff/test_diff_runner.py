"""`ferrule diff --runner`, with LiteRT and with runners that misbehave."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from diff_support import (
    FLOAT_MODEL,
    INT8_MODEL,
    diff,
    edit_model,
    litert,
    python_command,
    with_status,
)

from harness import CORE_MODELS, ROOT, Ferrule, load_numbered

FLOAT_CORE_MODELS = [name for name in CORE_MODELS if name.endswith(("float32", "fp16"))]
QUICK_MODELS = ("resnet8_float32", "blazeface_fp16")

PREAMBLE = f"""
import os, runpy, subprocess, sys, time
from pathlib import Path
import numpy as np
here = Path(__file__).parent
model, inputs, outputs = map(Path, sys.argv[-3:])
def run_litert():
    runpy.run_path({str(ROOT / "runners/litert.py")!r}, run_name="__main__")
"""


def script(folder: Path, body: str) -> str:
    (folder / "runner.py").write_text(PREAMBLE + body)
    return python_command(folder / "runner.py")


def eventually(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return bool(condition())


def has_ended(pid: str) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK_MODELS else pytest.param(name, marks=pytest.mark.full(target="tools"))
        for name in FLOAT_CORE_MODELS
    ],
)
def test_xnnpack_passes_in_float(ferrule: Ferrule, corpus: Path, name: str) -> None:
    report = diff(ferrule, corpus / name / "model.tflite", "--runner", litert("xnnpack"))
    assert report["ok"], report["verdict"]
    assert {report["ops"][k]["type"] for k in with_status(report, "untested")} <= {"DEQUANTIZE"}
    assert max(op["isolated_error"] for op in report["ops"]) > 0


def test_litert_reference_kernels_have_the_same_bits(ferrule: Ferrule) -> None:
    report = diff(ferrule, INT8_MODEL, "--runner", litert("reference"))
    assert with_status(report, "ok") == list(range(15))
    assert "The outputs are identical" in report["verdict"]


def test_a_runner_gets_the_shapes_that_were_asked_for(ferrule: Ferrule) -> None:
    name = Interpreter(str(FLOAT_MODEL)).get_input_details()[0]["name"]
    flags = ("--shape", f"{name}=2x20x24x1", "--runner", litert("builtin"))
    assert with_status(diff(ferrule, FLOAT_MODEL, *flags), "ok") == list(range(15))


def first_difference_in_litert(model: Path, image: np.ndarray, tmp_path: Path) -> int:
    """Finds it without Ferrule, by making every result an output of the model."""

    def expose(edited: schema.ModelT) -> None:
        graph = edited.subgraphs[0]
        graph.outputs = [op.outputs[0] for op in graph.operators]

    results = []
    for resolver in (OpResolverType.BUILTIN_REF, OpResolverType.BUILTIN):
        exposed = edit_model(model, tmp_path / "exposed.tflite", expose).read_bytes()
        interpreter = Interpreter(model_content=exposed, experimental_op_resolver_type=resolver)
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
        interpreter.invoke()
        results.append(
            [interpreter.get_tensor(o["index"]) for o in interpreter.get_output_details()]
        )
    return [np.array_equal(a, b) for a, b in zip(*results, strict=True)].index(False)


def test_names_where_xnnpack_leaves_the_bits(
    ferrule: Ferrule, corpus: Path, tmp_path: Path
) -> None:
    model, image = corpus / "resnet8_int8/model.tflite", corpus / "resnet8_int8/input_0.npy"
    runner = ("--runner", litert("xnnpack"))
    report = diff(ferrule, model, image, *runner, "--reduce", tmp_path / "bug")
    first = first_difference_in_litert(model, np.load(image), tmp_path)
    assert (report["cause"], report["first_bad_op"]) == ("operator", first)
    assert report["ops"][first]["isolated_error"] == 1
    assert "points at rounding" in report["verdict"]

    submodel = tmp_path / "bug/model.tflite"
    assert report["reproducer"] == {"model": str(submodel), "begin": first, "end": first + 1}
    again = diff(ferrule, submodel, *sorted(submodel.parent.glob("input_*.npy")), *runner)
    assert (again["first_bad_op"], len(again["ops"])) == (0, 1)
    (output,) = ferrule.run(
        submodel, load_numbered(submodel.parent, "input"), "--backend", "reference"
    )
    np.testing.assert_array_equal(output, np.load(submodel.parent / "expected_0.npy"))


def test_steps_that_are_each_allowed_add_up_to_drift(ferrule: Ferrule, corpus: Path) -> None:
    folder = corpus / "kws_dscnn_int8"
    flags = ("--runner", litert("xnnpack"), "--atol", 1, "--trials", 3)
    report = diff(ferrule, folder / "model.tflite", *flags)
    assert (report["cause"], report["first_bad_op"]) == ("drift", None), report["verdict"]


def test_a_runner_that_ignores_its_input_fails(ferrule: Ferrule, tmp_path: Path) -> None:
    body = """
for path in inputs.iterdir():
    np.save(path, np.zeros_like(np.load(path)))
run_litert()
"""
    report = diff(ferrule, FLOAT_MODEL, "--runner", script(tmp_path, body))
    assert (report["cause"], report["first_bad_op"]) == ("operator", 0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "wrote no output_0.npy"),
        ("print('no \\x1b[2Jdevice'); sys.exit(7)", "exit code 7\n  | no \\x1b[2Jdevice"),
        ("os.kill(os.getpid(), 9)", "crashed with signal 9"),
        ("(outputs / 'output_0.npy').write_text('junk')", "unreadable output_0.npy"),
        (
            "np.save(outputs / 'output_0.npy', np.zeros((10, 1), 'f4'))",
            "wrong shape: output 0 is float32[10, 1] and must be float32[1, 10]",
        ),
        ("np.save(outputs / 'output_0.npy', np.zeros((1, 10), 'f8'))", "wrong type"),
        ("for i in (0, 1): np.save(outputs / f'output_{i}.npy', 0)", "2 outputs, not 1"),
    ],
    ids=["silent", "exit", "crash", "junk", "shape", "type", "count"],
)
def test_a_broken_runner_is_reported_as_that(
    ferrule: Ferrule, tmp_path: Path, body: str, message: str
) -> None:
    report = diff(ferrule, FLOAT_MODEL, "--runner", script(tmp_path, body))
    assert (report["ok"], report["cause"], report["first_bad_op"]) == (False, None, None)
    assert message in report["runner_error"]
    assert message in report["verdict"]


def hanging_runner(folder: Path) -> str:
    (folder / "hang.sh").write_text(f"sleep 600 & echo $! > '{folder}/pid'; wait")
    return f"sh '{folder}/hang.sh'"


def test_a_hang_is_killed_with_its_children(ferrule: Ferrule, tmp_path: Path) -> None:
    report = diff(ferrule, FLOAT_MODEL, "--runner", hanging_runner(tmp_path), "--timeout", 1)
    assert "timed out after 1 s" in report["runner_error"]
    assert eventually(lambda: has_ended((tmp_path / "pid").read_text().strip()))


def test_an_interrupt_leaves_nothing_behind(ferrule: Ferrule, tmp_path: Path) -> None:
    command = [ferrule.path, "diff", FLOAT_MODEL, "--runner", hanging_runner(tmp_path)]
    pid = tmp_path / "pid"
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path)}) as process:
        started = eventually(lambda: pid.exists() and pid.read_text())
        process.terminate()
    assert started
    assert process.returncode == -signal.SIGTERM
    assert eventually(lambda: has_ended(pid.read_text().strip()))
    assert not list(tmp_path.glob("ferrule-*"))


def test_no_shell_reads_the_command(ferrule: Ferrule, tmp_path: Path) -> None:
    runner = script(tmp_path, "(here / 'words').write_text('|'.join(sys.argv[1:-3]))")
    diff(ferrule, FLOAT_MODEL, "--runner", runner + r""" $HOME * ; 'a "b' "c 'd" e\ f '' """)
    assert (tmp_path / "words").read_text() == """$HOME|*|;|a "b|c 'd|e f|"""


def test_a_delegate_that_cannot_load_fails_the_runner(ferrule: Ferrule, tmp_path: Path) -> None:
    runner = python_command(ROOT / "runners/litert.py", "--delegate", tmp_path / "missing.so")
    assert "missing.so" in diff(ferrule, FLOAT_MODEL, "--runner", runner)["runner_error"]
