"""How ONNX files are stored, and what becomes of those that are damaged or not supported."""

import contextlib
import random
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import ferrule
from formats.onnx.models import assert_same, check, load, noise, oracle, parse
from formats.onnx.test_onnx_control_flow import BRANCH, FUNCTIONS, LOOP

WEIGHTS = {"w": noise(300), "b": noise(300, seed=1)}
X = noise(2, 300, seed=2)


def affine() -> onnx.ModelProto:
    text = "g (float[N, 300] x) => (float[N, 300] y) { m = Mul(x, w)  y = Add(m, b) }"
    return parse(text, weights=WEIGHTS)


def save_apart(folder: Path, **entries: str) -> Path:
    """Save with the weights in data.bin, and then change what the model says of the first."""
    folder.mkdir(exist_ok=True, parents=True)
    path = folder / "model.onnx"
    onnx.save(affine(), path, save_as_external_data=True, location="data.bin", size_threshold=0)
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())
    return path


def run(path: Path | str) -> list[np.ndarray]:
    return ferrule.load(path).compile()(X)


def test_external_data(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    path = save_apart(tmp_path)
    assert_same(run(path), oracle(path, X))
    monkeypatch.chdir(tmp_path)
    assert_same(run("model.onnx"), oracle(path, X))


def test_external_data_in_a_subfolder_at_an_odd_offset_past_4_gib(tmp_path: Path) -> None:
    offset = 2**32 + 1
    path = save_apart(tmp_path, location="./parts/w", offset=str(offset))
    (tmp_path / "parts").mkdir()
    with (tmp_path / "parts/w").open("wb") as file:
        file.seek(offset)
        file.write(WEIGHTS["w"].tobytes())
    assert_same(run(path), oracle(affine(), X))


def test_download_cache_of_links(tmp_path: Path) -> None:
    save_apart(tmp_path / "blobs")
    snapshot = tmp_path / "snapshots/main/onnx"
    snapshot.mkdir(parents=True)
    for name, blob in (("model.onnx", "1f"), ("data.bin", "2e")):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    assert_same(run(snapshot / "model.onnx"), oracle(affine(), X))


@pytest.mark.parametrize("way", ["absolute", "../other", "sub/../../other", "link", "up/other"])
def test_external_data_stays_in_the_folder(tmp_path: Path, way: str) -> None:
    other = tmp_path / "other"
    other.write_bytes(bytes(1200))
    path = save_apart(tmp_path / "model", location=str(other) if way == "absolute" else way)
    (path.parent / "sub").mkdir()
    (path.parent / "link").symlink_to(other)
    (path.parent / "up").symlink_to(tmp_path)
    with pytest.raises(ferrule.InvalidModelError, match="not inside the model's folder"):
        ferrule.load(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, "gone.bin"),
        ({"offset": "1201"}, "past the end"),
        ({"offset": str(2**64 - 1)}, "past the end"),
        ({"offset": "-4"}, "not a position"),
        ({"length": "8"}, "takes 1200 bytes"),
    ],
)
def test_bad_external_data(tmp_path: Path, entries: dict[str, str], message: str) -> None:
    with pytest.raises(ferrule.Error, match=message) as caught:
        ferrule.load(save_apart(tmp_path, **entries))
    assert caught.value.tensor == "w"


def test_external_data_needs_a_path(tmp_path: Path) -> None:
    with pytest.raises(ferrule.InvalidModelError, match="load it by its path"):
        ferrule.load(save_apart(tmp_path).read_bytes())


@pytest.mark.parametrize(
    "stored", [{"raw_data": bytes([0, 1, 2, 187])}, {"int32_data": [0, 1, 2, 256]}]
)
def test_any_value_but_zero_is_true(stored: dict) -> None:
    model = parse("g (bool[4] x) => (bool[4] y, bool[4] w) { y = Xor(x, w) }")
    model.graph.initializer.append(
        TensorProto(name="w", data_type=TensorProto.BOOL, dims=[4], **stored)
    )
    results = load(model).compile()(np.ones(4, bool))
    assert [r.view(np.uint8).tolist() for r in results] == [[1, 0, 0, 0], [0, 1, 1, 1]]


def test_weights_that_are_listed_as_inputs() -> None:
    model = affine()
    model.graph.input.insert(0, helper.make_tensor_value_info("w", TensorProto.FLOAT, [300]))
    assert [port.name for port in load(model).inputs] == ["x"]
    check(model, [X])


def test_operators_out_of_order() -> None:
    model = affine()
    model.graph.node.reverse()
    assert list(load(model).operators) == ["Mul", "Add"]
    check(model, [X])


def test_outputs_that_no_operator_computes() -> None:
    model = parse(
        """g (float[2] x) => (float[2] x, float[2] w, float[1] c, float[2] y, float[2] y)
           <float[2] w = {1, 2}> { c = Constant<value_floats = [3.0]>()  y = Identity(x) }"""
    )
    results = load(model).compile()(np.float32([4, 5]))
    assert [r.tolist() for r in results] == [[4, 5], [1, 2], [3], [4, 5], [4, 5]]


