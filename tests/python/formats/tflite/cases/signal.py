"""Random Fourier transforms, complex parts, convolutions over volumes and normalisations."""

import math

import numpy as np

from formats.tflite.case import CHANNEL_COUNTS, UNIT_ROUNDOFF, USUAL_TYPES, Case, generates
from formats.tflite.writer import SAME, VALID, Quantization, TensorType


@generates("RFFT2D")
def rfft2d(case: Case) -> None:
    lengths = [case.pick([1, 1, 2, 4, 8, 32]), case.pick([2, 4, 8, 16, 64, 512])]
    plane = [length if case.chance(0.5) else case.between(1, length + 3) for length in lengths]
    source = case.input(np.float32, [case.between(1, 3) for _ in range(case.between(0, 2))] + plane)
    # Both work in float64 and round once.
    case.relative_tolerance = 2 * UNIT_ROUNDOFF
    case.absolute_tolerance = 1e-10
    case.finish([source, case.model.integers(lengths)], TensorType(np.complex64))


@generates("REAL", "IMAG", "COMPLEX_ABS")
def complex_part(case: Case) -> None:
    shape = case.shape(0, 5)
    # The squares of the largest would overflow.
    size = case.pick([1, 1, 1e-30, 1e30])
    real, imaginary = (case.values(np.float32, shape) * size for _ in range(2))
    if case.operator == "COMPLEX_ABS":
        case.relative_tolerance = 2 * UNIT_ROUNDOFF
    source = case.feed(np.asarray(real + 1j * imaginary, np.complex64))
    case.finish([source], TensorType(np.float32))


@generates("CONV_3D", "CONV_3D_TRANSPOSE")
def conv3d(case: Case) -> None:
    padding = case.pick([SAME, VALID])
    options = {"padding": padding, "fused_activation_function": case.activation()}
    batches = case.between(1, 2)
    kernel, covered, windows = [], [batches], [batches]
    for axis in "dhw":
        size, stride, dilation = case.between(1, 3), case.between(1, 3), case.pick([1, 1, 2, 3])
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": dilation}
        starts = case.between(1, 5)
        kernel.append(size)
        covered.append(starts + (size - 1) * dilation * (padding == VALID))
        windows.append(math.ceil(starts / stride))
    covered.append(case.pick(CHANNEL_COUNTS[:11]))
    windows.append(case.pick(CHANNEL_COUNTS[:11]))
    weights = case.weights(case.values(np.float32, [*kernel, covered[-1], windows[-1]]))
    if case.operator == "CONV_3D":
        source, result = covered, windows
        operands = [case.input(np.float32, source), weights]
    else:
        source, result = windows, covered
        operands = [case.model.integers(result), weights, case.input(np.float32, source)]
    if case.chance(0.7):
        operands.append(case.weights(case.values(np.float32, result[-1:])))
    case.allow_sum_error(math.prod(kernel) * source[-1] + 1, 16)
    case.finish(operands, TensorType(np.float32), **options)


@generates("L2_NORMALIZATION")
def l2_normalization(case: Case) -> None:
    dtype, shape = case.in_turn(USUAL_TYPES), case.shape()
    values, quantization = case.values(dtype, shape), case.quantization(dtype)
    result = TensorType(dtype)
    if quantization:
        result = TensorType(dtype, (), Quantization(1 / 128, np.iinfo(dtype).min + 128))
        if case.chance(0.3):  # Sums of squares from 0 up.
            steps = values.astype(int) % 3 - 1 + quantization.zero_point
            values = steps.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    else:
        values *= case.pick([1, 1, 1e-7, 0])  # On both sides of the least length.
        case.relative_tolerance = (shape[-1] + 4) * UNIT_ROUNDOFF
    case.finish([case.feed(values, quantization)], result, fused_activation_function=0)


@generates("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(case: Case) -> None:
    """LiteRT's reference kernel leaves out the last channel of each window, unlike its default
    kernel and TensorFlow. So it is given the definition, spelled out in other operators."""
    shape, radius = case.shape(4, 4), case.pick([0, 1, 2, 5, 100])
    bias, alpha = case.pick([1, 2, 0.25]), case.pick([1, 1e-4, 0.3])
    beta = case.pick([0.5, 0.75, 1, 2, -0.3])
    source = case.input(np.float32, shape)
    case.relative_tolerance = (2 * (shape[-1] + 4) + 4) * UNIT_ROUNDOFF
    if not case.for_oracle:
        case.finish([source], radius=radius, bias=bias, alpha=alpha, beta=beta)
        return
    model, channels = case.model, np.arange(shape[-1])
    band = np.float32(alpha) * (abs(channels - channels[:, None]) <= radius)
    squares = model.op("MUL", [source, source])
    terms = [squares, model.constant(band), model.constant(np.full(shape[-1], bias, np.float32))]
    base = model.op("FULLY_CONNECTED", terms, keep_num_dims=True)
    factor = model.op("POW", [base, model.constant(np.array([-beta], np.float32))])
    model.output(model.op("MUL", [source, factor]))
