"""`env.KernelPackage`."""

import os
import re
from collections.abc import Mapping, Sequence

import SCons.Errors
import SCons.Node.FS

from kbake.backends.registry import LANGUAGES
from kbake.model.errors import KbakeError, brief, describe_os_error, suggest
from kbake.model.job import CommonFlags
from kbake.model.package import Package
from kbake.pipeline.spec import PackageSpec
from kbake.tool.graph import Graph
from kbake.tool.inputs import PackageInputs
from kbake.tool.nodes import Environment, Node
from kbake.tool.session import Session, requested_targets

_MACRO_NAME = r"[A-Za-z_.][A-Za-z0-9_.$]*(\([A-Za-z0-9_,. ]*\))?"


def KernelPackage(
    env: Environment,
    name: str = "",
    version: str = "",
    *,
    license: str | None = None,
    license_files: object = (),
    maintainer: str | None = None,
    summary: str | None = None,
    url: str | None = None,
    kernels: object = "kernels",
    arch_profiles: object = "arch_profiles",
    source_dirs: object = (),
    depends: object = (),
    include: object = (),
    defines: Mapping[str, int | str | None] | None = None,
    options: Mapping[str, Sequence[str]] | None = None,
    standalone: bool = True,
) -> list[Node]:
    """Declares a kernel library, and returns the nodes of its archives.

    Paths are relative to the SConscript. `depends` is built before the package is planned. `include`, `defines` and
    `options` (by language) reach every kernel, before its own. With `standalone=False`, the job count, `Default` and
    unknown variables are left alone, and the aliases start with the package's name.
    """
    session = None
    try:
        session = Session.of(env, standalone=standalone)
        folders, settings = session.folders, session.settings

        def source(node: Node) -> str:
            return folders.shown(node.srcnode().abspath)

        def folder(label: str, path: object) -> str:
            return source(env.Dir(_one_path(label, path)))

        def searched(label: str, paths: object) -> tuple[str, ...]:
            """As for CPPPATH, a folder of a variant directory stands for itself and for its source folder."""
            nodes = [env.Dir(path) for path in _paths(env, label, paths)]
            return tuple(dict.fromkeys(path for node in nodes for path in (source(node), folders.shown(node.abspath))))

        if lacking := [
            label for label, given in (("a name", name), ("version=", settings.version or version)) if not given
        ]:
            raise KbakeError(
                f'KernelPackage lacks {" and ".join(lacking)}; write KernelPackage("mylib", version="1.0")'
            )
        texts = tuple(source(env.fs.Entry(path)) for path in _paths(env, "license_files", license_files))
        package = Package(name, settings.version or version, license, maintainer, summary, url, texts)
        if any(spec.package.name == name for spec in session.specs):
            raise KbakeError(f"the package {name} is declared twice; give each KernelPackage a name of its own")
        given = [folders.shown(os.path.normpath(os.path.join(folders.root, each))) for each in settings.source_dirs]
        sources, includes = (*given, *searched("source_dirs", source_dirs)), searched("include", include)
        common = CommonFlags(includes, _defines(defines or {}), _options(options or {}))
        own = (folder("kernels", kernels), folder("arch_profiles", arch_profiles))
        session.specs.append(spec := PackageSpec(package, *own, sources, common, standalone))
        declared = env.arg2nodes([_one_path("depends", each) for each in env.Flatten([depends or ()])], env.fs.Entry)
        inputs = PackageInputs(env, declared, own, [*sources, *includes])
        return Graph(env, session, spec, inputs).declare(requested_targets())
    except (KbakeError, OSError) as error:
        message = describe_os_error(error) if isinstance(error, OSError) else str(error)
        raise SCons.Errors.StopError(session.message_for(error) if session else message) from None


def _paths(env: Environment, label: str, given: object) -> list[object]:
    return [_one_path(label, each) for each in env.Flatten([given or ()])]


def _one_path(label: str, path: object) -> object:
    if not isinstance(path, str | os.PathLike | SCons.Node.Node):
        raise KbakeError(f"bad {label} {brief(path)}; give a list of paths or nodes")
    return os.fspath(path) if isinstance(path, os.PathLike) and not isinstance(path, SCons.Node.Node) else path


def _defines(given: object) -> tuple[tuple[str, str | bool], ...]:
    if not isinstance(given, Mapping):
        raise KbakeError(f"bad defines {brief(given)}; give a dict, such as {{'NDEBUG': 1}}")
    defines = []
    for name, value in given.items():
        text = "1" if value is None else str(int(value)) if isinstance(value, int) else value
        if not (isinstance(name, str) and re.fullmatch(_MACRO_NAME, name)):
            raise KbakeError(f"defines: {brief(name)} is not a macro name such as TILE or SQ(x)")
        if not isinstance(text, str) or re.search("[\n\0]", text):
            raise KbakeError(f"defines: {name} is {brief(value)}; give an integer, or text on one line")
        defines.append((name, value if isinstance(value, bool) else text))
    return tuple(defines)


def _options(given: object) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(given, Mapping):
        raise KbakeError(f"bad options {brief(given)}; give a list for each language, as in {{'hip': ['-std=c++20']}}")
    for language, words in given.items():
        if language not in LANGUAGES.by_name:
            raise KbakeError(f"options: {brief(language)} is not a language; {suggest(language, LANGUAGES.by_name)}")
        if not isinstance(words, list | tuple) or not all(isinstance(word, str) and "\0" not in word for word in words):
            raise KbakeError(f"options: {language} is {brief(words)}; give a list with one argument in each item")
    return tuple((language, tuple(filter(None, words))) for language, words in given.items())
