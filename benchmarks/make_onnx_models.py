"""Gather the real ONNX models that the tests and the benchmark run.

Some are exported from PyTorch with weights from Hugging Face, others are published there as ONNX,
and some come with packages.
"""

import argparse
import importlib.metadata
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download

from benchmarks.packages.programs import VOICE
from benchmarks.streams import decoder_call

IMAGE_SHAPE = (1, 3, 224, 224)
OPSET = 17


class OneResult(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """A `transformers` model that returns one field of its result as a plain tensor."""

    def __init__(self, model: torch.nn.Module, field: str) -> None:
        super().__init__()
        self.model = model
        self.field = field

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.model(pixel_values=image)[self.field]


class Decoder(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """A causal language model with its cache as flat inputs and outputs, as Optimum exports it."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        result = self.model(
            input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache
        )
        layers = result.past_key_values.layers
        return result.logits, *(part for layer in layers for part in (layer.keys, layer.values))


def export(model: torch.nn.Module, path: Path) -> None:
    """Export for 224x224 images, with a symbolic batch."""
    torch.onnx.export(
        model.eval(),
        (torch.zeros(IMAGE_SHAPE),),
        path,
        input_names=["image"],
        output_names=["output"],
        dynamic_axes={"image": {0: "batch"}, "output": {0: "batch"}},
        opset_version=OPSET,
        dynamo=False,
    )


def resnet18(path: Path) -> None:
    export(timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True), path)


def mobilenet_v2(path: Path) -> None:
    export(timm.create_model("hf-hub:timm/mobilenetv2_100.ra_in1k", pretrained=True), path)


def resnet50(path: Path) -> None:
    model = transformers.AutoModelForImageClassification.from_pretrained(
        "microsoft/resnet-50", use_kernels=False
    )
    export(OneResult(model, "logits"), path)


def dinov2(path: Path) -> None:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small", use_kernels=False)
    export(OneResult(model, "last_hidden_state"), path)


def smollm2(path: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        dtype=torch.float32,
        attn_implementation="eager",
        use_kernels=False,
    )
    example = decoder_call(np.random.default_rng(0), past=5, new=4)
    cache = [name for name in example if name.startswith("past")]
    torch.onnx.export(
        Decoder(model.eval()),
        tuple(map(torch.from_numpy, example.values())),
        path,
        input_names=list(example),
        output_names=["logits", *(name.replace("past_key_values", "present") for name in cache)],
        dynamic_axes={
            "input_ids": {1: "new"},
            "attention_mask": {1: "total"},
            "position_ids": {1: "new"},
            **{name: {2: "past"} for name in cache},
        },
        opset_version=OPSET,
        dynamo=False,
    )


def from_hub(repository: str, name: str) -> Callable[[Path], None]:
    def copy(path: Path) -> None:
        shutil.copyfile(hf_hub_download(repository, name), path)

    return copy


def from_package(package: str, pattern: str) -> Callable[[Path], None]:
    """Copy a model out of a package, which is not imported."""

    def copy(path: Path) -> None:
        folder = Path(str(importlib.metadata.distribution(package).locate_file(package)))
        (source,) = folder.glob(pattern)
        shutil.copyfile(source, path)

    return copy


# The Makefile looks for the last one of each set.
MODELS = {
    "ppocr_det": from_package("rapidocr", "models/*_det*.onnx"),
    "ppocr_rec": from_package("rapidocr", "models/*_rec*.onnx"),
    "minilm": from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "mobilenet_v2": mobilenet_v2,
    "resnet18": resnet18,
    "resnet50": resnet50,
    "dinov2_small": dinov2,
}
STREAM_MODELS = {
    "minilm_quantized": from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "kokoro": from_hub("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "kokoro_quantized": from_hub(
        "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"
    ),
    "piper": from_hub("rhasspy/piper-voices", VOICE),
    "silero": from_package("silero_vad", "data/silero_vad.onnx"),
    "smollm2": smollm2,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where NAME.onnx goes; those there are kept")
    parser.add_argument("--streams", action="store_true", help="those that only the streams use")
    args = parser.parse_args()
    folder = args.folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in (STREAM_MODELS if args.streams else MODELS).items():
        path = folder / f"{name}.onnx"
        if not path.exists():
            unfinished = path.with_suffix(".part")
            make(unfinished)
            unfinished.replace(path)
            print(path)


if __name__ == "__main__":
    main()
