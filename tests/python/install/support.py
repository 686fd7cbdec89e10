"""Installs the build that is under test, and runs the tools that its users would."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import ROOT, Ferrule

EXAMPLE = ROOT / "examples/fashion_mnist"

# Without ccache, a wheel compiles the whole engine.
TIMEOUT_SECONDS = 3600


def output_of(
    *command: object, cwd: Path | None = None, env: Mapping[str, object] | None = None
) -> str:
    """Run a command with `env` added to the environment, require exit code 0, return its output."""
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=TIMEOUT_SECONDS,
    )
    assert result.returncode == 0, (
        f"{result.args} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    )
    return result.stdout


def build_folder(ferrule: Ferrule) -> Path:
    return ferrule.path.parents[1]


def cache_value(ferrule: Ferrule, name: str) -> str:
    """A variable of the build's CMake cache; empty when it is not set."""
    lines = (build_folder(ferrule) / "CMakeCache.txt").read_text().splitlines()
    return next((line.partition("=")[2] for line in lines if line.startswith(f"{name}:")), "")


@dataclass(frozen=True)
class Installation:
    prefix: Path
    lib: Path

    @property
    def environment(self) -> dict[str, Path]:
        """What makes compilers and the loader find a prefix that is not the system's."""
        return {
            "CMAKE_PREFIX_PATH": self.prefix,
            "PKG_CONFIG_PATH": self.lib / "pkgconfig",
            "LD_LIBRARY_PATH": self.lib,
        }

    def pkg_config(self, *args: str) -> list[str]:
        return output_of("pkg-config", *args, env=self.environment).split()


@pytest.fixture(scope="session")
def installed(ferrule: Ferrule, tmp_path_factory: pytest.TempPathFactory) -> Installation:
    """The libraries, headers and command, moved after installing so that no fixed path works."""
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", build_folder(ferrule), "--prefix", folder / "first")
    prefix = (folder / "first").rename(folder / "moved")
    return Installation(prefix, prefix / cache_value(ferrule, "CMAKE_INSTALL_LIBDIR"))
