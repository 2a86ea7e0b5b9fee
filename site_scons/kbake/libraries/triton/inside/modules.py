"""Triton's C modules, which it would otherwise compile on the GPU machine when a program first needs them."""

import hashlib
import json
import os
import re
import sysconfig
from collections.abc import Sequence
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

from kbake.model.record import from_json, to_json

HIP_PLACEHOLDER = "/kbake-puts-the-path-of-hip-here".ljust(4000, "-")
"""AMD's modules hold the path of the HIP runtime, which is known only on the GPU machine."""
HIP_PATH = re.compile(r'(?<=hipLibSearchPaths\[\] = \{")[^"]*')


class Question(NamedTuple):
    is_nvidia: bool
    launchers: Sequence[Any]
    """For each kernel, its signature and Triton's metadata."""
    modules: Sequence[str]
    """The modules that kernels come from."""


class Answer(NamedTuple):
    sources: Sequence[str]
    includes: Sequence[str]
    triton: dict[str, str]
    libraries: dict[str, str]
    """These two have the version of each distribution."""
    build: str


def attachment_name(source: str) -> str:
    return f"{hashlib.sha256(HIP_PATH.sub('', source).encode()).hexdigest()}.so"


def build_hash() -> str:
    return hashlib.sha256(import_module("triton.runtime.cache").triton_key().encode()).hexdigest()


def answer() -> None:
    """Reads the question from question.json in the working folder, and writes answer.json."""
    question = from_json(Question, Path("question.json").read_bytes())
    driver: Any = import_module(f"triton.backends.{'nvidia' if question.is_nvidia else 'amd'}.driver")
    driver._get_path_to_hip_runtime_dylib = lambda: HIP_PLACEHOLDER
    sources = [HIP_PATH.sub(HIP_PLACEHOLDER, Path(driver.dirname, "driver.c").read_text())]
    for signature, text in question.launchers if hasattr(driver, "make_launcher") else ():  # only Triton 3.6 has these
        known, types = json.loads(text), {name: _type(each) for name, each in signature.items()}
        more = [] if question.is_nvidia else [known["warp_size"]]
        sources.append(driver.make_launcher({}, types, *more, known.get("tensordesc_meta")))
    owners = metadata.packages_distributions()

    def versions(modules: Sequence[str]) -> dict[str, str]:
        names = {name for module in modules for name in owners.get(module.partition(".")[0], ())}
        return {name: metadata.version(name) for name in sorted(names) if _holds(name, modules)}

    includes = [*driver.include_dirs, sysconfig.get_path("include", "posix_prefix")]
    found = Answer(sorted(set(sources)), includes, versions(["triton"]), versions(question.modules), build_hash())
    Path("answer.json").write_text(to_json(found))


def _type(spelt: Any) -> object:
    return spelt if isinstance(spelt, str) else tuple(map(_type, spelt["tuple"]))


def _holds(distribution: str, modules: Sequence[str]) -> bool:
    """Several distributions can share a package. A checkout that is installed in place lists none of its files."""
    files = {
        os.path.splitext(each)[0].removesuffix("/__init__").replace("/", ".")
        for each in metadata.files(distribution) or ()
    }
    return not files.isdisjoint(modules)
