"""Tests of reading model files: good, odd, damaged and foreign ones."""
