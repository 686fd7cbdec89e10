"""Reads the code samples of a Markdown page. docs/development.md gives the rules."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

SHELL = ("sh", "console")
RUNNABLE = (*SHELL, "python", "c", "cpp")
NOT_CODE = ("text", "json")

FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,})(.*)\n((?:.*\n)*?)[ \t]*\1[ \t]*$", re.MULTILINE)
FILE_NAME = re.compile(r"(?:#|//|/\*) ([\w/-]+\.\w+)(?: \*/)?\n")


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    code: str

    @property
    def file_name(self) -> str | None:
        """Where the block is to be saved, when its first line is a comment that says so."""
        match = FILE_NAME.match(self.code)
        return match[1] if match else None


@dataclass(frozen=True)
class Page:
    name: str
    blocks: list[Block]

    def samples(self, *languages: str) -> list[Block]:
        """The blocks in those languages that are run as they stand, and not saved as files."""
        return [b for b in self.blocks if b.language in languages and not b.file_name]


def parse(name: str, text: str) -> Page:
    blocks = [
        Block(name, text.count("\n", 0, m.start(3)) + 1, m[2].strip(), textwrap.dedent(m[3]))
        for m in FENCE.finditer(text)
    ]
    return Page(name, [block for block in blocks if block.language not in NOT_CODE])


def read_pages() -> list[Page]:
    paths = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    return [parse(str(path.relative_to(ROOT)), path.read_text(encoding="utf-8")) for path in paths]


def never_run(page: Page) -> list[Block]:
    """The blocks that are in no language that is run, and files that no command uses."""
    commands = "".join(block.code for block in page.samples(*SHELL))
    project = "".join(block.code for block in page.blocks if block.language == "cmake")

    def is_run(block: Block) -> bool:
        if block.file_name is None:
            return block.language in RUNNABLE
        name = Path(block.file_name).name
        return "cmake " in commands if name == "CMakeLists.txt" else name in commands + project

    return [block for block in page.blocks if not is_run(block)]


def shell_script(block: Block) -> str:
    """A transcript's commands must fail, as `ferrule diff` does, where it shows them failing."""
    if block.language == "sh":
        return block.code
    script = ""
    for entry in re.split(r"(?m)^\$ ", block.code)[1:]:
        command, output = re.split(r"(?<!\\)\n", entry, maxsplit=1)
        if re.search(r"(?m)^FAIL", output):
            command = f"status=0; {{ {command}\n}} || status=$?; test $status = 1"
        script += command + "\n"
    return script


def python_script(page: Page) -> str:
    """The samples at the lines that they have in the page, so that a traceback points there."""
    script = ""
    for block in page.samples("python"):
        script += "\n" * (block.line - 1 - script.count("\n")) + block.code
    return script


def native_program(pages: list[Page], language: str) -> str:
    """One source, with a function for each page. It runs the page that its argument names."""
    include = re.compile(r"(?m)^#include.*$")
    head = ["#include <stdio.h>", "#include <stdlib.h>", "#include <string.h>"]
    if language == "cpp":
        head += [f"#include <{name}>" for name in ("ferrule/ferrule.hpp", "iostream", "vector")]
    functions, calls = [], []
    for number, page in enumerate(pages):
        body = ""
        for block in page.samples(language):
            head += include.findall(block.code)
            body += f'#line {block.line} "{page.name}"\n{include.sub("", block.code)}'
        functions.append(f"static int page_{number}(void) {{\n{body}return 0;\n}}")
        calls.append(f'if (strcmp(argv[1], "{page.name}") == 0) return page_{number}();')
    main = ["int main(int argc, char** argv) {", *calls, "return argc;", "}\n"]
    return "\n".join(head + functions + main)
