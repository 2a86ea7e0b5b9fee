"""Preprocessed source, and a hash of it that ignores comments, layout and unused macros.

That hash may stand for a job's files only if nothing in the code can observe a position. So the built-in functions and
pragmas that are known to be harmless are listed here, and any other makes the job use the bytes of its files.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from kbake.model.digest import sha256
from kbake.model.lazy import lazy_property

_HARMLESS_BUILTIN = re.compile(
    rb"""__builtin_(?:
      (?:amdgcn|nvvm|ia32|neon|arm|hip|elementwise|reduce|nontemporal|is|mem|wmem|str|wcs|va|assume|expect)\w*
    | (?:clz|ctz|clrsb|ffs|popcount|parity|bswap|bitreverse|rotate|operator_|nan|inf|huge_val|alloca|align)\w*
    | \w+_overflow(?:_p)? | (?:add|sub)c\w* | l{0,2}abs | (?:v?sn?|v)?printf | readcyclecounter | readsteadycounter
    | free | malloc | addressof | abort | astype | bit_cast | choose_expr | classify_type | constant_p
    | convertvector | launder
    | offsetof | prefetch | shufflevector | trap | debugtrap | types_compatible_p | unpredictable | unreachable
    | vectorelements | fpclassify | object_size | dynamic_object_size | clear_padding | common_type | invoke
    | c?(?:a?(?:cos|sin|tan)h?|atan2|sincos|abs|arg|conj|cbrt|ceil|copysign|canonicalize|erfc?|exp(?:2|10|m1)?
        |fabs|fdim|floor|fma|fmax(?:imum)?|fmin(?:imum)?|fmod|frexp|hypot|ilogb|ldexp|[lt]gamma|l{0,2}r(?:int|ound)
        |log(?:2|10|1p|b)?|modf|nearbyint|nextafter|nexttoward|powi?|proj|remainder|remquo|roundeven|scalbl?n|signbit
        |sqrt|trunc)(?:[fl]|f16|f32x?|f64x?|f128)?
    )""",
    re.VERBOSE,
)
_HARMLESS_PRAGMA = re.compile(
    rb"""\s*(?:(?:no)?unroll|once|pack|push_macro|pop_macro|(?:end)?region|OPENCL|STDC|nv_\w+|hd_warning_disable|weak
    | diag_\w+ | clang\s+(?:loop|fp|optimize|attribute|force_cuda_host_device|deprecated|final)
    | (?:clang|GCC)\s+(?:system_header|visibility|unroll|nounroll|poison|diagnostic\s+(?:push|pop|ignored|warning))
    )\b""",
    re.VERBOSE,
)
# A function's name can hold a type's, and a lambda or an unnamed struct is named by its position.
_POSITIONAL_WORDS = (b"__func__", b"FUNCTION__", b"__FUNCSIG__", b"__FUNCDNAME__", b"annotat")
_POSITIONAL_MACROS = re.compile(rb"__(LINE|COUNTER|FILE|FILE_NAME|BASE_FILE|INCLUDE_LEVEL)__")

_BUILTIN = re.compile(rb"__builtin_\w+")
_PRAGMA = re.compile(rb"#\s*pragma(.*)")
_PRAGMA_OR_DEFINITION = re.compile(rb"\n[ \t]*#(?:pragma(.*)|(?:define|undef) ([^\s(]+)(.*))")
_WORD = re.compile(rb"[A-Za-z_$\x80-\xff][\w$\x80-\xff]*")
# OpenCL's feature macros stay in the text, because clang asks for them when it declares the built-in functions.
_ECHOED_DIRECTIVES = re.compile(
    rb"\n(?:#(?:define|undef|include|include_next|import|__include_macros) (?!cl_|__opencl_c_).*\n)+"
)
_ECHOED_INCLUDE = re.compile(rb'\n#(?:include|include_next|import|__include_macros) (?:"([^"\n]*)"|<([^>\n]*)>)')
_RAW_STRING = re.compile(rb'R"([^\s()\\]{0,16})\(.*?\)\1"', re.DOTALL)
_SEPARATORS = b";{}(),[]"
_WORTH_REMEMBERING = 100_000

_UNNAMED_TYPE = re.compile(rb"(\btypedef\s+)?\b(?:struct|union|enum)\b\s*(?=[{:\[]|<%|__attribute)")
_BRACE = re.compile(rb"""[{}]|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_ONE_NAME = re.compile(rb"\s*\w+\s*;")


class Included(NamedTuple):
    """The names of the `#include` directives that the preprocessor carried out, after any macro expansion."""

    quoted: frozenset[str]
    angled: frozenset[str]


class _Macro(NamedTuple):
    body: bytes
    pragmas_before: int
    changes: int
    """How often it is defined or undefined."""


