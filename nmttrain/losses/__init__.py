"""Cross-entropy, the alignment losses, and their sum over a batch."""
