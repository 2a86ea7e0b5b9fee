"""Writes and reads archives, and selects kernels from them."""
