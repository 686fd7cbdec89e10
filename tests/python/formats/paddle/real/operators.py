"""Calls of Paddle's operators. A case is one model, with an output for each result."""

from collections.abc import Callable

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as fn

# Each case takes one image. The file leaves its batch, height and width free.
DECLARED = (-1, 4, -1, -1)
SHAPES = [(2, 4, 7, 9), (1, 4, 12, 10)]

Case = Callable[[Tensor], list[Tensor]]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    CASES[function.__name__] = function
    return function


def weights(*shape: int) -> Tensor:
    values = np.random.default_rng(shape).uniform(0.2, 1, shape) * np.resize([1, -1, 1], shape)
    initializer = nn.initializer.Assign(values.astype(np.float32))
    return paddle.create_parameter(shape, "float32", default_initializer=initializer)


def last(x: Tensor) -> Tensor:
    return x.transpose([0, 2, 3, 1])


@case
def activations(x: Tensor) -> list[Tensor]:
    x = x * 4
    plain = (fn.relu, fn.relu6, fn.sigmoid, fn.tanh, fn.hardswish, fn.hardsigmoid, fn.swish)
    plain += (fn.silu, fn.gelu, fn.mish, fn.softplus, fn.elu, fn.selu, fn.softsign, fn.softmax)
    return [
        *(function(x) for function in plain),
        fn.hardsigmoid(x, 0.2, 0.4),
        fn.gelu(x, approximate=True),
        fn.leaky_relu(x, 0.3),
        fn.elu(x, 0.5),
        fn.softplus(x, 2, 3),
        fn.hardtanh(x, -2, 1),
        fn.prelu(x, weights(1)),
        fn.prelu(x, weights(4)),
        fn.prelu(last(x), weights(4), data_format="NHWC"),
        fn.softmax(x, axis=1),
        fn.log_softmax(x, axis=2),
        fn.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
    ]


@case
def arithmetic(x: Tensor) -> list[Tensor]:
    y, positive = weights(4, 1, 1), x.abs() + 0.5
    whole = (x * 20).astype("int32")
    three = paddle.full([1], -3, "int32")
    of_any = (paddle.exp, paddle.floor, paddle.ceil, paddle.sin, paddle.cos, paddle.erf)
    of_positive = (paddle.log, paddle.sqrt, paddle.rsqrt, paddle.reciprocal, paddle.square)
    of_two = (paddle.add, paddle.subtract, paddle.multiply, paddle.divide, paddle.pow)
    of_two += (paddle.maximum, paddle.minimum, paddle.remainder)
    tests = (paddle.equal, paddle.not_equal, paddle.less_than, paddle.less_equal)
    tests += (paddle.greater_than, paddle.greater_equal)
    logic = (paddle.logical_and, paddle.logical_or, paddle.logical_xor)
    return [
        *(function(x) for function in of_any),
        *(function(positive) for function in of_positive),
        *(function(positive, y) for function in of_two),
        *(function(whole, three).astype("int32") for function in tests),
        *(function(x > 0, (x > y).logical_not()).astype("float32") for function in logic),
        paddle.scale(x, 2.5, 1.5, bias_after_scale=False),
        paddle.scale(x, x.max().reshape([1]), 1.5),
        paddle.pow(positive, 1.5),
        paddle.sign(x),
        paddle.clip(x, -0.25, 0.5),
        paddle.clip(x, min=x.mean().reshape([1])),
        paddle.add_n([x, positive, x]),
        paddle.where(x > 0, x, positive),
        paddle.floor_divide(whole, three),
        paddle.remainder(whole, three),
        paddle.scale(whole, 3, 2),
    ]


