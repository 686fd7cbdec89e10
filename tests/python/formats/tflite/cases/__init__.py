"""Generators of random cases, one for each operator of `.tflite`."""
