"""Which schedules a fusion gets, in order of preference."""

from collections.abc import Iterable, Iterator, Sequence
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
from idxverify.sharing import sharing

_LAYOUTS: tuple[InputLayout, ...] = ("contiguous", "pitched")


@sharing()
def automatic_variants(fusion: Fusion) -> Variants:
    facts = [need.condition for need in fusion.requirements]
    # The general variants have none to fall back on, so they take the plainest schedules.
    plainly = partial(lower_pointwise, in_pieces=False)
    general = partial(lower_separately if reductions_of(fusion) else plainly, fusion, ())
    if reductions_of(fusion):
        ways, shown = list(_with_reductions(fusion)), []
    else:
        transposes = list(transpose_shortcuts(fusion))
        contiguous, pitched = (
            _ways([*transposes, *pointwise_shortcuts(fusion, layout)], layout)
            for layout in _LAYOUTS
        )
        any_sizes = Way(partial(general, "contiguous"), layout="contiguous")
        # Elementwise work is shown by the variant that takes any sizes.
        ways, shown = [*contiguous, any_sizes, *pitched], [] if transposes else [any_sizes]
    ways.append(Way(partial(general, "strided")))
    names = tuple(variables(*fusion.size_expressions, *facts))
    inputs = tuple(input_buffers(fusion, "strided").values())
    signature = Signature(inputs, names, fusion.requirements, specification_of(fusion).outputs)
    return Variants(signature, ways, shown)


def _with_reductions(fusion: Fusion) -> Iterator[Way]:
    rows, one_by_one = rows_of(fusion), list(reduction_shortcuts(fusion))
    for layout in _LAYOUTS:
        by_rows = list(row_shortcuts(rows, layout)) if rows else []
        separately = _ways(one_by_one, layout)
        yield from _ways(by_rows, layout, separately)
        if not any(rows[0].sizes.holds(shortcut.when) for shortcut in by_rows):
            yield from separately


def _ways(
    shortcuts: Iterable[Shortcut], layout: InputLayout, spares: Sequence[Way] = ()
) -> list[Way]:
    return [
        Way(partial(lower, conjuncts(when), layout), when, layout, spares)
        for when, lower in shortcuts
    ]
