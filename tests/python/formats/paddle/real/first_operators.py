"""Operators and attribute forms of Paddle 1, which no function of Paddle 2 writes any more."""

import paddle
from paddle import Tensor

from formats.paddle.real.operators import weights


def call(kind: str, inputs: dict[str, object], extra: str = "", **attributes: object) -> Tensor:
    """Appends one operator. `extra` names an output that it needs beside `Out`."""
    block = paddle.static.default_main_program().global_block()
    outputs = {slot: block.create_var(dtype="float32") for slot in ("Out", *extra.split())}
    block.append_op(type=kind, inputs=inputs, outputs=outputs, attrs=attributes)
    return outputs["Out"]


def first_operators(x: Tensor) -> list[Tensor]:
    of_x = {"X": x}
    block = x[:, :, :3, :2].reshape([-1, 4, 3, 2])
    row = x.mean([2, 3])
    dense = {"Input": block, "W": weights(6, 5), "Bias": weights(5)}
    sizes = [{"scale": 2.0}, {"scale": 1.6}, {"out_h": 5, "out_w": 14}, {"out_h": 1, "out_w": 4}]
    rules = [{"align_corners": True}, {"align_corners": False}]
    rules += [{"align_corners": False, "align_mode": 0}]
    return [
        call("elementwise_add", {"X": x, "Y": weights(4)}, axis=1),
        call("elementwise_mul", {"X": x, "Y": row}, axis=0),
        call("elementwise_sub", {"X": weights(4, 1), "Y": x}, axis=1),
        call("mul", {"X": block, "Y": weights(24, 3)}),
        call("mul", {"X": block, "Y": weights(2, 3, 5, 2)}, x_num_col_dims=2, y_num_col_dims=2),
        call("fc", dense, in_num_col_dims=2, activation_type="relu"),
        call("matmul", {"X": x, "Y": x}, transpose_X=True, alpha=0.5),
        call("pool2d", of_x, pooling_type="avg", ksize=[2, 2], global_pooling=True),
        call("pool2d", of_x, pooling_type="max", ksize=[3, 3], strides=[2, 2], ceil_mode=True),
        *(
            call(f"{method}_interp", of_x, interp_method=method, **size, **rule)
            for method in ("nearest", "bilinear")
            for size in sizes
            for rule in rules
        ),
        call("nearest_interp_v2", of_x, interp_method="nearest", scale=[2.0, 1.5]),
        call("dropout", of_x, "Mask", dropout_prob=0.25, is_test=True),
        call("flatten2", of_x, "XShape", axis=2),
        call("squeeze2", {"X": block[:, :1]}, "XShape", axes=[1, 2]),
        call("fill_constant_batch_size_like", {"Input": x}, shape=[2, -1], output_dim_idx=1),
        call("shuffle_channel", of_x, group=2),
        call(
            "affine_channel",
            {"X": block, "Scale": weights(4), "Bias": weights(4)},
            data_layout="NCHW",
        ),
        call("prelu", {"X": block, "Alpha": weights(1, 4, 3, 2)}, mode="element"),
        call("reduce_mean", of_x, dim=[1], reduce_all=True, keep_dim=True),
    ]
