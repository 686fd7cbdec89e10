"""Streams a language model's reply to a prompt. Without one, it holds a conversation."""

import argparse
import re
import signal
import sys
from collections.abc import Iterable, Iterator

import ferrule
from ferrule._language.model import GenerationOptions, LanguageModel, Usage

# A model's text must not command the terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m ferrule.chat", description=__doc__)
    add = parser.add_argument
    add("folder", help="from onnxruntime-genai's builder, or from Optimum")
    add("prompt", nargs="?", help="default: each line of the standard input is a turn")
    add("--system", metavar="TEXT", help="the system message")
    add("--plain", action="store_true", help="continue the text, without the chat template")
    add("--file", help="one of several models in the folder")
    add("--threads", type=int, metavar="N", help="default: all processors")
    add("--max-tokens", type=int, metavar="N", help="default: until the model stops")
    add(
        "--temperature",
        type=float,
        metavar="T",
        help="0 takes the likeliest; default: the folder's",
    )
    add("--top-k", type=int, metavar="K", help="draw among the K likeliest tokens")
    add("--top-p", type=float, metavar="P", help="draw among the likeliest, up to this probability")
    add("--seed", type=int, metavar="N", help="repeat the draws")
    add(
        "--stop",
        action="append",
        default=[],
        dest="stop_tokens",
        metavar="TOKEN",
        help="also end at this token",
    )
    return parser.parse_intermixed_args()


def _printable(text: str) -> str:
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def _typed_turns() -> Iterator[str]:
    while True:
        print("> " if sys.stdin.isatty() else "", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()


def _show(pieces: Iterable[str]) -> str:
    reply = ""
    for piece in pieces:
        print(_printable(piece), end="", flush=True)
        reply += piece
    print(flush=True)
    return reply


def _describe(usage: Usage) -> str:
    text = f"{usage.prompt_tokens} prompt tokens in {usage.prompt_seconds:.2f} s"
    text += f"; {usage.new_tokens} new"
    if usage.new_seconds:
        text += f" at {(usage.new_tokens - 1) / usage.new_seconds:.1f} tokens a second"
    return text + ("; the context is full" if usage.ended_by == "context" else "")


def _converse(args: argparse.Namespace) -> None:
    model = LanguageModel(args.folder, threads=args.threads, file=args.file)
    options: GenerationOptions = {
        key: getattr(args, key) for key in GenerationOptions.__annotations__
    }  # type: ignore[assignment]
    messages = [{"role": "system", "content": args.system}] if args.system else []
    for turn in _typed_turns() if args.prompt is None else [args.prompt]:
        messages.append({"role": "user", "content": turn})
        pieces = model.generate(turn, **options) if args.plain else model.chat(messages, **options)
        messages.append({"role": "assistant", "content": _show(pieces)})
        print(f"[{_describe(model.usage)}]", file=sys.stderr)


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly when a reader such as `head` does.
    try:
        _converse(_parse_arguments())
    except (ferrule.Error, ImportError) as error:
        print(f"error: {_printable(str(error))}", file=sys.stderr)
        return 3 if isinstance(error, ferrule.UnsupportedError) else 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
