"""Writes an SConstruct, and a solver.yaml for each kernel of some sources. It replaces no file."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from pkgutil import resolve_name

import yaml

from kbake.archive.library import open_package
from kbake.backends.registry import BACK_ENDS, LANGUAGES
from kbake.declare.language import Language
from kbake.importers.destination import Destination
from kbake.model.errors import KbakeError, Mistakes, brief, suggest
from kbake.model.files import refuse_empty_or_lfs_pointer
from kbake.model.job import Gpu
from kbake.model.object_info import EntryInfo
from kbake.model.outline import Outline, Source
from kbake.model.target import TargetId
from kbake.plan.sources import MAX_SOURCE_BYTES

_FOLDER = "kernels"
_SCONSTRUCT = 'import kbake\n\nenv = Environment(tools=[kbake.generate])\nenv.KernelPackage("{}", version="0.1.0")\n'
_USUAL_ARCHS = {"amd": "gfx90a", "nvidia": "sm_80"}
_WIDTH = 120


class NewProject:
    def __init__(self, arch: TargetId | None) -> None:
        self._arch = arch
        self._profiles = Destination(_FOLDER, force=False).profiles
        if arch and arch.processor not in self._profiles:
            raise KbakeError(f"--arch {brief(str(arch))} has no profile; {suggest(arch.processor, self._profiles)}")
        self._texts: dict[str, str] = {}
        self.archs: list[str] = []
        """The archs that the sources were read for."""
        self.notes: list[str] = []

    def read(self, paths: Sequence[str]) -> None:
        mistakes = Mistakes()
        for path in dict.fromkeys(map(os.path.normpath, paths)):
            with mistakes.at():
                self._read(path)
        mistakes.check()

    def write(self) -> Iterator[tuple[str, bool]]:
        """Gives each file, and whether it was written."""
        name = re.sub(r"[^a-z0-9]+", "-", os.path.basename(os.getcwd()).lower()).strip("-")[:60].rstrip("-")
        there = [each for each in ("SConstruct", "Sconstruct", "sconstruct", "SConstruct.py") if os.path.lexists(each)]
        script = {(*there, "SConstruct")[0]: _SCONSTRUCT.format(name if name[1:] and name[0].isalpha() else "mylib")}
        for path, text in (script | self._texts).items():
            if is_new := not os.path.lexists(path):
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                with open(path, "x", encoding="utf-8") as file:
                    file.write(text)
            yield path, is_new

    def _read(self, path: str) -> None:
        if not ((language := LANGUAGES.guess(path)) and language.outline):
            known = ", ".join(extension for extension, each in LANGUAGES.by_extension.items() if each.outline)
            raise KbakeError(f"{path}: the name does not end in {known}; give a source of kernels")
        with open(path, "rb") as file:
            refuse_empty_or_lfs_pointer(path, data := file.read(MAX_SOURCE_BYTES))
        vendors = sorted({vendor for each in BACK_ENDS if language in each.languages for vendor in each.vendors})
        fits = self._arch and self._arch.vendor in vendors
        arch = self._arch if self._arch and fits else TargetId(_USUAL_ARCHS[vendors[-language.is_python]])
        if self._arch and not fits:
            self.notes.append(f"{path} cannot be compiled for {self._arch}, so it was read for {arch}")
        profile = self._profiles[arch.processor]
        self.archs += [str(arch)] * (str(arch) not in self.archs)
        gpu = Gpu(profile.lds_bytes, profile.num_cu[-1], next(reversed(list(profile.models or [""]))))
        trial = partial(self._compile, path, language, arch)
        source = Source(path, data.decode("utf-8-sig", errors="replace"), arch.processor, gpu, trial)
        if not (outlines := list(resolve_name(language.outline)(source))):
            raise KbakeError("\n".join([f"{path}: found no kernel in it; give the file that defines one", *self.notes]))
        for outline in outlines:
            stem = re.sub(r"[^A-Za-z0-9_]", "_", outline.name)[:100].strip("_") or "kernel"
            relative = os.path.relpath(path, f"{_FOLDER}/{stem}").replace("${", "$${")
            names = (f"{_FOLDER}/{stem}{f'_{n}' * (n > 1)}/solver.yaml" for n in count(1))
            name = next(each for each in names if each not in self._texts and not _is_of_another_source(each, path))
            applies = {} if vendors[1:] else {"applies": f"arch.vendor == '{vendors[0]}'"}
            self._texts[name] = _declaration(outline, applies, relative)

    def _compile(self, path: str, language: Language, arch: TargetId, code: str) -> Mapping[str, EntryInfo] | None:
        """Builds the source in a project of its own, so that the compiler is the one that the build will use."""
        with tempfile.TemporaryDirectory(prefix="kbake-init-") as root:
            (folder := Path(root, _FOLDER, "trial")).mkdir(parents=True)
            Path(root, "SConstruct").write_text(_SCONSTRUCT.format("trial"))
            Path(folder, "after").write_text(code)
            kernel = {"source": [os.path.abspath(path).replace("${", "$${"), "after"], "language": language.name}
            Path(folder, "solver.yaml").write_text(yaml.safe_dump({"kernels": [kernel]}))
            command = [sys.executable, "-m", "SCons", "-s", f"arch={arch}"]
            variables = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
            done = subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True, errors="replace")
            if done.returncode:
                errors = [line.strip() for line in done.stderr.splitlines() if "error" in line] or [done.stderr.strip()]
                self.notes.append(f"{path} does not compile for {arch} yet, so only its text was read: {errors[0]}")
                return None
            with closing(open_package(f"{root}/dist")[0]) as archive:
                return archive.index("trial").object_info(0).entries


def _is_of_another_source(declaration: str, source: str) -> bool:
    return os.path.isfile(declaration) and os.fsencode(os.path.basename(source)) not in Path(declaration).read_bytes()


class _Dumper(yaml.SafeDumper):
    """Indents a list below its key, as the manual does."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _declaration(outline: Outline, applies: Mapping[str, str], source: str) -> str:
    def dumped(content: Mapping[str, object], indent: str) -> Iterator[str]:
        for key, value in content.items():
            if value or (key == "args" and value == []):
                is_flat = isinstance(value, str) or key == "valid"
                text = yaml.dump(
                    {key: value},
                    Dumper=_Dumper,
                    default_flow_style=False if is_flat else None,
                    sort_keys=False,
                    width=_WIDTH,
                )
                yield from (indent + line for line in text.splitlines())

    first, *rest = dumped({"source": source, **outline.kernel}, "    ")
    lines = [*dumped({**applies, **outline.solver}, ""), "kernels:", f"  - {first.lstrip()}", *rest]
    return "".join(f"{line}\n" for line in (*lines, *(f"    # {each}" for each in outline.comments)))
