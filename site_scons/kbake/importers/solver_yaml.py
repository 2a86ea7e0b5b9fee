"""The solver.yaml of an imported solver: writing a new one, and comparing the data with one that is already there."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import yaml

from kbake.declare.yaml_file import load_document
from kbake.importers.draft import INSTANCES, DefaultRule, Draft
from kbake.model.domain import spell
from kbake.model.errors import KbakeError, brief
from kbake.model.files import Files

_TABLE = {"table": INSTANCES}
_KERNELS = """\
# To do: name the kernels, as in
# kernels:
#   - source: kernel.hip
"""


class ExistingSolver(NamedTuple):
    """A solver.yaml in the output folder. It may be unfinished, so it is not held to the schema."""

    path: str
    problem: Mapping[str, object]
    params: Mapping[str, object]
    content: Mapping[str, object]

    def has_default_of(self, draft: Draft) -> bool:
        return self.content.get("default") == _default(draft)

    def conflicts(self, draft: Draft) -> Iterator[str]:
        """The reasons for which a build with this file would refuse the draft's tuning."""
        sections = (("problem", list(draft.problem), self.problem), ("params", draft.params, self.params))
        for section, names, declared in sections:
            if differing := sorted(set(names) ^ set(declared)):
                yield (
                    f"{self.path}: `{section}` and the data differ in {brief(differing)}; "
                    "make them agree, or import everything in one command into another --output"
                )
                continue
            for position, name in enumerate(names):
                if isinstance(values := declared[name], list):
                    tables = [rows if section == "problem" else rows.values() for rows in draft.rows.values()]
                    given = {spell(row[position]) for table in tables for row in table if row[position] is not None}
                    if unlisted := sorted(given - set(map(spell, values))):
                        yield f"{self.path}: {section}.{name} lacks {brief(unlisted)} of the data; add them"
                elif name == "instance" and values not in (_TABLE, "str"):
                    yield f"{self.path}: {section}.{name} is not the table {INSTANCES}; choose another --output"

    def additions(self, draft: Draft) -> str:
        """Gives, as YAML, what the draft declares and this file does not. A workspace that differs may be too small."""
        ours, theirs = _content(draft), self.content
        missing = {key: value for key, value in ours.items() if key in ("nearest", "default") and key not in theirs}
        if draft.workspace and draft.workspace not in str(theirs.get("workspace")):
            missing["workspace"] = draft.workspace
        if clauses := [clause for clause in draft.valid if clause not in str(theirs.get("valid"))]:
            missing["valid"] = clauses
        return _dump(missing).rstrip()


def read_existing(files: Files, path: str) -> ExistingSolver:
    content = load_document(files, path).data
    if isinstance(content, dict):
        problem, params = content.get("problem", {}), content.get("params", {})
        if isinstance(problem, dict) and isinstance(params, dict):
            return ExistingSolver(path, problem, params, content)
    raise KbakeError(f"{path}: this declares no solver; remove it, or choose another --output")


def lacking_keys(draft: Draft, existing: ExistingSolver | None) -> list[str]:
    """The keys that the user must still add before the solver can be built."""
    content = existing.content if existing else _content(draft)
    return [key for key in (["kernels", "default"] if draft.params else ["kernels"]) if key not in content]


def new_text(draft: Draft) -> str:
    text = _dump(_content(draft))
    if "default" in lacking_keys(draft, None):
        uses = Counter(config for rows in draft.rows.values() for config in rows.values())
        config = min(
            uses,
            key=lambda config: (-uses[config], [(type(each) is str, each) for each in config]),
            default=draft.suggested_default,
        )
        which = "The commonest config is" if uses else "The config that asserts least is"
        text += f"# To do: give a default that is valid for untuned problems. {which}\n"
        text += "# " + _dump({"default": dict(zip(draft.params, config, strict=True))})
    return text + _KERNELS


def _content(draft: Draft) -> dict[str, object]:
    nearest = draft.nearest
    content: dict[str, object] = {
        "description": draft.description,
        "problem": draft.problem,
        "params": draft.own_params or {name: _TABLE if name == "instance" else "int" for name in draft.params},
        "valid": draft.valid,
        "workspace": draft.workspace,
        "nearest": nearest
        and {"fields": list(nearest.fields), "distance": nearest.distance}
        | ({"ties": nearest.ties} if nearest.ties else {}),
        "default": _default(draft),
    }
    return {key: value for key, value in content.items() if value}


def _default(draft: Draft) -> object:
    if draft.compiler_chooses:
        return "compiler"
    if len(draft.default_rules) == 1:
        return {"instance": draft.default_rules[0].instance}
    return list(map(_rule, draft.default_rules))


def _rule(rule: DefaultRule) -> dict[str, object]:
    config = {"instance": rule.instance}
    return {"when": rule.when, "config": config} if rule.when else {"config": config}


def _dump(content: Mapping[str, object]) -> str:
    return "".join(
        yaml.safe_dump(
            {key: value},
            default_flow_style=None if key in ("nearest", "default") and not isinstance(value, str) else False,
            sort_keys=False,
            width=1 << 20,
        )
        for key, value in content.items()
    )
