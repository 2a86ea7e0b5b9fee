"""A solver: all that is needed to choose a config and launch its kernels, and nothing of its sources."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kbake.model.arguments import DeclaredArg
from kbake.model.domain import Domain
from kbake.model.expression import Expression, Scope, Value, spell_values, values_of
from kbake.model.lazy import lazy_property
from kbake.model.lets import check_cost, passed_on, reads
from kbake.model.nearest import Nearest
from kbake.model.record import decode
from kbake.model.stored_solver import StoredArg, StoredDomain, StoredLaunch, StoredSolver
from kbake.model.syntax import Datum, portable

Config = tuple[Value, ...]
"""A value for each parameter, in declared order; empty where the compiler chooses."""

Pattern = tuple[Value | None, ...]
"""A value for each problem field, in declared order; None means any."""


class Rule(NamedTuple):
    when: Expression
    config: Config


class Launch(NamedTuple):
    """One of a solver's kernels."""

    when: Expression
    variant: tuple[Expression, ...]
    """The `${...}` of its texts. Their values tell its compiled variants apart."""
    tuned_variant: tuple[Expression, ...]
    """The placeholders that are left out where the compiler chooses."""
    grid: tuple[Expression, ...]
    block: tuple[Expression, ...]
    shared_bytes: Expression
    args: tuple[DeclaredArg, ...] | None = None
    cluster: tuple[Expression, ...] = ()
    cooperative: Expression = Expression("False")

    def placeholders(self, config: Config) -> tuple[Expression, ...]:
        return self.variant + self.tuned_variant if config else self.variant

    def key(self, config: Config, scope: Scope) -> tuple[str, ...]:
        """The values of the `${...}`, as the compiler sees them."""
        placeholders = self.placeholders(config)
        return spell_values(placeholders, values_of(placeholders, scope))


