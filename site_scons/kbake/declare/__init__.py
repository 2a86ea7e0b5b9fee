"""YAML and CSV, turned into checked, frozen values."""
