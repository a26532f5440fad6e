"""The calls that span layers."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from idxverify.arith import Scope
from idxverify.auto import automatic_variants
from idxverify.banks.kernels import BufferConflicts, conflicts_of
from idxverify.domain import Domain
from idxverify.errors import InputError
from idxverify.evidence.solver import check_budget
from idxverify.evidence.verdict import Verdict
from idxverify.expr import (
    Conditions,
    Expr,
    ExprLike,
    Op,
    apply,
    as_conditions,
    as_expr,
    select,
    sympy_bridge,
)
from idxverify.expr.parse import listed
from idxverify.expr.recipes import recorded
from idxverify.expr.walk import check_nesting
from idxverify.formats.c.claims import OWN_TYPE, prove_c, prove_fits_c
from idxverify.formats.c.plain import IndexReader
from idxverify.formats.c.rewriting import simplify_c, write_c
from idxverify.formats.c.source import Source
from idxverify.formats.c.values import as_truth
from idxverify.formats.syntax import Syntax, is_c
from idxverify.fusion import Fusion, Tensor, elementwise
from idxverify.fusion.specification import specification_of
from idxverify.infer.programs import Assumptions
from idxverify.infer.reshape import decide_reshape
from idxverify.ir.calls import check_requirements, check_size_names, given_sizes
from idxverify.ir.program import Program
from idxverify.lower import Variants, Way, lower_domain, lower_schedule
from idxverify.lower.functions import as_function
from idxverify.plan import user_predicates
from idxverify.plan.axis_names import Division, Predicates, named_indices
from idxverify.plan.planning import check_planning_arguments
from idxverify.prover import DEFAULT_BUDGET, find_example
from idxverify.prover.questions import Questions
from idxverify.schedule import Schedule
from idxverify.simulator import running as simulator

Runnable = Fusion | Schedule | Domain


def prove(
    claim: ExprLike,
    assume: Conditions = (),
    *,
    budget: int = DEFAULT_BUDGET,
    syntax: Syntax = "python",
) -> Verdict:
    """Decide whether the claim is defined and true for all integers that meet the assumptions.

    `budget` limits each call to Z3, in its own steps. Assumptions that nothing meets are an error.
    """
    check_budget(budget)
    if is_c(syntax):
        return prove_c(Source(claim, listed(assume)), budget)
    return Questions(assume, budget).prove(claim, budget)


def prove_fits(
    expr: ExprLike,
    dtype: str = "int32",
    assume: Conditions = (),
    *,
    budget: int = DEFAULT_BUDGET,
    syntax: Syntax = "python",
) -> Verdict:
    """Decide whether each subexpression that evaluation reaches is defined and fits the type.

    For C text, the type "c" asks whether each signed operation fits its own type.
    """
    check_budget(budget)
    if is_c(syntax):
        source = Source(expr, listed(assume))
        if source.reading is not None:
            return prove_fits_c(source, dtype, budget)
        assume = source.facts
    if dtype == OWN_TYPE:
        raise InputError('Only C text has types of its own: pass syntax="c", or --syntax c.')
    return Questions(assume, budget).prove_fits(as_expr(expr), dtype, budget)


def simplify(expr: ExprLike, assume: Conditions = (), *, syntax: Syntax = "python") -> Expr:
    """The cheapest form found that is equal wherever the assumptions hold and `expr` is defined.

    With syntax="c" the result divides as C does, too.
    """
    if is_c(syntax):
        return simplify_c(Source(expr, listed(assume)))
    return Questions(assume, DEFAULT_BUDGET).simplify(expr)


def to_c(expr: ExprLike, assume: Conditions = (), *, syntax: Syntax = "python") -> str:
    """C text with the same value, whether its variables are int or int64_t.

    What may pass the range of an int is widened, and a floor division of unknown signs is spelled
    out. With syntax="c" the texts are C, so they can declare the variables' types.
    """
    if not is_c(syntax):
        expr, assume = as_expr(expr), as_conditions(assume)
    source = Source(expr, listed(assume))
    return write_c(source, source.subject)


def check_predicates(
    domain: Domain,
    conditions: Predicates,
    division: Division | None = None,
    *,
    budget: int = DEFAULT_BUDGET,
    syntax: Syntax = "python",
) -> Verdict:
    """Decide whether the conditions let through the elements that live points reach, once each.

    They may name sizes and any axis, and are evaluated left to right. `division` says how the axes'
    indices are computed from the loops: by default "floor", and "trunc" for conditions in C.
    """
    if not is_c(syntax):
        division = "floor" if division is None else division
        return user_predicates.check_predicates(domain, conditions, division, budget=budget)
    check_planning_arguments(domain, division := "trunc" if division is None else division)
    given = listed(conditions)
    if len(texts := [each for each in given if isinstance(each, str)]) < len(given):
        raise InputError('With syntax="c", each condition is a string of C.')
    facts = (*domain.assumptions, *domain.loop_ranges)
    code = IndexReader(texts, facts, named_indices(domain, division)).read(texts)
    guards = list(map(as_truth, code.exprs))
    verdict = user_predicates.check_predicates(domain, guards, division, budget=budget)
    return replace(verdict, requires=(*verdict.requires, *code.requires))


def _scope_of(assume: Conditions) -> Scope:
    """Assumptions that no values are known to meet go unused, since anything might follow."""
    check_nesting(*(assumptions := as_conditions(assume)))
    return Scope(() if find_example(assumptions).point is None else assumptions)


def to_sympy(expr: ExprLike, assume: Conditions = (), *, torch: bool = False) -> Any:
    """The expression over integer symbols, each with the sign that the assumptions give it.

    With `torch`, a division by what is known to be positive uses PyTorch's FloorDiv or PythonMod.
    """
    scope = _scope_of(assume)

    def sign_of(variable: Expr) -> str:
        return next(
            (s for s, fact in sympy_bridge.SIGNS.items() if scope.holds(fact(variable))), ""
        )

    try:
        return sympy_bridge.to_sympy(
            as_expr(expr), sign_of, lambda node: torch and scope.holds(node.args[1] > 0)
        )
    except RecursionError:
        raise InputError("The expression nests too deeply for sympy.") from None
    except ImportError as error:
        raise InputError(f"torch=True needs PyTorch: {error}.") from None


@recorded
def where(condition: Any, x: Any, y: Any) -> Any:
    """`x` where the condition holds and `y` elsewhere, on expressions or on tensors."""
    if any(isinstance(operand, Tensor) for operand in (condition, x, y)):
        return elementwise.where(condition, x, y)
    return select(*map(as_expr, (condition, x, y)))


@recorded
def maximum(x1: Any, x2: Any) -> Any:
    """The larger of two expressions or, elementwise, of tensors."""
    return _extreme("maximum", Op.MAX, x1, x2)


@recorded
def minimum(x1: Any, x2: Any) -> Any:
    """The smaller of two expressions or, elementwise, of tensors."""
    return _extreme("minimum", Op.MIN, x1, x2)


def _extreme(function: str, op: Op, x1: Any, x2: Any) -> Expr | Tensor:
    if isinstance(x1, Tensor) or isinstance(x2, Tensor):
        return elementwise.apply_ufunc(function, x1, x2)
    return apply(op, as_expr(x1), as_expr(x2))


def detect_reshape(
    target: Program | Fusion, assume: Assumptions = (), *, budget: int = DEFAULT_BUDGET
) -> Verdict:
    """Decide whether it only copies its input's elements to the same row-major positions."""
    function = as_function(target) if isinstance(target, Fusion) else target
    return decide_reshape(function, assume, budget)


