"""Many runs of one execution: state that lasts, and shapes that keep changing."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import ferrule
from formats.tflite.writer import SAME, ModelWriter
from harness import TIMEOUT_SECONDS, Ferrule


@pytest.mark.parametrize("resolver", ["AUTO", "BUILTIN_REF"])
def test_the_streaming_model_follows_litert_over_its_stream(corpus: Path, resolver: str) -> None:
    folder = corpus / "wake_word_streaming_int8"

    def scores(interpreter: Interpreter) -> list[np.ndarray]:
        interpreter.allocate_tensors()
        (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
        values = []
        for frame in np.load(folder / "stream_input_0.npy"):
            interpreter.set_tensor(source["index"], frame.reshape(source["shape"]))
            interpreter.invoke()
            values.append(interpreter.get_tensor(result["index"]))
        return values

    model = str(folder / "model.tflite")
    expected = scores(Interpreter(model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF))
    assert np.ptp(expected) > 100, "the stream holds a wake word"
    kind = ferrule.OpResolverType[resolver]
    actual = scores(ferrule.Interpreter(model, experimental_op_resolver_type=kind))
    np.testing.assert_array_equal(actual, expected)


def test_calls_that_keep_state_hear_the_wake_word(corpus: Path) -> None:
    folder = corpus / "wake_word_streaming_int8"
    program = ferrule.load(folder / "model.tflite").compile(state="keep")
    frames = np.load(folder / "stream_input_0.npy")
    scores = [program(frame.reshape(program.inputs[0].shape))[0].item() for frame in frames]
    assert scores == np.load(folder / "stream_expected_0.npy").ravel().tolist()
    assert max(scores) == 255


@pytest.mark.parametrize(
    ("name", "has_state"),
    [("wake_word_streaming_int8", True), ("mnist_lstm_int8", True), ("resnet8_int8", False)],
)
def test_inspect_shows_state(corpus: Path, name: str, has_state: bool) -> None:
    command, model = Ferrule.locate(), corpus / name / "model.tflite"
    assert command.json("inspect", model)["has_state"] is has_state
    assert ("It has state" in command.succeed("inspect", model)) is has_state


SHAPES_SCRIPT = """
import resource, sys
import numpy as np
import ferrule

program = ferrule.load(sys.argv[1]).compile(threads=1)
image = np.ones((1, 100, 100, 16), np.float32)
program(image)
largest = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for turn in range(1000):
    program(image[:, : 60 + turn // 25, : 60 + turn % 25])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - largest)
"""


def test_a_thousand_shapes_take_no_more_memory_than_the_largest(tmp_path: Path) -> None:
    model = ModelWriter()
    x = model.input(np.float32, (1, 8, 8, 16))
    model.graph.tensors[x].shapeSignature = [1, -1, -1, 16]
    for _ in range(3):
        operands = [np.ones((16, 3, 3, 16), np.float32), np.ones(16, np.float32)]
        inputs = [x, *map(model.constant, operands)]
        x = model.op("CONV_2D", inputs, padding=SAME, stride_h=1, stride_w=1)
    model.output(x)
    script = f"import sys; sys.path = {sys.path!r}\n{SHAPES_SCRIPT}"
    command = [sys.executable, "-c", script, model.save(tmp_path / "model.tflite")]
    growth_kib = int(subprocess.check_output(command, timeout=TIMEOUT_SECONDS))
    # The allocator may keep a few freed tensors, of 625 KiB each. Keeping all would take 1 GiB.
    assert growth_kib < 4096
