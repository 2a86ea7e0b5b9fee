"""What the text of one C file says about the other files that it looks for."""

import os
import re
from typing import NamedTuple

_GAP = rb"\s*(?:/\*(?s:.*?)\*/\s*)*"
_HASH = rb"(?:#|%:|\?\?=)" + _GAP
_INCLUDE = rb"(?:include_next|include|import)\b" + _GAP
_LITERAL = rb'(?:"([^"\n]+)"|<([^>\n]+)>)'

_SPLICE = re.compile(rb"(?:\\|\?\?/)[ \t]*(?:\r\n|\r|\n)")
_LITERAL_INCLUDE = re.compile(_INCLUDE + _LITERAL)
_COMPUTED_INCLUDE = re.compile(_HASH + _INCLUDE + rb"[A-Za-z_$]")
_EMBED = re.compile(_HASH + rb"embed\b" + _GAP + _LITERAL + b"?")
_COMMENT_OR_STRING = re.compile(rb"""//.*|/\*(?s:.*?)\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""")
_TEST = re.compile(rb"__has_(?:include_next|include|embed)\b(?:" + _GAP + rb"\(" + _GAP + _LITERAL + b")?")
# The end of such a word as a macro's argument or operand, from which pasting could make the word itself.
_PART_OF_A_TEST = re.compile(rb"(?:[(,]|##)\s*(?:_?has_|_)?(?:include_next|include|embed)\s*(?:[(),]|##)")
_NOT_A_LOOKUP = re.compile(rb"(?:defined[\s(]*|(?:def|define)\s+)$")
_CONDITION = re.compile(rb"\s*#\s*(?:el)?if\b")
_MACRO_CALL = re.compile(rb"\b(?!defined\b|__has_|if\b|elif\b)\w+\s*\(")
_PARAMETERS = re.compile(rb"\s*#\s*define\s+\w+\(([^)]*)\)")
_WORD = re.compile(rb"\w+")


class Directives(NamedTuple):
    quoted: frozenset[str]
    angled: frozenset[str]
    """The names of its `#include` directives, whether or not they are carried out."""
    has_computed_include: bool
    tested: frozenset[str]
    """The names in its `__has_include`, `__has_embed` and `#embed`."""
    expandable: frozenset[bytes]
    """The words in those names that the preprocessor would replace if they were macros."""
    has_computed_test: bool
    """Whether a macro makes such a name, so that `tested` may be incomplete."""
    has_pragma_once: bool


def read_directives(text: bytes) -> Directives:
    text = _SPLICE.sub(b"", text).replace(b"\r", b"\n")
    includes = _LITERAL_INCLUDE.findall(text)
    tested, expandable = set[bytes](), set[bytes]()
    code = text
    # A raw string could hide the start of a comment, so with one the comments stay in.
    if b'R"' not in text and (b"__has_" in text or b"embed" in text or _COMPUTED_INCLUDE.search(text)):
        code = _COMMENT_OR_STRING.sub(lambda match: match[1] or b" ", text)
    is_computed = bool(_PART_OF_A_TEST.search(code))
    if b"__has_" in text or b"embed" in text:
        tested = {quoted or angled for quoted, angled in (*_TEST.findall(text), *_EMBED.findall(text))}
        is_computed = is_computed or any(not any(names) for names in _EMBED.findall(code))
        for test in _TEST.finditer(code):
            before = code[code.rfind(b"\n", 0, test.start()) + 1 : test.start()]
            if not (test[1] or test[2]):
                is_computed = is_computed or not _NOT_A_LOOKUP.search(before)
            elif test[2] and (not _CONDITION.match(before) or _MACRO_CALL.search(before)):
                words, macro = _WORD.findall(test[2]), _PARAMETERS.match(before)
                parameters = {b"__VA_ARGS__", *_WORD.findall(macro[1] if macro else b"")}
                is_computed = is_computed or b"#" in test[2] or not parameters.isdisjoint(words)
                expandable.update(words)
    return Directives(
        quoted=frozenset(os.fsdecode(quoted) for quoted, _ in includes if quoted),
        angled=frozenset(os.fsdecode(angled) for _, angled in includes if angled),
        has_computed_include=bool(_COMPUTED_INCLUDE.search(code)),
        tested=frozenset(os.fsdecode(name) for name in tested if name),
        expandable=frozenset(expandable),
        has_computed_test=is_computed,
        has_pragma_once=b"once" in text,
    )
