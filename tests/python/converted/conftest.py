from oracle.conftest import litert  # noqa: F401 - a fixture
