"""A solver's folder: its solver.yaml and the tables beside it."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from kbake.declare.document import Document, Keys, load_document
from kbake.declare.instances import load_instances
from kbake.declare.kernels import KernelSource, load_kernel
from kbake.declare.keys import Key, load_keys
from kbake.declare.names import Names
from kbake.declare.schema import check_schema, load_schema
from kbake.declare.tables import Row, load_problems, load_tuning
from kbake.model.domain import Domain, spell
from kbake.model.errors import KbakeError, Mistakes, brief, suggest
from kbake.model.expression import Expression
from kbake.model.files import Files
from kbake.model.nearest import Nearest
from kbake.model.solver import Config, Launch, Pattern, Rule, Solver


@dataclass(frozen=True)
class Declaration:
    solver: Solver
    folder: str
    document: Document
    kernels: tuple[KernelSource, ...]
    rows: Sequence[Row]
    problems: Sequence[Pattern]
    """The rows of problems.csv."""
    keys: Sequence[Key] = ()
    """For a solver that is a list of MIOpen's keys."""
    warnings: tuple[str, ...] = ()
    """What the tables hold that was left out, or may be misread."""


def load_solver(files: Files, folder: str, processors: Collection[str], mistakes: Mistakes) -> Declaration:
    """Faults in the tables go to `mistakes`, so that planning can add its own. Others are raised."""
    document = load_document(files, f"{folder}/solver.yaml")
    schema = load_schema("solver")
    is_key_list = isinstance(document.data, dict) and "keys" in document.data
    check_schema({**schema["then" if is_key_list else "else"], "$defs": schema["$defs"]}, document.data, document.place)
    if is_key_list:
        return _read_key_list(files, document, folder)
    warnings: list[str] = []
    solver, kernels = _read_solver(files, document, folder, warnings)
    rows: list[Row] = []
    problems: list[Pattern] = []
    with mistakes.at():
        rows = load_tuning(files, folder, solver, processors, warnings)
    with mistakes.at():
        problems = load_problems(files, folder, solver, warnings)
    return Declaration(solver, folder, document, kernels, rows, problems, warnings=tuple(warnings))


def _read_key_list(files: Files, document: Document, folder: str) -> Declaration:
    """To selection, a key is a problem whose two fields are compiled in."""
    if not files.is_file(path := os.path.join(folder, document.data["keys"])):
        raise KbakeError(f"{document.place('keys')}: no file {brief(path)}; write it with `kbake import keys`")
    always, zero = Expression("True"), Expression("0")
    fields = (Domain("name", "str"), Domain("args", "str"))
    launch = Launch(always, tuple(Expression(field.name) for field in fields), (), (), (), zero)
    solver = Solver(os.path.basename(folder), fields, (), {}, always, (), (Rule(always, ()),), zero, (launch,))
    return Declaration(solver, folder, document, (), (), (), load_keys(files, path))


def _read_solver(
    files: Files, document: Document, folder: str, warnings: list[str]
) -> tuple[Solver, tuple[KernelSource, ...]]:
    data = document.data
    mistakes = Mistakes()
    domains: dict[str, list[Domain]] = {"problem": [], "params": []}
    for section, found in domains.items():
        for name, value in data.get(section, {}).items():
            with mistakes.at(document.place(section, name)):
                found.append(_domain(files, folder, name, value, document, warnings))
    mistakes.check()
    problem, params = tuple(domains["problem"]), tuple(domains["params"])
    names = Names(document, problem, params, mistakes)
    kernels = [load_kernel(kernel, ("kernels", n), names, files) for n, kernel in enumerate(data["kernels"])]
    valid = data.get("valid", [])
    solver = Solver(
        os.path.basename(folder),
        problem,
        params,
        names.lets,
        names.condition(data.get("applies", True), ("applies",)),
        tuple(
            names.expression(clause, ("valid", n))
            for n, clause in enumerate(valid if isinstance(valid, list) else [valid])
        ),
        _defaults(data.get("default"), params, names),
        names.guarded(data.get("workspace", 0), ("workspace",)),
        tuple(launch for launch, _ in kernels),
        _nearest(data["nearest"], problem, names) if "nearest" in data else None,
    )
    mistakes.check()
    return solver, tuple(source for _, source in kernels)


def _domain(files: Files, folder: str, name: str, declared: Any, document: Document, warnings: list[str]) -> Domain:
    if isinstance(declared, str):
        return Domain(name, declared)
    if isinstance(declared, dict):
        return load_instances(files, os.path.join(folder, declared["table"]), name, document.data, warnings)
    if min(len(set(declared)), len(set(map(spell, declared)))) < len(declared):
        raise KbakeError(f"{brief(declared)} lists a value twice; remove one")
    return Domain(name, "list", tuple(declared))


def _nearest(declared: Any, problem: Sequence[Domain], names: Names) -> Nearest:
    numeric = [each.name for each in problem if each.kind != "str" and all(type(v) is int for v in each.values)]
    for n, name in enumerate(declared["fields"]):
        if name not in numeric:
            names.refuse(("nearest", "fields", n), f"{brief(name)} is no integer field; {suggest(name, numeric)}")
    return Nearest(tuple(dict.fromkeys(declared["fields"])), declared.get("distance", "euclidean"))


def _defaults(declared: Any, params: Sequence[Domain], names: Names) -> tuple[Rule, ...]:
    always = Expression("True")
    if declared is None and params:
        names.refuse(
            ("params",),
            "a solver with parameters needs a `default`; give a config, a list of rules or the word `compiler`",
        )
    if declared is None or declared == "compiler":
        return (Rule(always, ()),)
    if isinstance(declared, dict):
        return (Rule(always, _config(declared, ("default",), params, names)),)
    rules = []
    for n, rule in enumerate(declared):
        if n == len(declared) - 1 and "when" in rule:
            names.refuse(("default", n), "the last rule has a `when`; add one without, for all other problems")
        when = names.condition(rule.get("when", True), ("default", n, "when"))
        rules.append(Rule(when, _config(rule["config"], ("default", n, "config"), params, names)))
    return tuple(rules)


def _config(declared: dict[str, Any], keys: Keys, params: Sequence[Domain], names: Names) -> Config:
    known = [param.name for param in params]
    strays = [name for name in declared if name not in known]
    for name in strays:
        names.refuse((*keys, name), f"unknown parameter {brief(name)}; {suggest(name, known)}")
    values = []
    for param in params:
        if param.name in declared:
            try:
                values.append(param.parse(spell(declared[param.name])))
            except KbakeError as error:
                names.refuse((*keys, param.name), str(error))
        elif not strays:
            names.refuse(keys, f"the parameter {param.name!r} has no value; add one")
    return tuple(values)
