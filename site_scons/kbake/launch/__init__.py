"""Loads a solution's kernels and launches them, through the CUDA driver or the HIP runtime."""
