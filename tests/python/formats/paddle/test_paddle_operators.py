"""Paddle's operators give NumPy's results, or are refused by name."""

import json
from pathlib import Path

import numpy as np
import pytest

import ferrule as package
from formats.paddle.cases import CASES, SHAPES, build, sample, small_network
from formats.paddle.support import assert_close, both_forms, refusal
from formats.paddle.writer import Setting, Variable, Writer
from harness import Ferrule


@pytest.mark.parametrize("key", CASES, ids=lambda key: key[0] + "-json" * key[1])
def test_operators_match_numpy(tmp_path: Path, key: tuple[str, bool]) -> None:
    path = build(key, sample(*SHAPES[0]))[0].save(tmp_path)
    for shape in SHAPES:
        _, expected = build(key, sample(*shape))
        for backend in ("reference", "cpu"):
            program = package.load(path).compile(backend=backend)
            assert_close(program(sample(*shape)), expected, 1e-5)


@both_forms
def test_only_operators_that_compute_are_numbered(
    ferrule: Ferrule, tmp_path: Path, is_json: bool
) -> None:
    model, value, results = small_network(is_json, inline=True)
    report = ferrule.json("inspect", model.save(tmp_path))
    assert report["format"] == "paddle"
    types = "conv2d add relu reshape" if is_json else "conv2d elementwise_add relu reshape2"
    assert [op["type"] for op in report["operators"]] == types.split()
    assert [(x["name"], x["shape"]) for x in report["inputs"]] == [("x", [1, 2, 4, 4])]
    assert report["outputs"][0]["name"] == ("fetch_name_0" if is_json else model.outputs[0].name)

    np.save(tmp_path / "x.npy", value)
    ferrule.succeed("run", tmp_path, tmp_path / "x.npy", "--fetch", "all", "--output", tmp_path)
    assert_close([np.load(tmp_path / f"op_{k}.npy") for k in range(4)], results, 1e-6)


@both_forms
@pytest.mark.parametrize("stop", [1, 2, 3])
def test_a_run_stops_and_resumes(
    ferrule: Ferrule, tmp_path: Path, is_json: bool, stop: int
) -> None:
    model, value, results = small_network(is_json)
    path, stage = model.save(tmp_path), tmp_path / "stage"
    np.save(tmp_path / "x.npy", value)
    ferrule.succeed("run", path, tmp_path / "x.npy", "--to", stop, "--output", stage)
    assert_close([np.load(file) for file in stage.iterdir()], [results[stop - 1]], 1e-6)
    assert_close(ferrule.run(path, [], "--from", stop, "--resume", stage), results[-1:], 1e-6)


def test_a_variable_is_written_twice(ferrule: Ferrule, tmp_path: Path) -> None:
    model = Writer()
    x, reused = model.input((5,)), Variable("reused")
    model.op("scale", {"X": x}, {"scale": 2.0}, {"Out": reused})
    before = model.op("assign", {"X": reused})
    model.op("relu", {"X": reused}, {}, {"Out": reused})
    model.op("abs", {"X": x}, {}, {"Out": x})
    model.outputs = [before, reused, x]
    path, v = model.save(tmp_path), np.float32([-2, -1, 0, 1, 2])
    assert_close(ferrule.run(path, [v]), [2 * v, np.maximum(2 * v, 0), np.abs(v)], 0)
    names = [output["name"] for output in ferrule.json("inspect", path)["outputs"]]
    assert names == [before.name, "reused", "x@3"]


def test_an_operator_in_place_changes_its_input(ferrule: Ferrule, tmp_path: Path) -> None:
    model = Writer(is_json=True)
    doubled = model.op("scale", {"X": model.input((3,)), "scale": Setting(2.0)})
    before = model.op("assign", {"X": doubled})
    model.outputs = [before, model.op("relu_", {"X": doubled}), model.op("assign", {"X": doubled})]
    expected = np.float32([[-2, 0, 2], [0, 0, 2], [0, 0, 2]])
    assert_close(ferrule.run(model.save(tmp_path), [np.float32([-1, 0, 1])]), expected, 0)


