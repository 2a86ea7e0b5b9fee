"""What one launch may ask of a GPU and of the object that it runs. docs/launch-limits.md gives the figures."""

from math import prod
from typing import NamedTuple

from kbake.model.arch import Arch
from kbake.model.object_info import EntryInfo, in_three_dimensions
from kbake.model.target import TargetId

MAX_THREADS = 1024
_AMD_WORK_ITEMS = 2**32 - 1
# HIP refuses more from 6.4 on, and on gfx12 a workgroup's second and third IDs have 16 bits.
_AMD_GRID = (2**31 - 1, 65536, 65536)
_GFX125_GRID = (2**31 - 1, 65535, 65535)
_NVIDIA_GRID = (2**31 - 1, 65535, 65535)
_NVIDIA_BLOCK = (1024, 1024, 64)
_CLUSTER_BLOCKS = 16
# These run the cubins of an earlier revision, which can have more shared memory than they do.
_LDS_OF_LATER_REVISIONS = {(7, 5): 65536, (8, 6): 101376, (8, 8): 101376, (8, 9): 101376}

ANY_OBJECT = EntryInfo()
"""Stands for an entry point that asks nothing of a launch."""


class LaunchLimits(NamedTuple):
    """Each method returns the end of a sentence about a kernel, or None if the launch is within the limits."""

    processor: str
    lds_bytes: int
    is_nvidia: bool

    @classmethod
    def of(cls, arch: Arch, device: TargetId | None = None) -> "LaunchLimits":
        """The limits of an arch, or of a device that runs its code."""
        own, other = arch.target.capability, device and device.capability
        if device and own and other and other[:2] != own[:2]:
            return cls(device.processor, min(arch.lds_bytes, _LDS_OF_LATER_REVISIONS.get(other[:2], 2**63)), True)
        return cls(arch.target.processor, arch.lds_bytes, bool(own))

    @property
    def largest_block(self) -> tuple[int, ...]:
        return _NVIDIA_BLOCK if self.is_nvidia else (MAX_THREADS,) * 3

    def resource_fault(self, shared_bytes: int, entry: EntryInfo) -> str | None:
        static, dynamic = entry.fixed_lds_bytes, max(shared_bytes, entry.shared_bytes)
        if (total := static + dynamic) > self.lds_bytes:
            parts = f" ({static:,} static and {dynamic:,} dynamic)" if static else ""
            return f"needs {total:,} bytes of LDS{parts}, and {self.processor} has {self.lds_bytes:,}"
        if (columns := entry.tensor_memory) > (most := 576 if self.processor.startswith("sm_107") else 512):
            return f"needs {columns:,} columns of tensor memory, and {self.processor} has {most}"
        if prod(entry.cluster) > _CLUSTER_BLOCKS:
            return f"has clusters of {_shown(entry.cluster)} blocks, and {self.processor} allows {_CLUSTER_BLOCKS}"
        return None

    def cluster_fault(self, cluster: tuple[int, ...], entry: EntryInfo) -> str | None:
        """`cluster` is the one that the launch asks for."""
        if not cluster:
            return None
        if not self.is_nvidia or TargetId(self.processor).generation[0] < 9:
            limit = "only NVIDIA's GPUs from sm_90 on take one at launch"
        elif entry.cluster and cluster != in_three_dimensions(entry.cluster):
            limit = f"its object requires {_shown(entry.cluster)}"
        elif not 0 < prod(cluster) <= _CLUSTER_BLOCKS:
            limit = f"{self.processor} allows 1 to {_CLUSTER_BLOCKS} blocks"
        else:
            return None
        return f"has a cluster of {_shown(cluster)}, and {limit}"

    def block_fault(self, block: tuple[int, ...], entry: EntryInfo) -> str | None:
        """An empty block stands for the one that the object requires, if it does."""
        block = block or entry.block
        threads = prod(block)
        if threads > MAX_THREADS:
            limit = f"{self.processor} allows {MAX_THREADS:,} work-items"
        elif len(block) == 3 and block[2] > self.largest_block[2]:
            limit = f"{self.processor} allows {self.largest_block[2]} in the third dimension"
        elif entry.block and in_three_dimensions(block) != in_three_dimensions(entry.block):
            limit = f"its object requires {_shown(entry.block)}"
        elif 0 < entry.max_threads < threads:
            limit = f"its object allows {entry.max_threads:,} work-items"
        else:
            return None
        return f"has a block of {_shown(block)}, and {limit}"

    def grid_fault(
        self, grid: tuple[int, ...], block: tuple[int, ...], cluster: tuple[int, ...], entry: EntryInfo
    ) -> str | None:
        """An empty grid is one that the caller chooses."""
        cluster = entry.cluster or cluster
        limits = _NVIDIA_GRID if self.is_nvidia else _GFX125_GRID if self.processor.startswith("gfx125") else _AMD_GRID
        for groups, size, limit in zip(grid, in_three_dimensions(block), limits, strict=False):
            if groups > (most := limit if self.is_nvidia else min(limit, _AMD_WORK_ITEMS // max(size, 1))):
                return f"has a grid of {_shown(grid)}, and {self.processor} allows {most:,} in place of {groups:,}"
        if any(groups > most for groups, most in zip(grid, entry.max_grid, strict=False)):
            return f"has a grid of {_shown(grid)}, and its object allows {_shown(entry.max_grid)}"
        sizes = zip(in_three_dimensions(grid), cluster, strict=False)
        if grid and any(size and groups % size for groups, size in sizes):
            return f"has a grid of {_shown(grid)}, which is no multiple of its cluster of {_shown(cluster)}"
        return None


def _shown(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes))
