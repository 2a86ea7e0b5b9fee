"""Selection within one archive."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from kbake.archive.index import StoredObject
from kbake.archive.reader import Archive, VariantKey
from kbake.archive.solution import Solution
from kbake.model.arguments import SCRATCH, SCRATCH_ALIGNMENT, PairedArg, divisor_fault, size_fault
from kbake.model.domain import Domain
from kbake.model.elements import element_named
from kbake.model.errors import KbakeError, NoKernel, NotApplicable, brief, suggest
from kbake.model.expression import Expression, ExpressionError, Scope, Value, spell_values
from kbake.model.gpu_names import folded_model
from kbake.model.kernel import Kernel, KernelArgument
from kbake.model.launch_limits import LaunchLimits
from kbake.model.object_info import EntryInfo
from kbake.model.solver import Config, Launch, Solver
from kbake.model.syntax import INT_RANGE
from kbake.model.target import TargetId
from kbake.model.tuning import Tuned, count_distance, model_distance


class Text(str):
    """A value as it was typed: the field that it is given for decides its type."""


class _SizedLaunch(NamedTuple):
    """One kernel of a solution, before its code is read."""

    kernel: int
    object: StoredObject
    symbol: str | None
    entry: EntryInfo
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    cluster: tuple[int, ...]
    cooperative: bool
    args: tuple[KernelArgument, ...] | None


class _Fault(NamedTuple):
    words: str
    is_of_size: bool
    """Whether the problem's sizes are to blame: a grid has overflowed, or an argument cannot take its value."""


