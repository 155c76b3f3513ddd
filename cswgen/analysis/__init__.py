"""Measurement of code-mixing: the language tag of each word, and the metrics computed from those tags."""
