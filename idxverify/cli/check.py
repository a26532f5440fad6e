"""`idxverify check`."""

import argparse
from typing import Any

from idxverify.analysis.baseline import baseline_predicates
from idxverify.analysis.plan import plan_predicates
from idxverify.cli.common import Result, indented, read_domains, read_text
from idxverify.domain import Bound, Domain
from idxverify.evidence.verdict import worst
from idxverify.expr.printing import to_c


def run_check(arguments: argparse.Namespace) -> Result:
    domains = read_domains(read_text(arguments.file), arguments)
    results = {name: _plan(domain, arguments.budget) for name, domain in domains.items()}
    return gathered("tensors", results)


def gathered(kind: str, results: dict[str, Result]) -> Result:
    status = worst(*(result.status for result in results.values()))
    text = "\n\n".join(f"{name}: {result.text}" for name, result in results.items())
    return Result(status, text, {"status": status, kind: {n: r.data for n, r in results.items()}})


def _plan(domain: Domain, budget: int) -> Result:
    plan, rules = plan_predicates(domain, "trunc", budget=budget), baseline_predicates(domain)
    guard = " && ".join(map(to_c, plan.conditions)) or "true"
    judged = {"proved": "are right here", "refuted": "go wrong", "unknown": "are undecided"}
    lines = [
        str(plan),
        f"  in C: if ({guard})",
        f"coverage: {plan.coverage}",
        f"a model of nvFuser's rules makes {len(rules.bounds)} comparisons, of which "
        f"{len(rules.trivial)} always hold; they {judged[rules.verdict.status]}",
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
            "comparisons": len(rules.bounds),
            "always_true": len(rules.trivial),
            "verdict": rules.verdict.to_dict(),
        },
    }
    return Result(plan.status, "\n".join(lines), data)


def _bound(bound: Bound) -> dict[str, Any]:
    return {"axis": bound.axis.name, "side": bound.side, "condition": to_c(bound.condition)}
