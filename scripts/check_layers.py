"""Check that every folder of C++ includes only the folders above it in LAYERS."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = (
    "include/ferrule",
    "src/base",
    "src/tensor",
    "src/ops",
    "src/graph",
    "src/formats",
    "src/passes",
    "src/kernels",
    "src/backends",
    "src/runtime",
    "src/data",
    "src/verify",
    "src/bench",
    "src/c",
    "cli",
)

# Kernels work on pointers and strides, so that they can be read and timed without the engine.
NARROWER = {"src/kernels": ("src/base", "src/kernels")}

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def layer_of(path: Path, root: Path) -> str | None:
    return next((layer for layer in LAYERS if path.is_relative_to(root / layer)), None)


def included_file(name: str, source: Path, root: Path) -> Path | None:
    """The project's file that `name` means, or None for a library's header."""
    for folder in (source.parent, root / "src", root / "include", root):
        if (folder / name).is_file():
            return (folder / name).resolve()
    return None


def check_file(source: Path, root: Path) -> Iterator[str]:
    place = source.relative_to(root)
    layer = layer_of(source, root)
    if layer is None:
        yield f"{place}: its folder is not in the list of layers"
        return
    allowed = NARROWER.get(layer, LAYERS[: LAYERS.index(layer) + 1])
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        match = INCLUDE.match(line)
        target = included_file(match[1], source, root) if match else None
        if target and layer_of(target, root) not in allowed:
            yield f"{place}:{number}: {layer}/ may not include {target.relative_to(root)}"


def violations(root: Path) -> list[str]:
    return [
        message
        for folder in ("include", "src", "cli")
        for source in sorted((root / folder).rglob("*"))
        if source.suffix in (".h", ".cc")
        for message in check_file(source, root)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, nargs="?", default=Path(__file__).parents[1])
    if messages := violations(parser.parse_args().root.resolve()):
        sys.exit("\n".join(messages))


if __name__ == "__main__":
    main()
