"""What a back end says of itself. Every build reads this, so it must be cheap to import."""

from typing import NamedTuple

from kbake.declare.language import Language


class Variable(NamedTuple):
    """A variable of the `scons` command line."""

    name: str
    meaning: str
    choices: tuple[str, ...] = ()
    """The values that it may have. There are none where the value is a path."""


class BackEnd(NamedTuple):
    module: str
    """Has the function `open_toolchain(host)`, and is imported only when a compiler is needed."""
    languages: tuple[Language, ...]
    vendors: tuple[str, ...]
    variables: tuple[Variable, ...] = ()
    host_variables: tuple[str, ...] = ()
    """The environment variables that help to find its tools."""
    compiler_variables: tuple[str, ...] = ()
    """The environment variables that decide its code. It gives them to its own compiler, and puts them in its keys."""
    packages: tuple[str, ...] = ()
    """The Python packages that may hold its tools."""
    decides_archs: bool = False
    """Whether it is one of the usual compilers, which `arch=all` asks about their vendors' archs."""
