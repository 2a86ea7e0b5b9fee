"""Reads a solver.yaml, and checks it against its schema."""

from collections.abc import Mapping

from kbake.declare.document import Document
from kbake.declare.language import Languages
from kbake.declare.schema import check_schema, load_schema
from kbake.declare.yaml_file import load_document
from kbake.model.errors import DeclarationError
from kbake.model.files import Files


def read_solver_file(files: Files, path: str, languages: Languages, sections: Mapping[str, object]) -> Document:
    """`sections` has each key that stands in place of `kernels`, with its schema unless the schema's file has it."""
    document = load_document(files, path)
    schema = load_schema("solver")
    # The file has these too, for editors. They are set here, so that a new back end need not touch it.
    kernel_keys = schema["$defs"]["kernel"]["properties"]
    kernel_keys["language"]["enum"] = [name for name, each in languages.by_name.items() if each.extensions]
    kernel_keys |= {key: rule for language in languages.by_name.values() for key, rule in language.keys.items()}
    schema["then"]["properties"] |= {key: rule for key, rule in sections.items() if rule}
    given = [key for key in sections if isinstance(document.data, dict) and key in document.data]
    check_schema({**schema["then" if given else "else"], "$defs": schema["$defs"]}, document.data, document.place)
    if given[1:]:
        raise DeclarationError(
            f"{document.place(given[0])}: `{given[0]}` and `{given[1]}` both give the kernels; remove one"
        )
    return document
