"""What the files beside a language model say of it.

onnxruntime-genai's builder writes genai_config.json, and Optimum keeps Hugging Face's files.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ferrule._errors import FileError, InvalidModelError, UnsupportedError

_USUAL_FILES = ("model.onnx", "decoder_model_merged.onnx", "onnx/model.onnx")
_CONTEXT_KEYS = ("context_length", "max_position_embeddings", "n_positions", "max_seq_len")


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise FileError(f"cannot read {str(path)!r}: {error.strerror}") from error
    except UnicodeError as error:
        raise InvalidModelError(f"{str(path)!r} is not UTF-8") from error


class Settings:
    """A JSON object whose values are checked as they are read. A missing file has none."""

    def __init__(self, values: dict[str, Any], source: Path) -> None:
        self._values = values
        self._source = source

    @classmethod
    def read(cls, path: Path) -> "Settings":
        try:
            values = json.loads(read_text(path)) if path.exists() else {}
        except (json.JSONDecodeError, RecursionError) as error:
            raise InvalidModelError(f"{str(path)!r} is not JSON: {error}") from error
        if not isinstance(values, dict):
            raise InvalidModelError(f"{str(path)!r} must hold a JSON object")
        return cls(values, path)

    def __bool__(self) -> bool:
        return bool(self._values)

    def get(self, key: str, *kinds: type) -> Any:  # noqa: ANN401
        """None if it is missing or null."""
        value = self._values.get(key)
        if value is not None and not isinstance(value, kinds):
            raise InvalidModelError(f"{key!r} in {str(self._source)!r} cannot be {value!r:.60}")
        return value

    def count(self, *keys: str) -> int | None:
        """The first of these that is positive."""
        return next((n for key in keys if (n := self.get(key, int) or 0) > 0), None)

    def section(self, key: str) -> "Settings":
        return Settings(self.get(key, dict) or {}, self._source)


@dataclass(frozen=True)
class Sampling:
    temperature: float
    """0 takes the likeliest token."""
    top_k: int
    """0 for no limit."""
    top_p: float


class Folder:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise FileError(f"{str(path)!r} is not a folder with a model and its tokenizer.json")
        self.path = path
        genai = Settings.read(path / "genai_config.json")
        config = Settings.read(path / "config.json")
        self.tokenizer = Settings.read(path / "tokenizer_config.json")
        self._model = genai.section("model") or config.section("text_config") or config
        self._decoder = self._model.section("decoder") or self._model
        self._generation = genai.section("search") or Settings.read(path / "generation_config.json")
        if not self._model:
            raise FileError(f"{str(path)!r} has neither genai_config.json nor config.json")
        if config.get("is_encoder_decoder", bool) or self._model.section("encoder"):
            raise UnsupportedError("the model has an encoder, and LanguageModel runs only decoders")

    def model_file(self, name: str | None) -> Path:
        if name is not None:
            return self.path / name
        if (named := self._decoder.get("filename", str)) is not None:
            if Path(named).is_absolute() or ".." in Path(named).parts:
                raise InvalidModelError(f"the model's file {named!r} is outside its folder")
            return self.path / str(named)
        found = sorted([*self.path.glob("*.onnx"), *self.path.glob("onnx/*.onnx")])
        usual = [self.path / name for name in _USUAL_FILES if self.path / name in found]
        if usual or len(found) == 1:
            return (usual or found)[0]
        names = [str(path.relative_to(self.path)) for path in found]
        advice = f"choose among {names} with `file`" if found else "export it with Optimum"
        raise FileError(f"{str(self.path)!r} has no model.onnx; {advice}")

    @property
    def context_length(self) -> int | None:
        return self._model.count(*_CONTEXT_KEYS)

    @property
    def vocabulary_size(self) -> int | None:
        return self._model.count("vocab_size")

    @property
    def key_heads(self) -> int | None:
        return self._decoder.count("num_key_value_heads", "num_attention_heads", "n_head")

    @property
    def head_width(self) -> int | None:
        hidden = self._decoder.count("hidden_size", "n_embd")
        heads = self._decoder.count("num_attention_heads", "n_head")
        return self._decoder.count("head_size", "head_dim") or (
            hidden and heads and hidden // heads
        )

    @property
    def takes_long_cache(self) -> bool:
        """Whether the cache may be longer than its tokens, and so be updated in place."""
        return bool(self._generation.get("past_present_share_buffer", bool))

    @property
    def end_tokens(self) -> set[int]:
        given = [part.get("eos_token_id", int, list) for part in (self._generation, self._model)]
        listed = [value if isinstance(value, list) else [value] for value in given]
        return {token for tokens in listed for token in tokens if isinstance(token, int)}

    @property
    def sampling(self) -> Sampling:
        """Its limits apply only where the folder asks for sampling."""
        if not self._generation.get("do_sample", bool):
            return Sampling(0, 0, 1)
        temperature, top_p = (
            self._generation.get(key, int, float) for key in ("temperature", "top_p")
        )
        return Sampling(
            1 if temperature is None else temperature,
            self._generation.count("top_k") or 0,
            top_p or 1,
        )
