"""What runs inside the Python processes that a build starts."""
