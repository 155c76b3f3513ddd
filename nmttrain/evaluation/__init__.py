"""Scoring a model on test sets."""
