"""From text and conversations to tokens, and back, with the folder's own tokenizer."""

import importlib
import json
import operator
import time
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, NoReturn

from ferrule._errors import FileError, InvalidArgumentError, InvalidInputError, InvalidModelError
from ferrule._language.folder import Folder, Settings, read_text

Messages = Iterable[Mapping[str, Any]]

_SPECIAL_TOKENS = ("bos_token", "eos_token", "pad_token", "unk_token")


def _library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"LanguageModel needs {name}; install Ferrule with pip install '.[text]'"
        ) from error


def _refuse_messages(reason: str) -> NoReturn:
    raise InvalidInputError(f"the chat template refuses the messages: {reason}")


def _to_json(value: object, **options: Any) -> str:  # noqa: ANN401
    """Jinja's own filter would escape it for HTML."""
    return json.dumps(value, **{"ensure_ascii": False, **options})


class Tokenizer:
    def __init__(self, folder: Folder) -> None:
        path = folder.path / "tokenizer.json"
        if not path.exists():
            raise FileError(
                f"{str(folder.path)!r} has no tokenizer.json; copy it from the original model"
            )
        library, content = _library("tokenizers"), read_text(path)
        try:
            self._tokenizer = library.Tokenizer.from_str(content)
        except Exception as error:  # The library raises no narrower type.
            raise InvalidModelError(f"{str(path)!r} is no tokenizer: {error}") from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._folder = folder
        # A model may have more rows than its tokenizer has tokens.
        self._most_tokens = max(folder.vocabulary_size or 0, self._tokenizer.get_vocab_size())
        given = {key: folder.tokenizer.get(key, str, dict) for key in _SPECIAL_TOKENS}
        self._special = {
            key: str(token.get("content") if isinstance(token, dict) else token)
            for key, token in given.items()
            if token
        }

    @property
    def end_tokens(self) -> set[int]:
        own = self._tokenizer.token_to_id(self._special.get("eos_token", ""))
        return self._folder.end_tokens | ({own} - {None})

    def token(self, given: int | str) -> int:
        """A token's number, from its text or its number."""
        if isinstance(given, str):
            tokens = self._encode(given, adds_special=False)
            found = tokens[0] if len(tokens) == 1 else self._tokenizer.token_to_id(given)
        else:
            found = operator.index(given)
        if found is None or not 0 <= found < self._most_tokens:
            raise InvalidArgumentError(f"{given!r} is not one token of this model")
        return found

    def encode(self, text: str) -> list[int]:
        """With the token that starts a text, if the model has one and the text lacks it."""
        start = self._special.get("bos_token")
        return self._encode(text, adds_special=not (start and text.startswith(start)))

    def encode_chat(self, messages: Messages) -> list[int]:
        messages = list(messages)
        if not (
            messages and all(isinstance(entry, Mapping) and "role" in entry for entry in messages)
        ):
            raise InvalidInputError(
                "messages are a list such as [{'role': 'user', 'content': 'Hi'}]"
            )
        jinja = _library("jinja2.sandbox")
        environment = jinja.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.globals.update(raise_exception=_refuse_messages, strftime_now=time.strftime)
        environment.filters["tojson"] = _to_json
        try:
            template = environment.from_string(self._chat_template())
            text = template.render(messages=messages, add_generation_prompt=True, **self._special)
        except (
            _library("jinja2").TemplateError,
            TypeError,
            OverflowError,
            RecursionError,
        ) as error:
            raise InvalidInputError(
                f"the chat template fails on these messages: {error}"
            ) from error
        return self._encode(text, adds_special=False)

    def stream(self, prompt: list[int], tokens: Iterable[int]) -> Iterator[str]:
        """The text of `tokens`, in whole characters. Their spaces depend on the tokens before."""
        window = prompt[-4:]
        shown = len(window)

        def unshown() -> str:
            before, after = (self._tokenizer.decode(part) for part in (window[:shown], window))
            return str(after[len(before) :])

        for token in tokens:
            window.append(token)
            # The replacement character may stand for the first bytes of one that is yet to end.
            if (text := unshown()) and not text.endswith("\ufffd"):
                yield text
                window = window[shown:]
                shown = len(window)
        if text := unshown():
            yield text

    def _encode(self, text: str, *, adds_special: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeError as error:
            raise InvalidInputError(f"the text is not valid Unicode: {error}") from error
        return list(self._tokenizer.encode(text, add_special_tokens=adds_special).ids)

    def _chat_template(self) -> str:
        if (path := self._folder.path / "chat_template.jinja").exists():
            return read_text(path)
        for settings in (
            self._folder.tokenizer,
            Settings.read(self._folder.path / "chat_template.json"),
        ):
            given = settings.get("chat_template", str, list)
            named = (entry for entry in given or () if isinstance(entry, dict))
            default = next(
                (entry.get("template") for entry in named if entry.get("name") == "default"), given
            )
            if isinstance(default, str):
                return default
        raise InvalidModelError(
            "the folder has no chat template; give the model plain text instead"
        )
