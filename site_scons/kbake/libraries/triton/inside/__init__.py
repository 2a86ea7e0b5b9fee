"""What runs inside the user's program. It imports only the standard library, Triton and kbake's model."""
