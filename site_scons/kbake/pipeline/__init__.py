"""One build, from its inputs to its archives, with no SCons in it."""
