"""Hands out the compiler for a language and an arch, from the back end that serves both."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from kbake.backends.host import Host, Identity, Remember
from kbake.backends.interface import BackEnd
from kbake.backends.registry import BACK_ENDS, LANGUAGES
from kbake.model.errors import KbakeError
from kbake.model.target import TargetId

if TYPE_CHECKING:
    from kbake.backends.compiler import Compiler, Toolchain


class Toolbox:
    def __init__(
        self, choices: Mapping[str, str], pass_env: Collection[str], environ: Mapping[str, str], remember: Remember
    ) -> None:
        self._host = Host(BACK_ENDS, choices, pass_env, environ, remember)
        self.environment = self._host.environment
        self.keyed_variables = self.environment.keyed | self._host.compiler_variables
        """All the environment variables that may affect some compiler's output."""
        self._toolchains: dict[str, Toolchain] = {}
        self._compilers: dict[tuple[str, TargetId], Compiler] = {}
        self._identities: dict[tuple[str, TargetId], Identity] = {}
        self._lock = threading.RLock()

    def identity(self, language: str, arch: TargetId) -> Identity:
        """The compiler's identity. It is remembered, so that an idle build loads no back end."""
        with self._lock:
            if (language, arch) not in self._identities:
                self._identities[language, arch] = self._host.remember(
                    f"{language}-{arch.slug}", Identity, lambda _: self.compiler(language, arch).identity
                )
            return self._identities[language, arch]

    def compiler(self, language: str, arch: TargetId) -> Compiler:
        with self._lock:
            if (language, arch) not in self._compilers:
                toolchain = self._toolchain(_back_end_for(language, arch))
                self._compilers[language, arch] = toolchain.compiler(language, arch)
            return self._compilers[language, arch]

    def accepted(self, archs: Sequence[TargetId], languages: Collection[str]) -> list[TargetId]:
        """The archs that `arch=all` includes. The compilers of these languages are asked, or else the usual ones."""
        accepted: set[TargetId] = set()
        for back_end in BACK_ENDS:
            is_asked = (
                any(each.name in languages for each in back_end.languages) if languages else back_end.decides_archs
            )
            if is_asked and (own := [arch for arch in archs if arch.vendor in back_end.vendors]):
                accepted.update(self._toolchain(back_end).accepted(own))
        return [arch for arch in archs if arch in accepted]

    def _toolchain(self, back_end: BackEnd) -> Toolchain:
        if back_end.module not in self._toolchains:
            self._toolchains[back_end.module] = import_module(back_end.module).open_toolchain(self._host)
        return self._toolchains[back_end.module]


def _back_end_for(language: str, arch: TargetId) -> BackEnd:
    able = [each for each in BACK_ENDS if LANGUAGES.by_name[language] in each.languages]
    for back_end in able:
        if arch.vendor in back_end.vendors:
            return back_end
    raise KbakeError(
        f"arch={arch}: {language} sources cannot be compiled for an {arch.vendor.upper()} GPU; "
        f"add `arch.vendor == '{able[0].vendors[0]}'` to their solver's `applies`, "
        f"or {LANGUAGES.by_name[language].hint or 'pass exclude='}"
    )
