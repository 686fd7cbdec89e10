"""Text generation on top of a Program: see LanguageModel."""
