"""Converting to and from sympy, including the functions that PyTorch adds to it."""

from idxverify.expr.sympy_bridge.read import SIGNS, from_sympy
from idxverify.expr.sympy_bridge.write import to_sympy

__all__ = ["SIGNS", "from_sympy", "to_sympy"]
