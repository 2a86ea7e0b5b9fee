"""What an archive keeps beside a program's objects: the table of Triton's keys, and Triton's C modules."""

import os
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kbake.backends.compiler import Step
from kbake.backends.host import Identity
from kbake.backends.host_library import c_compilers, link_library
from kbake.execute.threads import for_each
from kbake.libraries.interface import Context
from kbake.libraries.triton.inside import modules
from kbake.libraries.triton.inside.modules import Answer, Question, attachment_name
from kbake.libraries.triton.records import TABLE, Served, Table, Winner
from kbake.libraries.triton.targets import Kept
from kbake.model.arch import Arch
from kbake.model.digest import digest
from kbake.model.errors import KbakeError
from kbake.model.lazy import lazy_property
from kbake.model.object_info import ObjectInfo
from kbake.model.record import from_json, to_json
from kbake.worker.starting import startup_variables


class Attachments:
    def __init__(self, context: Context, tools: Identity, arch: Arch, kept: Kept, winners: Sequence[Winner]) -> None:
        self._context = context
        self._tools = tools
        self._is_nvidia = bool(arch.target.capability)
        self._kept = kept
        self._winners = winners

    @lazy_property
    def without_launchers(self) -> Answer:
        """What Triton's Python tells before anything is compiled."""
        return self._ask([], sorted({kernel.specialisation.kernel.partition(":")[0] for kernel, _ in self._kept.jobs}))

    def make(self, objects: Sequence[tuple[str, ObjectInfo]]) -> dict[str, bytes]:
        known, kernels = self.without_launchers, {}
        for kernel, job in sorted(
            self._kept.jobs, key=lambda each: (each[0].specialisation.kernel, each[1], each[0].key)
        ):
            kernels[kernel.key] = Served(kernel.specialisation, objects[job][0], objects[job][1].metadata)
        version = self._tools.tools["triton"].version.removeprefix("Triton ")
        unusable = dict(sorted(self._kept.unusable.items()))
        table = Table(
            version, self._tools.python_version, known.build, known.libraries, kernels, unusable, self._winners
        )
        # Only Triton 3.6 has a launcher for each signature.
        launchers = [(each.specialisation.signature, each.metadata) for each in kernels.values()]
        sources = self._ask(launchers, []).sources if version.startswith("3.6.") else known.sources
        built: dict[str, bytes] = {}
        for_each(
            lambda source: built.update({attachment_name(source): self._compile(source)}),
            sources,
            self._context.threads,
        )
        return {TABLE: to_json(table).encode(), **dict(sorted(built.items()))}

    def _ask(self, launchers: Sequence[object], names: Sequence[str]) -> Answer:
        processes = self._context.processes()
        variables = {**processes.conditions.variables}
        variables |= startup_variables(f"{modules.__name__}=answer", variables)
        with tempfile.TemporaryDirectory(dir=self._context.scratch()) as folder:
            Path(folder, "question.json").write_text(to_json(Question(self._is_nvidia, launchers, names)))
            conditions = processes.conditions._replace(variables=variables)
            printed = processes.run(Step([self._tools.python, "-c", ""]), folder, folder, conditions)
            if not Path(folder, "answer.json").exists():
                raise KbakeError(f"Triton does not give the sources of its C modules:\n{printed.stderr}")
            return from_json(Answer, Path(folder, "answer.json").read_bytes())

    def _compile(self, source: str) -> bytes:
        """On NVIDIA, an empty library stands in for the driver's."""
        context, includes = self._context, self.without_launchers.includes
        search_path = context.environ.get("PATH", os.defpath)
        tools = [*(each[0] for each in c_compilers(search_path)), f"{includes[-1]}/Python.h"]
        group = digest(
            "Triton's C modules", self._tools.facts, list(map(context.snapshot.state, tools[:1] + tools[-1:]))
        )
        if code := context.answers.get(group, source, bytes):
            return code
        if not os.path.isfile(f"{includes[-1]}/Python.h"):
            raise KbakeError(f"Triton's C modules need {includes[-1]}/Python.h; install it (on Debian, python3-dev)")
        with tempfile.TemporaryDirectory(dir=context.scratch()) as folder:
            Path(folder, "module.c").write_text(source)
            Path(folder, "empty.c").touch()
            run = partial(context.processes().run, folder=folder, scratch=folder)
            link = partial(link_library, search_path=search_path, run=run)
            driver = ["-Wl,--no-as-needed", "libcuda.so.1"] if self._is_nvidia else []
            try:
                link(["empty.c", "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so.1"])
                link(
                    [
                        "module.c",
                        "-O3",
                        "-DNDEBUG",
                        "-s",
                        "-w",
                        *(f"-I{each}" for each in includes),
                        *driver,
                        "-o",
                        "module.so",
                    ]
                )
            except KbakeError as error:
                raise KbakeError(f"Triton's C modules are part of the package, but {error}") from None
            context.answers.put(group, source, code := Path(folder, "module.so").read_bytes())
        return code
