"""Plans a solver that is a list of MIOpen's keys: each key is one job."""

import os
from collections.abc import Sequence

from kbake.declare.document import Document
from kbake.formats.interface import Export
from kbake.libraries.interface import Context
from kbake.libraries.miopen.key_jobs import KeyJobs, MiopenBuild, solver_of_keys
from kbake.libraries.miopen.key_list import Key, for_arch, load_keys
from kbake.model.arch import Arch
from kbake.model.errors import DeclarationError, Mistakes, brief
from kbake.plan.coverage import Coverage
from kbake.plan.findings import Findings
from kbake.plan.plan import Plan, Target, Variant
from kbake.plan.sources import Sources
from kbake.store.snapshot import RecordingFiles


class KeyProvider:
    def __init__(self, context: Context) -> None:
        self._root = context.snapshot.root
        self._lists: dict[str, list[Key]] = {}

    def plan(self, document: Document, arch: Arch, sources: Sources, files: RecordingFiles, findings: Findings) -> Plan:
        if not files.is_file(path := os.path.join(os.path.dirname(document.path), document.top["keys"].text())):
            raise DeclarationError(
                f"{document.place('keys')}: no file {brief(path)}; write it with `kbake import keys`"
            )
        if path not in self._lists:
            self._lists[path] = load_keys(files, self._root, path)
        return _plan(document, self._lists[path], arch, sources)

    def check(self, documents: Sequence[Document], arch: Arch, export: Export, path: str) -> None:
        """A list of keys names no library to check with."""


def _plan(document: Document, all_keys: Sequence[Key], arch: Arch, sources: Sources) -> Plan:
    top, target = document.top, arch.target
    keys, warnings = for_arch(all_keys, target, document.place("keys"))
    coverage = Coverage("partial", f"only the {len(keys)} keys of the list have kernels")
    if not keys:
        of_processor = any(key.target and key.target.processor == target.processor for key in all_keys)
        coverage = Coverage(
            "not_applicable", f"no key of the list ends in -mcpu={target if of_processor else target[0]}"
        )
    plan = Plan(solver_of_keys(document), top["description"].text().strip(), arch, coverage, arch.num_cu)
    plan.warnings += warnings
    jobs, mistakes = KeyJobs(document, arch, sources, MiopenBuild()), Mistakes()
    for key in keys:
        with mistakes.at(key.place):
            job = jobs.job(key.name, key.args)
            each = Target((), key[:2], plan.counts, [len(plan.jobs)], f"key in {top['keys'].text()}")
            plan.variants[variant := Variant(0, key[:2])] = (len(plan.jobs), "")
            plan.jobs.append(job)
            plan.targets.append(each)
            plan.first_use.append((each, variant))
    mistakes.check()
    return plan
