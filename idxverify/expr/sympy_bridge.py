"""Converting to and from sympy, including the integer functions that PyTorch adds to it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import Any

from idxverify.errors import InputError
from idxverify.expr.fold import fold, fold_top, product
from idxverify.expr.node import ONE, Expr, apply, const, load, select
from idxverify.expr.ops import MEANING, Op
from idxverify.expr.parse import symbol
from idxverify.expr.walk import postorder, topological

# sympy divides exactly and rounds later, so on the way a value is a numerator over a denominator.
Fraction = tuple[Expr, Expr]

# By class name, which spares importing PyTorch.
_OPERATORS = {
    "Mod": Op.MOD,
    "PythonMod": Op.MOD,
    "FloorDiv": Op.DIV,
    "CleanDiv": Op.DIV,
    "CeilDiv": Op.CEILDIV,
    "Min": Op.MIN,
    "Max": Op.MAX,
    "LShift": Op.SHL,
    "RShift": Op.SHR,
    "gcd": Op.GCD,
    "bitwise_and": Op.BITAND,
    "bitwise_or": Op.BITOR,
    "bitwise_xor": Op.XOR,
    "And": Op.AND,
    "Or": Op.OR,
    "Xor": Op.NE,
}
_RELATIONS = {
    "Equality": Op.EQ,
    "Unequality": Op.NE,
    "StrictLessThan": Op.LT,
    "LessThan": Op.LE,
    "StrictGreaterThan": Op.GT,
    "GreaterThan": Op.GE,
}
_ROUNDINGS = {
    "floor": Op.DIV,
    "FloorToInt": Op.DIV,
    "ceiling": Op.CEILDIV,
    "CeilToInt": Op.CEILDIV,
    "TruncToInt": Op.TRUNCDIV,
}
SIGNS: Mapping[str, Callable[[Expr], Expr]] = {
    "positive": lambda x: x > 0,
    "negative": lambda x: x < 0,
    "nonnegative": lambda x: x >= 0,
    "nonpositive": lambda x: x <= 0,
    "nonzero": lambda x: x != 0,
}
_PARITIES = {"even": 0, "odd": 1}


def from_sympy(expr: Any) -> tuple[Expr, tuple[Expr, ...]]:
    """The expression, and what its symbols assume of their sign and parity. All are integers."""
    import sympy

    if not isinstance(expr, sympy.Basic | int):
        raise InputError(f"Expected a sympy expression, not {type(expr).__name__}.")
    root = sympy.sympify(expr, strict=True)
    read: dict[Any, Fraction] = {}
    symbols: dict[str, Any] = {}
    for node in topological([root], _operands):
        read[node] = _read(node, [read[arg] for arg in _operands(node)])
        if node.is_Symbol and node.args == () and symbols.setdefault(node.name, node) != node:
            raise InputError(f"Two different sympy symbols are named {node.name}. Rename one.")
    facts = [fact for name in sorted(symbols) for fact in _assumed(symbols[name])]
    return _whole(read[root], root), tuple(facts)


def _assumed(node: Any) -> list[Expr]:
    if node.is_integer is False:
        raise InputError(f"{node} is declared not to be an integer.")
    x = symbol(node.name)
    signs = [fact(x) for name, fact in SIGNS.items() if getattr(node, f"is_{name}")]
    return signs[:1] + [x % 2 == k for name, k in _PARITIES.items() if getattr(node, f"is_{name}")]


def _operands(node: Any) -> Sequence[Any]:
    kind = type(node).__name__
    if kind == "Piecewise":
        return [part for pair in node.args for part in pair.args]
    return node.indices if kind == "Indexed" else tuple(node.args)


def _whole(value: Fraction, node: Any) -> Expr:
    if value[1] is not ONE:
        raise InputError(
            f"{node} needs an integer where it has a fraction. Put floor() round the fraction."
        )
    return value[0]


def _read(node: Any, args: list[Fraction]) -> Fraction:
    kind = type(node).__name__.removeprefix("BitwiseFn_")
    if node.is_Atom and node.is_Rational:
        return const(int(node.p)), const(int(node.q))
    if kind == "Add":
        return reduce(_add, args)
    if kind == "Mul":
        return product(top for top, _ in args), product(bottom for _, bottom in args)
    if kind in ("IntTrueDiv", "FloatTrueDiv"):
        return product([args[0][0], args[1][1]]), product([args[0][1], args[1][0]])
    if kind in ("Pow", "PowByNatural"):
        return _power(node, *args)
    if kind in _ROUNDINGS:
        return fold_top(apply(_ROUNDINGS[kind], *args[0])), ONE
    if kind in _RELATIONS and all(bottom.op is Op.CONST for _, bottom in args):
        (a, b), (c, d) = args
        if not a.is_condition:
            a, c = (product([a, d]), product([c, b]))[:: 1 if b.value * d.value > 0 else -1]
        return apply(_RELATIONS[kind], a, c), ONE
    return _read_integers(node, kind, [_whole(arg, node) for arg in args]), ONE


def _add(left: Fraction, right: Fraction) -> Fraction:
    (a, b), (c, d) = left, right
    return (a + c, b) if b is d else (product([a, d]) + product([c, b]), product([b, d]))


def _power(node: Any, base: Fraction, exponent: Fraction) -> Fraction:
    count = _whole(exponent, node)
    if count.op is Op.CONST and abs(count.value) <= 128:
        top, bottom = (product([part] * abs(count.value)) for part in base)
        return (top, bottom) if count.value >= 0 else (bottom, top)
    if base[0] is const(2) and base[1] is ONE:
        return ONE << count, ONE
    raise InputError(f"Cannot convert {node}: an exponent is a small constant, or the base is 2.")


def _read_integers(node: Any, kind: str, args: list[Expr]) -> Expr:
    if kind in _OPERATORS:
        return reduce(lambda a, b: apply(_OPERATORS[kind], a, b), args)
    match kind:
        case "Symbol" | "Dummy":
            return symbol(node.name)
        case "BooleanTrue" | "BooleanFalse":
            return const(bool(node))
        case "Indexed":
            return load(str(node.base), *args)
        case "ModularIndexing":
            return fold_top(args[0] // args[1]) % args[2]
        case "Identity" | "ToFloat":
            return args[0]
        case "Abs":
            return apply(Op.ABS, *args)
        case "Not":
            return apply(Op.NOT, *args)
        case "Where" | "ITE":
            return select(*args)
        case "Piecewise" if node.args[-1].cond == True:  # noqa: E712
            pairs = list(zip(args[::2], args[1::2], strict=True))
            return reduce(
                lambda rest, pair: select(pair[1], pair[0], rest), pairs[-2::-1], args[-2]
            )
    raise InputError(f"Cannot convert {node}: {kind} has no meaning here as an integer.")


@cache
def _integer_function(name: str, op: Op) -> Any:
    import sympy

    def evaluate(_: type, *args: Any) -> Any:
        known = all(arg.is_Integer for arg in args)
        return sympy.Integer(MEANING[op](*map(int, args))) if known else None

    return type(name, (sympy.Function,), {"eval": classmethod(evaluate), "is_integer": True})


def to_sympy(
    root: Expr, sign_of: Callable[[Expr], str], torch_divides: Callable[[Expr], bool]
) -> Any:
    """`sign_of` names a variable's sign, or gives "". `torch_divides` picks PyTorch's functions."""
    import sympy

    def truncated(a: Any, b: Any) -> Any:
        return sympy.Piecewise((sympy.floor(a / b), a * b >= 0), (sympy.ceiling(a / b), True))

    def remainder(a: Any, b: Any) -> Any:
        # sympy 1.14 squares a Mod that is a factor of another's dividend.
        return a - b * sympy.floor(a / b) if a.has(sympy.Mod) else sympy.Mod(a, b, evaluate=False)

    def same(a: Any, b: Any) -> Any:
        return sympy.Eq(a, b) if isinstance(a, sympy.Expr) else sympy.Not(sympy.Xor(a, b))

    meaning: dict[Op, Callable[..., Any]] = MEANING | {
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
    }
    for name in ("gcd", "bitwise_and", "bitwise_or", "bitwise_xor"):
        meaning[_OPERATORS[name]] = _integer_function(name, _OPERATORS[name])
    built: dict[Expr, Any] = {}
    for node in postorder(root := fold(root)):
        args = [built[arg] for arg in node.args]
        if node.op is Op.VAR:
            built[node] = sympy.Symbol(
                node.name, integer=True, **dict.fromkeys(filter(None, [sign_of(node)]), True)
            )
        elif node.op is Op.LOAD:
            built[node] = sympy.IndexedBase(node.name, integer=True)[tuple(args)]
        elif node.op in (Op.DIV, Op.MOD) and torch_divides(node):
            from torch.utils._sympy.functions import FloorDiv, PythonMod

            built[node] = (FloorDiv if node.op is Op.DIV else PythonMod)(*args)
        else:
            try:
                built[node] = meaning[node.op](*args) if args else sympy.sympify(node.value)
            except (ArithmeticError, TypeError, ValueError) as error:
                raise InputError(f"sympy cannot hold {node}: {error}") from None
    return built[root]
