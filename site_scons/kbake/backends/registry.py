"""The list of back ends."""

from kbake.backends import clang, cuda, mlir, prebuilt, triton
from kbake.declare.language import Languages

BACK_ENDS = (clang.BACK_END, mlir.BACK_END, cuda.BACK_END, triton.BACK_END, prebuilt.BACK_END)

LANGUAGES = Languages(language for back_end in BACK_ENDS for language in back_end.languages)
VARIABLES = {variable.name: variable for back_end in BACK_ENDS for variable in back_end.variables}
COMPILER_VARIABLES = frozenset(name for back_end in BACK_ENDS for name in back_end.compiler_variables)
