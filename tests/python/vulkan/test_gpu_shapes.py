"""Models whose inputs change their size from call to call."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule as package
from formats.onnx.models import noise, oracle, parse
from formats.onnx.test_onnx_real_models import find, printed_page
from harness import Ferrule
from vulkan.support import validation_variables

WIDTH = 256
ENCODER = """
g (int64[1, N] ids) => (float[1, N, 256] y, float[1, 256] pooled, int64[1, 256] peak) {
  length = Shape<start = 1>(ids)
  start = Constant<value_ints = [0]>()
  positions = Slice(places, start, length)
  embedded = Gather(table, ids)
  summed = Add(embedded, positions)
  x = LayerNormalization(summed, gain, shift)
  heads = Constant<value_ints = [1, -1, 8, 32]>()
  projected = MatMul(x, matrix)
  split = Reshape(projected, heads)
  queries = Transpose<perm = [0, 2, 1, 3]>(split)
  keys = Transpose<perm = [0, 2, 3, 1]>(split)
  scores = MatMul(queries, keys)
  padding = Constant<value_int = 1>()
  is_padding = Equal(ids, padding)
  lowest = Constant<value_float = -1e30>()
  masked = Where(is_padding, lowest, scores)
  shares = Softmax(masked)
  mixed = MatMul(shares, queries)
  merged = Transpose<perm = [0, 2, 1, 3]>(mixed)
  shape = Shape(x)
  y = Reshape(merged, shape)
  pooled = ReduceMean<axes = [1], keepdims = 0>(y)
  peak = ArgMax<axis = 1, keepdims = 0>(summed)
}
"""


@pytest.fixture
def encoder(tmp_path: Path) -> Path:
    weights = {
        "table": noise(4000, WIDTH),
        "places": noise(300, WIDTH, seed=1),
        "gain": noise(WIDTH, seed=2),
        "shift": noise(WIDTH, seed=3),
        "matrix": noise(WIDTH, WIDTH, seed=4) / 64,
    }
    onnx.save(parse(ENCODER, weights=weights), tmp_path / "encoder.onnx")
    return tmp_path / "encoder.onnx"


@pytest.fixture(autouse=True)
def validated(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capfd: pytest.CaptureFixture[str]
) -> Iterator[None]:
    for name, value in validation_variables(tmp_path).items():
        monkeypatch.setenv(name, value)
    yield
    assert "Validation" not in capfd.readouterr().out


def check_runs(path: Path, *runs: list[np.ndarray]) -> None:
    program = package.load(path).compile("vulkan", fallback=False)
    for inputs in runs:
        for result, expected in zip(program(*inputs), oracle(path, *inputs), strict=True):
            atol = 1e-4 * np.abs(expected).max()
            np.testing.assert_allclose(result, expected, rtol=0, atol=atol, strict=True)


def check_later_calls(ferrule: Ferrule, model: Path, lengths: list[int]) -> None:
    counter = ferrule.path.with_name("count_gpu_calls")
    printed = subprocess.check_output([counter, model, *map(str, lengths)], text=True)
    pipelines, allocated = np.loadtxt(printed.splitlines(), int).T
    assert pipelines[0] > 0
    assert pipelines[1:].tolist() == [0] * (len(lengths) - 1)
    # Weights would take several times this much, and the tensors of a call take less.
    assert 0 < allocated[1:].max() < model.stat().st_size / 4


def test_each_length_gets_its_own_answer(encoder: Path) -> None:
    random = np.random.default_rng(0)
    runs = [[random.integers(-5, 40, (1, length))] for length in (16, 7, 1, 300, 2, 65, 16)]
    check_runs(encoder, *runs)


@pytest.mark.parametrize(
    "body",
    [
        "shape = Shape(x) top = ReduceMax<axes = [1]>(x) all = Expand(top, shape) y = Sub(all, x)",
        # No expression follows the root, so each shape gets a plan.
        """shape = Shape(x) real = Cast<to = 1>(shape) root = Sqrt(real) ends = Cast<to = 7>(root)
        starts = Constant<value_ints = [0, 0]>() part = Slice(x, starts, ends) y = Exp(part)""",
        # With the placeholders of 1, the slice is empty.
        """starts = Constant<value_ints = [0, 1]>() ends = Constant<value_ints = [99, 99]>()
        part = Slice(x, starts, ends) y = Exp(part)""",
    ],
)
def test_what_the_shapes_decide_is_no_fallback(body: str, tmp_path: Path) -> None:
    onnx.save(parse(f"g (float[A, B] x) => (float[C, D] y) {{ {body} }}"), tmp_path / "model.onnx")
    check_runs(tmp_path / "model.onnx", *([noise(*shape)] for shape in [(2, 5), (9, 17), (1, 4)]))


def test_attention_with_pytorchs_test_for_nan() -> None:
    model = parse("""
    g (float[1, N, 4] q, float[1, 4, N] k, float[1, N, 4] v, float[N, N] m) => (float[1, N, 4] y) {
      scores = MatMul(q, k) masked = Add(scores, m) shares = Softmax(masked) bad = IsNaN(shares)
      zero = Constant<value_float = 0.0>() kept = Where(bad, zero, shares) y = MatMul(kept, v)
    }""")
    values, mask = noise(1, 3, 4), np.zeros((3, 3), np.float32)
    values[0, 1, 2], mask[0], mask[1, 0] = np.inf, -np.inf, np.nan
    program = package.load(model.SerializeToString()).compile("vulkan", fallback=False)
    (result,) = program(noise(1, 3, 4, seed=1), noise(1, 4, 3, seed=2), values, mask)
    # Both rows get weights of zero, and zero times infinity is NaN.
    np.testing.assert_array_equal(result[0, :2], [[0, 0, np.nan, 0]] * 2)


def test_a_new_length_compiles_and_uploads_nothing(ferrule: Ferrule, encoder: Path) -> None:
    check_later_calls(ferrule, encoder, [16, 2, 3, 150, 7, 64, 65, 129])


def test_a_bad_index_names_its_operator_and_spoils_no_later_run(encoder: Path) -> None:
    program = package.load(encoder).compile("vulkan", fallback=False)
    good = np.arange(5)[None]
    before = program(good)[0]
    with pytest.raises(package.InvalidInputError, match=r"3 \(Gather\).*index.*4294967298"):
        program(np.array([[0, 1, (1 << 32) + 2, 3, 4]]))
    np.testing.assert_array_equal(program(good)[0], before)


def test_the_memory_limit_follows_the_length() -> None:
    model = parse("g (float[N] x) => (float y) { a = Sin(x) y = ReduceMax<keepdims = 0>(a) }")
    limited = package.load(model.SerializeToString()).compile(
        "vulkan", fallback=False, max_memory=6 << 20
    )
    limited(noise(8))
    with pytest.raises(package.Error, match="memory"):
        limited(noise(1 << 20))


@pytest.mark.full(target="gpu")
def test_60_lengths_of_minilm_create_no_pipeline(ferrule: Ferrule) -> None:
    lengths = np.random.default_rng(0).permutation(np.arange(2, 62)).tolist()
    check_later_calls(ferrule, find("minilm"), lengths)


@pytest.mark.full(target="gpu")
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("ppocr_rec", [(1, 3, 48, 64), (2, 3, 48, 104), (1, 3, 48, 88)]),
        ("ppocr_det", [(1, 3, 64, 96), (1, 3, 128, 32)]),
    ],
)
def test_pictures_of_several_sizes(name: str, shapes: list[tuple[int, ...]]) -> None:
    runs = ([printed_page(*shape[2:]).repeat(shape[0], 0)] for shape in shapes)
    check_runs(find(name), *runs)
