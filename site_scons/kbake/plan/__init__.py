"""Solvers and archs, expanded into targets and jobs."""
