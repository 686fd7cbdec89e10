"""Random convolutions, matrix products, pools and resizes."""

import math
from dataclasses import replace

import numpy as np

from formats.tflite.case import CHANNEL_COUNTS, UNIT_ROUNDOFF, USUAL_TYPES, Case, generates
from formats.tflite.compact import sparse
from formats.tflite.weighted import (
    ALL_INT16,
    DYNAMIC_RANGE,
    FLOAT,
    INT8,
    INT16,
    INT16_SHORT_BIAS,
    OLD_DYNAMIC_RANGE,
    UINT8,
    Arithmetic,
    activations,
    choose_arithmetic,
    steps,
    weight_steps,
    weighted_operands,
)
from formats.tflite.writer import SAME, VALID, Quantization, TensorType

INT4_KINDS = [replace(kind, packing="INT4") for kind in (INT8, INT16, DYNAMIC_RANGE)]
INT2_KINDS = [replace(kind, packing="INT2") for kind in INT4_KINDS]


def sliding(case: Case, dilated: bool) -> tuple[list[int], list[int], dict[str, int]]:
    """An image's batch, height and width, a window's size, and the options that slide it."""
    if case.chance(0.5):  # The shapes that have kernels of their own.
        kernel, strides = [case.pick([1, 3, 3, 5])] * 2, [case.between(1, 2)] * 2
    else:
        kernel = [case.between(1, 5), case.between(1, 5)]
        strides = [case.between(1, 4), case.between(1, 4)]
    options = {"padding": case.pick([SAME, VALID]), "stride_h": strides[0], "stride_w": strides[1]}
    dilations = [1, 1]
    if dilated and case.chance(0.3):
        dilations = [case.between(1, 3), case.between(1, 3)]
        options |= {"dilation_h_factor": dilations[0], "dilation_w_factor": dilations[1]}
    image = [case.pick([1, 1, 2, 3]), case.between(1, 9), case.between(1, 19)]
    if options["padding"] == VALID:
        image[1] += (kernel[0] - 1) * dilations[0]
        image[2] += (kernel[1] - 1) * dilations[1]
    return image, kernel, options


def present(*operands: int | None) -> list[int]:
    return [operand for operand in operands if operand is not None]


@generates("CONV_2D")
def conv(case: Case) -> None:
    kind = choose_arithmetic(case, [INT16, INT16_SHORT_BIAS, OLD_DYNAMIC_RANGE, *INT4_KINDS])
    image, kernel, options = sliding(case, dilated=True)
    groups = case.pick([1, 1, 1, 2, 3])
    depth, filters = case.pick(CHANNEL_COUNTS), case.pick(CHANNEL_COUNTS)
    quantization = None
    if kind.is_dynamic_range:
        quantization = weight_steps(case, kind, filters * groups, 0)
        if np.ptp(quantization.scale) == 0:  # LiteRT has no grouped kernel for one scale.
            filters, groups = filters * groups, 1
        elif groups == 1 and case.chance(0.2):
            quantization = Quantization([quantization.scale[0]] * filters)
    source = activations(case, kind, [*image, depth * groups])
    shape = [filters * groups, *kernel, depth]
    weights, bias, result = weighted_operands(
        case, kind, source, shape, 0, has_bias=True, quantization=quantization
    )
    is_3x3 = kernel == [3, 3] and options["stride_h"] == options["stride_w"] == 1
    if kind == FLOAT and case.exact_floats and is_3x3:
        # Winograd's transforms divide by 3, so they round. The exact sums are multiples of 1/64,
        # and half of that still shows any wrong term.
        case.absolute_tolerance = 1 / 128
    options["fused_activation_function"] = case.activation()
    case.finish([source, weights, bias], result, **options, **kind.bias_option())


@generates("DEPTHWISE_CONV_2D")
def depthwise_conv(case: Case) -> None:
    kind = choose_arithmetic(case, [INT16, INT4_KINDS[0]])
    image, kernel, options = sliding(case, dilated=True)
    depth, multiplier = case.pick(CHANNEL_COUNTS), case.pick([1, 1, 1, 2, 3, 8])
    source = activations(case, kind, [*image, depth])
    shape = [1, *kernel, depth * multiplier]
    quantization = None
    if kind.is_dynamic_range:  # LiteRT reads a scale for each channel, however many there are.
        quantization = Quantization([case.scale(0.01) for _ in range(shape[3])], 0, 3)
    weights, bias, result = weighted_operands(
        case, kind, source, shape, 3, quantization=quantization
    )
    options |= {"depth_multiplier": multiplier, "fused_activation_function": case.activation()}
    case.finish(present(source, weights, bias), result, **options)


