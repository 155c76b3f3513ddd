"""Text augmentation algorithms.

`code_switching`, `substitution` and `glossing` sample edits, `edits` applies them to the text, and `noise` adds
typing noise to the result.
"""
