"""Run clang-tidy on every translation unit of a build, skipping those known to be clean.

A clean result is remembered under a hash of the source, everything it includes, its flags,
the configuration and clang-tidy's version. Checkouts share the cache.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Since version 21 it skips the system's headers, which took most of its time.
CLANG_TIDY = "clang-tidy-22"
CONFIG = ROOT / ".clang-tidy"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ferrule/clang-tidy"

# Clang does not know the second.
IGNORED_FLAGS = {"-Werror", "-Wno-subobject-linkage"}

# A kernel is compiled once per instruction set. One wide target covers its shared code.
CHECKED_ISAS = {"-DFERRULE_ISA=avx2", "-DFERRULE_ISA=neon"}


@dataclass(frozen=True)
class Unit:
    source: Path
    compiler: str
    flags: list[str]
    directory: Path
    # The project's files that it compiles: `source` itself, or those that a unity source includes.
    parts: list[Path]

    def output_of(self, *command: str | Path) -> str:
        return subprocess.check_output(command, cwd=self.directory, text=True)


def without_precompiled_header(flags: list[str]) -> list[str]:
    """It is in GCC's format, and would hide a missing include."""
    if "-Winvalid-pch" not in flags:
        return flags
    start = flags.index("-Winvalid-pch")  # `-include FILE` follows.
    return flags[:start] + flags[start + 3 :]


def own_parts(source: Path, build: Path) -> list[Path]:
    if source.parent.name == "unity":
        names = re.findall(r'#include "(.*)"', source.read_text())
        return [(source.parent / name).resolve() for name in names]
    is_foreign = "site-packages" in source.parts or not source.is_relative_to(ROOT)
    return [] if is_foreign or source.is_relative_to(build) else [source]


def read_units(build: Path) -> list[Unit]:
    """One compilation for each translation unit of the project's own code."""
    units: dict[Path, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if not (parts := own_parts(source, build)):
            continue
        # CMake ends each command with `-o OBJECT -c SOURCE`.
        compiler, *flags = shlex.split(entry["command"])[:-4]
        flags = [flag for flag in without_precompiled_header(flags) if flag not in IGNORED_FLAGS]
        if source not in units or CHECKED_ISAS.intersection(flags):
            units[source] = Unit(source, compiler, flags, Path(entry["directory"]), parts)
    return list(units.values())


@functools.cache
def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def cache_key(unit: Unit, version: str) -> str:
    rule = unit.output_of(unit.compiler, *unit.flags, "-M", unit.source)
    _object, *files = shlex.split(rule.replace("\\\n", " "))
    hashes = [file_hash(unit.directory / name) for name in files]
    text = "\n".join([version, file_hash(CONFIG), *unit.flags, *files, *hashes])
    return hashlib.sha256(text.replace(str(ROOT), "").encode()).hexdigest()


def succeeds(unit: Unit, *command: str | Path) -> bool:
    """Print the command's output if it fails."""
    result = subprocess.run(command, cwd=unit.directory, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout, result.stderr, sep="", flush=True)
    return result.returncode == 0


def is_tidy(unit: Unit, version: str) -> bool:
    marker = CACHE / cache_key(unit, version)
    if marker.exists():
        return True
    options = ("--quiet", f"--config-file={CONFIG}")
    if not succeeds(unit, CLANG_TIDY, *options, unit.source, "--", *unit.flags):
        return False
    marker.touch()
    return True


def compiles(unit: Unit) -> bool:
    return succeeds(unit, unit.compiler, *unit.flags, "-fsyntax-only", unit.source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder, such as build/release")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="check only these")
    parser.add_argument(
        "--includes",
        action="store_true",
        help="only compile each file of a unity build alone, which finds a missing include",
    )
    args = parser.parse_args()

    paths = [path.resolve() for path in args.paths]
    units = [
        unit
        for unit in read_units(args.build.resolve())
        if any(part.is_relative_to(path) for part in unit.parts for path in paths)
    ]
    if not units:
        sys.exit(f"{args.build} compiles none of those sources")
    CACHE.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        if args.includes:
            alone = [replace(u, source=p) for u in units for p in u.parts if p != u.source]
            results = list(pool.map(compiles, alone))
        else:
            results = list(pool.map(functools.partial(is_tidy, version=version), units))
    print(f"{sum(results)} of {len(results)} translation units are clean")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
