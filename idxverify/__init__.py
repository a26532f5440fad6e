"""Prove index arithmetic for every dynamic shape, and run it as fast CUDA kernels.

The names listed here are the public API, with `abs`, `min` and `round`, which a star import
leaves to Python. Every submodule is internal.
"""

from idxverify.api import (
    bank_conflicts,
    check_predicates,
    detect_reshape,
    maximum,
    minimum,
    prove,
    prove_fits,
    simplify,
    simulate,
    to_c,
    to_sympy,
    where,
)
from idxverify.banks.accesses import SharedAccess, choose_swizzle
from idxverify.batch import prove_many
from idxverify.domain import Axis, Bound, Cute, Domain, Lemma, Merge, Resize, Split, Transform
from idxverify.errors import InputError, ScheduleError
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Expr, all_of, any_of, ceildiv, gcd, symbols, truncdiv, truncmod
from idxverify.expr.sympy_bridge import from_sympy
from idxverify.formats.cute.layout import Layout
from idxverify.formats.inductor.module import InductorCode, read_inductor
from idxverify.formats.nvfuser.read import read_nvfuser
from idxverify.formats.syntax import parse
from idxverify.formats.tvm.script import read_tvmscript
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.elementwise import abs as abs
from idxverify.fusion.elementwise import (
    astype,
    ceil,
    clip,
    cos,
    erf,
    exp,
    expm1,
    floor,
    log,
    log1p,
    sin,
    sqrt,
    tanh,
)
from idxverify.fusion.elementwise import round as round
from idxverify.fusion.gathering import take, take_along_axis
from idxverify.fusion.movement import (
    broadcast_to,
    concat,
    expand_dims,
    flip,
    pad,
    permute_dims,
    reshape,
    roll,
    squeeze,
    stack,
)
from idxverify.fusion.ranges import arange, argmax, argmin
from idxverify.fusion.reductions import max, mean, sum
from idxverify.fusion.reductions import min as min
from idxverify.fusion.swizzling import swizzle
from idxverify.fusion.tensor import tensor
from idxverify.infer.bounds import check_bounds
from idxverify.infer.report import Report
from idxverify.ir.program import Program as Function
from idxverify.launches.checks import check_program, check_triton
from idxverify.lower.functions import copy_loops
from idxverify.lower.inspection import id_graphs, promote_loops
from idxverify.pictures import draw, draw_banks, draw_visits
from idxverify.plan.baseline import baseline_predicates
from idxverify.plan.planning import Plan, plan_predicates
from idxverify.prover import second_opinion
from idxverify.prover.audit import audit
from idxverify.prover.context import Context
from idxverify.prover.iter_map import IterMap
from idxverify.prover.side_conditions import side_conditions
from idxverify.schedule import Schedule
from idxverify.schedule.splits import split_checks

__all__ = [
    "Axis",
    "Bound",
    "Context",
    "Cute",
    "Domain",
    "Expr",
    "Function",
    "Fusion",
    "InductorCode",
    "InputError",
    "IterMap",
    "Layout",
    "Lemma",
    "Merge",
    "Plan",
    "Report",
    "Resize",
    "Schedule",
    "ScheduleError",
    "SharedAccess",
    "Split",
    "Tensor",
    "Transform",
    "Verdict",
    "all_of",
    "any_of",
    "arange",
    "argmax",
    "argmin",
    "astype",
    "audit",
    "bank_conflicts",
    "baseline_predicates",
    "broadcast_to",
    "ceil",
    "ceildiv",
    "check_bounds",
    "check_predicates",
    "check_program",
    "check_triton",
    "choose_swizzle",
    "clip",
    "concat",
    "copy_loops",
    "cos",
    "detect_reshape",
    "draw",
    "draw_banks",
    "draw_visits",
    "erf",
    "exp",
    "expand_dims",
    "expm1",
    "flip",
    "floor",
    "from_sympy",
    "gcd",
    "id_graphs",
    "log",
    "log1p",
    "max",
    "maximum",
    "mean",
    "minimum",
    "pad",
    "parse",
    "permute_dims",
    "plan_predicates",
    "promote_loops",
    "prove",
    "prove_fits",
    "prove_many",
    "read_inductor",
    "read_nvfuser",
    "read_tvmscript",
    "reshape",
    "roll",
    "second_opinion",
    "side_conditions",
    "simplify",
    "simulate",
    "sin",
    "split_checks",
    "sqrt",
    "squeeze",
    "stack",
    "sum",
    "swizzle",
    "symbols",
    "take",
    "take_along_axis",
    "tanh",
    "tensor",
    "to_c",
    "to_sympy",
    "truncdiv",
    "truncmod",
    "where",
]