@case
def convolutions(x: Tensor) -> list[Tensor]:
    return [
        fn.conv2d(x, weights(6, 4, 3, 2), weights(6), stride=(2, 1), padding=(1, 2)),
        fn.conv2d(x, weights(6, 2, 3, 3), padding=[0, 1, 2, 3], dilation=2, groups=2),
        fn.conv2d(x, weights(8, 1, 3, 3), stride=2, padding="SAME", groups=4),
        fn.conv2d(x, weights(3, 4, 3, 3), padding="SAME", dilation=2),
        fn.conv2d(last(x), weights(5, 4, 2, 2), weights(5), padding="VALID", data_format="NHWC"),
        fn.conv3d(x.unsqueeze(1), weights(2, 1, 3, 2, 2), padding=[1, 0, 1]),
        fn.conv1d(x.flatten(2), weights(3, 4, 5), stride=2, padding=1),
        fn.conv2d_transpose(x, weights(4, 3, 3, 3), weights(3), 2, 1, output_padding=1),
        fn.conv2d_transpose(x, weights(4, 1, 4, 4), stride=2, padding=[0, 1, 2, 1], groups=4),
        fn.conv2d_transpose(x, weights(4, 3, 3, 2), stride=(2, 3), dilation=2, groups=2),
        fn.conv2d_transpose(x, weights(4, 2, 3, 3), stride=2, padding="SAME"),
        fn.conv2d_transpose(x[:, :, :4, :5], weights(4, 2, 3, 3), stride=2, output_size=[10, 11]),
        fn.conv2d_transpose(last(x), weights(4, 2, 2, 2), stride=2, data_format="NHWC"),
    ]


@case
def pools(x: Tensor) -> list[Tensor]:
    return [
        fn.max_pool2d(x, 3, 2, 1),
        fn.max_pool2d(x, 2, 2, ceil_mode=True),
        fn.max_pool2d(x, 2, 1, "SAME"),
        fn.max_pool2d(last(x), (3, 2), 2, [0, 1, 1, 0], data_format="NHWC"),
        fn.avg_pool2d(x, 3, 2, 1),
        fn.avg_pool2d(x, 3, 2, "SAME"),
        fn.avg_pool2d(x, 3, 2, 1, exclusive=False),
        fn.avg_pool2d(x, 2, 2, ceil_mode=True),
        fn.avg_pool2d(x, 3, 2, 1, ceil_mode=True, exclusive=False),
        fn.avg_pool2d(x, 3, 1, "SAME", exclusive=False),
        fn.avg_pool3d(x.unsqueeze(1), 2, 2),
        fn.adaptive_avg_pool2d(x, 1),
        fn.adaptive_avg_pool2d(x, (3, 5)),
        fn.adaptive_avg_pool2d(x, (1, 40)),
        fn.adaptive_avg_pool2d(last(x), 2, data_format="NHWC"),
        fn.adaptive_max_pool2d(x, 1),
        fn.adaptive_max_pool2d(x, (3, 2)),
    ]


@case
def resizing(x: Tensor) -> list[Tensor]:
    size = paddle.shape(x)
    targets = [{"scale_factor": 2}, {"scale_factor": [1.7, 0.6]}, {"size": [5, 13]}]
    targets += [{"size": [1, 1]}, {"size": size[2:] * 3}, {"size": [size[3], 6]}]
    targets += [{"scale_factor": 1.05}]
    methods = [{"mode": "nearest"}, {"mode": "bilinear"}, {"mode": "bilinear", "align_mode": 1}]
    methods += [{"mode": "bilinear", "align_corners": True}]
    methods += [{"mode": "bicubic"}, {"mode": "bicubic", "align_corners": True}]
    return [
        *(fn.interpolate(x, **target, **method) for target in targets for method in methods),
        fn.interpolate(last(x), scale_factor=3, mode="bilinear", data_format="NHWC"),
        fn.interpolate(x, scale_factor=paddle.full([2], 2.0)),
        fn.interpolate(x[:, :, :2, :6], size=[82, 74]),
        fn.interpolate(x, scale_factor=0.5, mode="bilinear"),
        fn.interpolate(x.flatten(2), size=[50], mode="linear", data_format="NCW"),
        fn.interpolate(x.unsqueeze(1), size=[6, 5, 4], mode="trilinear", data_format="NCDHW"),
        fn.interpolate(x.unsqueeze(1), size=[6, 5, 4], data_format="NCDHW"),
    ]


