"""What other compilers print for the notation's operations: sympy, PyTorch, TVM, MLIR and isl."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

from idxverify.errors import InputError
from idxverify.expr.node import ONE, Expr, apply, conjunction, disjunction, select
from idxverify.expr.ops import Op
from idxverify.expr.roundings import either_rounding

_LIBRARY = re.compile(r"(?:(?:T|tvm|tir|te|tl|triton|triton_helpers|sympy|torch|math)\.)+")
_OPERATORS = {
    Op.DIV: "floordiv FloorDiv CleanDiv indexdiv div_floor_integer",
    Op.MOD: "floormod FloorMod Mod PythonMod indexmod remainder_integer",
    Op.CEILDIV: "ceildiv CeilDiv cdiv",
    Op.TRUNCDIV: "truncdiv T.Div tir.Div",
    Op.TRUNCMOD: "truncmod T.Mod tir.Mod",
    Op.EQ: "Eq EQ",
    Op.NE: "Ne NE",
    Op.LT: "Lt LT",
    Op.LE: "Le LE",
    Op.GT: "Gt GT",
    Op.GE: "Ge GE",
    Op.XOR: "bitwise_xor",
    Op.BITAND: "bitwise_and",
    Op.BITOR: "bitwise_or",
    Op.SHL: "shift_left LShift",
    Op.SHR: "shift_right RShift",
}


def _of_many(op: Op, *args: Expr) -> Expr:
    return reduce(partial(apply, op), args)


def _modular_indexing(x: Expr, divisor: Expr, modulus: Expr) -> Expr:
    """With a negative operand, Triton and C++ differ from PyTorch's own evaluation."""

    def no_negatives(*operands: Expr) -> Expr:
        return conjunction(n >= 0 for n in operands if n.op is not Op.CONST or n.value < 0)

    quotient = either_rounding(Op.DIV, "ModularIndexing", no_negatives(x, divisor), x, divisor)
    agree = no_negatives(x, divisor, modulus)
    return either_rounding(Op.MOD, "ModularIndexing", agree, quotient, modulus)


# With the number of operands, or 0 for two or more.
_FUNCTIONS: dict[str, tuple[int, Callable[..., Expr]]] = {
    **{name: (2, partial(apply, op)) for op, names in _OPERATORS.items() for name in names.split()},
    **dict.fromkeys(("min", "Min", "minimum", "sym_min"), (0, partial(_of_many, Op.MIN))),
    **dict.fromkeys(("max", "Max", "maximum", "sym_max"), (0, partial(_of_many, Op.MAX))),
    **dict.fromkeys(("Select", "select", "if_then_else", "Where", "where"), (3, select)),
    **dict.fromkeys(("abs", "Abs"), (1, abs)),
    **dict.fromkeys(("likely", "Identity", "int64"), (1, lambda x: x)),
    "And": (0, lambda *args: conjunction(args)),
    "Or": (0, lambda *args: disjunction(args)),
    "Not": (1, partial(apply, Op.NOT)),
    "ModularIndexing": (3, _modular_indexing),
    "tl.cdiv": (2, lambda a, b: apply(Op.TRUNCDIV, a + b - 1, b)),
}
_ROUNDINGS = {"floor": Op.DIV, "ceil": Op.CEILDIV, "ceiling": Op.CEILDIV}
_IN_FLOATS = ("IntTrueDiv", "FloatTrueDiv", "FloorToInt", "CeilToInt", "math.floor", "math.ceil")
_REDUCTION = re.compile(r"(?:tl|te|torch)\.(?:min|max)")
_COEFFICIENT = r"(?<![\w.])(?!0[xbo]|\d+[uUlL]+\b|\d+e\d)(\d+)(?=[A-Za-z])"
_AMBIGUOUS = {
    "Div": "floordiv or truncdiv",
    "div": "floordiv or truncdiv",
    "mod": "floormod or truncmod",
}
_TYPE = re.compile(r"u?int(8|16|32|64)")
_INFIX = {"floordiv": "//", "mod": "%", "ceildiv": "@"}
_SIGNS = str.maketrans({"\u2212": "-", "\u2264": "<=", "\u2265": ">=", "\u2260": "!=", "\xd7": "*"})


def tree_of_respelled(line: str) -> ast.expr:
    """For text that is not Python. MLIR's `ceildiv` becomes `@`, which binds as it does."""
    if found := re.search(rf"(?:[/%]|\*\*| mod| floordiv| ceildiv) *-?{_COEFFICIENT}\w+", line):
        raise InputError(f"{found[0].strip()} is ambiguous: put brackets round the product.")
    tree = ast.parse(_respelled(line), mode="eval").body
    may_be_isl = " mod " in line or re.search(_COEFFICIENT, line)
    if may_be_isl and any(map(_is_remainder_of_bare_product, ast.walk(tree))):
        raise InputError(
            "3*i mod 4 and -i mod 4 are ambiguous: write (3*i) mod 4 as MLIR means it, "
            "or 3*(i mod 4) as isl does."
        )
    return tree


