"""Plans a solver that has a `triton` section, from what its program and its recordings launch."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from kbake.backends.host import Identity
from kbake.declare.commands import read_commands
from kbake.declare.document import Document
from kbake.declare.sheet import MAX_BYTES
from kbake.execute.generator_files import matching
from kbake.execute.programs import LAST_WORDS, Notes, ProgramRun, for_each_count, unanswered
from kbake.formats.interface import Export
from kbake.libraries.interface import Context
from kbake.libraries.triton.attachments import Attachments
from kbake.libraries.triton.inside import starting
from kbake.libraries.triton.recordings import Recording, merged, parse
from kbake.libraries.triton.records import Kernel, Request, unsupported
from kbake.libraries.triton.targets import LANGUAGE, Found, make_plan
from kbake.model.arch import Arch
from kbake.model.digest import digest
from kbake.model.errors import DeclarationError, KbakeError, brief
from kbake.model.provided import Provided
from kbake.model.record import decode, to_json
from kbake.model.tool_version import ToolVersion
from kbake.plan.findings import Findings
from kbake.plan.plan import Plan
from kbake.plan.sources import Sources
from kbake.store.snapshot import RecordingFiles
from kbake.worker.stand_in import UNANSWERED

_IMPORT_ONLY = ("python", "-c", "import triton")


class TritonProvider:
    def __init__(self, context: Context) -> None:
        self._context = context

    def check(self, documents: Sequence[Document], arch: Arch, export: Export, path: str) -> None:
        """Triton's own keys keep a wrong kernel from being served, whatever the file."""

    def plan(self, document: Document, arch: Arch, sources: Sources, files: RecordingFiles, findings: Findings) -> Plan:
        for key in ("include", "options"):
            if document.top[key]:
                raise DeclarationError(f"{document.top[key].place}: the program decides that; remove it")
        tools = self._context.toolbox.identity(LANGUAGE, arch.target)
        version = tools.tools["triton"].version.removeprefix("Triton ")
        if objection := unsupported(version):
            raise KbakeError(f"{objection}; name another Python with triton=")
        recording = _for_arch(_read_recordings(document, files), arch, self._context.configs)
        found = self._find(document, arch, tools, recording, files)
        plan, kept = make_plan(document, arch, found, recording.winners, findings)
        attachments = Attachments(self._context, tools, arch, kept, recording.winners)
        libraries = attachments.without_launchers.libraries
        versions = {"python": ToolVersion(f"Python {tools.python_version}", attachments.without_launchers.build)}
        versions |= {name: ToolVersion(f"{name} {number}", digest(name, number)) for name, number in libraries.items()}
        required = [f"{name}=={number}" for name, number in (attachments.without_launchers.triton | libraries).items()]
        plan.provided = Provided("triton", versions, "", kept.configs, tuple(required))
        plan.attach = attachments.make if plan.jobs else None
        return plan

    def _find(
        self, document: Document, arch: Arch, tools: Identity, recording: Recording, files: RecordingFiles
    ) -> Found:
        """Runs each command, and then imports the functions that only the recordings name."""
        folder, context, found = os.path.dirname(document.path), self._context, Found(defaultdict(set), {}, {})
        commands = read_commands(document.top["triton"]["program"])
        identity = (tools.facts, [files.state(path) for path in _own_files(files)])

        def run(command: tuple[str, ...], request: Request, num_cu: int) -> Notes:
            where, startup = (arch.target.processor, arch.gpu(num_cu)), f"{starting.__name__}=record"
            each = ProgramRun(folder, command, *where, startup, to_json(request), context.toolbox.keyed_variables)
            return context.programs.notes(each, identity, files)

        def take(counts: Sequence[int], notes: Notes) -> None:
            for kernel in (decode(Kernel, note) for note in notes["kernel"]):
                name = digest(kernel.specialisation, kernel.key)
                found.kernels[name] = kernel
                found.counts[name].update(counts)
            texts = [f"{text}, so the JIT will compile it" for text in notes["left out"]]
            texts += [f"{unanswered(each)}; a real GPU may need other kernels" for each in notes[UNANSWERED]]
            found.warnings.update(dict.fromkeys(f"{document.place('triton')}: {text}" for text in texts))

        winners, left = () if context.configs == "all" else recording.winners, recording.kernels
        for command in commands:
            for counts, notes in for_each_count(arch.num_cu, partial(run, command, Request(winners, left))):
                take(counts, notes)
            left = [each for place, each in enumerate(left) if place not in notes["replayed"]]
        if left:
            scripts = {os.path.dirname(word) for command in commands for word in command if word.endswith(".py")}
            take(arch.num_cu, run(_IMPORT_ONLY, Request((), left, sorted(scripts)), arch.num_cu[-1]))
        if commands and not found.kernels:
            last = "".join(f"\n{line}" for line in notes[LAST_WORDS])
            raise KbakeError(f"the program launches no Triton kernel on {arch.target}{last}")
        return found


def _own_files(files: RecordingFiles) -> list[str]:
    folder = os.path.dirname(starting.__file__)
    return [f"{folder}/{name}" for name in files.names(folder)]


def _read_recordings(document: Document, files: RecordingFiles) -> Recording:
    """A pattern may match nothing, as before the first recording is made."""
    folder, recordings = os.path.dirname(document.path), []
    for item in document.top["triton"]["recordings"]:
        names = matching(lambda path: files.names(os.path.join(folder, path)), [item.text()])
        paths = list(filter(files.is_file, (os.path.join(folder, name) for name in names)))
        if not paths and not set("*?[").intersection(item.text()):
            raise DeclarationError(f"{item.place}: no file {brief(item.text())}; write it with `kbake record`")
        recordings += [parse(path, files.read(path, MAX_BYTES)) for path in paths]
    return merged(recordings)


def _for_arch(recording: Recording, arch: Arch, configs: str) -> Recording:
    """A recording is never translated to another arch. A candidate that has lost is built only with `configs=all`."""
    name = arch.target.processor.rstrip("af") if arch.target.capability else arch.target.processor
    winners = [each for each in recording.winners if each.arch == name and configs != "defaults"]
    won, decided = (
        {(each.winner, each.config) for each in winners},
        {(each.winner, each.tuning_key) for each in winners},
    )
    kernels = {
        to_json(each): each
        for each in recording.kernels
        if each.arch == name
        if configs == "all" or (each.kernel, each.config) in won or (each.kernel, each.tuning_key) not in decided
    }
    return Recording([kernels[each] for each in sorted(kernels)], winners)
