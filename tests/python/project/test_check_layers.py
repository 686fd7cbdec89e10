"""The layer check accepts what the architecture allows and nothing else."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT

HEADERS = ("include/ferrule/model.h", "src/base/file.h", "src/ops/core/op.h", "src/compiler/plan.h")


def check(root: Path, source: str, line: str) -> subprocess.CompletedProcess[str]:
    for name in (*HEADERS, source):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"#pragma once\n{line}\n" if name == source else "")
    command = [sys.executable, ROOT / "scripts/check_layers.py", root]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("src/ops/spatial/conv.cc", '#include "ops/core/op.h"'),
        ("src/ops/spatial/conv.cc", '#include "ferrule/model.h"'),
        ("src/kernels/gemm/gemm.cc", '#include "base/file.h"'),
        ("include/ferrule/tensor.h", "#include <vector>"),
        ("cli/run.cc", '#include "compiler/plan.h"'),
    ],
)
def test_including_an_earlier_layer_passes(tmp_path: Path, source: str, line: str) -> None:
    result = check(tmp_path, source, line)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("src/ops/spatial/conv.cc", '#include "compiler/plan.h"'),
        ("src/ops/spatial/conv.cc", "#  include <compiler/plan.h>"),
        ("src/ops/spatial/conv.cc", '#include "../../compiler/plan.h"'),
        ("src/kernels/gemm/gemm.cc", '#include "ops/core/op.h"'),
        ("src/kernels/gemm/gemm.cc", '#include "ferrule/model.h"'),
        ("include/ferrule/tensor.h", '#include "base/file.h"'),
    ],
)
def test_any_other_include_fails_with_its_line(tmp_path: Path, source: str, line: str) -> None:
    result = check(tmp_path, source, line)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{source}:2: ")


@pytest.mark.parametrize(
    ("line", "owner"),
    [
        ("#include <unistd.h>", "src/platform"),
        ("#include <sys/mman.h>", "src/platform"),
        ("#include <csignal>", "src/platform"),
        ('const char* home = std::getenv("HOME");', "src/platform"),
        ('std::ifstream status("/proc/self/status");', "src/platform"),
        ("#include <hwy/highway.h>", "src/kernels"),
        ('#include "kernels/core/vector-inl.h"', "src/kernels"),
        ("using Four [[gnu::vector_size(16)]] = float;", "src/kernels"),
        ("sum = _mm256_add_ps(a, b);", "src/kernels"),
    ],
)
def test_system_calls_and_simd_have_one_home(tmp_path: Path, line: str, owner: str) -> None:
    assert check(tmp_path / "home", f"{owner}/any.cc", line).returncode == 0
    other = "src/kernels" if owner == "src/platform" else "src/platform"
    for index, folder in enumerate([other, "src/backends/cpu", "cli", "python/src"]):
        result = check(tmp_path / str(index), f"{folder}/any.cc", line)
        assert result.stderr.startswith(f"{folder}/any.cc:2: ")
        assert owner in result.stderr


def test_a_folder_holds_at_most_25_modules(tmp_path: Path) -> None:
    (tmp_path / "cli").mkdir()
    for number in range(25):
        (tmp_path / f"cli/module{number}.h").touch()
    assert check(tmp_path, "cli/module0.cc", "").returncode == 0
    assert "26 modules" in check(tmp_path, "cli/another.cc", "").stderr


def test_a_folder_outside_the_layers_fails(tmp_path: Path) -> None:
    result = check(tmp_path, "src/misc/util.cc", "")
    assert result.returncode == 1
    assert "not in the list of layers" in result.stderr
