"""Arch profiles: those that ship, replaced or added to by the project's."""

from collections.abc import Sequence

from kbake.declare.document import Document
from kbake.declare.schema import check_schema, load_schema
from kbake.declare.yaml_file import load_document
from kbake.model.arch import Profile
from kbake.model.errors import KbakeError, Mistakes, brief, suggest
from kbake.model.files import Files
from kbake.model.record import decode
from kbake.model.target import TargetId


def load_profiles(files: Files, folders: Sequence[str]) -> dict[str, Profile]:
    """Each processor's checked profile. A later folder's file replaces an earlier one's."""
    paths = {
        name.rpartition(".")[0].lower(): f"{folder}/{name}"
        for folder in folders
        for name in files.names(folder)
        if name.lower().endswith((".yaml", ".yml")) and not name.startswith(".")
    }
    schema = load_schema("profile")
    documents: dict[str, Document] = {}
    mistakes = Mistakes()
    for processor, path in sorted(paths.items(), key=lambda item: (len(item[0]), item[0])):
        with mistakes.at(path):
            if TargetId.parse(processor).stated:
                raise KbakeError("a profile serves every feature setting; name it after the bare processor")
        with mistakes.at():
            document = load_document(files, path)
            check_schema(schema, document.data, document.place)
            documents[processor] = document
    for processor, document in documents.items():
        others = [name for name in paths if name != processor]
        generics = [name for name in others if TargetId(name).is_generic]
        for key, known in (("generic", generics), ("tuning_from", others)):
            if document.top[key] and (value := document.top[key].text()) not in known:
                mistakes.add(f"{document.place(key)}: cannot use {brief(value)}; {suggest(value, known)}")
    mistakes.check()
    return {processor: decode(Profile, document.data) for processor, document in documents.items()}
