"""As in Paddle's predictor, an input takes other dimensions than the file declares."""

from pathlib import Path

import numpy as np
import pytest

import ferrule as package
from formats.paddle.cases import CASES, SHAPES, build, sample
from formats.paddle.support import assert_close, both_forms
from formats.paddle.writer import Setting, Variable, Writer
from harness import Ferrule

FILTER = sample(4, 3, 1, 1)


def classifier(is_json: bool, cells: int = 1) -> Writer:
    """Declared like the classifier of text directions that PaddleOCR uses at 48x192."""
    m = Writer(is_json)
    features = m.op("conv2d", {"Input": m.input((-1, 3, 32, 100)), "Filter": FILTER}, {}, "Output")
    adaptive = {"pooling_type": "avg", "adaptive": True}
    m.outputs = [m.op("pool2d", {"X": features, "ksize": Setting([cells, cells])}, adaptive)]
    return m


def classify(image: np.ndarray, cells: int = 1) -> np.ndarray:
    features = np.einsum("nchw,mc->nmhw", image.astype(np.float64), FILTER[..., 0, 0])
    count, channels, height, _ = features.shape
    return features.reshape(count, channels, cells, height // cells, cells, -1).mean((3, 5))


@pytest.mark.parametrize("key", CASES, ids=lambda key: key[0] + "-json" * key[1])
def test_operators_at_a_size_that_is_not_declared(tmp_path: Path, key: tuple[str, bool]) -> None:
    path = build(key, sample(*SHAPES[0]), SHAPES[0])[0].save(tmp_path)
    program = package.load(path).compile()
    for shape in SHAPES:
        assert_close(program(sample(*shape)), build(key, sample(*shape))[1], 1e-5)


@both_forms
def test_every_front_end_takes_another_size(
    ferrule: Ferrule, tmp_path: Path, is_json: bool
) -> None:
    path, image = classifier(is_json).save(tmp_path), sample(2, 3, 48, 192)
    expected, model = [classify(image)], package.load(path)
    assert model.inputs[0].shape_signature == (-1, 3, 32, 100)
    assert model.compile().inputs[0].shape == (1, 3, 32, 100)
    assert_close(model.compile()(image), expected, 1e-4)
    assert_close(model.compile(shapes={"x": image.shape})(image), expected, 1e-4)
    assert_close(model.compile().start(image).run_from(0), expected, 1e-4)
    assert_close(ferrule.run(path, [image]), expected, 1e-4)
    assert package.diff(model, [image]).ok


def test_an_adaptive_pool_has_a_fast_kernel_where_its_windows_are_equal(tmp_path: Path) -> None:
    model = package.load(classifier(is_json=False, cells=4).save(tmp_path))
    for shape in ((1, 3, 32, 100), (1, 3, 48, 192)):
        program = model.compile(shapes={"x": shape})
        assert not program.fallback_ops
        assert_close(program(sample(*shape)), [classify(sample(*shape), 4)], 1e-4)


def test_channels_that_the_filter_does_not_take_are_refused(tmp_path: Path) -> None:
    program = package.load(classifier(is_json=False).save(tmp_path)).compile()
    with pytest.raises(package.InvalidInputError, match="6 channels"):
        program(sample(1, 6, 32, 100))


@pytest.mark.parametrize("axes", [[], [1, 2]], ids=str)
def test_squeeze_drops_the_axes_that_are_declared_as_1(tmp_path: Path, axes: list[int]) -> None:
    m = Writer()
    m.outputs = [m.op("squeeze2", {"X": m.input((2, 1, 3))}, {"axes": axes})]
    x = sample(4, 1, 5)
    assert_close(package.load(m.save(tmp_path)).compile()(x), [x[:, 0]], 0)


def test_an_input_that_is_a_list_keeps_its_length(tmp_path: Path) -> None:
    m = Writer()
    x, shape = m.input((6,)), m.input((2,), "int32", "shape")
    m.outputs = [m.op("reshape2", {"X": x, "Shape": shape}, {}, {"Out": Variable("y")})]
    program = package.load(m.save(tmp_path)).compile()
    assert_close(program(sample(8), np.int32([2, 4])), [sample(8).reshape(2, 4)], 0)
    with pytest.raises(package.InvalidInputError):
        program(sample(8), np.int32([2, 4, 1]))
