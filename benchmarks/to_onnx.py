"""Convert .tflite files to ONNX with tf2onnx, so that ONNX Runtime can run the same networks.

A literal conversion would be unfair to it, so the result follows ONNX's own habits: float images
are NCHW, and quantized activations are uint8. The model's metadata maps the name of each input
and output that changed to "nchw" or "uint8". For a file that cannot be converted, the reason is
written to TARGET with the suffix .error.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from tf2onnx.optimizer.transpose_optimizer import TransposeOptimizer

OPSET = 17


def move_transposes_through_hard_swish() -> None:
    """tf2onnx does not know that it is elementwise, and leaves two transposes round each one."""
    initialize = TransposeOptimizer._initialize_handlers

    def with_hard_swish(optimizer: TransposeOptimizer) -> None:
        initialize(optimizer)
        optimizer._handler_map["HardSwish"] = optimizer._handler_map["Relu"]

    TransposeOptimizer._initialize_handlers = with_hard_swish


def float_images(tensors: list[dict[str, Any]]) -> list[str]:
    """Quantized images stay NHWC, which is the layout of ONNX Runtime's 8-bit kernels."""
    return [
        tensor["name"]
        for tensor in tensors
        if tensor["dtype"] == np.float32
        and len(tensor["shape"]) == 4
        and min(tensor["shape"][1:]) > 2
    ]


def make_activations_unsigned(graph: onnx.GraphProto) -> list[str]:
    """Add 128 to every int8 activation, and return the inputs and outputs among them.

    On x86, ONNX Runtime computes in float round any int8 activation that has two readers.
    """
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for index, node in enumerate(graph.node):
        if (
            node.op_type in ("QuantizeLinear", "DequantizeLinear")
            and node.input[0] not in constants
        ):
            zero_point = onnx.numpy_helper.to_array(constants[node.input[2]])
            if zero_point.dtype == np.int8:
                node.input[2] = f"unsigned_zero_point_{index}"
                shifted = np.asarray(zero_point.astype(np.int16) + 128, np.uint8)
                graph.initializer.append(onnx.numpy_helper.from_array(shifted, node.input[2]))
    del graph.value_info[:]
    changed = []
    for tensor in (*graph.input, *graph.output):
        if tensor.type.tensor_type.elem_type == onnx.TensorProto.INT8:
            tensor.type.tensor_type.elem_type = onnx.TensorProto.UINT8
            changed.append(tensor.name)
    return changed


def convert(source: Path, target: Path) -> None:
    interpreter = tf.lite.Interpreter(str(source))
    inputs = float_images(interpreter.get_input_details())
    outputs = float_images(interpreter.get_output_details())
    model, _ = tf2onnx.convert.from_tflite(
        str(source), opset=OPSET, inputs_as_nchw=inputs, outputs_as_nchw=outputs
    )
    # With every shape known, ONNX Runtime folds more and plans its memory ahead.
    for tensor in model.graph.input:
        for dimension in tensor.type.tensor_type.shape.dim:
            dimension.dim_value = dimension.dim_value or 1
    changes = dict.fromkeys(inputs + outputs, "nchw")
    changes |= dict.fromkeys(make_activations_unsigned(model.graph), "uint8")
    onnx.helper.set_model_props(model, changes)

    partial = target.with_suffix(".partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(target)


def main() -> None:
    parser = argparse.ArgumentParser(description="Convert .tflite files to ONNX.")
    parser.add_argument("files", type=Path, nargs="+", metavar="SOURCE TARGET")
    files = parser.parse_args().files
    move_transposes_through_hard_swish()
    for source, target in zip(files[::2], files[1::2], strict=True):
        try:
            convert(source, target)
        except Exception as error:  # tf2onnx raises many types, down to failed assertions.
            target.with_suffix(".error").write_text(f"tf2onnx cannot convert it: {error!r}")


if __name__ == "__main__":
    main()
