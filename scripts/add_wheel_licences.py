"""Add the licences of the libraries that auditwheel copied into a wheel.

They come from the copyright file of the Debian or Ubuntu package that holds each library.
"""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

from auditwheel.wheeltools import InWheel

# Debian's copyright files point here for the texts that many packages share, such as the LGPL.
COMMON_TEXT = re.compile(r"/usr/share/common-licenses/[\w.-]*\w")


def package_of(library: Path) -> str:
    """auditwheel has put a hash into the library's name."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.so)", "", library.name)
    return subprocess.check_output(["dpkg-query", "--search", f"*/{name}"], text=True).split(":")[0]


def add_licences(root: Path) -> None:
    (dist_info,) = root.glob("*.dist-info")
    folder = dist_info / "licenses/bundled"
    folder.mkdir(parents=True)
    for package in map(package_of, root.glob("*.libs/*")):
        notice = Path("/usr/share/doc", package, "copyright")
        shutil.copyfile(notice, folder / f"{package}.txt")
        for text in map(Path, COMMON_TEXT.findall(notice.read_text(encoding="utf-8"))):
            if text.is_file():
                shutil.copyfile(text, folder / text.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("folder", type=Path, help="where the new wheel goes")
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    with InWheel(args.wheel, args.folder / args.wheel.name) as root:
        try:
            add_licences(root)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"Add the licences by hand before you share the wheel: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
