"""Free axes, and the file's own numbers and names, in the command line and in Python."""

import json
from pathlib import Path

import numpy as np
import pytest

import ferrule as package
from formats.onnx.models import assert_same, check, load, noise, oracle, parse
from harness import Ferrule

# The placeholder, 1, does not fit the reshape.
PAIRS = """g (float[batch, length] x) => (float[batch, half] y) {
    shape = Constant<value_ints = [0, -1, 2]>()
    positive = Softplus(x)
    pairs = Reshape(positive, shape)
    same = Identity(pairs)
    y = ReduceL2<axes = [2], keepdims = 0>(same) }"""
X = noise(3, 8)


@pytest.fixture
def pairs(tmp_path: Path) -> Path:
    path = tmp_path / "pairs.bin"
    path.write_bytes(parse(PAIRS).SerializeToString())
    return path


def test_inspect_needs_no_shapes(ferrule: Ferrule, pairs: Path) -> None:
    report = ferrule.json("inspect", pairs)
    assert report["format"] == "onnx"
    assert [op["type"] for op in report["operators"]] == [
        node.op_type for node in parse(PAIRS).graph.node
    ]
    ports = [(port["name"], port["shape"]) for port in report["inputs"] + report["outputs"]]
    assert ports == [("x", [-1, -1]), ("y", [-1, -1])]


def test_commands_take_shapes_from_arrays(ferrule: Ferrule, pairs: Path, tmp_path: Path) -> None:
    assert_same(ferrule.run(pairs, [X]), oracle(pairs, X))
    np.savez(tmp_path / "x.npz", x=X)
    assert ferrule.json("diff", pairs, tmp_path / "x.npz")["ok"]
    assert ferrule.json("bench", pairs, tmp_path / "x.npz", "--runs", 2)["results"][0]["runs"] == 2


def test_generated_input_needs_a_shape(ferrule: Ferrule, pairs: Path) -> None:
    result = ferrule.call("run", pairs, "random")
    assert result.returncode == 2
    assert "--shape" in result.stderr
    assert "operator 2 (Reshape)" in result.stderr
    shown = json.loads(ferrule.succeed("run", pairs, "random", "--shape", "x=2x6", "--json"))
    assert shown["outputs"][0]["shape"] == [2, 3]


def test_python_tools_take_shapes_from_inputs(pairs: Path) -> None:
    model = package.load(pairs)
    assert package.diff(model, [X]).ok
    assert package.bench(model, [X], threads=[1], runs=2)


def test_a_stream_gives_bench_its_shapes(pairs: Path) -> None:
    report = package.bench(pairs, threads=1, runs=1, stream=[[noise(1, 4)], [noise(2, 6)]])
    assert report.results[0].stream.calls == 2


def test_fixed_axes_cannot_be_resized() -> None:
    model = load(parse(PAIRS.replace("length", "8")))
    assert model.compile(shapes={"x": (5, 8)}).outputs[0].shape == (5, 4)
    with pytest.raises(package.InvalidInputError, match=r"\[5, 6\]: the file allows \[-1, 8\]"):
        model.compile(shapes={"x": (5, 6)})


def test_stop_at_every_operator_and_fetch_by_number_or_name() -> None:
    model = parse(PAIRS)
    program = load(model).compile()
    for stop in range(6):
        execution = program.start(X, keep=[0, "positive", 3])
        execution.run_to(stop)
        assert_same(execution.run_from(stop), oracle(model, X))
        assert execution.fetch(0).tolist() == [0, -1, 2]
        assert_same([execution.fetch(1)], [np.log1p(np.exp(X))])
        assert_same([execution.fetch("same")], [execution.fetch(1).reshape(3, 4, 2)])


def test_fed_tensor_reaches_its_readers() -> None:
    execution = load(parse(PAIRS)).compile().start(X)
    execution.run_to(4)
    execution.feed("same", np.tile(np.float32([3, 4]), (3, 4, 1)))
    assert execution.run_from(4)[0].tolist() == [[5] * 4] * 3


def test_axes_of_one_name_may_differ() -> None:
    """Exporters reuse names, and ONNX Runtime does not hold a caller to them."""
    model = parse("g (float[n] a, float[n] b) => (float[n] y) { y = Concat <axis = 0> (a, b) }")
    check(model, [noise(2), noise(2)], [noise(2), noise(5)], [noise(4), noise(3)])


def test_branches_listed_layer_by_layer_are_run_one_by_one() -> None:
    layers = [
        "wide{i} = MatMul (x, w{i})",
        "narrow{i} = MatMul (wide{i}, back)",
    ]
    nodes = "  ".join(layer.format(i=i) for layer in layers for i in range(8))
    ends = ", ".join(f"narrow{i}" for i in range(8))
    weights = {f"w{i}": noise(4, 512, seed=i) for i in range(8)} | {"back": noise(512, 4) / 512}
    text = f"g (float[64, 4] x) => (y) {{ {nodes}  y = Concat <axis = 0> ({ends}) }}"
    model = parse(text, weights=weights)
    check(model, [noise(64, 4)])
    wide_bytes = 64 * 512 * 4
    assert load(model).compile().arena_bytes < 2 * wide_bytes
