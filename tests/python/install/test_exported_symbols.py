"""The shared libraries export what the public headers declare, and nothing else."""

import re
import subprocess
from pathlib import Path

import pytest

from install.support import Installation, output_of

LIBRARIES = ["libferrule", "libferrule_data"]


@pytest.fixture(scope="module")
def headers(installed: Installation) -> str:
    """The public headers, without their comments."""
    text = "".join(path.read_text() for path in (installed.prefix / "include").rglob("*.h"))
    return re.sub(r"//[^\n]*|/\*.*?\*/", "", text, flags=re.DOTALL)


def symbols(library: Path, *flags: str) -> dict[str, str]:
    """The kind of each symbol that `library` defines, by its demangled name."""
    listing = output_of("nm", "--demangle", "--defined-only", *flags, library)
    return {name: kind for kind, name in re.findall(r"(?m)^[0-9a-f]+ (\w) (.+)$", listing)}


def scopes(symbol: str) -> list[str]:
    """["ferrule", "Model", "load"] for "ferrule::Model::load(...)"."""
    name = re.sub(r"^(typeinfo|typeinfo name|vtable) for ", "", symbol)
    return re.split(r"[(\[<]", name)[0].split("::")


def owner(symbol: str, headers: str) -> str:
    """The outermost class of a member, or the name of a free function."""
    namespaces = "::".join(re.findall(r"namespace ([\w:]+)", headers)).split("::")
    return next(scope for scope in scopes(symbol) if scope not in namespaces)


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_export_is_marked_in_a_public_header(
    installed: Installation, headers: str, library: str
) -> None:
    marked = set(re.findall(r"(?:class|struct) FERRULE_API (\w+)", headers))
    marked |= set(re.findall(r"FERRULE_API[^;{(]*?(\w+)\(", headers))
    exports = symbols(installed.lib / f"{library}.so", "--dynamic")
    assert exports
    assert [name for name in exports if owner(name, headers) not in marked] == []


def test_every_declared_function_is_exported(installed: Installation, headers: str) -> None:
    exported = {
        owner(name, headers)
        for library in LIBRARIES
        for name in symbols(installed.lib / f"{library}.so", "--dynamic")
    }
    # Members are indented. The only braces in a declaration are those of a default argument.
    declared = set(re.findall(r"(?m)^\w[^;{}(=#]*?(\w+)\((?:[^;{}]|= \{\})*\)[\w ]*;", headers))
    assert {"ferrule_model_load", "bench"} <= declared
    assert declared - exported == {"ferrule_backend_entry"}  # A backend's library defines it.


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_member_of_a_public_class_is_exported(
    installed: Installation, headers: str, library: str
) -> None:
    classes = set(re.findall(r"(?m)^(?:class|struct) (?:FERRULE_API )?(\w+)[^;{]*\{", headers))
    members = {
        name
        for name, kind in symbols(installed.lib / f"{library}.a").items()
        if kind == "T" and owner(name, headers) in classes
    }
    assert members
    assert members - symbols(installed.lib / f"{library}.so", "--dynamic").keys() == set()


def test_the_stripped_engine_is_under_10_mb(installed: Installation, tmp_path: Path) -> None:
    output_of("strip", "-o", tmp_path / "stripped.so", installed.lib / "libferrule.so")
    assert (tmp_path / "stripped.so").stat().st_size < 10_000_000


def test_the_engine_needs_only_fmt_and_the_compilers_libraries(installed: Installation) -> None:
    dynamic = output_of("readelf", "--dynamic", installed.lib / "libferrule.so")
    needed = set(re.findall(r"\(NEEDED\).*\[lib([^.]+)", dynamic))
    assert needed - {"c", "m", "pthread", "gcc_s", "stdc++"} == {"fmt"}


@pytest.mark.parametrize(
    ("library", "prefix"),
    [
        ("libferrule_delegate.so", "tflite_plugin_"),
        ("ferrule/libneuralnetworks.so", "ANeuralNetworks"),
        ("ferrule/libtensorflowlite_c.so", ("TfLite", "VERS_1.0")),
    ],
)
def test_another_runtimes_interface_exports_nothing_else(
    installed: Installation, library: str, prefix: str | tuple[str, ...]
) -> None:
    listing = ["nm", "-D", "--defined-only", "--format=just-symbols", installed.lib / library]
    names = subprocess.check_output(listing, text=True).split()
    assert names
    assert [name for name in names if not name.startswith(prefix)] == []
