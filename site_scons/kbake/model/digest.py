"""Stable hashes of plain data."""

import hashlib
import json

_CANONICAL = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=lambda data: {"": sha256(data)})


def digest(*fields: object) -> str:
    """The SHA-256 of the fields. JSON delimits them, and tells 1, True and "1" apart."""
    return sha256(_CANONICAL.encode(fields).encode())


def sha256(data: bytes | memoryview, *more: bytes) -> str:
    """The SHA-256 of all the bytes in a row."""
    state = hashlib.sha256(data)
    for each in more:
        state.update(each)
    return state.hexdigest()
