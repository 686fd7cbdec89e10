"""Threads, signals, pickles and other processes."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferrule
from api import support
from api.support import SLOW_INPUT, X
from harness import ROOT, TIMEOUT_SECONDS

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")

IMAGES = np.random.default_rng(0).integers(-128, 128, (8, 1, 28, 28, 1), np.int8)


def run_python(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"PYTHONPATH": str(Path(ferrule.__file__).parents[1])}
    return subprocess.run(
        [sys.executable, *arguments],
        env=environment,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )


@pytest.fixture(scope="module")
def expected() -> list[np.ndarray]:
    reference = ferrule.load(support.INT8_MODEL).compile("reference")
    results = [reference(image)[0] for image in IMAGES]
    assert len({result.tobytes() for result in results}) > 4
    return results


@pytest.fixture(scope="module")
def slow() -> ferrule.Program:
    return ferrule.load(support.slow()).compile("reference", threads=1)


@pytest.fixture
def ctrl_c() -> Iterator[threading.Timer]:
    """Once started, sends SIGINT from a Python thread, which needs the GIL to do so."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    yield timer
    timer.cancel()
    signal.signal(signal.SIGINT, previous)


def test_eight_threads_share_one_program(expected: list[np.ndarray]) -> None:
    program = ferrule.load(support.INT8_MODEL).compile(threads=2)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda i: program(IMAGES[i % 8])[0], range(400)))
    assert_array_equal(results, expected * 50)


@pytest.mark.parametrize(
    "work",
    [
        lambda program: program(SLOW_INPUT),
        lambda program: program.start(SLOW_INPUT).run_to(999),
        lambda program: ferrule.diff(program),
        lambda program: ferrule.bench(program),
        lambda _: ferrule.bench(support.INT8_MODEL, threads=1, runs=300_000),
        lambda _: ferrule.diff(support.INT8_MODEL, trials=5000),
    ],
    ids=["call", "run_to", "diff", "bench", "many runs", "many trials"],
)
def test_ctrl_c_stops_long_work(
    work: Callable[[ferrule.Program], object], slow: ferrule.Program, ctrl_c: threading.Timer
) -> None:
    before = time.thread_time()
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        work(slow)
    assert time.thread_time() - before < 2


def test_a_signal_handler_that_returns_lets_the_run_go_on(
    slow: ferrule.Program, ctrl_c: threading.Timer
) -> None:
    execution = slow.start(SLOW_INPUT)
    refusals = []

    def handler(*_: object) -> None:
        with pytest.raises(ferrule.InvalidArgumentError, match="is running") as raised:
            execution.output(0)
        refusals.append(raised.value)
        threading.Timer(0.2, execution.cancel).start()

    signal.signal(signal.SIGINT, handler)
    with pytest.raises(ferrule.CancelledError):
        ctrl_c.start()
        execution.run()
    assert len(refusals) == 1
    execution.run_to(1)
    assert_array_equal(execution.fetch(0), SLOW_INPUT)


def test_python_exits_while_daemon_threads_run() -> None:
    script = """
import sys, threading, time, numpy, ferrule
program = ferrule.load(sys.argv[1]).compile()
def serve():
    while True:
        program(numpy.zeros((1, 28, 28, 1), numpy.int8))
for _ in range(4):
    threading.Thread(target=serve, daemon=True).start()
time.sleep(0.1)
"""
    result = run_python("-c", script, support.INT8_MODEL)
    assert (result.returncode, result.stderr) == (0, "")


def negate(inputs: list[np.ndarray], _: bytes) -> list[np.ndarray]:
    return [-inputs[0]]


def test_a_pickle_needs_no_file_and_keeps_the_options(tmp_path: Path) -> None:
    path = tmp_path / "model.tflite"
    path.write_bytes(support.with_custom_operator())
    model = ferrule.load(path, custom_operators={"Mine": negate})
    pickled = pickle.dumps(model.compile("reference", threads=1).resized({"t0": (3, 2)}))
    path.unlink()
    program = pickle.loads(pickled)
    assert (program.backend, program.threads) == ("reference", 1)
    assert_array_equal(program(X.T)[0], 1 - X.T)


def test_a_program_that_has_run_survives_fork(expected: list[np.ndarray]) -> None:
    programs = [ferrule.load(support.INT8_MODEL).compile(threads=2)]
    programs[0](IMAGES[0])

    def child() -> None:
        assert_array_equal([programs[0](image)[0] for image in IMAGES], expected)
        programs.clear()  # Its threads are not here to be joined.

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(TIMEOUT_SECONDS)
    assert process.exitcode == 0
    assert_array_equal(programs[0](IMAGES[1])[0], expected[1])


def test_results_and_errors_cross_processes(expected: list[np.ndarray]) -> None:
    program = ferrule.load(support.INT8_MODEL).compile(threads=1)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_array_equal([scores for (scores,) in pool.map(program, IMAGES)], expected)
        with pytest.raises(ferrule.InvalidInputError) as raised:
            pool.apply(program, [X])
    assert raised.value.tensor == program.inputs[0].name


def test_the_dask_example() -> None:
    paths = sorted(support.EXAMPLE.glob("images/*.png"))
    result = run_python(ROOT / "examples/dask_classify.py", *paths)
    assert result.returncode == 0, result.stderr
    expected = [f"{path}: {path.stem.replace('_', ' ')}".lower() for path in paths]
    assert result.stdout.lower().splitlines() == expected
