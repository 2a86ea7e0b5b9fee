"""The first level of freshness: a solver is skipped on an arch if nothing that its plan or its jobs read has changed.

One solver on one arch is called a unit.
"""

from collections.abc import Mapping
from typing import NamedTuple

from kbake.archive.manifest import SolverSummary
from kbake.model.arch import Arch
from kbake.model.digest import digest
from kbake.model.provided import Provided
from kbake.model.urls import without_secrets
from kbake.pipeline.project import Project
from kbake.pipeline.settings import Settings
from kbake.store.snapshot import Inputs

Facts = Mapping[str, str]
"""All that a result depends on besides its job and files, each under the words that explain a rebuild."""

_GENERATORS_FACT = "PATH or another variable that its generator gets"


class UnitId(NamedTuple):
    package: str
    solver: str
    arch: Arch

    @property
    def name(self) -> str:
        """Where its records are kept."""
        return f"{self.package}/{self.arch.target.slug}/{self.solver}"


class Stamp(NamedTuple):
    """All that packing needs to know of a finished unit, as long as the store has its segment."""

    contents_digest: str
    """A hash of the index, and so of the objects."""
    digest: str
    """A hash of the index and the summary."""
    objects: bytes
    """The objects' SHA-256s, end to end."""
    summary: SolverSummary
    facts: Mapping[str, Facts]
    """Each language's facts."""
    warnings: tuple[str, ...]
    provided: Provided | None = None
    provider_facts: str = ""
    """A hash of the variables of the provider that planned the unit, if one did."""


class Stamps:
    def __init__(self, project: Project, settings: Settings) -> None:
        self._project = project
        self._settings = settings

    def facts(self, language: str, arch: Arch, *, generated: bool) -> Facts:
        """`generated` says whether a generator prints any of the unit's sources in that language."""
        identity = self._project.toolbox.identity(language, arch.target)
        facts = dict(identity.facts)
        if identity.python:
            facts["the Python that imports the source"] = identity.python
        if identity.python or generated:  # an absolute path, as in an editable install, does not move with the project
            facts["the project's folder"] = self._project.snapshot.root
        if generated:
            facts[_GENERATORS_FACT] = digest(self._project.toolbox.environment.keyed_for_generators)
        if self._settings.fills_cache:  # so that a new cache is given what was built before it
            facts["cache="] = digest(without_secrets(self._settings.cache))
        return facts

    def get(self, unit: UnitId) -> Stamp | None:
        """The unit's stamp. It is None unless the unit is just as it was when it was finished."""
        stamp = self._project.memo.get(f"{unit.name}.stamp", Stamp, self._context(unit))
        if stamp and stamp.provided and stamp.provider_facts != self._project.provider_facts(stamp.provided.section):
            return None
        if stamp and all(
            self.facts(language, unit.arch, generated=_GENERATORS_FACT in facts) == facts
            for language, facts in stamp.facts.items()
        ):
            return stamp
        return None

    def put(self, unit: UnitId, stamp: Stamp, inputs: Inputs) -> None:
        if stamp.provided:
            stamp = stamp._replace(provider_facts=self._project.provider_facts(stamp.provided.section))
        self._project.memo.put(f"{unit.name}.stamp", self._context(unit), inputs, stamp)

    def _context(self, unit: UnitId) -> object:
        spec = self._project.spec
        folders = (spec.kernels, spec.source_dirs)
        return (folders, spec.common, self._settings.configs, unit.arch.facts, list(self._project.profiles))
