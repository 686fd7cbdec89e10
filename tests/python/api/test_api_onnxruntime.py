"""ferrule.onnxruntime does what the real package does."""

import os
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnx
import onnxruntime as real
import pytest

import ferrule
import ferrule.onnxruntime as ours
from formats.onnx.classical_cases import single
from formats.onnx.models import noise, parse
from formats.onnx.test_onnx_random import NOISY

PORTS = parse(
    """
    ports (float[n, 2] x, int64[?] i, float[2] w, optional(float[2]) p, seq(float[k]) s, float u)
        => (float[n, 2] y, float[m, 2] picked, seq(float) same, float v) {
        y = Add (x, w)
        picked = Gather (x, i)
        same = Identity (s)
        v = Neg (u)
    }""",
    weights={"w": np.float32([10, 20])},
)
PORTS.producer_name, PORTS.doc_string, PORTS.model_version = "by hand", "A test", 3
onnx.helper.set_model_props(PORTS, {"names": "é"})
CONTENT = PORTS.SerializeToString()
X = np.float32([[1, 2], [3, 4]])
FEED = {"x": X, "i": np.int64([1]), "s": [X[0]], "u": np.array(1, np.float32)}


def plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tolist()
    return list(map(plain, value)) if isinstance(value, list) else value


def outcome(use: Callable[[ModuleType], object], ort: ModuleType) -> object:
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return plain(use(ort)), [warning.category for warning in caught]
        except Exception as error:
            return type(error).__name__


def assert_alike(use: Callable[[ModuleType], object]) -> None:
    assert outcome(use, ours) == outcome(use, real)


def descriptions(session: Any) -> list[object]:  # noqa: ANN401
    ports = session.get_inputs() + session.get_outputs() + session.get_overridable_initializers()
    return [(port.name, port.type, port.shape) for port in ports]


def test_fixed_dimensions_after_a_loop() -> None:
    text = """g (float[n, 5] x, int64 turns) => (float[m, 5] y) {
        grown = Loop (turns, "", x) <body = body (int64 i, bool go, a) => (bool on, b) {
            on = Identity (go)
            b = Concat <axis = 0> (a, a)
        }>
        y = Add (grown, x)
    }"""
    content = parse(text).SerializeToString()
    assert ours.InferenceSession(content).get_outputs()[0].shape == ["m", 5]
    assert ferrule.load(content).outputs[0].shape_signature == (-1, 5)


def test_ports() -> None:
    assert descriptions(ours.InferenceSession(CONTENT)) == descriptions(
        real.InferenceSession(CONTENT)
    )


@pytest.mark.parametrize("field", [name for name in dir(real.ModelMetadata) if name[0] != "_"])
def test_metadata(field: str) -> None:
    assert_alike(lambda ort: getattr(ort.InferenceSession(CONTENT).get_modelmeta(), field))


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"x": X.astype(np.float64)},
        {"x": X.T},
        {"x": [[1, 2], [3, 4]]},
        {"x": X[0]},
        {"x": np.ones((2, 3), np.float32)},
        {"x": None},
        {"i": np.int64([5])},
        {"i": np.int64([])},
        {"unknown": X},
        {"p": None},
        {"s": []},
        {"u": np.float32([2])},
        {"w": X[1]},
        {"w": X},
    ],
    ids=str,
)
def test_feeds(change: dict[str, object]) -> None:
    assert_alike(
        lambda ort: ort.InferenceSession(CONTENT).run(["y", "picked", "same"], FEED | change)
    )


@pytest.mark.parametrize("names", [None, [], ["v", "y", "v"], ("y",), ["nothing"], "y"], ids=str)
def test_output_names(names: object) -> None:
    assert_alike(lambda ort: ort.InferenceSession(CONTENT).run(names, FEED))


def test_a_missing_input() -> None:
    assert_alike(lambda ort: ort.InferenceSession(CONTENT).run(None, {"x": X}))


def test_a_default_is_replaced_for_one_run() -> None:
    session = ours.InferenceSession(CONTENT)
    feeds = (FEED | {"w": X[0]}, FEED)
    assert [session.run(["y"], feed)[0][0].tolist() for feed in feeds] == [[2, 4], [11, 22]]


@pytest.mark.parametrize(
    "arguments",
    [
        ("no such file.onnx",),
        (b"no model",),
        (3,),
        (parse("g (float x) => (float y) { y = local.Unknown (x) }").SerializeToString(),),
        (CONTENT, None, ["CUDAExecutionProvider"]),
        (CONTENT, None, ["CUDAExecutionProvider", "CPUExecutionProvider"]),
        (CONTENT, None, [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]),
    ],
    ids=lambda arguments: str(arguments[-1])[:40],
)
def test_opening(arguments: tuple[object, ...]) -> None:
    assert_alike(lambda ort: ort.InferenceSession(*arguments).get_providers())


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enums(name: str) -> None:
    assert_alike(lambda ort: {k: int(v) for k, v in getattr(ort, name).__members__.items()})


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_fields_and_defaults(name: str) -> None:
    theirs, own = getattr(real, name)(), getattr(ours, name)()
    for field in dir(theirs):
        if field[0] != "_" and not callable(value := getattr(theirs, field)):
            assert getattr(own, field) == (int(value) if hasattr(value, "name") else value)
    assert_alike(lambda ort: setattr(getattr(ort, name)(), "misspelt", 1))


