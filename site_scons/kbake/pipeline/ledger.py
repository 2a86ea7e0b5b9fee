"""The second level of freshness: what each job of a unit read last time, and what came of it.

Losing a ledger costs a scan of each job and no compile, because the store has the results.
"""

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import msgpack

from kbake.execute.result import JobInputs, JobResult
from kbake.model.object_info import ObjectInfo
from kbake.pipeline.stamps import Facts
from kbake.plan.plan import Plan, Variant
from kbake.store.results import Store
from kbake.store.snapshot import Snapshot

_RECENT_SECONDS = 3600

T = TypeVar("T")


class _Entry(NamedTuple):
    job: bytes
    """A hash of the job."""
    key: str
    sha256: str
    size: int
    has_side_files: bool
    symbols: tuple[tuple[str, str], ...]
    info: int
    inputs: int
    facts: int
    """These three are numbers in the ledger's tables."""
    kernel: int
    values: tuple[str, ...]
    """These two name the variant that asked for the job."""


class Ledger(NamedTuple):
    infos: tuple[ObjectInfo, ...] = ()
    inputs: tuple[JobInputs, ...] = ()
    facts: tuple[Facts, ...] = ()
    entries: Sequence[_Entry] = ()


class JobState(NamedTuple):
    language: str
    variant: Variant
    """The first that asked for the job."""
    result: JobResult | None


class Comparison(NamedTuple):
    """A plan, compared with its unit's ledger."""

    results: Sequence[JobResult | None]
    """A result for each job that is fresh."""
    stale: dict[int, str]
    """Why each of the others must run."""
    long_unused: Sequence[str]
    """The store's entries for fresh jobs that have not been marked as used lately."""
    job_hashes: Sequence[bytes]
    ledger: Ledger
    entries: Mapping[bytes, _Entry]


def compare(
    ledger: Ledger | None,
    plan: Plan,
    facts: Mapping[str, Facts],
    snapshot: Snapshot,
    store: Store,
    has_side_files: Callable[[int], bool],
) -> Comparison:
    """One description of a job's inputs gives both the verdict and the reason. Nothing is changed."""
    pack = msgpack.Packer(unicode_errors="surrogateescape").pack
    hashes = [hashlib.sha256(pack(job)).digest()[:16] for job in plan.jobs]
    results: list[JobResult | None] = [None] * len(hashes)
    if not ledger:
        stale = dict.fromkeys(range(len(hashes)), "no earlier build is on record")
        return Comparison(results, stale, (), hashes, Ledger(), {})
    entries = {entry.job: entry for entry in ledger.entries}
    file_changes = [_file_change(inputs, snapshot) for inputs in ledger.inputs]
    fact_changes = {language: [_fact_change(then, now) for then in ledger.facts] for language, now in facts.items()}
    known_variants = {(entry.kernel, entry.values) for entry in entries.values()}
    stale, long_unused, recently = {}, [], time.time() - _RECENT_SECONDS
    for number, (job, job_hash) in enumerate(zip(plan.jobs, hashes, strict=True)):
        if not (entry := entries.get(job_hash)):
            target, variant = plan.first_use[number]
            stale[number] = (
                "its command changed in solver.yaml" if variant in known_variants else f"new {target.origin}"
            )
        elif reason := fact_changes[job.language][entry.facts] or file_changes[entry.inputs]:
            stale[number] = reason
        elif (last_use := store.last_use(entry.key)) is None:
            stale[number] = "its object is no longer in the store"
        elif entry.has_side_files and not has_side_files(number):
            stale[number] = "the files that its options write are missing"
        else:
            info, inputs = ledger.infos[entry.info], ledger.inputs[entry.inputs]
            results[number] = JobResult(
                entry.key, entry.sha256, entry.size, info, inputs, entry.has_side_files, entry.symbols
            )
            long_unused += [entry.key] if last_use < recently else []
    for number, name in plan.variants.values():
        if name and (result := results[number]) and result.symbol(name) not in result.info.entries:
            stale[number], results[number] = "its entry changed in solver.yaml", None
    return Comparison(results, dict(sorted(stale.items())), long_unused, hashes, ledger, entries)


def updated(comparison: Comparison, facts: Mapping[str, Facts], jobs: Mapping[bytes, JobState]) -> Ledger:
    """The ledger for those jobs, by their hashes. One that did not get to run keeps the entry that explains it."""
    old = comparison.ledger
    infos = _Table[ObjectInfo](lambda info: info.identity)
    inputs, all_facts = _Table[JobInputs](id), _Table[Facts](id)
    entries = []
    for job_hash, (language, variant, result) in jobs.items():
        if result:
            numbers = (infos.number(result.info), inputs.number(result.inputs), all_facts.number(facts[language]))
            entries.append(
                _Entry(
                    job_hash,
                    result.key,
                    result.sha256,
                    result.size,
                    result.has_side_files,
                    result.symbols,
                    *numbers,
                    *variant,
                )
            )
        elif entry := comparison.entries.get(job_hash):
            entries.append(
                entry._replace(
                    info=infos.number(old.infos[entry.info]),
                    inputs=inputs.number(old.inputs[entry.inputs]),
                    facts=all_facts.number(old.facts[entry.facts]),
                )
            )
    return Ledger(tuple(infos.items), tuple(inputs.items), tuple(all_facts.items), entries)


class _Table(Generic[T]):
    """Numbers the distinct items, so that a ledger holds each once."""

    def __init__(self, identify: Callable[[T], object]) -> None:
        self.items: list[T] = []
        self._identify = identify
        self._numbers: dict[object, int] = {}

    def number(self, item: T) -> int:
        number = self._numbers.setdefault(self._identify(item), len(self.items))
        if number == len(self.items):
            self.items.append(item)
        return number


def _file_change(inputs: JobInputs, snapshot: Snapshot) -> str | None:
    unknown = "kbake cannot name every file that it looks for, so it is checked in every build"
    return snapshot.first_change(inputs.files) or (unknown if inputs.volatile else None)


def _fact_change(then: Facts, now: Facts) -> str | None:
    return next((f"{label} changed" for label in {**now, **then} if then.get(label) != now.get(label)), None)
