"""Runs jobs: processes, and their time and memory limits."""
