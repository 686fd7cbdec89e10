"""Models quantized by ONNX Runtime's own tool, in its three forms."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions, quantization
from onnxruntime.quantization import QuantFormat, QuantType

import ferrule
from formats.onnx.models import load, noise, parse
from harness import Ferrule

NETWORK = """
network (float[n, 3, 12, 12] x) => (float[n, 10] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, stem, stem_bias)
    b = Relu (a)
    c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
    d = Conv <group = 16, pads = [1, 1, 1, 1]> (c, depthwise)
    e = Conv (d, pointwise, pointwise_bias)
    f = Add (c, e)
    g = GlobalAveragePool (f)
    h = Flatten (g)
    i = MatMul (h, hidden)
    y = Gemm <transB = 1> (i, head, head_bias)
}"""
WEIGHTS = {
    "stem": (16, 3, 3, 3),
    "stem_bias": (16,),
    "depthwise": (16, 1, 3, 3),
    "pointwise": (16, 16, 1, 1),
    "pointwise_bias": (16,),
    "hidden": (16, 24),
    "head": (10, 24),
    "head_bias": (10,),
}
IMAGES = noise(3, 3, 12, 12)
TYPES = [
    (QuantType.QInt8, QuantType.QInt8),
    (QuantType.QUInt8, QuantType.QInt8),
    (QuantType.QUInt8, QuantType.QUInt8),
]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self.batches: Iterator[dict[str, np.ndarray]] = iter([{"x": IMAGES}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


@pytest.fixture
def source(tmp_path: Path) -> Path:
    weights = {name: noise(*shape, seed=i) / 4 for i, (name, shape) in enumerate(WEIGHTS.items())}
    onnx.save(parse(NETWORK, weights=weights), tmp_path / "float.onnx")
    return tmp_path / "float.onnx"


def oracle(model: onnx.ModelProto | Path, *, is_unsigned: bool) -> list[np.ndarray]:
    """By default ONNX Runtime saturates sums of uint8 by int8 on processors without VNNI.

    It computes with uint8 values for every QDQ model.
    """
    options = SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", str(int(is_unsigned)))
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    return InferenceSession(source, options, ["CPUExecutionProvider"]).run(None, {"x": IMAGES})


def quantize_statically(source: Path, **options: Any) -> Path:  # noqa: ANN401
    path = source.with_name("quantized.onnx")
    quantization.quantize_static(source, path, Calibration(), **options)
    return path


def output_step(path: Path) -> float:
    (scale,) = (w for w in onnx.load(path).graph.initializer if w.name == "y_scale")
    return float(onnx.numpy_helper.to_array(scale))


def kernels_of(command: Ferrule, path: Path) -> str:
    (result,) = command.json("bench", path, "--profile", "--runs", 1, "--warmup", 0)["results"]
    return "\n".join(step["kernel"] for step in result["steps"])


@pytest.fixture
def command(ferrule: Ferrule) -> Ferrule:
    """The fixture's own name would hide the package."""
    return ferrule


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("types", TYPES, ids=lambda types: f"{types[0]}-{types[1]}")
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator], ids=str)
def test_static_forms(
    source: Path, form: QuantFormat, types: tuple[QuantType, QuantType], per_channel: bool
) -> None:
    """Runtimes differ in which layers they sum in float, where a rare value rounds apart."""
    path = quantize_statically(
        source,
        quant_format=form,
        activation_type=types[0],
        weight_type=types[1],
        per_channel=per_channel,
    )
    (expected,) = oracle(path, is_unsigned=form == QuantFormat.QDQ or types[0] == QuantType.QUInt8)
    for optimize in (True, False):
        (result,) = ferrule.load(path).compile(optimize=optimize)(IMAGES)
        assert np.abs(result - expected).max() < 1.5 * output_step(path)
        assert (result == expected).mean() > 0.9


@pytest.mark.parametrize("types", TYPES, ids=lambda types: f"{types[0]}-{types[1]}")
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator], ids=str)
def test_static_forms_run_on_integers(
    command: Ferrule,
    isas: list[str],
    source: Path,
    form: QuantFormat,
    types: tuple[QuantType, QuantType],
) -> None:
    path = quantize_statically(
        source,
        quant_format=form,
        activation_type=types[0],
        weight_type=types[1],
        per_channel=types[1] == QuantType.QInt8,
    )
    kernels = kernels_of(command, path)
    assert (kernels.count("-q8"), kernels.count("-f32")) == (5, 0), kernels
    model = ferrule.load(path)
    assert not model.compile().fallback_ops
    (expected,) = model.compile(backend="reference")(IMAGES)
    for isa in isas:
        np.testing.assert_array_equal(model.compile(isa=isa)(IMAGES)[0], expected, isa)
    report = ferrule.diff(model, [IMAGES[:1]])
    assert report.ok, str(report)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8], ids=str)
