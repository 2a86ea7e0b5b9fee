"""Finds the directives with which a source starts, and says whether a text is fit to be precompiled."""

import re
from typing import NamedTuple

_COMMENT_OR_STRING = re.compile(rb"""//.*|/\*(?s:.*?)\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""")
_SPLICE = re.compile(rb"\\[ \t]*\r?\n")
_PART = rb"""(?:\\[ \t]*\r?\n|/\*(?s:.*?)\*/|//(?:\\[ \t]*\r?\n|.)*|"(?:\\.|[^"\\\n])*"|[^\n])"""
_LINE = re.compile(rb"(?:\xef\xbb\xbf)?(%b*+)\n" % _PART)
_DIRECTIVE = re.compile(rb"#\s*(include|define|undef|if|ifdef|ifndef|elif|else|endif|error|pragma\s+once)\b")
_WORD = re.compile(rb"[A-Za-z_$][\w$]*")
# What these do may outlast a header without being saved with it, or may depend on which file is the main one.
_UNSAVED = re.compile(
    rb"#\s*pragma\s+(?!\s|once|(no)?unroll|clang\s+loop|(clang|GCC)\s+diagnostic)"
    rb"|\b(_Pragma|__COUNTER__|__BASE_FILE__|__INCLUDE_LEVEL__|__TIMESTAMP__)\b|%:|\?\?[=/]"
)


class Start(NamedTuple):
    """Some first lines of a source, which hold nothing but directives and end after an `#include`."""

    directives: bytes
    """The directives without comments, so that sources which start alike have the same."""
    size: int
    """The size of those lines, in bytes."""


class Text(NamedTuple):
    """What a file says outside its comments."""

    words: frozenset[bytes]
    can_be_precompiled: bool


def starts_of(source: bytes) -> list[Start]:
    """The shortest comes first, and is empty."""
    starts, lines = [Start(b"", 0)], list[bytes]()
    position, depth, has_include = 0, 0, False
    while (line := _LINE.match(source, position)) and not re.search(rb'\r(?!\n)|R"|<[^>\n]*(//|/\*).*>', line[0]):
        position = line.end()
        if not (text := _without_comments(line[1]).strip()):
            continue
        if not (directive := _DIRECTIVE.match(text)):
            break
        if not directive[1].startswith(b"pragma"):  # `once` matters only in a source that includes itself
            lines.append(text + b"\n")
        depth += directive[1].startswith(b"if") - (directive[1] == b"endif")
        has_include = has_include or directive[1] == b"include"
        if has_include and not depth:
            starts.append(Start(b"".join(lines), position))
            has_include = False
    return starts


def without_start(source: bytes, start: Start) -> bytes:
    """The source with spaces in place of its start, so that all the rest keeps its position."""
    return re.sub(rb"[^\n]", b" ", source[: start.size]) + source[start.size :]


def read_text(source: bytes) -> Text:
    # A raw string could hide the start of a comment, so with one the comments stay in.
    code = _SPLICE.sub(b"", source) if b'R"' in source else _without_comments(source)
    return Text(frozenset(_WORD.findall(code)), not _UNSAVED.search(code))


def _without_comments(text: bytes) -> bytes:
    return _COMMENT_OR_STRING.sub(lambda match: match[1] or b" ", _SPLICE.sub(b"", text))
