"""The text of a declaration file."""

from kbake.model.files import Files, decode_text, refuse_empty_or_lfs_pointer


def read_text(files: Files, path: str, limit: int) -> str:
    return declared_text(path, files.read(path, limit))


def declared_text(path: str, data: bytes) -> str:
    refuse_empty_or_lfs_pointer(path, data)
    return decode_text(path, data, "save the file with the encoding UTF-8")
