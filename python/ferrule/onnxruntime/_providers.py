"""Execution providers, of which Ferrule stands for the one of the processor."""

import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

CPU = "CPUExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, dict[Any, Any]]] | None
ProviderOptions: TypeAlias = Sequence[dict[Any, Any]] | None


def get_available_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def check_providers(providers: Providers, options: ProviderOptions) -> None:
    """As in ONNX Runtime, a provider that is not there gets a warning, and the processor runs."""
    if providers is None:
        return
    if not isinstance(providers, Sequence):
        raise ValueError("providers must be a list")
    if options is not None and len(options) != len(providers):
        raise ValueError("providers and provider_options must have one length")
    for provider in providers:
        has_options = options is None and isinstance(provider, tuple) and len(provider) == 2
        name = provider[0] if has_options else provider
        if not isinstance(name, str):
            raise ValueError(f"a provider is a name, or a name and options, and not {provider!r}")
        if name != CPU:
            warnings.warn(f"the provider {name!r} is not available, so {CPU} runs", stacklevel=3)
