"""A table of narrow numbers is widened by the row, against ONNX Runtime."""

import numpy as np
import pytest

from formats.onnx.models import check, load, noise, parse

ROWS, WIDTH = 2000, 64
BYTES = np.random.default_rng(0).integers(0, 256, (ROWS, WIDTH), np.uint8)


def quantized(count: int, axis: int) -> tuple[str, dict[str, np.ndarray]]:
    scales, zeros = np.abs(noise(count)) / 50 + 0.001, BYTES.ravel()[:count]
    weights = {"table": BYTES, "scale": scales.squeeze(), "zero": zeros.squeeze()}
    return f"DequantizeLinear<axis = {axis}>(table, scale, zero)", weights


TABLES = {
    "one scale": quantized(1, 0),
    "a scale for each row": quantized(ROWS, 0),
    "a scale for each column": quantized(WIDTH, 1),
    "float16": ("Cast<to = 1>(table)", {"table": noise(ROWS, WIDTH).astype(np.float16)}),
}


@pytest.mark.parametrize(("widening", "weights"), TABLES.values(), ids=TABLES)
def test_only_the_rows_that_are_read_are_widened(
    widening: str, weights: dict[str, np.ndarray]
) -> None:
    text = f"""g (int64[B, N] ids) => (float[B, N, 64] y) {{
        wide = {widening}  y = Gather(wide, ids) }}"""
    model = parse(text, weights=weights)
    check(model, [np.array([[0, -1, 7]])], [np.array([[1999], [3]])], [np.array([[5]])])
    program = load(model).compile()
    assert program.weight_bytes < 1.2 * weights["table"].nbytes

    execution = program.start(np.array([[3]]))
    (row,) = execution.run()
    assert np.array_equal(execution.fetch("wide")[3], row[0, 0])
    execution.run_to(1)
    execution.feed("wide", np.ones((ROWS, WIDTH), np.float32))
    assert np.all(execution.run_from(1)[0] == 1)
