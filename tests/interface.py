"""Prints the public names of the kbake on Python's path, as JSON. tests/fixtures has those of each release."""

import contextlib
import dataclasses
import inspect
import io
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import kbake
from kbake.cli.main import main


def parameters(function):
    return [f"{each.name} {each.kind.name}" for each in inspect.signature(function).parameters.values()]


def python_names():
    from kbake.archive.library import Library
    from kbake.tool.package import KernelPackage

    methods = [name for name in vars(Library) if not name.startswith("_") and callable(getattr(Library, name))]
    return [
        *kbake.__all__,
        *(f"{kind.__name__}.{f.name}" for kind in (kbake.Kernel, kbake.Solution) for f in dataclasses.fields(kind)),
        *(f"Library.{name}({each})" for name in methods for each in parameters(getattr(Library, name))),
        *(f"{function.__name__}({each})" for function in (kbake.open, KernelPackage) for each in parameters(function)),
    ]


def variables():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "SConstruct").write_text(
            "import kbake\nEnvironment(tools=[kbake.generate]).KernelPackage('a', '1')"
        )
        text = subprocess.check_output([sys.executable, "-m", "SCons", "-h"], cwd=folder, text=True)
    return re.findall(r"^  (\w+=?) ", text, re.MULTILINE)


def commands(*words):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([*words, "--help"])
    found = [" ".join([*words, flag]) for flag in set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text.getvalue()))]
    return found + [
        each for name in re.findall(r"^    (\w+)  ", text.getvalue(), re.M) for each in commands(*words, name)
    ]


def declaration_keys(schema, path):
    if not isinstance(schema, dict):
        return []
    examples = [each for each in schema.get("examples", ()) if re.search(schema.get("pattern", ""), each)]
    found = [f"{path}={value}" for value in (*schema.get("enum", ()), *examples)]
    for key, inner in schema.get("properties", {}).items():
        found += [f"{path}.{key}", *declaration_keys(inner, f"{path}.{key}")]
    for key, inner in schema.get("$defs", {}).items():
        found += declaration_keys(inner, key)
    for key in ("then", "else", "items", "additionalProperties"):
        found += declaration_keys(schema.get(key), path)
    return found


if __name__ == "__main__":
    schemas = {name: Path(kbake.__path__[0], f"schemas/{name}.schema.json") for name in ("solver", "profile", "tuning")}
    keys = [key for name, path in schemas.items() for key in declaration_keys(json.loads(path.read_text()), name)]
    names = {"python": python_names(), "variables": variables(), "commands": commands(), "declarations": keys}
    print(json.dumps({kind: sorted(set(each)) for kind, each in names.items()}, indent=1))
