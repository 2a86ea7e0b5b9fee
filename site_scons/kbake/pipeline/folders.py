"""The folders of a build."""

import os
from typing import NamedTuple

from kbake.pipeline.settings import Settings


class Folders(NamedTuple):
    """Each is an absolute path."""

    root: str
    build: str
    dist: str
    archives: str
    """The dist folder, unless `format=` asks for other files alone."""

    @classmethod
    def of(cls, root: str, settings: Settings) -> "Folders":
        build, dist = (os.path.normpath(os.path.join(root, each)) for each in (settings.build_dir, settings.dist_dir))
        return cls(root, build, dist, dist if "kbake" in settings.format else f"{build}/archives")

    def shown(self, path: str) -> str:
        """A path as messages and records give it: relative, if it lies in the project."""
        return path.removeprefix(os.path.join(self.root, ""))
