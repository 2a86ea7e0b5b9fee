"""An archive's target, with its profile."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import NamedTuple

from kbake.model.job import Gpu
from kbake.model.lazy import lazy_property
from kbake.model.target import TargetId

ATTRIBUTES = (
    "name", "wave_size", "lds_bytes", "features", "xnack", "sramecc", "vendor", "major", "minor", "capability",
)  # fmt: skip


class Profile(NamedTuple):
    """A file of arch_profiles/."""

    num_cu: tuple[int, ...]
    wave_size: int
    lds_bytes: int
    features: tuple[str, ...] = ()
    generic: str | None = None
    tuning_from: str | None = None
    models: Mapping[str, int] | None = None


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
    models: tuple[tuple[str, int], ...] = ()
    """Each product's name and CU count."""

    def gpu(self, num_cu: int = 0) -> Gpu:
        """The GPU with that many CUs. Without a count it stands for them all, and has the name of the largest."""
        wanted = num_cu or self.num_cu[-1]
        name, _ = min(self.models, key=lambda model: abs(model[1] - wanted), default=("", 0))
        return Gpu(self.lds_bytes, wanted if num_cu or len(self.num_cu) == 1 else 0, name)

    @lazy_property
    def values(self) -> dict[str, str | int | tuple[str, ...]]:
        """What `arch.*` means in an expression."""
        target = self.target
        xnack, sramecc = target.feature("xnack"), target.feature("sramecc")
        major, minor = target.generation
        values: tuple[str | int | tuple[str, ...], ...] = (
            target.processor,
            self.wave_size,
            self.lds_bytes,
            self.features,
            xnack,
            sramecc,
            target.vendor,
            major,
            minor,
            10 * major + minor if target.capability else 0,
        )
        return {f"arch.{name}": value for name, value in zip(ATTRIBUTES, values, strict=True)}

    @lazy_property
    def facts(self) -> tuple[object, ...]:
        """All of it, as plain data to hash."""
        return astuple(self)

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
