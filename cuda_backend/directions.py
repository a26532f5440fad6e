"""Which launches take their blocks from the last to the first."""

from idxverify.expr import variables
from idxverify.ir import Buffer, Program, loads_in, stores_in


def backward_launches(program: Program) -> set[str]:
    """Those that read a large buffer just after a forward launch, whose last part is still in L2.

    Nothing orders the blocks of a launch, so no proof depends on it.
    """
    most = max(map(_rank, program.inputs), default=0)
    large = {x for x in (*program.inputs, *program.outputs) if _rank(x) >= most}
    backward: set[str] = set()
    ends_in_cache: set[Buffer] = set()
    for launch in program.launches:
        read = large.intersection(load.buffer for load in loads_in(launch.body))
        if not read.isdisjoint(ends_in_cache):
            backward.add(launch.kernel)
            ends_in_cache = set()
        elif read:
            ends_in_cache = read | {store.buffer for store in stores_in(launch.body)}
    return backward


def _rank(buffer: Buffer) -> int:
    return len(variables(*buffer.shape))