class Request:
    """One problem on one device. Raises `NotApplicable` if the solver does not serve it."""

    def __init__(
        self,
        archive: Archive,
        solver: str,
        device: TargetId,
        num_cu: int | None,
        gpu: str,
        problem: Mapping[str, object],
    ) -> None:
        self._archive = archive
        self._name = solver
        self._device = device
        self._gpu = folded_model(gpu)
        self._index = archive.index(solver)
        self._solver = self._index.solver
        arch, counts = archive.arch, self._index.counts
        self._summary = archive.solvers[solver]
        if self._summary.coverage == "not_applicable":
            raise NotApplicable(f"{solver} does not apply: {self._summary.reason}")
        self._limits = LaunchLimits.of(arch, device)
        self._faults: dict[Config, _Fault] = {}
        """The configs that have been passed over because they cannot launch."""
        self._num_cu = num_cu or arch.num_cu[0]
        if self._solver.compiles_num_cu:
            self._num_cu = max((count for count in counts if count <= self._num_cu), default=counts[0])
        self._problem = checked_problem(self._solver, problem)
        self._known = {**arch.values, **self._problem, "num_cu": self._num_cu}
        if not self._solver.applies.holds(Scope(self._solver.lets, self._known)):
            raise NotApplicable(
                f"{solver} does not apply to {brief(self._problem)} on {arch.target}: "
                f"{brief(self._solver.applies.text)} is false"
            )

    def best(self) -> Solution:
        for origin, config in self._preferences():
            if solution := self._solution(origin, config):
                return solution
        if not self._faults:
            raise self._nothing("no packaged config")
        # Such a size is a limit of the solver, and no gap in the package.
        of_size = [fault for fault in self._faults.values() if fault.is_of_size]
        kind, remedy = (
            (NotApplicable, "split the problem or pad it") if of_size else (NoKernel, "add a default that fits")
        )
        fault = (of_size or list(self._faults.values()))[-1]
        raise kind(f"{self._solver.name}: no config can launch for {brief(self._problem)}: {fault.words}; {remedy}")

    def with_config(self, asked: Mapping[str, object]) -> Solution:
        solver = self._solver
        config: Config = ()
        if asked or solver.defaults[-1].config:
            config = tuple(_checked(f"{solver.name}: parameter", solver.params, asked).values())
        scope = solver.scope(self._known, config)
        for clause in solver.clauses(config):
            if not clause.holds(scope):
                raise NoKernel(f"{solver.name}: {brief(dict(asked))} is not valid here: {brief(clause.text)}")
        origin = next((origin for origin, each in self._preferences() if each == config), "packaged")
        if solution := self._solution(origin, config):
            return solution
        if fault := self._faults.get(config):
            raise NoKernel(f"{solver.name}: {brief(dict(asked))} cannot launch here: {fault.words}")
        raise self._nothing(f"no object of {brief(dict(asked))}")

    def candidates(self) -> list[Solution]:
        origins: dict[Config, str] = {}
        for origin, config in (*self._preferences(), *(("packaged", each) for each in self._index.configs)):
            origins.setdefault(config, origin)
        codes: dict[str, bytes] = {}
        solutions = [self._solution(origin, config, codes) for config, origin in origins.items()]
        return [solution for solution in solutions if solution]

    def _preferences(self) -> Iterator[tuple[str, Config]]:
        """Each config to try, with its origin, in the order of selection."""
        rows = self._index.matching_rows(self._problem)
        rows.sort(key=lambda row: (bool(row.donor), self._unlike_device(row)))
        yield from (("borrowed" if row.donor else "tuned", row.config) for row in rows)
        if self._solver.nearest:
            yield from (("nearest", config) for config in self._nearest_configs())
        scope = Scope(self._solver.lets, self._known)
        yield from (("default", rule.config) for rule in self._solver.defaults if rule.when.holds(scope))

    def _unlike_device(self, row: Tuned) -> tuple[int, ...]:
        """Orders rows by where they were tuned. A generic archive prefers the device's own processor to its others."""
        is_of_other = row.donor != self._device.processor
        return (is_of_other, *count_distance(row.num_cu, self._num_cu), model_distance(row.gpu, self._gpu))

    def _nearest_configs(self) -> Iterator[Config]:
        tried: set[Config] = set()
        for rows in self._index.nearest_rows(self._problem):
            for row in sorted(rows, key=self._unlike_device):
                if row.config not in tried:
                    tried.add(row.config)
                    yield row.config

    def _solution(self, origin: str, config: Config, codes: dict[str, bytes] | None = None) -> Solution | None:
        """The config's solution.

        It is None unless the config is valid, and every kernel that it needs is here and can launch.
        """
        solver, index = self._solver, self._index
        codes = {} if codes is None else codes
        scope = solver.scope(self._known, config)
        if not solver.is_valid(config, scope):
            return None
        needed = [(k, (n, k.key(config, scope))) for n, k in enumerate(solver.kernels) if k.when.holds(scope)]
        if any(variant not in index.variants for _, variant in needed):
            return None
        launches = [self._launch(launch, variant, scope) for launch, variant in needed]
        if fault := next(filter(None, map(self._fault, launches)), None):
            self._faults[config] = fault
            return None
        for each in launches:
            if each.object.sha256 not in codes:
                codes[each.object.sha256] = self._archive.kept_code(each.object)
        workspace_bytes, launches = _with_scratch(solver.workspace.size(scope), launches)
        kernels = []
        for each in launches:
            kernels.append(
                Kernel(
                    code=codes[each.object.sha256],
                    sha256=each.object.sha256,
                    entry=each.symbol,
                    entries=each.object.entries,
                    grid=each.grid or None,
                    block=each.block or None,
                    shared_bytes=each.shared_bytes,
                    args=each.args,
                    cluster=each.entry.cluster or each.cluster,
                    sets_cluster=bool(each.cluster and not each.entry.cluster),
                    cooperative=each.cooperative,
                )
            )
        return Solution(
            solver=solver.name,
            constants=solver.constants,
            origin=origin,
            config=solver.named(config),
            workspace_bytes=workspace_bytes,
            arch=str(self._archive.arch.target),
            num_cu=self._num_cu,
            kernels=tuple(kernels),
            arguments=tuple(solver.arguments),
        )

    def _launch(self, launch: Launch, variant: VariantKey, scope: Scope) -> _SizedLaunch:
        stored, symbol, entry, args = self._archive.variant(self._name, variant)
        return _SizedLaunch(
            kernel=variant[0],
            object=stored,
            symbol=symbol,
            entry=entry,
            grid=entry.blocks(_sizes(launch.grid, scope)),
            block=_sizes(launch.block, scope) or entry.block,
            shared_bytes=max(launch.shared_bytes.size(scope), entry.shared_bytes),
            cluster=entry.launch_cluster(_sizes(launch.cluster, scope)),
            cooperative=bool(launch.cooperative.holds(scope) or entry.cooperative),
            args=None if args is None else tuple([_argument(each, scope, self._solver) for each in args]),
        )

    def _fault(self, launch: _SizedLaunch) -> _Fault | None:
        limits = self._limits
        subject = f"kernel {launch.kernel + 1}"
        if words := (
            limits.resource_fault(launch.shared_bytes, launch.entry)
            or limits.cluster_fault(launch.cluster, launch.entry)
            or limits.block_fault(launch.block, launch.entry)
        ):
            return _Fault(f"{subject} {words}", False)
        if words := limits.grid_fault(launch.grid, launch.block, launch.cluster, launch.entry):
            return _Fault(f"{subject} {words}", True)
        for arg in launch.args or ():
            if arg.value is not None:
                words = size_fault(arg.value, arg.type, arg.size) or divisor_fault(arg.value, arg.divisor)
                if words:
                    return _Fault(f"{subject} takes {brief(arg.name)}, which {words}", True)
        return None

    def _nothing(self, what: str) -> NoKernel:
        reason = self._summary.reason
        return NoKernel(
            f"{self._solver.name}: {what} in {self._archive.path} serves {brief(self._problem)}"
            f"{f' ({reason})' if reason else ''}; add a tuning row or a default for it, and build again"
        )


