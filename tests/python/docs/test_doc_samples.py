"""Runs every code sample of the README and docs/."""

import functools
import os
import shutil
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

import pytest

from docs.samples import (
    SHELL,
    Page,
    native_program,
    never_run,
    parse,
    python_script,
    read_pages,
    shell_script,
)
from harness import ROOT, Ferrule
from install.support import Installation, build_folder, output_of

PAGES = [page for page in read_pages() if page.blocks]
PRELUDE = (Path(__file__).parent / "prelude.sh").read_text()
COMPILERS = {"c": ("cc", "-std=c99", "-xc"), "cpp": ("c++", "-std=c++20", "-xc++")}

Compiled = Callable[[str], Path]


@pytest.fixture(scope="module")
def compiled(installed: Installation, tmp_path_factory: pytest.TempPathFactory) -> Compiled:
    """The program that holds all the samples of a language, built when it is first needed."""

    @functools.cache
    def build(language: str) -> Path:
        source = tmp_path_factory.mktemp(language) / "samples.txt"
        source.write_text(native_program(PAGES, language), encoding="utf-8")
        program = source.with_suffix("")
        flags = installed.pkg_config("--cflags", "--libs", "ferrule-data")
        output_of(*COMPILERS[language], "-pedantic-errors", source, "-o", program, *flags)
        return program

    return build


@pytest.fixture
def checkout(ferrule: Ferrule, tmp_path: Path) -> Path:
    """A stand-in for a checkout after `make build`, in which samples are free to write."""
    folder = tmp_path / "checkout"
    for name in ("examples", "runners"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("tests", "scripts", "benchmarks", "pyproject.toml"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "build").mkdir()
    (folder / "build/release").symlink_to(build_folder(ferrule))
    return folder


RunPage = Callable[[Page], None]


@pytest.fixture
def run_page(checkout: Path, installed: Installation, compiled: Compiled) -> RunPage:
    folders = [installed.prefix / "bin", sysconfig.get_path("scripts"), os.environ["PATH"]]
    env = installed.environment | {
        "CHECKOUT": ROOT,
        "HOME": checkout.parent,
        "PATH": os.pathsep.join(map(str, folders)),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    run = functools.partial(output_of, cwd=checkout, env=env)

    def run_page(page: Page) -> None:
        for block in page.blocks:
            if block.file_name:
                (checkout / block.file_name).parent.mkdir(parents=True, exist_ok=True)
                (checkout / block.file_name).write_text(block.code, encoding="utf-8")
        for block in page.samples(*SHELL):
            run("bash", "-c", PRELUDE + shell_script(block), f"{block.page}:{block.line}")
        if script := python_script(page):
            (checkout / "page.py").write_text(script, encoding="utf-8")
            run(sys.executable, "page.py")
        for language in COMPILERS:
            if page.samples(language):
                run(compiled(language), page.name)

    return run_page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples_run(page: Page, run_page: RunPage) -> None:
    assert never_run(page) == [], "fence what is no sample as `text`"
    run_page(page)


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nferrule run absent.tflite | cat\ntrue\n```",
        "1. In a list:\n   ~~~sh\n   make no-such-target\n   ~~~",
        "```console\n$ ferrule \\\n    no-such-command\nAll is well.\n```",
        "```console\n$ true\nFAIL: as shown.\n```",
        "```python\nx = 1\n```\n\n```python\nassert x == 2\n```",
    ],
)
def test_a_broken_sample_fails(text: str, run_page: RunPage) -> None:
    with pytest.raises(AssertionError, match="gave"):
        run_page(parse("broken.md", text))


@pytest.mark.parametrize(
    "text", ["```\nferrule\n```", "```cmake\nproject(a)\n```", "```c\n/* unused.c */\n```"]
)
def test_a_block_that_nothing_would_run_is_noticed(text: str) -> None:
    assert len(never_run(parse("idle.md", text))) == 1
