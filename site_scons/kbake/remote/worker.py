"""What runs on a cluster's worker. It sees none of the driver's files but those that it is sent.

They are laid out under one folder that stands for the driver's `/`, so every relative path keeps its meaning.
"""

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kbake.backends.compiler import Compiler, Ending, JobContext
from kbake.backends.registry import COMPILER_VARIABLES
from kbake.backends.toolbox import Toolbox
from kbake.execute.local_runner import LocalRunner
from kbake.execute.memory import Gate, available_memory
from kbake.execute.processes import Cancelled, Processes
from kbake.model.digest import sha256
from kbake.model.errors import KbakeError
from kbake.model.job import Job
from kbake.model.target import TargetId
from kbake.store.atomic import WriteError, write_file
from kbake.store.hashes import FileHashes
from kbake.store.memo import ChainedMemo, Memo, Records
from kbake.store.record import seal
from kbake.store.snapshot import Inputs, Snapshot

_LAYERS = ("model", "declare", "backends", "store", "execute", "remote")


class Requirements(NamedTuple):
    """What a build asks of every worker."""

    root: str
    choices: Mapping[str, str]
    pass_env: tuple[str, ...]
    environment: Mapping[str, str]
    timeout: float
    job_memory: int
    facts: Mapping[tuple[str, TargetId], Mapping[str, str]]
    """What the compiler of each language and arch must be."""


class Reply(NamedTuple):
    sealed: bytes = b""
    """The object and the compiler's words."""
    failure: str = ""
    ending: Ending = Ending.EXITED
    mismatch: str = ""
    """Why the job would not be the same here as on the driver."""


def own_code() -> dict[str, bytes]:
    """The part of kbake that a worker runs, and the headers that its compiles include."""
    home = Path(__file__).parent.parent
    paths = [home / "__init__.py"]
    paths += (path for layer in _LAYERS for path in (home / layer).rglob("*") if path.suffix in (".py", ".h"))
    return {str(path.relative_to(home)): path.read_bytes() for path in paths}


def enrol(worker: Any, lease: str, requirements: Requirements) -> tuple[str, str]:
    """The worker's name, and what speaks against it, if anything does."""
    try:
        mirror = _mirrors(worker)[lease] = _Mirror(worker, requirements)
        threading.Thread(target=_clear_up, args=(worker, lease), daemon=True).start()
        return str(worker.name), mirror.objection()
    except (KbakeError, OSError) as error:
        return str(worker.name), str(error)


def receive(worker: Any, lease: str, contents: Sequence[bytes], paths: Mapping[str, str]) -> None:
    _mirrors(worker)[lease].receive(contents, paths)


def compile_job(worker: Any, lease: str, job: Job, key: str, files: Mapping[str, str] | None) -> Reply:
    return _mirrors(worker)[lease].compile(job, key, files)


def _mirrors(worker: Any) -> dict[str, "_Mirror"]:
    mirrors: dict[str, _Mirror] = vars(worker).setdefault("kbake_mirrors", {})
    return mirrors


def _clear_up(worker: Any, lease: str) -> None:
    """The scheduler forgets a client's tasks when it leaves, whether it finished, was interrupted or was killed."""
    while lease in worker.state.tasks:
        time.sleep(0.1)
    _mirrors(worker).pop(lease).close()


