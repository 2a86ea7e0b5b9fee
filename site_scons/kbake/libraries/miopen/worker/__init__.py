"""The child process in which MIOpen is loaded. It needs only the standard library."""
