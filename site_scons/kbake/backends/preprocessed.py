"""A hash of preprocessed source that is equal only where the object would be: the third level of freshness."""

import re
from collections import Counter

from kbake.model.digest import sha256

# No line markers or layout; but macro definitions, because -E leaves the macros in a #pragma unexpanded.
FLAGS = ("-E", "-P", "-dD", "-fminimize-whitespace")

# Options, and words in the source, through which a position or a file's very bytes reach the object.
_POSITIONAL_OPTION = re.compile(
    r"@|--config|--coverage|-g(?!0$|pu|cc)|-debug-info|-f(sanitize|profile|coverage|embed|debug|modules)"
)
_POSITIONAL_WORDS = (
    *(b"__builtin_" + word for word in (b"LINE", b"COLUMN", b"FILE", b"FUNCSIG", b"source_location", b"dump_struct")),
    *(b"__PRETTY_FUNCTION__", b"__FUNCSIG__", b"annotat"),
)  # fmt: skip
_COUNTERS = {
    b"__LINE__",
    b"__COUNTER__",
    b"__FILE__",
    b"__FILE_NAME__",
    b"__BASE_FILE__",
    b"__INCLUDE_LEVEL__",
}
_DIRECTIVE = re.compile(rb"^[ \t]*#(?:pragma(.*)|(?:define|undef) ([^\s(]+)(.*))", re.MULTILINE)
_WORD = re.compile(rb"[A-Za-z_$\x80-\xff][\w$\x80-\xff]*")
_DEFINITIONS = re.compile(rb"\n(?:#(?:define|undef) .*\n)+")
_RAW_STRING = re.compile(rb'R"([^\s()\\]{0,16})\(.*?\)\1"', re.DOTALL)
_SEPARATORS = b";{}(),[]"


def sees_positions(options: tuple[str, ...]) -> bool:
    return any(map(_POSITIONAL_OPTION.match, options))


def code_of(output: bytes) -> bytes:
    """The text without its macro definitions, and without the line breaks that those leave."""
    pieces: list[bytes] = []
    for piece in _DEFINITIONS.split(b"\n" + output + b"\n"):
        if not (piece := piece.strip()):
            continue
        if pieces:
            last = pieces[-1]
            directive = piece[0] == ord("#") or last[last.rfind(b"\n") + 1 :].startswith(b"#")
            joined = last[-1] in _SEPARATORS or piece[0] in _SEPARATORS
            pieces.append(b"\n" if directive else b"" if joined else b" ")
        pieces.append(piece)
    return b"".join(pieces)


def text_hash(output: bytes, code: bytes) -> str | None:
    """None where more than the text could decide the object."""
    if (macros := _pragma_macros(output, code)) is None:
        return None
    if b'R"' in code and any(b"\n" in match[0] for match in _RAW_STRING.finditer(output)):
        return sha256(output)  # a line of the string may look like a definition
    return sha256(code + b"\0" + macros)


def _pragma_macros(output: bytes, code: bytes) -> bytes | None:
    """The definitions that the pragmas can reach; None if they or the code can see a position."""
    if any(word in code for word in _POSITIONAL_WORDS):
        return None
    if b"#pragma" not in code:
        return b""
    directives = _DIRECTIVE.findall(output)
    changes = Counter(name for _, name, _ in directives)
    bodies: dict[bytes, bytes] = {}
    used = []
    for pragma, name, body in directives:
        if name:
            bodies[name] = body
            continue
        pending, seen = _WORD.findall(pragma), set()
        while pending:
            if (word := pending.pop()) in _COUNTERS or word.startswith(_POSITIONAL_WORDS):
                return None
            if word in bodies and word not in seen:
                # Pasting can make any name, and pop_macro restores a definition without printing it.
                if b"##" in bodies[word] or changes[word] > 1:
                    return None
                seen.add(word)
                used.append(word + bodies[word])
                pending += _WORD.findall(bodies[word])
        used.append(b"")
    return b"\n".join(used)
