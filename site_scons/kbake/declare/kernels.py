"""The `kernels` of a solver.yaml: what is compiled, and how it is launched."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kbake.declare.arguments import Arguments
from kbake.declare.document import Field
from kbake.declare.kernel_text import KernelText
from kbake.declare.language import Language, Languages
from kbake.declare.names import Names
from kbake.declare.template import Template
from kbake.model.expression import Expression
from kbake.model.files import Files
from kbake.model.solver import Launch

# Options whose value is the next item: the two are kept or left out together.
_PAIRED = re.compile(r"-(mllvm|X[a-z_]+|include|imacros|isystem|iquote|[DUI])")


class Flags(NamedTuple):
    defines: tuple[tuple[str, Template], ...]
    options: tuple[Template, ...]
    options_outside_key: tuple[Template, ...]

    @property
    def expressions(self) -> list[Expression]:
        templates = [*(template for _, template in self.defines), *self.options, *self.options_outside_key]
        return [expression for template in templates for expression in template.expressions]


class GeneratorText(NamedTuple):
    """A kernel's `generator`, before its `${...}` are filled in."""

    command: tuple[Template, ...]
    inputs: tuple[Template, ...]
    place: str


class KernelSource(NamedTuple):
    sources: tuple[Template, ...]
    entry: Template
    language: Language | None
    """The source's language. It is None where the source's extension decides."""
    includes: tuple[str, ...]
    flags: Flags
    untuned_flags: Flags
    """What is left of `flags` where the compiler chooses the config."""
    details: tuple[tuple[str, Template], ...]
    """What the language's back end made of its own keys."""
    place: str
    """Where `source` stands, for messages."""
    generator: GeneratorText | None
    kdb_key: Mapping[str, Template]
    """The parts of `name`, `args` and `prefix` that are declared."""


def load_kernel(
    field: Field, names: Names, arguments: Arguments, files: Files, languages: Languages
) -> tuple[Launch, KernelSource]:
    def sizes(key: str) -> tuple[Expression, ...]:
        return tuple(names.guarded(item.value(), item.keys) for item in field[key])

    kernel = KernelText(field, names, files)
    entry = kernel.template(field["entry"])
    named = languages.by_name.get(field["language"].text())
    language = named or languages.guess(kernel.sources[-1].text)
    define = kernel.literal if language and language.is_python else kernel.template
    defines = tuple((name, define(value)) for name, value in field["defines"].pairs().items())
    options, outside_key = (tuple(map(kernel.template, field[key])) for key in ("options", "options_outside_key"))
    for option in (*field["options"], *field["options_outside_key"]):
        if option.text() in ("-Wa", "-Wl", "-Wp"):
            kernel.refuse(option, f"a comma cut {option.text()!r} short; put the option in quotes")
    flags = Flags(defines, options, outside_key)
    untuned = _without_params(flags, names)

    details = _details(kernel, language, languages)
    parameters = language.read_parameters(kernel) if language and language.read_parameters else None
    generator = _generator(kernel)
    generating = [("generator", each) for each in (*generator.command, *generator.inputs)] if generator else []
    kdb_key = {part: kernel.template(text) for part, text in field["kdb_key"].pairs().items()}
    if kdb_key.keys() >= {"args", "prefix"}:
        kernel.refuse(field["kdb_key"]["prefix"], "`args` is the whole text; put the prefix at its start")
    naming = [("entry", entry), *(("kdb_key", each) for each in kdb_key.values())]
    always: list[Expression] = []
    for key, template in (*(("source", each) for each in kernel.sources), *naming, *details, *generating):
        for expression in template.expressions:
            names.check_guard(expression, (field[key] or field["source"]).keys)
            always.append(expression)
    variant = {expression.text: expression for expression in (*always, *untuned.expressions)}
    tuned = {each.text: each for each in flags.expressions if each.text not in variant}
    if names.compiler_chooses and flags != untuned and not tuned:
        # The compiler's own config has other flags, so its key must differ even where the values are the same.
        tuned = {each.text: each for each in flags.expressions}
    is_cooperative = bool(not field["cooperative"] and language and language.syncs_grid and language.syncs_grid(kernel))
    launch = Launch(
        names.guarded(field["when"].value(True), field["when"].keys),
        tuple(variant.values()),
        tuple(tuned.values()),
        sizes("grid"),
        sizes("block"),
        names.guarded(field["shared_bytes"].value(0), field["shared_bytes"].keys),
        arguments.read_args(field, parameters),
        sizes("cluster"),
        names.guarded(field["cooperative"].value(is_cooperative), field["cooperative"].keys),
    )
    includes, place = field["include"].texts(), field["source"].place
    texts = (kernel.sources, entry, named, includes, flags, untuned, details, place, generator, kdb_key)
    return launch, KernelSource(*texts)


def _generator(kernel: KernelText) -> GeneratorText | None:
    if not (field := kernel.field["generator"]):
        return None
    command, inputs = (tuple(map(kernel.template, field[key])) for key in ("command", "inputs"))
    for word in field["command"]:
        if word.text() in ("|", ">", "<", "&&"):
            kernel.refuse(word, f"no shell reads this {word.text()}; print the source, or write [sh, -c, '...']")
    return GeneratorText(command, inputs, field.place)


def _details(kernel: KernelText, language: Language | None, languages: Languages) -> tuple[tuple[str, Template], ...]:
    for other in languages.by_name.values():
        for key in other.keys:
            if kernel.field[key] and not (language and key in language.keys):
                kernel.refuse(kernel.field[key], f"only {other.name} sources have `{key}`; remove it")
    return tuple(language.read_details(kernel).items()) if language and language.read_details else ()


def _without_params(flags: Flags, names: Names) -> Flags:
    def kept(declared: Iterable[Template]) -> tuple[Template, ...]:
        options: list[Template] = []
        for option in declared:
            if not names.params_behind(option.expressions):
                options.append(option)
            elif options and _PAIRED.fullmatch(options[-1].text):
                options.pop()
        return tuple(options)

    defines = tuple(each for each in flags.defines if not names.params_behind(each[1].expressions))
    return Flags(defines, kept(flags.options), kept(flags.options_outside_key))
