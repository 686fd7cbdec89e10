from formats.tflite.conftest import engines, litert  # noqa: F401 - fixtures
