"""The names of a Triton job's details."""

ENTRY = "entry"
OWN_DEFINES = "defines"
"""The names of the kernel's own defines. The others are the package's, and need not be parameters of the kernel."""
TYPE_OF = "signature."
"""Comes before a parameter's name. An item of a tuple has its number after a dot, as in `shape.0`."""
