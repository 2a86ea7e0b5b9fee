"""Finds and fingerprints compilers, writes their commands and checks their objects."""
