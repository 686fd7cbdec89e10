"""ONNX Runtime as it is on AVX2 without VNNI, on any processor, for 1x1 convolutions.

There, its integer kernel adds each pair of uint8 x int8 products in 16 bits, which saturate. It
uses that kernel only for a whole QDQ group, of which nothing else reads the float result.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


class SaturatingConv(OpRun):
    op_domain = "emulated"

    def _run(self, x, x_scale, x_zero, w, w_scale, _w_zero):  # noqa: ANN001, ANN202
        w = w[:, :, 0, 0].astype(np.int64)
        products = np.einsum("nchw,oc->nochw", x.astype(np.int64), w)
        pairs = np.clip(products[:, :, 0::2] + products[:, :, 1::2], -(2**15), 2**15 - 1)
        sums = pairs.sum(axis=2) - int(x_zero) * w.sum(axis=1)[:, None, None]
        return (sums.astype(np.float32) * (x_scale * w_scale).reshape(-1, 1, 1),)


def run(content: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
    model = onnx.load_from_string(content)
    graph = model.graph
    producers = {node.output[0]: node for node in graph.node}
    returned = {output.name for output in graph.output}
    for node in graph.node:
        sources = [producers.get(name) for name in node.input]
        readers = [other.op_type for other in graph.node if node.output[0] in other.input]
        if (
            node.op_type == "Conv"
            and all(source and source.op_type == "DequantizeLinear" for source in sources)
            and readers == ["QuantizeLinear"]
            and node.output[0] not in returned
        ):
            node.op_type, node.domain = "SaturatingConv", "emulated"
            node.input[:] = [name for source in sources for name in source.input]
    model.opset_import.append(onnx.helper.make_opsetid("emulated", 1))
    feeds = {w.name: numpy_helper.to_array(w) for w in graph.initializer}
    feeds |= {port.name: value for port, value in zip(graph.input, inputs, strict=True)}
    return ReferenceEvaluator(model, new_ops=[SaturatingConv]).run(None, feeds)


if __name__ == "__main__":
    file, given, results = map(Path, sys.argv[1:])
    arrays = [np.load(given / f"input_{i}.npy") for i in range(len(list(given.iterdir())))]
    for index, array in enumerate(run(file.read_bytes(), arrays)):
        np.save(results / f"output_{index}.npy", array)
