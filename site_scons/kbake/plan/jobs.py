"""Turns a kernel's variants into jobs, one for each distinct compile."""

from collections.abc import Mapping
from typing import NamedTuple

from kbake.declare.kernels import GeneratorText
from kbake.declare.language import Language
from kbake.declare.solver import Declaration
from kbake.model.errors import DeclarationError, KbakeError, Mistakes, brief
from kbake.model.job import Generator, Job
from kbake.plan.plan import Plan, Target, Variant
from kbake.plan.sources import SharedFlags, Sources


class _Located(NamedTuple):
    language: str
    sources: tuple[str, ...]
    includes: tuple[str, ...]
    shared: SharedFlags


class JobMaker:
    def __init__(self, declaration: Declaration, sources: Sources, plan: Plan) -> None:
        self._declaration = declaration
        self._sources = sources
        self._plan = plan
        self._numbers: dict[Job, int] = {}
        self._defines: dict[tuple[str, str], tuple[str, str]] = {}
        """Each distinct define once, since most jobs have the same few."""
        self._located: dict[tuple[int, tuple[str, ...]], _Located] = {}

    def check_fixed_sources(self, mistakes: Mistakes) -> None:
        """A missing source is a mistake even where nothing on this arch asks for it."""
        for number, kernel in enumerate(self._declaration.kernels):
            if not any(source.expressions for source in kernel.sources):
                with mistakes.at():
                    self._locate(number, tuple(source.render({}) for source in kernel.sources))

    def job_for(self, target: Target, variant: Variant) -> int:
        plan = self._plan
        if variant in plan.variants:
            return plan.variants[variant][0]
        kernel = self._declaration.kernels[variant.kernel]
        placeholders = plan.solver.kernels[variant.kernel].placeholders(target.config)
        values = {each.text: value for each, value in zip(placeholders, variant.values, strict=True)}
        flags = kernel.flags if target.config else kernel.untuned_flags
        pairs = [(name, template.render(values)) for name, template in flags.defines]
        defines = tuple(map(self._defines.setdefault, pairs, pairs))
        for name, value in defines:
            if "\n" in value.strip():
                raise KbakeError(f"the define {name} is {brief(value)}; a compiler reads only its first line")
        language, sources, includes, shared = self._locate(
            variant.kernel, tuple([source.render(values) for source in kernel.sources])
        )
        job = Job(
            plan.arch.target,
            self._declaration.folder,
            language,
            sources,
            includes,
            tuple({**dict(shared.defines), **dict(defines)}.items()) if shared.defines else defines,
            shared.options + tuple([text for option in flags.options if (text := option.render(values))]),
            tuple([(name, template.render(values)) for name, template in kernel.details]),
            generator=kernel.generator and self._generator(kernel.generator, values),
            gpu=plan.arch.gpu() if self._sources.languages.by_name[language].is_python else None,
        )
        job = _with_kdb_key(job, self._sources.languages.by_name[language])
        if kernel.kdb_key or flags.options_outside_key:
            parts = {part: template.render(values) for part, template in kernel.kdb_key.items()}
            job = job._replace(
                key=_declared_key(job, self._sources.languages.by_name[language], parts),
                options=job.options
                + tuple([text for each in flags.options_outside_key if (text := each.render(values))]),
            )
        number = self._numbers.setdefault(job, len(plan.jobs))
        if number == len(plan.jobs):
            plan.jobs.append(job)
            plan.first_use.append((target, variant))
        plan.variants[variant] = (number, kernel.entry.render(values))
        return number

    def _generator(self, text: GeneratorText, values: Mapping[str, str]) -> Generator:
        """Fills in a generator's placeholders.

        As in `options`, an item whose placeholders come to nothing is left out.
        """
        command = tuple(word for each in text.command if (word := each.render(values)) or not each.expressions)
        inputs = tuple(self._sources.movable(path) for each in text.inputs if (path := each.render(values)))
        try:
            if not (command and command[0]) or "\0" in "".join((*command, *inputs)):
                raise KbakeError(f"cannot run {brief(list(command))}; give a program, then its arguments")
            for pattern in inputs:
                self._sources.check_input(pattern)
        except KbakeError as error:
            raise DeclarationError(f"{text.place}: {error}") from None
        return Generator(command, inputs)

    def _locate(self, number: int, names: tuple[str, ...]) -> _Located:
        if (number, names) not in self._located:
            kernel = self._declaration.kernels[number]
            try:
                last = self._sources.generated if kernel.generator else self._sources.find
                paths, elsewhere = zip(*map(self._sources.find, names[:-1]), last(names[-1]), strict=True)
                language = kernel.language or self._sources.languages.of_source(paths[-1])
            except KbakeError as error:
                raise DeclarationError(f"{kernel.place}: {error}") from None
            shared = self._sources.common_flags(language)
            # A generated source finds the headers beside solver.yaml, as it would if it lay there.
            includes: tuple[str, ...] = (".",) if kernel.generator and language.has_headers else ()
            includes += shared.includes + tuple(map(self._sources.movable, kernel.includes))
            includes += self._sources.source_dirs if any(elsewhere) else ()
            self._located[number, names] = _Located(language.name, paths, includes, shared)
        return self._located[number, names]


def _with_kdb_key(job: Job, language: Language) -> Job:
    """Gives the job its key where an export could not derive it from the source, the defines and the options."""
    if language.kdb_key and (key := language.kdb_key(job)):
        job = job._replace(key=key)
    if job.generator:
        name, args = job.key or language.plain_kdb_key(job.sources[-1], job.defines, job.options, job.arch.processor)
        job = job._replace(key=(name, f"{' '.join(job.generator.command)} {args.lstrip()}".rstrip()))
    return job


def _declared_key(job: Job, language: Language, parts: Mapping[str, str]) -> tuple[str, str]:
    """`parts` are those of the kernel's `kdb_key`. The processor follows a solver's own arguments."""
    name, args = job.key or language.plain_kdb_key(job.sources[-1], job.defines, job.options, job.arch.processor)
    if "args" in parts:
        suffix = language.plain_kdb_key(name, (), (), job.arch.processor)[1]
        args = parts["args"] + ("" if "-mcpu=" in parts["args"] else suffix)
    return parts.get("name", name), parts.get("prefix", "") + args
