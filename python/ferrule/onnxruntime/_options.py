"""The options of sessions and of runs.

Most only tune ONNX Runtime's own optimiser and allocator, and are kept without effect. Those that
would change results are refused.
"""

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NoReturn

import ferrule
from ferrule.onnxruntime import _errors


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _refuse(what: str, instead: str) -> NoReturn:
    raise _errors.NotImplemented(f"Ferrule cannot {what}; {instead}")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no entry {key!r}")
    return entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    """The threads of one run; 0 for all processors that affinity and quota allow."""
    optimized_model_filepath: str = ""
    """Gets a copy of the model, since Ferrule needs no optimised file."""
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _dimensions: dict[str, int] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, dimension: int) -> None:
        self._dimensions[name] = dimension

    def add_free_dimension_override_by_denotation(self, denotation: str, dimension: int) -> None:
        """Without effect: the axis takes any dimension."""

    def has_providers(self) -> bool:
        return False

    def add_initializer(self, *_: object) -> NoReturn:
        _refuse("replace a weight through the options", "make it an input of the model")

    add_external_initializers = add_initializer
    add_external_initializers_from_files_in_memory = add_initializer

    def register_custom_ops_library(self, *_: object) -> NoReturn:
        _refuse("load ONNX Runtime's operator libraries", "ferrule.load takes custom operators")


class RunOptions:
    __slots__ = (
        "_entries",
        "_running",
        "_terminate",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._running: set[ferrule.Execution] = set()
        self._terminate = False

    @property
    def terminate(self) -> bool:
        """While it is set, runs with these options fail, even those that are under way."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = bool(value)
        for execution in list(self._running) if value else []:
            execution.cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, *_: object) -> NoReturn:
        _refuse("apply an adapter", "give its weights as inputs")

    @contextmanager
    def _watching(self, execution: ferrule.Execution) -> Iterator[None]:
        self._running.add(execution)
        try:
            if self._terminate:
                execution.cancel()
            yield
        finally:
            self._running.discard(execution)
