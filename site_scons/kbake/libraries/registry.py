"""The list of libraries."""

from kbake.formats.registry import FORMATS as OWN_FORMATS
from kbake.libraries import kernel_tuner, miopen, tensile, triton, vllm

LIBRARIES = (miopen.LIBRARY, tensile.LIBRARY, triton.LIBRARY, vllm.LIBRARY, kernel_tuner.LIBRARY)

SECTIONS = {section.key: section for library in LIBRARIES for section in library.sections}
FORMATS = {each.name: each for each in (*(each for library in LIBRARIES for each in library.formats), *OWN_FORMATS)}
VARIABLES = {variable.name: variable for library in LIBRARIES for variable in library.variables}
IMPORTERS = {importer.name: importer for library in LIBRARIES for importer in library.importers}
COMMANDS = {name: module for library in LIBRARIES for name, module in library.commands}
