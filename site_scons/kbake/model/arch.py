"""An archive's target, with its profile."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kbake.model.target import TargetId

ATTRIBUTES = ("name", "wave_size", "lds_bytes", "features", "xnack", "sramecc", "vendor")


@dataclass(frozen=True)
class Arch:
    target: TargetId
    num_cu: tuple[int, ...]
    wave_size: int
    lds_bytes: int
    features: tuple[str, ...]
    tuning_from: str | None
    members: tuple[str, ...]
    """The processors that a generic target serves."""

    @cached_property
    def values(self) -> dict[str, Any]:
        """What `arch.*` means in an expression."""
        target = self.target
        xnack, sramecc = target.feature("xnack"), target.feature("sramecc")
        values = (target.processor, self.wave_size, self.lds_bytes, self.features, xnack, sramecc, target.vendor)
        return {f"arch.{name}": value for name, value in zip(ATTRIBUTES, values, strict=True)}

    @property
    def donors(self) -> tuple[str, ...]:
        """The processors whose tuning this arch borrows, the preferred first."""
        return tuple(dict.fromkeys([self.tuning_from, *self.members] if self.tuning_from else self.members))

    def rank(self, device: TargetId) -> tuple[int, int] | None:
        """How well this arch's code suits a device, lowest best; None if it cannot run there."""
        if (own := self.target.capability) and (other := device.capability):
            return own.rank(other)
        exact = self.target.processor == device.processor
        if not (exact or device.processor in self.members) or not self.target.features_fit(device):
            return None
        return (0 if exact else 1, -self.target.specificity)

    def to_manifest(self) -> dict[str, Any]:
        return {
            "arch": str(self.target),
            "num_cu": list(self.num_cu),
            "profile": {
                "wave_size": self.wave_size,
                "lds_bytes": self.lds_bytes,
                "features": list(self.features),
                "tuning_from": self.tuning_from,
                "members": list(self.members),
            },
        }