@generates("TRANSPOSE_CONV")
def transpose_conv(case: Case) -> None:
    kind = choose_arithmetic(case, [INT16, INT16_SHORT_BIAS])
    (batch, *size), kernel, options = sliding(case, dilated=False)
    strides = [options["stride_h"], options["stride_w"]]
    reach = np.subtract(size, 1 if options["padding"] == SAME else kernel)
    depth, filters = case.pick(CHANNEL_COUNTS), case.pick(CHANNEL_COUNTS)
    source = activations(case, kind, [batch, *(reach // strides + 1).tolist(), depth])
    weights, bias, result = weighted_operands(case, kind, source, [filters, *kernel, depth], 0)
    if kind.is_dynamic_range:  # LiteRT scales each product, and adds them as floats.
        terms = math.prod(kernel) * depth + 3
        largest = 4 * 127 * np.max(case.model.types[weights].quantization.scale)
        case.absolute_tolerance = 2 * UNIT_ROUNDOFF * (terms**2 * largest + 4)
    shape = case.model.integers([batch, *size, filters])
    options["fused_activation_function"] = case.activation()
    case.finish(present(shape, weights, source, bias), result, **options, **kind.bias_option())


def make_sparse(case: Case, kind: Arithmetic, shape: list[int], dense: int) -> int:
    """Weights like `dense`, with most of their blocks left out."""
    block = case.pick([1, 4]) if kind == FLOAT else 16
    values = np.maximum(case.values(kind.weights, shape), -127)
    gaps = case.rng.random([shape[0], shape[1] // block]) < 0.6
    gaps[0, 0] = False
    values[gaps.repeat(block, axis=1)] = 0
    quantization = case.model.types[dense].quantization
    if kind.is_dynamic_range:  # LiteRT takes the zero point's share off in float32.
        largest = 8 * 127 * np.max(quantization.scale)
        case.absolute_tolerance = 8 * UNIT_ROUNDOFF * (shape[1] * largest + 4)
    blocks = {1: block} if block > 1 else None
    return sparse(case.model, values, [1], blocks=blocks, quantization=quantization)


@generates("FULLY_CONNECTED")
def fully_connected(case: Case) -> None:
    rarer = [INT16, INT16_SHORT_BIAS, ALL_INT16, replace(ALL_INT16, bias=np.int32)]
    kind = choose_arithmetic(case, [*rarer, OLD_DYNAMIC_RANGE, *INT4_KINDS, *INT2_KINDS])
    is_sparse = kind in (FLOAT, INT8, DYNAMIC_RANGE) and case.chance(0.25)
    rows, depth = case.shape(0, 2), case.pick([*CHANNEL_COUNTS, 130, 257])
    depth = 16 * case.between(1, 9) if is_sparse else depth
    keep_dims = case.chance(0.4)
    flattened = not keep_dims and not is_sparse and case.chance(0.3)
    source = activations(
        case, kind, [*(rows or [1] * is_sparse), depth, *([3] if flattened else [])]
    )
    shape = [case.pick(CHANNEL_COUNTS), depth * (3 if flattened else 1)]
    weights, bias, result = weighted_operands(case, kind, source, shape, 0)
    quantization = case.model.graph.tensors[weights].quantization
    if is_sparse:
        weights = make_sparse(case, kind, shape, weights)
    elif kind in (INT8, INT16) and len(quantization.scale) == 1 and case.chance(0.5):
        quantization.zeroPoint = [case.between(-3, 3)]
    if kind == UINT8 and case.chance(0.2):
        result = TensorType(np.int16, (), Quantization(result.quantization.scale / 256))
        if case.for_oracle and bias is None:
            # LiteRT's kernel for these types reads a bias whether or not there is one.
            bias_steps = Quantization(case.scale_of(source) * case.scale_of(weights))
            bias = case.model.constant(np.zeros(shape[0], np.int32), bias_steps)
    options = {"keep_num_dims": keep_dims, "fused_activation_function": case.activation()}
    options["asymmetric_quantize_inputs"] = case.chance(0.5)
    case.finish([source, weights, bias], result, **options, **kind.bias_option())


@generates("BATCH_MATMUL")
def batch_matmul(case: Case) -> None:
    plain_sums = replace(INT8, bias=None)
    kind = case.in_turn([FLOAT, INT8, DYNAMIC_RANGE] * 2 + [INT16, ALL_INT16, plain_sums])
    rows, depth, columns = (case.pick(CHANNEL_COUNTS) for _ in range(3))
    batches = [case.between(1, 3) for _ in range(3)]

    def operand_shape(matrix: list[int], transposed: bool, most_axes: int = 3) -> list[int]:
        chosen = batches[case.between(3 - most_axes, 3) :]
        leading = [case.pick([dimension, dimension, 1]) for dimension in chosen]
        return leading + (matrix[::-1] if transposed else matrix)

    options = {"adj_x": case.chance(0.5), "adj_y": case.chance(0.5)}
    # LiteRT finds the scales and row sums of dynamic-range operands only in the simpler batches.
    left_shape = operand_shape([rows, depth], options["adj_x"], 1 if kind.is_dynamic_range else 3)
    shape = operand_shape([depth, columns], options["adj_y"], 1 if kind.is_dynamic_range else 3)
    if kind == plain_sums:
        operands = [
            case.feed(case.values(np.int8, dimensions)) for dimensions in (left_shape, shape)
        ]
        case.finish(operands, TensorType(np.int32), **options)
        return
    left = activations(case, kind, left_shape)
    quantization = steps(case, kind.weights)
    if kind.is_dynamic_range:
        quantization = weight_steps(case, kind, columns, len(shape) - 1 - options["adj_y"])
        options["asymmetric_quantize_inputs"] = case.chance(0.5)
    elif kind == INT16:
        quantization = Quantization(quantization.scale)
    right = case.pick([case.feed, case.weights])(case.values(kind.weights, shape), quantization)
    if kind == FLOAT:
        case.allow_sum_error(depth, 16)
    spread = depth**0.5 * (40000 if kind == ALL_INT16 else 200)
    near = case.scale_of(left) * case.scale_of(right) * spread
    case.finish(
        [left, right], TensorType(kind.values, (), steps(case, kind.values, near)), **options
    )


def image_input(case: Case, dtype: type, image: list[int]) -> int:
    return case.feed(case.values(dtype, [*image, case.pick(CHANNEL_COUNTS)]), steps(case, dtype))


@generates("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D")
def pool(case: Case) -> None:
    image, size, options = sliding(case, dilated=False)
    if case.chance(0.2):
        size = image[1:] if options["padding"] == VALID else [case.between(6, 40)] * 2
    dtype = np.float32 if case.operator == "L2_POOL_2D" else case.in_turn([*USUAL_TYPES, np.int16])
    source = image_input(case, dtype, image)
    if case.operator == "L2_POOL_2D":  # The root halves the error of the average square.
        case.relative_tolerance = ((math.prod(size) + 2) / 2 + 2) * UNIT_ROUNDOFF
    if case.operator == "AVERAGE_POOL_2D":
        case.allow_sum_error(math.prod(size), 4 / math.prod(size))
        case.relative_tolerance = 3 * UNIT_ROUNDOFF  # x * (1 / n) against x / n.
    options |= {"filter_height": size[0], "filter_width": size[1]}
    case.finish([source], fused_activation_function=case.activation(), **options)


@generates("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(case: Case) -> None:
    image = [case.between(1, 2), case.between(1, 12), case.between(1, 12)]
    size = [case.between(1, 25), case.between(1, 25)]
    if case.chance(0.3):
        size = (np.array(image[1:]) * case.pick([1, 2, 2, 4])).tolist()
    dtypes = [*USUAL_TYPES, np.int16]
    if case.operator == "RESIZE_NEAREST_NEIGHBOR":
        dtypes += [np.float16, np.int32, np.bool_]
    source = image_input(case, case.in_turn(dtypes), image)
    if case.operator == "RESIZE_BILINEAR":
        # Eight roundings on each side, of terms up to 4 whose weights add up to 4 at a corner.
        case.absolute_tolerance = 2 * 8 * UNIT_ROUNDOFF * 4 * 4
    mode = case.pick(["legacy", "align_corners", "half_pixel"])
    options = {"align_corners": mode == "align_corners", "half_pixel_centers": mode == "half_pixel"}
    case.finish([source, case.model.integers(size)], **options)
