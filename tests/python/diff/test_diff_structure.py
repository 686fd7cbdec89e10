"""Runners and twins on models with subgraphs, state, dynamic shapes and compact weights.

A planted fault is one kind of operator swapped for another, wherever it is in a file.
"""

from collections.abc import Callable
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from diff_support import diff, litert, python_command, with_status
from flatbuffers import flexbuffers

import ferrule as api
from formats.tflite.compact import packed
from formats.tflite.litert import interpret
from formats.tflite.test_blockwise_weights import dense_layers
from formats.tflite.test_compact_weights import sparse_layer
from formats.tflite.writer import ModelWriter, Quantization, TensorType
from harness import ROOT, Ferrule, load_numbered, save_numbered
from runtime import graphs
from runtime.test_control_flow import CASES, ROWS, VALUES, each_case

Runner = Callable[[bytes, list[np.ndarray]], list[np.ndarray]]
Edit = Callable[[schema.ModelT], None]


def edited(content: bytes, edit: Edit) -> bytes:
    model = schema.ModelT.InitFromPackedBuf(bytearray(content))
    edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def swap(old: str, new: str) -> Edit:
    def edit(model: schema.ModelT) -> None:
        for code in model.operatorCodes:
            if code.builtinCode == getattr(schema.BuiltinOperator, old):
                code.builtinCode = getattr(schema.BuiltinOperator, new)
                code.deprecatedBuiltinCode = min(code.builtinCode, 127)

    return edit


def runner(edit: Edit = lambda _: None, reference: bool = True) -> Runner:
    return lambda content, inputs: interpret(edited(content, edit), inputs, reference)


def arrays(inputs: list[np.ndarray]) -> list[np.ndarray]:
    return [np.asarray(x) for x in inputs]


@each_case
@pytest.mark.parametrize("way", ["runner", "candidate"])
def test_a_sound_candidate_passes(model: ModelWriter, inputs: list[np.ndarray], way: str) -> None:
    candidate = runner() if way == "runner" else model.to_bytes()
    report = api.diff(model.to_bytes(), arrays(inputs), **{way: candidate})
    assert report.ok, report.verdict
    untested = {op.type for op in report.ops if op.status != "ok"}
    assert untested <= {"ASSIGN_VARIABLE", "CALL_ONCE", "VAR_HANDLE"}


# The case, the swap, and the first bad operator with its subgraph and inner operator.
FAULTS = [
    ("loop of 5, grows=False", ("TANH", "SIN"), (1, None, None)),
    ("loop of 5, grows=True", ("TANH", "SIN"), (1, None, None)),
    ("loop of 5, grows=True", ("LESS", "LESS_EQUAL"), (0, None, None)),
    ("choice of True, same=False", ("MUL", "ADD"), (0, 1, 0)),
    ("composite", ("LOGISTIC", "TANH"), (0, 1, 0)),
    ("dense on 50 rows", ("LOGISTIC", "TANH"), (2, None, None)),
    ("variable", ("ADD", "SUB"), (3, None, None)),
    ("variable in a loop", ("MUL", "ADD"), (4, None, None)),
    ("variable in a loop", ("TANH", "SIN"), (5, None, None)),
    ("shared state", ("COS", "SIN"), (1, None, None)),
    ("some positive", ("GREATER", "NOT_EQUAL"), (0, None, None)),
]


@pytest.mark.parametrize(("case", "names", "place"), FAULTS)
@pytest.mark.parametrize("way", ["runner", "candidate"])
def test_a_planted_fault_is_found(
    case: str, names: tuple[str, str], place: tuple[int | None, ...], way: str
) -> None:
    model, inputs = CASES[case]
    candidate = runner(swap(*names)) if way == "runner" else edited(model.to_bytes(), swap(*names))
    report = api.diff(model.to_bytes(), arrays(inputs), **{way: candidate})
    assert report.cause == "operator", report.verdict
    op = report.ops[report.first_bad_op]
    assert (op.index, op.subgraph, op.inner_op) == place, report.verdict


def test_a_fault_in_a_later_turn_of_a_loop() -> None:
    """The body doubles the values; with a ReLU6 on that, the first iterations are right."""

    def edit(model: schema.ModelT) -> None:
        for graph in model.subgraphs:
            for op in graph.operators:
                if len(op.inputs) == 2 and op.inputs[0] == op.inputs[1]:
                    op.builtinOptionsType = schema.BuiltinOptions.AddOptions
                    op.builtinOptions = schema.AddOptionsT(schema.ActivationFunctionType.RELU6)

    content, inputs = graphs.loop(grows=False).to_bytes(), [np.int32(9), np.abs(VALUES)]
    for candidate in ({"runner": runner(edit)}, {"candidate": edited(content, edit)}):
        op = api.diff(content, arrays(inputs), **candidate).ops[0]
        assert (op.status, op.subgraph, op.inner_op) == ("fail", 2, 0)


