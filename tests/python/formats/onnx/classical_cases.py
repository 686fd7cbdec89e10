"""Seeded models of one operator of ai.onnx.ml, as converters write them."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

FEATURES = 5
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    rows: np.ndarray


def single(operator: str, rows: np.ndarray, name: str = "", **attributes: Any) -> Case:  # noqa: ANN401
    outputs = ["label", "scores"] if operator.endswith("Classifier") else ["y"]
    element = helper.np_dtype_to_tensor_dtype(rows.dtype)
    graph = helper.make_graph(
        [helper.make_node(operator, ["x"], outputs, domain="ai.onnx.ml", **attributes)],
        "g",
        [helper.make_tensor_value_info("x", element, [None, *rows.shape[1:]])],
        list(map(helper.make_empty_tensor_value_info, outputs)),
    )
    imports = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=10)
    return Case(f"{operator}-{name}", model, rows)


def reals(rng: np.random.Generator, count: int) -> list[float]:
    return rng.normal(size=count).tolist()


def grow_trees(
    rng: np.random.Generator,
    role: str,
    targets: list[int],
    trees: int = 11,
    depth: int = 4,
    modes: list[str] = MODES,
    lowest: float = -1,
) -> dict[str, list[Any]]:
    """Thresholds are halves, so that rows of halves often meet them exactly."""
    nodes, votes = [], []
    for tree in range(trees):
        levels = [0]
        for number, level in enumerate(levels):
            if level == depth or rng.random() < 0.1:
                nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
                votes += [(tree, number, i, rng.uniform(lowest, 1) / trees) for i in targets]
                continue
            test = (
                modes[rng.integers(len(modes))],
                int(rng.integers(FEATURES)),
                rng.integers(-3, 4) / 2,
            )
            nodes.append((tree, number, *test, len(levels), len(levels) + 1, int(rng.integers(2))))
            levels += [level + 1] * 2
    columns = (
        "treeids nodeids modes featureids values truenodeids falsenodeids missing_value_tracks_true"
    )
    names = [f"nodes_{name}" for name in columns.split()]
    names += [f"{role}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(
        zip(names, map(list, [*zip(*nodes, strict=True), *zip(*votes, strict=True)]), strict=True)
    )


def tree_cases(rng: np.random.Generator) -> Iterator[Case]:
    halves = rng.integers(-4, 5, (70, FEATURES)) / 2
    halves[rng.random(halves.shape) < 0.1] = np.nan
    halves[0] = [np.inf, -np.inf, -0.0, 1e-30, 1e30]
    rows = halves.astype(np.float32)
    for aggregate, count in itertools.product(("SUM", "AVERAGE", "MIN", "MAX"), (1, 3)):
        yield single(
            "TreeEnsembleRegressor",
            rows,
            f"{aggregate}-{count}",
            aggregate_function=aggregate,
            n_targets=count,
            base_values=reals(rng, count),
            **grow_trees(rng, "target", [*range(count)]),
        )
    trees = grow_trees(rng, "target", [0])
    yield single("TreeEnsembleRegressor", halves + 1e-12, "float64", n_targets=1, **trees)
    for transform, count in itertools.product((*TRANSFORMS, "PROBIT"), (1, 2)):
        yield single(
            "TreeEnsembleRegressor",
            rows,
            f"{transform}-{count}",
            post_transform=transform,
            aggregate_function="MAX",  # Near one half, the probit magnifies rounding.
            n_targets=count,
            **grow_trees(rng, "target", [*range(count)], lowest=0),
        )
    for transform in TRANSFORMS:
        yield single(
            "TreeEnsembleClassifier",
            rows,
            transform,
            post_transform=transform,
            classlabels_int64s=[7, 3, 5],
            base_values=reals(rng, 3),
            **grow_trees(rng, "class", [0, 1, 2]),
        )
    # Two classes: a forest's probability, a booster's margin, and a margin for each.
    forms = [("NONE", 0, [0]), ("NONE", -1, [0]), ("LOGISTIC", -1, [0])]
    for (transform, lowest, targets), base in itertools.product(
        forms, ({}, {"base_values": [0.05]})
    ):
        yield single(
            "TreeEnsembleClassifier",
            rows,
            f"binary-{transform}-{lowest}-{len(base)}",
            post_transform=transform,
            classlabels_strings=["no", "yes"],
            **base,
            **grow_trees(rng, "class", targets, lowest=lowest),
        )
    trees = grow_trees(rng, "class", [0, 1])
    trees["class_weights"][::2] = np.negative(trees["class_weights"][1::2]).tolist()
    yield single("TreeEnsembleClassifier", rows, "opposite", classlabels_int64s=[0, 1], **trees)


def linear_cases(rng: np.random.Generator) -> Iterator[Case]:
    rows = rng.normal(size=(30, FEATURES)).astype(np.float32)
    for transform, count in itertools.product(TRANSFORMS, (1, 2, 4)):
        name = f"{transform}-{count}"
        terms = {
            "coefficients": reals(rng, count * FEATURES),
            "intercepts": reals(rng, count),
            "post_transform": transform,
        }
        yield single("LinearRegressor", rows, name, targets=count, **terms)
        yield single(
            "LinearClassifier",
            rows,
            name,
            classlabels_strings=list("wxyz"[: max(count, 2)]),
            **terms,
        )
    for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"):
        machine = {
            "kernel_type": kernel,
            "kernel_params": [0.2, 0.5, 3.0],
            "support_vectors": reals(rng, 6 * FEATURES),
        }
        for one_class in (0, 1):
            yield single(
                "SVMRegressor",
                rows,
                f"{kernel}-{one_class}",
                n_supports=6,
                one_class=one_class,
                coefficients=reals(rng, 6),
                rho=[0.1],
                **machine,
            )
        for sizes, has_chances in itertools.product(([4, 2], [1, 3, 2]), (False, True)):
            pairs = len(sizes) * (len(sizes) - 1) // 2
            chances = {"prob_a": [-1.5] * pairs, "prob_b": reals(rng, pairs)} if has_chances else {}
            yield single(
                "SVMClassifier",
                rows,
                f"{kernel}-{len(sizes)}-{has_chances}",
                vectors_per_class=sizes,
                classlabels_ints=[4, 8, 6][: len(sizes)],
                coefficients=reals(rng, 6 * (len(sizes) - 1)),
                rho=reals(rng, pairs),
                **chances,
                **machine,
            )
    yield single(
        "SVMRegressor",
        rows,
        "plain",
        coefficients=reals(rng, FEATURES),
        rho=[0.1],
        kernel_params=[0.0] * 3,
    )


def feature_cases(rng: np.random.Generator) -> Iterator[Case]:
    rows = rng.normal(size=(6, FEATURES)).astype(np.float32)
    rows[0] = 0
    gaps = np.where(rows > 0.5, np.nan, rows)
    counts = rng.integers(0, 5, (6, 2))
    yield single("Scaler", rows, offset=reals(rng, FEATURES), scale=reals(rng, FEATURES))
    yield single("Scaler", counts, "int64", offset=[1.0], scale=[0.5])
    for norm in ("MAX", "L1", "L2"):
        yield single("Normalizer", rows, norm, norm=norm)
    yield single("Binarizer", rows, threshold=0.2)
    yield single(
        "Imputer", gaps, imputed_value_floats=reals(rng, FEATURES), replaced_value_float=np.nan
    )
    yield single("Imputer", counts, "int64", imputed_value_int64s=[9], replaced_value_int64=2)
    yield single("OneHotEncoder", counts, cats_int64s=[3, 0, 1])
    yield single("FeatureVectorizer", rows, inputdimensions=[7])
    yield single(
        "LabelEncoder", counts, keys_int64s=[3, 1], values_floats=[0.5, 2.0], default_float=7.0
    )
    yield single(
        "LabelEncoder", rows, "float", keys_floats=[rows[1, 1].item(), -0.0], values_int64s=[5, 6]
    )
    yield single("LabelEncoder", counts, "strings", keys_int64s=[3, 1], values_strings=["é", "b"])
    yield single(
        "CategoryMapper", counts, cats_int64s=[3, 1], cats_strings=["a", "b"], default_string="?"
    )
    yield single("ZipMap", rows, classlabels_strings=list("abcde"))
    yield single("ZipMap", rows, "int64", classlabels_int64s=[9, 2, 3, 4, 5])


def classical_cases() -> list[Case]:
    makers = (tree_cases, linear_cases, feature_cases)
    return [case for make in makers for case in make(np.random.default_rng(0))]
