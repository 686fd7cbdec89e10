"""What wide graphs cost, limits on memory, and the processors that workers use."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import ferrule
from api import support
from formats.tflite.writer import ModelWriter
from harness import TIMEOUT_SECONDS, Ferrule


def wide_model(count: int, joined: bool) -> ferrule.Model:
    """`count` squares of x, as one Concat or as that many outputs."""
    names = [f"t{i}" for i in range(count)]
    nodes = [helper.make_node("Mul", ["x", "x"], [name]) for name in names]
    if joined:
        nodes.append(helper.make_node("Concat", names, ["y"], axis=0))
    ports = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in [("x", [2]), *((name, None) for name in (["y"] if joined else names))]
    ]
    graph = helper.make_graph(nodes, "wide", ports[:1], ports[1:])
    return ferrule.load(helper.make_model(graph).SerializeToString())


def least_time(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        gc.collect()
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return min(times)


X = np.array([2, 3], np.float32)
# Ten times the size costs a hundred times as much where the work is quadratic.
MOST_GROWTH = 35


def test_compiling_a_wide_graph_takes_linear_time() -> None:
    small, large = wide_model(2_000, joined=True), wide_model(20_000, joined=True)
    assert least_time(large.compile) < MOST_GROWTH * least_time(small.compile)
    assert large.compile()(X)[0].tolist() == [4, 9] * 20_000


def test_a_call_takes_time_linear_in_the_outputs() -> None:
    small, large = (wide_model(n, joined=False).compile(threads=1) for n in (2_000, 20_000))
    assert least_time(lambda: large(X)) < MOST_GROWTH * least_time(lambda: small(X))
    assert np.array_equal(large(X), [[4, 9]] * 20_000)


def test_signal_handlers_run_during_a_compile() -> None:
    """Python would also run the handler once the compile has ended, but then only once."""
    model, calls = wide_model(150_000, joined=True), []

    def handler(*_: object) -> None:
        calls.append(time.thread_time())
        if len(calls) == 2:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        start = time.thread_time()
        with pytest.raises(KeyboardInterrupt):
            model.compile()
        assert np.diff([start, *calls]).max() < 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_max_memory_counts_packed_weights() -> None:
    writer = ModelWriter()
    value = writer.input(np.float32, (1, 256))
    weights = writer.constant(np.eye(256, dtype=np.float32))
    for _ in range(8):
        value = writer.op("FULLY_CONNECTED", [value, weights, None])
    writer.output(value)
    model = ferrule.load(writer.to_bytes())
    # Each layer packs 256 KiB.
    with pytest.raises(ferrule.OverLimitError, match="limit on memory"):
        model.compile(max_memory=1 << 20)
    assert model.compile(max_memory=3 << 20)(np.ones((1, 256), np.float32))[0].sum() == 256


OUT_OF_MEMORY_SCRIPT = """
import resource, sys
import numpy as np, ferrule

program = ferrule.load(sys.stdin.buffer.read()).compile(threads=1)
large = np.zeros((50_000_000, 3), np.float32)
resized = program.resized({"x": large.shape})
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (100 << 20), resource.RLIM_INFINITY))
for call in (program, resized):  # The engine allocates first in one, and NumPy in the other.
    try:
        call(large)
    except MemoryError as error:
        print(isinstance(error, ferrule.Error) and error.code)
print(program(large[:2])[0].sum())
"""


def test_running_out_of_memory_is_an_error_of_both_kinds() -> None:
    command = [sys.executable, "-c", f"import sys; sys.path = {sys.path!r}{OUT_OF_MEMORY_SCRIPT}"]
    model = support.affine(free_rows=True)
    printed = subprocess.check_output(command, input=model, timeout=TIMEOUT_SECONDS)
    assert printed.split() == [b"out_of_memory", b"out_of_memory", b"-6.0"]


def test_workers_do_not_inherit_the_pinning_of_the_first_caller() -> None:
    processors = os.sched_getaffinity(0)
    model = ferrule.load(support.FLOAT_MODEL)
    if model.compile().threads < 2:
        pytest.skip("it needs two processors")
    program = model.compile(threads=2, shapes={model.inputs[0].name: (16, 28, 28, 1)})
    before, masks = set(os.listdir("/proc/self/task")), []  # noqa: PTH208

    def first_run() -> None:
        os.sched_setaffinity(0, {min(processors)})
        program(np.zeros((16, 28, 28, 1), np.float32))
        workers = set(os.listdir("/proc/self/task")) - before - {str(threading.get_native_id())}  # noqa: PTH208
        masks.extend(os.sched_getaffinity(int(worker)) for worker in workers)

    thread = threading.Thread(target=first_run)
    thread.start()
    thread.join()
    assert masks == [processors]


def test_the_default_threads_follow_the_quota_of_a_service(tmp_path: Path) -> None:
    """Made-up control groups are mounted over the real ones, for the one child process."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if len(os.sched_getaffinity(0)) < 2 or subprocess.call([*unshare, "true"]) != 0:
        pytest.skip("it needs two processors and mount namespaces")
    (group := tmp_path / "groups/system.slice/app.service").mkdir(parents=True)
    (group / "cpu.max").write_text("100000 100000\n")
    (tmp_path / "cgroup").write_text("0::/system.slice/app.service\n")
    mounts = (
        'mount --bind groups /sys/fs/cgroup && mount --bind cgroup /proc/$$/cgroup && exec "$@"'
    )
    bench = [Ferrule.locate().path, "bench", support.FLOAT_MODEL, "--runs", "1", "--json"]
    command = [*unshare, "sh", "-c", mounts, "sh", *bench]
    report = json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=TIMEOUT_SECONDS))
    assert [row["threads"] for row in report["results"]] == [1]