def test_input_of_any_rank() -> None:
    model = parse("g (float x) => (float y) { y = Relu(x) }")
    for port in (model.graph.input[0], model.graph.output[0]):
        port.type.tensor_type.ClearField("shape")
    check(model, [noise(3)], [noise(2, 3, 4)])


def test_all_that_is_unsupported_is_listed_at_once() -> None:
    model = parse(
        """g (float[2, 2] x, bool c) => (float[2, 2] y) {
            a = local.Mystery(x)
            b = Transpose(a)
            d = Relu<strength = 2, mood = "good">(b)
            e = Pad<mode = "spiral">(d, d)
            f = Cast<to = 16>(e)
            y = If(c) <then_branch = t () => (float[2, 2] p) { p = StringNormalizer(f) },
                       else_branch = u () => (float[2, 2] q) { q = Neg(x) }> }"""
    )
    with pytest.raises(ferrule.UnsupportedError) as caught:
        load(model)
    assert str(caught.value).splitlines()[1:] == [
        "  local.Mystery (operator 0): it is not implemented",
        '  Relu (operator 2): it is not implemented with the attribute "strength",'
        ' the attribute "mood"',
        '  Pad (operator 3): its mode, "spiral", is not implemented',
        "  Cast (operator 4): its attribute to has the type bfloat16, which Ferrule lacks",
        "  StringNormalizer (operator 0 of subgraph 1): it is not implemented",
    ]


@pytest.mark.parametrize(("opset", "message"), [(30, "up to 29"), (6, "too old")])
def test_opset_out_of_range(opset: int, message: str) -> None:
    with pytest.raises(ferrule.UnsupportedError, match=message):
        load(parse("g (float[1] x) => (float[1] y) { y = Relu(x) }", opset))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, nothing)", '"nothing" is not an input'),
        ("a = Neg(y)  y = Neg(a)", "depends on itself"),
        ("y = Neg(x)  y = Abs(x)", 'two tensors of one graph are called "y"'),
        ("t = Transpose(x)  y = Add(x, t)", r"operator 1 \(Add\): shapes \[2, 3\] and \[3, 2\]"),
        ("y = Concat(x, x)", "attribute axis is missing"),
        ("y = Flatten<axis = 1.0>(x)", "wrong type"),
    ],
)
def test_inconsistent_model(nodes: str, message: str) -> None:
    with pytest.raises(ferrule.InvalidModelError, match=message):
        load(parse(f"g (float[2, 3] x) => (float[2, 3] y) {{ {nodes} }}"))


def field(number: int, payload: bytes) -> bytes:
    """A length-delimited field, whose length always takes four bytes."""
    size = len(payload)
    length = [size >> shift & 127 | (128 if shift < 21 else 0) for shift in (0, 7, 14, 21)]
    return bytes([number << 3 | 2, *length]) + payload


def test_deep_nesting_is_refused() -> None:
    graph = b""
    for _ in range(3000):
        attribute = field(1, b"then_branch") + b"\xa0\x01\x05" + field(6, graph)
        graph = field(1, field(4, b"If") + field(5, attribute))
    with pytest.raises(ferrule.InvalidModelError, match="nested more than 32 deep"):
        ferrule.load(b"\x08\x08" + field(7, graph) + field(8, b"\x10\x11"))


def test_a_few_bytes_cannot_claim_much_memory() -> None:
    model = parse("g (float[1] x) => (float[N] y) { y = Add(x, w) }")
    values = helper.make_tensor("w", TensorProto.FLOAT, [1], [1])
    indices = helper.make_tensor("", TensorProto.INT64, [1], [0])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**36]))
    with pytest.raises(ferrule.OverLimitError):
        load(model)


def test_every_truncation_is_refused(tmp_path: Path) -> None:
    model = parse(LOOP)
    del model.opset_import[1:]
    data = model.SerializeToString()
    path = tmp_path / "cut.onnx"
    for length in range(len(data)):
        path.write_bytes(data[:length])
        for source in (path, data[:length]):
            with pytest.raises(ferrule.InvalidModelError, match=r"truncated|empty"):
                ferrule.load(source)


@pytest.mark.parametrize("text", [BRANCH, LOOP, FUNCTIONS], ids=["branch", "loop", "functions"])
def test_damaged_files_run_or_are_refused(text: str) -> None:
    data = parse(text).SerializeToString()
    rng = random.Random(0)
    survivors = 0
    for _ in range(1500):
        damaged = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(data))] = rng.choice([0, 1, 2, 7, 255, rng.randrange(256)])
        with contextlib.suppress(ferrule.Error):
            model = ferrule.load(bytes(damaged))
            program = model.compile(threads=1, max_memory=2**24, max_iterations=20)
            program(*(np.ones(port.shape, port.dtype) for port in program.inputs))
            survivors += 1
    assert 0 < survivors < 1500
