"""Target IDs, and the facts about processors that a profile cannot change."""

from __future__ import annotations

import re
from typing import NamedTuple

from kbake.model.errors import KbakeError, brief

FEATURES = ("sramecc", "xnack")
_X, _SX = ("xnack",), FEATURES

# Processor: (its number in an ELF header, the features that its target ID may state).
PROCESSORS: dict[str, tuple[int, tuple[str, ...]]] = {
    "gfx803": (0x2A, ()), "gfx900": (0x2C, _X), "gfx902": (0x2D, _X), "gfx904": (0x2E, _X),
    "gfx906": (0x2F, _SX), "gfx908": (0x30, _SX), "gfx909": (0x31, _X), "gfx90a": (0x3F, _SX),
    "gfx90c": (0x32, _X), "gfx942": (0x4C, _SX), "gfx950": (0x4F, _SX),
    "gfx1010": (0x33, _X), "gfx1011": (0x34, _X), "gfx1012": (0x35, _X), "gfx1013": (0x42, _X),
    "gfx1030": (0x36, ()), "gfx1031": (0x37, ()), "gfx1032": (0x38, ()), "gfx1033": (0x39, ()),
    "gfx1034": (0x3E, ()), "gfx1035": (0x3D, ()), "gfx1036": (0x45, ()),
    "gfx1100": (0x41, ()), "gfx1101": (0x46, ()), "gfx1102": (0x47, ()), "gfx1103": (0x44, ()),
    "gfx1150": (0x43, ()), "gfx1151": (0x4A, ()), "gfx1152": (0x55, ()), "gfx1153": (0x58, ()),
    "gfx1200": (0x48, ()), "gfx1201": (0x4E, ()), "gfx1250": (0x49, ()), "gfx1251": (0x5A, ()),
    "gfx9-generic": (0x51, _X), "gfx9-4-generic": (0x5F, _SX), "gfx10-1-generic": (0x52, _X),
    "gfx10-3-generic": (0x53, ()), "gfx11-generic": (0x54, ()), "gfx12-generic": (0x59, ()),
}  # fmt: skip

# NVIDIA's Tegra parts, which are outside its promise that a cubin runs on later minor revisions.
_TEGRA = {(5, 3), (6, 2), (7, 2), (8, 7), (10, 1), (11, 0)}


class Capability(NamedTuple):
    """An NVIDIA compute capability."""

    major: int
    minor: int
    suffix: str
    """Which further features the code may use: "a" this very GPU's, "f" its family's, "" none."""

    def rank(self, device: Capability) -> tuple[int, int] | None:
        """How well a cubin suits a device, lowest best; None if it cannot run there."""
        gap = device.minor - self.minor
        only_exact = self.suffix == "a" or self[:2] in _TEGRA or device[:2] in _TEGRA
        if device.major != self.major or gap < 0 or (gap and only_exact):
            return None
        return gap, ("a", "f", "").index(self.suffix)


class TargetId(NamedTuple):
    """A processor and its stated features: "+", "-", or "" for any."""

    processor: str
    sramecc: str = ""
    xnack: str = ""

    @classmethod
    def parse(cls, text: str) -> TargetId:
        processor, *stated = text.strip().lower().removeprefix("amdgcn-amd-amdhsa--").split(":")
        if not re.fullmatch(r"[a-z][a-z0-9_-]{1,40}", processor):
            raise KbakeError(f"{brief(text)} is not a target ID; write one like gfx90a, gfx90a:xnack- or sm_90")
        features: dict[str, str] = {}
        for word in stated:
            name, sign = word[:-1], word[-1:]
            if name not in FEATURES or sign not in ("+", "-") or name in features:
                raise KbakeError(
                    f"bad feature {brief(word)} in {brief(text)}; "
                    "give sramecc and xnack at most once each, with + or -, as in gfx90a:xnack-"
                )
            if cls(processor).capability or name not in PROCESSORS.get(processor, (0, FEATURES))[1]:
                raise KbakeError(f"{processor} has no {name} feature; drop ':{word}' from {brief(text)}")
            features[name] = sign
        return cls(processor, **features)

    def __str__(self) -> str:
        return self.processor + "".join(f":{name}{sign}" for name, sign in self.stated.items())

    @property
    def stated(self) -> dict[str, str]:
        return {name: sign for name, sign in zip(FEATURES, self[1:], strict=True) if sign}

    @property
    def slug(self) -> str:
        """A spelling in letters, digits, hyphens and underscores: gfx90a-xnack-off."""
        return "-".join([self.processor, *(f"{name}-{self.feature(name)}" for name in self.stated)])

    @property
    def capability(self) -> Capability | None:
        """None unless the processor is NVIDIA's."""
        match = re.fullmatch(r"sm_([1-9][0-9]?)([0-9])([af]?)", self.processor)
        return Capability(int(match[1]), int(match[2]), match[3]) if match else None

    @property
    def vendor(self) -> str:
        return "nvidia" if self.capability else "amd"

    @property
    def is_generic(self) -> bool:
        return self.processor.endswith("-generic")

    @property
    def specificity(self) -> int:
        """Orders compatible IDs: both features, sramecc only, xnack only, neither."""
        return 2 * bool(self.sramecc) + bool(self.xnack)

    def feature(self, name: str) -> str:
        """A feature as expressions see it."""
        if sign := self.stated.get(name):
            return "on" if sign == "+" else "off"
        return "any" if name in PROCESSORS.get(self.processor, (0, ()))[1] else "unsupported"

    def features_fit(self, device: TargetId) -> bool:
        """Whether every feature stated here is the device's."""
        return self.sramecc in ("", device.sramecc) and self.xnack in ("", device.xnack)
