"""vLLM, whose tuned configs `kbake import` turns into tuning."""

from kbake.libraries.interface import Importer, Library

LIBRARY = Library(
    importers=(
        Importer(
            "vllm",
            "Import the tuned configs of vLLM's Triton kernels.",
            "a JSON file under its own name, or a folder of them",
            "kbake.libraries.vllm.importer:read_vllm",
            "name",
        ),
    )
)
