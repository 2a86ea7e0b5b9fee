"""Joins one SCons run to one workspace."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from SCons import SConsign, Script

from kbake.build.report import Report
from kbake.build.settings import help_text, parse_settings
from kbake.build.workspace import Mode, Workspace
from kbake.model.errors import KbakeError
from kbake.tool.signatures import Signatures

_TARGETS = """\
  package               compile what is stale, and write the packages (the default)
  compile               only compile
  install               package, then copy under DESTDIR and PREFIX
  list                  print every target's name
  NAME                  compile that one target
"""


def workspace_of(env: Any, *, standalone: bool, listing: bool) -> Workspace:
    """The run's workspace. The first package opens it, and it closes as SCons exits."""
    top = env.Dir("#")
    workspace: Workspace | None = getattr(top.attributes, "kbake", None)
    if workspace:
        if listing:
            workspace.mode = workspace.mode._replace(read_only=True, listing=True)
        return workspace
    if standalone:
        Script.SetOption("num_jobs", len(os.sched_getaffinity(0)))
    if Script.GetOption("help"):
        Script.Help(f"\nkbake's targets:\n{_TARGETS}\nkbake's variables:\n{help_text()}", append=not standalone)
    read_only = listing or any(map(Script.GetOption, ("no_exec", "question", "clean", "help")))
    try:
        settings = parse_settings(Script.ARGUMENTS, os.environ, strict=standalone)
        if settings.shard and not Script.GetOption("help"):
            _require_compile(standalone)
    except KbakeError as error:
        if not read_only:  # or the last build's report would pass for this one's
            folder = os.path.join(top.abspath, os.path.expanduser(Script.ARGUMENTS.get("build_dir") or "build"))
            with suppress(KbakeError):
                Report(errors=[str(error)]).write(f"{folder}/report.json", [])
        raise

    def widen(jobs: int) -> int:
        if standalone:
            Script.SetOption("num_jobs", jobs)  # -j on the command line still wins
        return int(Script.GetOption("num_jobs"))

    mode = Mode(
        jobs=Script.GetOption("num_jobs"),
        read_only=read_only,
        listing=listing,
        keep_going=bool(Script.GetOption("keep_going") or Script.GetOption("ignore_errors")),
        silent=bool(Script.GetOption("silent")),
        widen=widen,
    )
    workspace = top.attributes.kbake = Workspace(top.abspath, settings, mode, dict(os.environ))
    if standalone:
        path = f"{workspace.build_dir}/state/signatures"
        # SConsignFile creates the folder of the name that it is given, so it is given one that exists.
        env.SConsignFile(".sconsign", Signatures(path, read_only=mode.read_only))
    if settings.shard and not settings.fills_cache:
        workspace.progress.warn("shard= has no cache= to write to, so its results stay in this build folder")
    if workspace.outreach:
        # SCons has no hook for the end of a build, but it then syncs these, whichever nodes ran and however they ended.
        SConsign.DB_sync_list.append(SimpleNamespace(sync=workspace.outreach.wind_down))
    atexit.register(_close, workspace)
    return workspace


def requested_targets() -> Sequence[str]:
    return list(Script.COMMAND_LINE_TARGETS)


def cancel_on_interrupt(workspace: Workspace) -> None:
    """SCons takes Ctrl-C over and then waits for its actions, so signals are overheard instead."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)

    def listen() -> None:
        while os.read(reading, 1)[0] not in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            pass
        workspace.cancel()

    threading.Thread(target=listen, daemon=True).start()


def _require_compile(standalone: bool) -> None:
    targets = requested_targets() or ["the default target"]
    for target in targets:
        if not (target == "compile" or (not standalone and target.endswith("-compile"))):
            alias = "compile" if standalone else "NAME-compile"
            raise KbakeError(
                f"shard= compiles only a share of the jobs, so it cannot make {target}; run `scons {alias}` "
                "for each shard with one cache=, then package with that cache= and no shard="
            )


def _close(workspace: Workspace) -> None:
    gc.freeze()  # else Python takes every plan apart, object by object, before it exits
    try:
        workspace.close()
    except KbakeError as error:
        workspace.progress.complain(f"kbake: {error}")
        sys.stderr.flush()
        os._exit(2)  # an exit handler has no other way to change the status
