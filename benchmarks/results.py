"""What one benchmark measured, as it is saved in JSON."""

import dataclasses
import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

FERRULE = "ferrule"
LITERT = "litert"
ONNXRUNTIME = "onnxruntime"
TITLES = {
    FERRULE: "Ferrule",
    LITERT: "LiteRT",
    ONNXRUNTIME: "ONNX Runtime",
    "openvino": "OpenVINO",
}

# Core models are plain convolutional and dense .tflite files, and are timed on every peer. Extended
# ones have state, control flow or rarer types, and meet only LiteRT; .onnx files only ONNX Runtime.
Group = Literal["core", "extended", "onnx", "onnx transformer"]


def peers_of(group: Group, chosen: list[str]) -> list[str]:
    own = LITERT if group == "extended" else ONNXRUNTIME
    return [peer for peer in chosen if group == "core" or peer == own]


@dataclass
class Ceilings:
    """What one core can do at best, from `ferrule_ceilings`."""

    float_gflops: float
    int8_gops: float
    memory_gb_per_s: float

    def compute_share(self, macs: int, quantized: bool, ms: float, threads: int) -> float:
        ceiling = self.int8_gops if quantized else self.float_gflops
        return 2 * macs / (ms * 1e6) / (ceiling * threads)

    def memory_share(self, size: int, ms: float) -> float:
        return size / (ms * 1e6) / self.memory_gb_per_s


@dataclass
class Timing:
    """One runtime on one model, at one thread count."""

    runtime: str
    threads: int
    round_ms: list[float] = field(default_factory=list)  # The median of each round.
    startup_ms: float = 0.0  # Load, compile and first run.
    memory_bytes: int = 0  # Peak, above the idle process.
    mismatch: str | None = None  # How the outputs differ from the reference's.
    failure: str | None = None  # Why it did not run.

    @property
    def ms(self) -> float:
        return statistics.median(self.round_ms)


@dataclass
class ModelResult:
    name: str
    quantized: bool
    timings: list[Timing] = field(default_factory=list)
    # As Ferrule counts them, and zero if it cannot run the model.
    macs: int = 0
    weight_bytes: int = 0
    arena_bytes: int = 0
    live_bytes: int = 0
    group: Group = "core"

    def timing(self, runtime: str, threads: int) -> Timing | None:
        """None unless that runtime was asked to run the model, and did."""
        ran = {(t.runtime, t.threads): t for t in self.timings if not t.failure}
        return ran.get((runtime, threads))

    def ratio(self, peers: list[str], threads: int) -> float | None:
        """The time of the fastest of `peers` over Ferrule's: above 1 where Ferrule is faster."""
        ours = self.timing(FERRULE, threads)
        theirs = [timing.ms for peer in peers if (timing := self.timing(peer, threads))]
        return min(theirs) / ours.ms if ours and theirs else None

    def thread_gain(self, runtime: str) -> float | None:
        one, two = self.timing(runtime, 1), self.timing(runtime, 2)
        return one.ms / two.ms if one and two else None


@dataclass
class Results:
    processor: str
    versions: dict[str, str]  # By runtime.
    threads: list[int]
    rounds: int
    seconds: float
    ceilings: Ceilings | None
    models: list[ModelResult] = field(default_factory=list)

    @property
    def peers(self) -> list[str]:
        return [runtime for runtime in self.versions if runtime != FERRULE]

    def only(self, *groups: Group) -> "Results":
        """The models of some groups, which have the same peers."""
        runtimes = [FERRULE, *peers_of(groups[0], self.peers)]
        return dataclasses.replace(
            self,
            versions={runtime: self.versions[runtime] for runtime in runtimes},
            models=[model for model in self.models if model.group in groups],
        )

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(dataclasses.asdict(self), indent=1) + "\n")
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Results":
        data = json.loads(path.read_text())
        for model in data["models"]:
            model["timings"] = [Timing(**timing) for timing in model["timings"]]
        data["models"] = [ModelResult(**model) for model in data["models"]]
        data["ceilings"] = data["ceilings"] and Ceilings(**data["ceilings"])
        return cls(**data)