def checked_problem(solver: Solver, problem: Mapping[str, object]) -> dict[str, Value]:
    """The problem's values, in declared order."""
    return _checked(f"{solver.name}: problem field", solver.problem, problem)


def _with_scratch(declared_bytes: int, launches: list[_SizedLaunch]) -> tuple[int, list[_SizedLaunch]]:
    """Adds to the workspace the scratch memory that a compiler asked for. The kernels run in turn, so they share it."""
    if not any(each.entry.global_scratch for each in launches):
        return declared_bytes, launches
    start = -(-declared_bytes // SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
    if (end := start + max(each.entry.global_scratch * prod(each.grid) for each in launches)) not in INT_RANGE:
        raise ExpressionError("the workspace with the kernels' scratch memory does not fit in 64 bits")

    def placed(arg: KernelArgument) -> KernelArgument:
        return arg._replace(value=start) if arg.source == SCRATCH else arg

    return end, [each._replace(args=each.args and tuple(map(placed, each.args))) for each in launches]


def _argument(paired: PairedArg, scope: Scope, solver: Solver) -> KernelArgument:
    declared, slot, number = paired.declared, paired.slot, None
    if declared.expression:
        if not isinstance(value := declared.expression.value(scope), int):
            raise ExpressionError(f"{brief(declared.text)} gives {brief(value)}; an argument is an integer")
        number = int(value)
    elif declared.source == SCRATCH:
        number = 0
    name, source, element, is_callers = declared.text, declared.source, slot.element, declared.source == "caller"
    if is_callers and (stated := solver.elements.get(name)):
        element = element_named(spell_values([stated], [stated.value(scope)])[0])
    place, strided = (slot.offset, slot.size, max(slot.divisor, 1)), is_callers and name in solver.strided
    return KernelArgument(name, source, paired.type, *place, number, element, paired.number, strided, slot.max_bytes)


def _sizes(expressions: Sequence[Expression], scope: Scope) -> tuple[int, ...]:
    return tuple([expression.size(scope) for expression in expressions])


def _checked(label: str, domains: Sequence[Domain], given: Mapping[str, object]) -> dict[str, Value]:
    names = [domain.name for domain in domains]
    if not hasattr(given, "keys"):
        raise KbakeError(f"{label}s are given as {brief(given)}; give a dict with the keys {brief(names)}")
    for name in given:
        if name not in names:
            raise KbakeError(f"{label} {brief(name)} is unknown; {suggest(name, names)}")
    values = {}
    for domain in domains:
        if domain.name not in given:
            raise KbakeError(f"{label} {domain.name!r} is missing; give all of {', '.join(names)}")
        try:
            value = given[domain.name]
            values[domain.name] = domain.parse(str(value)) if isinstance(value, Text) else domain.check(value)
        except KbakeError as error:
            kind = KbakeError if domain.is_open or label.endswith("parameter") else NotApplicable
            raise kind(f"{label} {domain.name!r}: {error}") from None
    return values