@dataclass(frozen=True)
class Solver:
    name: str
    problem: tuple[Domain, ...]
    params: tuple[Domain, ...]
    lets: Mapping[str, Expression]
    applies: Expression
    valid: tuple[Expression, ...]
    defaults: tuple[Rule, ...]
    workspace: Expression
    kernels: tuple[Launch, ...]
    nearest: Nearest | None = None
    arguments: Mapping[str, str] = field(default_factory=dict)
    """What the caller supplies: each name, with its type if the declaration states one."""
    elements: Mapping[str, Expression] = field(default_factory=dict)
    """What gives the type of a pointer's elements, for those of `arguments` that state it."""
    strided: tuple[str, ...] = ()
    """The `arguments` whose arrays need not be contiguous."""
    constants: Mapping[str, int] = field(default_factory=dict)
    """The items of the caller's tuples that are compiled in."""

    def scope(self, known: Mapping[str, Datum], config: Config) -> Scope:
        """The known values, with those of the config."""
        scope = Scope(self.lets, known)
        if not config:
            scope.update((name, None) for param in self.params for name in (param.name, *param.columns))
            return scope
        scope.update(zip(self._param_names, config, strict=False))
        for number, table in self._tables:
            scope.update(table.instances[config[number]])
        return scope

    def clauses(self, config: Config) -> tuple[Expression, ...]:
        """The `valid` clauses that bind a config."""
        return self.valid if config else self._valid_without_params

    def is_valid(self, config: Config, scope: Scope) -> bool | None:
        verdict: bool | None = True
        for clause in self.clauses(config):
            holds = clause.holds(scope)
            if holds is False:
                return False
            verdict = verdict and holds
        return verdict

    def reads_params(self, expressions: Iterable[Expression]) -> bool:
        return not reads(expressions, self.lets).isdisjoint(param.name for param in self.params)

    def compiled_in(self, config: Config) -> frozenset[str]:
        """The names whose values reach the compiler."""
        return self._compiled_in[bool(config)]

    def open_compiled_in(self, config: Config) -> tuple[str, ...]:
        """The open problem fields among them, in declared order."""
        return self._open_among(self.compiled_in(config))

    def must_be_listed(self, config: Config) -> tuple[str, ...]:
        """The open fields that can give a `${...}` many values. Only listed problems can be built for them."""
        return self._open_among(passed_on((e for each in self.kernels for e in each.placeholders(config)), self.lets))

    @property
    def compiles_num_cu(self) -> bool:
        return "num_cu" in self._compiled_in[True]

    def named(self, config: Config) -> dict[str, Value]:
        return dict(zip(self._param_names, config, strict=False))

    def known_fields(self, pattern: Pattern) -> dict[str, Value]:
        return {name: value for name, value in zip(self._field_names, pattern, strict=True) if value is not None}

    def _open_among(self, names: frozenset[str]) -> tuple[str, ...]:
        return tuple(each.name for each in self.problem if each.is_open and each.name in names)

    @lazy_property
    def _field_names(self) -> list[str]:
        return [each.name for each in self.problem]

    @lazy_property
    def _param_names(self) -> list[str]:
        return [param.name for param in self.params]

    @lazy_property
    def _tables(self) -> list[tuple[int, Domain]]:
        return [(number, param) for number, param in enumerate(self.params) if param.instances]

    @lazy_property
    def _valid_without_params(self) -> tuple[Expression, ...]:
        return tuple(clause for clause in self.valid if not self.reads_params([clause]))

    @lazy_property
    def _compiled_in(self) -> tuple[frozenset[str], frozenset[str]]:
        always = reads((each for kernel in self.kernels for each in kernel.variant), self.lets)
        tuned = reads((each for kernel in self.kernels for each in kernel.tuned_variant), self.lets)
        return always, always | tuned

    def expressions(self) -> Iterator[Expression]:
        """All but the `let` names' own."""
        yield from (self.applies, self.workspace, *self.valid, *(rule.when for rule in self.defaults))
        yield from self.elements.values()
        for kernel in self.kernels:
            yield from (kernel.when, *kernel.variant, *kernel.tuned_variant)
            yield from (*kernel.grid, *kernel.block, kernel.shared_bytes, *kernel.cluster, kernel.cooperative)
            yield from (arg.expression for arg in kernel.args or () if arg.expression)

    def to_index(self) -> dict[str, object]:
        """The plain data that `StoredSolver` describes."""

        def plain(part: Expression | Sequence[Expression]) -> str | list[str]:
            return portable(part.text) if isinstance(part, Expression) else [portable(each.text) for each in part]

        def item(arg: DeclaredArg) -> tuple[object, ...]:
            text = portable(arg.text) if arg.expression else arg.text
            return arg.parameter, arg.source, text, *filter(None, [arg.member])

        def launch(kernel: Launch) -> dict[str, object]:
            parts = {name: plain(part) for name, part in kernel._asdict().items() if name != "args"}
            return {**parts, "args": kernel.args and list(map(item, kernel.args))}

        def domain(each: Domain) -> dict[str, object]:
            cells = [list(row.values()) for row in each.instances.values()]
            table = {"columns": each.columns, "cells": cells} if cells else {}
            return {"name": each.name, "kind": each.kind, "values": each.values, **table}

        return {
            "name": self.name,
            "problem": [domain(each) for each in self.problem],
            "params": [domain(each) for each in self.params],
            "let": {name: plain(let) for name, let in self.lets.items()},
            "applies": plain(self.applies),
            "valid": plain(self.valid),
            "defaults": [(plain(rule.when), rule.config) for rule in self.defaults],
            "workspace": plain(self.workspace),
            "nearest": self.nearest and self.nearest[:2],
            "kernels": [launch(each) for each in self.kernels],
            "arguments": list(self.arguments.items()),
            **({"elements": {name: plain(each) for name, each in self.elements.items()}} if self.elements else {}),
            **({"strided": self.strided} if self.strided else {}),
            **({"constants": self.constants} if self.constants else {}),
        }

    @classmethod
    def from_index(cls, data: object) -> Solver:
        """Checks the shape of the data and the cost of its expressions."""
        stored = decode(StoredSolver, data)
        solver = cls(
            stored.name,
            tuple(map(_domain, stored.problem)),
            tuple(map(_domain, stored.params)),
            {name: Expression(text) for name, text in stored.let.items()},
            Expression(stored.applies),
            _parsed(stored.valid),
            tuple(Rule(Expression(rule.when), rule.config) for rule in stored.defaults),
            Expression(stored.workspace),
            tuple(map(_launch, stored.kernels)),
            stored.nearest and Nearest(*stored.nearest),
            dict(stored.arguments),
            {name: Expression(text) for name, text in (stored.elements or {}).items()},
            stored.strided,
            stored.constants or {},
        )
        for expression in solver.expressions():
            check_cost(expression, solver.lets)
        return solver


def _parsed(texts: Iterable[str]) -> tuple[Expression, ...]:
    return tuple(map(Expression, texts))


def _domain(stored: StoredDomain) -> Domain:
    rows = zip(stored.values, stored.cells, strict=False)
    instances = {name: dict(zip(stored.columns, cells, strict=True)) for name, cells in rows}
    return Domain(stored.name, stored.kind, stored.values, instances)


def _launch(stored: StoredLaunch) -> Launch:
    return Launch(
        when=Expression(stored.when),
        variant=_parsed(stored.variant),
        tuned_variant=_parsed(stored.tuned_variant),
        grid=_parsed(stored.grid),
        block=_parsed(stored.block),
        shared_bytes=Expression(stored.shared_bytes),
        args=None if stored.args is None else tuple(map(_arg, stored.args)),
        cluster=_parsed(stored.cluster),
        cooperative=Expression(stored.cooperative),
    )


def _arg(stored: StoredArg) -> DeclaredArg:
    if stored.source not in ("caller", "workspace", "expression"):
        raise ValueError("an argument has an unknown source")
    return DeclaredArg(*stored[:3], Expression(stored.text) if stored.source == "expression" else None, stored.member)
