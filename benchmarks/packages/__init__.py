"""Other people's packages, unedited, on ONNX Runtime and on Ferrule."""
