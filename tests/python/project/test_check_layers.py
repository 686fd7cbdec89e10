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
        ("src/kernels/simd/gemm.cc", '#include "base/file.h"'),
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
        ("src/ops/spatial/conv.cc", '#include "../runtime/plan.h"'),
        ("src/kernels/simd/gemm.cc", '#include "ops/core/op.h"'),
        ("src/kernels/simd/gemm.cc", '#include "ferrule/model.h"'),
        ("include/ferrule/tensor.h", '#include "base/file.h"'),
    ],
)
def test_any_other_include_fails_with_its_line(tmp_path: Path, source: str, line: str) -> None:
    result = check(tmp_path, source, line)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{source}:2: ")


def test_a_folder_outside_the_layers_fails(tmp_path: Path) -> None:
    result = check(tmp_path, "src/misc/util.cc", "")
    assert result.returncode == 1
    assert "not in the list of layers" in result.stderr
