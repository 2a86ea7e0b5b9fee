"""Values with parts in a kernel's `args`: the structures of C, and the tuples of Python."""

from kbake.declare.document import Field
from kbake.model.arguments import POINTER_BYTES, Member
from kbake.model.elements import ELEMENT_BYTES

_TYPES = {"p": "pointer", "i": "signed", "u": "unsigned", "f": "float"}


def lay_out(struct: Field) -> list[tuple[Field, Member]]:
    """Each value of a structure, also those of the structures in it, with the place that C gives it."""
    members, _, size = _laid_out(struct)
    return [(value, member._replace(struct_size=size)) for value, member in members]


def _laid_out(struct: Field) -> tuple[list[tuple[Field, Member]], int, int]:
    """The members, the alignment and the size."""
    members, largest, end = [], 1, 0
    for item in struct:
        ((spelt, value),) = item.pairs().items()
        if spelt == "struct":
            inner, alignment, size = _laid_out(value)
        else:
            alignment = size = ELEMENT_BYTES.get(spelt, POINTER_BYTES)
            type = "bfloat" if spelt == "bf16" else _TYPES.get(spelt[0], "unsigned")
            inner = [(value, Member(type, 0, size, 0))]
        start = end + -end % alignment
        members += [(each, member._replace(offset=start + member.offset)) for each, member in inner]
        largest, end = max(largest, alignment), start + size
    return members, largest, end + -end % largest


def flattened(mapping: Field, separator: str = "_") -> dict[str, Field]:
    """A mapping's values, with each item of a list on its own: the first of `shape` is named `shape_0`."""

    def items(name: str, field: Field) -> dict[str, Field]:
        if not isinstance(field.data, list):
            return {name: field}
        return {key: leaf for n, item in enumerate(field) for key, leaf in items(f"{name}{separator}{n}", item).items()}

    return {key: leaf for name, field in mapping.pairs().items() for key, leaf in items(name, field).items()}
