"""A swizzle as an operation, to look at the layout that it gives."""

from collections.abc import Sequence

from idxverify.domain import Axis, Cute
from idxverify.domain.swizzles import swizzle_of
from idxverify.expr.recipes import recorded
from idxverify.fusion.movement import normalized_axes
from idxverify.fusion.operations import Swizzled
from idxverify.fusion.sizes import Sizes
from idxverify.fusion.tensor import Tensor, expect_tensor


@recorded
def swizzle(
    a: Tensor, kind: str | Cute, axes: int | Sequence[int] | None = None, *, inverse: bool = False
) -> Tensor:
    """Permute a tensor's elements by the swizzle f that `kind` names.

    Element (x, y) goes to (x, f(x, y)), or with `inverse` comes from there. By default the axes
    are the last two or, for a `Cute` swizzle, the last.
    """
    sizes = Sizes([expect_tensor(a, "swizzle")])
    default = [-1] if isinstance(kind, Cute) else [-2, -1]
    positions = normalized_axes(default if axes is None else axes, a.ndim, "swizzle")
    transform = swizzle_of(kind, [Axis(f"axis{k}", a.shape[k]) for k in positions])
    for need in transform.requirements():
        sizes.require(need, f"The {transform.label} swizzle must be a bijection")
    operation = Swizzled((a,), transform, positions, inverse)
    return Tensor(a.shape, a.dtype, operation, sizes.requirements)
