"""Random operators: fresh in each run, and repeatable with a seed."""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule
from formats.onnx.models import load, noise, parse
from harness import Ferrule

NOISY = """
noisy (float[n] x, float scale) => (float[n] y) {
    drawn = RandomNormalLike (x)
    scaled = Mul (drawn, scale)
    y = Add (x, scaled)
}"""
COUNT = 200_000
ZEROS, ONE = np.zeros(COUNT, np.float32), np.array(1, np.float32)
# Kolmogorov's distance stays below this in 999 of 1000 samples of that size.
DISTANCE = 1.95 / math.sqrt(COUNT)


def distance_from_uniform(shares: np.ndarray) -> float:
    return np.abs(np.sort(shares) - np.arange(COUNT) / COUNT).max()


def test_no_noise_at_scale_zero() -> None:
    x = noise(50)
    np.testing.assert_array_equal(load(parse(NOISY)).compile()(x, ONE * 0)[0], x)


def test_noise_is_normal_and_independent() -> None:
    program = load(parse(NOISY)).compile(seed=1)
    first, second = (program(ZEROS, ONE)[0] for _ in range(2))
    shares = np.array([(1 + math.erf(value / math.sqrt(2))) / 2 for value in first])
    assert distance_from_uniform(shares) < DISTANCE
    for other in (second, np.roll(first, 1), np.roll(first, 2)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 4 / math.sqrt(COUNT)


def test_without_a_seed_no_run_repeats() -> None:
    model = load(parse(NOISY))
    programs = [model.compile(), model.compile()]
    callers = [*programs, *programs, programs[0].start(), programs[0].start()]
    assert len({call(ZEROS[:8], ONE)[0].tobytes() for call in callers}) == len(callers)


@pytest.mark.parametrize("options", [{"threads": 3}, {"backend": "reference"}, {"optimize": False}])
def test_a_seed_fixes_every_run(options: dict[str, object]) -> None:
    model = load(parse(NOISY))
    first, second, other = (
        model.compile(seed=5, threads=1),
        model.compile(seed=5, **options),
        model.compile(seed=6),
    )
    for length in (COUNT, 7, 7):
        (expected,) = first(ZEROS[:length], ONE)
        np.testing.assert_array_equal(second(ZEROS[:length], ONE)[0], expected)
        assert (other(ZEROS[:length], ONE)[0] != expected).mean() > 0.99


def test_a_seed_in_the_file_repeats_between_programs_and_not_between_runs() -> None:
    model = load(parse("g () => (float[9] y) { y = RandomUniform <shape = [9], seed = 2.0> () }"))
    runs = [
        [program()[0].tolist() for _ in range(2)] for program in (model.compile(), model.compile())
    ]
    assert runs[0] == runs[1]
    assert runs[0][0] != runs[0][1]


def test_equal_operators_and_turns_of_a_loop_draw_apart() -> None:
    text = """
    g (int64 turns) => (float[4] a, float[4] b, float[?, 4] all) {
        a = RandomUniform <shape = [4]> ()
        b = RandomUniform <shape = [4]> ()
        all = Loop (turns, "") <body = body (int64 i, bool go) => (bool on, float[4] drawn) {
            on = Identity (go)
            drawn = RandomUniform <shape = [4]> ()
        }>
    }"""
    drawn = np.vstack(load(parse(text)).compile(seed=0)(np.array(5)))
    assert len(np.unique(drawn)) == 7 * 4


@pytest.mark.parametrize(("name", "number"), [("float", 1), ("double", 11)])
def test_uniform_values_fill_their_range(name: str, number: int) -> None:
    text = f"""g () => ({name}[?] y) {{
        y = RandomUniform <shape = [{COUNT}], low = -1.0, high = 3.0, dtype = {number}> () }}"""
    (y,) = load(parse(text)).compile(seed=2)()
    assert y.min() >= -1
    assert y.max() <= 3
    assert distance_from_uniform((y + 1) / 4) < DISTANCE


def test_normal_values_take_their_mean_and_scale() -> None:
    text = f"g () => (y) {{ y = RandomNormal <shape = [{COUNT}], mean = 5.0, scale = 2.0> () }}"
    (y,) = load(parse(text)).compile(seed=3)()
    assert (y.mean(), y.std()) == pytest.approx((5, 2), abs=0.02)


def test_choices_follow_their_chances() -> None:
    text = f"""g (float[n, 3] p, float[1, 4] logits) => (float[n, 3] hits, int32[1, ?] picks) {{
        hits = Bernoulli (p)
        picks = Multinomial <sample_size = {COUNT}> (logits)
    }}"""
    logits = np.float32([[np.log(1), -np.inf, np.log(6), np.log(3)]]) + 50
    hits, picks = load(parse(text)).compile(seed=4)(
        ZEROS[:, None] + np.float32([0, 0.3, 1]), logits
    )
    assert hits.mean(0).tolist() == [0, pytest.approx(0.3, abs=0.005), 1]
    shares = np.bincount(picks[0]) / COUNT
    assert shares.tolist() == [
        pytest.approx(0.1, abs=0.005),
        0,
        *(pytest.approx(p, abs=0.005) for p in (0.6, 0.3)),
    ]


def test_both_sides_of_diff_draw_alike() -> None:
    model = load(parse(NOISY))
    assert ferrule.diff(model, [noise(100), ONE]).ok
    assert ferrule.diff(model, [noise(100), ONE], candidate=load(parse(NOISY))).ok
    louder = load(parse(NOISY.replace("RandomNormalLike", "RandomNormalLike <scale = 2.0>")))
    assert not ferrule.diff(model, [noise(100), ONE], candidate=louder).ok


def test_the_command_takes_a_seed(ferrule: Ferrule, tmp_path: Path) -> None:
    onnx.save(parse(NOISY), path := tmp_path / "noisy.onnx")
    flags = [("--seed", 1), ("--seed", 1), ("--seed", 2), (), ()]
    drawn = [ferrule.run(path, [ZEROS[:8], ONE], *given)[0].tobytes() for given in flags]
    assert drawn[0] == drawn[1]
    assert len(set(drawn)) == 4
