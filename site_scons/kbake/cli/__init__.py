"""The `kbake` command."""
