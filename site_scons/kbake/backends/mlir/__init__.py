"""MLIR, lowered to assembly by mlir-opt and then built by clang."""

from kbake.backends.interface import BackEnd, Variable
from kbake.backends.mlir.declaration import KEYS, read_details
from kbake.declare.language import Language

MLIR = Language(
    "mlir",
    (".mlir",),
    KEYS,
    read_details,
    has_headers=False,
    takes_define=lambda value: False,
    kdb_names_processor=False,
)

BACK_END = BackEnd(
    module="kbake.backends.mlir.toolchain",
    languages=(MLIR,),
    vendors=("amd",),
    variables=(Variable("mlir", "mlir-opt, or the folder that holds it"),),
)
