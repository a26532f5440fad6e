"""The tilings for rows of each length, as timed on an H100.

A thread with no element costs as much as one with, so each range is at most twice the one before.
A store of less than a sector's 32 bytes costs L2 a whole one, so short rows stage their outputs.
"""

from collections.abc import Sequence
from typing import NamedTuple

from idxverify import limits
from idxverify.auto.rows import Tiling
from idxverify.ir import WARP

_MULTIPROCESSORS = 132  # On another card, blocks that sweep share it less evenly


class Table(NamedTuple):
    held: Sequence[Tiling]  # shortest rows first
    streamed: Sequence[tuple[int | None, Tiling]] = ()  # by the most loads of all inputs' rows
    in_parts: Tiling | None = None
    words: int = 1  # the registers that a load fills


def _in_a_warp(*shapes: tuple[int, int], staged: bool = False) -> list[Tiling]:
    return [Tiling(across, steps, 128 // across, stages_outputs=staged) for across, steps in shapes]


def _streamed(across: int, steps: int, resident: int | None = None) -> Tiling:
    """Longer rows get fewer blocks at a time, so that L2 still has a row for the next pass."""
    return Tiling(across, steps, teams=0, unguarded=steps, resident=resident)


def _turned(*shapes: tuple[int, int, int]) -> list[Tiling]:
    return [Tiling(across, steps, beside, is_turned=True) for across, steps, beside in shapes]


WIDE = Table(
    held=[
        *_in_a_warp((1, 2), (2, 2), (4, 2), (4, 4), (8, 4), (16, 4), (32, 4)),
        Tiling(32, steps=3, beside=2, teams=2),
        Tiling(32, steps=3, teams=4),
        Tiling(32, steps=4, teams=16),
        Tiling(32, steps=4, teams=32, holds_results=False),
        Tiling(32, steps=8, teams=32, holds_results=False),
    ],
    streamed=[(8192, _streamed(1024, 2)), (None, _streamed(1024, 4, resident=1024))],
    in_parts=Tiling(128, steps=4, teams=0, unguarded=4, in_parts=True),
    words=4,
)
WORDS = Table(
    held=[
        *_in_a_warp((1, 4), (1, 8), (1, 12), (2, 12), (4, 8), (4, 12), staged=True),
        *_in_a_warp((16, 6), (16, 8), (32, 6), (32, 8)),
        Tiling(32, steps=16, teams=16, unguarded=4),
        Tiling(32, steps=32, teams=32, unguarded=8, holds_results=False),
    ],
    streamed=[(28672, _streamed(1024, 8)), (65536, _streamed(1024, 16, resident=1024))],
    in_parts=Tiling(128, steps=8, teams=0, unguarded=8, in_parts=True),
)
NARROW = Table(
    held=[
        *_in_a_warp((1, 8), (1, 16), (2, 12), (4, 8), (4, 12), (8, 8), staged=True),
        *_in_a_warp((16, 8), (32, 8), (32, 12)),
        *(Tiling(32, steps, beside=2, teams=2, unguarded=4) for steps in (8, 12, 16)),
        Tiling(32, steps=12, teams=16, unguarded=4),
        Tiling(32, steps=24, teams=32, unguarded=4, holds_results=False),
    ],
    streamed=[
        (24576, _streamed(512, 16, resident=1024)),
        (57344, _streamed(1024, 8)),
        (131072, _streamed(1024, 16, resident=1024)),
    ],
    in_parts=Tiling(128, steps=16, teams=0, unguarded=8, in_parts=True),
)

# Where neighbours in memory belong to different rows, as the channels of an image's pixels do.
TURNED_WIDE = Table(
    held=_turned(
        *((1, steps, 128) for steps in (4, 8, 16)),
        *((across, 16, 128 // across) for across in (2, 4, 8)),
        *((16, 16, 16), (32, 16, 8), (64, 16, 8), (128, 16, 4)),
    ),
    words=2,
)
TURNED_NARROW = Table(
    held=_turned(
        *((1, 8, 128), (2, 8, 64), (4, 8, 32)),
        *((across, 16, 32) for across in (4, 8, 16, 32)),
        *((64, 16, 16), (64, 32, 16)),
    )
)
# Where that is so for the inputs or for the outputs, but not for both.
CROSSING = Table(_turned(*((1 << k, 4, max(128 >> k, 16)) for k in range(7))), words=4)


def _sweeping(
    shapes: Sequence[tuple[int, int]], resident: int, part_steps: int, words: int = 1
) -> Table:
    """Of (threads on a row, steps). As many blocks start as the GPU holds at once, and stay."""
    held = []
    for threads, steps in (shape for shape in shapes if shape[0] <= resident):
        beside = max(resident // 4 // threads, 1)
        blocks = _MULTIPROCESSORS * (resident // (threads * beside))
        across, teams = min(threads, WARP), -(-threads // WARP)
        held.append(Tiling(across, steps, beside, teams, resident=resident, blocks=blocks))
    in_parts = Tiling(WARP, part_steps, 4, teams=0, unguarded=part_steps, in_parts=True, sweeps=16)
    return Table(held, [], in_parts, words)


def with_columns(inputs: int, totals: int) -> tuple[Table, Table, Table]:
    """Wide, words and narrow, for totals over the rows too.

    A thread keeps its part of each input, and of each total in twice the registers. With many of
    those, a multiprocessor takes fewer threads.
    """
    resident = limits.THREADS if inputs + 2 * totals <= 6 else limits.THREADS // 2
    few = [1 << k for k in range(6)]
    many = [WARP * teams for teams in (2, 3, 4, 5, 8, 10, 16, 32)]
    narrow = [(1, 8), (2, 8), (4, 8), (8, 8), (16, 6), (16, 8), (32, 6), (32, 8), (32, 12)]
    narrow += [(threads, 8) for threads in many[:-1]]
    return (
        _sweeping([(n, 2) for n in few + many], resident, 2, words=4),
        _sweeping([(1 << k, 4) for k in range(11)], resident, 4),
        _sweeping(narrow, resident, 8),
    )
