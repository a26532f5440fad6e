"""Tensors, the array operations, and fusions."""

from idxverify.fusion.fusion import Fusion
from idxverify.fusion.tensor import Tensor

__all__ = ["Fusion", "Tensor"]
