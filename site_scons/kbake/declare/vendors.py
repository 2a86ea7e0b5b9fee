"""Whether some solvers need a toolchain at all, which `arch=all` must know before they are planned."""

import os
from collections.abc import Iterable

from kbake.declare.language import Languages
from kbake.declare.yaml_file import load_document
from kbake.model.files import Files


def vendors_without_tools(files: Files, paths: Iterable[str], languages: Languages) -> tuple[str, ...]:
    """The vendors that the kernels of these solver.yaml files are for. Empty if any of them has to be compiled."""
    vendors: set[str] = set()
    for path in paths:
        if not (kernels := list(load_document(files, path).top["kernels"])):
            return ()
        for kernel in kernels:
            source = "".join(kernel["source"].texts()[-1:])
            language = languages.by_name.get(kernel["language"].text()) or languages.guess(source)
            if not (by_extension := language and language.vendors_without_tools):
                return ()
            extension = os.path.splitext(source)[1].lower()
            vendors.update([by_extension[extension]] if extension in by_extension else by_extension.values())
    return tuple(sorted(vendors))
