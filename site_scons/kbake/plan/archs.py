"""Target IDs, joined with their profiles."""

import os
from collections.abc import Mapping

from kbake.model.arch import Arch, Profile
from kbake.model.errors import KbakeError, suggest
from kbake.model.target import TargetId

SHIPPED_PROFILES = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "arch_profiles")


def make_arch(target: TargetId, profiles: Mapping[str, Profile], num_cu: tuple[int, ...]) -> Arch:
    """`num_cu`, unless empty, replaces the profile's counts."""
    processor = target.processor
    if processor not in profiles:
        raise KbakeError(
            f"arch={target}: unknown arch; add arch_profiles/{processor}.yaml, or {suggest(processor, profiles)}"
        )
    profile = profiles[processor]
    return Arch(
        target,
        tuple(sorted(set(num_cu or profile.num_cu))),
        profile.wave_size,
        profile.lds_bytes,
        profile.features,
        profile.tuning_from,
        tuple(name for name, other in profiles.items() if other.generic == processor),
        tuple((profile.models or {}).items()),
    )
