"""Seeded decoders, in the forms that onnxruntime-genai's builder and Optimum write."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from formats.onnx.models import parse

END = "<|end|>"
TEMPLATE = """{% for message in messages %}
{{ message.role }}: {{ message.content }}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}assistant:{% endif %}"""


@dataclass(frozen=True)
class Sizes:
    layers: int = 2
    heads: int = 4
    key_heads: int = 2
    width: int = 16
    inner: int = 96
    vocabulary: int = 257
    context: int = 512

    @property
    def hidden(self) -> int:
        return self.heads * self.width


SMALL = Sizes()


class DecoderWriter:
    """With `is_fused` its attention is GroupQueryAttention, and otherwise the standard's."""

    def __init__(self, sizes: Sizes, *, is_fused: bool, accuracy_level: int) -> None:
        self.sizes, self.is_fused, self.accuracy_level = sizes, is_fused, accuracy_level
        self.rng = np.random.default_rng(0)
        angles = np.arange(sizes.context)[:, None] * 1e4 ** -np.linspace(0, 1, sizes.width // 2)
        self.weights = {
            "cos": np.cos(angles, dtype=np.float32),
            "sin": np.sin(angles, dtype=np.float32),
            "gain": np.ones(sizes.hidden, np.float32),
            "one": np.int64([1]),
            "rows": np.int64([sizes.vocabulary, -1]),
        }

    def product(self, name: str, x: str, depth: int, columns: int) -> str:
        blocks = (columns, depth // 32)
        self.weights[f"{name}_codes"] = self.rng.integers(0, 256, (*blocks, 16), np.uint8)
        self.weights[f"{name}_scales"] = np.float32(
            self.rng.uniform(-1, 1, blocks) / 2 / depth**0.5
        )
        attributes = (
            f"K = {depth}, N = {columns}, block_size = 32, accuracy_level = {self.accuracy_level}"
        )
        return (
            f"{name} = com.microsoft.MatMulNBits <{attributes}> ({x}, {name}_codes, {name}_scales)"
        )

    def attention(self, i: int) -> str:
        sizes = self.sizes
        past, present = (
            f'"{stem}.{i}.key", "{stem}.{i}.value"' for stem in ("past_key_values", "present")
        )
        if self.is_fused:
            return f"""a{i}, {present} = com.microsoft.GroupQueryAttention
                <num_heads = {sizes.heads}, kv_num_heads = {sizes.key_heads}, do_rotary = 1>
                (q{i}, k{i}, v{i}, {past}, last, total, cos, sin)"""
        return f"""
            rq{i} = RotaryEmbedding <num_heads = {sizes.heads}> (q{i}, cos, sin, position_ids)
            rk{i} = RotaryEmbedding <num_heads = {sizes.key_heads}> (k{i}, cos, sin, position_ids)
            a{i}, {present} = Attention <q_num_heads = {sizes.heads},
                kv_num_heads = {sizes.key_heads}, is_causal = 1> (rq{i}, rk{i}, v{i}, "", {past})"""

    def layer(self, i: int) -> str:
        hidden, inner, shared = (
            self.sizes.hidden,
            self.sizes.inner,
            self.sizes.key_heads * self.sizes.width,
        )
        return f"""n{i} = RMSNormalization (x{i}, gain)
            {self.product(f"q{i}", f"n{i}", hidden, hidden)}
            {self.product(f"k{i}", f"n{i}", hidden, shared)}
            {self.product(f"v{i}", f"n{i}", hidden, shared)}
            {self.attention(i)}
            {self.product(f"o{i}", f"a{i}", hidden, hidden)}
            h{i} = Add (x{i}, o{i})
            m{i} = RMSNormalization (h{i}, gain)
            {self.product(f"up{i}", f"m{i}", hidden, inner)}
            gate{i} = Sigmoid (up{i})
            s{i} = Mul (up{i}, gate{i})
            {self.product(f"down{i}", f"s{i}", inner, hidden)}
            x{i + 1} = Add (h{i}, down{i})"""

    def model(self) -> onnx.ModelProto:
        sizes = self.sizes

        def caches(stem: str) -> str:
            shape = f"[batch, {sizes.key_heads}, {stem}_length, head_width]"
            parts = ("key", "value")
            return ", ".join(
                f'float{shape} "{stem}.{i}.{part}"' for i in range(sizes.layers) for part in parts
            )

        text = f"""decoder (int64[batch, new] input_ids, int64[batch, all] attention_mask,
                   int64[batch, new] position_ids, {caches("past_key_values")})
            => (float[batch, new, {sizes.vocabulary}] logits, {caches("present")}) {{
            count = ReduceSum <keepdims = 0> (attention_mask, one)
            wide_last = Sub (count, one)
            last = Cast <to = 6> (wide_last)
            wide_total = Shape <start = 1> (attention_mask)
            total = Cast <to = 6> (wide_total)
            table = Reshape (logits_codes, rows)
            x0 = com.microsoft.GatherBlockQuantized <block_size = 32>
                (table, input_ids, logits_scales)
            {" ".join(map(self.layer, range(sizes.layers)))}
            final = RMSNormalization (x{sizes.layers}, gain)
            {self.product("logits", "final", sizes.hidden, sizes.vocabulary)}
        }}"""
        return parse(text, 23, self.weights)


def decoder(
    sizes: Sizes = SMALL, *, is_fused: bool = True, accuracy_level: int = 0
) -> onnx.ModelProto:
    return DecoderWriter(sizes, is_fused=is_fused, accuracy_level=accuracy_level).model()


def inputs_for(
    tokens: list[int], caches: list[np.ndarray] | None = None, sizes: Sizes = SMALL
) -> list[np.ndarray]:
    caches = (
        caches or [np.zeros((1, sizes.key_heads, 0, sizes.width), np.float32)] * 2 * sizes.layers
    )
    past = caches[0].shape[2]
    positions = np.arange(past, past + len(tokens))[None]
    return [np.array([tokens]), np.ones((1, past + len(tokens)), np.int64), positions, *caches]


def byte_tokenizer() -> Tokenizer:
    """A token for each byte, and then END."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([END])
    return tokenizer


def write_folder(
    folder: Path, sizes: Sizes = SMALL, *, is_fused: bool = True, accuracy_level: int = 0
) -> Path:
    folder.mkdir(exist_ok=True)
    model = decoder(sizes, is_fused=is_fused, accuracy_level=accuracy_level)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    files: dict[str, object] = {
        "tokenizer_config": {"eos_token": {"content": END}, "chat_template": TEMPLATE}
    }
    if is_fused:
        described = {"context_length": sizes.context, "decoder": {"head_size": sizes.width}}
        files["genai_config"] = {"model": described, "search": {"past_present_share_buffer": True}}
    else:
        files["config"] = {
            "max_position_embeddings": sizes.context,
            "hidden_size": sizes.hidden,
            "num_attention_heads": sizes.heads,
        }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder
