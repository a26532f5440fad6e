"""The splits of a fusion that may not divide: by nvFuser's rule, and by proof."""

from collections.abc import Mapping
from dataclasses import dataclass

from idxverify.domain import Axis, Domain, Split
from idxverify.expr import Expr
from idxverify.fusion import Tensor
from idxverify.fusion.tensor import is_unnamed
from idxverify.plan.baseline import flagged_splits
from idxverify.plan.planning import Plan, plan_predicates
from idxverify.schedule.id_model import IdModel
from idxverify.schedule.schedule import Schedule, setup_of


@dataclass(frozen=True, eq=False)
class SplitChecks:
    """`predicated` and `validated` follow the rule. `plans` and `launch_checks` are ours."""

    predicated: Mapping[Tensor, tuple[Split, ...]]
    validated: tuple[Split, ...]
    plans: Mapping[Tensor, Plan]
    launch_checks: tuple[Expr, ...]


def split_checks(schedule: Schedule) -> SplitChecks:
    """What guards each tensor's own loops need, and what the launcher checks instead."""
    setup = setup_of(schedule)
    model = IdModel(setup, allow_self_mapping=True)
    domains = {
        t: d for t, d in setup.domains.items() if not (setup.is_plain_input(t) or is_unnamed(t))
    }
    flagged = {
        tensor: [
            s for s in flagged_splits(domain, "nvfuser") if model.kinds[s.inputs[0]] != "broadcast"
        ]
        for tensor, domain in domains.items()
    }
    validated: dict[Axis, Split] = {}
    for split in (split for splits in flagged.values() for split in splits):
        if setup.binding(split.outputs[1]) == "vectorize":
            validated.setdefault(model.exact.leader(split.outputs[0]), split)
    predicated = {
        tensor: tuple(s for s in splits if model.exact.leader(s.outputs[0]) not in validated)
        for tensor, splits in flagged.items()
    }
    checks = tuple(dict.fromkeys(need.condition for need in setup.validations()))
    plans = {
        tensor: plan_predicates(Domain._of(d.logical, d.loop, d.transforms, d.assumptions + checks))
        for tensor, d in domains.items()
    }
    return SplitChecks(predicated, tuple(validated.values()), plans, checks)
