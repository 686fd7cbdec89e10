"""Ferrule as a delegate of LiteRT. `make test-delegate` repeats this on the newest release."""

import statistics
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

import ferrule
from formats.tflite.case import Case
from formats.tflite.litert import corpus_mismatch
from formats.tflite.test_random_operators import OPERATORS
from formats.tflite.writer import ModelWriter, TensorType
from harness import CORE_MODELS, EXTENDED_MODELS, Ferrule, load_numbered

LIBRARY = Ferrule.locate().path.parents[1] / "lib/libferrule_delegate.so"


def delegated(model: bytes, **options: object) -> Interpreter:
    """What the delegate leaves runs on the reference kernels, so that integers stay comparable."""
    return Interpreter(
        model_content=model,
        experimental_delegates=[load_delegate(str(LIBRARY), options)],
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
    )


def plain(model: bytes) -> Interpreter:
    return Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )


def call(interpreter: Interpreter, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    details = interpreter.get_input_details()
    for each, array in zip(details, inputs, strict=True):
        if tuple(each["shape"]) != array.shape:
            interpreter.resize_tensor_input(each["index"], array.shape)
    interpreter.allocate_tensors()
    for each, array in zip(details, inputs, strict=True):
        interpreter.set_tensor(each["index"], array)
    interpreter.invoke()
    return [
        np.asarray(interpreter.get_tensor(each["index"]))
        if all(each["shape"])
        else np.empty(each["shape"], each["dtype"])
        for each in interpreter.get_output_details()
    ]


def runs_taken(interpreter: Interpreter) -> list[dict]:
    return [op for op in interpreter._get_ops_details() if op["op_name"] == "DELEGATE"]


def is_taken_whole(interpreter: Interpreter) -> bool:
    runs = runs_taken(interpreter)
    outputs = {each["index"] for each in interpreter.get_output_details()}
    inputs = {each["index"] for each in interpreter.get_input_details()}
    computed = {
        int(i)
        for op in interpreter._get_ops_details()
        if op["op_name"] != "DELEGATE"
        for i in op["outputs"]
    }
    return (
        len(runs) == 1
        and outputs - inputs <= set(runs[0]["outputs"])
        and not computed & set(runs[0]["inputs"])
    )


@pytest.mark.parametrize("name", CORE_MODELS + EXTENDED_MODELS)
def test_the_corpus_is_right(corpus: Path, name: str, request: pytest.FixtureRequest) -> None:
    if name == "ssd_mobilenet_v1_uint8" and version("ai-edge-litert") == "2.4.1":
        reason = "this release's own uint8 convolution differs from that of 2.3.0, by one step"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    model = (corpus / name / "model.tflite").read_bytes()
    inputs = load_numbered(corpus / name, "input")
    interpreter = delegated(model, threads=2)
    assert corpus_mismatch(corpus / name, call(interpreter, inputs)) is None
    assert is_taken_whole(interpreter) if name in CORE_MODELS else runs_taken(interpreter)


@pytest.mark.parametrize("operator", OPERATORS)
def test_each_operator_keeps_its_options(operator: str) -> None:
    """Ferrule's own reading of the same file is checked against LiteRT in tests/python/formats."""
    taken = 0
    for seed in range(12):
        case = Case(operator, seed)
        expected = ferrule.load(case.model.to_bytes()).compile()(*case.inputs)
        for output, result in zip(case.outputs, expected, strict=True):
            case.model.graph.tensors[output].shape = list(result.shape)
        interpreter = Interpreter(
            model_content=case.model.to_bytes(),
            experimental_delegates=[load_delegate(str(LIBRARY))],
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        if not is_taken_whole(interpreter):
            continue
        taken += 1
        for actual, wanted in zip(call(interpreter, case.inputs), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, case.description, strict=True)
    assert taken >= 10


def test_an_operator_that_ferrule_lacks_stays_with_litert() -> None:
    model = ModelWriter()
    x = model.op("RELU", [model.input(np.float32, [4])])
    model.output(model.op("NEG", [model.op("STABLEHLO_ADD", [x, x])]))
    with pytest.raises(ferrule.UnsupportedError):
        ferrule.load(model.to_bytes())
    interpreter = Interpreter(
        model_content=model.to_bytes(), experimental_delegates=[load_delegate(str(LIBRARY))]
    )
    assert call(interpreter, [np.float32([1, -2, 3, -4])])[0].tolist() == [-2, 0, -6, 0]
    assert len(runs_taken(interpreter)) == 2


def test_inputs_can_be_resized(corpus: Path) -> None:
    model = (corpus / "resnet8_int8/model.tflite").read_bytes()
    interpreter, peer = delegated(model), plain(model)
    for batch in (1, 3, 2, 1):
        images = np.random.default_rng(batch).integers(-128, 128, (batch, 32, 32, 3), np.int8)
        np.testing.assert_array_equal(call(interpreter, [images]), call(peer, [images]))


def test_a_resize_that_changes_the_rank_or_does_not_fit() -> None:
    model = ModelWriter()
    model.output(
        model.op("ADD", [model.input(np.float32, [2]), model.constant(np.float32([1, 2]))])
    )
    interpreter = delegated(model.to_bytes())
    assert call(interpreter, [np.zeros([2], np.float32)])[0].tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="Ferrule"):
        call(interpreter, [np.zeros([3], np.float32)])
    assert call(interpreter, [np.ones([2, 1], np.float32)])[0].tolist() == [[2, 3], [2, 3]]


def test_a_shape_that_depends_on_data() -> None:
    model = ModelWriter()
    places = model.op("WHERE", [model.input(np.bool_, [4])], TensorType(np.int64, [1, 1]))
    model.output(places)
    interpreter = delegated(model.to_bytes())
    assert is_taken_whole(interpreter)
    for mask in ([1, 0, 1, 1], [0, 1, 0, 0], [1, 1, 1, 1]):
        (result,) = call(interpreter, [np.array(mask, bool)])
        np.testing.assert_array_equal(result, np.argwhere(mask))


@pytest.mark.parametrize("name", ["mnist_lstm_int8", "wake_word_streaming_int8"])
def test_state_is_kept_and_reset_as_in_litert(corpus: Path, name: str) -> None:
    model = (corpus / name / "model.tflite").read_bytes()
    (shape,) = (array.shape for array in load_numbered(corpus / name, "input"))
    interpreter, peer = delegated(model), plain(model)
    for turn in range(8):
        inputs = [np.random.default_rng(turn).integers(-128, 128, shape, np.int8)]
        if turn == 5:
            interpreter.reset_all_variables()
            peer.reset_all_variables()
        dtype = peer.get_input_details()[0]["dtype"]
        inputs = [array.astype(dtype) for array in inputs]
        np.testing.assert_array_equal(call(interpreter, inputs), call(peer, inputs))


def test_several_signatures() -> None:
    model = ModelWriter()
    other = ModelWriter(model)
    for graph, name, operator in ((model, "negate", "NEG"), (other, "square", "SQUARE")):
        graph.output(graph.op(operator, [graph.input(np.float32, [2])]))
        add_signature(model, name, graph)
    interpreter = delegated(model.to_bytes())
    negate, square = map(interpreter.get_signature_runner, ("negate", "square"))
    for x in (np.float32([1, 2]), np.float32([3, 4, 5])):
        assert (negate(x=x)["y"].tolist(), square(x=x)["y"].tolist()) == (
            (-x).tolist(),
            (x * x).tolist(),
        )


def add_signature(model: ModelWriter, name: str, graph: ModelWriter) -> None:
    def port(key: str, tensor: int) -> schema.TensorMapT:
        made = schema.TensorMapT()
        made.name, made.tensorIndex = key, tensor
        return made

    signature = schema.SignatureDefT()
    signature.signatureKey = name
    signature.subgraphIndex = model.model.subgraphs.index(graph.graph)
    signature.inputs = [port("x", graph.graph.inputs[0])]
    signature.outputs = [port("y", graph.graph.outputs[0])]
    model.model.signatureDefs = [*(model.model.signatureDefs or []), signature]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thread": 2}, 'no option "thread"'),
        ({"threads": "many"}, "from 1 up"),
        ({"backend": "tpu"}, 'no backend called "tpu"'),
    ],
)
def test_a_wrong_option_is_named(options: dict[str, object], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        load_delegate(str(LIBRARY), options)


def test_the_backend_option_chooses_the_kernels(corpus: Path) -> None:
    model = corpus / "resnet8_float32/model.tflite"
    inputs = load_numbered(model.parent, "input")
    own = {name: ferrule.load(model).compile(name)(*inputs)[0] for name in ("cpu", "reference")}
    assert own["cpu"].tobytes() != own["reference"].tobytes()
    for name, expected in own.items():
        assert (
            call(delegated(model.read_bytes(), backend=name), inputs)[0].tobytes()
            == expected.tobytes()
        )


def seconds_for(invoke: Callable[[], None], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        invoke()
    return time.perf_counter() - start


@pytest.mark.full(target="timing")
@pytest.mark.parametrize("name", CORE_MODELS)
def test_it_is_as_fast_as_ferrule_itself(
    corpus: Path, name: str, request: pytest.FixtureRequest
) -> None:
    if name == "anomaly_autoencoder_int8":
        request.applymarker(pytest.mark.xfail(reason="LiteRT's call of a node is 7% of its 4 µs"))
    model = corpus / name / "model.tflite"
    inputs = load_numbered(model.parent, "input")
    # LiteRT's own part of a call is no cost of the delegate's, but shows on the smallest model.
    nothing = ModelWriter()
    nothing.output(nothing.input(np.float32, [1]))
    idle = plain(nothing.to_bytes()), ferrule.Interpreter(model_content=nothing.to_bytes())
    for interpreter in idle:
        call(interpreter, [np.float32([0])])
    # Where memory lies moves a small model's time by several percent, so each side gets many.
    ratios = []
    for _ in range(9):
        pair = (
            delegated(model.read_bytes(), threads=1),
            ferrule.Interpreter(str(model), num_threads=1),
        )
        for interpreter in pair:
            call(interpreter, inputs)
        count = int(0.002 / seconds_for(pair[0].invoke, 1)) + 1
        for _ in range(9):
            through, own, call_of_litert, own_call = (
                seconds_for(each.invoke, count) for each in (*pair, *idle)
            )
            ratios.append((through - (call_of_litert - own_call)) / own)
    assert statistics.median(ratios) <= 1.05
