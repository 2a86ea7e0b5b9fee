"""Takes a job to its result. This is the only code that compiles, on this machine or through `remote/`."""
