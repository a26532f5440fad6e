"""Which schedules a fusion gets, in order of preference."""

from collections.abc import Callable, Sequence
from functools import partial

from idxverify.auto.pointwise import pointwise_shortcuts, schedule_pointwise
from idxverify.auto.reductions import reduction_shortcuts, reductions_of, schedule_separately
from idxverify.auto.transposes import transpose_shortcuts
from idxverify.errors import InputError
from idxverify.expr import Conditions, Expr, conjuncts, variables
from idxverify.fusion import Fusion
from idxverify.fusion.specification import specification_of
from idxverify.ir import Program
from idxverify.ir.program import Signature
from idxverify.lower import Variants, Way, lower_schedule
from idxverify.lower.joining import with_launches_joined
from idxverify.lower.programs import input_buffers
from idxverify.prover import find_example
from idxverify.schedule import Schedule

_MOST_VARIANTS = 16


def automatic_variants(fusion: Fusion) -> Variants:
    def lowered(
        apply: Callable[[Schedule], Schedule], assume: Conditions, strided: bool
    ) -> Program:
        return with_launches_joined(
            lower_schedule(apply(Schedule(fusion, assume)), strided=strided)
        )

    if reductions_of(fusion):
        shortcuts = list(reduction_shortcuts(fusion))
        general = [Way(partial(lowered, schedule_separately, (), True))]
    else:
        shortcuts = [*transpose_shortcuts(fusion), *pointwise_shortcuts(fusion)]
        general = [Way(partial(lowered, schedule_pointwise, (), s)) for s in (False, True)]
    facts = [need.condition for need in fusion.requirements]
    possible = [s for s in shortcuts if _can_hold(s.when, facts)]
    # Each general way gives two variants, in 32 and in 64 bits.
    ways = [
        Way(partial(lowered, apply, conjuncts(when), False), when)
        for when, apply in possible[: _MOST_VARIANTS - 2 * len(general)]
    ]
    names = tuple(variables(*fusion.size_expressions, *facts))
    inputs = tuple(input_buffers(fusion, strided=True).values())
    signature = Signature(inputs, names, fusion.requirements, specification_of(fusion).outputs)
    return Variants(signature, [*ways, *general])


def _can_hold(condition: Expr, facts: Sequence[Expr]) -> bool:
    try:
        find_example([*facts, condition])
    except InputError:  # which is how it says that no values meet them
        return False
    return True
