"""Small generated models, and LiteRT's reference kernels to say what they should give."""
