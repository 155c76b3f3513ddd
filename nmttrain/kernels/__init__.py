"""Faster implementations of `models.ops.Ops`, for CPUs and for CUDA devices."""
