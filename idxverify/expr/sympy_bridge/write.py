"""Writing an expression in sympy's functions, or in PyTorch's."""

from collections.abc import Callable
from functools import cache
from typing import Any

from idxverify.errors import InputError
from idxverify.expr.fold import fold, fold_top
from idxverify.expr.node import ONE, Expr, select
from idxverify.expr.ops import MEANING, Op
from idxverify.expr.sympy_bridge.shared import ADDED
from idxverify.expr.walk import postorder, rewrite


def to_sympy(
    root: Expr, sign_of: Callable[[Expr], str], torch_divides: Callable[[Expr], bool]
) -> Any:
    """`sign_of` names a variable's sign, or gives "".

    `torch_divides` is true of a division if PyTorch is wanted and the divisor is positive.
    """
    import sympy

    meaning = _sympys_functions()
    for_torch = torch_divides(ONE // ONE)
    root = fold(root)
    if for_torch:
        root = rewrite(root, lambda node: _as_floor_division(node, torch_divides))
    built: dict[Expr, Any] = {}
    for node in postorder(root):
        args = [built[arg] for arg in node.args]
        try:
            if node.op is Op.VAR:
                signs = {sign: True} if (sign := sign_of(node)) else {}
                built[node] = sympy.Symbol(node.name, integer=True, **signs)
            elif node.op is Op.LOAD:
                built[node] = sympy.IndexedBase(node.name, integer=True)[tuple(args)]
            elif for_torch and node.op in (Op.DIV, Op.MOD):
                built[node] = _torch_division(node, args, torch_divides)
            else:
                built[node] = meaning[node.op](*args) if args else sympy.sympify(node.value)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise InputError(f"sympy cannot hold {node}: {error}") from None
    return built[root]


def _as_floor_division(node: Expr, positive: Callable[[Expr], bool]) -> Expr:
    """PyTorch prints sympy's floor and ceiling as floating point, so none may be left."""
    if node.op not in (Op.CEILDIV, Op.TRUNCDIV, Op.TRUNCMOD, Op.SHR):
        return node
    a, b = node.args
    if node.op is Op.SHR:
        return a // fold_top(ONE << b)
    ceiling = (a + b - 1) // b if positive(a // b) else -(-a // b)
    if node.op is Op.CEILDIV:
        return ceiling
    truncated = select(a >= 0 if positive(a // b) else a * b >= 0, a // b, ceiling)
    return truncated if node.op is Op.TRUNCDIV else a - b * truncated


def _torch_division(node: Expr, args: list[Any], positive: Callable[[Expr], bool]) -> Any:
    from torch.utils._sympy.functions import FloorDiv, PythonMod

    # Their constructors rewrite as if divisors were positive: x // 2 // -2 becomes x // -4.
    # They also cancel factors of unknown sign, and rebuild the divisions inside.
    divisions = [inner for inner in postorder(node) if inner.op in (Op.DIV, Op.MOD)]
    safe = all(map(positive, divisions)) and (args[1].is_Atom or len(divisions) == 1)
    if args[1].is_zero:
        raise ZeroDivisionError("it divides by zero")
    return (FloorDiv if node.op is Op.DIV else PythonMod)(*args, evaluate=safe)


@cache
def _sympys_functions() -> dict[Op, Callable[..., Any]]:
    import sympy

    def truncated(a: Any, b: Any) -> Any:
        return sympy.Piecewise((sympy.floor(a / b), a * b >= 0), (sympy.ceiling(a / b), True))

    def remainder(a: Any, b: Any) -> Any:
        # sympy 1.14 squares a Mod that is a factor of another's dividend.
        return a - b * sympy.floor(a / b) if a.has(sympy.Mod) else sympy.Mod(a, b, evaluate=False)

    def same(a: Any, b: Any) -> Any:
        return sympy.Eq(a, b) if isinstance(a, sympy.Expr) else sympy.Not(sympy.Xor(a, b))

    return MEANING | {
        Op.DIV: lambda a, b: sympy.floor(a / b),
        Op.MOD: remainder,
        Op.CEILDIV: lambda a, b: sympy.ceiling(a / b),
        Op.TRUNCDIV: truncated,
        Op.TRUNCMOD: lambda a, b: a - b * truncated(a, b),
        Op.MIN: sympy.Min,
        Op.MAX: sympy.Max,
        Op.SHL: lambda a, b: a * 2**b,
        Op.SHR: lambda a, b: sympy.floor(a / 2**b),
        Op.EQ: same,
        Op.NE: lambda a, b: sympy.Not(same(a, b)),
        Op.NOT: sympy.Not,
        Op.AND: sympy.And,
        Op.OR: sympy.Or,
        Op.SELECT: lambda c, a, b: (
            sympy.Piecewise((a, c), (b, True)) if isinstance(a, sympy.Expr) else sympy.ITE(c, a, b)
        ),
        **{op: _integer_function(name, op) for name, op in ADDED.items()},
    }


def _integer_function(name: str, op: Op) -> Any:
    import sympy

    def evaluate(_: type, *args: Any) -> Any:
        known = all(arg.is_Integer for arg in args)
        return sympy.Integer(MEANING[op](*map(int, args))) if known else None

    return type(name, (sympy.Function,), {"eval": classmethod(evaluate), "is_integer": True})
