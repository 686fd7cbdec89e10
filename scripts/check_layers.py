"""Check the rules that docs/architecture.md gives for the folders of C++.

A folder includes only the folders before it in LAYERS. Only src/platform calls the operating
system, and only src/kernels holds SIMD code.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

LAYERS = (
    "src/platform",
    "include/ferrule",
    "src/base",
    "src/tensor",
    "src/ops",
    "src/graph",
    "src/formats",
    "src/passes",
    "src/kernels",
    "src/backends",
    "src/compiler",
    "src/runtime",
    "src/interpreter",
    "src/data",
    "src/diff",
    "src/bench",
    "src/conformance",
    "src/c",
    "compat",
    "cli",
    "python/src",
    "java/native",
)

# Kernels work on pointers and strides, so that they can be read and timed without the engine.
NARROWER = {"src/kernels": ("src/platform", "src/base", "src/kernels")}

# The reference also transposes a model's weights while it loads, where a plain loop would be slow.
# A copy has no arithmetic, so the reference stays independent of what it checks.
EXCEPTIONS = {("src/ops/movement/strided_copy.cc", "src/kernels/movement/strided_copy.h")}

# Past this, a folder is better split by topic. A header and its source count as one.
MOST_MODULES = 25

# The headers, or folders of headers, of the portable libraries that any layer may use.
LIBRARIES = {
    *("fmt", "flatbuffers", "protozero", "nlohmann", "CLI", "nanobind", "Python.h", "jni.h"),
    *("vulkan", "volk.h", "volk.c", "hwy"),
    *("jpeglib.h", "jerror.h", "spng.h", "libexif", "webp"),
    *("sndfile.h", "soxr.h", "zip.h", "utf8proc.h"),
    *("stdbool.h", "stddef.h", "stdint.h"),
}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


@dataclass(frozen=True)
class Monopoly:
    """Code that matches `pattern` belongs in the layers `owners`."""

    owners: tuple[str, ...]
    what: str
    pattern: re.Pattern[str]


MONOPOLIES = (
    # The header check finds most calls. These need only standard headers, or none.
    Monopoly(
        ("src/platform",),
        "calls the operating system",
        re.compile(
            r'<csignal>|"/(?:proc|sys|dev)/|\b__builtin_cpu_\w+|\b(?:std::)?(?:getenv|setenv|'
            r"popen|mkdtemp|mkstemp|clock_gettime|posix_\w+|pthread_\w+|sched_\w+|dlopen|mmap|"
            r"madvise|sysconf|getpid|isatty|syscall)\(|\bstd::system\("
        ),
    ),
    Monopoly(
        ("src/kernels",),
        "is SIMD code",
        re.compile(
            r"<(?:hwy/|experimental/simd|\w*intrin\.h|arm_(?:neon|sve)\.h|wasm_simd)|-inl\.h\"|"
            r"\b(?:ext_vector_type|vector_size|__builtin_(?:shuffle|convertvector)\w*)\b|"
            r"\b_mm\d*_\w+\(|\b__m(?:128|256|512)|omp simd"
        ),
    ),
    Monopoly(
        ("src/kernels", "src/platform"),
        "names an instruction",
        re.compile(r"\b(?:asm|__asm__)\b\s*(?:volatile)?\s*\(|\b__builtin_ia32_\w+"),
    ),
)


def layer_of(place: Path) -> str | None:
    return next((layer for layer in LAYERS if place.is_relative_to(layer)), None)


def included_file(name: str, source: Path, root: Path) -> Path | None:
    """The project's file that `name` means, or None for a library's or a generated header."""
    for folder in (source.parent, root / "src", root / "include", root / "compat", root):
        if (folder / name).is_file():
            return (folder / name).resolve().relative_to(root)
    return None


def is_portable(header: str) -> bool:
    """The headers of the C++ standard have neither a folder nor an extension."""
    return re.fullmatch(r"[a-z_]+", header) is not None or header.split("/")[0] in LIBRARIES


def check_include(bracket: str, name: str, source: Path, layer: str, root: Path) -> str | None:
    if target := included_file(name, source, root):
        allowed = NARROWER.get(layer, LAYERS[: LAYERS.index(layer) + 1])
        pair = source.relative_to(root).as_posix(), target.as_posix()
        if layer_of(target) not in allowed and pair not in EXCEPTIONS:
            return f"{layer}/ may not include {target}"
    elif bracket == "<" and layer != "src/platform" and not is_portable(name):
        return f"<{name}> is not a portable library's header: use it in src/platform/"
    return None


def check_line(line: str, source: Path, layer: str, root: Path) -> str | None:
    code = line.partition("//")[0]
    for monopoly in MONOPOLIES:
        if found := monopoly.pattern.search(code):
            if layer in monopoly.owners:
                continue
            return f"{found[0]} {monopoly.what}, which belongs in {monopoly.owners[0]}/"
    match = INCLUDE.match(code)
    return check_include(match[1], match[2], source, layer, root) if match else None


def check_file(source: Path, root: Path) -> Iterator[str]:
    place = source.relative_to(root)
    layer = layer_of(place)
    if layer is None:
        yield f"{place}: its folder is not in the list of layers"
        return
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        if problem := check_line(line, source, layer, root):
            yield f"{place}:{number}: {problem}"


def check_sizes(sources: list[Path], root: Path) -> Iterator[str]:
    for folder in sorted({source.parent for source in sources}):
        modules = {source.stem for source in sources if source.parent == folder}
        if len(modules) > MOST_MODULES:
            yield f"{folder.relative_to(root)}: {len(modules)} modules are too many: split it"


def violations(root: Path) -> list[str]:
    sources = [
        source
        for folder in ("include", "src", "compat", "cli", "python/src", "java/native")
        for source in sorted((root / folder).rglob("*"))
        if source.suffix in (".h", ".cc")
    ]
    found = [message for source in sources for message in check_file(source, root)]
    return [*found, *check_sizes(sources, root)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, nargs="?", default=Path(__file__).parents[1])
    if messages := violations(parser.parse_args().root.resolve()):
        sys.exit("\n".join(messages))


if __name__ == "__main__":
    main()
