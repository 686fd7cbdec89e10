from formats.tflite.conftest import litert  # noqa: F401 - a fixture
