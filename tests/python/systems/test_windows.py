"""ferrule.exe and ferrule.dll, under Wine."""

import json
import os
import pty
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image

from api import support
from harness import ROOT, Ferrule, load_numbered
from systems.support import BUILD, ZOO, call, succeed, time_ratio

pytestmark = pytest.mark.full(target="windows")
BIN = BUILD / "windows/bin"
COMMAND = ("wine", BIN / "ferrule.exe")
SNEAKER = support.EXAMPLE / "images/sneaker.png"


def on_drive(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def as_json(*arguments: object) -> dict[str, Any]:
    return json.loads(succeed(*COMMAND, *arguments, "--json"))


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Its name fits no code page."""
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    (named := tmp_path / "模型 é \N{GRINNING FACE}").mkdir()
    return named


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_a_photo_in_any_folder(ferrule: Ferrule, folder: Path, suffix: str) -> None:
    model = shutil.copy(support.INT8_MODEL, folder / "ü.tflite")
    Image.open(SNEAKER).save(photo := folder / f"靴.{suffix}", quality=95)
    printed = succeed(
        *COMMAND, "run", on_drive(model), on_drive(photo), "--output", on_drive(folder / "out")
    )
    assert "sneaker" in printed.lower()
    ferrule.succeed("run", model, photo, "--output", folder / "linux")
    np.testing.assert_array_equal(
        load_numbered(folder / "out", "output"), load_numbered(folder / "linux", "output")
    )


def test_wildcards_are_expanded(folder: Path) -> None:
    for name in ("bag", "sneaker"):
        shutil.copy(support.EXAMPLE / f"images/{name}.png", folder)
    assert len(as_json("run", support.INT8_MODEL, on_drive(folder / "*.png"))["runs"]) == 2


def test_errors_name_the_file_and_the_cause(folder: Path) -> None:
    missing = call(*COMMAND, "inspect", folder / "no.tflite")
    assert missing.returncode == 2
    assert folder.name in missing.stderr
    assert "not found" in missing.stderr


def test_an_output_is_renamed_into_place_and_nothing_is_lost(folder: Path) -> None:
    run = (*COMMAND, "run", support.INT8_MODEL, SNEAKER, "--output", folder)
    (folder / "output_0.npy").write_text("old")
    (folder / "link").hardlink_to(folder / "output_0.npy")
    succeed(*run)
    assert np.load(folder / "output_0.npy").shape == (1, 10)
    assert (folder / "link").read_text() == "old"
    (folder / "output_0.npy").unlink()
    (folder / "output_0.npy/kept").mkdir(parents=True)
    assert "in the way" in call(*run).stderr
    assert np.load(folder / "output_0.npy").shape == (1, 10)
    assert len(list(folder.glob("*/kept"))) == 1


@pytest.mark.parametrize("end", [0, 1, 2048])
def test_a_large_file_that_ends_anywhere_in_a_page(corpus: Path, folder: Path, end: int) -> None:
    source = corpus / "mobilenet_v2_224_int8"
    data = (source / "model.tflite").read_bytes()
    (folder / "model").write_bytes(data + bytes(-(len(data) + end) % 4096))
    succeed(*COMMAND, "diff", folder / "model", source / "input_0.npy")


def test_every_instruction_set_and_two_threads(isas: list[str], corpus: Path) -> None:
    for isa in isas:
        succeed(
            *COMMAND, "diff", corpus / "resnet8_int8/model.tflite", "--isa", isa, "--threads", 2
        )


def diff_with_runner(folder: Path, action: str, word: str) -> list[object]:
    runner = shutil.copy(BIN / "fake_runner.exe", folder)
    (folder / "model.tflite").write_bytes(support.identity(np.float32, (2, 3)))
    np.save(folder / "x.npy", support.X)
    command = f"\"{on_drive(Path(runner))}\" {action} '{word}'"
    return [*COMMAND, "diff", folder / "model.tflite", folder / "x.npy", "--runner", command]


def test_a_runner(folder: Path) -> None:
    succeed(*diff_with_runner(folder, "copy", on_drive(folder / "x.npy")))
    np.save(folder / "wrong.npy", support.X + 1)
    assert call(*diff_with_runner(folder, "copy", on_drive(folder / "wrong.npy"))).returncode == 1


@pytest.mark.parametrize(
    ("action", "word", "told"),
    [
        ("print", 'a "b\\" & c\\', r"a \"b\\\" & c\\" + "\n"),
        ("print", "", "exit code 7"),
        ("crash", "", "crashed with exception 0xC000001D"),
        ("hang", "NUL", "timed out"),
    ],
)
def test_a_runner_that_fails(folder: Path, action: str, word: str, told: str) -> None:
    result = call(
        *diff_with_runner(folder, action, word), "--timeout", 3 if action == "hang" else 60
    )
    assert result.returncode != 0
    assert told in result.stdout + result.stderr


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_ctrl_c_stops_the_runner_and_removes_its_files(folder: Path) -> None:
    command = [str(word) for word in diff_with_runner(folder, "hang", on_drive(folder / "started"))]
    child, terminal = pty.fork()
    if child == 0:
        os.execvp(command[0], command)
    wait_until(lambda: (folder / "started").exists() and (folder / "started").read_text())
    model = Path(succeed("winepath", (folder / "started").read_text()).strip())
    assert model.exists()
    os.write(terminal, b"\x03")
    wait_until(lambda: os.waitpid(child, os.WNOHANG)[0])
    os.close(terminal)
    assert not model.parent.exists()


def test_the_dll_needs_only_windows_and_exports_the_c_interface() -> None:
    headers = succeed("x86_64-w64-mingw32-objdump", "-p", BIN / "ferrule.dll")
    needed = {name.lower() for name in re.findall(r"DLL Name: (\S+)", headers)}
    assert needed <= {"kernel32.dll", "msvcrt.dll", "advapi32.dll", "shell32.dll"}
    header = (ROOT / "include/ferrule/ferrule.h").read_text()
    declared = set(re.findall(r"FERRULE_API[^;(]*\b(ferrule_\w+)\(", header))
    assert set(re.findall(r"^\t\[ *\d+\] (\w+)$", headers, re.MULTILINE)) == declared


@pytest.mark.parametrize("numbers", ["f32", "int8"])
def test_it_is_within_10_percent_of_linux(ferrule: Ferrule, numbers: str) -> None:
    bench = ("bench", ZOO / f"mobilenet_v2_{numbers}.tflite", "--threads", 1, "--runs", 200)
    # On a shared host the median of one process swings by far more than a tenth.
    ratio = time_ratio(
        lambda: as_json(*bench)["results"][0]["min_ms"],
        lambda: ferrule.json(*bench)["results"][0]["min_ms"],
    )
    assert ratio <= 1.1
