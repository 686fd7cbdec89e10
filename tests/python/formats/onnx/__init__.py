"""Tests of the ONNX reader. The folder is not called onnx, which would hide that package."""
