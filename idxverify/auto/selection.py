"""Which schedules a fusion gets, in order of preference."""

from collections.abc import Sequence
from functools import partial

from idxverify.auto.common import Shortcut, lower_with
from idxverify.auto.pointwise import pointwise_shortcuts, schedule_pointwise
from idxverify.auto.reductions import (
    reduction_shortcuts,
    reductions_of,
    schedule_separately,
)
from idxverify.auto.row_fusions import rows_of
from idxverify.auto.row_tilings import row_shortcuts
from idxverify.auto.transposes import transpose_shortcuts
from idxverify.errors import InputError
from idxverify.expr import Expr, conjuncts, variables
from idxverify.fusion import Fusion
from idxverify.fusion.specification import specification_of
from idxverify.ir.calls import InputLayout
from idxverify.ir.program import Signature
from idxverify.lower import Variants, Way
from idxverify.lower.programs import input_buffers
from idxverify.prover import find_example

_MOST_SHORTCUTS = 20  # for each of two layouts. With the general ones, that is 44 variants


def automatic_variants(fusion: Fusion) -> Variants:
    facts = [need.condition for need in fusion.requirements]

    def shortcut_ways(shortcuts: Sequence[Shortcut], layout: InputLayout) -> list[Way]:
        possible = [each for each in shortcuts if _can_hold(each.when, facts)][:_MOST_SHORTCUTS]
        return [
            Way(partial(lower, conjuncts(when), layout), when, layout) for when, lower in possible
        ]

    if reductions_of(fusion):
        rows = rows_of(fusion)
        shortcuts = list(reduction_shortcuts(fusion) if rows is None else row_shortcuts(rows))
        ways = [
            *shortcut_ways(shortcuts, "contiguous"),
            *shortcut_ways(shortcuts, "pitched"),
            Way(partial(lower_with, schedule_separately, fusion, (), "strided")),
        ]
    else:
        tiles, general = (
            list(transpose_shortcuts(fusion)),
            partial(lower_with, schedule_pointwise, fusion, ()),
        )
        ways = [
            *shortcut_ways([*tiles, *pointwise_shortcuts(fusion, "contiguous")], "contiguous"),
            *shortcut_ways([*tiles, *pointwise_shortcuts(fusion, "pitched")], "pitched"),
            Way(partial(general, "contiguous"), layout="contiguous"),
            Way(partial(general, "strided")),
        ]
    names = tuple(variables(*fusion.size_expressions, *facts))
    inputs = tuple(input_buffers(fusion, "strided").values())
    signature = Signature(inputs, names, fusion.requirements, specification_of(fusion).outputs)
    return Variants(signature, ways)


def _can_hold(condition: Expr, facts: Sequence[Expr]) -> bool:
    try:
        find_example([*facts, condition])
    except InputError:  # which is how it says that no values meet them
        return False
    return True
