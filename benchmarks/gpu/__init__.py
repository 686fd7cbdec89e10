"""Checks and times the vulkan backend on a machine that has only a GPU, Python and NumPy."""
