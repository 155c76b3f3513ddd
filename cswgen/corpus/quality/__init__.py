"""Checking that a corpus is parallel and in its stated languages. `checks` is the entry point."""
