"""Programs outside the project, built against the installed libraries."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from harness import Ferrule
from install.support import EXAMPLE, Installation, output_of

CONSUMER = Path(__file__).parent / "consumer"
MODEL = EXAMPLE / "resnet_int8.tflite"
STRICT_C99 = ("cc", "-std=c99", "-Wall", "-Wextra", "-Wstrict-prototypes", "-pedantic", "-Werror")


@dataclass(frozen=True)
class Sample:
    """A raw input, and the bytes that the reference backend makes of it."""

    path: Path
    scores: bytes

    def check(self, program: Path, env: dict[str, Path] | None = None) -> None:
        output = program.with_suffix(".raw")
        output_of(program, MODEL, self.path, output, env=env)
        assert output.read_bytes() == self.scores


@pytest.fixture(scope="module")
def sample(ferrule: Ferrule, tmp_path_factory: pytest.TempPathFactory) -> Sample:
    pixels = np.random.default_rng(5).integers(-128, 128, (1, 28, 28, 1), np.int8)
    path = tmp_path_factory.mktemp("sample") / "pixels.raw"
    pixels.tofile(path)
    (scores,) = ferrule.run(MODEL, [pixels], "--backend", "reference")
    return Sample(path, scores.tobytes())


def needs_shared_engine(program: Path) -> bool:
    return "[libferrule.so.0]" in output_of("readelf", "--dynamic", program)


def test_a_c99_program_builds_with_pkg_config(
    installed: Installation, sample: Sample, tmp_path: Path
) -> None:
    program = tmp_path / "scores"
    flags = installed.pkg_config("--cflags", "--libs", "ferrule")
    output_of(*STRICT_C99, CONSUMER / "scores.c", "-o", program, *flags)
    assert needs_shared_engine(program)
    sample.check(program, installed.environment)

    # An exception becomes a status in a program that has no C++ of its own.
    refused = subprocess.run(
        [program, sample.path, sample.path, tmp_path / "unused"],
        env=installed.environment,
        capture_output=True,
        text=True,
    )
    assert refused.returncode == 2
    assert sample.path.name in refused.stderr


def test_a_c99_program_links_the_static_library(
    installed: Installation, sample: Sample, tmp_path: Path
) -> None:
    program = tmp_path / "scores"
    flags = installed.pkg_config("--static", "--cflags", "--libs", "ferrule")
    flags[flags.index("-lferrule")] = "-l:libferrule.a"
    output_of(*STRICT_C99, CONSUMER / "scores.c", "-o", program, *flags)
    assert not needs_shared_engine(program)
    sample.check(program)


def build_consumer(installed: Installation, folder: Path, *flags: str) -> None:
    prefix = f"-DCMAKE_PREFIX_PATH={installed.prefix}"
    output_of("cmake", "-G", "Ninja", "-S", CONSUMER, "-B", folder, prefix, *flags)
    output_of("cmake", "--build", folder)


def test_a_cmake_project_in_c_needs_no_other_package(
    installed: Installation, sample: Sample, tmp_path: Path
) -> None:
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "PkgConfig")]
    build_consumer(installed, tmp_path, *absent)
    sample.check(tmp_path / "scores")


def test_a_cmake_project_links_the_shared_and_the_static_libraries(
    installed: Installation, tmp_path: Path
) -> None:
    build_consumer(installed, tmp_path, "-DWITH_CXX=ON")
    for name, is_shared in (("classify_shared", True), ("classify_static", False)):
        assert needs_shared_engine(tmp_path / name) == is_shared
        assert output_of(tmp_path / name, MODEL, EXAMPLE / "images/bag.png") == "Bag\n"
        refusal = output_of(tmp_path / name, MODEL, tmp_path / "absent.png")
        assert refusal.startswith("refused: ")
        assert "absent.png" in refusal


def test_the_command_is_installed_with_the_version_of_the_package(installed: Installation) -> None:
    (version,) = installed.pkg_config("--modversion", "ferrule")
    assert version in output_of(installed.prefix / "bin/ferrule", "--version")
