"""Label files as people, spreadsheets and training scripts save them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from .media import LFS_POINTER
from .support import Probe

Probes = Callable[..., Probe]

# Each of these gives the classes 0, 1 and 2 the names bird, cat and sea lion.
SPELLINGS = (
    "\ufeffbird\r\ncat \r\nsea lion\r\n\r\n",
    '"bird"\n"cat"\n"sea lion"\n',
    "'bird',\n'cat',\n'sea lion',\n",
    "bird;;\ncat;;\nsea lion;;\n;;\n",
    "label\nbird\ncat\nsea lion\n",
    "\nbird\ncat\nsea lion\n",
    *(
        "\n".join(row.format(*pair) for pair in ((1, "cat"), (2, "sea lion"), (0, "bird")))
        for row in (
            *("{},{}", "{}, {}", "{};{}", "{}\t{}", "{} | {}", "{} {}", "{}   {}", "{}: {}"),
            *("{}:{}", "{}={}", "{}. {}", "{}) {}", "[{}] {}", "{} - {}", "0{} {}", "{}.0,{}"),
            *('"{}","{}"', '{},"{}"', "{}: '{}',", "{},{},,", ",{},{}", "{0},n0000000{0},{1}"),
            *("{1},{0}", "{1};{0};", "{1}\t{0}", "{1}: {0}", "{1} {0}", '"{1}","{0}"', "{1},{0}.0"),
        )
    ),
    "1.0e+00,cat\n0.0e+00,bird\n2.0e+00,sea lion\n",
    "1,bird\n2,cat\n3,sea lion\n",
    "3 sea lion\n1 bird\n2 cat\n",
    "\ufeffid,name\r\n1,cat\r\n0,bird\r\n2,sea lion\r\n,\r\n",
    "Nr;Klasse\n1;cat\n0;bird\n2;sea lion\n",
    "class,Bezeichnung\n1,cat\n0,bird\n2,sea lion\n",
    "sep=;\nAnimals;\n;\nClass ID;Class Name\n1;cat\n\n0;bird\n2;sea lion\n",
    "# Animals\n# by number\n1 cat\n0 bird\n# and\n2 sea lion\n",
    "name,code\ncat,1\nbird,0\nsea lion,2\n",
    "name,count\nbird,120\ncat,7\nsea lion,33\n",
    "index,mid,display_name\n1,/m/a,cat\n0,/m/b,bird\n2,/m/c,sea lion\n",
    ",id,name\n0,1,cat\n1,0,bird\n2,2,sea lion\n",
    ",0\n0,bird\n1,cat\n2,sea lion\n",
    "\tname\n1\tcat\n0\tbird\n2\tsea lion\n",
    "names:\n  1: cat\n  0: bird\n  2: sea lion\n",
    "n01503061 bird\nn02121620 cat\nn02077923 sea lion\n",
    '["bird", "cat", "sea lion"]',
    '[\n  "bird",\n  "cat",\n  "sea lion"\n]\n',
    "['bird', 'c\\x61t', \"sea lion\",]",
    "{1: 'cat',\n 0: 'bird',\n 2: 'sea lion'}",
    '{"2": "cat", "1": "bird", "3": "sea lion"}',
    '{"cat": 1, "bird": 0, "sea lion": 2}',
    '{"0": ["n01503061", "bird"], "1": ["n02121620", "cat"], "2": ["n02077923", "sea lion"]}',
    '{"hidden_size": 8, "id2label": {"2": "sea lion", "0": "bird", "1": "cat"}}',
    '{"categories": [{"id": 2, "name": "cat"}, {"id": 1, "name": "bird"},'
    ' {"id": 3, "name": "sea lion"}]}',
)

# These are names, one a line, though they have numbers or punctuation in them.
PLAIN_LISTS = (
    ["2", "0", "1"],
    ["1 star", "2 stars", "3 stars"],
    ["50 km/h", "20 km/h", "30 km/h"],
    ["7 up", "cola", "water"],
    ["1.5 litres", "0.5 litres", "2.0 litres"],
    ["1-2 years", "0-1 years", "2-5 years"],
    ["0_cat", "10_dog", "1_bird"],
    ["stage 2", "stage 0", "stage 1"],
    ["Boeing 747", "Airbus 320", "Cessna 172"],
    ["tench, Tinca tinca", "goldfish, Carassius auratus", "hen"],
    ["[PAD]", "[UNK]", "a"],
    ["#", ",", '"'],
    ['5" disk', "a", "b"],
)


def names_of(probe: Probes, content: str | bytes, classes: int) -> list[str]:
    scores = probe(np.float32, (1, classes))
    path = scores.folder / "labels.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    report = scores.ferrule.json("run", scores.model(), "zeros", "--labels", path, "--top", classes)
    return [entry["label"] for entry in report["outputs"][0]["top"]]


@pytest.mark.parametrize("text", SPELLINGS)
def test_spellings(probe: Probes, text: str) -> None:
    assert names_of(probe, text, 3) == ["bird", "cat", "sea lion"]


@pytest.mark.parametrize("names", PLAIN_LISTS)
def test_names_with_numbers_stay_whole(probe: Probes, names: list[str]) -> None:
    assert names_of(probe, "\n".join(names), 3) == names


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0,a\n3,d\n1,b\n", ["a", "b", "", "d"]),
        ("0  a\n1  b\n3  d\n", ["a", "b", "", "d"]),
        ("1,a\n2,b\n", ["", "a", "b"]),
        ("7;\n0;\n", ["7", "0"]),
        ("1,7\n0,5\n", ["5", "7"]),
        ("1 2 stars\n0 1 star\n", ["1 star", "2 stars"]),
        (
            '1,"say ""hi"", twice"\n0,tench, Tinca tinca\n',
            ["tench, Tinca tinca", 'say "hi", twice'],
        ),
        ('id,name\n1,"a, b"\n0,c, d\n', ["c, d", "a, b"]),
        ("0,a\n1,\n2,c\n", ["a", "", "c"]),
        (str({i: f"c{i}" for i in range(11)}), [f"c{i}" for i in range(11)]),
    ],
)
def test_gaps_and_awkward_names(probe: Probes, text: str, names: list[str]) -> None:
    assert names_of(probe, text, len(names)) == names


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a\ncaf\xe9\nb".encode("latin-1"), "line 2 is not UTF-8"),
        ("кот".encode("cp1251"), "line 1 is not UTF-8"),
        ("a\nb\nc".encode("utf-16"), "it is UTF-16"),
        (b"PK\3\4\n\n", "workbook"),
        (LFS_POINTER, "git lfs pull"),
        (b"0,a\n1,b\n1,c\n", '"b" and "c" both have the number 1'),
        (b"0,a\nb\n2,c\n", 'line 2, "b", has no class number'),
        (b"id,name\n0,a\n1,b\n-1,c\n", "line 4"),
        (b"#REF!,b\n0,a\n2,c\n", "some numbers are missing"),
        (b'name,id\n"a\nb",0\nc,1\nd,2\n', "line 2 ends within quotes"),
        (b'id,name\n0,a\n1,b\n2,"c\nd"\n', "line 4 ends within quotes"),
        (b"0,a,x\n1,b,y\n2,c,z\n", "Add a header row"),
        (b"0,a\n1,b\n9,c\n", "skipped numbers make 7"),
        (b"0,a\n1,b\n99999999999,c\n", "over the limit"),
        (b"Animals\na\nb\nc\n", '4 labels, from "Animals" to "c"'),
        (b'["a",\n"b",\n"c"', "not valid JSON"),
        (b'{"a": "x", "b": "y", "c": "z"}', "no class number"),
        (b'["a", null, "c"]', "null in place of a name"),
        (b"[" * 2_000_000, "over the limit"),
        (b"item {\n  id: 1\n}\n", ".pbtxt"),
        (b"item { id: 1 }\nitem { id: 2 }\nitem { id: 3 }\n", ".pbtxt"),
        (b"name,count\na,2\nb,3\nc,1\n", 'the column "count" may hold'),
        (b"path: data\nnc: 3\nnames: [a, b, c]\n", "YAML"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(
    probe: Probes, tmp_path: Path, content: bytes, words: str
) -> None:
    (path := tmp_path / "labels").write_bytes(content)
    assert words in probe(np.float32, (1, 3)).refusal("zeros", "--labels", path)
