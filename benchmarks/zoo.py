"""The full-size networks that make_zoo.py generates."""

from typing import NamedTuple


class Network(NamedTuple):
    keras_application: str
    input_range: tuple[float, float]  # What the network's own preprocessing expects.


NETWORKS = {
    "mobilenet_v1": Network("MobileNet", (-1.0, 1.0)),
    "mobilenet_v2": Network("MobileNetV2", (-1.0, 1.0)),
    "mobilenet_v3_small": Network("MobileNetV3Small", (0.0, 255.0)),
    "efficientnet_b0": Network("EfficientNetB0", (0.0, 255.0)),
    "resnet50": Network("ResNet50", (-1.0, 1.0)),
}

# By the name of the .tflite file.
ZOO = {f"{name}_{kind}": network for name, network in NETWORKS.items() for kind in ("f32", "int8")}


class OnnxNetwork(NamedTuple):
    is_transformer: bool
    input_shape: tuple[int, ...]  # Of each of its inputs.


# The models of make_onnx_models.py.
ONNX_ZOO = {
    "mobilenet_v2": OnnxNetwork(False, (1, 3, 224, 224)),
    "resnet18": OnnxNetwork(False, (1, 3, 224, 224)),
    "resnet50": OnnxNetwork(False, (1, 3, 224, 224)),
    "ppocr_det": OnnxNetwork(False, (1, 3, 640, 640)),
    "ppocr_rec": OnnxNetwork(False, (1, 3, 48, 320)),
    "dinov2_small": OnnxNetwork(True, (1, 3, 224, 224)),
    "minilm": OnnxNetwork(True, (1, 128)),
}
