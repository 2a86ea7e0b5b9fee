"""Kernel Tuner, whose measurements `kbake import` turns into tuning."""

from kbake.libraries.interface import Importer, Library

LIBRARY = Library(
    importers=(
        Importer(
            "kernel-tuner",
            "Import the fastest configs of Kernel Tuner's cache files.",
            "a cache file, or a folder of them",
            "kbake.libraries.kernel_tuner.importer:read_kernel_tuner",
            "header",
        ),
    )
)
