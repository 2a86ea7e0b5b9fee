"""What the targets on SCons's command line ask of one package."""

import os
from collections.abc import Collection, Iterator, Sequence

from kbake.model.name_patterns import split_target_name
from kbake.model.target import TargetId
from kbake.pipeline.project import Project
from kbake.tool.session import Session


def named_targets(requested: Sequence[str], session: Session, project: Project, prefix: str) -> dict[str, str]:
    """The package's targets that are asked for by name, each with the folder that its objects go to."""
    spec, named = project.spec, {}
    others = [other for other in session.specs if other.standalone and other != spec]
    for name in (word.removeprefix(prefix) for word in requested if word.startswith(prefix)):
        parts = split_target_name(name)
        # In a larger build the word may be another package's: lib-extra's names start with lib's prefix too.
        if parts and (spec.standalone or parts[0] in project.snapshot.names(spec.kernels)):
            # Two packages may have a target of one name.
            is_taken = any(parts[0] in session.project(other).solver_folders() for other in others)
            named[name] = f"{session.folders.build}/targets/{f'{spec.package.name}-' if is_taken else prefix}{name}"
    return named


def other_archives(
    requested: Sequence[str], session: Session, project: Project, targets: Collection[TargetId]
) -> Iterator[tuple[str, str]]:
    """The words that name an archive of an arch that is not among `targets`, each with that arch."""
    folders = session.folders
    for word in requested:
        folder, name = os.path.split(os.path.normpath(os.path.join(folders.root, word)))
        arch = project.spec.package.arch_in(name)
        is_other = arch and folder == folders.dist and arch not in map(str, targets)
        if is_other and arch.partition(":")[0] in project.profiles:
            yield word, arch