class _Mirror:
    """One build's files and tools on one worker."""

    def __init__(self, worker: Any, requirements: Requirements) -> None:
        self._requirements = requirements
        self._folder = tempfile.mkdtemp(prefix="kbake-", dir=os.path.abspath(worker.local_directory))
        self._root = f"{self._folder}/mirror"
        state = os.path.abspath(f"{worker.local_directory}/kbake-state")
        self._hashes = FileHashes(self._root + requirements.root, f"{state}/hashes")
        os.makedirs(self._hashes.root)
        self._snapshot = Snapshot(self._hashes)
        self._records = Records(state, self._snapshot)
        from_driver = COMPILER_VARIABLES.union(requirements.pass_env)
        host = {name: value for name, value in os.environ.items() if name not in from_driver}
        # A tool that is not where the driver has it is looked for as if it had not been named.
        choices = {name: path for name, path in requirements.choices.items() if "/" not in path or os.path.exists(path)}
        remember = ChainedMemo(Memo(self._records, self._snapshot)).remember
        self._toolbox = Toolbox(choices, requirements.pass_env, {**host, **requirements.environment}, remember)
        budget = min(available_memory(), worker.memory_manager.memory_limit or 1 << 62)
        gate = Gate(worker.state.nthreads, budget, max(1, requirements.job_memory))
        self._processes = Processes(self._toolbox.environment.variables, requirements.timeout or float("inf"), gate)
        self._runner = LocalRunner(self._snapshot, self._processes, self._folder)

    def objection(self) -> str:
        for (language, arch), wanted in self._requirements.facts.items():
            facts, tools, *_ = self._toolbox.identity(language, arch)
            if differing := [name for name in {**wanted, **facts} if wanted.get(name) != facts.get(name)]:
                versions = "; ".join(tool.version for tool in tools.values() if tool.version)
                return f"its toolchain differs in {', '.join(differing)} (it has {versions})"
        self._hashes.save()
        self._records.save()
        return ""

    def receive(self, contents: Sequence[bytes], paths: Mapping[str, str]) -> None:
        for data in contents:
            write_file(f"{self._folder}/contents/{sha256(data)}", data)
        for path, state in paths.items():
            place = self._root + os.path.join(self._requirements.root, path)
            if os.path.normpath(place).startswith(f"{self._root}/"):
                os.makedirs(os.path.dirname(place), exist_ok=True)
                if not os.path.exists(place):
                    # A copy, because `#pragma once` would take two links for one file.
                    shutil.copyfile(f"{self._folder}/contents/{state}", place)

    def compile(self, job: Job, key: str, files: Mapping[str, str] | None) -> Reply:
        """Compiles a job.

        Given the `files` that the driver found, it first makes sure that the job finds the same here.
        """
        compiler = self._toolbox.compiler(job.language, job.arch)
        job = job._replace(
            folder=self._moved(job.folder),
            sources=tuple(map(self._moved, job.sources)),
            includes=tuple(map(self._moved, job.includes)),
        )
        os.makedirs(self._runner.folder(job), exist_ok=True)  # none of its files need lie there
        started, tools = time.time_ns(), Inputs({path: self._snapshot.state(path) for path in compiler.programs})
        try:
            with self._runner.context(job, compiler) as context:
                if files is not None and (mismatch := self._mismatch(job, compiler, context, key, files)):
                    return Reply(mismatch=mismatch)
                scan = compiler.scan(job, context) if compiler.compiles_sooner_after_scan else None
                product, diagnostics = self._runner.compile(job, compiler, context, scan)
        except (Cancelled, WriteError):
            raise
        except KbakeError as error:
            return Reply(failure=str(error).replace(self._root, ""), ending=getattr(error, "ending", Ending.EXITED))
        if not self._snapshot.steady_since(tools, started):
            raise KbakeError("its toolchain was touched during the build")
        return Reply(seal(key, (product, diagnostics.replace(self._root, ""))))

    def close(self) -> None:
        self._processes.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _moved(self, path: str) -> str:
        return self._root + path if path.startswith("/") else path

    def _mismatch(self, job: Job, compiler: Compiler, context: JobContext, key: str, files: Mapping[str, str]) -> str:
        try:
            scanned = self._runner.scan(job, compiler, context)
        except KbakeError as error:
            lines = str(error).replace(self._root, "").splitlines()
            return next((line for line in lines if "error" in line), lines[0])
        here = scanned.files()
        for ours, theirs in ((files, set(here.values())), (here, set(files.values()))):
            for path, state in ours.items():
                if state not in theirs:
                    return f"{os.path.normpath(path.removeprefix(self._root))} is not the same there"
        return "" if scanned.key == key else "it is not preprocessed to the same text there"
