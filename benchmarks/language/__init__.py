"""Generating text with SmolLM2, on Ferrule and on its peers."""
