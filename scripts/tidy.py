"""Run clang-tidy on every source of a build, in parallel, skipping those known to be clean.

A clean result is remembered under a hash of the source, everything it includes, its flags,
the configuration and clang-tidy's version. Checkouts share the cache.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Since version 21 it skips the system's headers, which took most of its time.
CLANG_TIDY = "clang-tidy-22"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ferrule/clang-tidy"

IGNORED_FLAGS = {"-Werror", "-Os"}

# A kernel is compiled once per instruction set. One wide target covers its shared code.
CHECKED_ISAS = {"-DFERRULE_ISA=avx2", "-DFERRULE_ISA=neon"}


@dataclass(frozen=True)
class Unit:
    source: Path
    compiler: str
    flags: list[str]
    directory: Path

    def output_of(self, *command: str | Path) -> str:
        return subprocess.check_output(command, cwd=self.directory, text=True)


def without_precompiled_header(flags: list[str]) -> list[str]:
    """It is in GCC's format, and it would hide a missing include."""
    if "-Winvalid-pch" not in flags:
        return flags
    start = flags.index("-Winvalid-pch")  # `-include FILE` follows.
    return flags[:start] + flags[start + 3 :]


def read_units(build: Path) -> list[Unit]:
    """One compilation for each of the project's own sources."""
    units: dict[Path, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        is_foreign = "site-packages" in source.parts or not source.is_relative_to(ROOT)
        if source.is_relative_to(build) or is_foreign:
            continue
        # CMake ends each command with `-o OBJECT -c SOURCE`.
        compiler, *flags = shlex.split(entry["command"])[:-4]
        flags = [flag for flag in without_precompiled_header(flags) if flag not in IGNORED_FLAGS]
        if source not in units or CHECKED_ISAS.intersection(flags):
            units[source] = Unit(source, compiler, flags, Path(entry["directory"]))
    return list(units.values())


@functools.cache
def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def cache_key(unit: Unit, version: str) -> str:
    rule = unit.output_of(unit.compiler, *unit.flags, "-M", unit.source)
    _object, *files = shlex.split(rule.replace("\\\n", " "))
    config = unit.output_of(CLANG_TIDY, "--dump-config", unit.source, "--")
    hashes = [file_hash(unit.directory / name) for name in files]
    text = "\n".join([version, config, *unit.flags, *files, *hashes])
    return hashlib.sha256(text.replace(str(ROOT), "").encode()).hexdigest()


def check(unit: Unit, version: str) -> bool:
    """Print what clang-tidy finds in `unit`, and return whether it is clean."""
    marker = CACHE / cache_key(unit, version)
    if marker.exists():
        return True
    command = [CLANG_TIDY, "--quiet", str(unit.source), "--", *unit.flags]
    result = subprocess.run(command, cwd=unit.directory, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout, result.stderr, sep="", flush=True)
        return False
    marker.touch()
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder, such as build/release")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="check only these")
    args = parser.parse_args()

    units = [
        unit
        for unit in read_units(args.build.resolve())
        if any(unit.source.is_relative_to(path.resolve()) for path in args.paths)
    ]
    if not units:
        sys.exit(f"{args.build} compiles none of those sources")
    CACHE.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(functools.partial(check, version=version), units))
    print(f"clang-tidy: {clean} of {len(units)} sources are clean")
    sys.exit(clean != len(units))


if __name__ == "__main__":
    main()
