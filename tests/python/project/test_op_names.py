"""Every op has a name of its own. No file lists the op types, so this reads their sources."""

import re
from collections import Counter

from harness import ROOT

# A definition on one line in a header, or one that ends at a brace in the first column.
DEFINITION = re.compile(r"op_name\(\)[\w ]* \{(?:[^\n]*\}$|.*?^\}$)", re.S | re.M)


def test_op_names_are_unique_and_in_lower_snake_case() -> None:
    sources = "\n".join(path.read_text() for path in sorted((ROOT / "src/ops").glob("*/*.[hc]*")))
    definitions = DEFINITION.findall(sources)
    assert len(definitions) == len(
        re.findall(r"^  void infer\(InferContext& \w+\) const;", sources, re.M)
    )
    names = []
    for definition in definitions:
        found = set(re.findall(r'"([^"]+)"', definition))
        assert found, definition
        names += found
    assert [name for name in names if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name)] == []
    assert [name for name, count in Counter(names).items() if count > 1] == []
