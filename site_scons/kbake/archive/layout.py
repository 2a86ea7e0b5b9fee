"""The constants of the archive format, which docs/archive-format.md describes."""

FORMAT = "kbake"
FORMAT_VERSION = 3
READABLE_VERSIONS = (1, 2, 3)
SUFFIX = ".kbake"
MANIFEST = "manifest.json"

MAX_MANIFEST_BYTES = 64 << 20
MAX_MEMBER_BYTES = 512 << 20
MAX_UNPACKED_BYTES = 256 << 30


def index_member(solver: str) -> str:
    return f"index/{solver}.msgpack.zst"


def block_member(sha256: str) -> str:
    return f"blocks/{sha256[:24]}.zst"
