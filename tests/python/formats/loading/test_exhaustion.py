"""Without memory or disk space the command ends with an error, and leaves no partial file."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from formats.loading.samples import limited
from formats.tflite.writer import ModelWriter
from harness import ROOT, TIMEOUT_SECONDS, Ferrule

EXAMPLE = ROOT / "examples/fashion_mnist"
PICTURE = EXAMPLE / "images/bag.png"
MIB = 1 << 20


def image_filter(path: Path, operator: str, size: int = 28) -> Path:
    model = ModelWriter()
    image = model.input(np.float32, (1, size, size, 3))
    model.output(model.op(operator, [model.op("ABS", [image])]))
    return model.save(path)


def contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


ONE_RUN = ("--runs", 1, "--warmup", 0)
WRITERS = {
    "outputs": ("run", "zeros", "--output", "out/results"),
    "fetched tensors": ("run", "zeros", "--fetch", "all", "--output", "out/results"),
    "a stop": ("run", "zeros", "--to", 1, "--output", "out/state"),
    "mask": ("run", PICTURE, "--range=0:1", "--mask", "out/mask.png"),
    "trace": ("bench", *ONE_RUN, "--trace", "out/trace.json"),
    "profile": ("bench", *ONE_RUN, "--html", "out/profile.html"),
    "report": ("diff", "--html", "out/report.html"),
    "reproducer": ("diff", "--candidate", "twin.tflite", "--reduce", "out/piece"),
}


@pytest.mark.parametrize("output", WRITERS)
def test_a_write_that_fails_halfway(ferrule: Ferrule, tmp_path: Path, output: str) -> None:
    command, *flags = WRITERS[output]
    arguments = [command, image_filter(tmp_path / "model.tflite", "RELU"), *flags]
    image_filter(tmp_path / "twin.tflite", "NEG")
    (tmp_path / "out").mkdir()

    def expect_nothing_changes() -> None:
        before = contents(tmp_path)
        result = ferrule.call(*arguments, cwd=tmp_path, preexec_fn=limited(FSIZE=40))
        assert result.returncode == 2, result.stderr
        assert 'cannot write "out/' in result.stderr
        assert contents(tmp_path) == before

    expect_nothing_changes()
    assert ferrule.call(*arguments, cwd=tmp_path).returncode in (0, 1)
    assert contents(tmp_path / "out")
    expect_nothing_changes()


def test_no_room_for_the_last_of_three_outputs(ferrule: Ferrule, tmp_path: Path) -> None:
    writer = ModelWriter()
    for size in (1, 1, 1000):
        writer.output(writer.op("NEG", [writer.input(np.float32, (size,))]))
    model = writer.save(tmp_path / "model.tflite")
    ferrule.succeed("run", model, *["ramp:1:2"] * 3, "--output", tmp_path / "out")
    before = contents(tmp_path)
    arguments = ("run", model, *["ramp:5:6"] * 3, "--output", tmp_path / "out")
    result = ferrule.call(*arguments, preexec_fn=limited(FSIZE=1000))
    assert (result.returncode, result.stdout) == (2, "")
    assert "output_2.npy" in result.stderr
    assert contents(tmp_path) == before


def test_no_room_for_the_files_of_a_runner(ferrule: Ferrule, tmp_path: Path) -> None:
    model, scratch = image_filter(tmp_path / "model.tflite", "RELU"), tmp_path / "scratch"
    scratch.mkdir()
    options = {"env": {"TMPDIR": str(scratch)}, "preexec_fn": limited(FSIZE=40)}
    result = ferrule.call("diff", model, "--runner", f"{sys.executable} -c pass", **options)
    assert result.returncode == 2, result.stdout
    assert "cannot write" in result.stderr
    assert list(scratch.iterdir()) == []


MODEL = EXAMPLE / "resnet_int8.tflite"
PRINTERS = {
    "inspect": ("inspect", MODEL),
    "run": ("run", MODEL, "zeros", "--fetch", "all"),
    "bench": ("bench", MODEL, *ONE_RUN, "--profile"),
    "diff": ("diff", MODEL),
    "devices": ("devices",),
    "help": ("run", "--help"),
    "a long error": ("inspect", "missing" * 2000),
}


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["text", "json"])
@pytest.mark.parametrize("printer", PRINTERS)
def test_standard_output_is_full(ferrule: Ferrule, printer: str, flags: list[str]) -> None:
    command = [ferrule.path, *map(str, PRINTERS[printer]), *flags]
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, text=True, timeout=TIMEOUT_SECONDS
        )
    assert result.returncode == 2, result.stderr
    assert "error: cannot" in result.stderr


@pytest.fixture(scope="module")
def least_memory(ferrule: Ferrule) -> int:
    """With fewer bytes of addresses, the system cannot even load the command's libraries."""
    for size in range(4 * MIB, 256 * MIB, MIB):
        if ferrule.call("--version", preexec_fn=limited(AS=size)).returncode == 0:
            return size
    pytest.fail("the command does not start in 256 MiB")


@pytest.mark.parametrize(
    "job",
    [
        ("run", PICTURE, "--range=0:1", "--output", "out", "--mask", "out/mask.png"),
        ("bench", *ONE_RUN, "--html", "out/profile.html"),
        ("diff", "--html", "out/report.html"),
    ],
    ids=lambda job: job[0],
)
def test_every_limit_on_memory_up_to_enough(
    ferrule: Ferrule, tmp_path: Path, least_memory: int, job: tuple[object, ...]
) -> None:
    model = image_filter(tmp_path / "model.tflite", "RELU", size=256)
    arguments = [job[0], model, *job[1:], "--threads", 2, "--json"]
    (tmp_path / "out").mkdir()
    for size in range(least_memory, least_memory + 128 * MIB, MIB // 2):
        result = ferrule.call(*arguments, cwd=tmp_path, preexec_fn=limited(AS=size))
        if result.returncode == 0:
            break
        assert result.returncode == 2, (size, result.stderr)
        assert "memory" in json.loads(result.stdout)["error"]["message"]
        assert list((tmp_path / "out").glob(".*")) == []
    assert result.returncode == 0
    assert size > least_memory
