"""MobileNet V2 and ResNet-50 with seeded weights and folded batch norms, as lists of layers.

A layer names its inputs by number: 0 is the image, and i + 1 is the result of layer i.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

Activation: TypeAlias = Literal["none", "relu", "relu6"]

CLASSES = 1000
# Keeps a sum of many residual branches near the size of one.
BRANCH_GAIN = 0.3


@dataclass(frozen=True)
class Conv:
    """Padded by half its size on every side. `weights` is [outputs, size, size, inputs]."""

    source: int
    weights: np.ndarray
    bias: np.ndarray
    stride: int
    activation: Activation
    depthwise: bool


@dataclass(frozen=True)
class Add:
    source: int
    shortcut: int
    activation: Activation


@dataclass(frozen=True)
class MaxPool:
    """3x3, with stride 2 and padding 1, on values that are not negative."""

    source: int


@dataclass(frozen=True)
class Classifier:
    """The mean of all pixels, then a dense layer. `weights` is [classes, channels]."""

    source: int
    weights: np.ndarray
    bias: np.ndarray


Layer: TypeAlias = Conv | Add | MaxPool | Classifier


class _Network:
    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.channels = [3]
        self._rng = np.random.default_rng(0)

    def append(self, layer: Layer, channels: int | None = None) -> int:
        self.layers.append(layer)
        self.channels.append(channels or self.channels[layer.source])
        return len(self.layers)

    def conv(
        self,
        source: int,
        outputs: int | None,
        size: int = 1,
        stride: int = 1,
        activation: Activation = "none",
        gain: float = 1.0,
    ) -> int:
        """Without `outputs` it is depthwise."""
        channels = self.channels[source]
        shape = (outputs, size, size, channels) if outputs else (channels, size, size, 1)
        weights, bias = self._draw(shape, gain if activation == "none" else gain * 2**0.5)
        return self.append(Conv(source, weights, bias, stride, activation, not outputs), outputs)

    def classify(self, source: int) -> list[Layer]:
        self.append(Classifier(source, *self._draw((CLASSES, self.channels[source]), 1.0)))
        return self.layers

    def _draw(self, shape: tuple[int, ...], gain: float) -> tuple[np.ndarray, np.ndarray]:
        weights = self._rng.standard_normal(shape, np.float32)
        weights *= gain / weights[0].size ** 0.5
        return weights, self._rng.standard_normal(shape[0], np.float32) / 10


def mobilenet_v2() -> list[Layer]:
    net = _Network()
    x = net.conv(0, 32, 3, 2, "relu6")
    stages = (
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    )
    for expansion, outputs, blocks, stride in stages:
        for block in range(blocks):
            y = net.conv(x, expansion * net.channels[x], activation="relu6") if expansion > 1 else x
            y = net.conv(y, None, 3, 1 if block else stride, "relu6")
            y = net.conv(y, outputs, gain=BRANCH_GAIN if block else 1.0)
            x = net.append(Add(y, x, "none")) if block else y
    return net.classify(net.conv(x, 1280, activation="relu6"))


def resnet50() -> list[Layer]:
    """The variant whose blocks stride in their 3x3 convolution."""
    net = _Network()
    x = net.append(MaxPool(net.conv(0, 64, 7, 2, "relu")))
    for width, blocks, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            shortcut = x if block else net.conv(x, 4 * width, 1, stride)
            y = net.conv(x, width, activation="relu")
            y = net.conv(y, width, 3, 1 if block else stride, "relu")
            x = net.append(Add(net.conv(y, 4 * width, gain=BRANCH_GAIN), shortcut, "relu"))
    return net.classify(x)


NETWORKS = {"mobilenet_v2": mobilenet_v2, "resnet50": resnet50}
