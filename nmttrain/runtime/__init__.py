"""Devices, distributed ranks and signals."""