def test_a_named_dimension_is_overridden() -> None:
    def use(ort: ModuleType) -> object:
        options = ort.SessionOptions()
        options.add_free_dimension_override_by_name("n", 2)
        return ort.InferenceSession(CONTENT, options).get_inputs()[0].shape

    assert_alike(use)


def test_an_option_that_would_change_results_is_refused() -> None:
    with pytest.raises(ours.NotImplemented, match="replace a weight"):
        ours.SessionOptions().add_initializer("w", ours.OrtValue.ortvalue_from_numpy(X[0]))


@pytest.mark.parametrize("threads", [1, 3])
def test_the_thread_count_is_kept(threads: int) -> None:
    options = ours.SessionOptions()
    options.intra_op_num_threads = threads
    assert ours.InferenceSession(CONTENT, options)._program.threads == threads


@pytest.mark.parametrize(
    "classes", [{"classlabels_strings": ["a", "b"]}, {"classlabels_int64s": [4, 2]}]
)
def test_class_maps(classes: dict[str, object]) -> None:
    content = single("ZipMap", X, **classes).model.SerializeToString()
    assert_alike(lambda ort: descriptions(ort.InferenceSession(content)))
    assert_alike(lambda ort: ort.InferenceSession(content).run(None, {"x": X}))


@pytest.mark.parametrize("rows", [2, 3])
def test_bound_memory(rows: int) -> None:
    text = "g (float[n, 2] x) => (float[n, 2] y, float[n, 2] z) { y = Neg (x) z = Add (x, x) }"

    def use(ort: ModuleType) -> object:
        session = ort.InferenceSession(parse(text).SerializeToString())
        binding, x, y = session.io_binding(), X.copy(), np.zeros((rows, 2), np.float32)
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(y))
        binding.bind_output("z")
        x += 1
        session.run_with_iobinding(binding)
        z = binding.get_outputs()[1]
        return [y, binding.copy_outputs_to_cpu(), z.shape(), z.data_type(), z.device_name()]

    assert_alike(use)


def test_terminating_a_run_that_is_under_way() -> None:
    text = """g (float x) => (float y) <bool go = {1}> {
        y = Loop ("", go, x) <body = b (int64 i, bool c, float a) => (bool d, float e) {
            d = Identity (c) e = Cos (a) }> }"""
    session, options = ours.InferenceSession(parse(text).SerializeToString()), ours.RunOptions()
    threading.Timer(0.02, setattr, (options, "terminate", True)).start()
    for _ in range(2):
        with pytest.raises(ours.Fail):
            session.run(None, {"x": FEED["u"]}, options)


def test_a_subclass_runs_on_many_threads() -> None:
    class Session(ours.InferenceSession):
        def first(self, rows: int) -> np.ndarray:
            return self.run(["y"], FEED | {"x": noise(rows, 2)})[0]

    with ThreadPoolExecutor(4) as pool:
        for rows, y in enumerate(pool.map(Session(CONTENT).first, range(2, 60)), 2):
            np.testing.assert_array_equal(y, noise(rows, 2) + np.float32([10, 20]))


def test_a_seed_repeats_later_sessions(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(ours._session, "_seed", None)
    feed = {"x": noise(9), "scale": FEED["u"]}
    runs = []
    for seed in (1, 1, -2):
        ours.set_seed(seed)
        runs.append(
            ours.InferenceSession(parse(NOISY).SerializeToString()).run(None, feed)[0].tolist()
        )
    assert runs[0] == runs[1] != runs[2]


SCRIPT = """
import importlib.metadata, importlib.util, sys
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
assert importlib.util.find_spec("onnxruntime") and importlib.metadata.version("onnxruntime")
print(onnxruntime.InferenceSession.__module__.split(".")[0], __name__, *sys.argv[1:])
"""


def python(folder: Path, *arguments: str) -> str:
    """Without `site`, only Ferrule and NumPy can be imported."""
    (folder / "app.py").write_text(SCRIPT)
    for package in Path(np.__file__).parents[1].glob("numpy*"):
        (folder / package.name).symlink_to(package)
    paths = os.pathsep.join(map(str, [Path(ferrule.__file__).parents[1], folder]))
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=folder, env={"PYTHONPATH": paths}, text=True)


@pytest.mark.parametrize("site", [[], ["-S"]])
@pytest.mark.parametrize("program", [["app.py"], ["-m", "app"]])
def test_an_unedited_program(tmp_path: Path, site: list[str], program: list[str]) -> None:
    printed = python(tmp_path, *site, "-m", "ferrule.onnxruntime", *program, "-m", "--help")
    assert printed == "ferrule __main__ -m --help\n"


def test_nothing_is_replaced_unasked(tmp_path: Path) -> None:
    assert python(tmp_path, "-c", "import ferrule.onnxruntime, app") == "onnxruntime app\n"


def test_the_real_quantizer_still_imports(tmp_path: Path) -> None:
    code = "import ferrule.onnxruntime as o; o.install(); import onnxruntime.quantization, app"
    assert python(tmp_path, "-c", code) == "ferrule app\n"
