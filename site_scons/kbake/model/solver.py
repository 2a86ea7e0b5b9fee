"""A solver: all that is needed to choose a config and launch its kernels, and nothing of its sources."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from kbake.model.domain import Domain
from kbake.model.expression import Expression, Scope, Value
from kbake.model.lets import check_cost, reads
from kbake.model.nearest import Nearest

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
    """Those of them that are left out where the compiler chooses."""
    grid: tuple[Expression, ...]
    block: tuple[Expression, ...]
    shared_bytes: Expression

    def placeholders(self, config: Config) -> tuple[Expression, ...]:
        return self.variant + self.tuned_variant if config else self.variant

    def key(self, config: Config, scope: Scope) -> tuple[str, ...]:
        return tuple([expression.render(scope) for expression in self.placeholders(config)])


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

    def scope(self, known: Mapping[str, Any], config: Config) -> Scope:
        scope = Scope(self.lets, known)
        if not config:
            scope.update((name, None) for param in self.params for name in (param.name, *param.columns))
        for param, value in zip(self.params, config, strict=False):
            scope[param.name] = value
            if param.instances:
                scope.update(param.instances[value])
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

    @property
    def compiles_num_cu(self) -> bool:
        return "num_cu" in self._compiled_in[True]

    def named(self, config: Config) -> dict[str, Value]:
        return {param.name: value for param, value in zip(self.params, config, strict=False)}

    def known_fields(self, pattern: Pattern) -> dict[str, Value]:
        fields = zip(self.problem, pattern, strict=True)
        return {field.name: value for field, value in fields if value is not None}

    @cached_property
    def _valid_without_params(self) -> tuple[Expression, ...]:
        return tuple(clause for clause in self.valid if not self.reads_params([clause]))

    @cached_property
    def _compiled_in(self) -> tuple[frozenset[str], frozenset[str]]:
        always = reads((each for kernel in self.kernels for each in kernel.variant), self.lets)
        tuned = reads((each for kernel in self.kernels for each in kernel.tuned_variant), self.lets)
        return always, always | tuned

    def _expressions(self) -> Iterator[Expression]:
        yield from (self.applies, self.workspace, *self.valid, *(rule.when for rule in self.defaults))
        for kernel in self.kernels:
            yield from (kernel.when, *kernel.variant, *kernel.tuned_variant)
            yield from (*kernel.grid, *kernel.block, kernel.shared_bytes)

    def to_index(self) -> dict[str, Any]:
        def plain(part: Expression | Sequence[Expression]) -> str | list[str]:
            return part.text if isinstance(part, Expression) else [each.text for each in part]

        def domain(each: Domain) -> dict[str, Any]:
            cells = [list(row.values()) for row in each.instances.values()]
            table = {"columns": each.columns, "cells": cells} if cells else {}
            return {"name": each.name, "kind": each.kind, "values": each.values, **table}

        return {
            "name": self.name,
            "problem": [domain(each) for each in self.problem],
            "params": [domain(each) for each in self.params],
            "let": {name: let.text for name, let in self.lets.items()},
            "applies": self.applies.text,
            "valid": plain(self.valid),
            "defaults": [(rule.when.text, rule.config) for rule in self.defaults],
            "workspace": self.workspace.text,
            "nearest": self.nearest,
            "kernels": [{name: plain(part) for name, part in k._asdict().items()} for k in self.kernels],
        }

    @classmethod
    def from_index(cls, data: Mapping[str, Any]) -> Solver:
        def parsed(part: str | Sequence[str]) -> Any:
            return Expression(part) if isinstance(part, str) else tuple(map(Expression, part))

        def domain(each: Mapping[str, Any]) -> Domain:
            rows = zip(each["values"], each.get("cells", ()), strict=False)
            instances = {name: dict(zip(each["columns"], cells, strict=True)) for name, cells in rows}
            return Domain(each["name"], each["kind"], tuple(each["values"]), instances)

        solver = cls(
            data["name"],
            tuple(map(domain, data["problem"])),
            tuple(map(domain, data["params"])),
            {name: Expression(text) for name, text in data["let"].items()},
            Expression(data["applies"]),
            parsed(data["valid"]),
            tuple(Rule(Expression(when), tuple(config)) for when, config in data["defaults"]),
            Expression(data["workspace"]),
            tuple(Launch(*(parsed(kernel[name]) for name in Launch._fields)) for kernel in data["kernels"]),
            data["nearest"] and Nearest(*data["nearest"]),
        )
        for expression in solver._expressions():
            check_cost(expression, solver.lets)
        return solver
