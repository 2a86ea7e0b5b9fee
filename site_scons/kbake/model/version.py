"""Orders a package's versions as PEP 440 does, and spells them so that pip, dpkg and rpm keep that order.

docs/packaging.md lists the spellings. The grammar is written out here because a program that only reads archives
should need no library for it.
"""

import re
from math import inf
from typing import NamedTuple

_STAGES = {"a": "a", "alpha": "a", "b": "b", "beta": "b", "c": "rc", "pre": "rc", "preview": "rc", "rc": "rc"}
_PEP_440 = re.compile(
    rf"""v?(?P<release>[0-9]+(?:\.[0-9]+)*)
        (?:[._-]?(?P<stage>{"|".join(_STAGES)})[._-]?(?P<pre>[0-9]*))?
        (?:-(?P<bare_post>[0-9]+) | [._-]?(?:post|rev|r)[._-]?(?P<post>[0-9]*))?
        (?:[._-]?dev[._-]?(?P<dev>[0-9]*))?
        (?:\+(?P<local>[a-z0-9]+(?:[._-][a-z0-9]+)*))?""",
    re.VERBOSE | re.IGNORECASE,
)
# A nightly is a release or a pre-release, and then a number: 1.2~20260131, 1.2rc1~nightly.20260131.
_NIGHTLY = re.compile(r"([^+]+?)(?:~|[~._-]?nightly\.?)([0-9].*)", re.IGNORECASE)
# PEP 440 would read 1.2-20260131 as a post-release, but a date there means a nightly.
_NIGHTLY_WITH_HYPHEN = re.compile(r"([0-9.]+)-([0-9]{8}.*)")
_BEFORE_A_MARK = re.compile(
    r"^([0-9]+(?:\.[0-9]+)*)(?:-(?=[0-9]{8})|[._-]?(?=(?:a|b|rc|alpha|beta|pre|dev|nightly)(?![a-z])))", re.IGNORECASE
)
_LONGEST = 200  # a longer version, which only a damaged archive can have, is cut so that its numbers stay small


class _Pep440(NamedTuple):
    """A PEP 440 version."""

    release: str
    pre: tuple[str, int] | None
    post: int | None
    dev: int | None
    local: str


class AgeKey(NamedTuple):
    release: tuple[int, ...]
    pre: tuple[str, float]
    post: float = -1
    dev: float = inf
    label: tuple[tuple[int, str], ...] = ()


def python_version(version: str) -> str | None:
    """A wheel's spelling, in which the nightly 1.2~20260131 is 1.2a20260131; None if PEP 440 has none."""
    if not (parts := _parse(version)):
        return None
    release = ".".join(str(int(number)) for number in parts.release.split("."))
    pre = "{}{}".format(*parts.pre) if parts.pre else ""
    return release + pre + _suffix(".post", parts.post) + _suffix(".dev", parts.dev) + _suffix("+", parts.local or None)


def system_version(version: str) -> str:
    """The spelling for dpkg and rpm. Both sort a tilde before anything else, even the end of the version.

    A nightly, or anything else that is not PEP 440, only gets a tilde before its pre-release mark. So do v1.2 and
    1.2-1, which the formats then refuse, because a packager would read the second as a revision.
    """
    match = _PEP_440.fullmatch(version)
    if not match or match["bare_post"] or not version[0].isdigit():
        return _BEFORE_A_MARK.sub(r"\1~", version)
    release, pre, post, dev, local = _parts(match)
    text = release + ("~{}{}".format(*pre) if pre else "")
    # rpm ignores the difference between separators. Only a number comes after every label, and a 0 before 1.2.1.
    text += _suffix(".0post", post)
    text += _suffix("~dev" if pre or post is not None else "~~dev", dev)
    return text + _suffix("+local" if local[:1].isdigit() else "+", local or None)


def age_order(version: str) -> AgeKey:
    """A sort key, the oldest first. What PEP 440 cannot spell comes just before its release if a tilde says so."""
    version = version[:_LONGEST]
    if parts := _parse(version):
        is_early = parts.dev is not None and parts.post is None
        return AgeKey(
            _release_key(parts.release),
            parts.pre or ("" if is_early else "release", 0),
            -1 if parts.post is None else parts.post,
            inf if parts.dev is None else parts.dev,
            _label_key(parts.local.split(".") if parts.local else []),
        )
    release, rest = re.findall(r"(?s)^((?:[0-9]+(?:\.[0-9]+)*)?)(.*)", _BEFORE_A_MARK.sub(r"\1~", version))[0]
    stage = "rc" if rest.startswith("~") else "release"
    return AgeKey(_release_key(release), (stage, inf), label=_label_key(re.findall("[0-9]+|[A-Za-z]+", rest)))


def _parse(version: str) -> _Pep440 | None:
    """Reads a version, and also reads nightlies, and a tilde before a pre-release mark."""
    if nightly := _NIGHTLY.fullmatch(version) or _NIGHTLY_WITH_HYPHEN.fullmatch(version):
        start, number = nightly.groups()
        version = start + ("a" if re.fullmatch("v?[0-9.]+", start) else ".dev") + number
    match = _PEP_440.fullmatch(re.sub("~+", ".", version))
    if not match or ("~" in version and match["stage"] is None and match["dev"] is None):
        return None
    return _parts(match)


def _parts(match: re.Match[str]) -> _Pep440:
    def number(text: str | None) -> int | None:
        return None if text is None else int(text or 0)

    pre = (_STAGES[match["stage"].lower()], int(match["pre"] or 0)) if match["stage"] else None
    words = re.findall("[a-z0-9]+", (match["local"] or "").lower())
    local = ".".join(str(int(word)) if word.isdigit() else word for word in words)
    return _Pep440(match["release"], pre, number(match["bare_post"] or match["post"]), number(match["dev"]), local)


def _suffix(mark: str, value: object) -> str:
    return "" if value is None else f"{mark}{value}"


def _release_key(release: str) -> tuple[int, ...]:
    """1.2 and 1.2.0 are the same release."""
    numbers = [int(number) for number in release.split(".") if number]
    while numbers and not numbers[-1]:
        numbers.pop()
    return tuple(numbers)


def _label_key(words: list[str]) -> tuple[tuple[int, str], ...]:
    """A number counts as a number, and as later than any word."""
    return tuple((int(word), "") if word.isdigit() else (-1, word) for word in words)
