"""Copies the command, with the libraries that it loads, into a folder that can travel."""

import re
import shutil
import subprocess
from pathlib import Path

# A GPU's driver is loaded into the same process, and needs the machine's own versions of these.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so")
VULKAN_LOADER = "libvulkan.so.1"
LAUNCHER = """#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" exec "$here/lib/ferrule" "$@"
"""


def bundle(command: Path, folder: Path) -> int:
    """Make FOLDER/ferrule, which runs where the C and C++ libraries are no older than here.

    Returns the size of the copies.
    """
    # The command opens the loader only when it needs it, so ldd does not list that.
    libraries = _libraries("ldd", command)
    loaders = _libraries("/sbin/ldconfig", "-p")
    if VULKAN_LOADER in loaders:
        libraries[VULKAN_LOADER] = loaders[VULKAN_LOADER]
    files = {name: path for name, path in libraries.items() if not SYSTEM_LIBRARIES.match(name)}
    files["ferrule"] = command

    (folder / "lib").mkdir(parents=True, exist_ok=True)
    for name, path in files.items():
        shutil.copy(path, folder / "lib" / name)
    (folder / "ferrule").write_text(LAUNCHER)
    (folder / "ferrule").chmod(0o755)
    return sum(path.stat().st_size for path in files.values())


def _libraries(*command: str | Path) -> dict[str, Path]:
    """The lines `NAME ... => PATH` of a listing. Of several with one name, the first counts."""
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^\s*(\S+) .*=> (/.*?)(?: \(0x\w+\))?$", listing, re.MULTILINE)
    return {name: Path(path) for name, path in reversed(found)}
