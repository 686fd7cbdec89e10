"""Time Ferrule beside LiteRT with XNNPACK, ONNX Runtime and OpenVINO."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks import stream_report, tables
from benchmarks.measure import Settings, measure, take_turns
from benchmarks.models import Case, Model, find_models, prepare_case, save_arrays
from benchmarks.results import FERRULE, Ceilings, Results, Timing
from benchmarks.runtimes import ROOT, FerruleRuntime, RunError, make_onnx_twins, onnx_twin
from benchmarks.streams import STREAMS
from benchmarks.worker import PEERS, to_onnx_form


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def processor_name() -> str:
    match = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def measure_ceilings(ferrule: Path) -> Ceilings | None:
    program = ferrule.with_name("ferrule_ceilings")
    if not program.exists():
        note(f"No shares of the ceilings: {program} is missing. `make build-tests` builds it.")
        return None
    found = json.loads(subprocess.check_output([program]))
    return Ceilings(found["float_gflops"], found["int8_gops"], found["memory_gb_per_s"])


def prepare_cases(args: argparse.Namespace) -> list[Case]:
    cases = []
    for place in args.places:
        if not place.exists():
            sys.exit(f"{place} does not exist")
        for model in find_models(place):
            if args.models and not any(re.search(part, model.name) for part in args.models):
                continue
            try:
                cases.append(prepare_case(model, args.cache.resolve()))
            except (RuntimeError, ValueError) as error:
                note(f"Left out {model.name!r}: its reference says {str(error)!r}")
    if not cases:
        sys.exit("There is no .tflite or .onnx model to time")
    return cases


def run(args: argparse.Namespace) -> None:
    versions = {
        FERRULE: subprocess.check_output([args.ferrule, "--version"], text=True).split()[-1]
    }
    versions |= {peer: version(PEERS[peer].package) for peer in args.peers}
    cases = prepare_cases(args)
    if "onnxruntime" in args.peers:
        make_onnx_twins(cases, args.converter)
    settings = Settings(args.ferrule, args.isa, args.peers, args.threads, args.rounds, args.seconds)
    ceilings = measure_ceilings(args.ferrule)
    results = Results(processor_name(), versions, args.threads, args.rounds, args.seconds, ceilings)
    for number, case in enumerate(cases, start=1):
        note(f"[{number}/{len(cases)}] {tables.escape(case.model.name)}")
        results.models.append(measure(case, settings))
        if args.json:
            results.save(args.json)
    print(tables.report(results))


def twin_with_same_inputs(case: Case) -> Model:
    """On some processors the time depends on the values, so other inputs would skew the ratio."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(onnx_twin(case), providers=["CPUExecutionProvider"])
    changes = session.get_modelmeta().custom_metadata_map
    pairs = zip(session.get_inputs(), case.input_files, strict=True)
    folder = case.folder / "twin"
    folder.mkdir(exist_ok=True)
    save_arrays(folder, "input", [to_onnx_form(np.load(f), changes.get(t.name)) for t, f in pairs])
    return Model(Path(shutil.copy(onnx_twin(case), folder)))


def twins(args: argparse.Namespace) -> None:
    cases = [c for c in prepare_cases(args) if c.model.group == "core" and not c.is_quantized]
    make_onnx_twins(cases, args.converter)
    settings = Settings(args.ferrule, args.isa, [], args.threads, args.rounds, args.seconds)
    rows = []
    for case in cases:
        twin = prepare_case(twin_with_same_inputs(case), args.cache.resolve())
        pairs = [(Timing(FERRULE, n), Timing(FERRULE, n)) for n in args.threads]
        take_turns([e for pair in pairs for e in zip((case, twin), pair, strict=True)], settings)
        cells = (a.failure or b.failure or f"{b.ms / a.ms:.2f}" for a, b in pairs)
        rows.append([tables.escape(cell) for cell in (case.model.name, *cells)])
    print(tables.table([".onnx time over .tflite", *map(tables.threads_title, args.threads)], rows))


