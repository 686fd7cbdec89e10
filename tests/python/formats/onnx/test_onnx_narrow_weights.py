"""Dynamically quantized layers whose weights are mostly small, as trained ones are.

Without VNNI, x86 sums such weights in 16 bits, and must set aside what would overflow there.
"""

import numpy as np
import pytest

from formats.onnx.models import load, parse

LAYER = """
layer (float[n, c, 1, w] x) => (float[n, o, 1, v] y) {
    q, x_scale, x_zero = DynamicQuantizeLinear (x)
    sums = ConvInteger <dilations = [1, DILATION]> (q, filter, x_zero, filter_zero)
    real = Cast <to = 1> (sums)
    scale = Mul (x_scale, filter_scale)
    y = Mul (real, scale)
}"""


@pytest.mark.parametrize("seed", range(24))
def test_sums_are_exact(isas: list[str], seed: int) -> None:
    rng = np.random.default_rng(seed)
    channels, outputs = rng.integers(1, 150), rng.integers(1, 90)
    taps, dilation, width = rng.choice([1, 3]), rng.choice([1, 2]), rng.choice([1, 2, 3, 5, 80])
    zero = int(rng.choice([128, 3, 250]))
    stored = zero + rng.normal(0, rng.choice([3, 10, 20, 30]), (outputs, channels, 1, taps))
    is_outlier = rng.random(stored.shape) < 0.002
    stored[is_outlier] = rng.choice([0, 255], is_outlier.sum())
    stored[0, :8] = 255
    stored = stored.clip(0, 255).astype(np.uint8)
    centred = stored[:, :, 0].astype(np.int64) - zero
    # With a range of 0 to 255 the input is its own quantization. Its first window drives the
    # sums of one channel as far as they go.
    x = rng.choice([0, 255, 255, 77], (channels, width + (taps - 1) * dilation))
    x[:, : taps * dilation : dilation] = 255 * (centred[-1] > 0)
    x[0, 0] = 255
    expected = sum(centred[:, :, t] @ x[:, t * dilation :][:, :width] for t in range(taps))

    weights = {
        "filter": stored,
        "filter_zero": np.array(zero, np.uint8),
        "filter_scale": np.array(1, np.float32),
    }
    model = load(parse(LAYER.replace("DILATION", str(dilation)), weights=weights))
    image = x[None, :, None].astype(np.float32)
    for isa in isas:
        program = model.compile(isa=isa, threads=1, fallback=False, shapes={"x": image.shape})
        (y,) = program(image)
        np.testing.assert_array_equal(y[0, :, 0], expected.astype(np.float32), isa)
