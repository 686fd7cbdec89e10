"""Finds models, and gives each its inputs and the outputs of its format's reference."""

import functools
import hashlib
import json
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.results import Group
from benchmarks.zoo import ONNX_ZOO, ZOO

# How far a float output may be from the reference, as a share of its peak.
TRAINED_TOLERANCE = 1e-4
UNTRAINED_TOLERANCE = 1e-3  # Random weights amplify rounding noise.
HYBRID_TOLERANCE = 2e-3  # Quantizing as it runs turns a last-bit difference into a whole step.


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
    """A .tflite or .onnx file. One called `model` takes its name and inputs from its folder."""

    path: Path
    is_extended: bool = False

    @property
    def is_onnx(self) -> bool:
        return self.path.suffix == ".onnx"

    @property
    def group(self) -> Group:
        if not self.is_onnx:
            return "extended" if self.is_extended else "core"
        is_transformer = self.name in ONNX_ZOO and ONNX_ZOO[self.name].is_transformer
        return "onnx transformer" if is_transformer else "onnx"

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
        if self.name.endswith("hybrid"):
            return HYBRID_TOLERANCE
        return UNTRAINED_TOLERANCE if self.name in ZOO else TRAINED_TOLERANCE

    @functools.cached_property
    def digest(self) -> str:
        contents = hashlib.sha256()
        for path in (self.path, *self.real_inputs):
            contents.update(path.read_bytes())
        return contents.hexdigest()[:16]


def find_models(place: Path) -> list[Model]:
    """The model at `place`, or those below it."""
    place = place.resolve()
    if place.is_file():
        return [Model(place)]
    if (manifest := place / "manifest.json").is_file():
        groups = {e["name"]: e["group"] for e in json.loads(manifest.read_text())["models"]}
        return [Model(place / n / "model.tflite", groups[n] != "core") for n in sorted(groups)]
    return [Model(path) for path in sorted([*place.rglob("*.tflite"), *place.rglob("*.onnx")])]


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
    """Run LiteRT's reference kernels or ONNX Runtime, unless `cache` holds the result.

    Raises RuntimeError or ValueError if that refuses the model or crashes on it.
    """
    oracle = (
        f"ort-{version('onnxruntime')}" if model.is_onnx else f"litert-{version('ai-edge-litert')}"
    )
    folder = cache / f"{model.name}-{model.digest}-{oracle}"
    if not (folder / "case.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(_write_onnx_case if model.is_onnx else _write_case, model, folder).result()
    return Case(model, folder)


def _save_case(
    folder: Path, inputs: list[np.ndarray], outputs: list[np.ndarray], quantized: bool
) -> None:
    save_arrays(folder, "input", inputs)
    save_arrays(folder, "expected", outputs)
    (folder / "case.json").write_text(json.dumps({"quantized": quantized}))


def _write_case(model: Model, folder: Path) -> None:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        str(model.path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    details = interpreter.get_input_details()
    inputs = [np.load(path) for path in model.real_inputs] or _seeded_inputs(model, details)
    quantized = any(t["dtype"] in (np.int8, np.uint8) for t in interpreter.get_tensor_details())
    try:
        interpreter.allocate_tensors()
    except RuntimeError:
        # The reference lacks MediaPipe's operators. A corpus has stored outputs for them.
        if not (stored := load_arrays(model.path.parent, "expected")):
            raise
        return _save_case(folder, inputs, stored, quantized)
    for tensor, array in zip(details, inputs, strict=True):
        interpreter.set_tensor(tensor["index"], array)
    interpreter.invoke()
    outputs = [interpreter.get_tensor(t["index"]) for t in interpreter.get_output_details()]
    return _save_case(folder, inputs, outputs, quantized)


def _write_onnx_case(model: Model, folder: Path) -> None:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(model.path, providers=["CPUExecutionProvider"])
    rng = np.random.default_rng(0)

    def draw(tensor: onnxruntime.NodeArg) -> np.ndarray:
        declared = [dimension if isinstance(dimension, int) else 1 for dimension in tensor.shape]
        shape = ONNX_ZOO[model.name].input_shape if model.name in ONNX_ZOO else declared
        if tensor.type == "tensor(float)":
            return rng.uniform(0, 1, shape).astype(np.float32)
        # 1 serves as a token, a segment and a mask.
        return np.ones(shape, tensor.type.removeprefix("tensor(").removesuffix(")"))

    inputs = [np.load(path) for path in model.real_inputs] or list(map(draw, session.get_inputs()))
    feed = {tensor.name: array for tensor, array in zip(session.get_inputs(), inputs, strict=True)}
    _save_case(folder, inputs, session.run(None, feed), quantized=False)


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
