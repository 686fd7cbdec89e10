"""Exports SmolLM2 with onnxruntime-genai's builder, and records what `transformers` writes."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = ("The capital of France is", "def fibonacci(n):", "Über den Wolken, 東京の空は")
CONVERSATION = [{"role": "user", "content": "Why is the sky blue?"}]
NEW_TOKENS = 48


def build(source: Path, target: Path, precision: str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        arguments = ["-i", source, "-o", target, "-p", precision, "-e", "cpu", "-c", cache]
        subprocess.run(
            [sys.executable, "-m", "onnxruntime_genai.models.builder", *map(str, arguments)],
            env=os.environ | {"USE_HUB_KERNELS": "0"},
            check=True,
        )


def greedy_answers(source: Path) -> dict[str, object]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        source, dtype=torch.float32, use_kernels=False
    )

    def answer(text: str) -> str:
        given = tokenizer(text, return_tensors="pt")
        tokens = model.generate(**given, max_new_tokens=NEW_TOKENS, do_sample=False)
        return str(
            tokenizer.decode(tokens[0, given.input_ids.shape[1] :], skip_special_tokens=True)
        )

    chat = tokenizer.apply_chat_template(CONVERSATION, add_generation_prompt=True, tokenize=False)
    return {
        "max_tokens": NEW_TOKENS,
        "texts": {prompt: answer(prompt) for prompt in PROMPTS},
        "conversation": CONVERSATION,
        "reply": answer(chat),
    }


def main(folder: Path) -> None:
    source = folder / "source"
    snapshot_download(
        MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"], local_dir=source
    )
    for precision in ("int4", "fp32"):
        build(source, folder / precision, precision)
    (folder / "expected.json").write_text(json.dumps(greedy_answers(source)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
