"""An axis that runs on more threads, or blocks, than it has indices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from idxverify.domain.transforms import Lemma, Number, Resize, Size, Transform
from idxverify.expr import ZERO, Expr, fold_top


@dataclass(frozen=True, eq=False, repr=False)
class Launch(Transform):
    """[n] -> [size], where size >= n. The threads from n on have nothing to do."""

    size: Expr

    def output_extents(self) -> tuple[Expr, ...]:
        return (self.size,)

    def to_inputs(self, index: Sequence[Number], size: Size) -> tuple[Number, ...]:
        return (index[0],)

    to_outputs = to_inputs

    def lemmas(self) -> Iterator[Lemma]:
        idle = fold_top(self.size - self.inputs[0].extent)
        return Resize(self.inputs, self.outputs, ZERO, idle).lemmas()


def dimension_size_name(binding: str) -> str:
    """blockDim.x for threadIdx.x, and gridDim.x for blockIdx.x."""
    return binding.replace("blockIdx", "gridDim").replace("threadIdx", "blockDim")
