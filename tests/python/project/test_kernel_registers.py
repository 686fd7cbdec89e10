"""GCC can spill a GEMM's sums after a harmless edit elsewhere in it, which halves its speed."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Ferrule

pytestmark = pytest.mark.full(target="timing")


def inner_loops(binary: Path, function_pattern: str) -> Iterator[tuple[str, list[str]]]:
    listing = subprocess.check_output(["objdump", "-dC", "--no-show-raw-insn", binary], text=True)
    for function in listing.split("\n\n"):
        name = function.partition("\n")[0]
        if not re.search(function_pattern, name):
            continue
        code = re.findall(r"^\s*([0-9a-f]+):\s+(.*)", function, re.MULTILINE)
        places = {address: place for place, (address, _) in enumerate(code)}
        for end, (_, instruction) in enumerate(code):
            jump = re.match(r"j\w+\s+([0-9a-f]+) ", instruction)
            body = [text for _, text in code[places.get(jump[1], end) : end]] if jump else []
            if body and not any(text.startswith("j") for text in body):
                yield name, body


@pytest.mark.parametrize(
    ("isa", "source", "dot", "multiply"),
    [
        ("avx512_vnni", "gemm_q8", "Int8Dot", "vpdpbusd"),
        ("avx2_vnni", "gemm_q8", "Int8Dot", "vpdpbusd"),
        ("avx512", "gemm_f32", "FloatDot", "vfmadd"),
        ("avx2", "gemm_f32", "FloatDot", "vfmadd"),
    ],
)
def test_sums_stay_in_registers(
    ferrule: Ferrule, isa: str, source: str, dot: str, multiply: str
) -> None:
    objects = ferrule.path.parents[1] / f"src/kernels/CMakeFiles/kernels_{isa}.dir"
    if not objects.exists():
        pytest.skip(f"this build has no {isa} kernels")
    loops = [
        (name, body)
        for name, body in inner_loops(objects / f"gemm/{source}.cc.o", f"multiply_tiles<.*{dot}")
        if sum(multiply in text for text in body) >= 6
    ]
    assert loops
    spills = re.compile(r"%[yz]mm.*\(%rsp\)|\(%rsp\).*%[yz]mm")
    assert not {name for name, body in loops if any(map(spills.search, body))}
