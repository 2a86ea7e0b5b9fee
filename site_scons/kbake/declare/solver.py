"""A solver's folder: its solver.yaml and the tables beside it."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kbake.declare.arguments import Arguments
from kbake.declare.document import Document, Field
from kbake.declare.instances import load_instances
from kbake.declare.kernels import KernelSource, load_kernel
from kbake.declare.language import Languages
from kbake.declare.names import Names
from kbake.declare.tables import Row, load_problems, load_tuning, shortened_models
from kbake.model.domain import Domain, spell
from kbake.model.errors import KbakeError, Mistakes, brief, suggest
from kbake.model.expression import Expression
from kbake.model.files import Files
from kbake.model.nearest import Nearest
from kbake.model.solver import Config, Pattern, Rule, Solver


@dataclass(frozen=True)
class Declaration:
    solver: Solver
    folder: str
    document: Document
    kernels: tuple[KernelSource, ...]
    rows: Sequence[Row]
    problems: Sequence[Pattern]
    """The rows of problems.csv."""
    warnings: tuple[str, ...] = ()
    """What the tables hold that was left out, or may be misread."""


def load_solver(
    files: Files,
    document: Document,
    processors: Collection[str],
    languages: Languages,
    mistakes: Mistakes,
    models: Collection[str] = (),
) -> Declaration:
    """Faults in the tables go to `mistakes`, so that planning can add its own. Others are raised."""
    folder = os.path.dirname(document.path)
    warnings: list[str] = []
    solver, kernels = _read_solver(files, document, languages, warnings)
    rows: list[Row] = []
    problems: list[Pattern] = []
    with mistakes.at():
        rows = load_tuning(files, folder, solver, processors, warnings)
        warnings += shortened_models(rows, models)
    with mistakes.at():
        problems = load_problems(files, folder, solver, warnings)
    return Declaration(solver, folder, document, kernels, rows, problems, warnings=tuple(warnings))


def _read_solver(
    files: Files, document: Document, languages: Languages, warnings: list[str]
) -> tuple[Solver, tuple[KernelSource, ...]]:
    top, mistakes = document.top, Mistakes()
    domains: dict[str, list[Domain]] = {"problem": [], "params": []}
    for section, found in domains.items():
        for name, field in top[section].pairs().items():
            with mistakes.at(field.place):
                found.append(_domain(files, name, field, warnings))
    mistakes.check()
    problem, params = tuple(domains["problem"]), tuple(domains["params"])
    names = Names(document, problem, params, mistakes)
    arguments = Arguments(names, problem + params)
    kernels = [load_kernel(field, names, arguments, files, languages) for field in top["kernels"]]
    if not mistakes:
        arguments.check_all_used()
    solver = Solver(
        os.path.basename(os.path.dirname(document.path)),
        problem,
        params,
        names.lets,
        names.condition(top["applies"].value(True), ("applies",)),
        tuple(names.expression(clause.value(), clause.keys) for clause in top["valid"]),
        _defaults(top["default"], params, names),
        names.guarded(top["workspace"].value(0), ("workspace",)),
        tuple(launch for launch, _ in kernels),
        _nearest(top["nearest"], problem, names) if top["nearest"] else None,
        arguments.types,
        arguments.elements,
        arguments.strided(),
        arguments.constants(),
    )
    mistakes.check()
    return solver, tuple(source for _, source in kernels)


def _domain(files: Files, name: str, field: Field, warnings: list[str]) -> Domain:
    if isinstance(field.data, str):
        return Domain(name, field.data)
    if field["table"]:
        path = os.path.join(os.path.dirname(field.document.path), field["table"].text())
        return load_instances(files, path, name, field.document.data, warnings)
    values = [item.value() for item in field]
    if min(len(set(values)), len(set(map(spell, values)))) < len(values):
        raise KbakeError(f"{brief(values)} lists a value twice; remove one")
    return Domain(name, "list", tuple(values))


def _nearest(field: Field, problem: Sequence[Domain], names: Names) -> Nearest:
    numeric = [each.name for each in problem if each.kind != "str" and all(type(v) is int for v in each.values)]
    for item in field["fields"]:
        if (name := item.text()) not in numeric:
            names.refuse(item.keys, f"{brief(name)} is no integer field; {suggest(name, numeric)}")
    fields = tuple(dict.fromkeys(field["fields"].texts()))
    return Nearest(fields, field["distance"].text("euclidean"), field["ties"].text())


def _defaults(field: Field, params: Sequence[Domain], names: Names) -> tuple[Rule, ...]:
    always = Expression("True")
    if not field and params:
        names.refuse(
            ("params",),
            "a solver with parameters needs a `default`; give a config, a list of rules or the word `compiler`",
        )
    if not field or field.data == "compiler":
        return (Rule(always, ()),)
    if isinstance(field.data, dict):
        return (Rule(always, _config(field, params, names)),)
    *_, last = rules = list(field)
    if last["when"]:
        names.refuse(last.keys, "the last rule has a `when`; add one without, for all other problems")
    return tuple(
        Rule(names.condition(rule["when"].value(True), rule["when"].keys), _config(rule["config"], params, names))
        for rule in rules
    )


def _config(field: Field, params: Sequence[Domain], names: Names) -> Config:
    known = [param.name for param in params]
    strays = [name for name in field.pairs() if name not in known]
    for name in strays:
        names.refuse(field[name].keys, f"unknown parameter {brief(name)}; {suggest(name, known)}")
    values = []
    for param in params:
        if given := field[param.name]:
            try:
                values.append(param.parse(spell(given.value())))
            except KbakeError as error:
                names.refuse(given.keys, str(error))
        elif not strays:
            names.refuse(field.keys, f"the parameter {param.name!r} has no value; add one")
    return tuple(values)
