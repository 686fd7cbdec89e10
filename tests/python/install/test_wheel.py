"""The Python package, installed as its users would, in a fresh environment outside the checkout."""

import re
import shlex
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, Ferrule
from install.support import EXAMPLE, cache_value, output_of

MODEL = EXAMPLE / "resnet_int8.tflite"
PICTURE = EXAMPLE / "images/bag.png"

# What a manylinux wheel may expect of any system.
SYSTEM_LIBRARIES = {
    "libc",
    "libm",
    "libmvec",
    "libpthread",
    "libdl",
    "librt",
    "libz",
    "libgcc_s",
    "libstdc++",
}

SCRIPT = """
import sys
import ferrule, numpy
assert ferrule.__file__.startswith(sys.prefix), ferrule.__file__
program = ferrule.load(sys.argv[1]).compile()
(scores,) = program(numpy.arange(784).astype("int8").reshape(1, 28, 28, 1))
print(scores.tobytes().hex())
"""


@pytest.fixture(scope="module")
def like_release(ferrule: Ferrule) -> dict[str, str]:
    """Gives a wheel the compiler and flags of the build under test, so that ccache serves it."""
    names = ("FERRULE_WARNINGS_AS_ERRORS", "CMAKE_CXX_COMPILER_LAUNCHER", "CMAKE_CXX_FLAGS")
    return {
        "CXX": cache_value(ferrule, "CMAKE_CXX_COMPILER"),
        "CMAKE_ARGS": shlex.join(f"-D{name}={cache_value(ferrule, name)}" for name in names),
    }


def install_afresh(folder: Path, package: object, env: dict[str, str] | None = None) -> Path:
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = (sys.executable, "-m", "pip", "--python", folder / "bin/python")
    pinned = ("--constraint", ROOT / "requirements/test.txt")
    output_of(*pip, "install", "--no-compile", *pinned, package, cwd=folder, env=env)
    return folder


def check_runs_a_model(venv: Path, ferrule: Ferrule) -> None:
    pixels = np.arange(784).astype("int8").reshape(1, 28, 28, 1)
    (expected,) = ferrule.run(MODEL, [pixels], "--backend", "reference")
    printed = output_of(venv / "bin/python", "-I", "-c", SCRIPT, MODEL, cwd=venv)
    assert bytes.fromhex(printed) == expected.tobytes()

    labels = ("--labels", EXAMPLE / "labels.txt", "--top", 1)
    assert "Bag" in output_of(venv / "bin/ferrule", "run", MODEL, PICTURE, *labels, cwd=venv)


@pytest.fixture(scope="module")
def wheel_venv(like_release: dict[str, str], tmp_path_factory: pytest.TempPathFactory) -> Path:
    """An environment that holds the result of `make wheel`, built with the tools of this one."""
    folder = tmp_path_factory.mktemp("wheel")
    tools = (f"TEST_BIN={sysconfig.get_path('scripts')}", "VENVS=none", "INSTALL=true")
    made = "--assume-old=none/test/installed"
    output_of("make", "wheel", f"DIST={folder}", *tools, made, cwd=ROOT, env=like_release)
    (wheel,) = folder.glob("ferrule-*-manylinux*.whl")
    return install_afresh(folder / "venv", wheel)


def test_the_wheel_runs_a_model(wheel_venv: Path, ferrule: Ferrule) -> None:
    check_runs_a_model(wheel_venv, ferrule)


def test_the_wheel_brings_every_library_that_a_bare_system_lacks(wheel_venv: Path) -> None:
    binaries = [
        path
        for path in wheel_venv.rglob("*")
        if path.is_file()
        and (path.name == "ferrule" or path.match("ferrule/*.so"))
        and path.read_bytes().startswith(b"\x7fELF")
    ]
    assert len(binaries) == 2, "the extension module and the command"
    for binary in binaries:
        loaded = re.findall(r"(\S+?)\.so\S* => (\S+)", output_of("ldd", binary))
        outside = {name for name, path in loaded if not path.startswith(str(wheel_venv))}
        assert outside <= SYSTEM_LIBRARIES, binary


def test_the_wheel_has_the_licences_of_its_libraries(wheel_venv: Path) -> None:
    (texts,) = wheel_venv.glob("lib/*/site-packages/ferrule-*.dist-info/licenses/bundled")
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in (texts / "LGPL-2.1").read_text()
    for library in (
        "libexif",
        "libsndfile",
        "libzip",
        "libbz2",
        "libsoxr",
        "libwebp",
        "libutf8proc",
    ):
        assert list(texts.glob(f"{library}*.txt")), library


def test_the_wheel_has_its_type_stubs(wheel_venv: Path) -> None:
    (marker,) = wheel_venv.glob("lib/*/site-packages/ferrule/py.typed")
    assert (marker.parent / "_native.pyi").is_file()


@pytest.mark.full(target="install")
def test_pip_installs_the_last_commit_from_git(
    ferrule: Ferrule, like_release: dict[str, str], tmp_path: Path
) -> None:
    venv = install_afresh(tmp_path / "venv", f"git+{ROOT.as_uri()}", like_release)
    check_runs_a_model(venv, ferrule)
