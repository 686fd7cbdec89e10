"""Random convolutions, matrix products, pools and resizes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from oracle.case import CHANNEL_COUNTS, UNIT_ROUNDOFF, USUAL_TYPES, Case, generates
from oracle.writer import SAME, VALID, Quantization, TensorType


def weighted_operands(
    case: Case, source: int, shape: Sequence[int], channel_axis: int, needs_bias: bool = False
) -> tuple[int, int | None, TensorType]:
    """Weights of `shape`, perhaps a bias, and a result whose scale suits their sums."""
    dtype = case.model.types[source].dtype
    channels = shape[channel_axis]
    terms = math.prod(shape) // channels
    has_bias = needs_bias or case.chance(0.7)
    if dtype == np.float32:
        case.allow_sum_error(terms + 1, 16)
        weights = case.weights(case.values(dtype, shape))
        bias = case.weights(case.values(dtype, [channels])) if has_bias else None
        return weights, bias, TensorType(dtype)

    quantization = case.quantization(dtype, 0.01)
    if dtype == np.int8 and case.chance(0.7):
        scales = [case.scale(quantization.scale) for _ in range(channels)]
        quantization = Quantization(scales, 0, channel_axis)
    elif dtype == np.int8:
        quantization = Quantization(quantization.scale)
    # Weights of -1, 0 and 1 keep the sums small, which takes the multiplier near 1 and above.
    faint = case.chance(0.25)
    values = case.values(dtype, shape)
    if faint:
        steps = values.astype(int) % 3 - 1 + quantization.zero_point
        values = steps.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    weights = case.weights(values, quantization)
    spread = int(100 * (1 if faint else 100) * math.sqrt(terms))
    bias_values = case.rng.integers(-spread, spread, channels).astype(np.int32)
    bias_scale = Quantization(case.scale_of(source) * np.asarray(quantization.scale))
    bias = case.weights(bias_values, bias_scale) if has_bias else None
    return (
        weights,
        bias,
        case.result(dtype, case.scale_of(source) * case.scale_of(weights) * spread / 50),
    )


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
    dtype = case.in_turn(USUAL_TYPES)
    image, kernel, options = sliding(case, dilated=True)
    groups = case.pick([1, 1, 1, 2, 3])
    depth, filters = case.pick(CHANNEL_COUNTS), case.pick(CHANNEL_COUNTS) * groups
    source = case.input(dtype, [*image, depth * groups])
    weights, bias, result = weighted_operands(case, source, [filters, *kernel, depth], 0, True)
    if case.exact_floats and kernel == [3, 3] and options["stride_h"] == options["stride_w"] == 1:
        # Winograd's transforms divide by 3, so they round. The exact sums are multiples of 1/64,
        # and half of that still shows any wrong term.
        case.absolute_tolerance = 1 / 128
    options["fused_activation_function"] = case.activation()
    case.finish([source, weights, bias], result, **options)


@generates("DEPTHWISE_CONV_2D")
def depthwise_conv(case: Case) -> None:
    dtype = case.in_turn(USUAL_TYPES)
    image, kernel, options = sliding(case, dilated=True)
    depth, multiplier = case.pick(CHANNEL_COUNTS), case.pick([1, 1, 1, 2, 3, 8])
    source = case.input(dtype, [*image, depth])
    weights, bias, result = weighted_operands(case, source, [1, *kernel, depth * multiplier], 3)
    options |= {"depth_multiplier": multiplier, "fused_activation_function": case.activation()}
    case.finish(present(source, weights, bias), result, **options)


@generates("TRANSPOSE_CONV")
def transpose_conv(case: Case) -> None:
    dtype = case.in_turn(USUAL_TYPES)
    (batch, *size), kernel, options = sliding(case, dilated=False)
    strides = [options["stride_h"], options["stride_w"]]
    reach = np.subtract(size, 1 if options["padding"] == SAME else kernel)
    depth, filters = case.pick(CHANNEL_COUNTS), case.pick(CHANNEL_COUNTS)
    source = case.input(dtype, [batch, *(reach // strides + 1).tolist(), depth])
    weights, bias, result = weighted_operands(case, source, [filters, *kernel, depth], 0)
    shape = case.model.integers([batch, *size, filters])
    options["fused_activation_function"] = case.activation()
    case.finish(present(shape, weights, source, bias), result, **options)


@generates("FULLY_CONNECTED")
def fully_connected(case: Case) -> None:
    dtype = case.in_turn(USUAL_TYPES)
    rows, depth = case.shape(0, 2), case.pick([*CHANNEL_COUNTS, 130, 257])
    keep_dims = case.chance(0.4)
    flattened = not keep_dims and case.chance(0.3)
    source = case.input(dtype, [*rows, depth, *([3] if flattened else [])])
    shape = [case.pick(CHANNEL_COUNTS), depth * (3 if flattened else 1)]
    weights, bias, result = weighted_operands(case, source, shape, 0)
    quantization = case.model.graph.tensors[weights].quantization
    if dtype == np.int8 and len(quantization.scale) == 1 and case.chance(0.5):
        quantization.zeroPoint = [case.between(-3, 3)]
    options = {"keep_num_dims": keep_dims, "fused_activation_function": case.activation()}
    case.finish([source, weights, bias], result, **options)


@generates("BATCH_MATMUL")
def batch_matmul(case: Case) -> None:
    dtype = case.in_turn([np.float32, np.int8])
    rows, depth, columns = (case.pick(CHANNEL_COUNTS) for _ in range(3))
    batches = [case.between(1, 3) for _ in range(3)]

    def operand_shape(matrix: list[int], transposed: bool) -> list[int]:
        leading = [case.pick([extent, extent, 1]) for extent in batches[case.between(0, 3) :]]
        return leading + (matrix[::-1] if transposed else matrix)

    adj_x, adj_y = case.chance(0.5), case.chance(0.5)
    left = case.input(dtype, operand_shape([rows, depth], adj_x))
    add_right = case.pick([case.feed, case.weights])
    right = add_right(
        case.values(dtype, operand_shape([depth, columns], adj_y)), case.quantization(dtype)
    )
    case.allow_sum_error(depth, 16)
    result = case.result(dtype, case.scale_of(left) * case.scale_of(right) * 200 * depth**0.5)
    case.finish([left, right], result, adj_x=adj_x, adj_y=adj_y)


def image_input(case: Case, dtype: DTypeLike, image: Sequence[int]) -> int:
    return case.input(dtype, [*image, case.pick(CHANNEL_COUNTS)])


@generates("AVERAGE_POOL_2D", "MAX_POOL_2D")
def pool(case: Case) -> None:
    image, size, options = sliding(case, dilated=False)
    if case.chance(0.2):
        size = image[1:] if options["padding"] == VALID else [case.between(6, 40)] * 2
    source = image_input(case, case.in_turn(USUAL_TYPES), image)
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
    source = image_input(case, case.in_turn(USUAL_TYPES), image)
    if case.operator == "RESIZE_BILINEAR":
        # Eight roundings on each side, of terms up to 4 whose weights add up to 4 at a corner.
        case.absolute_tolerance = 2 * 8 * UNIT_ROUNDOFF * 4 * 4
    mode = case.pick(["legacy", "align_corners", "half_pixel"])
    options = {"align_corners": mode == "align_corners", "half_pixel_centers": mode == "half_pixel"}
    case.finish([source, case.model.integers(size)], **options)
