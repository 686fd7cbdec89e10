from oracle.conftest import engines, litert  # noqa: F401 - fixtures
