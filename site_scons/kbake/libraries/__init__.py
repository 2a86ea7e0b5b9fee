"""What kbake knows of outside libraries. Each has a folder here, and an item in `registry.py`."""
