"""The model interface, the Transformer, and model directories."""
