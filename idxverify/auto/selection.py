"""Which schedules a fusion gets, in order of preference."""

from collections.abc import Iterable, Sequence
from functools import partial

from idxverify.auto.common import Shortcut, reductions_of
from idxverify.auto.pointwise import lower_pointwise, pointwise_shortcuts
from idxverify.auto.reduction_tilings import reduction_shortcuts
from idxverify.auto.reductions import lower_separately
from idxverify.auto.row_fusions import rows_of
from idxverify.auto.row_tilings import row_shortcuts
from idxverify.auto.transposes import transpose_shortcuts
from idxverify.expr import conjuncts, variables
from idxverify.fusion import Fusion
from idxverify.fusion.specification import specification_of
from idxverify.ir.calls import InputLayout
from idxverify.ir.program import Signature
from idxverify.lower import Variants, Way
from idxverify.lower.programs import input_buffers


def automatic_variants(fusion: Fusion) -> Variants:
    facts = [need.condition for need in fusion.requirements]
    # The general variants have none to fall back on, so they take the plainest schedules.
    plainly = partial(lower_pointwise, in_pieces=False)
    general = partial(lower_separately if reductions_of(fusion) else plainly, fusion, ())
    ways = _shortcuts(fusion, "contiguous")
    if not reductions_of(fusion):
        ways.append(Way(partial(general, "contiguous"), layout="contiguous"))
    # Elementwise work is shown by the variant that takes any sizes.
    shown = [] if reductions_of(fusion) or any(transpose_shortcuts(fusion)) else ways[-1:]
    ways += [*_shortcuts(fusion, "pitched"), Way(partial(general, "strided"))]
    names = tuple(variables(*fusion.size_expressions, *facts))
    inputs = tuple(input_buffers(fusion, "strided").values())
    signature = Signature(inputs, names, fusion.requirements, specification_of(fusion).outputs)
    return Variants(signature, ways, shown)


def _shortcuts(fusion: Fusion, layout: InputLayout) -> list[Way]:
    if not reductions_of(fusion):
        return _ways([*transpose_shortcuts(fusion), *pointwise_shortcuts(fusion, layout)], layout)
    separately, rows = _ways(reduction_shortcuts(fusion), layout), rows_of(fusion)
    by_rows = list(row_shortcuts(rows, layout)) if rows else []
    takes_any_sizes = any(rows[0].sizes.holds(shortcut.when) for shortcut in by_rows)
    return [*_ways(by_rows, layout, separately), *(() if takes_any_sizes else separately)]


def _ways(
    shortcuts: Iterable[Shortcut], layout: InputLayout, spares: Sequence[Way] = ()
) -> list[Way]:
    return [
        Way(partial(lower, conjuncts(when), layout), when, layout, spares)
        for when, lower in shortcuts
    ]