def steps(args: argparse.Namespace) -> None:
    cases = prepare_cases(args)
    ceilings = measure_ceilings(args.ferrule) or sys.exit(1)
    print(tables.ceilings_sentence(ceilings))
    for case in cases:
        for threads in args.threads:
            row = FerruleRuntime(args.ferrule, case, threads, args.isa).bench("--profile")
            title = f"{tables.escape(case.model.name)} at {tables.threads_title(threads)}"
            print(f"\n## {title}: {tables.number(row['median_ms'])} ms\n")
            print(tables.step_table(row["steps"], case.is_quantized, threads, ceilings))


def streams(args: argparse.Namespace) -> None:
    setup = stream_report.Setup(args.folder, args.package, args.rounds)
    print(stream_report.report(args.streams, args.threads, setup))


def report(args: argparse.Namespace) -> None:
    print(tables.report(Results.load(args.results)))


def chart(args: argparse.Namespace) -> None:
    from benchmarks.chart import draw  # Only this command needs Matplotlib.

    draw(Results.load(args.results).only("core"), args.output)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def model_options() -> argparse.ArgumentParser:
    binary = os.environ.get("FERRULE_BIN") or ROOT / "build/release/bin/ferrule"
    cache = os.environ.get("FERRULE_BENCHMARK_CACHE") or ROOT / "build/benchmark-cache"
    parser = argparse.ArgumentParser(add_help=False)
    add = parser.add_argument
    add("places", type=Path, nargs="+", metavar="PATH", help="model files, or folders of them")
    add("--models", nargs="+", metavar="REGEX", help="only the models whose names match")
    add("--threads", type=positive, nargs="+", default=[1, 2], metavar="N", help="default: 1 2")
    add("--isa", default="", help="the instruction set for Ferrule; the peers choose their own")
    add("--ferrule", type=Path, default=binary, help="default: $FERRULE_BIN, or the release build")
    add("--cache", type=Path, default=cache, help="keeps reference outputs and ONNX conversions")
    return parser


def timing_options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    add = parser.add_argument
    add("--rounds", type=positive, default=41, help="turns for each runtime; default: 41")
    add("--seconds", type=float, default=0.01, help="length of a turn; default: 0.01")
    converter = ROOT / "build/venv/tensorflow/bin/python"
    add("--converter", type=Path, default=converter, help="a Python that has tf2onnx")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(required=True)

    timed = [model_options(), timing_options()]
    command = commands.add_parser("run", parents=timed, help="time every runtime")
    command.set_defaults(action=run)
    add = command.add_argument
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    add("--json", type=Path, metavar="FILE", help="save the results, for `report` and `chart`")

    help_text = "time Ferrule on float .tflite files and on their conversions to ONNX"
    commands.add_parser("twins", parents=timed, help=help_text).set_defaults(action=twins)

    help_text = "show each of Ferrule's steps against the machine's ceilings"
    command = commands.add_parser("steps", parents=[model_options()], help=help_text)
    command.set_defaults(action=steps)

    command = commands.add_parser("streams", help="time calls that each have a new length")
    command.set_defaults(action=streams)
    add = command.add_argument
    add("folder", type=Path, help="what `make stream-models` fills")
    add("--streams", nargs="+", choices=STREAMS, default=list(STREAMS), help="default: all")
    add("--threads", type=positive, nargs="+", default=[1, 2], metavar="N", help="default: 1 2")
    add("--rounds", type=positive, default=5, help="processes for each runtime; default: 5")
    package = ROOT / "build/release/python"
    add("--package", type=Path, default=package, help="the folder that holds Ferrule's package")

    command = commands.add_parser("report", help="print saved results as Markdown")
    command.set_defaults(action=report)
    command.add_argument("results", type=Path)

    command = commands.add_parser("chart", help="draw saved results")
    command.set_defaults(action=chart)
    command.add_argument("results", type=Path)
    command.add_argument("output", type=Path, help="an .svg or .png file")
    return parser.parse_args()


if __name__ == "__main__":
    arguments = parse_arguments()
    try:
        arguments.action(arguments)
    except (OSError, RunError, subprocess.CalledProcessError) as failure:
        sys.exit(str(failure))
