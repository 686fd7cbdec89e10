"""What Ferrule cannot run is listed at load, all at once, with exit code 3."""

from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from formats.loading.samples import add_one, refusal
from formats.tflite.writer import Activation, ModelWriter
from harness import EXTENDED_MODELS, Ferrule


def unknown_operators(custom_name: bytes = b"MyFilter") -> ModelWriter:
    """Operators 0, 2 and 3 are a future version, an unknown builtin and a custom one."""
    model = ModelWriter()
    x = model.input(np.float32, (4,))
    x = model.op("RELU", [model.op("ADD", [x, x], version=99)])
    x = model.op("COS", [x])
    model.model.operatorCodes[-1].builtinCode = 4000
    x = model.op("CUSTOM", [x])
    model.model.operatorCodes[-1].customCode = custom_name
    model.output(model.op("RESHAPE", [x, model.integers([7])]))
    return model


def test_one_message_lists_them_all(ferrule: Ferrule, tmp_path: Path) -> None:
    message = refusal(ferrule, unknown_operators().save(tmp_path / "model.tflite"), exit_code=3)
    heading, *lines = message.splitlines()
    assert "3 operators" in heading
    assert "ADD (operator 0): it has version 99" in lines[0]
    assert "BUILTIN_4000 (operator 2)" in lines[1]
    assert "MyFilter (operator 3): it is a custom operator" in lines[2]


def test_a_custom_name_cannot_steer_the_terminal(ferrule: Ferrule, tmp_path: Path) -> None:
    path = unknown_operators(b"a\x1b[2J\xffb").save(tmp_path / "model.tflite")
    assert "a\\x1b[2J\\xffb (operator 3)" in refusal(ferrule, path, exit_code=3)


def test_every_builtin_has_its_name(ferrule: Ferrule, tmp_path: Path) -> None:
    names = [name for name in vars(schema.BuiltinOperator) if name.isupper()]
    model = ModelWriter()
    x = model.input(np.float32, (4,))
    for name in names:
        model.output(model.op(name, [x], version=99))
    message = refusal(ferrule, model.save(tmp_path / "model.tflite"), exit_code=3)
    assert [line.split()[0] for line in message.splitlines()[1:]] == names


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"type": schema.TensorType.STRING}, "has type string"),
        ({"type": schema.TensorType.INT4, "buffer": 0}, "has type int4 and is not a constant"),
        ({"type": 100}, "has the unknown type 100"),
        ({"type": schema.TensorType.INT4, "sparsity": schema.SparsityParametersT()}, "is sparse"),
        ({"externalBuffer": 1, "buffer": 0}, "is stored in another file"),
        ({"shape": [1] * 8 + [3]}, "has over 8 axes"),
    ],
)
def test_unsupported_tensor(
    ferrule: Ferrule, tmp_path: Path, fields: dict[str, object], reason: str
) -> None:
    model = add_one()
    vars(model.graph.tensors[1]).update(fields)
    message = refusal(ferrule, model.save(tmp_path / "model.tflite"), exit_code=3)
    assert f"ADD (operator 0): input 1 {reason}" in message


def test_attributes_are_never_ignored(ferrule: Ferrule, tmp_path: Path) -> None:
    model = ModelWriter()
    x = model.input(np.float32, (2, 2))
    model.output(
        model.op("ADD", [x, x], fused_activation_function=Activation.TANH),
        model.op("CONCATENATION", [x, x], fused_activation_function=Activation.RELU),
        model.op("FULLY_CONNECTED", [x, x, None], weights_format=1),
    )
    message = refusal(ferrule, model.save(tmp_path / "model.tflite"), exit_code=3)
    for clue in ("3 operators", "activation, number 4", "shuffled"):
        assert clue in message


def test_an_option_from_the_future_is_refused(ferrule: Ferrule, tmp_path: Path) -> None:
    class FutureOptions:
        def Pack(self, builder: flatbuffers.Builder) -> int:
            builder.StartObject(9)
            builder.PrependInt32Slot(8, 1, 0)
            return builder.EndObject()

    model = add_one()
    model.graph.operators[0].builtinOptionsType = schema.BuiltinOptions.AddOptions
    model.graph.operators[0].builtinOptions = FutureOptions()
    message = refusal(ferrule, model.save(tmp_path / "model.tflite"), exit_code=3)
    assert "an option that is newer" in message


@pytest.mark.parametrize("name", EXTENDED_MODELS)
def test_no_real_model_is_called_invalid(ferrule: Ferrule, corpus: Path, name: str) -> None:
    result = ferrule.call("inspect", corpus / name / "model.tflite")
    assert result.returncode in (0, 3), result.stderr
