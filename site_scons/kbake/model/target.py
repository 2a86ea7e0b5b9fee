"""Target IDs, and the facts about processors that a profile cannot change."""

from __future__ import annotations

import re
from typing import NamedTuple

from kbake.model.errors import KbakeError, brief, suggest

FEATURES = ("sramecc", "xnack")
_PROCESSOR = re.compile(r"[a-z][a-z0-9_-]{1,40}")
_CAPABILITY = re.compile(r"sm_([1-9][0-9]?)([0-9])([af]?)")
_GENERATION = re.compile(r"gfx([1-9][0-9]?)(?:([0-9])[0-9a-f](?:-strict)?|(?:-([0-9]))?-generic)")
_S, _X, _SX = ("sramecc",), ("xnack",), FEATURES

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
    "gfx1154": (0x57, ()), "gfx1170": (0x5D, ()), "gfx1171": (0x5E, ()), "gfx1172": (0x5C, ()),
    "gfx1200": (0x48, ()), "gfx1201": (0x4E, ()), "gfx1250": (0x49, _S), "gfx1251": (0x5A, _S),
    "gfx1250-strict": (0xEB, _S), "gfx1310": (0x50, ()),
    "gfx9-generic": (0x51, _X), "gfx9-4-generic": (0x5F, _SX), "gfx10-1-generic": (0x52, _X),
    "gfx10-3-generic": (0x53, ()), "gfx11-generic": (0x54, ()), "gfx12-generic": (0x59, ()),
    "gfx11-7-generic": (0x62, ()), "gfx12-5-generic": (0x5B, _S), "gfx13-generic": (0x63, ()),
}  # fmt: skip

# The processors that each generic target's code runs on.
GENERIC_MEMBERS = {
    "gfx9-generic": ("gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"),
    "gfx9-4-generic": ("gfx942", "gfx950"),
    "gfx10-1-generic": ("gfx1010", "gfx1011", "gfx1012", "gfx1013"),
    "gfx10-3-generic": ("gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"),
    "gfx11-generic": (
        "gfx1100",
        "gfx1101",
        "gfx1102",
        "gfx1103",
        "gfx1150",
        "gfx1151",
        "gfx1152",
        "gfx1153",
        "gfx1154",
    ),
    "gfx11-7-generic": ("gfx1170", "gfx1171", "gfx1172"),
    "gfx12-generic": ("gfx1200", "gfx1201"),
    "gfx12-5-generic": ("gfx1250", "gfx1251"),
    "gfx13-generic": ("gfx1310",),
}

# These have XNACK but no switch for it, so the setting that some runtimes report for them tells nothing.
_FIXED_XNACK = ("gfx1250", "gfx1251", "gfx1250-strict", "gfx12-5-generic")

# TheRock's target families, in lower case. `gfx103x-all` is its discrete and its integrated GPUs together.
_FAMILY_MEMBERS = {
    "gfx900-dgpu": "900", "gfx906-dgpu": "906", "gfx908-dcgpu": "908", "gfx90a-dcgpu": "90a", "gfx90c-igpu": "90c",
    "gfx94x-dcgpu": "942", "gfx950-dcgpu": "950", "gfx101x-dgpu": "1010 1011 1012",
    "gfx103x-dgpu": "1030 1031 1032 1034", "gfx103x-igpu": "1033 1035 1036",
    "gfx110x-dgpu": "1100 1101 1102", "gfx110x-igpu": "1103", "gfx115x-igpu": "1150 1151 1152 1153",
    "gfx120x-dgpu": "1200 1201", "gfx125x-dcgpu": "1250",
}  # fmt: skip

