"""Exports SmolLM2 with litert-torch: in float, with int8 weights, and with blocks of int4."""

import os
import subprocess
import sys
from pathlib import Path

from ai_edge_quantizer import quantizer, recipe


def main(source: Path, folder: Path) -> None:
    options = {
        "model": source,
        "output_dir": folder,
        "cache_length": 512,
        "keep_temporary_files": True,
        "bundle_litert_lm": False,
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = Path(sys.executable).with_name("litert-torch")
    subprocess.run(
        [command, "export_hf", *flags], env=os.environ | {"USE_HUB_KERNELS": "0"}, check=True
    )
    blocks = quantizer.Quantizer(str(folder / "model.tflite"))
    blocks.load_quantization_recipe(recipe.dynamic_wi4b32_afp32())
    blocks.quantize().export_model(str(folder / "model_int4.tflite"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
