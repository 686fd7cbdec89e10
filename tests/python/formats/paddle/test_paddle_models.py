"""Models that Paddle saved match its own predictor. `make paddle-models` makes them."""

import os
from pathlib import Path

import numpy as np
import pytest

import ferrule as package
from formats.paddle.support import assert_close
from harness import ROOT, Ferrule

pytestmark = pytest.mark.full(target="paddle")

MODELS = Path(os.environ.get("FERRULE_PADDLE_MODELS") or ROOT / "build/paddle-models")

CLASSIFIERS = ["resnet18", "mobilenet_v3", "pp_lcnet"]
NETWORKS = [*CLASSIFIERS, "db", "crnn", "svtr", "segmenter", "recurrent"]
OPERATORS = ["activations", "arithmetic", "convolutions", "movement", "normalizations", "pools"]
OPERATORS += ["products", "reductions", "resizing", "shapes"]
OLD_FOLDERS = ["resnet18_separate", "resnet18_combined", "resnet18_params"]

# Paddle 3 writes `json` and `pdmodel`, and Paddle 2 `paddle2`.
SAVED = [
    *(f"json/{name}" for name in NETWORKS + OPERATORS),
    *(f"pdmodel/{name}" for name in CLASSIFIERS + OLD_FOLDERS),
    *(f"paddle2/{name}" for name in [*NETWORKS, *OPERATORS, *OLD_FOLDERS, "first_operators"]),
]


def recorded_runs(name: str) -> list[tuple[np.ndarray, list[np.ndarray]]]:
    runs = [np.load(path) for path in sorted((MODELS / name).glob("run_*.npz"))]
    assert runs, f"{MODELS / name} has no recorded run: run `make paddle-models`"
    return [(run["input"], [run[f"output_{i}"] for i in range(len(run) - 1)]) for run in runs]


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", SAVED)
def test_outputs_match_the_predictor(name: str, backend: str) -> None:
    runs = recorded_runs(name)
    program = package.load(MODELS / name).compile(backend=backend)
    for value, expected in runs:
        assert_close(program(value), expected, 1e-4)


@pytest.mark.parametrize("name", [name for name in SAVED if "resnet18" in name])
def test_resnet_stops_resumes_and_fetches(ferrule: Ferrule, tmp_path: Path, name: str) -> None:
    ((value, expected),) = recorded_runs(name)
    activation = np.load(MODELS / name / "op_9.npy")

    execution = package.load(MODELS / name).compile().start(value, keep=[9])
    execution.run_to(10)
    assert_close(execution.run_from(10), expected, 1e-4)
    assert_close([execution.fetch(9)], [activation], 1e-4)

    np.save(tmp_path / "x.npy", value)
    stage = ("--to", 10, "--fetch", 9, "--output", tmp_path / "stage")
    ferrule.succeed("run", MODELS / name, tmp_path / "x.npy", *stage)
    assert_close([np.load(tmp_path / "stage/op_9.npy")], [activation], 1e-4)
    resumed = ferrule.run(MODELS / name, [], "--from", 10, "--resume", tmp_path / "stage")
    assert_close(resumed, expected, 1e-4)


@pytest.mark.parametrize("name", ["json/resnet18", "paddle2/db", "json/svtr", "paddle2/crnn"])
def test_diff_finds_no_fault(name: str) -> None:
    value, _ = recorded_runs(name)[0]
    assert package.diff(package.load(MODELS / name), [value]).ok
