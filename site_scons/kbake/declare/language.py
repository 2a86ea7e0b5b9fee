"""What a back end tells the declarations and the planner about a language of its own."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from kbake.model.errors import KbakeError, brief

if TYPE_CHECKING:
    from kbake.declare.kernel_text import KernelText
    from kbake.declare.template import Template
    from kbake.model.job import Job


class Language(NamedTuple):
    name: str
    extensions: tuple[str, ...]
    keys: Mapping[str, object] = MappingProxyType({})
    """The JSON Schema of each key that only this language's kernels have."""
    read_details: Callable[[KernelText], Mapping[str, Template]] | None = None
    """Checks those keys, and gives the texts that become each job's `details`."""
    has_headers: bool = True
    """Whether the project's `include=` applies."""
    takes_define: Callable[[str], bool] = lambda value: True
    """Whether one of the project's `defines=` applies, given its value."""
    kdb_define_flag: str = "-D"
    kdb_names_processor: bool = True
    """How a kernel DB's key spells the arguments of this language."""
    kdb_key: Callable[[Job], tuple[str, str] | None] | None = None
    """A job's name and arguments in a kernel DB, where its source, defines and options do not tell it from others."""
    hint: str = ""
    """A further remedy, for when the language cannot be compiled for an arch."""
    vendors_without_tools: Mapping[str, str] = MappingProxyType({})
    """If its sources need no toolchain: the vendor that each extension stands for under `arch=all`."""
    read_parameters: Callable[[KernelText], Mapping[str, str | int]] | None = None
    """If the declaration names the parameters: each one's type, or its value if it is a constant item of a tuple."""
    has_own_compiler: bool = False
    """Whether it needs none of the usual compilers, so that `arch=all` asks its own if no other kernel does."""
    is_python: bool = False
    """Whether its defines are Python's values, which keep their types, and its sources can ask about the GPU."""
    syncs_grid: Callable[[KernelText], bool] | None = None
    """Tells from the source whether a kernel waits for its whole grid, and so needs a cooperative launch."""
    outline: str = ""
    """Names the function, as `module:function`, that finds a source's kernels for `kbake init`."""

    def spell_define(self, value: str | bool) -> str:
        return str(int(value) if isinstance(value, bool) and not self.is_python else value)

    def plain_kdb_key(
        self, source: str, defines: Iterable[tuple[str, str]], options: Iterable[str], processor: str
    ) -> tuple[str, str]:
        """A job's name and arguments in a kernel DB, where nothing else decides them."""
        args = " ".join([*(f"{self.kdb_define_flag}{name}={value}" for name, value in defines), *options])
        return f"{os.path.basename(source)}.o", args + (f" -mcpu={processor}" if self.kdb_names_processor else "")


class Languages:
    def __init__(self, languages: Iterable[Language]) -> None:
        self.by_name = {language.name: language for language in languages}
        self.by_extension = {extension: each for each in self.by_name.values() for extension in each.extensions}

    def guess(self, source: str) -> Language | None:
        return self.by_extension.get(os.path.splitext(source)[1].lower())

    def of_source(self, source: str) -> Language:
        if language := self.guess(source):
            return language
        raise KbakeError(
            f"{brief(source)} does not end in {', '.join(self.by_extension)}; rename it, or add `language:`"
        )
