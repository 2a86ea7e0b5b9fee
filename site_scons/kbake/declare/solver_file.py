"""Reads a solver.yaml, and checks it against its schema."""

from kbake.declare.document import Document
from kbake.declare.language import Languages
from kbake.declare.schema import check_schema, load_schema
from kbake.declare.yaml_file import load_document
from kbake.model.errors import DeclarationError
from kbake.model.files import Files


def read_solver_file(files: Files, path: str, languages: Languages) -> Document:
    document = load_document(files, path)
    schema = load_schema("solver")
    # The file has these too, for editors. They are set here, so that a new back end need not touch it.
    kernel_keys = schema["$defs"]["kernel"]["properties"]
    kernel_keys["language"]["enum"] = list(languages.by_name)
    kernel_keys |= {key: rule for language in languages.by_name.values() for key, rule in language.keys.items()}
    form = schema["then" if isinstance(document.data, dict) and {"keys", "miopen"} & {*document.data} else "else"]
    check_schema({**form, "$defs": schema["$defs"]}, document.data, document.place)
    if document.top["keys"] and document.top["miopen"]:
        raise DeclarationError(f"{document.place('keys')}: `keys` and `miopen` both give the kernels; remove one")
    return document