def test_a_wrong_initial_value_shows_where_it_is_read() -> None:
    def edit(model: schema.ModelT) -> None:
        for buffer in model.buffers:
            if buffer.data is not None and len(buffer.data) == 16:
                buffer.data = np.zeros(16, np.uint8)

    content = graphs.accumulator().to_bytes()
    for candidate in ({"runner": runner(edit)}, {"candidate": edited(content, edit)}):
        report = api.diff(content, [VALUES], **candidate)
        assert [op.type for op in report.ops if op.status == "fail"] == ["READ_VARIABLE"]


def test_the_shipped_runner_handles_empty_tensors(ferrule: Ferrule, tmp_path: Path) -> None:
    model = graphs.positive_values().save(tmp_path / "model.tflite")
    report = diff(ferrule, model, "zeros", "--runner", litert("reference"))
    assert with_status(report, "ok") == [0, 1, 2, 3]


def test_a_wrong_dynamic_shape_is_named() -> None:
    def short(content: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return [x[:-1] if x.shape == (7, 48) else x for x in runner()(content, inputs)]

    content = graphs.dense_on_first_rows().to_bytes()
    report = api.diff(content, [ROWS, np.int32([7, 48])], runner=short)
    assert (report.cause, report.first_bad_op) == ("operator", 0)
    assert "the shape [6, 48] for [7, 48]" in report.verdict


def test_a_signature_and_resized_inputs() -> None:
    content = graphs.two_signatures().to_bytes()
    program = api.load(content).compile("reference", signature="second", shapes={"x": (7,)})
    inputs = [np.array([True]), np.linspace(0, 1, 7, dtype=np.float32)]
    assert api.diff(program, inputs, runner=runner()).ok
    fault = swap("MUL", "ADD")
    for candidate in ({"runner": runner(fault)}, {"candidate": edited(content, fault)}):
        op = api.diff(program, inputs, **candidate).ops[0]
        assert (op.status, op.subgraph, op.inner_op) == ("fail", 4, 0)


def int4_layer() -> ModelWriter:
    model = ModelWriter()
    values = np.random.default_rng(0).integers(-8, 8, (8, 32), np.int8)
    operands = [model.input(np.int8, [2, 32], Quantization(0.1))]
    operands += [packed(model, values, "INT4", Quantization(0.1)), None]
    model.output(model.op("FULLY_CONNECTED", operands, TensorType(np.int8, (), Quantization(0.5))))
    return model


@pytest.mark.parametrize(
    ("model", "is_compact"),
    [
        (int4_layer(), lambda tensor: tensor.type == schema.TensorType.INT4),
        (sparse_layer(), lambda tensor: tensor.sparsity),
        (dense_layers(1)[0], lambda tensor: tensor.quantization and tensor.quantization.details),
    ],
    ids=["int4", "sparse", "blocks"],
)
def test_submodels_keep_weights_in_their_stored_form(
    model: ModelWriter, is_compact: Callable[[schema.TensorT], object]
) -> None:
    def misread(submodel: schema.ModelT) -> None:
        for tensor in filter(is_compact, submodel.subgraphs[0].tensors):
            submodel.buffers[tensor.buffer].data = submodel.buffers[tensor.buffer].data[::-1].copy()

    assert api.diff(model.to_bytes(), runner=runner(reference=False)).ok
    report = api.diff(model.to_bytes(), runner=runner(misread, reference=False))
    assert (report.cause, report.ops[report.first_bad_op].type) == ("operator", "FULLY_CONNECTED")


@pytest.mark.parametrize(
    ("name", "operator"),
    [
        ("mnist_lstm_float32", "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        ("mnist_lstm_int8", "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        pytest.param(
            "ssd_mobilenet_v1_uint8",
            "TFLite_Detection_PostProcess",
            marks=pytest.mark.full(target="tools"),
        ),
    ],
)
def test_faults_in_stateful_and_custom_operators(name: str, operator: str, corpus: Path) -> None:
    def edit(model: schema.ModelT) -> None:
        for op in model.subgraphs[0].operators:
            if op.customOptions is not None:
                options = flexbuffers.Loads(bytes(op.customOptions)) | {"w_scale": 4.0}
                op.customOptions = np.frombuffer(flexbuffers.Dumps(options), np.uint8)
            elif hasattr(op.builtinOptions, "cellClip"):
                op.builtinOptions.cellClip = 0.5

    content = (corpus / name / "model.tflite").read_bytes()
    inputs = load_numbered(corpus / name, "input")
    for candidate in ({"runner": runner(edit)}, {"candidate": edited(content, edit)}):
        report = api.diff(content, inputs, **candidate)
        assert [op.type for op in report.ops if op.status == "fail"] == [operator]


def far_weights(path: Path, offset: int) -> Path:
    """x * weights + x, with the weights after the FlatBuffer."""
    model = ModelWriter()
    x = model.input(np.float32, [4])
    model.output(model.op("ADD", [model.op("MUL", [x, model.constant(VALUES)]), x]))
    vars(model.model.buffers[1]).update(data=None, offset=offset, size=VALUES.nbytes)
    with model.save(path).open("r+b") as file:
        file.seek(offset)
        file.write(VALUES.tobytes())
    return path


@pytest.mark.parametrize(
    "offset", [4096, pytest.param(2**31 + 64, marks=pytest.mark.full(target="tools"))]
)
def test_weights_after_the_flatbuffer(offset: int, ferrule: Ferrule, tmp_path: Path) -> None:
    model = far_weights(tmp_path / "model.tflite", offset)
    assert with_status(diff(ferrule, model, "--runner", litert("reference")), "ok") == [0, 1]
    assert with_status(diff(ferrule, model), "ok") == [0, 1]
    ferrule.succeed("run", model, "ramp:1:5", "--to", 1, "--output", tmp_path)
    ferrule.succeed("run", model, "--from", 1, "--resume", tmp_path, "--output", tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), np.arange(1, 5) * (1 + VALUES))
    assert ferrule.json("bench", model, "--runs", 1, "--profile")["results"][0]["steps"]
    model.unlink()


FAULTY_RUNNER = f"""
import runpy, sys
from pathlib import Path
from ai_edge_litert import schema_py_generated as schema
import flatbuffers
path = Path(sys.argv[-3])
model = schema.ModelT.InitFromPackedBuf(bytearray(path.read_bytes()))
old, new = (getattr(schema.BuiltinOperator, sys.argv.pop(1)) for _ in range(2))
for code in model.operatorCodes:
    if code.builtinCode == old:
        code.builtinCode = code.deprecatedBuiltinCode = new
builder = flatbuffers.Builder()
builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
path.write_bytes(builder.Output())
runpy.run_path({str(ROOT / "runners/litert.py")!r}, run_name="__main__")
"""


@pytest.mark.parametrize(
    ("case", "names", "operators"),
    [
        ("choice of True, same=False", ("MUL", "ADD"), ["IF"]),
        ("dense on 50 rows", ("LOGISTIC", "TANH"), ["LOGISTIC"]),
        (
            "variable in a loop",
            ("MUL", "ADD"),
            ["VAR_HANDLE", "ASSIGN_VARIABLE", "WHILE", "READ_VARIABLE"],
        ),
    ],
)
def test_a_reproducer_stands_alone(
    case: str, names: tuple[str, str], operators: list[str], ferrule: Ferrule, tmp_path: Path
) -> None:
    model, inputs = CASES[case]
    (tmp_path / "runner.py").write_text(FAULTY_RUNNER)
    command = python_command(tmp_path / "runner.py", *names, "--kernels", "reference")
    files = [model.save(tmp_path / "model.tflite"), *save_numbered(tmp_path, "input", inputs)]
    report = diff(ferrule, *files, "--runner", command, "--reduce", tmp_path / "bug")
    submodel = Path(report["reproducer"]["model"]).read_bytes()
    assert api.load(submodel).operators == operators
    given, expected = (load_numbered(tmp_path / "bug", part) for part in ("input", "expected"))
    np.testing.assert_allclose(runner()(submodel, given), expected, atol=1e-6)
    assert not np.allclose(runner(swap(*names))(submodel, given), expected, atol=1e-3)


@pytest.mark.parametrize("shut", [-np.inf, np.finfo(np.float32).min])
def test_an_attention_mask_is_no_bad_input(shut: float) -> None:
    model = ModelWriter()
    masked = model.op("ADD", [model.input(np.float32, [4, 4]), model.input(np.float32, [4, 4])])
    model.output(model.op("SOFTMAX", [masked], beta=1.0))
    inputs = [ROWS[:4, :4].copy(), np.triu(np.full((4, 4), shut, np.float32), 1)]
    assert [op.status for op in api.diff(model.to_bytes(), inputs).ops] == ["ok", "ok"]
    # LiteRT's ADD clamps minus infinity to the lowest float.
    report = api.diff(model.to_bytes(), inputs, runner=runner())
    assert report.first_bad_op == (0 if np.isinf(shut) else None)
    original = model.to_bytes()
    model.graph.operators[1].builtinOptions.beta = 1.01
    assert api.diff(original, inputs, candidate=model.to_bytes()).first_bad_op == 1
