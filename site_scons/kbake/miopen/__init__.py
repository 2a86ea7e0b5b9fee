"""Asks a real MIOpen library which kernels it needs, with no GPU, and checks kernel DBs against it."""
