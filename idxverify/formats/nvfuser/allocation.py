"""The strides that a dump's contiguity line stands for."""

from collections.abc import Sequence

from idxverify.domain import Axis
from idxverify.expr import ONE, ZERO, Expr, fold, var
from idxverify.formats.nvfuser.text import PrintedAxis, PrintedTensor, fail


def strides_of(
    tensor: PrintedTensor, printed: Sequence[PrintedAxis], axes: Sequence[Axis]
) -> tuple[Expr, ...]:
    """An axis marked t follows on from the one inside it. The stride of an f is a symbol."""
    flags, line = tensor.contiguity or ("t" * len(axes), tensor.line)
    if len(flags) != len(axes):
        fail(line, f"{tensor.name} has {len(axes)} stored axes, but {len(flags)} contiguity flags.")
    strides, step = list[Expr](), ONE
    for position in reversed(range(len(axes))):
        if flags[position] == "n" or not _takes_room(printed[position]):
            strides.insert(0, ZERO)
            continue
        strides.insert(
            0, step if flags[position] == "t" else var(f"{tensor.name}.stride{position}")
        )
        step = fold(axes[position].extent * strides[0])
    return tuple(strides)


def _takes_room(axis: PrintedAxis) -> bool:
    """A broadcast or reduced axis does not, and each device holds one index of a device axis."""
    return axis.name[0] not in "br" and not axis.name.startswith("deviceIdx", 1)