def _is_remainder_of_bare_product(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(ast.BinOp(op=ast.Mult()) | ast.UnaryOp() as left, ast.Mod()):
            return left.col_offset == node.col_offset
    return False


def _respelled(line: str) -> str:
    line = line.strip("`")
    line = re.sub(r": ?int(?:32|64)\b", "", line.strip().rstrip(";").translate(_SIGNS))
    if found := re.search(r"\b(\d+)(i32|i64)\b", line):
        raise InputError(
            f"{found[0]} is ambiguous: write {found[1]} for TVM's constant, or "
            f"{found[1]}*{found[2]} for isl's product."
        )
    line = re.sub(r"(?<=[\w)\]]) (floordiv|mod|ceildiv) ", lambda x: f" {_INFIX[x[1]]} ", line)
    return re.sub(_COEFFICIENT, r"\1*", line)


def _short(function: str) -> str:
    library = _LIBRARY.match(function)
    return function[library.end() :] if library else function


def call(function: str, args: Sequence[Expr]) -> Expr | None:
    """None if no compiler is known to print that name."""
    name = _short(function)
    qualified = ".".join(function.split(".")[-2:])
    if _REDUCTION.fullmatch(qualified):
        raise InputError(f"{function} may reduce over an axis. For two integers, write {name}.")
    if (known := _FUNCTIONS.get(qualified) or _FUNCTIONS.get(name)) is not None:
        count, build = known
        if len(args) != count and (count or len(args) < 2):
            wanted = f"{count or 2} argument{'s' * (count != 1)}"
            raise InputError(f"{function} takes {wanted}, not {len(args)}.")
        return build(*args)
    if name in _AMBIGUOUS:
        raise InputError(f"{function} is ambiguous for negative numbers: write {_AMBIGUOUS[name]}.")
    return cast(name, args[0]) if _TYPE.fullmatch(name) and len(args) == 1 else None


def as_cast(node: ast.expr) -> tuple[str, ast.expr] | None:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), [first, second]) if (
            name.lower() == "cast"
        ):
            for type, operand in ((first, second), (second, first)):
                if isinstance(type, ast.Constant) and _TYPE.fullmatch(str(type.value)):
                    return str(type.value), operand
    return None


def cast(type: str, operand: Expr) -> Expr:
    if type.startswith("u"):
        raise InputError(f"Arithmetic on {type} may wrap. Write the expression in C.")
    stop = 1 << int(type.removeprefix("int")) - 1
    if operand.is_condition:
        return select(operand, 1, 0)
    if type != "int64" and not (operand.op is Op.CONST and -stop <= operand.value < stop):
        raise InputError(
            f"A cast to {type} may wrap. Leave it out if the value fits, which prove_fits can "
            "show, or write the expression in C."
        )
    return operand


def rounded_fraction(node: ast.expr) -> tuple[Op, ast.expr] | None:
    """As in sympy's `floor(n/3 + 1/3)`."""
    if isinstance(node, ast.Call) and (function := ast.unparse(node.func)) in _IN_FLOATS:
        raise InputError(
            f"{function} works in floating point. Write // or ceildiv if the operands are small, "
            "or use from_sympy."
        )
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("sympy"), name), [inner]):
            return (_ROUNDINGS[name], inner) if name in _ROUNDINGS else None
    return None


def _parts(node: ast.expr) -> tuple[type[ast.AST], ast.expr, ast.expr] | None:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as op, right):
            return type(op), left, right
    return None


def integers_in(fraction: ast.expr) -> list[ast.expr]:
    parts = _parts(fraction)
    return [fraction] if parts is None else [*integers_in(parts[1]), *integers_in(parts[2])]


def as_quotient(fraction: ast.expr, integers: Iterator[Expr]) -> tuple[Expr, Expr]:
    """Exactly, given what `integers_in` has become. The divisor is 0 where any within it is."""
    if (parts := _parts(fraction)) is None:
        return next(integers), ONE
    (a, b), (c, d) = as_quotient(parts[1], integers), as_quotient(parts[2], integers)
    if parts[0] is ast.Mult:
        return a * c, _times(b, d)
    if parts[0] is ast.Div:
        return _times(a, _times(d, d)), _times(b, _times(c, d))
    left, right = _times(a, d), _times(c, b)
    return left + right if parts[0] is ast.Add else left - right, _times(b, d)


def _times(a: Expr, b: Expr) -> Expr:
    return b if a is ONE else a if b is ONE else a * b


def size_of_a_tensor(node: ast.expr) -> str | None:
    """A name for what Dynamo's guards read: `L['x'].size()[2]` is `x.size_2`."""
    head = node
    while isinstance(head, ast.Attribute | ast.Subscript | ast.Call):
        head = head.func if isinstance(head, ast.Call) else head.value
    if (
        not isinstance(head, ast.Name)
        or head is node
        or not isinstance(node, ast.Call | ast.Subscript | ast.Attribute)
    ):
        return None
    text = ast.unparse(node)
    is_a_source = re.match(r"[LG]\['", text)
    if re.search(r"\.(?:key_|item_|size_\d|stride_\d)", text):
        return None  # it could be taken for another source's name
    text = re.sub(r"^L\['(\w+)'\]", r"\1", text)
    text = re.sub(r"\['(\w+)'\]", r".key_\1", text)
    text, calls = re.subn(r"\.(size|stride)(?:\(\)\[(\d+)\]|\((\d+)\))$", r".\1_\2\3", text)
    text, others = re.subn(r"\.(numel|storage_offset)\(\)$", r".\1", text)
    text = re.sub(r"\[(\d+)\]", r".item_\1", text)
    return text if (is_a_source or calls or others) and re.fullmatch(r"[\w.]+", text) else None
