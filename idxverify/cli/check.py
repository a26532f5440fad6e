"""`idxverify check`."""

import argparse
from dataclasses import replace
from typing import Any

from idxverify.cli.common import Result, gathered, indented, read_domains, read_text
from idxverify.cli.expressions import read_guard, read_loosely
from idxverify.cli.functions import check_functions
from idxverify.cli.inductor import check_output_code
from idxverify.domain import Bound, Domain
from idxverify.errors import InputError
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Expr
from idxverify.expr.printing import to_c
from idxverify.formats.inductor.source import is_output_code
from idxverify.formats.tvm.script import is_tvmscript
from idxverify.plan.axis_names import in_loop_indices
from idxverify.plan.baseline import NVFUSER_COMMIT, baseline_predicates
from idxverify.plan.planning import plan_predicates
from idxverify.plan.user_predicates import check_predicates


def run_check(arguments: argparse.Namespace) -> Result:
    return check_text(read_text(arguments.files[0]), arguments)


def check_text(text: str, arguments: argparse.Namespace) -> Result:
    if is_output_code(text):
        return check_output_code(text, arguments)
    if arguments.facts is not None:
        raise InputError("--facts is for Inductor's output code. Use --assume.")
    if arguments.outputs is not None and not arguments.all:
        raise InputError("--outputs needs --all.")
    if is_tvmscript(text):
        return check_functions(text, arguments)
    if arguments.all:
        raise InputError("--all is for TVMScript, and no function under @T.prim_func is here.")
    guard = read_loosely(arguments.guard, arguments)
    domains = _that_fit(read_domains(text, arguments), guard, arguments.hoist)
    return gathered("tensors", {n: _check(d, arguments) for n, d in domains.items()})


def _that_fit(
    domains: dict[str, Domain], guard: tuple[Expr, ...], hoist: int | str | None
) -> dict[str, Domain]:
    """The tensors that have every axis that the options name."""
    fitting, faults = {}, []
    for name, domain in domains.items():
        try:
            in_loop_indices(domain, guard, "floor")
            if hoist is not None:
                domain.position(hoist)
            fitting[name] = domain
        except InputError as error:
            faults.append(f"In {name}: {error}")
    if not fitting:
        raise InputError("\n".join(faults[-3:]))
    return fitting


def _check(domain: Domain, arguments: argparse.Namespace) -> Result:
    budget, position = arguments.budget, arguments.hoist
    guard, requires = read_guard(domain, arguments)
    if position is None and guard:
        return _resting_on(requires, check_predicates(domain, guard, "trunc", budget=budget))
    if position is None:
        return _plan(domain, budget)
    plan = plan_predicates(domain, "trunc", budget=budget)
    if guard:
        return _resting_on(requires, plan.check_hoisted(position, guard))
    hoisted = to_c(plan.hoist(position))
    text = f"from {domain.loop[domain.position(position)].name} in, no predicate if ({hoisted})"
    return Result("proved", text, {"status": "proved", "guard": hoisted})


def _resting_on(requires: tuple[str, ...], verdict: Verdict) -> Result:
    return Result.of(replace(verdict, requires=(*verdict.requires, *requires)))


def _plan(domain: Domain, budget: int) -> Result:
    plan = plan_predicates(domain, "trunc", budget=budget)
    rules = baseline_predicates(domain, rules="nvfuser")
    guard = " && ".join(map(to_c, plan.conditions)) or "true"
    judged = {"proved": "are right here", "refuted": "go wrong", "unknown": "are undecided"}
    lines = [
        str(plan),
        f"  in C: if ({guard})",
        f"coverage: {plan.coverage}",
        f"a model of nvFuser's rules at commit {NVFUSER_COMMIT} makes {len(rules.bounds)} "
        f"comparisons, of which {len(rules.trivial)} always hold; "
        f"they {judged[rules.verdict.status]}",
    ]
    if rules.verdict.status == "refuted":
        lines.append(indented(rules.verdict))
    data = {
        "status": plan.status,
        "guard": guard,
        "kept": [_bound(bound) | {"witness": bound.witness} for bound in plan.kept],
        "dropped": [_bound(bound) | {"reason": bound.reason} for bound in plan.dropped],
        "assumptions": list(map(str, domain.assumptions)),
        "coverage": plan.coverage.to_dict(),
        "baseline": {
            "rules": "nvfuser",
            "commit": NVFUSER_COMMIT,
            "comparisons": len(rules.bounds),
            "always_true": len(rules.trivial),
            "verdict": rules.verdict.to_dict(),
        },
    }
    return Result(plan.status, "\n".join(lines), data, brief=f"if ({guard})")


def _bound(bound: Bound) -> dict[str, Any]:
    return {"axis": bound.axis.name, "side": bound.side, "condition": to_c(bound.condition)}
