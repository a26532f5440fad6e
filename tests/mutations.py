"""Random faults in lowered programs, judged by the simulator and then by the checker.

python tests/mutations.py COUNT [FIRST_SEED]
"""

import itertools
import math
import random
import sys
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
from planting import planted
from schedules import CASES
from suite_cases import SUITE
from workloads import WORKLOADS

import idxverify as iv
from idxverify.api import variants_of
from idxverify.check.checker import Checker, facts_on_sizes
from idxverify.check.gate import Candidate, admit
from idxverify.expr import (
    TRUE,
    Evaluator,
    Op,
    conjunction,
    conjuncts,
    fold,
    negate,
    postorder,
    rewrite,
)
from idxverify.expr import var as variable
from idxverify.infer.report import report_on
from idxverify.ir import Allocate, Barrier, Combine, Compute, Constant, For, If, Load, Store
from idxverify.simulator.running import SimulationError, layout_of, run

BUDGET = 20_000
SIZES = (1, 2, 3, 5, 8, 24, 40, 67, 136, 264, 1031, 2056)
MOST_ELEMENTS = 20_000
OTHER_FUNCTION = {
    "add": "subtract",
    "subtract": "add",
    "multiply": "add",
    "divide": "multiply",
    "maximum": "minimum",
    "minimum": "maximum",
    "negative": "absolute",
    "sqrt": "absolute",
    "exp": "negative",
    "greater": "less",
}


