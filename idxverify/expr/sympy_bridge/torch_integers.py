"""PyTorch's integer functions, as it evaluates them and prints them to Python, C++ and Triton.

Where those differ, an element of an unknown array stands for the value, or picks one.
"""

from typing import Any

from idxverify.errors import InputError
from idxverify.expr.fold import fold_top, product
from idxverify.expr.node import ONE, Expr, apply, conjunction, const, load, select
from idxverify.expr.ops import Op
from idxverify.expr.roundings import either_rounding
from idxverify.expr.sympy_bridge.shared import LARGEST_EXPONENT, kind_of, read_shared
from idxverify.expr.walk import reads_memory

_LARGEST_SHIFT = 30  # C++ gets `1 << k`, which is an int whatever the type of k


def read_integers(node: Any, args: list[Expr]) -> Expr:
    import sympy

    match kind := kind_of(node):
        case "FloorDiv" | "CleanDiv":
            return _rounding_down(Op.DIV, node, args)
        case "PythonMod":
            return _rounding_down(Op.MOD, node, args)
        case "CeilDiv":
            # Its constructor gives this, which is no ceiling if the divisor is negative.
            return (args[0] + args[1] - 1) // args[1]
        case "Mod" if isinstance(node, sympy.Mod):
            return either_rounding(Op.MOD, kind, _no_negatives(node, args), *args)
        case "Mod":
            # It prints as a bare %, and its evaluation rejects negative operands.
            return fold_top(
                select(_no_negatives(node, args), args[0] % args[1], load("value_of_Mod", *args))
            )
        case "ModularIndexing":
            # The division truncates in Triton, and the remainder in both Triton and C++.
            x, divisor, modulus = args
            if divisor is not ONE:
                x = either_rounding(Op.DIV, kind, _no_negatives(node, args[:2]), x, divisor)
            return either_rounding(Op.MOD, kind, _no_negatives(node, args), x, modulus)
        case "Pow" | "PowByNatural":
            return _power(node, *args)
        case "LShift":
            return args[0] * _power_of_two(args[1])
        case "RShift":
            return args[0] // _power_of_two(args[1])
        case "Where" | "Piecewise":
            _check_brackets(node)
    return read_shared(node, args)


def _no_negatives(node: Any, args: list[Expr]) -> Expr:
    """That these first operands are not negative, less what the symbols' signs settle."""
    # PyTorch declares Mod non-negative regardless, so sympy's word counts only where no unknown
    # element has come in.
    return conjunction(
        fold_top(ours >= 0)
        for theirs, ours in zip(node.args, args, strict=False)
        if not theirs.is_nonnegative or reads_memory(ours)
    )


def _rounding_down(op: Op, node: Any, args: list[Expr]) -> Expr:
    """Triton gets its own truncating operator if sympy thinks that no operand is negative."""
    if all(arg.is_nonnegative for arg in node.args):
        return either_rounding(op, kind_of(node), _no_negatives(node, args), *args)
    return apply(op, *args)


def _power(node: Any, base: Expr, exponent: Expr) -> Expr:
    if exponent.op is not Op.CONST and base is const(2):
        # No printer takes sympy's own 2**k, so only sympy can evaluate it.
        return ONE << exponent if kind_of(node) == "Pow" else _power_of_two(exponent)
    if exponent.op is Op.CONST and exponent.value < 0:
        raise InputError(
            f"Cannot convert {node}: beside PyTorch's functions, sympy's division by a symbol is "
            "floating point. Use FloorDiv."
        )
    if exponent.op is Op.CONST and exponent.value <= LARGEST_EXPONENT:
        return product([base] * exponent.value)
    raise InputError(f"Cannot convert {node}: an exponent is a small constant, or the base is 2.")


def _power_of_two(exponent: Expr) -> Expr:
    if exponent.op is Op.CONST:
        return fold_top(ONE << exponent)
    overflowed = load("value_of_PowByNatural", exponent)
    return select(exponent <= _LARGEST_SHIFT, ONE << exponent, overflowed)


def _check_brackets(choice: Any) -> None:
    from sympy.core.relational import Relational

    for relation in choice.atoms(Relational):
        if any(kind_of(side).startswith("BitwiseFn_") for side in relation.args):
            raise InputError(
                f"Cannot convert {choice}: PyTorch prints {relation} to C++ without brackets, "
                "where the comparison binds first. Put Identity() round the bit operation."
            )
