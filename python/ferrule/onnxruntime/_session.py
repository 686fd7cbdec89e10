"""InferenceSession, on a Program."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import ferrule
from ferrule.onnxruntime import _errors
from ferrule.onnxruntime._binding import IOBinding, OrtValue
from ferrule.onnxruntime._options import RunOptions, SessionOptions
from ferrule.onnxruntime._providers import CPU, ProviderOptions, Providers, check_providers
from ferrule.onnxruntime._types import ModelMetadata, NodeArg, describe, describe_model

_seed: int | None = None


def set_seed(seed: int) -> None:
    """Make the random operators of the sessions that are created from now on repeatable."""
    global _seed
    _seed = seed


def _as_input(value: object, spec: ferrule.TensorSpec) -> object:
    """A list of numbers takes the input's type, and an array of one number may be a scalar."""
    if isinstance(value, OrtValue):
        value = value._value
    kind, dtype = (spec.type.kind, spec.type.dtype) if spec.type else ("tensor", spec.dtype)
    if kind in ("sequence", "optional_sequence") or (value is None and kind != "tensor"):
        return value
    if isinstance(value, list):
        value = np.array(value, dtype)
    if value is None:
        raise _errors.Fail(f"the input {spec.name!r} is None")
    if isinstance(value, np.ndarray) and value.size == 1 and spec.type and spec.type.shape == ():
        return value.reshape(())
    return value


class InferenceSession:
    """Runs a model. Any number of threads may call `run` at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **_: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be SessionOptions, and is {sess_options!r}")
        is_bytes = isinstance(path_or_bytes, bytes)
        self._model_path = None if is_bytes else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if is_bytes else None
        self._sess_options = options = sess_options or SessionOptions()
        check_providers(providers, provider_options)
        try:
            model = ferrule.load(path_or_bytes)
            self._program = model.compile(threads=max(options.intra_op_num_threads, 0), seed=_seed)
        except ferrule.Error as error:
            raise _errors.from_loading(error) from error
        self._inputs_meta, self._outputs_meta, self._overridable_initializers = (
            [describe(spec, options._dimensions) for spec in specs]
            for specs in (model.inputs, model.outputs, model.default_inputs)
        )
        self._providers = [CPU]
        self._input_names = [spec.name for spec in model.inputs]
        self._scalars = [i for i, spec in enumerate(model.inputs) if not spec.shape]
        self._output_positions = {spec.name: i for i, spec in enumerate(model.outputs)}
        # For runs that can be terminated.
        self._idle: defaultdict[ferrule.Program, list[ferrule.Execution]] = defaultdict(list)
        if options.optimized_model_filepath:
            content = (
                path_or_bytes
                if isinstance(path_or_bytes, bytes)
                else Path(path_or_bytes).read_bytes()
            )
            _save_copy(content, Path(options.optimized_model_filepath))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Return the named outputs, or with no names all of them."""
        positions = self._positions_of(output_names) if output_names else None
        try:
            program, inputs = self._program, [input_feed.get(name) for name in self._input_names]
            if len(inputs) != len(input_feed) or not self._are_plain(inputs):
                program, inputs = self._resolve(input_feed)
            outputs = (
                program(*inputs)
                if run_options is None
                else self._run_watched(program, inputs, run_options)
            )
        except ferrule.Error as error:
            raise _errors.from_running(error) from error
        return outputs if positions is None else [outputs[i] for i in positions]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(
            map(
                OrtValue,
                InferenceSession.run(self, output_names, input_dict_ort_values, run_options),
            )
        )

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Call `callback(outputs, user_data, error_message)` from another thread."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = InferenceSession.run(self, output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding._targets:
            raise RuntimeError("no output is bound")
        try:
            results = InferenceSession.run(
                self, list(iobinding._targets), iobinding._inputs, run_options
            )
        except (_errors.Fail, _errors.InvalidArgument, ValueError) as error:
            raise RuntimeError(str(error)) from error
        iobinding._deliver(results)

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._overridable_initializers

    def get_modelmeta(self) -> ModelMetadata:
        return describe_model(self._program.model)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """No profile is written, so this names no file. `ferrule.bench` makes profiles."""
        return ""

    def _positions_of(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise TypeError("output_names must be a list of names")
        try:
            return [self._output_positions[name] for name in names]
        except KeyError as error:
            raise _errors.InvalidArgument(
                f"the model has no output called {error}; it has {list(self._output_positions)}"
            ) from None

    def _are_plain(self, inputs: list[Any]) -> bool:
        are_arrays = set(map(type, inputs)) == {np.ndarray}
        return are_arrays and not any(inputs[i].ndim for i in self._scalars)

    def _resolve(self, feed: Mapping[str, Any]) -> tuple[ferrule.Program, list[Any]]:
        """The program that takes what `feed` gives, and its inputs in order."""
        missing = [
            port.name
            for port in self._inputs_meta
            if port.name not in feed and not port.type.startswith("optional")
        ]
        if missing:
            raise ValueError(f"the inputs {missing} are missing from those given, {list(feed)}")
        further = {name for name, value in feed.items() if value is not None}.difference(
            self._input_names
        )
        if unknown := further.difference(port.name for port in self._overridable_initializers):
            raise _errors.InvalidArgument(
                f"the model has no input called {unknown.pop()!r}; it has {self._input_names}"
            )
        program = self._program.overriding(further) if further else self._program
        return program, [_as_input(feed.get(spec.name), spec) for spec in program.inputs]

    def _run_watched(
        self, program: ferrule.Program, inputs: Sequence[Any], options: RunOptions
    ) -> list[Any]:
        idle = self._idle[program]
        try:
            execution = idle.pop()
        except IndexError:
            execution = program.start()
        with options._watching(execution):
            outputs = execution(*inputs)
        if not options.terminate:  # Otherwise its next run might be the one that is cancelled.
            idle.append(execution)
        return outputs


def _save_copy(content: bytes, path: Path) -> None:
    if path.suffix == ".ort" and content[4:8] != b"ORTM":
        raise _errors.NotImplemented("Ferrule reads .ort files, but cannot write one")
    if not path.exists() or path.read_bytes() != content:  # It may be the model's own file.
        path.write_bytes(content)