@case
def normalizations(x: Tensor) -> list[Tensor]:
    statistics = (weights(4), weights(4).abs(), weights(4), weights(4))
    return [
        fn.batch_norm(x, *statistics, epsilon=0.001),
        fn.batch_norm(last(x), *statistics, data_format="NHWC"),
        fn.batch_norm(x.mean([2, 3]), *statistics, data_format="NC"),
        fn.layer_norm(last(x), 4, weights(4), weights(4)),
        fn.layer_norm(x[:, :, :3, :2].reshape([-1, 4, 3, 2]), [3, 2], weights(6)),
        fn.instance_norm(x, weight=weights(4), bias=weights(4)),
        nn.GroupNorm(2, 4, weight_attr=nn.initializer.Normal(), bias_attr=nn.initializer.Normal())(
            x
        ),
        fn.normalize(x),
    ]


@case
def products(x: Tensor) -> list[Tensor]:
    rows = x.flatten(2)
    return [
        fn.linear(last(x), weights(4, 5), weights(5)),
        paddle.matmul(x, x, transpose_y=True),
        paddle.matmul(rows, weights(4, 3), transpose_x=True),
        paddle.matmul(last(x), weights(4)),
        paddle.einsum("nchw,nchv->nwv", x, x),
        paddle.bmm(rows, rows.transpose([0, 2, 1])),
        fn.embedding(x.argmax(1), weights(4, 3)),
        fn.embedding(x.argmin(1), weights(4, 3), padding_idx=2),
    ]


@case
def reductions(x: Tensor) -> list[Tensor]:
    functions = (paddle.sum, paddle.mean, paddle.max, paddle.min, paddle.prod)
    values, places = paddle.topk(x, 2, axis=1)
    return [
        *(function(x, axis=[1, -1], keepdim=True) for function in functions),
        *(function(x, axis=2) for function in functions),
        x.mean(),
        (x > 0).sum(1),
        (x > 0).any(1).astype("int32"),
        (x > 0).all(1).astype("int32"),
        x.argmax(),
        x.argmax(2, keepdim=True, dtype="int32"),
        x.cumsum(2),
        values,
        places,
    ]


@case
def shapes(x: Tensor) -> list[Tensor]:
    size = paddle.shape(x)
    return [
        x.reshape([0, -1, 2]),
        x.reshape([size[0], 2, 2, size[2] * size[3]]),
        x.reshape([0, 0, size[3], -1]),
        x.reshape(paddle.concat([size[2:], size[:2]])),
        x.flatten(1, 2),
        x.unsqueeze([0, -1]),
        x.unsqueeze([1, 1]).squeeze([1, 3]),
        x.mean([2, 3], keepdim=True).squeeze([-1, 2]),
        x[:, :1].expand([-1, 3, -1, -1]),
        weights(1, 1, 3).expand([size[0], 2, -1]),
        weights(4, 1, 1).expand_as(x),
        x.tile([2, 1, 3]),
        paddle.full([size[0], 3], 1.5),
        paddle.full_like(x, 2, "int64"),
        paddle.arange(1, size[3], 2),
        paddle.assign(np.float32([[1], [2], [3], [4]])) * x.mean(3),
        paddle.assign(x),
    ]


@case
def movement(x: Tensor) -> list[Tensor]:
    size = paddle.shape(x)
    picks = paddle.assign(np.int64([3, 0, 3]))
    return [
        x[:, 1],
        x[0, :, -3:, 2:100],
        x[:, :, 1 : size[2] - 2],
        x[:, :, size[2] - 1],
        x[:, ::2, 1::3],
        x[:, :, ::-1, 5:1:-2],
        paddle.concat([x, x * 2], axis=-1),
        paddle.stack([x, x * 2], axis=2),
        *paddle.split(x, 2, axis=1),
        *paddle.split(x, [2, -1, 1], axis=3),
        *paddle.unbind(x, 1),
        *paddle.unstack(x, -3),
        paddle.gather(x, picks, axis=2),
        paddle.index_select(x, picks, axis=1),
        paddle.flip(x, [1, 3]),
        paddle.roll(x, [2, -1], [2, 3]),
        fn.pad(x, [1, 2, 0, 3], value=0.5),
        fn.pad(x, [1, 2, 0, 3], mode="reflect"),
        fn.pad(x, [1, 2, 0, 3], mode="replicate"),
        fn.pad(last(x), [1, 2, 0, 3], data_format="NHWC"),
        fn.pad(x, [0, 0, 1, 0, 0, 2, 3, 1]),
        fn.pixel_shuffle(x, 2),
        fn.channel_shuffle(x, 2),
    ]
