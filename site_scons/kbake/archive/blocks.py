"""Groups objects into blocks, and compresses them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import zstandard

# Related kernels differ little, so a large block buys far more than a high level does. The thorough level
# saves a further fifteenth at twelve times the time, which is under a second for a solver of one block.
BLOCK_BYTES = 8 << 20
_QUICK, _THOROUGH = 9, 16
METHOD = (_QUICK, _THOROUGH, *zstandard.ZSTD_VERSION)


def level_for(block_count: int) -> int:
    """zstd's level for a solver of so many blocks."""
    return _QUICK if block_count > 1 else _THOROUGH


def split(sizes: Sequence[int], priorities: Sequence[bytes]) -> Iterator[range]:
    """Cuts a run that is too large at its object of lowest priority, and so on down.

    A priority is a hash of what the object is compiled from, not of its bytes. So a changed, new or
    removed object moves no boundary but those of its own block.
    """
    ends = [0, *accumulate(sizes)]
    pending = [range(len(sizes))] if sizes else []
    while pending:
        run = pending.pop()
        if len(run) == 1 or ends[run.stop] - ends[run.start] <= BLOCK_BYTES:
            yield run
        else:
            cut = min(run[1:], key=priorities.__getitem__)
            pending += [range(cut, run.stop), range(run.start, cut)]


def compress(parts: Iterable[bytes], level: int) -> bytes:
    return zstandard.ZstdCompressor(level=level, write_checksum=True).compress(b"".join(parts))
