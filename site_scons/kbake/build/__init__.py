"""One build from settings to archives, with no SCons in it."""
