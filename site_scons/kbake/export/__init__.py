"""Kernel DBs, kpacks, debs, rpms and wheels: written from finished archives, and read back."""
