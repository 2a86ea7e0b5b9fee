"""The `kernels` of a solver.yaml: what is compiled, and how it is launched."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from kbake.declare.document import Keys
from kbake.declare.names import Names
from kbake.declare.template import Template
from kbake.model.expression import Expression
from kbake.model.solver import Launch

# Options whose value is the next item: the two are kept or left out together.
_PAIRED = re.compile(r"-(mllvm|X[a-z_]+|include|imacros|isystem|iquote|[DUI])")


class Flags(NamedTuple):
    defines: tuple[tuple[str, Template], ...]
    options: tuple[Template, ...]

    @property
    def expressions(self) -> list[Expression]:
        templates = [*(template for _, template in self.defines), *self.options]
        return [expression for template in templates for expression in template.expressions]


class KernelSource(NamedTuple):
    sources: tuple[Template, ...]
    entry: Template
    language: str | None
    includes: tuple[str, ...]
    flags: Flags
    untuned_flags: Flags
    """What is left of `flags` where the compiler chooses the config."""
    place: str
    """Where `source` stands, for messages."""


def load_kernel(data: Mapping[str, Any], keys: Keys, names: Names) -> tuple[Launch, KernelSource]:
    def template(value: object, *more: str | int) -> Template:
        return names.template(str(int(value)) if isinstance(value, int) else str(value), (*keys, *more))

    def sizes(key: str) -> tuple[Expression, ...]:
        return tuple(names.guarded(item, (*keys, key, n)) for n, item in enumerate(_listed(data.get(key, []))))

    sources = tuple(template(source, "source") for source in _listed(data["source"]))
    entry = template(data.get("entry", ""), "entry")
    defines = {name: template(value, "defines", name) for name, value in data.get("defines", {}).items()}
    options = [template(option, "options", n) for n, option in enumerate(data.get("options", []))]
    for n, option in enumerate(options):
        if option.text in ("-Wa", "-Wl", "-Wp"):
            names.refuse((*keys, "options", n), f"a comma cut {option.text!r} short; put the option in quotes")
    flags = Flags(tuple(defines.items()), tuple(options))
    untuned = _without_params(flags, names)

    for key, templates in (("source", sources), ("entry", [entry])):
        for expression in (each for template in templates for each in template.expressions):
            names.check_guard(expression, (*keys, key))
    always = [*(each for t in (*sources, entry) for each in t.expressions), *untuned.expressions]
    variant = {expression.text: expression for expression in always}
    tuned = {each.text: each for each in flags.expressions if each.text not in variant}
    launch = Launch(
        names.guarded(data.get("when", True), (*keys, "when")),
        tuple(variant.values()),
        tuple(tuned.values()),
        sizes("grid"),
        sizes("block"),
        names.guarded(data.get("shared_bytes", 0), (*keys, "shared_bytes")),
    )
    includes = tuple(_listed(data.get("include", [])))
    place = names.document.place(*keys, "source")
    return launch, KernelSource(sources, entry, data.get("language"), includes, flags, untuned, place)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _without_params(flags: Flags, names: Names) -> Flags:
    options: list[Template] = []
    for option in flags.options:
        if not names.params_behind(option.expressions):
            options.append(option)
        elif options and _PAIRED.fullmatch(options[-1].text):
            options.pop()
    defines = tuple(each for each in flags.defines if not names.params_behind(each[1].expressions))
    return Flags(defines, tuple(options))
