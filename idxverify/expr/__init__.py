"""Integer expressions and conditions: building, reading, printing and evaluating them."""

from idxverify.expr.evaluate import Evaluator, Point, evaluate
from idxverify.expr.fold import flatten, fold, fold_top, product, unflatten
from idxverify.expr.functions import all_of, any_of, ceildiv, gcd, symbols, truncdiv, truncmod
from idxverify.expr.node import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Expr,
    apply,
    conjunction,
    const,
    disjunction,
    lift,
    load,
    select,
    var,
    with_args,
    within,
)
from idxverify.expr.ops import Op
from idxverify.expr.parse import (
    Conditions,
    ExprLike,
    as_condition,
    as_conditions,
    as_expr,
    as_integer,
    parse,
)
from idxverify.expr.walk import (
    conjuncts,
    defined,
    mentions,
    negate,
    operands,
    postorder,
    rewrite,
    substitute,
    topological,
    variables,
)

__all__ = [
    "FALSE", "ONE", "TRUE", "ZERO", "Conditions", "Evaluator", "Expr", "ExprLike", "Op", "Point",
    "all_of", "any_of", "apply", "as_condition", "as_conditions", "as_expr", "as_integer",
    "ceildiv", "conjunction", "conjuncts", "const", "defined", "disjunction", "evaluate", "flatten",
    "fold", "fold_top", "gcd", "lift", "load", "mentions", "negate", "operands", "parse",
    "postorder", "product", "rewrite", "select", "substitute", "symbols", "topological", "truncdiv",
    "truncmod", "unflatten", "var", "variables", "with_args", "within",
]  # fmt: skip
