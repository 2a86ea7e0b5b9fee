"""The `kernels` of a solver.yaml: what is compiled, and how it is launched."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kbake.declare.document import Keys
from kbake.declare.names import Names
from kbake.declare.template import Template
from kbake.declare.text import read_text
from kbake.model.errors import brief
from kbake.model.expression import Expression
from kbake.model.files import Files
from kbake.model.job import LANGUAGES
from kbake.model.solver import Launch

MAX_MLIR_BYTES = 64 << 20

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
    text: Template
    """For MLIR: the sources, which have placeholders too."""
    pipeline: Template
    place: str
    """Where `source` stands, for messages."""


def load_kernel(data: Mapping[str, Any], keys: Keys, names: Names, files: Files) -> tuple[Launch, KernelSource]:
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

    pipeline = template(data.get("pipeline", ""), "pipeline")
    text = _mlir_text(data, keys, sources, names, files)
    for key, templates in (("source", [*sources, text]), ("entry", [entry]), ("pipeline", [pipeline])):
        for expression in (each for template in templates for each in template.expressions):
            names.check_guard(expression, (*keys, key))
    always = [*(each for t in (*sources, entry, text, pipeline) for each in t.expressions), *untuned.expressions]
    variant = {expression.text: expression for expression in always}
    tuned = {each.text: each for each in flags.expressions if each.text not in variant}
    if names.compiler_chooses and flags != untuned and not tuned:
        # The compiler's own config has other flags, so its key must differ even where the values are the same.
        tuned = {each.text: each for each in flags.expressions}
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
    return launch, KernelSource(sources, entry, data.get("language"), includes, flags, untuned, text, pipeline, place)


def _mlir_text(
    data: Mapping[str, Any], keys: Keys, sources: Sequence[Template], names: Names, files: Files
) -> Template:
    """The placeholders of an MLIR kernel's sources, each checked at its own line."""
    if data.get("language", LANGUAGES.get(os.path.splitext(sources[-1].text)[1].lower())) != "mlir":
        if "pipeline" in data:
            names.refuse((*keys, "pipeline"), "only an MLIR source has a pipeline; remove it")
        return names.template("", keys)
    for key in {"defines", "include"}.intersection(data):
        names.refuse((*keys, key), "MLIR has no preprocessor; write ${expression} in the source instead")
    if re.search(r"^\s*builtin\.module|rocdl-attach-target|gpu-module-to-binary", data.get("pipeline", "")):
        names.refuse(
            (*keys, "pipeline"),
            "give only the passes that lower to ROCDL; kbake adds builtin.module( ), the target and the serialising",
        )
    found: list[str] = []
    for source in sources:
        path = os.path.join(os.path.dirname(names.document.path), source.text)
        if source.expressions or not files.is_file(path):
            names.refuse((*keys, "source"), f"no file {brief(source.text)}; an MLIR source needs a fixed path")
            continue
        for number, line in enumerate(read_text(files, path, MAX_MLIR_BYTES).split("\n"), 1):
            if "${" in line:
                found += [each.text for each in names.template_at(line, f"{path}:{number}").expressions]
    return names.template("".join(f"${{{each}}}" for each in dict.fromkeys(found)), (*keys, "source"))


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