def test_inputs_and_outputs_go_by_column(ferrule: Ferrule, tmp_path: Path) -> None:
    model = Writer()
    a, b = model.input((1,), name="a"), model.input((1,), name="b")
    model.outputs = [model.op("elementwise_sub", {"X": a, "Y": b})]
    columns = [b"col\x10\x00\x18\x00", b"col\x10\x00\x18\x01"]
    head, tail = model.program().split(columns[1])
    path = tmp_path / "swapped.pdmodel"
    path.write_bytes(head.replace(columns[0], columns[1]) + columns[0] + tail)
    assert [x["name"] for x in ferrule.json("inspect", path)["inputs"]] == ["b", "a"]
    assert ferrule.run(path, [np.float32([1]), np.float32([5])])[0].tolist() == [4]


@both_forms
def test_all_that_is_unsupported_is_listed(ferrule: Ferrule, tmp_path: Path, is_json: bool) -> None:
    m = Writer(is_json)
    x, ones = m.input((1, 2, 4, 4)), np.ones(2, np.float32)
    statistics = dict.fromkeys(("Mean", "Variance", "Scale", "Bias"), ones)
    mask, total = Variable("mask", "uint8"), m.parameter(ones, "total")
    half = Variable("half", "bfloat16")
    m.outputs = [
        m.op("relu", {"X": m.op("multiclass_nms3", {"BBoxes": x})}),
        m.op("conv2d", {"Input": x, "Filter": sample(2, 2, 1, 1)}, {"fuse_relu": True}, "Output"),
        m.op("pool2d", {"X": x, "ksize": Setting([2, 2])}, {"pooling_type": "lp\x1b"}),
        m.op("batch_norm", {"X": x} | statistics, {"is_test": False}, "Y"),
        m.op("dropout", {"X": x}, {"is_test": False}),
        m.op("dropout", {"X": x}, {}, {"Out": m.temporary(), "Mask": mask}),
        mask,
        m.op("relu", {"X": x, "Extra": x}),
        m.op("relu|relu_", {"X": total}, {}, {"Out": total}),
        m.op("cast", {"X": x}, {"out_dtype|dtype": m.dtype("bfloat16")}, {"Out": half}),
    ]
    path = m.save(tmp_path)
    clues = {0: "not implemented", 2: "fuse_relu", 3: '"lp\\x1b"', 4: "eval()", 5: "eval()"}
    clues |= {6: "its output", 7: "the input", 8: "next run", 9: "bfloat16"}
    report = json.loads(ferrule.call("inspect", path, "--json").stdout)
    listed = {op["index"]: op["reason"] for op in report["unsupported"]}
    assert listed.keys() == clues.keys()
    message = refusal(ferrule, path, 3)
    for number, clue in clues.items():
        assert clue in listed[number]
        assert clue in message


def test_switches_that_are_off_do_no_harm(ferrule: Ferrule, tmp_path: Path) -> None:
    model, value, results = small_network(is_json=False)
    model.operators[0].attributes |= {
        "fuse_relu": False,
        "fuse_activation": "",
        "fuse_alpha": 0.0,
        "Scale_weights": [1.0],
        "use_cudnn": True,
        "data_format": "AnyLayout",
    }
    assert_close(ferrule.run(model.save(tmp_path), [value]), results[-1:], 1e-6)
    model.operators[0].attributes["Scale_weights"] = [0.0]
    assert "Scale_weights" in refusal(ferrule, model.save(tmp_path), 3)


def test_diff_checks_a_backend_and_refuses_to_cut(ferrule: Ferrule, tmp_path: Path) -> None:
    path = small_network(is_json=True)[0].save(tmp_path)
    report = ferrule.json("diff", path)
    assert report["ok"]
    assert [op["type"] for op in report["ops"]] == ["conv2d", "add", "relu", "reshape"]
    result = ferrule.call("diff", path, "--runner", "true")
    assert result.returncode == 3, result.stderr
    assert "paddle" in result.stderr.lower()
