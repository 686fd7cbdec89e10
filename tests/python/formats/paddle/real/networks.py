"""Small networks of the families that PaddleClas, PaddleOCR and PaddleSeg ship."""

from collections.abc import Callable

import paddle
from paddle import Tensor, nn
from paddle.nn import functional

Stride = int | tuple[int, int]


def conv(
    source: int,
    target: int,
    size: int,
    stride: Stride = 1,
    activation: Callable[[], nn.Layer] = nn.ReLU,
    **options: int,
) -> nn.Layer:
    padding = size // 2 * options.get("dilation", 1)
    layer = nn.Conv2D(source, target, size, stride, padding, bias_attr=False, **options)
    return nn.Sequential(layer, nn.BatchNorm2D(target), activation())


class SqueezeExcite(nn.Layer):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2D(1),
            nn.Conv2D(channels, channels // 4, 1),
            nn.ReLU(),
            nn.Conv2D(channels // 4, channels, 1),
            nn.Hardsigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


def separable(source: int, target: int, size: int, stride: Stride, gate: bool = False) -> nn.Layer:
    """The block of PP-LCNet."""
    layers = [conv(source, source, size, stride, nn.Hardswish, groups=source)]
    layers += [SqueezeExcite(source)] if gate else []
    return nn.Sequential(*layers, conv(source, target, 1, 1, nn.Hardswish))


def pp_lcnet() -> nn.Layer:
    return nn.Sequential(
        conv(3, 8, 3, 2, nn.Hardswish),
        separable(8, 16, 3, 1),
        separable(16, 32, 3, 2),
        separable(32, 64, 5, 2),
        separable(64, 128, 5, 2, gate=True),
        nn.AdaptiveAvgPool2D(1),
        nn.Conv2D(128, 256, 1, bias_attr=False),
        nn.Hardswish(),
        nn.Dropout(0.2, mode="downscale_in_infer"),
        nn.Flatten(),
        nn.Linear(256, 10),
        nn.Softmax(),
    )


class TextDetector(nn.Layer):
    """DB: a feature pyramid, then two transposed convolutions up to a map of probabilities."""

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 24, 32, 48)
        self.stem = conv(3, 8, 3, 2, nn.Hardswish)
        pairs = zip((8, *widths), widths, strict=False)
        self.stages = nn.LayerList(separable(a, b, 3, 2, gate=True) for a, b in pairs)
        self.lateral = nn.LayerList(nn.Conv2D(width, 32, 1, bias_attr=False) for width in widths)
        self.smooth = nn.LayerList(nn.Conv2D(32, 8, 3, padding=1) for _ in widths)
        self.head = nn.Sequential(
            conv(32, 8, 3),
            nn.Conv2DTranspose(8, 8, 2, 2),
            nn.BatchNorm(8, act="relu"),
            nn.Conv2DTranspose(8, 1, 2, 2),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        levels = []
        for i, stage in enumerate(self.stages):
            x = stage(x)
            levels.append(self.lateral[i](x))
        for i in (2, 1, 0):
            levels[i] += functional.upsample(levels[i + 1], scale_factor=2, align_mode=1)
        maps = [self.smooth[0](levels[0])]
        for i in (1, 2, 3):
            maps.append(functional.upsample(self.smooth[i](levels[i]), scale_factor=2**i))
        return self.head(paddle.concat(maps, axis=1))


def line_features() -> nn.Layer:
    """From a line of text 32 pixels high to one row of 64 channels."""
    return nn.Sequential(
        conv(3, 8, 3, 2, nn.Hardswish),
        separable(8, 16, 3, (2, 1), gate=True),
        separable(16, 32, 3, (2, 1)),
        separable(32, 64, 5, (2, 1)),
        nn.MaxPool2D(2, 2),
    )


class Crnn(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.features = line_features()
        self.lstm = nn.LSTM(64, 24, num_layers=2, direction="bidirectional")
        self.letters = nn.Linear(48, 37)

    def forward(self, x: Tensor) -> Tensor:
        steps, _ = self.lstm(self.features(x).squeeze(axis=2).transpose([0, 2, 1]))
        return functional.softmax(self.letters(steps), axis=2)


class Mixer(nn.Layer):
    """SVTR's block: attention over the whole line, then a perceptron."""

    def __init__(self, width: int, heads: int, activation: nn.Layer) -> None:
        super().__init__()
        self.width, self.heads = width, heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Sequential(nn.Linear(width, width), nn.Dropout(0.1))
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width, epsilon=1e-6),
            nn.Linear(width, 2 * width),
            activation,
            nn.Linear(2 * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        depth = self.width // self.heads
        qkv = self.qkv(self.norm(x)).reshape([0, -1, 3, self.heads, depth])
        qkv = qkv.transpose([2, 0, 3, 1, 4])
        weights = functional.softmax((qkv[0] * depth**-0.5).matmul(qkv[1].transpose([0, 1, 3, 2])))
        mixed = weights.matmul(qkv[2]).transpose([0, 2, 1, 3]).reshape([0, -1, self.width])
        x = x + self.project(mixed)
        return x + self.perceptron(x)


class Svtr(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.features = line_features()
        self.narrow = conv(64, 32, 1, 1, nn.Swish)
        self.mixers = nn.Sequential(Mixer(32, 4, nn.Swish()), Mixer(32, 4, nn.GELU()))
        self.merge = conv(96, 32, 3, 1, nn.Swish)
        self.letters = nn.Linear(32, 37)

    def forward(self, x: Tensor) -> Tensor:
        features = self.features(x)
        z = self.narrow(features)
        height, width = paddle.shape(z)[2], paddle.shape(z)[3]
        z = self.mixers(z.flatten(2).transpose([0, 2, 1]))
        z = z.reshape([0, height, width, 32]).transpose([0, 3, 1, 2])
        z = self.merge(paddle.concat([features, z], axis=1))
        return functional.softmax(self.letters(z.squeeze(2).transpose([0, 2, 1])), axis=2)


class Segmenter(nn.Layer):
    """Pyramid pooling and spatial attention, as in PP-LiteSeg. Gives the scores and the labels."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv(3, 8, 3, 2), nn.AvgPool2D(3, 2, 1), conv(8, 16, 3))
        self.coarse = nn.Sequential(conv(16, 32, 3, 2), conv(32, 16, 3, dilation=2))
        self.pyramid = nn.LayerList(
            nn.Sequential(nn.AdaptiveAvgPool2D(size), conv(16, 16, 1)) for size in (1, 2, 3)
        )
        self.attention = conv(2, 1, 3, 1, nn.Sigmoid)
        self.classes = nn.Conv2D(16, 5, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(x)
        coarse = self.coarse(fine)
        context = coarse
        for level in self.pyramid:
            context = context + functional.interpolate(
                level(coarse), paddle.shape(coarse)[2:], mode="bilinear", align_corners=True
            )
        context = functional.interpolate(context, paddle.shape(fine)[2:], mode="bilinear")
        summary = [fine.mean(axis=1, keepdim=True), context.max(axis=1, keepdim=True)]
        share = self.attention(paddle.concat(summary, axis=1))
        scores = self.classes(context * share + fine * (1 - share))
        scores = functional.interpolate(scores, paddle.shape(x)[2:], mode="bilinear")
        return scores, paddle.argmax(scores, axis=1, dtype="int32")


class Recurrent(nn.Layer):
    """The cells, states and lengths that the recognisers leave out."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.LSTM(4, 3, 2, "bidirectional")
        self.second = nn.LSTM(6, 3, 2, "bidirectional")
        self.by_time = nn.LSTM(4, 5, time_major=True)
        self.ragged = nn.LSTM(4, 5, direction="bidirectional")
        self.gru = nn.GRU(4, 3, 2, "bidirectional")
        self.simple = nn.SimpleRNN(4, 3)

    def forward(self, x: Tensor) -> list[Tensor]:
        steps, state = self.first(x)
        lengths = paddle.arange(paddle.shape(x)[0], dtype="int32") * 3 + 2
        ragged, ragged_state = self.ragged(x, sequence_length=lengths)
        results = [self.second(steps, state)[0], state[0], state[1], self.by_time(x)[0]]
        return [*results, ragged, ragged_state[1], *self.gru(x), *self.simple(x)]


Shape = tuple[int, ...]

# For each network: how to build it, its input as the file declares it, and the shapes to run.
NETWORKS: dict[str, tuple[Callable[[], nn.Layer], Shape, list[Shape]]] = {
    "resnet18": (paddle.vision.models.resnet18, (1, 3, 32, 32), [(1, 3, 32, 32)]),
    "mobilenet_v3": (
        paddle.vision.models.mobilenet_v3_small,
        (-1, 3, 224, 224),
        [(1, 3, 224, 224), (2, 3, 224, 224)],
    ),
    "pp_lcnet": (pp_lcnet, (-1, 3, 64, 64), [(1, 3, 64, 64), (3, 3, 64, 64), (2, 3, 48, 192)]),
    "db": (TextDetector, (-1, 3, -1, -1), [(1, 3, 64, 96), (2, 3, 160, 128)]),
    "crnn": (Crnn, (-1, 3, 32, -1), [(1, 3, 32, 100), (3, 3, 32, 64)]),
    "svtr": (Svtr, (-1, 3, 32, -1), [(1, 3, 32, 100), (2, 3, 32, 160)]),
    "segmenter": (Segmenter, (-1, 3, -1, -1), [(1, 3, 64, 64), (2, 3, 57, 83)]),
    "recurrent": (Recurrent, (-1, -1, 4), [(1, 12, 4), (2, 7, 4)]),
}
