"""Readers for text files, tables and parallel corpora."""