def wrong_expression(expr, rng):
    """One of its integers is off by one, doubled or dropped, or two operands change places."""
    target = rng.choice([node for node in postorder(expr) if not node.is_condition])
    options = [target + 1, target - 1, target * 2, *target.args[-1:]]
    if target.op in (Op.UDIV, Op.UMOD):
        options.append(target.args[0] % target.args[1] if target.op is Op.UDIV else target // 2)
    new = rng.choice(options)
    return rewrite(expr, lambda node: new if node is target else node)


def wrong_index(access, rng):
    if not access.index:
        return access
    index, axis = list(access.index), rng.randrange(len(access.index))
    if rng.random() < 0.4:  # a wrong element that is still in bounds
        extent = access.buffer.index_extents[axis]
        index[axis] = rng.choice(
            [extent - 1 - index[axis], index[axis] // 2, (index[axis] + 1) % extent]
        )
    else:
        index[axis] = wrong_expression(index[axis], rng)
    return replace(access, index=tuple(index))


def wrong_condition(condition, rng):
    if condition is TRUE:
        return condition
    parts = conjuncts(condition)
    part = parts.pop(rng.randrange(len(parts)))
    return conjunction([*parts, rng.choice([TRUE, negate(part), wrong_expression(part, rng)])])


def wrong_barrier(barrier, rng):
    return rng.choice([None, If(variable("threadIdx.x") < 3, (barrier,))])


def wrong_operands(compute, rng):
    *first, a, b = compute.operands if len(compute.operands) > 1 else compute.operands * 2
    if len(compute.operands) == 1:
        return a if a.dtype == compute.dtype else compute
    return replace(compute, operands=(*first, *rng.choice([(b, a), (a, a), (b, b)])))


def wrong_constant(constant, _):
    return replace(constant, value=constant.dtype.type(3 if constant.value != 3 else 0))


def wrong_join(node, _):
    field = "accumulate" if isinstance(node, Store) else "function"
    other = {"add": "maximum", "maximum": "add", None: None}[getattr(node, field)]
    return replace(node, **{field: other}) if other else node


def narrowed(compute, _):
    if compute.dtype.name not in ("float32", "float64"):
        return compute
    return Compute("astype", (Compute("astype", (compute,), np.dtype("float16")),), compute.dtype)


def wrong_branch(branch, rng):
    if branch.otherwise and rng.random() < 0.5:
        return replace(branch, otherwise=())
    return replace(branch, condition=wrong_condition(branch.condition, rng))


def wrong_mask(load, rng):
    return load if load.guard is TRUE else replace(load, guard=wrong_condition(load.guard, rng))


def wrong_fill(allocation, rng):
    fill = allocation.fill
    return allocation if fill is None else replace(allocation, fill=wrong_constant(fill, rng))


def wrong_function(compute, _):
    other = OTHER_FUNCTION.get(compute.function)
    return compute if other is None else replace(compute, function=other)


def wrong_extent(loop, rng):
    extent = rng.choice([loop.extent - 1, loop.extent + 1, loop.extent // 2])
    return loop if loop.binding == "vectorize" else replace(loop, extent=fold(extent))


# For each kind of fault: the nodes that it can strike, and what it makes of one.
FAULTS = {
    "index": [(Load, wrong_index), (Load, wrong_index), (Store, wrong_index)],
    "guard": [(If, wrong_branch), (Load, wrong_mask)],
    "barrier": [(Barrier, wrong_barrier), (Combine, wrong_barrier)],
    "operand": [(Compute, wrong_operands), (Constant, wrong_constant), (Allocate, wrong_fill)],
    "operation": [(Compute, wrong_function), ((Store, Combine), wrong_join)],
    "extent": [(For, wrong_extent)],
    "width": [(Compute, narrowed)],
}


@cache
def programs(name):
    target = CASES[name][0] if name in CASES else (SUITE | WORKLOADS)[name].fusion()
    variants = itertools.islice(variants_of(target), 3 if name in SUITE else 1)
    return [v.program for v in variants if shapes_for(v.program)]


@cache
def shapes_for(program):
    """A small, a middling and the largest of the modest sizes that the variant accepts."""
    meets, rng = Evaluator(*facts_on_sizes(program)), random.Random(0)
    drawn = (
        {name: rng.choice(SIZES[: rng.randint(3, 12)]) for name in program.sizes}
        for _ in range(400)
    )

    def elements(sizes):
        return max(math.prod(Evaluator(*b.shape)(sizes)) for b in program.parameters)

    fitting = sorted(
        (x for x in drawn if all(meets(x)) and elements(x) <= MOST_ELEMENTS), key=elements
    )
    return [fitting[k] for k in (len(fitting) // 3, 2 * len(fitting) // 3, -1)] if fitting else []


@cache
def results_of(program):
    """Arrays, sizes and outputs."""
    generator, found = np.random.default_rng(1), []
    for sizes in shapes_for(program):
        shapes = [(Evaluator(*b.shape)(sizes), b.dtype) for b in program.inputs]
        arrays = [np.asarray(generator.standard_normal(shape) * 9).astype(t) for shape, t in shapes]
        found.append((arrays, sizes, run(program, arrays, sizes)))
    return found


def mutant_of(program, kind, rng):
    """None if the program has no place for the fault that was drawn."""
    (nodes, fault), seed = rng.choice(FAULTS[kind]), rng.random()
    places = []
    planted(program, nodes, lambda x: places.append(fault(x, random.Random(seed)) is not x) or x)
    if not any(places):
        return None
    chosen, count = (
        rng.choice([k for k, changes in enumerate(places) if changes]),
        itertools.count(),
    )
    return planted(
        program, nodes, lambda x: fault(x, random.Random(seed)) if next(count) == chosen else x
    )


def changes_a_result(program, mutant):
    for arrays, sizes, expected in results_of(program):
        try:
            results = run(mutant, arrays, sizes)
        except SimulationError:
            return True
        if any(a.tobytes() != b.tobytes() for a, b in zip(results, expected, strict=True)):
            return True
    return False


def trial(seed, names=(*CASES, *SUITE, *WORKLOADS)):
    """The kind of fault, and "harmless", "ran", "refuted" or "unknown"."""
    rng, mutant = random.Random(seed), None
    kind = list(FAULTS)[seed % len(FAULTS)]
    while mutant is None:
        if candidates := programs(rng.choice(names)):
            mutant = mutant_of(program := rng.choice(candidates), kind, rng)
    if not changes_a_result(program, mutant):
        return kind, "harmless"
    arrays, sizes, _ = results_of(program)[0]
    candidate = Candidate(mutant, Checker(mutant, BUDGET))
    try:
        admit(program.signature, lambda _: [candidate], list(map(layout_of, arrays)), sizes)
    except iv.ScheduleError:
        report = report_on(mutant, candidate.obligations, BUDGET)
        return kind, report.status if report.status != "proved" else "ran"
    return kind, "ran"


def main(count, first=0):
    outcomes = Counter()
    for seed in range(first, first + count):
        outcomes[outcome := trial(seed)] += 1
        if outcome[1] in ("ran", "unknown"):
            print(seed, *outcome, flush=True)
    totals = Counter()
    for (kind, outcome), times in sorted(outcomes.items()):
        print(f"{kind:10} {outcome:9} {times}")
        totals[outcome] += times
    print(dict(totals))
    return 1 if totals["ran"] else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
