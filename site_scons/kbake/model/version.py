"""One version, as the package formats spell and order it."""

import re

_PRE_RELEASE = re.compile(
    r"""^([0-9]+(?:\.[0-9]+)*)
        (?: [a-](?=[0-9]{8})                                                # 1.2a20260131, 1.2-20260131
          | [._-]?(?=(?:a|b|rc|alpha|beta|pre|dev|nightly)(?![a-z])) )      # 1.2rc1, 1.2-rc.1, 1.2.dev3""",
    re.VERBOSE | re.IGNORECASE,
)


def with_tilde(version: str) -> str:
    """Marks a pre-release as dpkg and rpm do, for which 1.2rc1 would come after 1.2."""
    return _PRE_RELEASE.sub(r"\1~", version)


def age_order(version: str) -> list[tuple[int, int, str]]:
    """A sort key, the oldest first: numbers count as numbers, and a pre-release comes before its release."""
    parts = re.findall("~|[0-9]{1,80}|[A-Za-z]+", with_tilde(version))
    keys = [(0, 0, "") if part == "~" else (3, int(part), "") if part.isdigit() else (2, 0, part) for part in parts]
    return [*keys, (1, 0, "")]