def variants_of(target: Runnable) -> Variants:
    if not isinstance(target, Runnable):
        raise InputError(f"Expected a Fusion, a Schedule or a Domain, not {type(target).__name__}.")
    return _lowered(target)


@lru_cache(maxsize=32)
def _lowered(target: Runnable) -> Variants:
    if isinstance(target, Domain):
        program = lower_domain(target)
        return Variants(program.signature, [Way(lambda: program)])
    if isinstance(target, Schedule):
        program = lower_schedule(target, "contiguous")
        strided = partial(lower_schedule, target, "strided")
        signature = program.signature._replace(
            specification=specification_of(target.fusion).outputs
        )
        return Variants(signature, [Way(lambda: program), Way(strided)])
    return automatic_variants(target)


def simulate(target: Runnable, *arrays: Any, sizes: Mapping[str, int] | None = None) -> Any:
    """Run on the CPU the same loop IR that a GPU would: one array for one output, else a tuple.

    A fusion is scheduled automatically. A domain gives its count of visits to each element.
    `sizes` is for sizes that the arrays' shapes do not tell.
    """
    variants = variants_of(target)
    for array in arrays:
        if not isinstance(array, np.ndarray | np.generic):
            raise InputError(
                f"simulate takes NumPy arrays, not {type(array).__name__}. Convert it."
            )
    inputs = [np.asarray(array) for array in arrays]
    variant, values = variants.choose(list(map(simulator.layout_of, inputs)), given_sizes(sizes))
    outputs = simulator.run(variant.program, inputs, values)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def bank_conflicts(
    target: Fusion | Schedule, sizes: Mapping[str, int] | None = None
) -> dict[Any, BufferConflicts]:
    """For each tensor in shared memory, the worst over every warp, phase and iteration.

    For a fusion, in its first variant. Without `sizes`, predicates on the sizes are taken to hold.
    """
    program, given = variants_of(target).first.program, given_sizes(sizes)
    check_size_names(program.sizes, given)
    check_requirements(program, given)
    return conflicts_of(program, given)
