"""What a Triton kernel declares: its function, the types of its parameters, and its options."""

from collections.abc import Callable

from kbake.backends.triton.details import ENTRY, OWN_DEFINES, TYPE_OF
from kbake.backends.triton.spellings import parse_option, parse_type
from kbake.declare.document import Field
from kbake.declare.kernel_text import KernelText
from kbake.declare.structures import flattened
from kbake.declare.template import Template
from kbake.model.errors import KbakeError


def read_details(kernel: KernelText) -> dict[str, Template]:
    """Text with a placeholder is checked later, when its job is compiled."""
    field = kernel.field
    if not field["entry"]:
        kernel.refuse(field["source"], "a Triton kernel needs `entry`; give the name of its @triton.jit function")
    if kernel.sources[1:]:
        kernel.refuse(field["source"], "a Triton kernel has one source; import the others from it")
    for key in ("block", "shared_bytes", "cluster"):
        if field[key]:
            kernel.refuse(field[key], f"Triton decides `{key}` for each object, and selection returns it; remove it")
    for option in field["options"]:
        _check(kernel, option, parse_option)
    defines = field["defines"].pairs()
    details = {
        ENTRY: kernel.template(field["entry"]),
        OWN_DEFINES: kernel.names.template(" ".join(defines), field["source"].keys),
    }
    named = flattened(field["signature"], ".")
    if len(flattened(field["signature"])) < len(named):
        kernel.refuse(field["signature"], "a parameter is named like an item of a tuple, such as `shape_0`; rename it")
    for name, item in named.items():
        if name.partition(".")[0] in defines:
            kernel.refuse(item, f"{name} is in `defines` too; a parameter is either passed at launch or compiled in")
        if not ("." in name and isinstance(item.data, int)):
            _check(kernel, item, parse_type)
        details[TYPE_OF + name] = kernel.template(item)
    return details


def read_parameters(kernel: KernelText) -> dict[str, str | int]:
    items = flattened(kernel.field["signature"]).items()
    return {name: item.data if isinstance(item.data, int) else item.text().lstrip() for name, item in items}


def _check(kernel: KernelText, field: Field, parse: Callable[[str], object]) -> None:
    try:
        if "${" not in field.text():
            parse(field.text())
    except KbakeError as error:
        kernel.refuse(field, str(error))
