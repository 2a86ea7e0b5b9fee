"""The text of a declaration file."""

from kbake.model.errors import DeclarationError
from kbake.model.files import Files, refuse_placeholder


def read_text(files: Files, path: str, limit: int) -> str:
    data = files.read(path, limit)
    refuse_placeholder(path, data)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DeclarationError(
            f"{path}:{line}: byte {data[error.start]:#x} is not UTF-8; save the file with the encoding UTF-8"
        ) from None
