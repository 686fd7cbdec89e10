# Code generation and libraries for the model file formats.
