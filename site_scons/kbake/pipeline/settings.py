"""The variables of a build."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import TypeVar

from kbake.backends.registry import VARIABLES as TOOL_VARIABLES
from kbake.libraries import registry
from kbake.model.errors import KbakeError, Mistakes, brief, suggest
from kbake.model.quantity import parse_bytes, parse_seconds
from kbake.model.target import targets_named
from kbake.model.urls import without_secrets

FORMATS = ("kbake", *registry.FORMATS)
VARIABLES = {**TOOL_VARIABLES, **registry.VARIABLES}
_ARCH_LISTS = ("GPU_TARGETS", "AMDGPU_TARGETS")

T = TypeVar("T")


def _words(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(word for word in re.split(r"[\s,;]+", text) if word))


def _archs(text: str) -> tuple[str, ...]:
    names: list[str] = []
    for word in _words(text.lower()):
        names += [word] if word == "all" else map(str, targets_named(word))
    return tuple(dict.fromkeys(names))


def _counts(text: str) -> tuple[int, ...]:
    if not all(re.fullmatch("[0-9]{1,5}", word) and 0 < int(word) <= 65536 for word in _words(text)):
        raise KbakeError("give multiprocessor counts from 1 to 65536, such as 104,110")
    return tuple(sorted(set(map(int, _words(text)))))


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch("([0-9]{1,6})/([0-9]{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise KbakeError("give I/N with I from 1 to N, such as 1/4")
    return int(match[1]), int(match[2])


def _share(text: str) -> float:
    """A share of the jobs, from 0 to 1."""
    percent = re.fullmatch(r"([0-9]{1,3}(?:[.,][0-9]+)?) ?%", {"all": "100%", "none": "0%"}.get(text.lower(), text))
    if not percent or (share := float(percent[1].replace(",", ".")) / 100) > 1:
        raise KbakeError("give all, none, or a share of the jobs such as 5%")
    return share


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise KbakeError(f"{brief(without_secrets(text))} is not a choice; {suggest(text, choices)}")
        return text.lower()

    return parse


def _variable(default: T, parse: Callable[[str], object], meaning: str) -> T:
    return field(default=default, metadata={"parse": parse, "meaning": meaning})


_path = os.path.expanduser


def _cache(text: str) -> str:
    if "://" not in text and (scheme := re.match(r"[a-z][a-z0-9+]+:", text)):
        raise KbakeError(f"a URL starts with {scheme[0]}//, and a folder of that name with ./")
    return _path(text)


@dataclass(frozen=True)
class Settings:
    arch: tuple[str, ...] = _variable(
        (), _archs, "target IDs (gfx90a:xnack-), families, or all; by default GPU_TARGETS"
    )
    num_cu: tuple[int, ...] = _variable((), _counts, "CU counts, in place of the profile's")
    solver: tuple[str, ...] = _variable((), _words, "build only these solvers")
    exclude: tuple[str, ...] = _variable((), _words, "leave these solvers out")
    configs: str = _variable(
        "tuned", _one_of("tuned", "defaults", "all"), "tuned (with the defaults), defaults, or all"
    )
    format: tuple[str, ...] = _variable(
        ("kbake",), lambda text: tuple(map(_one_of(*FORMATS), _words(text))), f"any of {', '.join(FORMATS)}"
    )
    size_budget: int = _variable(0, parse_bytes, "fail if an archive would be larger, such as 200M")
    version: str = _variable("", str, "the package's version, in place of the SConstruct's")
    source_dirs: tuple[str, ...] = _variable(
        (),
        lambda text: tuple(_path(each) for each in text.split(os.pathsep) if each),
        "where else to look for sources, as DIR:DIR",
    )
    pass_env: tuple[str, ...] = _variable((), _words, "further environment variables for the compiler")
    build_dir: str = _variable("build", _path, "where the store and report.json go")
    dist_dir: str = _variable("dist", _path, "where packages go")
    cache: str = _variable("", _cache, "a store to share with other trees: a folder, or an fsspec URL")
    cache_mode: str = _variable("read-write", _one_of("read-write", "read-only"), "read-write, or read-only")
    shard: tuple[int, int] | None = _variable(None, _shard, "for compile: only share I of N, as I/N")
    cluster: str = _variable("", str, "a Dask scheduler's address, or local")
    audit: float = _variable(0.0, _share, "compile all, or a share such as 5%, again with no shortcut, and compare")
    timeout: float | None = _variable(None, parse_seconds, "seconds for one compile; by default 1800")
    job_memory: int = _variable(1 << 30, parse_bytes, "memory to set aside for one compile; by default 1G")
    DESTDIR: str = _variable("", _path, "for install: a staging folder to put before every path")
    PREFIX: str = _variable("/usr/local", _path, "for install: by default /usr/local")
    DATADIR: str = _variable("", _path, "for install: by default PREFIX/share")
    tools: Mapping[str, str] = field(default_factory=dict)
    """The back ends' variables that were given."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The variables of both the back ends and the libraries that were given."""

    def seconds(self, default: float = 1800) -> float:
        """The limit that `timeout=` sets, where 0 means none."""
        return (default if self.timeout is None else self.timeout) or float("inf")

    @property
    def fills_cache(self) -> bool:
        return bool(self.cache) and self.cache_mode == "read-write"


def parse_settings(arguments: Mapping[str, str], host: Mapping[str, str], *, strict: bool) -> Settings:
    """An empty value means the default. Unless `strict`, unknown variables are somebody else's."""
    parsers = {each.name: each.metadata["parse"] for each in fields(Settings) if each.metadata}
    parsers |= {name: _one_of(*each.choices) if each.choices else _path for name, each in VARIABLES.items()}
    values = {}
    mistakes = Mistakes()
    for name, text in arguments.items():
        with mistakes.at(without_secrets(f"{name}={text}")[:120]):
            if name in parsers and text.strip(" ,;"):
                values[name] = parsers[name](text.strip())
            elif name not in (*parsers, *_ARCH_LISTS) and strict:
                raise KbakeError(f"unknown variable; {suggest(name, [*parsers, *_ARCH_LISTS])}")
    for name, text in ((name, source.get(name, "")) for source in (arguments, host) for name in _ARCH_LISTS):
        if not values.get("arch"):
            with mistakes.at(f"{name}={text[:100]}"):
                values["arch"] = _archs(text)
    mistakes.check()
    variables = {name: values.pop(name) for name in VARIABLES if name in values}
    tools = {name: value for name, value in variables.items() if name in TOOL_VARIABLES}
    return Settings(**values, tools=tools, variables=variables)


def help_text() -> str:
    meanings = {each.name: each.metadata["meaning"] for each in fields(Settings) if each.metadata}
    meanings |= {name: each.meaning for name, each in VARIABLES.items()}
    return "".join(f"  {name + '=':22}{meaning}\n" for name, meaning in meanings.items())
