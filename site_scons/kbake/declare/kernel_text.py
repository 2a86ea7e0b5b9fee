"""One kernel's declaration, as a language's back end reads it."""

import os

from kbake.declare.document import Field
from kbake.declare.names import Names
from kbake.declare.template import LiteralTemplate, Template
from kbake.model.files import Files


class KernelText:
    def __init__(self, field: Field, names: Names, files: Files) -> None:
        self.field = field
        self.names = names
        self._files = files
        self.sources = tuple(names.template(each.text(), field["source"].keys) for each in field["source"])
        self.source_files = self.sources[:-1] if field["generator"] else self.sources
        """The sources that no generator prints."""

    def template(self, field: Field) -> Template:
        value = field.value()
        return self.names.template(str(int(value)) if isinstance(value, int) else value, field.keys)

    def literal(self, field: Field) -> Template:
        return self.names.template(field.text(), field.keys, LiteralTemplate)

    def refuse(self, field: Field, message: str) -> None:
        self.names.refuse(field.keys, message)

    def source_bytes(self, source: Template, limit: int) -> tuple[str, bytes] | None:
        """The path and the content of a source; None unless it has a fixed path beside solver.yaml."""
        path = os.path.join(os.path.dirname(self.names.document.path), source.text)
        if source.expressions or not self._files.is_file(path):
            return None
        return path, self._files.read(path, limit)
