"""Programs that use Triton's JIT: recording the kernels that they launch, and serving those back."""

from kbake.libraries.interface import Library, Section

_HERE = "kbake.libraries.triton"

LIBRARY = Library(
    sections=(
        Section(
            "triton",
            f"{_HERE}.provider:TritonProvider",
            ("PATH", "LD_LIBRARY_PATH"),
            language="triton-ir",
            holds_python_modules=True,
        ),
    ),
    commands=(("record", f"{_HERE}.record_command"),),
    server=f"{_HERE}.unpacking:unpack",
)
