"""What a back end is told about the machine, and how it remembers the tools that it finds there."""

import importlib.util
import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, Protocol, TypeVar

from kbake.backends.environment import compiler_environment
from kbake.backends.interface import BackEnd
from kbake.backends.programs import Probe
from kbake.model.digest import digest
from kbake.model.files import HashedFiles
from kbake.model.tool_version import ToolVersion

T = TypeVar("T")


class Identity(NamedTuple):
    """What tells one compiler from another."""

    facts: Mapping[str, str]
    """All that decides an object besides its job and files, each under the words that explain a rebuild."""
    tools: Mapping[str, ToolVersion]
    """The manifest's entries."""
    python: str = ""
    """The Python that runs the source, if one does. It decides where imports lead, but is no part of a key."""
    python_version: str = ""


class Remember(Protocol):
    def __call__(self, name: str, kind: type[T], context: object, compute: Callable[[HashedFiles], T]) -> T:
        """Computes a named answer, unless it is known for that context and its files are unchanged."""


class Host:
    def __init__(
        self,
        back_ends: Collection[BackEnd],
        choices: Mapping[str, str],
        pass_env: Collection[str],
        environ: Mapping[str, str],
        remember: Remember,
    ) -> None:
        self.choices = choices
        """The back ends' variables that the user has set."""
        self.variables = {
            name: environ[name] for each in back_ends for name in each.host_variables if environ.get(name)
        }
        self.compiler_variables = {
            name: environ[name] for each in back_ends for name in each.compiler_variables if environ.get(name)
        }
        self.packages = {name: package_folders(name) for each in back_ends for name in each.packages}
        self.environment = compiler_environment(environ, pass_env)
        search_paths = [self.environment.variables.get(name) for name in ("PATH", "LD_LIBRARY_PATH")]
        # A relative path means another file once the project has been copied.
        given = [*choices.values(), *self.variables.values(), *self.compiler_variables.values(), *search_paths]
        named = os.pathsep.join(filter(None, given))
        places = [os.path.abspath(path) for path in named.split(os.pathsep) if os.path.exists(path)]
        keyed = self.environment.keyed | self.compiler_variables
        self._context = digest(
            dict(choices), self.variables, self.packages, search_paths, places, keyed, sys.executable
        )
        self._remember = remember

    @property
    def environment_facts(self) -> dict[str, str]:
        return {f"the environment variable {name}": digest(value) for name, value in self.environment.keyed.items()}

    def remember(self, name: str, kind: type[T], find: Callable[[Probe], T]) -> T:
        """What `find` gives. It runs again only if a file that it looked at, or anything here, has changed."""
        variables = self.environment.variables
        return self._remember(f"tools/{name}", kind, self._context, lambda files: find(Probe(files, variables)))


def package_folders(name: str) -> tuple[str, ...]:
    """Where a Python package lies, found without importing it."""
    spec = importlib.util.find_spec(name)
    folders: Iterable[str] = (spec and spec.submodule_search_locations) or ()
    return tuple(folders)
