"""A solver's `arguments`, which its caller supplies, and each kernel's `args`."""

from collections.abc import Mapping, Sequence

from kbake.declare.document import Field
from kbake.declare.names import Names
from kbake.declare.structures import flattened, lay_out
from kbake.model.arguments import WORKSPACE, DeclaredArg
from kbake.model.domain import Domain
from kbake.model.elements import ELEMENT_BYTES, element_named
from kbake.model.errors import brief, suggest
from kbake.model.expression import Expression

_LAUNCH_KEYWORDS = ("stream", WORKSPACE)


class Arguments:
    def __init__(self, names: Names, domains: Sequence[Domain]) -> None:
        self._names = names
        self._field = names.document.top["arguments"]
        self._texts = {each.name for each in domains if each.kind == "str" or str in map(type, each.values)}
        self._used: set[str] = set()
        self._places: dict[str, Field] = {}
        self.types: dict[str, str] = {}
        """The stated types by name, in declared order. An argument whose type is not stated has an empty one."""
        self.elements: dict[str, Expression] = {}
        self._constants: dict[str, set[int]] = {}
        self._values = {each.name: each.values for each in domains}
        for item in self._field:
            for name in item.pairs() or [item.text()]:
                self._add(name, item[name].text(), item)

    def read_args(self, kernel: Field, parameters: Mapping[str, str | int] | None) -> tuple[DeclaredArg, ...] | None:
        """`parameters` are given where the kernel's language has them declared by name."""
        field = kernel["args"]
        if isinstance(field.data, list):
            return tuple(arg for item in field for arg in self._listed(item))
        if parameters is not None:
            return self._by_name(kernel, parameters)
        if field:
            self._names.refuse(field.keys, "this kernel's parameters have no names; write a list, in their order")
        elif self._field:
            self._names.refuse(kernel.keys, "the solver has `arguments`, so this kernel needs `args`; add them")
        return None

    def check_all_used(self) -> None:
        for name, place in self._places.items():
            if name not in self._used:
                self._names.refuse(place.keys, f"no kernel takes {name!r}; add it to a kernel's `args`, or remove it")

    def strided(self) -> tuple[str, ...]:
        """It must be called after every kernel is read, since a kernel can add to the arguments."""
        pointers = [name for name, stated in self.types.items() if stated in ("", "pointer")]
        for item in (field := self._names.document.top["strided"]):
            if item.text() not in pointers:
                remedy = suggest(item.text(), pointers)
                self._names.refuse(item.keys, f"{brief(item.text())} is no pointer that the caller supplies; {remedy}")
        return tuple(dict.fromkeys(field.texts()))

    def constants(self) -> dict[str, int]:
        """The items of the caller's tuples that the kernels have compiled in, all with one value."""
        return {name: min(each) for name, each in self._constants.items() if len(each) == 1 and name not in self.types}

    def _listed(self, item: Field) -> list[DeclaredArg]:
        if not item["struct"]:
            return [self._item("", item.text(), item)]
        args = []
        for value, member in lay_out(item["struct"]):
            arg = self._item("", value.text(), value)
            if arg.expression and value.keys[-1] == "bool":  # a kernel tests only the lowest bit
                arg = self._item("", f"({value.text()}) != 0", value)
            args.append(arg._replace(member=member))
        return args

    def _add(self, name: str, stated: str, item: Field) -> None:
        if name in _LAUNCH_KEYWORDS:
            self._names.refuse(item.keys, f"{name!r} is a keyword of launch(), and no name for an argument; remove it")
        elif name in self.types:
            self._names.refuse(item.keys, f"{name!r} is listed twice; remove one")
        elif name in self._names.known:
            remedy = "its value is known, so leave it out of `arguments`, or rename one"
            self._names.refuse(item.keys, f"expressions have the name {name!r} too; {remedy}")
        else:
            self.types[name], self._places[name] = "pointer" if stated.startswith("*") else stated, item
            if stated.startswith("*"):
                self.elements[name] = self._element(stated[1:], item)

    def _element(self, text: str, item: Field) -> Expression:
        """Where a placeholder is more than a name, only `launch` can tell that it gives no type."""
        is_placeholder = text.startswith("${") and text.endswith("}")
        for value in map(str, self._values.get(text[2:-1].strip(), ()) if is_placeholder else [text]):
            if element_named(value) not in ELEMENT_BYTES:
                self._names.refuse(item.keys, f"{brief(value)} is no type of element; {suggest(value, ELEMENT_BYTES)}")
        return self._names.guarded(text[2:-1] if is_placeholder else repr(text), item.keys)

    def _by_name(self, kernel: Field, parameters: Mapping[str, str | int]) -> tuple[DeclaredArg, ...]:
        """A parameter that `args` leaves out stands for its own name."""
        given = flattened(kernel["args"])
        for name in given:
            if name not in parameters:
                self._names.refuse(
                    given[name].keys, f"{brief(name)} is not passed at launch; {suggest(name, parameters)}"
                )
        args = []
        for name, spelt in parameters.items():
            if isinstance(spelt, int):
                self._constants.setdefault(name, set()).add(spelt)
                if name in given and given[name].data != spelt:
                    self._names.refuse(given[name].keys, f"`signature` compiles this item in as {spelt}; give that")
                continue
            is_pointer = spelt.startswith("*")
            if name in given:
                args.append(self._item(name, given[name].text(), given[name], is_pointer))
                continue
            is_free = name not in _LAUNCH_KEYWORDS and (is_pointer or name not in self._names.known)
            if is_free and not self._field:
                self.types.setdefault(name, "")
            if name == WORKSPACE or name in self.types or name in self._names.known:
                args.append(self._item(name, name, kernel, is_pointer))
            else:
                remedy = f"list it in `arguments`, or give its value as in `args: {{{name}: ...}}`"
                self._names.refuse(kernel.keys, f"nothing gives the parameter {name!r} a value; {remedy}")
        return tuple(args)

    def _item(self, parameter: str, text: str, place: Field, is_pointer: bool = False) -> DeclaredArg:
        text = text.strip()
        if text == WORKSPACE:
            if not self._names.document.top[WORKSPACE]:
                self._names.refuse(place.keys, "the solver declares no `workspace`; give its size in bytes")
            return DeclaredArg(parameter, "workspace", text, None)
        # Only a pointer that is named after its parameter can share a name with a field, as `k` does in attention.
        if text in self.types and ((is_pointer and text == parameter) or text not in self._names.known):
            self._used.add(text)
            return DeclaredArg(parameter, "caller", text, None)
        if text.isidentifier() and text not in (*self._names.known, "true", "false", "True", "False"):
            known = suggest(text, [*self.types, WORKSPACE, *self._names.known])
            self._names.refuse(place.keys, f"{brief(text)} is neither in `arguments` nor known to expressions; {known}")
            text = "0"
        elif text in self._texts:
            self._names.refuse(place.keys, f"{text!r} can be text, and an argument is an integer; compare it with ==")
        expression = self._names.guarded(text, place.keys)
        return DeclaredArg(parameter, "expression", expression.text, expression)
