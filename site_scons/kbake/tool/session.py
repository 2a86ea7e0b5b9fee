"""Joins one SCons process to kbake's builds: one as a rule, and one for each command of --interactive."""

import atexit
import gc
import os
from collections.abc import Sequence
from contextlib import suppress

from SCons import Script

from kbake.model.errors import JobsFailed, KbakeError, describe_os_error
from kbake.model.lazy import locked_property
from kbake.pipeline.build import Build
from kbake.pipeline.folders import Folders
from kbake.pipeline.project import Project
from kbake.pipeline.report import Refused, Report
from kbake.pipeline.run import Mode, SavedState
from kbake.pipeline.settings import help_text, parse_settings
from kbake.pipeline.spec import PackageSpec
from kbake.tool.nodes import Environment, Marker, Nodes
from kbake.tool.signatures import Signatures

_TARGETS = """\
  package               compile what is stale, and write the packages (the default)
  compile               only compile
  install               package, then copy under DESTDIR and PREFIX
  list                  print every target's name
  NAME                  compile that one target
"""


class Session:
    def __init__(self, env: Environment, *, standalone: bool) -> None:
        root = env.Dir("#").abspath
        self.environ = dict(os.environ)
        self.specs: list[PackageSpec] = []
        self.has_listed = False
        self.running_stages = 0
        self._jobs_are_given = not standalone or _use_all_cores()
        self._build: Build | None = None
        if Script.GetOption("help"):
            Script.Help(f"\nkbake's targets:\n{_TARGETS}\nkbake's variables:\n{help_text()}", append=not standalone)
        try:
            self.settings = parse_settings(Script.ARGUMENTS, self.environ, strict=standalone)
            if self.settings.shard and not Script.GetOption("help"):
                _require_compile(standalone)
        except KbakeError as error:
            _report_bad_variable(root, error)
            raise
        self.folders = Folders.of(root, self.settings)
        if standalone:
            # SConsignFile creates the folder of the name that it is given, so it is given one that exists.
            env.SConsignFile(".sconsign", Signatures(f"{self.folders.build}/state/signatures", read_only=_only_looks()))
        self.nodes = Nodes(env, self)
        self.start = Marker(self.nodes, "kbake", self._start_build)
        """Every stage comes after this node."""
        atexit.register(self._close)

    @classmethod
    def of(cls, env: Environment, *, standalone: bool) -> "Session":
        """The first package makes it."""
        attributes = env.Dir("#").attributes
        if not hasattr(attributes, "kbake"):
            attributes.kbake = cls(env, standalone=standalone)
        session: Session = attributes.kbake
        return session

    @property
    def build(self) -> Build:
        """The one that is going on."""
        return self._build or self._new_build()

    @property
    def is_dry(self) -> bool:
        return self.build.run.mode.dry

    @property
    def is_question(self) -> bool:
        return self.build.run.mode.question

    def project(self, spec: PackageSpec) -> Project:
        """A package's files as they are while the SConstruct is read, for what decides the names of its nodes."""
        return Project(spec, self.settings, self.environ, *self.saved)

    def message_for(self, error: KbakeError | OSError) -> str:
        message = describe_os_error(error) if isinstance(error, OSError) else str(error)
        run = self.build.run
        if message in run.report.errors:
            return "stopped by the error above"
        if not isinstance(error, JobsFailed):
            run.report.add(Refused(message))
        if Script.GetOption("interactive"):
            with suppress(KbakeError):
                run.save()
            self.prepare_for_prompt()
        return message

    def prepare_for_prompt(self) -> None:
        """Makes ready for another build.

        Under --interactive, SCons does not say when a build ends. Other builds must not wait for the prompt.
        """
        if not self.running_stages:
            self.build.run.release_folder()

    @locked_property
    def saved(self) -> SavedState:
        return SavedState.load(self.folders)

    def _start_build(self) -> None:
        if self._build:
            gc.unfreeze()  # the last build's plans
        self._close_build()
        self._new_build()

    def _new_build(self) -> Build:
        mode = Mode(
            jobs=Script.GetOption("num_jobs"),
            jobs_are_given=self._jobs_are_given,
            dry=_only_looks(),
            question=bool(Script.GetOption("question")),
            keep_going=bool(Script.GetOption("keep_going") or Script.GetOption("ignore_errors")),
            silent=bool(Script.GetOption("silent")),
            explain="explain" in Script.GetOption("debug"),
        )
        self._build = Build(self.specs, self.folders, self.settings, self.environ, mode, self.saved)
        return self._build

    def _close_build(self) -> None:
        if self._build:
            run = self._build.run
            run.close(leave_report=run.is_building or not self.has_listed)
        self._build, self.has_listed = None, False

    def _close(self) -> None:
        gc.freeze()  # else Python takes every plan apart, object by object, before it exits
        if not self._build and not Script.GetOption("interactive"):
            self._new_build()  # or the last build's report would pass for this one's
        self._close_build()


def requested_targets() -> Sequence[str]:
    return list(Script.COMMAND_LINE_TARGETS)


def _only_looks() -> bool:
    return any(map(Script.GetOption, ("no_exec", "question", "clean", "help")))


def _use_all_cores() -> bool:
    """Sets the default job count. Tells whether -j overrides it, as it does any count that is set here."""
    cores = len(os.sched_getaffinity(0))
    overridden = False
    for count in (cores + 1, cores):
        Script.SetOption("num_jobs", count)
        overridden = overridden or Script.GetOption("num_jobs") != count
    return overridden


def _report_bad_variable(root: str, error: KbakeError) -> None:
    if not _only_looks() and requested_targets() != ["list"]:
        folder = os.path.join(root, os.path.expanduser(Script.ARGUMENTS.get("build_dir") or "build"))
        (report := Report()).add(Refused(str(error)))
        with suppress(KbakeError):
            report.write(f"{folder}/report.json")


def _require_compile(standalone: bool) -> None:
    targets = requested_targets() or ["the default target"]
    for target in targets:
        if not (target == "compile" or (not standalone and target.endswith("-compile"))):
            alias = "compile" if standalone else "NAME-compile"
            raise KbakeError(
                f"shard= compiles only a share of the jobs, so it cannot make {target}; run `scons {alias}` "
                "for each shard with one cache=, then package with that cache= and no shard="
            )
