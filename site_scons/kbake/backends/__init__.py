"""A folder for each kind of kernel, and what those folders share. `registry.py` lists them."""
