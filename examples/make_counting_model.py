"""Writes the tiny language model of docs/language-models.md. It needs `onnx` and `tokenizers`.

    python3 examples/make_counting_model.py FOLDER

The model counts on from the last number that it is given, and stops after "nine". Its weights are
written out below, and its folder has the form that onnxruntime-genai's builder writes.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
VOCABULARY = [*WORDS, "<end>", "<unknown>"]
WIDTH = 16

GRAPH = """
<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
counter (int64[1, new] input_ids, int64[1, total] attention_mask,
         float[1, 1, past, 16] "past_key_values.0.key",
         float[1, 1, past, 16] "past_key_values.0.value")
    => (float[1, new, 12] logits, float[1, 1, total, 16] "present.0.key",
        float[1, 1, total, 16] "present.0.value") <int64[1] one = {1}> {
    count = ReduceSum <keepdims = 0> (attention_mask, one)
    wide_last = Sub (count, one)
    last = Cast <to = 6> (wide_last)
    wide_total = Shape <start = 1> (attention_mask)
    total = Cast <to = 6> (wide_total)
    words = Gather (embeddings, input_ids)
    seen, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention
        <num_heads = 1, kv_num_heads = 1, scale = 10.0>
        (words, words, words, "past_key_values.0.key", "past_key_values.0.value", last, total)
    logits = MatMul (seen, successors)
}"""


def write_folder(folder: Path) -> None:
    model = parser.parse_model(GRAPH)
    # Each word attends to itself, and votes for the next one.
    weights = {
        "embeddings": np.eye(len(VOCABULARY), WIDTH, dtype=np.float32),
        "successors": 10 * np.eye(WIDTH, len(VOCABULARY), k=1, dtype=np.float32),
    }
    model.graph.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in weights.items()
    )
    tokenizer = Tokenizer(
        models.WordLevel({word: i for i, word in enumerate(VOCABULARY)}, "<unknown>")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    config = {
        "model": {"context_length": 64, "eos_token_id": VOCABULARY.index("<end>")},
        "search": {"past_present_share_buffer": True},
    }
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "genai_config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.content }} {% endfor %}"
    )


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description="Writes a language model that counts.")
    arguments.add_argument("folder", type=Path)
    write_folder(arguments.parse_args().folder)
