"""Single layers against ONNX Runtime, each at two shapes, and the kernels that they land on."""

import numpy as np
import pytest

import ferrule
from formats.onnx.layer_cases import GENERATORS, Dice, Layer
from formats.onnx.models import assert_same, check, load, noise, oracle, parse

EVERYDAY_SEEDS = range(40)


def check_seeds(name: str, seeds: range) -> None:
    for seed in seeds:
        layer = GENERATORS[name](Dice(seed))
        try:
            check(layer.model(), *([noise(*shape, seed=seed)] for shape in layer.shapes))
        except Exception as error:
            error.add_note(f"seed {seed}: {layer.type} {layer.shapes} {layer.attributes}")
            raise


@pytest.mark.parametrize("name", GENERATORS)
def test_random_layers(name: str) -> None:
    check_seeds(name, EVERYDAY_SEEDS)


@pytest.mark.full(target="onnx")
@pytest.mark.parametrize("name", GENERATORS)
def test_many_random_layers(name: str) -> None:
    check_seeds(name, range(len(EVERYDAY_SEEDS), 400))


@pytest.mark.parametrize("name", GENERATORS)
def test_diff_finds_no_fault(name: str) -> None:
    for seed in range(8):
        layer = GENERATORS[name](Dice(seed))
        layer.shapes = layer.shapes[:1]
        inputs = [noise(*layer.shapes[0], seed=seed)]
        report = ferrule.diff(load(layer.model()), inputs)
        assert report.ok, f"seed {seed}: {report}"


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_dilated_same_convolution_keeps_its_length(auto_pad: str, backend: str) -> None:
    """Kernel 3 with dilation 2 spans 5 values, so each end is padded with 2."""
    taps = np.float32([1, 10, 100])
    attributes = {"auto_pad": auto_pad, "dilations": [2]}
    layer = Layer("Conv", [[1, 1, 22], [1, 1, 5]], [taps.reshape(1, 1, 3)], attributes)
    signal = np.arange(1, 23, dtype=np.float32)
    padded = np.pad(signal, 2)
    (result,) = load(layer.model()).compile(backend=backend)(signal.reshape(1, 1, 22))
    assert result.shape == (1, 1, 22)
    np.testing.assert_array_equal(result[0, 0], padded[:-4] + 10 * padded[2:-2] + 100 * padded[4:])


@pytest.mark.parametrize(
    "layer",
    [
        Layer("Conv", [[1, 4, 9]], [noise(4, 1, 3)], {"group": 4, "pads": [2, 0]}),
        Layer("Conv", [[1, 4, 9, 9]], [noise(6, 2, 2, 2)], {"group": 2, "auto_pad": "SAME_LOWER"}),
        Layer("ConvTranspose", [[1, 4, 5, 5]], [noise(4, 3, 2, 2)], {"strides": [2, 2]}),
        Layer("MaxPool", [[1, 4, 8, 8]], [], {"kernel_shape": [3, 3], "ceil_mode": 1}),
        Layer("Resize", [[1, 4, 5, 5]], [None, np.float32([1, 1, 2, 2])]),
        Layer("Resize", [[1, 4, 5, 5]], [None, None, np.int64([1, 4, 7, 9])], {"mode": "linear"}),
        Layer("MatMul", [[2, 5, 8]], [noise(8, 3)]),
        Layer("LSTM", [[5, 1, 3]], [noise(1, 8, 3), noise(1, 8, 2)], {"hidden_size": 2}),
    ],
    ids=lambda layer: layer.type,
)
def test_common_layers_have_fast_kernels(layer: Layer) -> None:
    assert not load(layer.model()).compile().fallback_ops


@pytest.mark.parametrize("length", [3, 7, 12, 400, 1009])
@pytest.mark.parametrize("inverse", [0, 1])
def test_transforms_of_any_length_match_numpy(length: int, inverse: int) -> None:
    signal = noise(2, 500, 2)
    layer = Layer("DFT", [signal.shape], [np.array(length)], {"inverse": inverse}, opset=17)
    (result,) = load(layer.model()).compile()(signal)
    values = signal.astype(np.float64) @ [1, 1j]
    expected = (np.fft.ifft if inverse else np.fft.fft)(values, length)
    np.testing.assert_allclose(result @ [1, 1j], expected, rtol=2e-7)


def test_fused_embeddings() -> None:
    shapes = {"words": (9, 8), "places": (6, 8), "kinds": (2, 8), "scale": (8,), "bias": (8,)}
    model = parse(
        """
        embed (int32[n, t] ids, int32[n, t] kind, int32[n, t] mask)
                => (float[n, t, 8] y, int32[n] lengths) {
            y, lengths = com.microsoft.EmbedLayerNormalization
                (ids, kind, words, places, kinds, scale, bias, mask)
        }""",
        weights={name: noise(*shape, seed=i) for i, (name, shape) in enumerate(shapes.items())},
    )
    ids = np.int32([[3, 8, 0, 1], [5, 2, 0, 0]])
    check(model, [ids, ids % 2, np.int32([[1, 1, 1, 1], [1, 1, 0, 0]])])


def test_resize_to_a_computed_size_has_a_fast_kernel() -> None:
    """PyTorch joins the input's batch and channels to the new height and width."""
    model = parse(
        """
        resize (float[n, 3, h, w] x, float[n, 1, a, b] other) => (float[n, 3, a, b] y) {
            kept = Shape <end = 2> (x)
            new = Shape <start = 2> (other)
            sizes = Concat <axis = 0> (kept, new)
            y = Resize <mode = "linear"> (x, "", "", sizes)
        }"""
    )
    inputs = [noise(2, 3, 4, 5), noise(2, 1, 9, 7)]
    assert_same(load(model).compile()(*inputs), oracle(model, *inputs))
    assert not load(model).compile().fallback_ops


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (Layer("Conv", [[1, 4, 5, 5]], [noise(2, 3, 1, 1)]), "4 channels"),
        (Layer("Conv", [[1, 1, 5]], [noise(1, 1, 2)], {"strides": [0]}), "strides is 0"),
        (Layer("Conv", [[1, 1, 5]], [noise(1, 1, 2)], {"pads": [1, 1, 1, 1]}), "2 pads for 1"),
        (Layer("Conv", [[1, 1, 5, 5]], [noise(1, 1, 1, 1)], {"pads": [1 << 20] * 4}), "limit"),
        (Layer("MaxPool", [[1, 1, 2, 2]], [], {"kernel_shape": [3, 3]}), "window spans"),
        (Layer("Resize", [[1, 1, 2, 2]], [None, np.float32([1, 1, -1, 2])]), "scaled by -1"),
        (Layer("Einsum", [[2, 2]], [], {"equation": "ijk->i"}), "does not fit"),
        (Layer("MatMul", [[2, 3]], [noise(4, 2)]), "rows of 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.type,
)
def test_impossible_layers_are_refused(layer: Layer, message: str) -> None:
    with pytest.raises(ferrule.Error, match=message):
        load(layer.model())


def test_a_tiny_scale_is_not_folded_into_weights_that_it_would_wipe_out() -> None:
    weights = {"w": np.float32([[1e-10]]), "s": np.float32([1e-36])}
    text = "g (float[1, 1] x) => (float[1, 1] y) { p = MatMul (x, w)  y = Mul (p, s) }"
    (result,) = load(parse(text, weights=weights)).compile()(np.float32([[1e36]]))
    np.testing.assert_allclose(result, 1e-10, rtol=1e-6)
