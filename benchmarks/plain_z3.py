"""The peer: Z3 used directly, with its own `div` and `mod` and its default solver."""

import time
from functools import reduce

import z3

import idxverify as iv
from idxverify.expr import Op, defined, postorder
from idxverify.expr.ops import MEANING

_BITS = 64


def _floor(a, b):
    if z3.is_int_value(b) and b.as_long() > 0:
        return a / b
    return z3.If(b > 0, a / b, -a / -b)


def _remainder(a, b):
    return a % b if z3.is_int_value(b) and b.as_long() > 0 else z3.If(b > 0, a % b, -(-a % -b))


def _power(count):
    if z3.is_int_value(count):
        return z3.IntVal(1 << max(count.as_long(), 0), count.ctx)
    return reduce(lambda rest, k: z3.If(count == k, 1 << k, rest), range(_BITS), count * 0 + 1)


def _bitwise(op):
    return lambda a, b: z3.BV2Int(MEANING[op](z3.Int2BV(a, _BITS), z3.Int2BV(b, _BITS)), True)


def _translate(root, context, terms, axioms):
    def gcd(a, b):
        g, s, t = (z3.FreshInt(ctx=context) for _ in range(3))
        axioms.append(z3.And(g >= 0, g == a * s + b * t))
        axioms.append(z3.If(g == 0, z3.And(a == 0, b == 0), z3.And(a % g == 0, b % g == 0)))
        return g

    meaning = MEANING | {
        Op.DIV: _floor,
        Op.MOD: _remainder,
        Op.CEILDIV: lambda a, b: -_floor(-a, b),
        Op.TRUNCDIV: lambda a, b: z3.If(a >= 0, a / b, -(-a / b)),
        Op.TRUNCMOD: lambda a, b: z3.If(a >= 0, a % b, -(-a % b)),
        Op.MIN: lambda a, b: z3.If(a < b, a, b),
        Op.MAX: lambda a, b: z3.If(a < b, b, a),
        Op.ABS: z3.Abs,
        Op.GCD: gcd,
        Op.SHL: lambda a, b: a * _power(b),
        Op.SHR: lambda a, b: a / _power(b),
        Op.EQ: lambda a, b: a == b,
        Op.NE: lambda a, b: a != b,
        Op.NOT: z3.Not,
        Op.AND: z3.And,
        Op.OR: z3.Or,
        Op.SELECT: z3.If,
        **{op: _bitwise(op) for op in (Op.BITAND, Op.BITOR, Op.XOR)},
    }
    for node in postorder(root, done=terms):
        if node.op is Op.VAR:
            terms[node] = z3.Int(node.name, context)
        elif node.args:
            terms[node] = meaning[node.op](*(terms[arg] for arg in node.args))
        else:
            terms[node] = (z3.BoolVal if node.is_condition else z3.IntVal)(node.value, context)
    return terms[root]


def plain_z3(claim, assumptions, seconds):
    """The status, and the CPU time of Z3's part: reading the text is not counted."""
    claim, *facts = (iv.all_of(defined(e), e) for e in map(iv.parse, [claim, *assumptions]))
    start = time.process_time()
    context, terms, axioms = z3.Context(), {}, []
    solver = z3.Solver(ctx=context)
    solver.set(timeout=int(1000 * seconds))
    solver.add([_translate(fact, context, terms, axioms) for fact in facts])
    solver.add(z3.Not(_translate(claim, context, terms, axioms)), *axioms)
    status = {"unsat": "proved", "sat": "refuted", "unknown": "unknown"}[str(solver.check())]
    return status, time.process_time() - start
