"""Which kinds of kernel some solvers have, which `arch=all` must know before they are planned."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from kbake.declare.language import Languages
from kbake.declare.yaml_file import load_document
from kbake.model.files import Files


class KernelKinds(NamedTuple):
    """Both are empty if any kernel needs one of the usual compilers, because those then decide the archs."""

    languages: tuple[str, ...] = ()
    """Those that have a compiler of their own."""
    vendors: tuple[str, ...] = ()
    """The vendors of the finished objects."""


def kernel_kinds(files: Files, paths: Iterable[str], languages: Languages) -> KernelKinds:
    """`paths` are solver.yaml files."""
    names, vendors = set[str](), set[str]()
    for path in paths:
        if not (kernels := list(load_document(files, path).top["kernels"])):
            return KernelKinds()
        for kernel in kernels:
            source = "".join(kernel["source"].texts()[-1:])
            language = languages.by_name.get(kernel["language"].text()) or languages.guess(source)
            if language and language.has_own_compiler:
                names.add(language.name)
            elif by_extension := language and language.vendors_without_tools:
                extension = os.path.splitext(source)[1].lower()
                vendors.update([by_extension[extension]] if extension in by_extension else by_extension.values())
            else:
                return KernelKinds()
    return KernelKinds(tuple(sorted(names)), tuple(sorted(vendors)))
