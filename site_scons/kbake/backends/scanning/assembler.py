"""Finds the files that LLVM's assembler pulls in. It reports nothing of what it reads, so the text is searched."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from kbake.backends.compiler import MAX_INPUT_BYTES, JobFiles, Scan
from kbake.backends.scanning.headers import tidy
from kbake.backends.scanning.preprocessed import Preprocessed
from kbake.model.files import Search

_STRING = rb'"(?:\\.|[^"\\\n])*"'
_COMMENT_OR_STRING = re.compile(rb"(%b|'\\?.')|/\*(?s:.*?)\*/|(?://|;).*|^[ \t]*#.*" % _STRING, re.MULTILINE)
_STATEMENT = re.compile(
    rb"""(?P<opens>\.(?:macro|irpc?|rept?)\b) | (?P<closes>\.end(?:m|macro|r)\b)
    | (?P<directive>\.(?:include|incbin)\b)[ \t]*(?P<name>%b)?
    | \\[\w().$\\]*[ \t]*(?P<operand>%b)
    | %b"""
    % (_STRING, _STRING, _STRING),
    re.VERBOSE | re.IGNORECASE,
)
_PLAIN_NAME = re.compile(rb'"[^\\%\0]*"')

_C_STRING = rb'R"([^\s()\\]{0,16})\(((?s:.*?))\)\1"|"((?:\\.|[^"\\\n])*)"'
_C_STRINGS = re.compile(rb"(?:(?:%b)\s*)+|'(?:\\.|[^'\\\n])'" % _C_STRING)
_ASM_WITHOUT_LITERAL = re.compile(rb"asm(?:__)?(?:\s+\w+){0,3}\s*\(\s*\(")


class _Names(NamedTuple):
    """What a text of assembly pulls in."""

    included: frozenset[str]
    embedded: frozenset[str]
    are_complete: bool
    """It is False if a macro makes a name."""
    has_one_in_a_macro: bool
    uses_altmacro: bool
    """Under `.altmacro`, a parameter needs no backslash, so any name in a macro may be one."""


class AssemblerFiles:
    def __init__(self) -> None:
        self._names: dict[str | None, _Names] = {}

    def of_sources(self, files: JobFiles, sources: Iterable[str], folders: Sequence[str]) -> Scan:
        return self._follow(files, [_Names(frozenset(sources), frozenset(), True, False, False)], folders)

    def of_inline_assembly(self, files: JobFiles, source: Preprocessed, folders: Sequence[str]) -> Scan:
        """Any string of a preprocessed source may be assembly."""
        if b"asm" not in (code := source.code):
            return Scan(())
        texts = [text for piece in source.pieces for text in _strings_with_directives(piece)]
        names = _read_names(b"\n".join(texts))
        if _ASM_WITHOUT_LITERAL.search(code):  # its text is computed by a constant expression
            names = names._replace(are_complete=False)
        # Each is also read alone, because another string may look like the start of a comment.
        alone = [_read_names(each) for each in texts if b".inc" in each.lower()]
        return self._follow(files, [names, *alone], folders)

    def _follow(self, files: JobFiles, first: Iterable[_Names], folders: Sequence[str]) -> Scan:
        """Every file of each name counts as read, so the order of the search cannot mislead."""
        places = tuple(dict.fromkeys(tidy(os.path.join(folder, "")) for folder in ("", *folders)))
        texts, known = list(first), set[str]()
        for text in texts:
            if new := tuple(sorted(text.included - known)):
                known.update(new)
                texts += [self._names_in(files, path) for path in files.find(Search(places, new))]
        names = tuple(sorted(known.union(*(text.embedded for text in texts))))
        in_doubt = any(text.uses_altmacro for text in texts) and any(text.has_one_in_a_macro for text in texts)
        cacheable = all(text.are_complete for text in texts) and not in_doubt
        if not names:
            return Scan((), cacheable=cacheable)
        search = Search(places, names)
        return Scan(tuple(map(tidy, files.find(search))), searches=(search,), cacheable=cacheable)

    def _names_in(self, files: JobFiles, path: str) -> _Names:
        if (state := files.state(path)) not in self._names:
            self._names[state] = _read_names(files.read(path, MAX_INPUT_BYTES))
        return self._names[state]


def assembler_folders(options: Sequence[str]) -> list[str]:
    """The folders that -I adds, also behind -Wa, and -Xassembler."""
    words = [word for option in options for word in (option.split(",") if option[:4] == "-Wa," else [option])]
    words = [word for word in words if word not in ("-Xassembler", "-Wa")]
    flags = ("-I", "--include-directory")
    return [
        word.removeprefix(flag).removeprefix("=") or following
        for word, following in zip(words, [*words[1:], ""], strict=False)
        for flag in flags
        if word.startswith(flag)
    ]


@lru_cache(maxsize=16)  # the jobs of one source mostly have the same strings
def _read_names(text: bytes) -> _Names:
    included, embedded = set[str](), set[str]()
    are_complete, has_one_in_a_macro, depth = True, False, 0
    for match in _STATEMENT.finditer(_COMMENT_OR_STRING.sub(lambda each: each[1] or b" ", text)):
        depth = max(0, depth + bool(match["opens"]) - bool(match["closes"]))
        # A statement whose first word comes from a macro's parameter may be one of the two directives.
        if match["directive"] or match["operand"]:
            name = match["name"] or match["operand"] or b""
            has_one_in_a_macro = has_one_in_a_macro or depth > 0
            if _PLAIN_NAME.fullmatch(name):
                is_data = (match["directive"] or b"").lower() == b".incbin"
                (embedded if is_data else included).add(os.fsdecode(name[1:-1]))
            else:
                are_complete = False
        elif re.search(rb"\.inc(lude|bin)\b", match[0]):  # a string that a macro may turn into a statement
            are_complete = False
    uses_altmacro = b".altmacro" in text.lower()
    return _Names(frozenset(included), frozenset(embedded), are_complete, has_one_in_a_macro, uses_altmacro)


@lru_cache(maxsize=16)
def _strings_with_directives(code: bytes) -> Sequence[bytes]:
    """Jobs with large headers have most of their code in common."""
    texts = [_join_literals(each[0]) for each in _C_STRINGS.finditer(code) if each[0][:1] != b"'"]
    return [each for each in texts if b"." in each or b"\\" in each]


def _join_literals(literals: bytes) -> bytes:
    """The value of C string literals that stand next to each other."""
    return b"".join(
        raw or re.sub(rb"\\(?:x([0-9a-fA-F]+)|([0-7]{1,3})|(.))", _unescape, plain)
        for _, raw, plain in re.findall(_C_STRING, literals)
    )


def _unescape(match: re.Match[bytes]) -> bytes:
    if match[3]:
        return {b"n": b"\n", b"r": b"\n", b"t": b"\t"}.get(match[3], match[3])
    return bytes([(int(match[1], 16) if match[1] else int(match[2], 8)) & 0xFF])
