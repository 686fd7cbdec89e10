"""Small models for the loader's tests, and the check that a file is refused properly."""

import resource
from collections.abc import Callable
from pathlib import Path

import numpy as np

from formats.tflite.writer import SAME, ModelWriter, Quantization, TensorType
from harness import Ferrule


def small_network() -> ModelWriter:
    """A few kinds of int8 operator in a file of about 2 KB."""
    steps = Quantization(0.05, -3)
    model = ModelWriter()
    image = model.input(np.int8, (1, 6, 6, 2), steps)
    padded = model.op("PAD", [image, model.integers([[0, 0], [1, 1], [1, 1], [0, 0]])])
    filters = np.arange(54, dtype=np.int8).reshape(3, 3, 3, 2) - 27
    weights = model.constant(filters, Quantization([0.01, 0.02, 0.03]))
    bias = model.constant(np.array([5, -5, 0], np.int32), Quantization([5e-4, 1e-3, 15e-4]))
    window = {"padding": SAME, "stride_h": 2, "stride_w": 2}
    features = model.op("CONV_2D", [padded, weights, bias], **window)
    pooled = model.op("MAX_POOL_2D", [features], filter_height=2, filter_width=2, **window)
    joined = model.op("CONCATENATION", [pooled, model.op("ADD", [pooled, pooled])], axis=3)
    rows = model.op("RESHAPE", [joined, model.integers([-1, 6])])
    picked = model.op("GATHER", [rows, model.integers([3, 0])], axis=0)
    scores = TensorType(np.int8, (), Quantization(1 / 256, -128))
    model.output(model.op("SOFTMAX", [picked], scores, beta=1.0))
    return model


def add_one() -> ModelWriter:
    """Tensor 2 = tensor 0, the input of three floats, + tensor 1, three ones in buffer 1."""
    model = ModelWriter()
    x = model.input(np.float32, (3,))
    model.output(model.op("ADD", [x, model.constant(np.ones(3, np.float32))]))
    return model


def refusal(ferrule: Ferrule, path: Path, exit_code: int = 2) -> str:
    """The message with which `run` refuses the model."""
    result = ferrule.call("run", path, "zeros")
    assert result.returncode == exit_code, result.stderr
    assert result.stdout == ""
    return result.stderr


def limited(**limits: int) -> Callable[[], None]:
    """A `preexec_fn` that sets soft limits: `AS=n` stands for RLIMIT_AS."""

    def apply() -> None:
        for name, value in {"CORE": 0, **limits}.items():
            kind = getattr(resource, f"RLIMIT_{name}")
            resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))

    return apply