class _Section:
    """Whole lines of a preprocessor's output."""

    def __init__(self, lines: bytes) -> None:
        self._output = output = b"\n" + lines + b"\n"
        self.may_have_raw_string = b'R"' in output
        self.code = _joined(_ECHOED_DIRECTIVES.split(output))
        self.includes = set(_ECHOED_INCLUDE.findall(output))
        self.observes_positions = _observes_positions(self.code)
        self.has_pragma = b"pragma" in self.code

    @lazy_property
    def directives(self) -> tuple[list[bytes], dict[bytes, _Macro]]:
        """The text's pragmas, and the macros that it changes."""
        pragmas, macros = list[bytes](), dict[bytes, _Macro]()
        for pragma, name, body in _PRAGMA_OR_DEFINITION.findall(self._output):
            if name:
                macros[name] = _Macro(body, len(pragmas), macros[name].changes + 1 if name in macros else 1)
            else:
                pragmas.append(pragma)
        return pragmas, macros


_remembered_section = lru_cache(maxsize=4)(_Section)


class Preprocessed:
    def __init__(self, output: bytes) -> None:
        """`output` has no line markers. Definitions and includes may be echoed in it, as by -dD and -dI."""
        # What lies between the first and the last system header is most of a large text, and the same in many jobs.
        first, last = output.find(b"\n#include <"), output.rfind(b"\n#include <")
        if last - first < _WORTH_REMEMBERING:
            self._sections = [_Section(output)]
        else:
            middle = _remembered_section(output[first:last])
            self._sections = [_Section(output[:first]), middle, _Section(output[last:])]
        raw_strings = _RAW_STRING.finditer(output) if any(each.may_have_raw_string for each in self._sections) else ()
        self.has_long_raw_string = any(b"\n" in each[0] for each in raw_strings)
        self.pieces = [section.code for section in self._sections]
        """The code in pieces, of which none ends in a string that the next could continue."""
        # A line of a raw string may look like a directive.
        self.code = output if self.has_long_raw_string else _joined(self.pieces)
        if self.has_long_raw_string or any(piece.endswith(b'"') for piece in self.pieces):
            self.pieces = [self.code]

    def included(self) -> Included:
        pairs = {pair for section in self._sections for pair in section.includes}
        quoted, angled = ({pair[side].decode(errors="surrogateescape") for pair in pairs} - {""} for side in (0, 1))
        return Included(frozenset(quoted), frozenset(angled))

    def fingerprint(self) -> tuple[str, bool]:
        """A hash of the text, and whether it is known to decide the object."""
        observes_positions = self.has_long_raw_string or any(each.observes_positions for each in self._sections)
        macros = None if observes_positions else self._pragma_macros()
        return sha256(self.code, b"\0", macros or b""), macros is not None

    def names_a_type_by_position(self) -> bool:
        """Whether a struct, union or enum is declared that has no name, and is not plainly given one or left unused."""
        for start in _UNNAMED_TYPE.finditer(self.code):
            depth = 0
            for brace in _BRACE.finditer(self.code, start.end()):
                depth += {b"{": 1, b"}": -1}.get(brace[0], 0)
                if brace[0] == b"}" and depth <= 0:
                    break
            else:
                return True
            is_named = start[1] and _ONE_NAME.match(self.code, brace.end())
            is_unused = self.code.startswith(b";", brace.end())
            if not self.code.startswith(b"{", start.end()) or not (is_named or is_unused):
                return True
        return b"<%" in self.code

    def _pragma_macros(self) -> bytes | None:
        """The definitions that the pragmas can reach, which -E leaves unexpanded; None if that is not known."""
        if not any(section.has_pragma for section in self._sections):
            return b""
        directives = [section.directives for section in self._sections]
        pending = _WORD.findall(b" ".join({pragma for pragmas, _ in directives for pragma in pragmas}))
        used: dict[bytes, bytes] = {}
        while pending:
            if _POSITIONAL_MACROS.fullmatch(word := pending.pop()) or _observes_positions(word):
                return None
            found = [(number, macros[word]) for number, (_, macros) in enumerate(directives) if word in macros]
            if found and word not in used:
                number, macro = found[0]
                # Pasting can make any name, and pop_macro restores a definition without printing it.
                if b"##" in macro.body or b"%:" in macro.body or macro.changes > 1 or found[1:]:
                    return None
                place = macro.pragmas_before + sum(len(pragmas) for pragmas, _ in directives[:number])
                used[word] = b"%d %b%b" % (place, word, macro.body)
                pending += _WORD.findall(macro.body)
        return b"\n".join(sorted(used.values()))


def _observes_positions(code: bytes) -> bool:
    return (
        any(word in code for word in _POSITIONAL_WORDS)
        or not all(map(_HARMLESS_BUILTIN.fullmatch, set(_BUILTIN.findall(code))))
        or not all(map(_HARMLESS_PRAGMA.match, set(_PRAGMA.findall(code))))
    )


def _joined(between_echoes: Iterable[bytes]) -> bytes:
    """The texts between echoed directives, without the line breaks that those leave."""
    pieces: list[bytes] = []
    for piece in between_echoes:
        if not (piece := piece.strip()):
            continue
        if pieces:
            last = pieces[-1]
            directive = piece[0] == ord("#") or last[last.rfind(b"\n") + 1 :].startswith(b"#")
            joined = last[-1] in _SEPARATORS or piece[0] in _SEPARATORS
            pieces.append(b"\n" if directive else b"" if joined else b" ")
        pieces.append(piece)
    return b"".join(pieces)
