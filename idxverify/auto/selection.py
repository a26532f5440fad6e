"""Which schedules a fusion gets, in order of preference."""

from collections.abc import Iterable, Sequence
from functools import partial

from idxverify.auto.common import Shortcut, lower_with
from idxverify.auto.pointwise import pointwise_shortcuts, schedule_pointwise
from idxverify.auto.reductions import reduction_shortcuts, reductions_of, schedule_separately
from idxverify.auto.row_fusions import rows_of
from idxverify.auto.row_tilings import row_shortcuts
from idxverify.auto.transposes import transpose_shortcuts
from idxverify.errors import InputError, ScheduleError
from idxverify.expr import Expr, conjuncts, variables
from idxverify.fusion import Fusion
from idxverify.fusion.specification import specification_of
from idxverify.ir import Program
from idxverify.ir.calls import InputLayout
from idxverify.ir.program import Signature
from idxverify.lower import Variants, Way
from idxverify.lower.programs import input_buffers
from idxverify.prover import find_example


def automatic_variants(fusion: Fusion) -> Variants:
    facts = [need.condition for need in fusion.requirements]

    def shortcuts(layout: InputLayout) -> list[Way]:
        return [
            Way(partial(_lower_if_possible, shortcut, facts, layout), shortcut.when, layout)
            for shortcut in _shortcuts(fusion, layout)
        ]

    scheduler = schedule_separately if reductions_of(fusion) else schedule_pointwise
    general = partial(lower_with, scheduler, fusion, ())
    ways = shortcuts("contiguous")
    if not reductions_of(fusion):
        ways.append(Way(partial(general, "contiguous"), layout="contiguous"))
    # Elementwise work is shown by the variant that takes any sizes.
    shown = [] if reductions_of(fusion) or any(transpose_shortcuts(fusion)) else ways[-1:]
    ways += [*shortcuts("pitched"), Way(partial(general, "strided"))]
    names = tuple(variables(*fusion.size_expressions, *facts))
    inputs = tuple(input_buffers(fusion, "strided").values())
    signature = Signature(inputs, names, fusion.requirements, specification_of(fusion).outputs)
    return Variants(signature, ways, shown)


def _shortcuts(fusion: Fusion, layout: InputLayout) -> Iterable[Shortcut]:
    if not reductions_of(fusion):
        return [*transpose_shortcuts(fusion), *pointwise_shortcuts(fusion, layout)]
    rows = rows_of(fusion)
    return reduction_shortcuts(fusion) if rows is None else row_shortcuts(rows, layout)


def _lower_if_possible(shortcut: Shortcut, facts: Sequence[Expr], layout: InputLayout) -> Program:
    try:
        find_example([*facts, shortcut.when])
    except InputError:  # which is how it says that no values meet them
        raise ScheduleError(f"No sizes have {shortcut.when}.") from None
    return shortcut.lower(conjuncts(shortcut.when), layout)
