"""Data that is checked when it is read: a SHA-256 of the key and payload, then the payload.

The key is hashed in, so a record that lands under another name is damaged like any other.
"""

import hashlib

import msgpack

from kbake.store.atomic import write_file


def pack(value: object) -> bytes:
    payload: bytes = msgpack.packb(value, unicode_errors="surrogateescape")
    return payload


def unpack(payload: bytes | memoryview) -> object:
    """Lists come back as tuples."""
    return msgpack.unpackb(payload, use_list=False, unicode_errors="surrogateescape")


def seal(key: str, value: object) -> bytes:
    payload = pack(value)
    return _checksum(key, payload) + payload


def unseal(key: str, data: bytes) -> object:
    """The value; None if the record is damaged."""
    payload = memoryview(data)[32:]
    if _checksum(key, payload) != data[:32]:
        return None
    return unpack(payload)


def read_record(path: str, key: str) -> object:
    try:
        with open(path, "rb", buffering=0) as file:
            return unseal(key, file.read())
    except OSError:
        return None


def write_record(path: str, key: str, value: object) -> None:
    write_file(path, seal(key, value))


def _checksum(key: str, payload: bytes | memoryview) -> bytes:
    checksum = hashlib.sha256(b"kbake record 1\0" + key.encode() + b"\0")
    checksum.update(payload)
    return checksum.digest()
