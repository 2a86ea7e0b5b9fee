"""Runs jobs: processes, their time and memory limits, and a cluster."""
