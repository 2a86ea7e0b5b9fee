"""What runs in the Python that has Triton. The build starts `start.py`, and imports nothing from here."""
