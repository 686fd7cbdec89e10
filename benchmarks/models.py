"""Finds models, and gives each its inputs and the outputs of LiteRT's reference kernels."""

import functools
import hashlib
import json
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.zoo import ZOO

# How far a float output may be from the reference, as a share of its peak.
TRAINED_TOLERANCE = 1e-4
UNTRAINED_TOLERANCE = 1e-3  # Random weights amplify rounding noise.


def numbered_files(folder: Path, prefix: str) -> list[Path]:
    """PREFIX_0.npy, PREFIX_1.npy, ... in `folder`, in order."""
    count = len(list(folder.glob(f"{prefix}_[0-9]*.npy")))
    return [folder / f"{prefix}_{index}.npy" for index in range(count)]


def load_arrays(folder: Path, prefix: str) -> list[np.ndarray]:
    return [np.load(path) for path in numbered_files(folder, prefix)]


def save_arrays(folder: Path, prefix: str, arrays: Sequence[np.ndarray]) -> None:
    for index, array in enumerate(arrays):
        np.save(folder / f"{prefix}_{index}.npy", array)


@dataclass(frozen=True)
class Model:
    """A .tflite file. One called model.tflite takes its name and its inputs from its folder."""

    path: Path

    @property
    def has_own_folder(self) -> bool:
        return self.path.stem == "model"

    @property
    def name(self) -> str:
        return self.path.parent.name if self.has_own_folder else self.path.stem

    @property
    def real_inputs(self) -> list[Path]:
        return numbered_files(self.path.parent, "input") if self.has_own_folder else []

    @property
    def tolerance(self) -> float:
        return UNTRAINED_TOLERANCE if self.name in ZOO else TRAINED_TOLERANCE

    @functools.cached_property
    def digest(self) -> str:
        contents = hashlib.sha256()
        for path in (self.path, *self.real_inputs):
            contents.update(path.read_bytes())
        return contents.hexdigest()[:16]


def find_models(place: Path) -> Iterator[Model]:
    """The model at `place`, or those below it. A corpus gives only its core models."""
    manifest = place / "manifest.json"
    if place.is_file():
        paths = [place]
    elif manifest.is_file():
        entries = json.loads(manifest.read_text())["models"]
        paths = [place / e["name"] / "model.tflite" for e in entries if e["group"] == "core"]
    else:
        paths = list(place.rglob("*.tflite"))
    return (Model(path.resolve()) for path in sorted(paths))


@dataclass(frozen=True)
class Case:
    """A model, and the folder that holds input_<i>.npy and the reference's expected_<i>.npy."""

    model: Model
    folder: Path

    @property
    def input_files(self) -> list[Path]:
        return numbered_files(self.folder, "input")

    @property
    def is_quantized(self) -> bool:
        return bool(json.loads((self.folder / "case.json").read_text())["quantized"])


def prepare_case(model: Model, cache: Path) -> Case:
    """Run the reference kernels, which are slow, unless `cache` holds the result.

    Raises RuntimeError or ValueError if LiteRT refuses the model or crashes on it.
    """
    folder = cache / f"{model.name}-{model.digest}-litert-{version('ai-edge-litert')}"
    if not (folder / "case.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(_write_case, model, folder).result()
    return Case(model, folder)


def _write_case(model: Model, folder: Path) -> None:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        str(model.path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    details = interpreter.get_input_details()
    inputs = [np.load(path) for path in model.real_inputs] or _seeded_inputs(model, details)
    for tensor, array in zip(details, inputs, strict=True):
        interpreter.set_tensor(tensor["index"], array)
    interpreter.invoke()

    outputs = [interpreter.get_tensor(t["index"]) for t in interpreter.get_output_details()]
    save_arrays(folder, "input", inputs)
    save_arrays(folder, "expected", outputs)
    quantized = any(t["dtype"] in (np.int8, np.uint8) for t in interpreter.get_tensor_details())
    (folder / "case.json").write_text(json.dumps({"quantized": quantized}))


def _seeded_inputs(model: Model, details: list[dict[str, Any]]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)

    def draw(tensor: dict[str, Any]) -> np.ndarray:
        dtype = np.dtype(tensor["dtype"])
        if dtype.kind == "f":
            low, high = ZOO[model.name].input_range if model.name in ZOO else (0.0, 1.0)
            return np.asarray(rng.uniform(low, high, tensor["shape"]), dtype)
        # Integers without a scale are often indices.
        scale, _ = tensor["quantization"]
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if scale else (0, 1)
        return np.asarray(rng.integers(low, high, tensor["shape"], endpoint=True), dtype)

    return [draw(tensor) for tensor in details]


def mismatch(
    outputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], tolerance: float
) -> str | None:
    """Say how `outputs` first leave `expected`, or None if they agree.

    Integers must be identical. Floats must be within `tolerance` of the expected output's peak,
    with NaN and infinity in the same places.
    """
    if len(outputs) != len(expected):
        return f"{len(outputs)} outputs, not {len(expected)}"
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"output {index} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        finite = np.isfinite(want) & np.isfinite(got)
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
            return f"output {index} has NaN or infinity in other places"
        reference = want[finite].astype(np.float64)
        error = np.abs(got[finite] - reference).max(initial=0)
        peak = np.abs(reference).max(initial=0)
        if want.dtype.kind != "f" and error > 0:
            return f"output {index} is off by up to {error:.0f} steps"
        if error > tolerance * peak:
            return f"output {index} is off by up to {error:.2g}, at a peak of {peak:.2g}"
    return None