def test_dynamic_form(
    command: Ferrule, isas: list[str], source: Path, weight_type: QuantType, per_channel: bool
) -> None:
    path = source.with_name("dynamic.onnx")
    quantization.quantize_dynamic(source, path, weight_type=weight_type, per_channel=per_channel)
    (expected,) = oracle(path, is_unsigned=True)
    model = ferrule.load(path)
    for options in ({"optimize": False}, {"backend": "reference"}, *({"isa": isa} for isa in isas)):
        (result,) = model.compile(**options)(IMAGES)
        assert np.abs(result - expected).max() <= 2e-3 * np.abs(expected).max(), options
    assert kernels_of(command, path).count("-dynamic") >= 4


@pytest.mark.parametrize("groups", [1, 3])
def test_a_bias_that_is_floored_to_whole_steps(
    command: Ferrule, isas: list[str], tmp_path: Path, groups: int
) -> None:
    """As in the quantized export of Kokoro."""
    text = f"""g (float[n, 3, 12, 12] x) => (float[n, 6, 10, 10] y)
        <float scale = {{0.01}}, uint8 zero = {{120}}, int64[4] shape = {{1, 6, 1, 1}}> {{
        q, x_scale, x_zero = DynamicQuantizeLinear (x)
        step = Mul (x_scale, scale)
        sums = ConvInteger <group = {groups}> (q, w, x_zero, zero)
        ratio = Div (bias, step)
        floor = Floor (ratio)
        steps = Cast <to = 6> (floor)
        column = Reshape (steps, shape)
        biased = Add (sums, column)
        real = Cast <to = 1> (biased)
        y = Mul (real, step)
    }}"""
    w = np.random.default_rng(0).integers(0, 256, (6, 3 // groups, 3, 3), np.uint8)
    onnx.save(parse(text, weights={"w": w, "bias": noise(6)}), path := tmp_path / "model.onnx")
    (expected,) = oracle(path, is_unsigned=True)
    model = ferrule.load(path)
    for options in ({"optimize": False}, {"backend": "reference"}, *({"isa": isa} for isa in isas)):
        np.testing.assert_array_equal(model.compile(**options)(IMAGES)[0], expected, str(options))
    assert groups > 1 or "-dynamic" in kernels_of(command, path)


@pytest.mark.parametrize(
    ("nodes", "operator"),
    [
        ("y = Sigmoid (x)", "QLinearSigmoid"),
        ("y = LeakyRelu <alpha = 0.3> (x)", "QLinearLeakyRelu"),
        ("y = Softmax <axis = 1> (x)", "QLinearSoftmax"),
        ("y = AveragePool <kernel_shape = [3, 3]> (x)", "QLinearAveragePool"),
        ("a = Sigmoid (x)  y = Mul (a, x)", "QLinearMul"),
        ("a = Sigmoid (x)  y = Concat <axis = 1> (a, x)", "QLinearConcat"),
        ("a = Sigmoid (x)  c = Less (a, x)  y = Where (c, a, x)", "QLinearWhere"),
    ],
    ids=lambda value: value if value.startswith("Q") else "",
)
def test_operators_of_onnx_runtime(source: Path, nodes: str, operator: str) -> None:
    onnx.save(parse(f"g (float[3, 3, 12, 12] x) => (float[n, c, h, w] y) {{ {nodes} }}"), source)
    path = quantize_statically(
        source,
        quant_format=QuantFormat.QOperator,
        activation_type=QuantType.QUInt8,
        extra_options={"ForceQuantizeNoInputCheck": True},
    )
    assert operator in {node.op_type for node in onnx.load(path).graph.node}
    (expected,) = oracle(path, is_unsigned=True)
    (result,) = ferrule.load(path).compile()(IMAGES)
    assert np.abs(result - expected).max() < 1.5 * output_step(path)


def test_dynamic_form_as_onnx_runtime_fuses_it(command: Ferrule, source: Path) -> None:
    text = """
        g (float[n, 3, 12, 12] x) => (float[n, 3, 12, 12] y) {
            a = MatMul (x, u)  b = MatMul (x, v)  c = Add (a, b)  y = MatMul (c, w)
        }"""
    weights = {name: noise(12, 12, seed=ord(name)) for name in "uvw"}
    onnx.save(parse(text, weights=weights), source)
    path = source.with_name("fused.onnx")
    quantization.quantize_dynamic(source, source)
    options = SessionOptions()
    options.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    InferenceSession(source, options, ["CPUExecutionProvider"])
    types = {node.op_type for node in onnx.load(path).graph.node}
    assert {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"} <= types
    (expected,) = oracle(path, is_unsigned=True)
    (result,) = ferrule.load(path).compile()(IMAGES)
    assert np.abs(result - expected).max() <= 2e-3 * np.abs(expected).max()
    assert kernels_of(command, path).count("-dynamic") == 3


def test_a_fused_group_can_be_fetched_and_stopped_in(source: Path) -> None:
    path = quantize_statically(source)
    model = onnx.load(path)
    conv = next(i for i, node in enumerate(model.graph.node) if node.op_type == "Conv")
    model.graph.output.append(onnx.ValueInfoProto(name=model.graph.node[conv].output[0]))
    _, activation = oracle(model, is_unsigned=True)
    program = ferrule.load(path).compile()
    (whole,) = program(IMAGES)

    kept = program.start(IMAGES, keep=[conv])
    np.testing.assert_array_equal(kept.run_from(0)[0], whole)
    np.testing.assert_allclose(kept.fetch(conv), activation, atol=1e-5)

    stopped = program.start(IMAGES)
    stopped.run_to(conv + 1)
    np.testing.assert_allclose(stopped.fetch(conv), activation, atol=1e-5)
    stopped.feed(conv, np.zeros_like(activation))
    (blind,) = stopped.run_from(conv + 1)
    assert not np.array_equal(blind, whole)
    assert (blind == blind[0]).all()


@pytest.mark.parametrize(("weight", "is_integer"), [(0, True), (127, False)])
def test_a_bias_at_the_end_of_its_range_does_not_overflow(
    command: Ferrule, tmp_path: Path, weight: int, is_integer: bool
) -> None:
    """The bias is 2^31 - 1024 steps of 2^-24, which leaves room for no product but 0."""
    weights = {
        "w": np.full((1, 1, 1, 1), weight, np.int8),
        "b": np.int32([2**31 - 1024]),
        "one": np.array(1, np.float32),
        "tiny": np.array(2**-24, np.float32),
        "zero": np.array(0, np.uint8),
        "none": np.array(0, np.int8),
    }
    text = """
        biased (uint8[1, 1, 2, 2] x) => (uint8[1, 1, 2, 2] y) {
            y = QLinearConv (x, one, zero, w, tiny, none, one, zero, b)
        }"""
    path = tmp_path / "biased.onnx"
    onnx.save(parse(text, weights=weights), path)
    (result,) = ferrule.load(path).compile()(np.full((1, 1, 2, 2), 255, np.uint8))
    np.testing.assert_array_equal(result, 128)
    assert ("-q8" in kernels_of(command, path)) == is_integer


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("groups", [1, 2])
def test_integer_layers_round_ties_to_even(isas: list[str], dtype: str, groups: int) -> None:
    """Each result is half of an input."""
    weights = {
        "w": np.ones((2, 1, 1, 1), dtype)
        if groups == 2
        else np.eye(2, dtype=dtype)[..., None, None],
        "one": np.array(1, np.float32),
        "two": np.array(2, np.float32),
        "zero": np.array(20, dtype),
        "none": np.array(0, dtype),
    }
    model = parse(
        f"""
        halve (float[1, 2, 4, 4] x) => ({dtype}[1, 2, 4, 4] q, {dtype}[1, 2, 4, 4] y) {{
            q = QuantizeLinear (x, two, zero)
            r = QuantizeLinear (x, one, zero)
            y = QLinearConv <group = {groups}> (r, one, zero, w, one, none, two, zero)
        }}""",
        weights=weights,
    )
    values = np.arange(-16, 16, dtype=np.float32).reshape(1, 2, 4, 4)
    for options in ({"backend": "reference"}, *({"isa": isa} for isa in isas)):
        for result in load(model).compile(**options)(values):
            np.testing.assert_array_equal(result, np.rint(values / 2) + 20)


BETWEEN_BYTES = {
    "c = Add (a, b)": lambda a, b: a + b,
    "c = Sub (a, b)": lambda a, b: a - b,
    "c = Mul (a, b)": lambda a, b: a * b,
    "s = Add (a, b)  c = Relu (s)": lambda a, b: np.maximum(a + b, 0),
    "s = Sub (b, a)  c = Transpose (s)": lambda a, b: (b - a).T,
    "s = Transpose (q)  t = DequantizeLinear (s, q_scale, q_zero)  c = Concat <axis = 0> (a, t)": (
        lambda a, b: np.concatenate([a, b.T])
    ),
}


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(
    "scales",
    [(0.5, 0.25, 1), (0.037, 0.011, 0.037), (0.3, 0.02, 0.17), (1e37, 1e37, 1e37)],
    ids=str,
)
@pytest.mark.parametrize("nodes", BETWEEN_BYTES)
def test_operators_between_bytes_give_the_bits_of_float32(
    command: Ferrule,
    isas: list[str],
    tmp_path: Path,
    nodes: str,
    scales: tuple[float, ...],
    dtype: str,
) -> None:
    """Every pair of bytes. The first scales make ties common, and the last overflow."""
    limits = np.iinfo(dtype)
    zeros = limits.min + np.array([100, 131, 100])
    weights = {}
    for name, scale, zero in zip("pqy", scales, zeros, strict=True):
        weights[f"{name}_scale"] = np.array(scale, np.float32)
        weights[f"{name}_zero"] = np.array(zero, dtype)
    text = f"""
        g ({dtype}[256, 1] p, {dtype}[1, 256] q) => ({dtype}[h, w] y) {{
            a = DequantizeLinear (p, p_scale, p_zero)
            b = DequantizeLinear (q, q_scale, q_zero)
            {nodes}
            y = QuantizeLinear (c, y_scale, y_zero)
        }}"""
    path = tmp_path / "between.onnx"
    onnx.save(parse(text, weights=weights), path)

    values = np.arange(limits.min, limits.max + 1)
    inputs = values.reshape(256, 1), values.reshape(1, 256)
    with np.errstate(all="ignore"):
        reals = [np.float32(inputs[i] - zeros[i]) * np.float32(scales[i]) for i in (0, 1)]
        steps = np.rint(BETWEEN_BYTES[nodes](*reals) / np.float32(scales[2]))
    expected = np.clip(np.where(np.isnan(steps), 0, steps) + zeros[2], limits.min, limits.max)

    model = ferrule.load(path)
    for options in ({"optimize": False}, {"backend": "reference"}, *({"isa": isa} for isa in isas)):
        (result,) = model.compile(**options)(*(x.astype(dtype) for x in inputs))
        np.testing.assert_array_equal(result, expected, str(options))
    assert "quantize" not in kernels_of(command, path)


# The input's shape, that of the weights, and the nodes from `a`, `w` and `bias` to `c`.
BIASED_LAYERS = {
    "Gemm": ((1, 1), (1, 1), "c = Gemm (a, w, bias)"),
    "MatMul": ((1, 1), (1, 1), "p = MatMul (a, w)  c = Add (p, bias)"),
    "Conv": ((1, 1, 1, 1), (1, 1, 1, 1), "c = Conv (a, w, bias)"),
    "depthwise": ((1, 2, 1, 1), (2, 1, 1, 1), "c = Conv <group = 2> (a, w, bias)"),
    "ConvTranspose": ((1, 1, 1, 1), (1, 1, 1, 1), "c = ConvTranspose (a, w, bias)"),
}


def with_float_bias(layer: str, bias: float, step: float) -> onnx.ModelProto:
    """A step of the layer's integer sums is worth 0.015, and one of its output `step`."""
    shape, filter_shape, nodes = BIASED_LAYERS[layer]
    scales = {"x_scale": 0.03, "w_scale": 0.5, "y_scale": step}
    weights = {name: np.array(scale, np.float32) for name, scale in scales.items()} | {
        "stored": np.ones(filter_shape, np.int8),
        "bias": np.full(filter_shape[0], bias, np.float32),
        "zero": np.array(0, np.int8),
    }
    text = f"""g (float{list(shape)} x) => (int8{list(shape)} y) {{
        q = QuantizeLinear (x, x_scale, zero)
        a = DequantizeLinear (q, x_scale, zero)
        w = DequantizeLinear (stored, w_scale, zero)
        {nodes}
        y = QuantizeLinear (c, y_scale, zero) }}"""
    return parse(text, weights=weights)


@pytest.mark.parametrize("layer", BIASED_LAYERS)
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_float_bias_is_not_rounded(layer: str, backend: str) -> None:
    program = load(with_float_bias(layer, 0.004, 0.002)).compile(backend=backend)
    (result,) = program(np.zeros(BIASED_LAYERS[layer][0], np.float32))
    np.testing.assert_array_equal(result, 2)


@pytest.mark.parametrize("layer", ["Gemm", "Conv", "depthwise"])
@pytest.mark.parametrize(
    ("bias", "step", "is_integer"),
    [(0.045, 0.002, True), (0.004, 0.5, True), (0.004, 0.1, False)],
    ids=["whole", "negligible", "noticeable"],
)
def test_a_float_bias_that_survives_rounding_keeps_the_integer_kernel(
    command: Ferrule, tmp_path: Path, layer: str, bias: float, step: float, is_integer: bool
) -> None:
    onnx.save(with_float_bias(layer, bias, step), tmp_path / "biased.onnx")
    assert ("-q8" in kernels_of(command, tmp_path / "biased.onnx")) == is_integer
