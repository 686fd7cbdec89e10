"""Times a list of layers in PyTorch, from an image in main memory to scores in main memory."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch.nn import functional

from benchmarks.gpu.networks import Add, Classifier, Conv, Layer, MaxPool

Forward: TypeAlias = Callable[[torch.Tensor], torch.Tensor]

WARMUP_RUNS = 10
SECONDS_TO_TIME = 1.0
ACTIVATIONS: dict[str, Forward] = {
    "none": lambda x: x,
    "relu": torch.relu_,
    "relu6": lambda x: functional.relu6(x, inplace=True),
}


class Timing(NamedTuple):
    name: str
    median_ms: float
    scores: np.ndarray


def time_pytorch(layers: Sequence[Layer], image: np.ndarray) -> list[Timing]:
    """Eager and with CUDA graphs, each in the better of two layouts. Without CUDA, eager only."""
    # TensorFloat-32, the default for convolutions, has the precision of fp16.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    best: dict[str, Timing] = {}
    with torch.inference_mode():
        for layout in (torch.contiguous_format, torch.channels_last):
            for timing in _time_layout(layers, image, layout):
                best[timing.name] = min(best.get(timing.name, timing), timing, key=lambda t: t[1])
    return list(best.values())


def _time_layout(
    layers: Sequence[Layer], image: np.ndarray, layout: torch.memory_format
) -> Iterator[Timing]:
    source = torch.from_numpy(image).permute(0, 3, 1, 2).contiguous(memory_format=layout)
    if not torch.cuda.is_available():
        on_cpu = _build(layers, "cpu", layout)
        yield _time("PyTorch eager, without a GPU", lambda: on_cpu(source))
        return
    forward = _build(layers, "cuda", layout)
    source = source.pin_memory()
    staged = source.cuda()
    # Copying the scores back waits for the GPU.
    yield _time("PyTorch eager", lambda: forward(staged.copy_(source, non_blocking=True)).cpu())

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scores = forward(staged)

    def replay() -> torch.Tensor:
        staged.copy_(source, non_blocking=True)
        graph.replay()
        return scores.cpu()

    yield _time("PyTorch with CUDA graphs", replay)


def _time(name: str, run: Callable[[], torch.Tensor]) -> Timing:
    for _ in range(WARMUP_RUNS):
        run()
    samples: list[float] = []
    end = time.perf_counter() + SECONDS_TO_TIME
    while (start := time.perf_counter()) < end:
        run()
        samples.append(time.perf_counter() - start)
    return Timing(name, 1e3 * statistics.median(samples), run().numpy())


def _build(layers: Sequence[Layer], device: str, layout: torch.memory_format) -> Forward:
    def upload(layer: Conv | Classifier) -> tuple[torch.Tensor, torch.Tensor]:
        weights = torch.from_numpy(layer.weights).to(device)
        if isinstance(layer, Conv):
            weights = weights.permute(0, 3, 1, 2).contiguous(memory_format=layout)
        return weights, torch.from_numpy(layer.bias).to(device)

    def prepare(layer: Layer) -> Callable[[list[torch.Tensor]], torch.Tensor]:
        source = layer.source
        if isinstance(layer, MaxPool):
            return lambda values: functional.max_pool2d(values[source], 3, 2, 1)
        if isinstance(layer, Classifier):
            dense = upload(layer)
            return lambda values: functional.linear(values[source].mean((2, 3)), *dense)
        activate = ACTIVATIONS[layer.activation]
        if isinstance(layer, Add):
            return lambda values: activate(values[source].add_(values[layer.shortcut]))
        weights, bias = upload(layer)
        margin, groups = layer.weights.shape[1] // 2, layer.bias.size if layer.depthwise else 1
        return lambda values: activate(
            functional.conv2d(values[source], weights, bias, layer.stride, margin, 1, groups)
        )

    steps = [prepare(layer) for layer in layers]

    def forward(image: torch.Tensor) -> torch.Tensor:
        values = [image]
        for step in steps:
            values.append(step(values))
        return values[-1]

    return forward
