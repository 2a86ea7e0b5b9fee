"""Text in which `${expression}` is replaced."""

import re
from collections.abc import Callable, Mapping

from kbake.model.errors import KbakeError, brief
from kbake.model.expression import Expression
from kbake.model.placeholders import PLACEHOLDER


class Template:
    def __init__(self, text: str, parse: Callable[[str], Expression]) -> None:
        self.text = text
        self._parts: list[str | Expression] = []
        position = 0
        for match in PLACEHOLDER.finditer(text):
            if match[0] == "${":
                raise KbakeError(
                    f"{brief(text)} has a ${{ with no }}; close it, and inside a YAML [list] put it in quotes"
                )
            self._parts += [text[position : match.start()], "${" if match[1] is None else parse(match[1])]
            position = match.end()
        self._parts.append(text[position:])
        self.expressions = tuple(part for part in self._parts if isinstance(part, Expression))
        # Most defines are one placeholder and nothing else, and a solver can have thousands of jobs.
        self._whole = next((each.text for each in self.expressions[:1] if self._parts == ["", each, ""]), None)

    def render(self, values: Mapping[str, str]) -> str:
        """`values` holds each expression's value, by its text."""
        if len(self._parts) == 1:
            return self.text
        if self._whole:
            return values[self._whole]
        return "".join([part if isinstance(part, str) else values[part.text] for part in self._parts])


class LiteralTemplate(Template):
    """A template for a language that tells True from 1, and 1 from '1'.

    Its expressions are wrapped in `repr`, so that values of different types also select different objects.
    """

    def __init__(self, text: str, parse: Callable[[str], Expression]) -> None:
        super().__init__(text, lambda inner: parse(f"repr({parse(inner).text})"))

    def render(self, values: Mapping[str, str]) -> str:
        """Text loses its quotes, since it also stands for fractions and types, unless it would then be an integer."""
        if self._whole and re.fullmatch(r"'-?[0-9]+'", values[self._whole]):
            return values[self._whole]
        texts = {each.text: values[each.text] for each in self.expressions}
        return super().render({key: text[1:-1] if text.startswith("'") else text for key, text in texts.items()})
