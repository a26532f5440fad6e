"""Reading a sympy expression, and what its symbols declare."""

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any

from idxverify.errors import InputError
from idxverify.expr.node import Expr, load, select, var
from idxverify.expr.parse import symbol
from idxverify.expr.sympy_bridge.exact import read_exactly
from idxverify.expr.sympy_bridge.shared import kind_of, operands_of
from idxverify.expr.sympy_bridge.torch_reader import read_as_compiled
from idxverify.expr.walk import defined, topological, variables

SIGNS: Mapping[str, Callable[[Expr], Expr]] = {
    "positive": lambda x: x > 0,
    "negative": lambda x: x < 0,
    "nonnegative": lambda x: x >= 0,
    "nonpositive": lambda x: x <= 0,
    "nonzero": lambda x: x != 0,
}
_PARITIES = {"even": 0, "odd": 1}
_TORCH_FUNCTIONS = {
    *("FloorDiv", "CleanDiv", "CeilDiv", "Mod", "PythonMod", "ModularIndexing"),
    *("Min", "Max", "Where", "Identity", "PowByNatural", "LShift", "RShift"),
    *("BitwiseFn_bitwise_and", "BitwiseFn_bitwise_or", "BitwiseFn_bitwise_xor"),
    *("IntTrueDiv", "FloatTrueDiv", "ToFloat", "FloorToInt", "CeilToInt", "TruncToInt"),
}
_TORCH_FLOAT_NAME = re.compile(r"zu?f\d+")


def from_sympy(expr: Any) -> tuple[Expr, tuple[Expr, ...]]:
    """Convert a sympy expression, taking every symbol for an integer.

    It returns the expression, and the facts that its symbols assume of their sign and parity. An
    expression that holds a function of PyTorch's means what PyTorch's back ends make of it.
    """
    import sympy

    if not isinstance(expr, sympy.Basic | int):
        raise InputError(f"Expected a sympy expression, not {type(expr).__name__}.")
    nodes = topological([sympy.sympify(expr, strict=True)], operands_of)
    compiled = any(map(_is_torchs, nodes))
    symbols: dict[str, Any] = {}
    for node in nodes:
        if node.is_Symbol and node.args == () and symbols.setdefault(node.name, node) != node:
            raise InputError(f"Two different sympy symbols are named {node.name}. Rename one.")
    facts = [fact for name in sorted(symbols) for fact in _assumed(symbols[name], compiled)]
    result = read_as_compiled(nodes) if compiled else read_exactly(nodes)
    if result.is_condition and any(map(_may_be_a_negative_power, nodes)):
        result = _open_where_undefined(result)
    return result, tuple(facts)


def _is_torchs(node: Any) -> bool:
    import sympy

    sympys = isinstance(node, sympy.Mod | sympy.Min | sympy.Max)
    return kind_of(node) in _TORCH_FUNCTIONS and not sympys


def _assumed(node: Any, compiled: bool) -> list[Expr]:
    if node.is_integer is False:
        raise InputError(f"{node} is declared not to be an integer.")
    if node.is_real and not node.is_integer and _is_torch_float(node, compiled):
        raise InputError(
            f"{node} is declared real, which to PyTorch is a float. "
            "If it is an integer, declare it with integer=True."
        )
    x = symbol(node.name)
    signs = [fact(x) for name, fact in SIGNS.items() if getattr(node, f"is_{name}")]
    return signs[:1] + [x % 2 == k for name, k in _PARITIES.items() if getattr(node, f"is_{name}")]


def _is_torch_float(node: Any, compiled: bool) -> bool:
    # A sign implies real too, so only what the symbol was made with tells.
    declared = node._assumptions_orig.get("real")
    return bool(declared and (compiled or _TORCH_FLOAT_NAME.fullmatch(node.name)))


def _may_be_a_negative_power(node: Any) -> bool:
    if kind_of(node) not in ("Pow", "PowByNatural"):
        return False
    return not (node.args[1].is_Integer or node.args[1].is_nonnegative)


def _open_where_undefined(condition: Expr) -> Expr:
    """2**-1 has a value and 1 << -1 has none, so assuming the bare condition would say k >= 0."""
    name = "truth_of_" + hashlib.sha256(str(condition).encode()).hexdigest()[:12]
    truth = load(name, *map(var, variables(condition))) != 0
    return select(defined(condition), condition, truth)