# NVIDIA's Tegra parts, which are outside its promise that a cubin runs on later minor revisions.
_TEGRA = {(5, 3), (6, 2), (7, 2), (8, 7), (10, 1), (11, 0)}
_HOPPER = (9, 0)  # the only revision of its generation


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
        if not _PROCESSOR.fullmatch(processor):
            raise KbakeError(f"{brief(text)} is not a target ID; write one like gfx90a, gfx90a:xnack- or sm_90")
        features: dict[str, str] = {}
        for word in stated:
            name, sign = word[:-1], word[-1:]
            if name not in FEATURES or sign not in ("+", "-") or name in features:
                raise KbakeError(
                    f"bad feature {brief(word)} in {brief(text)}; "
                    "give sramecc and xnack at most once each, with + or -, as in gfx90a:xnack-"
                )
            if name == "xnack" and processor in _FIXED_XNACK:
                continue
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
        """The compute capability. It is None unless the processor is NVIDIA's."""
        match = _CAPABILITY.fullmatch(self.processor)
        return Capability(int(match[1]), int(match[2]), match[3]) if match else None

    @property
    def generation(self) -> tuple[int, int]:
        """The major and minor version, as HIP and CUDA report them; zeros for a name that does not tell them."""
        if capability := self.capability:
            return capability.major, capability.minor
        match = _GENERATION.fullmatch(self.processor)
        return (int(match[1]), int(match[2] or match[3] or 0)) if match else (0, 0)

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

    def serves(self, arch: TargetId) -> bool:
        """Whether code for this target runs on every device that an archive for the arch may be chosen for."""
        if (own := self.capability) and (other := arch.capability):
            serves_later_revisions = other.suffix != "a" and other[:2] not in (*_TEGRA, _HOPPER)
            return own.rank(other) is not None and not (own.suffix == "a" and serves_later_revisions)
        processors = (self.processor, *GENERIC_MEMBERS.get(self.processor, ()))
        features = self._replace(xnack="") if self.processor in _FIXED_XNACK else self
        return arch.processor in processors and features.features_fit(arch)


def targets_named(word: str) -> list[TargetId]:
    """What one word of a list of archs stands for: a target ID, a family, or another build system's spelling."""
    word = word.strip().lower()
    # File names, kbake's own among them, have these in place of `:xnack-`.
    word = re.sub(r"-(sramecc|xnack)(?:(\+|-on)|-off|-)", lambda match: f":{match[1]}{'+' if match[2] else '-'}", word)
    name, colon, features = word.partition(":")
    return [TargetId.parse(processor + colon + features) for processor in _family(name) or [_respelt(name)]]


def _family(name: str) -> list[str]:
    """The processors of a family.

    The result is empty unless the name is one of TheRock's: gfx110x-dgpu, gfx110x-all, gfx110x or dgpu-all.
    """
    members = []
    for family, numbers in _FAMILY_MEMBERS.items():
        series, _, kind = family.partition("-")
        if name in (family, series, f"{series}-all", f"{kind}-all"):
            members += [f"gfx{number}" for number in numbers.split()]
    if not members and re.fullmatch(r"gfx[0-9]+x(-\w+)?|gfx\w+-(all|dcgpu|dgpu|igpu)", name):
        wholes = sorted({f"{family.partition('-')[0]}-all" for family in _FAMILY_MEMBERS})
        raise KbakeError(f"{brief(name)} is not a family; {suggest(name, [*wholes, *_FAMILY_MEMBERS])}")
    return sorted(members, key=lambda processor: (len(processor), processor))


def _respelt(name: str) -> str:
    """The processor that PyTorch's or CMake's spelling stands for. Any other name is returned as it is."""
    if name in ("native", "auto"):
        raise KbakeError(
            "kbake never probes a device; write the archs that `amdgpu-arch` or "
            "`nvidia-smi --query-gpu=compute_cap --format=csv,noheader` prints"
        )
    if f"gfx{name}" in PROCESSORS:
        other = f" or sm_{name}" if TargetId(f"sm_{name}").capability and len(name.rstrip("a")) == 2 else ""
        raise KbakeError(f"{brief(name)} names no vendor; write gfx{name}{other}")
    if version := re.fullmatch(r"([0-9]{1,2})\.([0-9])\.([0-9]{1,2})", name):  # as in HSA_OVERRIDE_GFX_VERSION
        raise KbakeError(f"{brief(name)} is not a target ID; write gfx{version[1]}{version[2]}{int(version[3]):x}")
    if nvidia := re.fullmatch(r"(sm_?|compute_)?([1-9][0-9]?)\.?([0-9][af]?)(-real|-virtual|\+ptx)?", name):
        processor = f"sm_{nvidia[2]}{nvidia[3]}"
        if nvidia[1] == "compute_" or nvidia[4] in ("-virtual", "+ptx"):
            raise KbakeError(
                f"{brief(name)} asks for PTX, which archives do not hold; write {processor}, and name each later GPU"
            )
        return processor
    return name
