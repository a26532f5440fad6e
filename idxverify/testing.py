"""Assertions that fail with the counterexample, and with a few lines that reproduce it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from idxverify.api import prove, simulate, variants_of
from idxverify.domain import Bound, Domain
from idxverify.errors import InputError
from idxverify.evidence.search import Search
from idxverify.evidence.verdict import Verdict, show_point
from idxverify.expr import Conditions, Evaluator, ExprLike, const, var, variables
from idxverify.expr.parse import listed
from idxverify.expr.recipes import code_of
from idxverify.infer.programs import Assumptions
from idxverify.ir.calls import given_sizes
from idxverify.launches.checks import check_triton
from idxverify.plan.axis_names import Division, Predicates
from idxverify.plan.user_predicates import check_predicates
from idxverify.prover import find_example
from idxverify.schedule import Schedule

__all__ = ["assert_predicates", "assert_proved", "assert_same_result", "assert_triton_safe"]

# Large enough to leave remainders and small enough to read, or else at least not 1.
_TELLING_SIZES = (range(3, 12), range(2, 3))


def assert_proved(claim: ExprLike, assume: Conditions = ()) -> None:
    """Assert that `prove` proves the claim. An unknown verdict fails too."""
    __tracebackhide__ = True
    facts = list(map(str, listed(assume)))
    _expect(prove(claim, facts), f"print(iv.prove({str(claim)!r}, {facts}))")


def assert_predicates(domain: Domain, conditions: Predicates, division: Division = "floor") -> None:
    """Assert that `check_predicates` proves the conditions right for the domain."""
    __tracebackhide__ = True
    verdict = check_predicates(domain, conditions := listed(conditions), division)
    built = code_of(domain) if domain._recipe else "...  # your schedule.domain(tensor)"
    texts = [str(c.condition if isinstance(c, Bound) else c) for c in conditions]
    _expect(verdict, f"domain = {built}\nprint(iv.check_predicates(domain, {texts}, {division!r}))")


def assert_same_result(schedule: Schedule, sizes: Mapping[str, int] | None = None) -> None:
    """Assert that the schedule simulates to what the unscheduled fusion does, on small integers.

    A schedule that cannot be lowered, or is not proved, raises ScheduleError.
    """
    __tracebackhide__ = True
    point, fusion = _sizes_for(schedule, given_sizes(sizes)), schedule.fusion
    generator = np.random.default_rng(0)
    shapes = ((Evaluator(*x.shape)(point), x.dtype) for x in fusion.inputs)
    arrays = [generator.integers(-9, 10, shape).astype(dtype) for shape, dtype in shapes]
    results = (simulate(target, *arrays, sizes=point) for target in (schedule, Schedule(fusion)))
    pairs = zip(
        *(result if isinstance(result, tuple) else (result,) for result in results), strict=True
    )
    for number, (got, wanted) in enumerate(pairs):
        tolerance = 1e-2 if wanted.itemsize == 2 and "float" in wanted.dtype.name else 1e-4
        close = np.isclose(
            got.astype("f8"), wanted.astype("f8"), tolerance, tolerance, equal_nan=True
        )
        if not close.all():
            at = tuple(np.argwhere(~close)[0].tolist())
            _fail(
                f"Output {number} has {got[at]} at {at}, not {wanted[at]}; {show_point(point)}",
                "import numpy as np\nfrom idxverify.testing import assert_same_result\n"
                f"assert_same_result({code_of(schedule)}, {point})",
            )


def assert_triton_safe(
    launcher: Callable[..., Any],
    arguments: Mapping[str, Any] | Sequence[Any],
    assume: Assumptions = (),
) -> None:
    """Assert that `check_triton` proves the launcher's kernels. The failure is the whole report."""
    __tracebackhide__ = True
    if not (report := check_triton(launcher, arguments, assume)):
        raise AssertionError(f"\n{report}")


def _sizes_for(schedule: Schedule, given: dict[str, int]) -> dict[str, int]:
    facts = [need.condition for need in variants_of(schedule).signature.requirements]
    names = variables(*schedule.fusion.size_expressions, *facts)
    facts += [var(name) == const(value) for name, value in given.items()]
    free = [var(name) for name in names if name not in given]
    ranges = ([c for n in free for c in (n >= x.start, n < x.stop)] for x in _TELLING_SIZES)
    found = (Search([*facts, *within]).find(50) for within in ranges)
    point = next(filter(None, found), None) or find_example(facts).point
    if point is None:
        raise InputError("Found no sizes that suit the schedule. Pass sizes={...}.")
    return {name: point.get(name, 1) for name in (*names, *given)}


def _expect(verdict: Verdict, code: str) -> None:
    __tracebackhide__ = True
    if verdict.status != "proved":
        _fail(verdict, code)


def _fail(finding: Any, code: str) -> None:
    __tracebackhide__ = True
    raise AssertionError(f"{finding}\n\nTo reproduce:\n\nimport idxverify as iv\n{code}")
