"""Scans the languages that have a preprocessor, by running it."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from kbake.backends.clang import shared_preprocessor
from kbake.backends.clang.compiler import Clang, Setup
from kbake.backends.clang.options import RULES
from kbake.backends.clang.prelude import Command
from kbake.backends.compiler import JobContext, Printed, Scan
from kbake.backends.scanning.assembler import assembler_folders
from kbake.backends.scanning.headers import HeaderUse, parse_depfile, parse_search_path
from kbake.backends.scanning.options import Effect, named_files
from kbake.backends.scanning.preprocessed import Preprocessed
from kbake.model.errors import KbakeError
from kbake.model.job import Job

# No line markers or layout; but the includes, and the definitions, because -E leaves a pragma's macros unexpanded.
_TEXT_FLAGS = ("-E", "-P", "-dD", "-dI", "-fminimize-whitespace")

# A flag of the toolchain's own: (what clang then says, the remedy).
_ADVICE = {
    "-nogpulib": (
        r"undefined (hidden |protected )?symbol",
        "No device libraries are linked. If that symbol is a built-in function, name them with device_libs=.",
    ),
    "-cl-no-stdinc": (
        r"unknown type name|undeclared (identifier|function)",
        "This clang has no OpenCL header, so no built-in types or functions. Name another with clang=.",
    ),
}


class Listing(NamedTuple):
    """What one run of the preprocessor has printed, read and searched."""

    output: bytes
    read: tuple[str, ...]
    searched: tuple[str, ...]


class Preprocessing(Clang):
    scan_is_costly = True
    records_type_names = False
    """Whether an object holds the names of its kernels' argument types."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._search_paths: dict[object, list[str]] = {}

    def own_search_path(self, job: Job, context: JobContext) -> Sequence[str]:
        """The driver chooses among the C++ libraries that are installed. Only an unknown option can change that."""
        options = job.options if self.effect_of(job.options) is Effect.UNKNOWN else ()
        if (key := options and (job.folder, options)) not in self._search_paths:
            bare = job._replace(sources=(os.devnull,), includes=(), defines=(), options=options, details=())
            listing = context.run(self.command(bare, ["-###", "-E", "-o", "-"])).stderr
            self._search_paths[key] = re.findall(r'"-[\w-]*(?:isystem|idirafter|-dir|sysroot|I)" "(/[^"]*)"', listing)
        return self._search_paths[key]

    def scan(self, job: Job, context: JobContext) -> Scan:
        return self.scan_listing(job, context, list_source(self.command, job, context))

    def scan_listing(self, job: Job, context: JobContext, listing: Listing) -> Scan:
        return self._scan_text(job, context, Preprocessed(listing.output), listing.read, listing.searched)

    def scan_together(self, jobs: Sequence[Job], context: JobContext) -> list[Scan | None]:
        def clang(source: str, target: str, more: Sequence[str]) -> Printed:
            bare = jobs[0]._replace(sources=(source,), defines=())
            return context.run(self.command(bare, [*listing_flags("-", target), *more]))

        if not self.shares_preprocessor(jobs[0]) or self.effect_of(jobs[0].options) is not Effect.PLAIN:
            return [None] * len(jobs)
        return shared_preprocessor.scan_together(jobs, context, clang, self._scan_text)

    def shares_preprocessor(self, job: Job) -> bool:
        """Whether to try several jobs like this one in one run of the preprocessor."""
        return True

    def advice(self, job: Job, message: str) -> list[str]:
        argv = self.command(job, ()).argv
        own = [remedy for flag, (words, remedy) in _ADVICE.items() if flag in argv and re.search(words, message)]
        return own + super().advice(job, message)

    def _scan_text(
        self, job: Job, context: JobContext, text: Preprocessed, read: tuple[str, ...], searched: tuple[str, ...]
    ) -> Scan:
        files, headers, effect = context.files, self.setup.headers, self.effect_of(job.options)
        options, named = self.scan_options(job, context)
        groups = [" ".join(group) for group in RULES.grouped(options)]
        searched += tuple(re.findall(r"^--embed-dir=(.*)", "\n".join(options), re.MULTILINE))
        use = HeaderUse((*job.sources, *read), searched, text.included(), effect is Effect.UNKNOWN)
        scan = headers.scan(job.folder, files, use)

        fingerprint, suffices = text.fingerprint()
        scan = scan._replace(observes_positions=not suffices)
        suffices = suffices and effect is Effect.PLAIN
        suffices = suffices and not (self.records_type_names and text.names_a_type_by_position())
        volatile = scan.volatile or headers.has_test_that_flags_can_change(job, options, files, scan)
        volatile = volatile or any(folder.endswith((".hmap", "(headermap)")) for folder in searched)
        scan = scan._replace(text=fingerprint + named.text, text_suffices=suffices, volatile=volatile)

        # The driver takes a precompiled header that lies beside the one that -include names, and lists neither.
        forced = re.findall(r"^--?include[ =]?(.+)", "\n".join(groups), re.MULTILINE)
        precompiled = named_files([name + suffix for name in forced for suffix in (".pch", ".gch")], files)
        inline = self.setup.assembler_files.of_inline_assembly(files, text, [*searched, *assembler_folders(options)])
        return scan.joined(named).joined(precompiled).joined(inline)


def list_source(command: Command, job: Job, context: JobContext, more: Sequence[str] = ()) -> Listing:
    depfile = f"{context.scratch}/kbake.d"
    printed = context.run(command(job, [*listing_flags(depfile, "object"), *more]))
    try:
        with open(depfile, "rb", buffering=0) as file:
            read = parse_depfile(file.read())
    except FileNotFoundError:
        raise KbakeError("the preprocessor reported success but wrote nothing") from None
    # An embedded file is listed by its absolute path, which may lead through the job's private folder.
    read = tuple([os.path.realpath(path) if path.startswith(context.scratch) else path for path in read])
    return Listing(printed.stdout, read, parse_search_path(printed.stderr))


def listing_flags(depfile: str, target: str) -> list[str]:
    """Device-only HIP ignores -MD, so the front end is asked directly. Its -v prints the search path."""
    asked = ("-dependency-file", depfile, "-MT", target, "-sys-header-deps", "-v")
    front_end = [word for each in asked for word in ("-Xclang", each)]
    return [*_TEXT_FLAGS, *front_end, "-Wno-unused-command-line-argument", "-o", "-"]
