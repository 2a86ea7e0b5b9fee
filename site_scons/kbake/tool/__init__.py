"""Builders and aliases: the only code that imports SCons."""
