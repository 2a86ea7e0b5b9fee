"""Plans the configs that are not tied to a tuning row: the defaults and, on request, the whole parameter space."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from math import prod

from kbake.declare.solver import Declaration
from kbake.model.errors import KbakeError
from kbake.model.expression import Expression, ExpressionError, Scope, Value
from kbake.model.solver import Config, Rule
from kbake.model.syntax import Node
from kbake.plan.checks import finite_combinations, show
from kbake.plan.conditions import Conditions, unless
from kbake.plan.simplify import TRUE
from kbake.plan.targets import MAX_TARGETS, TargetMaker, TooManyVariants, check_size


class Defaults:
    def __init__(
        self, declaration: Declaration, counts: Sequence[int | None], conditions: Conditions, targets: TargetMaker
    ) -> None:
        self._declaration = declaration
        self._solver = declaration.solver
        self._counts = counts
        self._conditions = conditions
        self._targets = targets
        self._problems: dict[bool, list[dict[str, Value]]] = {}
        self.warnings: dict[str, None] = {}

    def add_rules(self) -> list[Rule]:
        """Adds each rule where no earlier one wins. Returns those that could be built only for the problems on file."""
        winners: dict[tuple[int, int | None], list[Node]] = defaultdict(list)
        return [rule for rule in self._solver.defaults if not self._add(rule.config, "default", winners, rule.when)]

    def add_parameter_space(self, tuned: Iterable[Config]) -> None:
        """Adds every config. An open parameter takes the values that the defaults and the tuned configs give it."""
        solver = self._solver
        given = [config for config in (*(rule.config for rule in solver.defaults), *tuned) if config]
        axes = [
            sorted({config[n] for config in given}) if param.is_open else param.values
            for n, param in enumerate(solver.params)
        ]
        size = prod(map(len, axes)) * len(self._known_problems((True,))) * len(self._counts)
        if size > MAX_TARGETS:
            raise KbakeError(
                f"configs=all would weigh {size:,} targets, over the limit of {MAX_TARGETS:,}; "
                f"shorten the lists in `params`, or pass exclude={solver.name}"
            )
        for config in product(*axes):
            self._add(config, "config under configs=all", defaultdict(list))

    def _add(
        self, config: Config, origin: str, winners: dict[tuple[int, int | None], list[Node]], *when: Expression
    ) -> bool:
        """Adds a config for the known problems, and tells whether its objects serve every other problem too.

        For each known problem's number and each count, `winners` says where earlier configs win. This one is added.
        """
        conditions, opened = self._conditions, self._solver.open_compiled_in(config)
        too_many: set[tuple[str, ...]] = set()
        for number, fields in enumerate(self._known_problems(config)):
            missing = tuple([name for name in opened if name not in fields])
            if missing in too_many and len(missing) < len(opened):
                continue  # finding that out again for each of thousands of problems would be slow
            for count in self._counts:
                scope = conditions.scope(config, fields, count)
                try:
                    usable = conditions.usable(config, scope, *when)
                except ExpressionError as error:
                    raise ExpressionError(f"{error}, for {show(self._solver.named(config) | fields)}") from None
                where = unless(usable, winners[number, count])
                if conditions.cases.is_possible(where):
                    try:
                        self._targets.add(config, fields, count, origin, where, scope)
                        winners[number, count].append(usable)
                    except TooManyVariants:
                        too_many.add(missing)
                elif when:
                    self._warn_if_it_cannot_launch(config, fields, scope, when, winners[number, count])
        return opened not in too_many

    def _warn_if_it_cannot_launch(
        self, config: Config, fields: dict[str, Value], scope: Scope, when: Sequence[Expression], rivals: list[Node]
    ) -> None:
        """Warns of a rule that is not built. It is worth a word if only a limit keeps it from winning."""
        conditions = self._conditions
        if conditions.launches.possible(config, scope) == TRUE:
            return
        if conditions.cases.is_possible(unless(conditions.valid(config, scope, *when), rivals)):
            values = show(self._solver.named(config) | fields)
            place, fault = self._declaration.document.place("default"), conditions.launches.fault(config, scope)
            self.warnings[f"{place}: default left out{values and f' ({values})'}: it cannot launch: {fault}"] = None

    def _known_problems(self, config: Config) -> list[dict[str, Value]]:
        """The settings of the compiled-in fields: all of the finite ones, with each setting of the open ones."""
        if bool(config) not in self._problems:
            settings = list(self._open_settings(config))
            finite = list(finite_combinations(self._solver, self._solver.compiled_in(config)))
            check_size(len(settings) * len(finite))
            self._problems[bool(config)] = [each | more for each in settings for more in finite]
        return self._problems[bool(config)]

    def _open_settings(self, config: Config) -> Iterator[dict[str, Value]]:
        """The settings to try: those on file; the same without the fields that reach the compiler in few values; and
        none at all.
        """
        solver, declaration = self._solver, self._declaration
        opened, listed = solver.open_compiled_in(config), solver.must_be_listed(config)
        positions = [n for n, field in enumerate(solver.problem) if field.name in opened]
        on_file = [*declaration.problems, *(row.problem for row in declaration.rows)] if opened else []
        settings = {tuple([pattern[n] for n in positions]) for pattern in on_file}
        if len(listed) < len(opened):
            keep = [name in listed for name in opened]
            settings |= {tuple([v if kept else None for v, kept in zip(each, keep, strict=True)]) for each in settings}
        settings.add((None,) * len(opened))
        for each in sorted(settings, key=lambda setting: [(value is None, value) for value in setting]):
            yield {name: value for name, value in zip(opened, each, strict=True) if value is not None}
