"""The operators of ai.onnx.ml, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule
from formats.onnx.classical_cases import FEATURES, Case, classical_cases, grow_trees, single
from formats.onnx.models import check, load, noise, parse
from harness import Ferrule


@pytest.mark.parametrize("case", classical_cases(), ids=lambda case: case.name)
def test_operator(case: Case) -> None:
    check(case.model, [case.rows], [case.rows[-1:]])


def test_linear_regressor_by_hand() -> None:
    case = single(
        "LinearRegressor", np.float32([[1, 2]]), coefficients=[2.0, 3.0], intercepts=[1.0]
    )
    assert load(case.model).compile()(case.rows)[0].tolist() == [[9]]


def test_a_classifier_from_plain_operators() -> None:
    text = """
    g (float[n, 3] x) => (int64[n] label) <int32[3] classes = {10, 20, 30}, int64[1] flat = {-1}> {
        scaled = ai.onnx.ml.Scaler <offset = [1.0, 0.0, 0.0], scale = [2.0, 1.0, -1.0]> (x)
        best = ArgMax <axis = 1> (scaled)
        picked = ai.onnx.ml.ArrayFeatureExtractor (classes, best)
        listed = Reshape (picked, flat)
        label = Cast <to = 7> (listed)
    }"""
    check(parse(text), [noise(20, 3)])


def test_a_forest_has_the_same_bits_on_any_threads() -> None:
    rows = noise(3000, FEATURES)
    trees = grow_trees(np.random.default_rng(0), "target", [0, 1], trees=37, depth=7)
    model = load(single("TreeEnsembleRegressor", rows, n_targets=2, **trees).model)
    (expected,) = model.compile(backend="reference")(rows)
    for threads in (1, 3):
        np.testing.assert_array_equal(
            model.compile(threads=threads, fallback=False)(rows)[0], expected
        )


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_falsenodeids", 999, "no node 999"),
        ("nodes_featureids", -1, "no feature -1"),
        ("nodes_featureids", FEATURES, "rows of 6 features"),
        ("nodes_modes", "BRANCH", "mode"),
        ("target_ids", 1, "no target 1"),
    ],
)
def test_damaged_trees_are_refused(column: str, value: object, cause: str) -> None:
    trees = grow_trees(np.random.default_rng(0), "target", [0])
    trees[column][0] = value
    case = single("TreeEnsembleRegressor", noise(1, FEATURES), n_targets=1, **trees)
    with pytest.raises(ferrule.Error, match=cause):
        load(case.model).compile()(case.rows)


def test_the_command_prints_string_labels(ferrule: Ferrule, tmp_path: Path) -> None:
    case = single(
        "LinearClassifier",
        np.float32([[1, 2]]),
        coefficients=[1.0, 0.0, 0.0, 1.0],
        intercepts=[0.0, 0.0],
        classlabels_strings=["cat", "dog"],
    )
    onnx.save(case.model, tmp_path / "pets.onnx")
    np.save(tmp_path / "x.npy", case.rows)
    assert "dog" in ferrule.succeed("run", tmp_path / "pets.onnx", tmp_path / "x.npy")


@pytest.mark.parametrize("operator", ["StringNormalizer", "com.microsoft.Tokenizer"])
def test_text_operators_are_refused_by_name(operator: str) -> None:
    with pytest.raises(ferrule.UnsupportedError, match=operator):
        load(parse(f"g (string[n] x) => (string[n] y) {{ y = {operator} (x) }}"))
