"""Tensile and hipBLASLt, whose library logic `kbake import` turns into tuning."""

from kbake.libraries.interface import Importer, Library

LIBRARY = Library(
    importers=(
        Importer(
            "tensile",
            "Import the library logic of Tensile or hipBLASLt.",
            "a logic file, or a folder of them",
            "kbake.libraries.tensile.importer:read_tensile",
            "header",
        ),
    )
)
